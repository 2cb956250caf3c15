"""What users do to a repository's history, and ways to see what it holds."""

import subprocess
from pathlib import Path

from ..helpers import cli_json, configure, git

# It runs the first line of each prompt. `sh` runs a command, and says what that prints.
OBEYS = (
    "sh = lambda line: may(command=line, then=lambda: say(subprocess.getoutput(line))); exec(prompt.split('\\n')[0])"
)


def all_objects(repository):
    """Return the content of every object in a repository, whether or not anything leads to it."""
    command = ["git", "-C", repository, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def prune(repository):
    git(repository, "reflog", "expire", "--expire=now", "--all")
    git(repository, "gc", "-q", "--prune=now")


def start_history_afresh(repository):
    """Replace all commits by one new commit of the present files, and prune the old ones."""
    git(repository, "checkout", "-q", "--orphan", "afresh")
    git(repository, "commit", "-qam", "afresh")
    git(repository, "branch", "-M", "main")
    prune(repository)


def in_worktree(code, *options, **settings):
    """Run Python as an agent's turn in a new worktree. Return the result's data and the worktree."""
    configure({"p": OBEYS}, **settings)
    data = cli_json("run", "-a", "p", "--worktree", "--access", "full", *options, "--", code)
    return data, Path(data["workspace"]["worktree"])


def resumed(session, code):
    """Run Python as the next turn of that agent, and return the result's data."""
    return cli_json("run", "--resume", session, "--", code)
