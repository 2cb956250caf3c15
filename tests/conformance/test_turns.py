"""One set of cases on all five real CLIs."""

import asyncio
import json

import pytest

from agentshell_core import AgentShell, Answered, Text, Thinking, Tool

from ..helpers import cli_json, processes, session_of, until
from ..lab import calls

OTHER_MODEL = {"claude": "claude-haiku-4-5", "codex": "gpt-5.2", "copilot": "gpt-5.2"}


def test_hello_reports_the_same_figures_and_leaves_no_process(lab, agent):
    data = cli_json("run", "-a", agent, "Say [[hello]]")
    assert data["response"] == "Hello from the **scripted** model."
    assert (data["input_tokens"], data["output_tokens"]) == (100, 20)
    assert data["cost"] == {"claude": 0.0008, "opencode": 0.0006, "pi": 0.0006}.get(agent)
    assert data["model_observed"] and data["session_id"]
    assert data["warnings"] == []
    assert not processes()


async def test_deltas_then_a_follow_up_on_the_same_process(lab, agent):
    session = session_of(agent)
    first = await session.turn("Remember the walrus. [[hello]]")
    assert len([event for event in session.seen if isinstance(event, Text)]) == 5
    assert "".join(e.text for e in session.seen if isinstance(e, Thinking)) == "The user wants a greeting."
    before, oldest = len(lab.requests()), min(process.pid for process in processes())
    second = await session.turn("-again [[hello]]")
    assert oldest in [process.pid for process in processes()]
    await session.close()
    assert "walrus" in lab.heard(before)
    assert (second.session_id, second.input_tokens, second.output_tokens) == (first.session_id, 100, 20)
    assert second.cost == first.cost


async def test_a_permission_request_is_answered_either_way(lab, agent):
    lab.script(
        work=[calls.bash(agent, "touch no"), calls.bash(agent, "touch yes; echo made-it"), calls.edit(agent, "new")]
    )
    session = session_of(agent)
    turn = asyncio.create_task(session.turn("[[work]]"))
    for expected, answer in (("touch no", (False, "use the ferry")), ("touch yes", (True,)), ("+edited", (True,))):
        asked = next(iter((await until(lambda: session.transcript.waiting)).values())).asked
        assert expected in asked.detail + (asked.diff or "")
        session.answer(Answered(asked.id, *answer))
    result = await turn
    await session.close()
    assert [(tool.kind, tool.status) for tool in result.tools] == [
        ("bash", "denied"),
        ("bash", "completed"),
        ("edit", "completed"),
    ]
    assert sorted(path.name for path in lab.work.iterdir()) == ["new", "yes"]
    assert "made-it" in str(session.transcript.tools()[1].output)
    assert "+edited" in session.transcript.tools()[2].diff
    assert "use the ferry" in lab.heard()
    assert result.warnings == []


async def test_stopping_ends_the_command_and_keeps_the_session(lab, agent):
    def sleeping():
        return [process for process in processes() if process.info["name"] == "sleep"]

    lab.script(wait=[calls.bash(agent, "sleep 300")])
    session = session_of(agent, access="full")
    turn = asyncio.create_task(session.turn("Remember the walrus. [[wait]]"))
    await until(sleeping)
    session.stop()
    assert (await turn).status == "cancelled"
    await until(lambda: not sleeping(), 5)
    assert processes(), "it stopped cleanly, not by force"
    before = len(lab.requests())
    assert (await session.turn("[[hello]]")).status == "succeeded"
    assert "walrus" in lab.heard(before)
    await session.close()
    assert not processes()


def test_a_model_error_fails_in_plain_words(lab, agent):
    failure = cli_json("run", "-a", agent, "[[refused]]", code=1)
    assert "model is not available" in failure["error"]["message"]
    assert "{" not in failure["error"]["message"]
    assert (failure["data"]["response"], failure["data"]["output_tokens"]) == ("", None)


def test_a_cut_connection_never_looks_fine_and_keeps_its_text_once(lab, agent):
    data = cli_json("run", "-a", agent, "--timeout", 20, "[[cut]]", code=1)["data"]
    assert data["status"] in ("failed", "timed_out")
    assert data["response"].strip() == "This answer stops in the"


def test_a_large_prompt_that_starts_with_a_dash_arrives_whole(lab, agent):
    prompt = "--help [[hello]] " + "wörd " * (30_000 if agent == "copilot" else 170_000) + "end"  # It counts tokens.
    cli_json("run", "-a", agent, stdin=prompt.encode())
    assert json.dumps(prompt)[1:-1] in lab.heard()


def test_model_and_effort_reach_the_model(lab, agent):
    model = OTHER_MODEL.get(agent, "scripted/other") if agent != "claude" else "claude-sonnet-5"
    data = cli_json("run", "-a", f"{agent}:{model}", "--effort", "low", "[[hello]]")
    assert data["model_observed"] == model
    body = next(body for body in reversed(lab.requests()) if body.get("tools"))
    assert body["model"] == model.removeprefix("scripted/")
    assert '"low"' in json.dumps({key: value for key, value in body.items() if key != "tools"})


@pytest.mark.parametrize("agent", ["claude", "codex"])
async def test_schema(lab, agent):
    steps = {"claude": {"tool": {"name": "StructuredOutput", "input": {"n": 7}}}, "codex": {"text": '{"n": 7}'}}
    lab.script(shaped=[steps[agent]])
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    assert (await AgentShell(agent).execute(".", "[[shaped]]", schema=schema)).structured_output == {"n": 7}


def test_budget_stops_claude(lab):
    lab.script(many=[calls.bash("claude", "ls")] * 6)
    failure = cli_json("run", "-a", "claude", "--budget", 0.001, "[[many]]", code=1)
    assert "budget" in failure["error"]["message"].lower()
    assert cli_json("run", "--resume", failure["data"]["id"], "[[hello]]")["cost"] == 0.0008  # It counts afresh.


@pytest.mark.parametrize("agent", ["claude", "copilot"])
async def test_a_question_is_answered(lab, agent):
    options = [{"label": label, "description": label} for label in ("Red", "Blue")]
    question = {"question": "Which colour?", "header": "Colour", "options": options, "multiSelect": False}
    tools = {
        "claude": {"name": "AskUserQuestion", "input": {"questions": [question]}},
        "copilot": {"name": "ask_user", "input": {"question": "Which colour?", "choices": ["Red", "Blue"]}},
    }
    lab.script(ask=[{"tool": tools[agent]}])
    session = session_of(agent)
    turn = asyncio.create_task(session.turn("[[ask]]"))
    asked = next(iter((await until(lambda: session.transcript.waiting)).values())).asked
    assert (asked.kind, asked.title, asked.options) == ("question", "Which colour?", ["Red", "Blue"])
    session.answer(Answered(asked.id, True, "Ultramarine"))
    assert (await turn).status == "succeeded"
    await session.close()
    assert "Ultramarine" in lab.heard()


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode", "copilot"])
async def test_a_subagents_calls_nest_and_its_tokens_count(lab, agent):
    lab.script(
        parent=calls.delegate(agent, "[[child]]"), child=[calls.bash(agent, "touch by-child"), {"text": "CHILD"}]
    )
    events = [event async for event in AgentShell(agent).stream(".", "[[parent]]", access="full")]
    outer, inner = (next(e for e in events if isinstance(e, Tool) and e.kind == kind) for kind in ("agent", "bash"))
    assert inner.parent == outer.id
    assert (lab.work / "by-child").exists()
    assert "CHILD" not in events[-1].result.response
    assert events[-1].result.input_tokens >= 400
    assert len(cli_json("sessions", "list")["sessions"]) == 1


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot"])
def test_a_background_task_does_not_hold_the_turn_open(lab, agent):
    step = calls.bash(agent, "sleep 300")
    modes = {"claude": {"run_in_background": True}, "codex": {"yield_time_ms": 300}, "copilot": {"mode": "async"}}
    step["tool"]["input"] |= modes[agent]
    lab.script(start=[step, {"text": "Started."}])
    assert cli_json("run", "-a", agent, "--access", "full", "--timeout", 40, "[[start]]")["response"] == "Started."
    assert not processes()
