"""The work of an agent that did not run to its end never passes for finished."""

import pytest

from ..helpers import cli_json, configure, git

pytestmark = [pytest.mark.usefixtures("repo"), pytest.mark.full]
CRASHING = "write('made', 'half'); os._exit(3)"


def crashed(*words):
    """Run a command whose only agent crashes, and return that agent's session."""
    configure({"p": CRASHING})
    data = cli_json(*words, "-a", "p", "--access=edit", "Make it", code=1)["data"]
    return data.get("candidates", [data])[0]["id"]


@pytest.mark.parametrize("words", [("compare", "--check", "test -f made"), ("compare",), ("run", "--worktree")])
def test_it_lands_only_by_force(repo, words):
    session = crashed(*words)
    head = git(repo, "rev-parse", "HEAD")
    refusal = cli_json("land", session, "-m", "Make it", code=1)["error"]["message"]
    assert "did not run to its end (failed)" in refusal
    assert git(repo, "rev-parse", "HEAD") == head and not (repo / "made").exists()
    cli_json("land", session, "-m", "Make it", "--force")
    assert git(repo, "show", "HEAD:made") == "half"


def test_an_apply_warns_that_it_is_unfinished_and_unchecked():
    warnings = " ".join(cli_json("apply", crashed("compare", "--check", "test -f made"))["warnings"])
    assert "may be half done" in warnings and "The check has not run on it" in warnings


def test_the_list_of_tasks_shows_a_later_turn_that_failed_in_another_process():
    configure({"p": "os._exit(3) if prompt.endswith('crash') else say('fine')"})
    task = cli_json("run", "--detach", "-a", "p", "go")["id"]
    cli_json("wait", task)
    cli_json("run", "--resume", task, "crash", code=1)
    (listed,) = cli_json("ps")["tasks"]
    assert listed["sessions"][0]["status"] == "failed"
