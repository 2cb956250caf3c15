"""Another package adds an agent through an entry point, and runs the conformance suite on it."""

import pytest

from agentshell_core.agents import registry
from agentshell_core.conformance import AgentConformance, Stage

from ..helpers import ROOT, cli_json

PLUGIN = ROOT / "tests/agents/plugin"


class ExampleStage(Stage):
    agent = "example"

    def say(self, text):
        return f"say({text!r})"

    def run(self, *commands):
        steps = [f"may(command={each!r}, then=lambda: run_until_cancelled({each!r}))" for each in commands]
        return "\n".join(steps)

    def fail(self, message):
        return f"raw(line(id=message['id'], error={{'code': 1, 'message': {message!r}}})); time.sleep(300)"


@pytest.fixture
def stage(work, monkeypatch):
    monkeypatch.syspath_prepend(PLUGIN)
    monkeypatch.setenv("PYTHONPATH", str(PLUGIN))
    registry._entry_points.cache_clear()
    stage = ExampleStage()
    stage.cwd = work
    yield stage
    registry._entry_points.cache_clear()


class TestTheExampleAgent(AgentConformance):
    pass


@pytest.mark.full
def test_it_is_listed_and_run_and_one_that_cannot_be_loaded_harms_no_other(stage):
    listed = {each["agent"]: each["installed"] for each in cli_json("agents")["agents"]}
    assert (listed["example"], listed["broken"], listed["demo"]) == (True, False, True)
    edits = "say(json.dumps([may('edit', path=name) for name in ('a', '.example/settings')]))"
    assert cli_json("run", "-a", "example", "--access", "edit", edits)["response"] == "[true, false]"
    assert "example_agent:MISSING" in cli_json("run", "-a", "broken", "go", code=1)["error"]["message"]
    assert "cannot be loaded" in cli_json("doctor", "-a", "demo")["agents"][0].get("fix", "") + str(cli_json("doctor"))
