"""The pytest cases that every agent must pass. Another package can run them too: see docs/adding-an-agent.md.

The cases are coroutines, so they need a plugin such as pytest-asyncio.
"""

import os
import shlex
from pathlib import Path

import anyio
import psutil

from .model.events import Asked, Finished, Text, Tool
from .shell import AgentShell

_TIMEOUT_SECONDS = 60


class Stage:
    """Makes one agent do what a case needs, usually by scripting its model. Each method returns the prompt to send."""

    agent: str
    cwd: Path

    def say(self, text: str) -> str:
        """Make the agent answer with this text."""
        raise NotImplementedError

    def run(self, *commands: str) -> str:
        """Make the agent try each shell command in turn, in a tool call of its own, even after a refusal."""
        raise NotImplementedError

    def fail(self, message: str) -> str:
        """Make the model refuse the request with this error."""
        raise NotImplementedError


def _processes_in(folder: Path) -> dict[int, str]:
    """Return the names of the other processes that work in this folder, by process id.

    Finding them by their folder keeps the cases independent of how agentshell itself finds them.
    """
    names = {}
    for process in psutil.process_iter(["cwd", "name"]):
        if process.info["cwd"] == str(folder) and process.pid != os.getpid():
            names[process.pid] = process.info["name"]
    return names


async def _wait_for_sleep_process(folder: Path, *, running: bool) -> None:
    """Wait until a `sleep` is running in the folder, or until none is."""
    with anyio.fail_after(_TIMEOUT_SECONDS):
        while True:
            is_running = "sleep" in _processes_in(folder).values()
            if is_running == running:
                return
            await anyio.sleep(0.02)


class AgentConformance:
    """The cases. Subclass this under a name that starts with `Test`, beside a fixture named `stage`."""

    async def test_it_streams_and_follows_up_on_one_process(self, stage: Stage) -> None:
        before = _processes_in(stage.cwd).keys()
        async with AgentShell(stage.agent).session(stage.cwd) as session:
            *events, last = [event async for event in session.stream(stage.say("one two three"))]
            assert isinstance(last, Finished) and last.result.status == "succeeded"
            assert "".join(each.text for each in events if isinstance(each, Text)) == "one two three"
            agent_pid = min(_processes_in(stage.cwd).keys() - before)
            second = await session.send(stage.say("four"))
            assert (second.response, second.session_id) == ("four", last.result.session_id)
            assert agent_pid in _processes_in(stage.cwd)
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
        before = _processes_in(stage.cwd).keys()
        agent_pid = None
        async with AgentShell(stage.agent).session(stage.cwd, access="full") as session:
            # Some agents refuse a bare `sleep`.
            async for event in session.stream(stage.run("env sleep 300")):
                if isinstance(event, Tool) and agent_pid is None:
                    await _wait_for_sleep_process(stage.cwd, running=True)
                    agent_pid = min(_processes_in(stage.cwd).keys() - before)
                    await session.interrupt()
            await _wait_for_sleep_process(stage.cwd, running=False)
            assert agent_pid in _processes_in(stage.cwd), "the agent's process was ended by force"
            after = await session.send(stage.say("still here"))
        assert [result.status for result in session.view.transcript.results] == ["cancelled", "succeeded"]
        assert after.response == "still here"

    async def test_a_model_error_fails_the_turn_in_plain_words(self, stage: Stage) -> None:
        *_, last = [event async for event in AgentShell(stage.agent).stream(stage.cwd, stage.fail("no such model"))]
        assert isinstance(last, Finished) and last.result.status == "failed"
        reason = last.result.reason or ""
        assert "no such model" in reason
        assert "{" not in reason
        assert last.result.response == ""
        assert last.result.output_tokens is None
