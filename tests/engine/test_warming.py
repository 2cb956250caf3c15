"""What is made ready while the user types never changes what their prompt does, and never stays behind."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest

from agentshell_core.client.client import connect
from agentshell_core.config import load_config
from agentshell_core.engine import cleaning
from agentshell_core.engine.session import warmer
from agentshell_core.model.commands.live import (
    AddSession,
    CloseSession,
    CloseTask,
    Configure,
    OpenTask,
    Send,
    SetIsolation,
    WarmUp,
)
from agentshell_core.model.commands.task_rules import AddRules, SetAccess, SetSandbox
from agentshell_core.model.commands.trust import AnswerTrust, InspectTrust, RevokeTrust
from agentshell_core.model.message import Message
from agentshell_core.model.rules import Rule

from ..helpers import catalog, git, processes, until
from ..sandboxes import needs_confined_agents
from ..warming import boots, configure_booting

EITHER_PLACE = pytest.mark.parametrize("isolation", ["off", pytest.param("always", marks=pytest.mark.full)])


class Typist:
    """Types for the sessions of one task, and sends them prompts."""

    def __init__(self, client, task, sessions, forecasts_followed):
        self.client = client
        self.call = client.call
        self.task = task
        self.sessions = sessions
        self._followed = forecasts_followed

    async def type(self, *sessions):
        """Say that a prompt is being typed, and wait until the engine has acted on that."""
        sessions = sessions or self.sessions
        expected = len(self._followed) + len(sessions)
        await self.call(WarmUp(self.task, [session.id for session in sessions]))
        await until(lambda: len(self._followed) >= expected)

    async def warm(self, *sessions):
        """Type until one more process has booted for each session. Return the ids of all boots."""
        expected = len(boots()) + len(sessions or self.sessions)
        await self.type(*sessions)
        await until(lambda: len(boots()) == expected)
        return boots()

    async def result(self, session=None):
        session = session or self.sessions[0]
        earlier = len(session.transcript.results)
        await self.call(Send([session.id], Message("hello")))
        await self.client.until(lambda: len(session.transcript.results) > earlier and not session.is_busy)
        return session.transcript.results[-1]

    async def enter(self, session=None):
        """Send a prompt, and return what the process that answered it had read as it booted."""
        session = session or self.sessions[0]
        result = await self.result(session)
        assert result.status == "succeeded", result.reason
        return json.loads(session.transcript.response())


@pytest.fixture
def typing_for(repo, monkeypatch, caplog):
    followed = []
    follow = warmer.Warmer._follow

    async def follow_and_count(self, forecast):
        try:
            await follow(self, forecast)
        finally:
            followed.append(forecast)

    @asynccontextmanager
    async def open_task(*agents, isolation="off", **settings):
        configure_booting(**settings)
        with anyio.fail_after(60):
            async with connect(load_config()) as client:
                opening = OpenTask(".", access="edit", isolation=isolation, attended=True, keeps_processes=True)
                task = await client.call(opening)
                ids = [await client.call(AddSession(task, agent)) for agent in agents]
                yield Typist(client, task, [client.view.sessions[each] for each in ids], followed)
        assert "failed in agentshell itself" not in caplog.text

    monkeypatch.setattr(warmer.Warmer, "_follow", follow_and_count)
    return open_task


def worktrees():
    """List the agents' worktrees, without those in which a check runs."""
    return [path for path in Path.home().glob("data/worktrees/*") if "-check" not in path.name]


def has_left_nothing(repo):
    gits_worktrees = git(repo, "worktree", "list").splitlines()
    return not (worktrees() or processes() or catalog().store.sessions()) and len(gits_worktrees) == 1


@EITHER_PLACE
async def test_the_prompt_goes_to_the_process_that_booted_while_it_was_typed(typing_for, isolation):
    async with typing_for("p", isolation=isolation, check="true") as user:
        (session,) = user.sessions
        state = session.state
        warm = await user.warm()
        await user.type()
        assert session.state == state
        assert not session.transcript.blocks and not catalog().store.sessions()

        answer = await user.enter()
        assert boots() == warm == {answer["id"]}
        assert answer["cwd"] == session.request.cwd
        assert len(worktrees()) == (isolation == "always")
        await user.type()
        assert await user.enter() == answer


def edit(repo):
    (repo / "a.txt").write_text("new")
    return "a.txt"


def edit_and_commit(repo):
    edit(repo)
    git(repo, "commit", "-qam", "second")
    return "a.txt"


def edit_ignored_instructions(repo):
    (repo / "AGENTS.md").write_text("new")
    return "AGENTS.md"


def edit_a_copied_file(repo):
    (repo / ".env").write_text("new")
    return ".env"


def edit_an_ignored_import(repo):
    (repo / "notes/imported.txt").write_text("new")
    return "notes/imported.txt"


@EITHER_PLACE
@pytest.mark.parametrize(
    "change", [edit, edit_and_commit, edit_ignored_instructions, edit_a_copied_file, edit_an_ignored_import]
)
async def test_the_agent_gets_the_files_as_they_are_at_enter(typing_for, repo, isolation, change):
    (repo / "notes").mkdir()
    (repo / ".git/info/exclude").write_text("AGENTS.md\nnotes/\n")
    for name in ("AGENTS.md", ".env", "notes/imported.txt", "a.txt"):
        (repo / name).write_text("See @notes/imported.txt")
    async with typing_for("p", isolation=isolation, worktree={"copy": [".env", "notes"]}) as user:
        await user.warm()
        name = change(repo)
        answer = await user.enter()
        assert answer[name] == "new"
        assert git(answer["cwd"], "rev-parse", "HEAD") == git(repo, "rev-parse", "HEAD")
        assert len(worktrees()) == (isolation == "always")


async def test_typing_on_after_an_edit_boots_anew_but_not_without_end(typing_for, repo):
    async with typing_for("p") as user:
        await user.warm()
        for number in range(3):
            (repo / "AGENTS.md").write_text("x" * number)
            await user.warm()
        edit(repo)
        await user.type()
        assert len(processes()) == 1 and len(boots()) == 4
        assert (await user.enter())["a.txt"] == "new"


@pytest.mark.parametrize(
    "command",
    [
        lambda task: SetAccess(task, "inspect"),
        lambda task: AddRules(task, [("deny", Rule("web_fetch"))]),
        pytest.param(lambda task: SetSandbox(task, True), marks=needs_confined_agents),
        lambda task: SetIsolation(task, "always"),
    ],
    ids=["access", "rules", "sandbox", "worktree"],
)
async def test_a_setting_that_changes_after_warming_gets_a_new_process(typing_for, command):
    async with typing_for("p") as user:
        (session,) = user.sessions
        warm = await user.warm()
        await user.call(command(user.task))
        answer = await user.enter()
        assert answer["id"] not in warm
        assert answer["cwd"] == session.request.cwd


async def test_a_model_that_is_chosen_after_warming_is_asked_for(typing_for):
    async with typing_for("p") as user:
        await user.warm()
        await user.call(Configure(user.sessions[0].id, model="other"))
        assert "offers no choice of model" in (await user.result()).reason


async def test_turning_worktrees_off_after_warming_removes_the_worktree(typing_for, repo):
    async with typing_for("p", isolation="always") as user:
        await user.warm()
        await user.call(SetIsolation(user.task, "off"))
        assert (await user.enter())["cwd"] == str(repo)
        assert not worktrees()


async def test_instructions_that_appear_above_the_project_after_warming_reach_its_worktree(typing_for, repo):
    async with typing_for("p", isolation="always") as user:
        await user.warm()
        (repo.parent / "AGENTS.md").write_text("new")
        assert Path((await user.enter())["cwd"], "../AGENTS.md").read_text() == "new"


async def test_nothing_starts_before_the_question_on_trust_and_a_revoked_trust_holds(typing_for, repo):
    (repo / ".agentshell.toml").write_text('[worktree]\ncopy = [".env"]')
    (repo / ".env").write_text("secret")
    async with typing_for("p", isolation="always") as user:
        await user.type()
        assert has_left_nothing(repo)

        report = await user.call(InspectTrust(str(repo)))
        await user.call(AnswerTrust(str(repo), report.files, True))
        await user.warm()
        assert list(Path.home().glob("data/worktrees/*/*/.env"))
        await user.call(RevokeTrust(str(repo)))
        assert ".env" not in await user.enter()


async def test_the_set_up_command_and_so_the_cli_wait_for_the_prompt(typing_for):
    async with typing_for("p", isolation="always", worktree={"setup": "echo made > made-by-set-up"}) as user:
        await user.type()
        (spare,) = worktrees()
        assert not processes() and not list(spare.glob("*/made-by-set-up"))
        assert (await user.enter())["made-by-set-up"] == "made\n"
        assert worktrees() == [spare]


async def test_a_failure_while_warming_is_silent_and_shows_at_enter(typing_for, home):
    (home / "broken").touch()
    async with typing_for("p") as user:
        await user.warm()
        await until(lambda: not processes())
        await user.type()
        assert not user.sessions[0].transcript.blocks and not processes() and len(boots()) == 1
        assert (await user.result()).reason == "p exited with code 1: The CLI is broken."


async def test_warm_processes_stay_within_the_limit_and_give_way_to_a_turn(typing_for):
    async with typing_for("p", "q", limits={"agents": 1}) as user:
        await user.type()
        await until(boots)
        assert len(processes()) == 1
        await user.call(Send([session.id for session in user.sessions], Message("wait")))
        await user.client.until(lambda: any(session.transcript.response() for session in user.sessions))
        assert len(processes()) == 1
        (Path.home() / "go").touch()
        await user.client.until(lambda: all(session.transcript.results for session in user.sessions))

    async with typing_for("p", "q", limits={"agents": 1}) as user:
        first, second = user.sessions
        await user.warm(first)
        (warm,) = processes()
        await user.enter(second)
        assert not warm.is_running()


@pytest.mark.parametrize(
    "command",
    [
        lambda user: WarmUp(user.task, []),
        lambda user: CloseSession(user.sessions[0].id),
        lambda user: CloseTask(user.task),
    ],
    ids=["other targets", "closing the pane", "closing the task"],
)
async def test_what_gets_no_prompt_leaves_nothing_behind(typing_for, repo, command):
    async with typing_for("p", isolation="always") as user:
        await user.warm()
        await user.call(command(user))
        await until(lambda: has_left_nothing(repo))
    assert git(repo, "branch", "--format=%(refname:short)") == "main\n"
    assert git(repo, "status", "--porcelain") == ""


async def test_what_is_unused_ends_after_a_while_and_no_timer_stays(typing_for, repo, monkeypatch):
    def is_following():
        return any("_follow_typing" in task.name for task in anyio.get_running_tasks())

    async with typing_for("p", isolation="always") as user:
        await user.warm()
        assert is_following()
        monkeypatch.setattr(warmer, "UNUSED_SECONDS", 0.01)
        await user.type()
        await until(lambda: has_left_nothing(repo) and not is_following())


async def test_clean_leaves_a_warm_worktree_alone(typing_for):
    async with typing_for("p", isolation="always") as user:
        warm = await user.warm()
        await anyio.to_thread.run_sync(cleaning.clean, catalog().store, None)
        assert (await user.enter())["id"] in warm


async def test_typing_takes_the_users_files_from_nobody_and_foresees_another_editor(typing_for, repo):
    async with typing_for("p", isolation="auto") as user, typing_for("q", isolation="auto") as other:
        await user.warm()
        assert (await other.enter())["cwd"] == str(repo)
        warm = await user.warm()
        answer = await user.enter()
        assert answer["id"] in warm and answer["cwd"] != str(repo)
