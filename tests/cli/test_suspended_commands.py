"""A command that is suspended while it holds a lock is named to whoever needs that lock, and nothing is lost."""

import os
from pathlib import Path

import pytest

from ..helpers import cli, cli_json, configure, git, held_by_another_process

pytestmark = pytest.mark.full
COMPARE = ("compare", "-a", "p", "Make it")


@pytest.fixture(autouse=True)
def an_agent(repo):
    configure({"p": "write('made', 'x')"})


def refusal_while_held(path, *words):
    """Run a command while a suspended process holds this lock, and require that it fails and names the process."""
    with held_by_another_process(path) as holder:
        holder.suspend()
        done = cli(*words)
    assert done.returncode != 0
    assert f"Process {holder.pid} is suspended" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("lock", ["lock", "landing-lock", "commit-lock"])
def test_an_apply_names_it_and_can_be_repeated(repo, lock):
    (candidate,) = cli_json(*COMPARE)["candidates"]
    apply = ("apply", candidate["id"], "--commit", "Add it")
    refusal_while_held(repo / ".git/agentshell" / lock, *apply)
    cli_json(*apply)
    assert git(repo, "show", "--name-only", "--format=%s").split() == ["Add", "it", "made"]


def test_a_comparison_names_it_and_can_be_repeated():
    refusal_while_held(Path(os.environ["AGENTSHELL_DATA"], "worktrees.lock"), *COMPARE)
    (candidate,) = cli_json(*COMPARE)["candidates"]
    assert "made" in cli("diff", candidate["id"]).stdout
