"""What the tests of a project's surroundings share: the real tools, and one agent's work with its check."""

import json
import os
import subprocess

import pytest

from ..helpers import cli, configure
from ..runners.project import TOOL_VARIABLES


@pytest.fixture
def confined_tools(method, home, monkeypatch):
    """Put the machine's tools on PATH. The test still runs once under each method of the sandbox."""
    for name, value in TOOL_VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", f"{home}/bin:{TOOL_VARIABLES['PATH']}")
    monkeypatch.delenv("GOCACHE")
    return method


def sh(folder, command):
    """Run a command as the user would at home, and return its output."""
    env = os.environ | {"PWD": str(folder)}
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def work_of_agent(command, check, method, options=(), writable=()):
    """Have an agent run a shell command in a worktree, and return its candidate with what it printed and the check."""
    run = f"subprocess.run({command!r}, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)"
    configure({"p": f"say({run}.stdout)"}, in_sandbox={"methods": [method], "writable": list(writable)})
    done = cli("compare", "-a", "p", "--check", check, "--access", "full", *options, "--json", "go")
    data = json.loads(done.stdout).get("data")
    assert data, done.stdout
    [candidate] = data["candidates"] + data["unverifiable"]
    return candidate
