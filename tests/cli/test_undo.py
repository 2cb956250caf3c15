import pytest

from agentshell_core import AgentShell, UsageError

from ..helpers import cli, cli_json, configure, git

# What follows DO in the prompt is the Python to run. What the agent was told is kept for the test.
DOES = "write(Path.home() / 'told', prompt)\n"
DOES += "may('edit', lambda: exec(prompt.split(' DO ')[-1].split('\\n')[0]), path='a.txt'); say('ok')"
ONE = "walrus DO write('a.txt', open('a.txt').read().replace('one', 'ONE'))"
TWO = "pelican DO write('new/b.txt', 'b'); write('a.txt', open('a.txt').read().replace('ONE', '1'))"


@pytest.fixture
def session(repo):
    configure({"p": DOES})
    session = cli_json("run", "-a", "p", "--access", "edit", ONE)["id"]
    cli_json("run", "--continue", TWO)
    return session


def lines(repo):
    return (repo / "a.txt").read_text().split()


def test_an_undo_keeps_later_edits_and_leaves_git_as_it_was(repo, session, home):
    (repo / "a.txt").write_text((repo / "a.txt").read_text().replace("six", "mine"))
    refs, index = git(repo, "for-each-ref"), (repo / ".git/index").read_bytes()
    preview = cli("undo", session, "--dry-run").stdout
    assert "changed: a.txt" in preview and "removed: new/b.txt" in preview and "Ignored files" in preview
    assert lines(repo)[0] == "1"
    assert cli_json("undo", session)["prompt"] == TWO
    assert (lines(repo)[0], lines(repo)[-1], (repo / "new").exists()) == ("ONE", "mine", False)
    assert (git(repo, "for-each-ref"), (repo / ".git/index").read_bytes()) == (refs, index)
    cli_json("run", "--resume", session, "otter DO pass")
    assert "walrus" in (home / "told").read_text() and "pelican" not in (home / "told").read_text()
    assert "Took turn 2 back" in cli("export", session).stdout
    assert "no undo to take back" in cli_json("undo", session, "--redo", code=1)["error"]["message"]


def test_undos_are_taken_back_in_turn(repo, session):
    states = []
    for options in ([], [], ["--redo"], ["--redo"], ["--turn", "1"]):
        cli_json("undo", session, *options)
        states.append((lines(repo)[0], (repo / "new/b.txt").exists()))
    assert states == [("ONE", False), ("one", False), ("ONE", False), ("1", True), ("one", False)]
    assert "no turn to undo" in cli_json("undo", session, code=1)["error"]["message"]


def test_an_undo_that_would_lose_an_edit_changes_nothing(repo, session):
    (repo / "a.txt").write_text((repo / "a.txt").read_text().replace("1", "mine"))
    assert "a.txt" in cli_json("undo", session, code=1)["error"]["message"]
    assert (lines(repo)[0], (repo / "new/b.txt").exists()) == ("mine", True)
    assert "Undo" not in cli("export", session).stdout


def test_a_candidate_is_checked_again_and_applies_what_stands(repo):
    configure({"p": DOES})
    (candidate,) = cli_json("compare", "-a", "p", "--check", "cat new/b.txt", "x DO pass", code=3)["data"]["candidates"]
    cli_json("run", "--resume", candidate["id"], ONE)
    cli_json("run", "--resume", candidate["id"], TWO)
    assert cli_json("check", candidate["id"])["candidates"][0]["check"]["passed"]
    cli_json("undo", candidate["id"])
    assert "+ONE" in cli("diff", candidate["id"]).stdout and "b.txt" not in cli("diff", candidate["id"]).stdout
    assert lines(repo)[0] == "one"


def test_a_detached_task_is_undone_too(repo):
    configure({"p": DOES})
    task = cli_json("run", "-a", "p", "--access", "edit", "--detach", ONE)["id"]
    cli_json("wait", task)
    assert cli_json("undo", task)["files"] == {"a.txt": "changed"} and lines(repo)[0] == "one"


async def test_outside_git_only_the_conversation_goes_back(work):
    configure({"p": DOES})
    async with AgentShell("p").session(".", access="edit") as session:
        with pytest.raises(UsageError, match="no turn to undo"):
            await session.undo()
        await session.send("x DO write('made', '')")
        assert "turn 1 were not recorded" in (await session.undo()).notes[0] and (work / "made").exists()
