"""The bottom of the rules screen: the chosen rule in full, help with writing one, and what each kind of call meets."""

from collections.abc import Callable

from agentshell_core.model.commands.rules import Coverage, Prediction
from agentshell_core.model.rule_words import is_allowed_everywhere, listed, usual_outcome
from agentshell_core.model.rules import ACCESS_LEVELS, VERBS, Policy, Rule
from agentshell_core.model.text import one_line, plural

from ...render.rows import Span
from .findings import MARKS, WORDS, findings_of
from .table import RuleColumn, RuleRow

KeyOf = Callable[[str], str]

_LEVEL_WORDS = (
    "No tools at all",
    "Read and search; refuse the rest",
    "Read and search; ask for the rest",
    "Also edit the workspace; ask for the rest",
    "Everything that is not denied",
)
LEVEL_DESCRIPTIONS = dict(zip(ACCESS_LEVELS, _LEVEL_WORDS, strict=True))
EXAMPLES = {
    "deny read:.env*": "Keep files from being read",
    "deny edit:migrations": "Keep a file or a folder from being changed",
    "deny bash:git push*": "Refuse a command. * stands for any text",
    "ask bash:rm": "Ask first, whatever else allows it",
    "allow bash:pytest*": "Run a command without asking",
    "allow web_fetch:python.org": "Also web_search, mcp:SERVER and tool:NAME",
    "except read:.env.example": "Spare something from your denies",
}
_OUTCOME_MARKS = {"runs": ("▶", "success"), "asks": ("?", "primary"), "refused": ("⊘", "error")}
_UNCERTAIN_MARK = ("▲", "warning")
_KIND_WORDS = {
    "read": "Reading",
    "edit": "Editing",
    "bash": "Commands",
    "web_search": "Web searches",
    "web_fetch": "Web pages",
    "mcp": "MCP tools",
}
_ANSWER_PLACES = {
    "session": "You allowed it in answer to a request. It lasts until that pane closes.",
    "project": "You allowed it in answer to a request, for this project and its worktrees.",
    "everywhere": "You allowed it in answer to a request, for every project.",
}


def _hint(key: KeyOf, action_id: str, words: str) -> list[Span]:
    return [(key(action_id), f"key!{action_id}"), (f" {words}\n", f"!{action_id}")]


def _as_sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}"


def strengths(row: RuleRow, columns: list[RuleColumn]) -> list[Span]:
    """Say how far each agent holds to a row and why, the weakest first."""
    spans: list[Span] = []
    for finding in findings_of(row, columns):
        if not finding.reason:
            continue
        sign, style = MARKS[finding.state]
        spans += [
            (f"{sign} {_as_sentence(WORDS[finding.state])}", f"{style} bold"),
            (f" on {finding.who(columns)}: ", ""),
        ]
        spans.append((f"{finding.reason}.\n", "muted" if finding.state == "enforced" else ""))
    return spans


def remedies(row: RuleRow, key: KeyOf) -> list[Span]:
    """Name the keys that would close a row's gap."""
    spans: list[Span] = []
    if any(column.sandbox_would_close(cell) for column, cell in row.cells.items()):
        spans += _hint(key, "rules.sandbox", "closes the gap: it switches the sandbox on.")
    closing_rule = row.closing_rule
    if closing_rule:
        effect = "so no command runs" if closing_rule.kind == "bash" else "so no such call runs"
        spans += _hint(key, "rules.close_hole", f"closes the gap: it adds deny {closing_rule}, {effect}.")
    return spans


def origin(row: RuleRow, key: KeyOf) -> list[Span]:
    """Say where a row comes from, if that matters, and how it is changed."""
    if row.rule is None:
        return _hint(key, "rules.edit", "chooses another access level.")
    if row.grant:
        return [(f"{_ANSWER_PLACES[row.grant.scope]}\n", ""), *_hint(key, "rules.remove", "removes it.")]
    if row.is_from_repository:
        return [("It is kept in the repository's .agentshell.toml, and can be changed only there.\n", "muted")]
    if row.is_from_default:
        return [("It is in your saved policy default, and stays until you save that without it.\n", "muted")]
    if row.label.startswith("except "):
        return [("It spares these calls from your own denies, and allows nothing by itself.\n", "muted")]
    return []


def covered(coverage: Coverage, room: int) -> list[Span]:
    """Say which of the project's files a rule matches, in at most `room` characters of names."""
    among = "" if coverage.is_complete else " of those looked at"
    if not coverage.count:
        return [(f"It matches no file of this project{among} now.\n", "warning")]
    heading = f"It matches {plural(coverage.count, 'file')}{among}: "
    return [(heading, ""), (one_line(", ".join(coverage.files), room) + "\n", "muted")]


def levels(label_in_use: str) -> list[Span]:
    """List the access levels, and mark the one whose row has this label."""
    spans: list[Span] = []
    for level, description in LEVEL_DESCRIPTIONS.items():
        if label_in_use == f"access {level}":
            spans += [(f"› {level:<9}", "bold"), (f"{description}\n", "")]
        else:
            spans += [(f"  {level:<9}", ""), (f"{description}\n", "muted")]
    return spans


def examples() -> list[Span]:
    """List rules to start from. A click puts one into the field."""
    spans: list[Span] = []
    for index, (line, meaning) in enumerate(EXAMPLES.items()):
        click = f"!screen.start_from_example({index})"
        spans += [(f"{line:<28}", f"bold{click}"), (f"{meaning}\n", f"muted{click}")]
    return spans


def trial(predictions: list[tuple[RuleColumn, Prediction]]) -> list[Span]:
    """Say what would happen to the call that the user is trying, once for all the agents that agree."""
    titles: dict[tuple[str, str, str], list[str]] = {}
    for column, prediction in predictions:
        words = f"{prediction.kind} {prediction.outcome}"
        sign, style = _OUTCOME_MARKS.get(prediction.outcome, _UNCERTAIN_MARK)
        if not prediction.certain:
            words += "?"
            sign, style = _UNCERTAIN_MARK
        titles.setdefault((f"{sign} {words}", style, prediction.why), []).append(column.title)
    spans: list[Span] = []
    for (heading, style, why), names in titles.items():
        spans += [(heading, f"{style} bold"), (f" on {listed(names)}: {why}.\n", "")]
    return spans


def overview(policy: Policy, width: int) -> list[Span]:
    """Say what each kind of call meets, and which patterns are treated otherwise."""
    spans: list[Span] = []
    for kind, words in _KIND_WORDS.items():
        outcome = usual_outcome(policy, kind)
        sign, style = _OUTCOME_MARKS[outcome]
        spans += [(f"{words:<14}", ""), (f"{sign} {outcome}", style), (f"{_limit(policy, kind)}\n", "muted")]
        for verb in VERBS:
            rules = [rule for own_verb, rule in policy.lines() if own_verb == verb and rule.kind == kind]
            patterns = [rule.pattern for rule in rules if rule.pattern]
            if patterns:
                spans += [
                    (f"{'':16}{verb} ", "muted"),
                    (f"{one_line(', '.join(patterns), max(8, width - 17 - len(verb)))}\n", ""),
                ]
    return spans


def _limit(policy: Policy, kind: str) -> str:
    """Say where a kind's usual outcome ends."""
    if is_allowed_everywhere(policy, kind) or policy.bans(kind):
        return ""
    runs = usual_outcome(policy, kind) == "runs"
    if kind == "read" and runs:
        return " here, except secrets"
    if kind == "edit" and runs:
        return " here, except settings"
    has_a_rule_on_all_commands = Rule("bash") in policy.limits
    if kind == "bash" and usual_outcome(policy, "read") == "runs" and not has_a_rule_on_all_commands:
        return " unless it only reads"
    return ""
