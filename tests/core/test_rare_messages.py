"""Messages that only a real account or a rare moment brings, in the shapes that the vendors' schemas give them."""

import json

import pytest

from agentshell_core.agents.claude.sessions import read_line as read_claudes_line
from agentshell_core.agents.copilot.provider import provider_in
from agentshell_core.agents.outcome import says_signed_out
from agentshell_core.agents.registry import adapter_named
from agentshell_core.model.events import Answered, Asked, Notice, Prompt, Text
from agentshell_core.model.request import Request
from agentshell_core.model.transcript import Transcript

from .test_drivers import JUDGE, started


def running(agent):
    driver = started(agent)
    driver.identify("s")
    driver.become_ready()
    return driver


def feed(driver, *messages, verdict=None):
    for message in messages:
        driver.feed(json.dumps(message).encode())
        while driver.calls_to_judge:
            call, then = driver.calls_to_judge.popleft()
            then(JUDGE(call)._replace(verdict=verdict) if verdict else JUDGE(call))


def last_sent(driver):
    return json.loads(driver.outbox[-1])


def claude_asks(name, arguments):
    request = {"subtype": "can_use_tool", "tool_name": name, "tool_use_id": "t", "input": arguments}
    return {"type": "control_request", "request_id": "r", "request": request}


def copilot_event(kind, **data):
    return {"method": "session.event", "params": {"event": {"type": kind, "data": {"requestId": "r"} | data}}}


def acp_asks(*kinds):
    options = [{"optionId": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": "t", "kind": "execute", "rawInput": {"command": "ls"}}
    return {"id": 5, "method": "session/request_permission", "params": {"toolCall": call, "options": options}}


WITHDRAWALS = {
    "claude": (claude_asks("Bash", {"command": "make"}), {"type": "control_cancel_request", "request_id": "r"}),
    "codex": (
        {"id": 5, "method": "item/commandExecution/requestApproval", "params": {"itemId": "t", "command": "make"}},
        {"method": "serverRequest/resolved", "params": {"threadId": "s", "requestId": 5}},
    ),
    "copilot": (
        copilot_event("permission.requested", permissionRequest={"toolName": "bash"}),
        copilot_event("permission.completed"),
    ),
    "acp": (acp_asks("allow_once"), {"method": "$/cancel_request", "params": {"requestId": 5}}),
}


@pytest.mark.parametrize("agent", WITHDRAWALS)
def test_a_request_that_the_cli_withdraws_stops_waiting(agent):
    driver, (request, withdrawal) = running(agent), WITHDRAWALS[agent]
    feed(driver, request, verdict="ask")
    (ask_id,) = Transcript.of(driver.events).waiting
    feed(driver, withdrawal)
    assert driver.events[-1] == Answered(ask_id, allowed=False, withdrawn=True)
    assert not driver.waiting and not Transcript.of(driver.events).waiting


def test_claudes_notices_are_shown():
    driver = running("claude")
    feed(
        driver,
        {"type": "system", "subtype": "informational", "level": "info", "content": "A hook says hello"},
        {"type": "system", "subtype": "model_fallback", "original_model": "opus", "fallback_model": "sonnet"},
    )
    assert driver.events[-2:] == [Notice("A hook says hello", "info"), Notice("Claude fell back from opus to sonnet.")]


@pytest.mark.parametrize(
    ("name", "arguments", "behavior"),
    [
        ("ReportFindings", {}, "allow"),
        ("Workflow", {"script": "await agent('look')"}, "allow"),
        ("Workflow", {"script": "await agent('look', {isolation: 'worktree'})"}, "deny"),
        ("SendMessage", {"to": "helper"}, "allow"),
        ("SendMessage", {"to": "another-session"}, "deny"),
    ],
)
def test_claudes_newer_tools_run_unasked_only_where_our_gate_sees_what_follows(name, arguments, behavior):
    driver = running("claude")
    feed(driver, claude_asks("Agent", {"name": "helper"}), claude_asks(name, arguments))
    assert last_sent(driver)["response"]["response"]["behavior"] == behavior
    assert not [event for event in driver.events if isinstance(event, Asked)]


def test_claudes_plan_limits():
    driver = started("claude")
    limits = {"five_hour": {"utilization": 37, "resets_at": "2026-01-01T00:00:00Z"}, "seven_day": {"utilization": 4}}
    replies = [{"account": {"subscriptionType": "max"}}, {"rate_limits": limits}]
    for number, reply in enumerate(replies, 1):
        feed(driver, {"type": "control_response", "response": {"request_id": str(number), "response": reply}})
    feed(driver, {"type": "rate_limit_event", "rate_limit_info": {"rateLimitType": "seven_day", "utilization": 0.9}})
    assert [(each.name, each.used_percent) for each in driver.usage.rate_limits] == [
        ("five_hour", 37),
        ("seven_day", 90),
    ]


@pytest.mark.parametrize(
    "message",
    [
        "Your access token could not be refreshed. Please log out and sign in again.",
        "OAuth token has expired. Please obtain a new token or refresh your existing token.",
        "Failed to authenticate: OAuth session expired and could not be refreshed",
        "Token refresh failed: 400",
    ],
)
def test_an_expired_sign_in_is_recognised(message):
    assert says_signed_out(message) and not says_signed_out("The answer was cut off at the model's token limit.")


def test_an_acp_agent_that_offers_only_always_can_still_be_allowed():
    driver = running("acp")
    feed(driver, acp_asks("allow_always", "reject_once"))
    assert last_sent(driver)["result"] == {"outcome": {"outcome": "selected", "optionId": "allow_always"}}
    assert "may not ask" in driver.events[-1].text


def refused_for_want_of_a_sign_in(methods, chosen=None):
    driver = adapter_named("acp").driver(Request(cwd="/project"))
    driver.auth_method = chosen
    driver.begin("go")
    driver.open()
    feed(driver, {"id": 1, "result": {"authMethods": [{"id": each} for each in methods]}})
    feed(driver, {"id": 2, "error": {"code": -32000, "message": "Authentication required"}})
    return driver


@pytest.mark.parametrize(("methods", "chosen"), [(["key"], None), (["browser", "key"], "key")])
def test_an_acp_agent_is_signed_in_by_its_one_method_or_the_configured_one(methods, chosen):
    driver = refused_for_want_of_a_sign_in(methods, chosen)
    assert (last_sent(driver)["method"], last_sent(driver)["params"]) == ("authenticate", {"methodId": "key"})
    feed(driver, {"id": 3, "result": {}}, {"id": 4, "result": {"sessionId": "s"}})
    assert last_sent(driver)["method"] == "session/prompt"


def test_we_never_choose_among_several_ways_to_sign_in():
    reason = refused_for_want_of_a_sign_in(["browser", "key"]).ending.reason
    assert says_signed_out(reason) and "browser, key" in reason


def test_all_thirteen_of_copilots_provider_variables_are_forwarded():
    names = (
        "BASE_URL TYPE API_KEY API_KEY_COMMAND BEARER_TOKEN WIRE_API TRANSPORT MODEL_ID WIRE_MODEL AZURE_API_VERSION"
    )
    given = dict.fromkeys(names.split(), "x") | {"MAX_PROMPT_TOKENS": "9", "MAX_OUTPUT_TOKENS": "8", "HEADERS": "A: b"}
    provider = provider_in({f"COPILOT_PROVIDER_{name}": value for name, value in given.items()})
    assert len(provider) == 13
    assert (provider["maxOutputTokens"], provider["headers"], provider["azure"]) == (8, {"A": "b"}, {"apiVersion": "x"})


def test_what_was_typed_while_claude_worked_is_a_prompt_of_its_stored_session():
    line = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Also the docs."}}
    assert Prompt("Also the docs.") in list(read_claudes_line(line))


def test_claudes_own_turn_stays_out_of_the_answer_when_it_begins_before_the_prompt_is_queued():
    driver = started("claude")
    driver.become_ready()

    def last_prompt_is(state):
        prompt = next(each for each in map(json.loads, reversed(driver.outbox)) if each["type"] == "user")
        driver.receive({"type": "command_lifecycle", "command_uuid": prompt["uuid"], "state": state})

    def says(text):
        delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}
        for event in ({"type": "message_start", "message": {"id": text}}, delta, {"type": "message_stop"}):
            driver.receive({"type": "stream_event", "event": event})

    last_prompt_is("queued")
    last_prompt_is("started")
    driver.receive({"type": "result", "subtype": "success"})
    driver.begin("again")
    says("about the task")
    last_prompt_is("queued")
    last_prompt_is("started")
    says("about the prompt")
    assert [event.text for event in driver.events if isinstance(event, Text)] == ["about the prompt"]
