"""The engine through its client, with every command and update passed through JSON."""

import asyncio
import copy
import importlib
import pkgutil
import threading
from contextlib import asynccontextmanager

import msgspec
import pytest

from agentshell_core import Finished, UsageError
from agentshell_core.agents.turn import MOVES, DriverState, IllegalMove, Move, after
from agentshell_core.client.client import attach, connect
from agentshell_core.client.local import read_options
from agentshell_core.config import load_config
from agentshell_core.engine import handlers, update_log
from agentshell_core.execution.executor import LocalExecutor
from agentshell_core.host import protocol
from agentshell_core.model.commands.agents import DescribeMachine, Examine
from agentshell_core.model.commands.live import (
    AddSession,
    CloseSession,
    OpenTask,
    ResumeSessions,
    RunShellCommand,
    Send,
    Stop,
)
from agentshell_core.model.commands.task_rules import Answer
from agentshell_core.model.commands.work import Apply
from agentshell_core.model.message import Message, QueuedPrompt
from agentshell_core.model.options import Options
from agentshell_core.model.rules import Rule
from agentshell_core.model.updates import Numbered, SessionEvent, StateReplaced
from agentshell_core.model.views import EngineView
from agentshell_core.policy.judge import PolicyJudge

from ..helpers import cli_json, configure, processes, until
from ..projects.samples import commit_files
from .through_json import ThroughJson

pytestmark = pytest.mark.usefixtures("work")


@asynccontextmanager
async def through_json(**options):
    async with connect(load_config(), **options) as own, attach(ThroughJson(own.connection)) as client:
        yield client


async def open_one(client, agent="p", **options):
    task = await client.call(OpenTask(".", read_options(options), "ask", attended=True, keeps_processes=True))
    return client.view.sessions[await client.call(AddSession(task, agent))]


async def take_turn(client, session, prompt="go"):
    await client.call(Send([session.id], Message(prompt)))
    await client.until(lambda: not session.is_busy)
    return session.transcript.results[-1]


def state_of(view):
    tasks = {key: (task.state, task.comparison) for key, task in view.tasks.items()}
    return view.number, tasks, {key: (session.state, session.transcript) for key, session in view.sessions.items()}


@pytest.mark.full
async def test_two_tasks_run_at_once_and_a_listener_that_joins_at_any_number_reaches_the_same_state(
    tmp_path, home, monkeypatch
):
    monkeypatch.setattr(update_log, "KEPT_UPDATES", 20)
    work = "think('hm'); tool('look'); say('asking '); may(command='make'); write(prompt[:4], 'x'); say('done')"
    configure({"works": work, "idle": "pass"})
    folders = [commit_files(tmp_path / name, {"a": "a"}) for name in ("one", "two")]
    async with through_json() as client:
        heard = []
        with client.observing(lambda update: heard.append(Numbered(client.view.number, update))):
            tasks = []
            for folder in folders:
                opening = OpenTask(str(folder), Options(), "edit", "always", True, True, check="[ -e more ]")
                tasks.append(task := client.view.tasks[await client.call(opening)])
                sessions = [await client.call(AddSession(task.id, agent)) for agent in ("works", "idle")]
                await client.call(Send(sessions, Message("task")))
                await client.call(Send(sessions[:1], Message("more")))
            askers = [task.sessions[0] for task in tasks]
            await client.until(lambda: all(session.transcript.waiting for session in askers))
            async with attach(client.connection) as late:
                await late.until(lambda: late.view.number == client.view.number)
                waiting = late.view.sessions
                assert [(waiting[s.id].state.phase, waiting[s.id].state.queue) for s in askers] == [
                    ("running", (QueuedPrompt("more"),))
                ] * 2
                for session in askers:
                    asked = next(iter(session.transcript.waiting.values())).asked
                    await late.call(Answer(session.id, asked.id, True, scope="session", rules=asked.rules))
                await client.until(lambda: not any(task.is_at_work for task in tasks))
                await client.call(Apply(askers[0].id, "."))
                await late.until(lambda: late.view.number == client.view.number)
                assert state_of(late.view) == state_of(client.view)
        assert [session.state.grants for session in askers] == [(Rule("bash", "make"),)] * 2
        assert [[each.check.passed for each in task.comparison.ranked()] for task in tasks] == [[True, False]] * 2
        assert [(folder / "more").exists() for folder in folders] == [True, False]
        assert tasks[0].comparison.picked == askers[0].id
        assert [each.number for each in heard] == list(range(1, client.view.number + 1))
        replaced = []
        for number in range(len(heard) + 1):
            view = EngineView()
            for numbered in copy.deepcopy(heard[:number]):
                view.apply(numbered)
            async with attach(client.connection, view=view) as joiner:
                with joiner.observing(lambda update: replaced.append(isinstance(update, StateReplaced))):
                    await joiner.until(lambda view=view: view.number == client.view.number)
            assert state_of(view) == state_of(client.view), number
        assert set(replaced) == {True, False}
    assert not processes()


async def test_every_command_has_a_handler_and_a_reply_type():
    for module in pkgutil.iter_modules(handlers.__path__):
        importlib.import_module(f"{handlers.__name__}.{module.name}")
    assert {each for each in protocol.COMMANDS if not each.__module__.endswith(".host")} == set(handlers._handlers)
    for command in protocol.COMMANDS:
        msgspec.json.Decoder(command.reply_type())
    async with through_json() as client:
        with pytest.raises(UsageError, match="is not open"):
            await client.call(Stop(["nonesuch"]))


async def test_a_listener_that_never_reads_holds_nobody_up():
    configure({"p": "[(say('x'), time.sleep(.002)) for _ in range(50)]"})
    async with through_json() as client, client.connection.listen(0):
        assert (await take_turn(client, await open_one(client))).status == "succeeded"


async def test_resuming_a_full_session_does_not_loosen_the_task():
    earlier = cli_json("run", "-a", "demo", "--access", "full", "--allow", "mcp", "--deny", "read:.env", "go")["id"]
    async with through_json() as client:
        task = (await open_one(client, "demo")).state.task
        await client.call(ResumeSessions(task, earlier))
        policy = client.view.sessions[await client.call(AddSession(task, "demo"))].request.policy
        assert (policy.access, policy.allow, policy.deny) == ("ask", (), (Rule("read", ".env"),))
        assert client.view.sessions[earlier].request.policy.access == "full"


async def test_a_resumed_session_holds_its_lock_before_its_first_turn(repo):
    earlier = cli_json("run", "-a", "demo", "--worktree", "go")["id"]
    async with through_json() as client:
        await client.call(ResumeSessions((await open_one(client, "demo")).state.task, earlier))
        assert "in use" in cli_json("run", "--resume", earlier, "go", code=1)["error"]["message"]
        assert "open in a pane" in cli_json("clean", "--force")["kept"][0]["reason"]
        await client.call(CloseSession(earlier))
        await client.until(lambda: earlier not in client.view.sessions)
        assert len(cli_json("clean")["removed"]) == 1


async def test_no_event_follows_finished_and_late_ones_open_the_next_turn(home):
    ends = "raw(line(id=message.pop('id'), result={'stopReason': 'end_turn'})); until_file('go')"
    configure({"p": f"exec({ends!r}); may(command='ls'); write('spoke', '')"})
    async with through_json() as client:
        events = []
        with client.observing(lambda update: isinstance(update, SessionEvent) and events.append(update.event)):
            session = await open_one(client)
            await take_turn(client, session)
            (home / "go").touch()
            await until((home.parent / "my prøject/spoke").exists)
            await client.call(Stop([session.id]))
            assert isinstance(events[-1], Finished)
            assert session.state.since_last_turn.startswith("bash ls")
            assert (await take_turn(client, session)).tools[0].title == "ls"
            assert session.state.since_last_turn == ""


async def test_a_bug_in_the_judge_fails_the_turn_and_is_logged_without_secrets(home, monkeypatch):
    def broken(*_):
        raise TypeError("no good with hunter2hunter2")

    monkeypatch.setenv("SOME_TOKEN", "hunter2hunter2")
    monkeypatch.setattr(PolicyJudge, "__call__", broken)
    configure({"p": "say('so far'); may(command='ls')"})
    async with through_json() as client:
        result = await take_turn(client, await open_one(client))
        assert result.status == "failed" and "agentshell failed: TypeError" in result.reason
        await until(lambda: not processes(), 5)
    log = (home / "data/agentshell.log").read_text()
    assert "TypeError: no good with [masked]" in log and "hunter2" not in log.replace('hunter2hunter2")', "")
    assert cli_json("doctor", "-a", "demo")["environment"]["log"] == str(home / "data/agentshell.log")


async def test_the_judge_runs_off_the_event_loop(monkeypatch):
    judging, may_go_on, judge = threading.Event(), threading.Event(), PolicyJudge.__call__
    monkeypatch.setattr(PolicyJudge, "__call__", lambda *given: (judging.set(), may_go_on.wait(30), judge(*given))[2])
    configure({"p": "say(str(may(command='ls')))"})
    async with through_json() as client:
        session = await open_one(client)
        turn = asyncio.create_task(take_turn(client, session))
        await until(judging.is_set)
        assert (await take_turn(client, await open_one(client, "demo"))).status == "succeeded" and session.is_busy
        may_go_on.set()
        assert (await turn).status == "succeeded"


def test_at_edit_no_agent_edits_any_clis_settings_unasked():
    settings = [
        *("opencode.jsonc", "sub/OpenCode.json", ".cursor/mcp.json", ".claude/settings.json", ".codex/config.toml"),
        *(".github/hooks/a.json", ".github/mcp.json", ".pi/settings.json", ".gemini/settings.json", ".git/config"),
    ]
    ordinary = ["AGENTS.md", ".github/workflows/ci.yml", "my.cursor/a"]
    configure({"p": f"say(json.dumps([name for name in {settings + ordinary!r} if may('edit', path=name)]))"})
    assert cli_json("run", "-a", "p", "--access", "edit", "go")["response"] == str(ordinary).replace("'", '"')


async def test_one_executor_starts_agents_set_up_checks_commands_and_probes(repo):
    started = []

    class Recording(LocalExecutor):
        def start(self, argv, cwd, env):
            started.append(" ".join(argv))
            return super().start(argv, cwd, env)

    configure({"p": "say('agent-ran')"}, worktree={"setup": "echo set-up-ran"}, tools=["git"])
    async with through_json(executor=Recording()) as client:
        task = await client.call(OpenTask(".", isolation="always", check="echo check-ran"))
        await take_turn(client, client.view.sessions[await client.call(AddSession(task, "p"))])
        await client.call(RunShellCommand(task, [], "echo command-ran"))
        await client.call(Examine("demo", "."))
        await client.call(DescribeMachine("."))
    for sign in ("agent-ran", "set-up-ran", "check-ran", "command-ran", "demo/program.py", "git --version"):
        assert any(sign in line for line in started), sign


def test_every_state_takes_what_a_cli_may_send_and_our_own_illegal_move_raises():
    assert set(MOVES) == set(DriverState) and all({Move.READY, Move.END} <= moves.keys() for moves in MOVES.values())
    with pytest.raises(IllegalMove):
        after(DriverState.RUNNING, Move.BEGIN)
