"""Retries, parts of a candidate, commits and diffs, without the UI."""

import pytest

from ..helpers import cli, cli_json, configure, executable, git
from ..projects.samples import PYTEST

pytestmark = pytest.mark.usefixtures("repo")
TWO_FILES = "write('a.txt', Path('a.txt').read_text().replace('one', 'ONE')); write('src/b.txt', 'b')"


@pytest.mark.full
def test_a_failed_check_goes_back_until_it_passes_or_the_retries_are_used(repo):
    (repo / "test_x.py").write_text("import os\ndef test_made():\n    assert os.path.exists('made'), 'walrus'\n")
    counting = "usage = {'inputTokens': 10, 'outputTokens': 1, 'totalTokens': 11}; "
    learner = counting + "'test_x::test_made' in prompt and 'walrus' in prompt and write('made', '')"
    configure({"learner": learner, "stuck": counting + "say('no')", "quick": "write('made', 'x')"})
    agents = ["-a", "learner", "-a", "stuck", "-a", "quick"]
    done = cli_json("compare", *agents, "--check", PYTEST, "--retries", 2, "go")
    found = {
        each["agent"]: (each["rounds"], each["check"]["passed"], each["input_tokens"]) for each in done["candidates"]
    }
    assert found == {"learner": (2, True, 20), "stuck": (3, False, 30), "quick": (1, True, None)}
    assert "| Rounds |" in cli("export", done["id"]).stdout


@pytest.mark.parametrize(("flags", "words"), [([1], "needs --check"), ([-1, "--check", "true"], "from 0 to 20")])
def test_retries_that_cannot_work_are_refused(flags, words):
    assert words in cli_json("compare", "-a", "demo", "--retries", *flags, "go", code=1)["error"]["message"]


@pytest.mark.full
def test_only_some_files_are_checked_alone_and_then_applied(repo):
    configure({"p": TWO_FILES, "twin": TWO_FILES})
    done = cli_json("compare", "-a", "p", "-a", "twin", "--check", "test -f src/b.txt", "go")
    first, second = done["candidates"]
    assert (first["identical_to"], second["identical_to"]) == ([second["id"]], [first["id"]])
    assert "did not change c.txt" in cli_json("apply", done["id"], "--only", "c.txt", code=1)["error"]["message"]
    assert "alone do not pass" in cli_json("apply", done["id"], "--only", "a.txt", code=1)["error"]["message"]
    assert not git(repo, "status", "--short")
    (repo / "src").mkdir()
    applied = cli_json("apply", done["id"], "--only", ".", cwd=repo / "src")
    assert (applied["files"], applied["warnings"]) == (["src/b.txt"], [])
    assert "+b" in cli("diff", applied["id"]).stdout and "ONE" not in cli("diff", applied["id"]).stdout
    assert [(each["agent"], each["wins"]) for each in cli_json("wins")["wins"]] == [
        (first["agent"], 1),
        (second["agent"], 0),
    ]
    by_own_id = cli_json("apply", first["id"], "--only", "a.txt")
    assert by_own_id["files"] == ["a.txt"] and "failed its check" in by_own_id["warnings"][0]
    assert "## selection" in cli("export", done["id"]).stdout
    cli_json("clean", "--force")
    assert not git(repo, "for-each-ref", "refs/agentshell")


def test_a_commit_holds_the_candidates_changes_and_none_of_the_users(repo):
    configure({"p": TWO_FILES})
    session = cli_json("run", "-a", "p", "--access", "edit", "--worktree", "go")["id"]
    (repo / "a.txt").write_text("one\ntwo\nthree\nfour\nfive\nSIX\n")
    (repo / "staged").write_text("mine")
    git(repo, "add", "staged")
    hook = executable(repo / ".git/hooks/pre-commit", "sys.exit('The linter objects.')")
    assert (
        "not committed. git said: The linter objects."
        in cli_json("apply", session, "--commit", "x", code=1)["error"]["message"]
    )
    cli_json("apply", "--undo")
    hook.unlink()
    commit = cli_json("apply", session, "--commit", "-Fix $(it)")["commit"]
    assert git(repo, "log", "-1", "--format=%h %an %s") == f"{commit} Test -Fix $(it)\n"
    assert git(repo, "show", "HEAD:a.txt") == "ONE\ntwo\nthree\nfour\nfive\nsix\n"
    assert git(repo, "status", "--short") == " M a.txt\nA  staged\n"
    assert (repo / "a.txt").read_text() == "ONE\ntwo\nthree\nfour\nfive\nSIX\n"


@pytest.mark.parametrize("place", [[], ["--worktree"]], ids=["own files", "worktree"])
def test_the_diff_of_a_session_and_of_its_last_turn(repo, place):
    configure({"p": "write(prompt, f'{prompt}\\n')"})
    (repo / "mine").write_text("before it began\n")
    index = (repo / ".git/index").read_bytes()
    session = cli_json("run", "-a", "p", "--access", "edit", *place, "walrus")["id"]
    cli_json("run", "--resume", session, "pelican")
    whole, last = (cli_json("diff", session, *flag)["patch"] for flag in ([], ["--last-turn"]))
    assert "+walrus" in whole and "+pelican" in whole and "mine" not in whole
    assert "walrus" not in last and "+pelican" in last
    assert (repo / ".git/index").read_bytes() == index
