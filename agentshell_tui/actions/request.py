"""The answers to an agent's request: a permission, a question or a plan."""

from ..action_types import Action, ActionGroup
from ..widgets.request_bar import RequestBar

_NONE_WAITS = "No request is waiting in this pane."


def no_request(bar: RequestBar) -> str | None:
    if bar.asked is None:
        return _NONE_WAITS
    return None


def nothing_to_allow(bar: RequestBar) -> str | None:
    if bar.asked and bar.asked.kind == "question":
        return "This is a question. Choose an answer by its number, or type one."
    return no_request(bar)


def no_rule(bar: RequestBar) -> str | None:
    if bar.asked and bar.asked.kind != "permission" and not bar.asked.rules:
        return "Only a request for permission has a rule to allow."
    return no_request(bar)


def no_wider_rule(bar: RequestBar) -> str | None:
    if bar.asked and not (bar.asked.rules and bar.asked.wider_rules):
        return "There is no wider rule to offer for this request."
    return no_request(bar)


ACTIONS = ActionGroup(
    RequestBar,
    "In a request",
    [
        Action("allow", "y", "Allow once, or approve", RequestBar.action_allow, unavailable=nothing_to_allow),
        Action(
            "session",
            "s",
            "Allow for this session",
            RequestBar.action_session,
            unavailable=no_rule,
            slash="allow-session",
        ),
        Action(
            "always",
            "a",
            "Always allow in this project",
            RequestBar.action_always,
            unavailable=no_rule,
            slash="allow-project",
        ),
        Action(
            "everywhere",
            "A",
            "Always allow in every project",
            RequestBar.action_everywhere,
            unavailable=no_rule,
            slash="allow-everywhere",
        ),
        Action(
            "widen",
            "w",
            "Switch between a rule for the exact call and a wider one",
            RequestBar.action_widen,
            unavailable=no_wider_rule,
        ),
        Action(
            "edit_rule", "e", "Edit the rule that would be allowed", RequestBar.action_edit_rule, unavailable=no_rule
        ),
        Action(
            "allow_all",
            "Y",
            "Allow once in every pane that asks the same",
            RequestBar.action_allow_all,
            unavailable=nothing_to_allow,
        ),
        Action(
            "refuse_all",
            "N",
            "Refuse in every pane that asks the same",
            RequestBar.action_refuse_all,
            unavailable=no_request,
        ),
        Action("refuse", "n", "Refuse", RequestBar.action_refuse, unavailable=no_request),
        Action(
            "reply",
            "i",
            "Refuse and say what to do instead, or type an answer",
            RequestBar.action_reply,
            unavailable=no_request,
        ),
    ],
    has_priority=False,
)
