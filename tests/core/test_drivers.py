"""The drivers against recordings of the real CLIs."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentshell_core.agents.registry import adapter_named
from agentshell_core.execution.framing import Lengths, Lines
from agentshell_core.model.events import Answered, Event
from agentshell_core.model.request import Request
from agentshell_core.model.rules import Policy, parse_rules
from agentshell_core.model.transcript import Transcript
from agentshell_core.policy.judge import PolicyJudge

from ..helpers import RECORDINGS
from ..lab import AGENTS


def recording(agent, scene="tools"):
    return (RECORDINGS / f"{agent}-{scene}.jsonl").read_bytes().splitlines()


JUDGE = PolicyJudge(Policy("inspect", parse_rules(["edit"])), "/project")  # As headless: nothing asks.


def started(agent):
    driver = adapter_named(agent).driver(Request(cwd="/project", policy=Policy("edit")))
    driver.begin("go")
    driver.open()
    return driver


def replay(agent, frames):
    """Nothing is caught here or in the driver, so a bug that bad input brings out fails the test."""
    driver = started(agent)
    for frame in frames:
        driver.feed(frame)
        while driver.calls_to_judge:
            call, then = driver.calls_to_judge.popleft()
            then(JUDGE(call))
        if driver.ending and driver.ready:
            driver.send_goodbye()
    return driver


@pytest.mark.parametrize("agent", AGENTS)
def test_a_turn_with_tools(agent):
    driver = replay(agent, recording(agent))
    transcript = Transcript.of(driver.events)
    assert (driver.ending.status, driver.turn.skipped_lines) == ("succeeded", 0)
    assert transcript.response() == "Two of **three** worked. ✓"
    echo, edit, remove = transcript.tools()
    assert (echo.title, echo.status, "héllo" in str(echo.output)) == ("echo héllo", "completed", True)
    assert (edit.title, edit.status, "+edited" in edit.diff, "project" in edit.diff) == (
        "new.txt",
        "completed",
        True,
        False,
    )
    assert (remove.title, remove.status) == ("rm new.txt", "denied")
    assert (driver.usage.input_tokens, driver.usage.output_tokens) == (400, 80)
    assert driver.greeting.version == adapter_named(agent).tested_version


@pytest.mark.parametrize("agent", AGENTS)
def test_a_model_error(agent):
    driver = replay(agent, recording(agent, "refused"))
    assert driver.ending.status == "failed" and "model is not available" in driver.ending.reason
    assert Transcript.of(driver.events).response() == ""
    assert (driver.usage.output_tokens, driver.usage.cost) == (None, None)


@pytest.mark.parametrize("agent", ["codex", "opencode", "copilot"])
def test_an_unknown_request_gets_an_error_reply(agent):
    driver = started(agent)
    driver.feed(b'{"id": 77, "method": "new/thing"}')
    assert json.loads(driver.outbox[-1]).items() >= {"id": 77}.items() and "-32601" in driver.outbox[-1]


def test_claude_and_pi_answer_an_unknown_request_too():
    claude, pi = started("claude"), started("pi")
    claude.feed(b'{"type": "control_request", "request_id": "x", "request": {"subtype": "new"}}')
    pi.feed(b'{"type": "extension_ui_request", "id": "x", "method": "new"}')
    assert json.loads(claude.outbox[-1])["response"]["subtype"] == "error"
    assert json.loads(pi.outbox[-1])["cancelled"] is True


@pytest.mark.parametrize("agent", ["opencode", "pi"])
def test_no_prompt_is_sent_unless_our_gate_has_loaded(agent):
    driver = replay(
        agent,
        [line for line in recording(agent) if b"agentshell/ready" not in line and b"agentshell:ready" not in line][:4],
    )
    assert "no rule would hold" in driver.ending.reason
    assert not [line for line in driver.outbox if '"go"' in line]


def test_claudes_plan_and_to_do_list():
    driver = replay("claude", recording("claude")[:3])
    todos = {"todos": [{"content": "Read", "status": "completed"}, {"content": "Fix", "status": "in_progress"}]}
    use = {"type": "tool_use", "id": "t", "name": "TodoWrite", "input": todos}
    driver.feed(json.dumps({"type": "assistant", "message": {"content": [use]}}).encode())
    assert [(todo.text, todo.status) for todo in driver.events[-1].todos] == [
        ("Read", "completed"),
        ("Fix", "in_progress"),
    ]
    request = {"subtype": "can_use_tool", "tool_name": "ExitPlanMode", "input": {"plan": "1. Think"}}
    driver.feed(json.dumps({"type": "control_request", "request_id": "p", "request": request}).encode())
    asked = driver.events[-1]
    assert (asked.kind, asked.detail) == ("plan", "1. Think")
    driver.answer(Answered(asked.id, False, "Shorter"))
    assert json.loads(driver.outbox[-1])["response"]["response"] == {"behavior": "deny", "message": "Shorter"}


@given(st.sampled_from(AGENTS), st.lists(st.integers(1, 3000), min_size=1, max_size=20))
def test_any_chunking_gives_the_same_transcript(agent, sizes):
    framer = (Lengths if adapter_named(agent).framing == "length" else Lines)(2**20)
    lines = [json.dumps(json.loads(line), ensure_ascii=False).encode() for line in recording(agent)]
    stream, frames, at = b"A banner\n" + b"".join(map(framer.wrap, lines)), [], 0
    while at < len(stream):
        sizes = sizes[1:] + sizes[:1]
        frames += framer.feed(stream[at : (at := at + sizes[0] + at // 2000)])
    assert Transcript.of(replay(agent, frames).events) == Transcript.of(replay(agent, lines).events)


WRONG = [
    None,
    True,
    -1,
    1e400,
    10**40,
    "",
    "\ud800",
    "a\0b",
    [],
    [[]],
    [None, 1],
    {},
    {"type": {}},
    {"\ud800": "\udc00"},
]


def mutated(value, rng):
    if rng.random() < 0.03:
        return rng.choice(WRONG)
    if isinstance(value, dict):
        return {key: mutated(item, rng) for key, item in value.items()}
    return [mutated(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("agent", AGENTS)
@given(rng=st.randoms(use_true_random=True))
def test_any_mutation_gives_well_typed_events(agent, rng):
    lines = recording(agent)
    frames = lines[:5] + [json.dumps(mutated(json.loads(line), rng)).encode() for line in lines[5:]]
    events = replay(agent, frames).events
    assert msgspec.json.decode(msgspec.json.encode(events), type=list[Event]) == events
    assert isinstance(Transcript.of(events).response(), str)


def test_a_bug_in_a_driver_is_not_taken_for_bad_input(monkeypatch):
    driver = started("claude")
    monkeypatch.setattr(driver, "_on_system_message", lambda message: None + 1)
    with pytest.raises(TypeError):
        driver.feed(b'{"type": "system"}')
