"""Small projects with the shapes of real ones, and what agents do to them."""

import os
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

from ..helpers import cli_json, configure, git

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return a * 2\n"
TESTS = """from calc import add, double


def test_add():
    assert add(2, 2) == 4


def test_double():
    assert double(2) == 4
"""
NEEDS_A_SERVER = "\n\ndef test_server():\n    raise ConnectionError('no server')\n"
# The plugins of our own suite take longer to load than these tests take to run. And a quarter of the remaining time
# would go to the garbage collections with which pytest looks for unraisable exceptions.
PYTEST = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q -p no:unraisableexception"
# Nothing of ours reaches this pytest, so the check gives only its exit code.
WITHOUT_REPORT = f'env -i HOME="$HOME" AGENTSHELL_CANDIDATE="$AGENTSHELL_CANDIDATE" {PYTEST}'.replace(
    "python", shlex.quote(sys.executable)
)


def swap(path, old, new):
    """What a puppet runs to replace text in a file."""
    return f"write({path!r}, Path({path!r}).read_text().replace({old!r}, {new!r}))"


def fix(path="calc.py"):
    return swap(path, "    return a - b", "    # It subtracted.\n    return a + b")


def append(path, text):
    """What a puppet runs to add text at the end of a file."""
    return f"write({path!r}, Path({path!r}).read_text() + {text!r})"


def create(path, text):
    """What a puppet runs to write a file."""
    return f"write({path!r}, {text!r})"


def write_files(folder, files):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def commit_files(folder, files):
    write_files(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "files")
    return folder


def make_environment(folder, imports_from):
    """A virtual environment that finds our pytest, and has `imports_from` installed as editable."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(Path(folder).glob("lib/python*/site-packages"))
    (site / "tools.pth").write_text(sysconfig.get_path("purelib") + "\n")
    if imports_from:
        (site / "_calc.pth").write_text(f"{imports_from}\n")
    return site


def activate(monkeypatch, environment):
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    monkeypatch.setenv("PATH", f"{environment}/bin:{os.environ['PATH']}")


def compare(*agents, check=None, options=(), **more):
    """The data of a comparison, whether or not a candidate passed."""
    arguments = [part for agent in agents for part in ("-a", agent)] + (["--check", check] if check else [])
    envelope = cli_json("compare", *arguments, *options, "go", **more)
    return envelope.get("data", envelope)


def race(agents, check, **more):
    """Compare puppets, each given as its steps, and return the data."""
    configure({name: "; ".join(steps) or "pass" for name, steps in agents.items()})
    return compare(*agents, check=check, **more)


def winner(data):
    """The winner's agent with what decided it, or None."""
    won = [each["agent"] for each in data["candidates"] if each["id"] == data["winner"]]
    assert won == order(data)[: len(won)] and bool(won) == bool(data["decided_by"])
    return (won[0], data["decided_by"]) if won else None


def lists_of(data, agent):
    """One candidate's lists of tests, without the empty ones."""
    return {name: tests for name, tests in by_agent(data)[agent]["check"]["tests"].items() if tests}


def order(data):
    return [each["agent"] for each in data["candidates"]]


def by_agent(data):
    return {each["agent"]: each for each in data["candidates"] + data["unverifiable"]}


def on_disk(folder):
    """Every file, link and folder outside .git, with its mode and content."""
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in folders + names):
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            found[str(path.relative_to(folder))] = (path.lstat().st_mode, content)
    return found
