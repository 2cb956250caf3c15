"""What every agent must do, as pytest cases that another package can run on its own. See docs/adding-an-agent.md.

The cases are coroutines, so they need a plugin such as pytest-asyncio.
"""

import os
import shlex
from pathlib import Path

import anyio
import psutil

from .model.events import Asked, Finished, Text, Tool
from .shell import AgentShell

_PATIENCE = 60


class Stage:
    """Makes one agent act to order, usually by scripting its model. Each method returns a prompt that does so."""

    agent: str
    cwd: Path

    def say(self, text: str) -> str:
        raise NotImplementedError

    def run(self, *commands: str) -> str:
        """One tool call for each shell command, one after another, whether or not it is allowed."""
        raise NotImplementedError

    def fail(self, message: str) -> str:
        """The model refuses the request with this error."""
        raise NotImplementedError


def _processes_in(folder: Path) -> dict[int, str]:
    """By their directory, which does not depend on how agentshell itself finds them."""
    found = psutil.process_iter(["cwd", "name"])
    return {
        each.pid: each.info["name"] for each in found if each.info["cwd"] == str(folder) and each.pid != os.getpid()
    }


async def _until_sleeping(folder: Path, wanted: bool) -> None:
    with anyio.fail_after(_PATIENCE):
        while ("sleep" in _processes_in(folder).values()) is not wanted:
            await anyio.sleep(0.02)


class AgentConformance:
    """Subclass this under a name that starts with `Test`, beside a fixture named `stage`."""

    async def test_it_streams_and_follows_up_on_one_process(self, stage: Stage) -> None:
        before = _processes_in(stage.cwd).keys()
        async with AgentShell(stage.agent).session(stage.cwd) as session:
            *events, last = [event async for event in session.stream(stage.say("one two three"))]
            assert isinstance(last, Finished) and last.result.status == "succeeded"
            assert "".join(each.text for each in events if isinstance(each, Text)) == "one two three"
            oldest = min(_processes_in(stage.cwd).keys() - before)
            second = await session.send(stage.say("four"))
            assert (second.response, second.session_id) == ("four", last.result.session_id)
            assert oldest in _processes_in(stage.cwd)
        assert _processes_in(stage.cwd).keys() <= before

    async def test_a_call_runs_only_if_the_rules_or_the_user_allow_it(self, stage: Stage) -> None:
        asked: list[str] = []

        async def decide(request: Asked) -> bool:
            asked.append(request.detail)
            return "allowed" in request.detail

        commands = [shlex.join(["touch", name]) for name in ("denied", "declined", "allowed")]
        async with AgentShell(stage.agent).session(stage.cwd, deny="bash:touch denied", on_request=decide) as session:
            result = await session.send(stage.run(*commands))
        assert asked == commands[1:]
        assert [tool.status for tool in result.tools] == ["denied", "denied", "completed"]
        assert [name for name in ("denied", "declined", "allowed") if (stage.cwd / name).exists()] == ["allowed"]

    async def test_an_interrupt_ends_the_command_and_keeps_the_conversation(self, stage: Stage) -> None:
        before, running = _processes_in(stage.cwd).keys(), None
        async with AgentShell(stage.agent).session(stage.cwd, access="full") as session:
            async for event in session.stream(stage.run("env sleep 300")):  # Some refuse a bare `sleep`.
                if isinstance(event, Tool) and running is None:
                    await _until_sleeping(stage.cwd, True)
                    running = min(_processes_in(stage.cwd).keys() - before)
                    await session.interrupt()
            await _until_sleeping(stage.cwd, False)
            assert running in _processes_in(stage.cwd), "it was ended by force"
            after = await session.send(stage.say("still here"))
        assert [result.status for result in session.view.transcript.results] == ["cancelled", "succeeded"]
        assert after.response == "still here"

    async def test_a_model_error_fails_the_turn_in_plain_words(self, stage: Stage) -> None:
        *_, last = [event async for event in AgentShell(stage.agent).stream(stage.cwd, stage.fail("no such model"))]
        assert isinstance(last, Finished) and last.result.status == "failed"
        assert "no such model" in (last.result.reason or "") and "{" not in (last.result.reason or "")
        assert (last.result.response, last.result.output_tokens) == ("", None)
