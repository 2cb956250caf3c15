"""`/land` in the prompt commits the best work, and the result line names it only where that is the next step."""

import pytest

from ..helpers import configure, git
from .harness import running

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.full]
RIVALS = {"walrus": "write('wrong', 'x\\n')", "heron": "write('made', 'x\\n')"}


def last_commits_files(repo):
    return git(repo, "show", "--name-only", "--format=").split()


async def test_it_lands_the_winner_and_not_the_current_pane(repo):
    configure(RIVALS)
    async with running("walrus", "heron", check="test -f made") as ui:
        await ui.send("go")
        await ui.see("★ heron wins", "/land commits")
        await ui.send("/land")
        await ui.see("Commit on main", "Enter commits")
        await ui.press("enter")
        await ui.see("committed as")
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
