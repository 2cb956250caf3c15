"""What real accounts and settings bring: providers, efforts, limits, sign-ins and servers that ask."""

import json
import sys

import pytest

from agentshell_core import AgentShell, MCPServerSpec, Notice, Usage

from ..helpers import cli_json
from ..lab import HERE, calls, is_at_least


async def test_codex_gets_a_strict_schema_and_we_give_back_what_was_asked_for(lab):
    inner = {"type": "object", "properties": {"a": {"type": "string"}}}
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "note": inner}, "required": ["n"]}
    lab.script(shaped=[{"text": '{"n": 7, "note": {"a": null}}'}])
    result = await AgentShell("codex").execute(".", "[[shaped]]", schema=schema)
    assert result.structured_output == {"n": 7, "note": {}}
    path = lab.write("open.json", {"type": "object", "additionalProperties": {"type": "integer"}})
    assert "strict" in cli_json("run", "-a", "codex", "--schema", path, "go", code=1)["error"]["message"]


def test_copilots_provider_variables_arrive(lab, monkeypatch):
    given = {"HEADERS": "X-Team: walrus", "WIRE_MODEL": "on-the-wire", "API_KEY_COMMAND": "echo from-command"}
    for name, value in given.items():
        monkeypatch.setenv(f"COPILOT_PROVIDER_{name}", value)
    cli_json("run", "-a", "copilot", "[[hello]]")
    assert lab.headers()["x-team"] == "walrus" and lab.requests()[-1]["model"] == "on-the-wire"
    assert lab.headers()["authorization"] == "Bearer from-command"


@pytest.mark.parametrize(("agent", "effort"), [("codex", "max"), ("copilot:gpt-5.2", "minimal"), ("claude", "max")])
@pytest.mark.one_cli
def test_an_effort_that_the_vendor_accepts_reaches_the_model(lab, agent, effort):
    cli_json("run", "-a", agent, "--effort", effort, "[[hello]]")
    assert f'effort": "{effort}"' in lab.heard()


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_efforts_come_from_the_cli_and_an_unknown_one_is_refused(lab, agent):
    assert {"low", "max"} <= set(cli_json("models", agent)["efforts"])
    assert "high" in cli_json("run", "-a", agent, "--effort", "hihg", "go", code=1)["error"]["message"]
    assert lab.requests() == []


async def test_codex_shows_each_of_its_rate_limits(lab):
    first = calls.bash("codex", "ls") | {"headers": {"x-codex-primary-used-percent": "12"}}
    lab.script(limited=[first, {"text": "ok", "headers": {"x-codex-spark-primary-used-percent": "80"}}])
    events = [event async for event in AgentShell("codex").stream(".", "[[limited]]")]
    limits = [event for event in events if isinstance(event, Usage)][-1].rate_limits
    assert sorted(limit.used_percent for limit in limits) == [12, 80]


@pytest.mark.parametrize("agent", ["claude", "opencode", "pi"])
@pytest.mark.one_cli
async def test_the_wait_before_a_retry_is_shown(lab, agent):
    lab.script(busy=[{"first": {"status": 429, "text": "rate limit reached"}, "text": "At last."}])
    events = [event async for event in AgentShell(agent).stream(".", "[[busy]]")]
    assert [event for event in events if isinstance(event, Notice) and event.text.startswith("Retrying in ")]


@pytest.mark.parametrize("agent", ["codex", "opencode", "copilot", "pi", "gemini", "qwen"])  # Claude retries for long.
@pytest.mark.one_cli
def test_an_expired_sign_in_says_how_to_sign_in(lab, agent):
    lab.script(expired=[{"status": 401, "text": "Your token has expired."}])
    assert "Sign in with" in cli_json("run", "-a", agent, "[[expired]]", code=1)["error"]["message"]


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot"])
@pytest.mark.one_cli
async def test_an_mcp_servers_question_reaches_the_user(lab, agent):
    await AgentShell(agent).add_mcp_server(MCPServerSpec("lab", sys.executable, [str(HERE / "mcp_server.py"), "-"]))
    lab.script(inquire=[calls.mcp(agent, tool="inquire")])

    async def decide(asked):
        assert asked.kind == "question" and "Pick a colour" in asked.title
        return "Ultramarine"

    async with AgentShell(agent).session(".", access="full", on_request=decide) as session:
        await session.send("[[inquire]]")
    assert "Ultramarine" in lab.heard()
    assert "Pick a colour" in json.dumps(cli_json("run", "-a", agent, "--access", "full", "[[inquire]]")["warnings"])


async def test_a_question_that_codex_does_not_wait_for_is_still_answered(lab):
    if not is_at_least("codex", 0, 177):
        pytest.skip("this version's models have no such questions")
    question = {"questions": [{"title": "Which colour?", "options": ["Red", "Blue"]}]}
    lab.script(ask=[calls.step("request_user_input_async", question)])

    async def decide(asked):
        assert (asked.title, asked.options) == ("Which colour?", ["Red", "Blue"])
        return "Ultramarine"

    async with AgentShell("codex").session(".", on_request=decide) as session:
        await session.send("[[ask]]")
    assert "Ultramarine" in lab.heard()
