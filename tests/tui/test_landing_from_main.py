"""`/land` in the prompt commits the best work, and the result line names it only where that is the next step."""

import pytest

from ..helpers import cli, cli_json, configure, git
from .harness import running, until

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.full]
RIVALS = {"walrus": "write('wrong', 'x\\n')", "heron": "write('made', 'x\\n')"}


def last_commits_files(repo):
    return git(repo, "show", "--name-only", "--format=").split()


async def confirm_the_commit(ui):
    await ui.see("Commit on main", "Enter commits")
    await ui.press("enter")
    await ui.see("committed as")


async def test_it_lands_the_winner_and_not_the_current_pane(repo):
    configure(RIVALS)
    async with running("walrus", "heron", check="test -f made") as ui:
        await ui.send("go")
        await ui.see("★ heron wins", "/land commits")
        await ui.send("/land")
        await confirm_the_commit(ui)
        await ui.press("escape")
        await ui.see("You picked heron")
        assert "/land commits" not in ui.screen
    assert last_commits_files(repo) == ["made"]


async def test_it_never_chooses_for_the_user():
    configure(RIVALS)
    async with running("walrus", "heron") as ui:
        await ui.send("/land")
        await ui.see("No agent has changed a file yet.")
        await ui.send("go")
        await ui.see("No winner")
        assert "/land commits" not in ui.screen
        await ui.send("/land")
        await ui.see("There is no winner.")


async def test_it_commits_a_lone_agents_work_in_the_users_own_files_and_nothing_else(repo):
    configure(RIVALS)
    (repo / "mine").write_text("A note of my own.\n")
    async with running("heron", size=(80, 24), options={"access": "edit"}) as ui:
        await ui.send("go")
        await ui.see("heron changed 1 file")
        await ui.send("/land")
        await ui.see("Enter commits")
        await ui.press("enter")
        await ui.see("Committed as")
    assert last_commits_files(repo) == ["made"]


@pytest.mark.parametrize(("agent", "is_offered"), [("heron", True), ("walrus", False)])
async def test_a_lone_worktree_is_offered_for_landing_unless_it_fails_the_check(agent, is_offered):
    configure(RIVALS)
    async with running(agent, options={"worktree": True, "access": "edit"}, check="test -f made") as ui:
        await ui.send("go")
        await ui.see(f"{agent} changed 1 file", "shows the diff")
        assert ("/land commits" in ui.screen) == is_offered


@pytest.mark.parametrize("from_the_list", [False, True])
async def test_it_lands_a_run_that_was_left_to_the_host_in_a_worktree(repo, from_the_list):
    configure(RIVALS)
    task = cli_json("run", "--detach", "--worktree", "--access", "edit", "-a", "heron", "Make it")["id"]
    assert cli_json("wait", task)["status"] == "succeeded"
    assert cli_json("ps")["tasks"][0]["target"] == "main"
    async with running(attach=task, in_process=False) as ui:
        if from_the_list:
            await ui.run("/sessions")
            await ui.see("L land")
            await ui.press("L")
        else:
            await ui.send("/land")
        await confirm_the_commit(ui)
    assert last_commits_files(repo) == ["made"]


@pytest.mark.parametrize("follows_up", [False, True])
async def test_it_lands_a_resumed_run_in_a_worktree_under_its_first_prompt(repo, follows_up):
    configure(RIVALS)
    session = cli_json("run", "--worktree", "--access=edit", "--deny=read:notes", "-a", "heron", "Make it")["id"]
    async with running(options={"resume": session}) as ui:
        await ui.see("/land commits")
        comparison = ui.bench.comparison.id
        assert "read:notes" in map(str, ui.bench.comparison.sandbox.denies)
        if follows_up:
            await ui.send("Thanks")
            await until(lambda: ui.bench.comparison.candidates[session].rounds == 2 and not ui.bench.is_busy)
    async with running(options={"resume": session}) as ui:
        await ui.see("/land commits")
        assert ui.bench.comparison.id == comparison
        assert ui.bench.comparison.prompt == "Make it"
        await ui.send("/land")
        await confirm_the_commit(ui)
    assert last_commits_files(repo) == ["made"]


async def test_a_further_turn_keeps_the_figures_of_a_hand_over():
    configure(RIVALS)
    compared = cli_json("compare", "-a", "heron", "-a", "walrus", "--check", "test -f made", "Make it")
    heron = next(each["id"] for each in compared["candidates"] if each["agent"] == "heron")
    cli_json("run", "--resume", heron, "-a", "walrus", "Go on")
    async with running(options={"resume": heron}) as ui:
        await until(lambda: ui.bench.comparison.candidates[heron].rounds == 2)
        await ui.send("Thanks")
        await until(lambda: ui.bench.comparison.candidates[heron].rounds == 3 and not ui.bench.is_busy)


async def test_the_list_names_a_key_for_choosing_where_there_is_no_winner():
    configure(RIVALS)
    async with running("walrus", "heron") as ui:
        await ui.send("go")
        await ui.see("No winner")
        await ui.run("/sessions")
        await ui.see("L land")
        await ui.press("L")
        await ui.see("There is no winner. Ctrl+S")


@pytest.mark.parametrize("command", ["/land", "/diff", "/compare"])
async def test_a_run_that_was_resumed_in_the_host_is_not_said_to_have_changed_nothing(command):
    configure(RIVALS)
    session = cli_json("run", "--worktree", "--access=edit", "-a", "heron", "Make it")["id"]
    task = cli_json("run", "--detach", "--resume", session, "Again")["id"]
    cli_json("wait", task)
    async with running(attach=task, in_process=False) as ui:
        await ui.send(command)
        await ui.see("This window has not measured", session)
    assert "made" in cli("diff", session).stdout


async def test_a_rival_whose_pane_was_closed_in_its_first_turn_is_back_after_a_resume():
    configure({"heron": RIVALS["heron"], "walrus": "write('made', 'y'); say('begun'); until_cancelled()"})
    async with running("walrus", "heron", check="test -f made") as ui:
        await ui.send("go", wait=False)
        walrus, heron = ui.bench.sessions
        await until(lambda: walrus.transcript.response() and heron.id in ui.bench.comparison.candidates)
        ui.bench.select(walrus.id)
        await ui.send("/close", wait=False)
        await ui.see("It is still running")
        await ui.press("enter")
        await until(lambda: len(ui.bench.sessions) == 1 and not ui.bench.is_busy)
    configure(RIVALS)
    cli_json("run", "--resume", walrus.id, "Go on")
    async with running(options={"resume": heron.id}) as ui:
        await until(lambda: walrus.id in ui.bench.comparison.candidates)
        await until(lambda: "the latest work of walrus is unchecked" in ui.bench.comparison.why())
