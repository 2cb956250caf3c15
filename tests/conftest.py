"""Every test gets a home, a config and a store of its own, and finds no real agent."""

import os
import resource
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from .caseless import caseless_folder  # noqa: F401 (It is a fixture.)
from .helpers import git, stop_host

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

if sys.platform == "linux":  # The suite may be a check that agentshell runs, and a host turns away what has its mark.
    resource.setrlimit(10, (resource.getrlimit(10)[1],) * 2)

SLOW_TO_START = ("opencode", "copilot", "gemini", "qwen")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="Run every case on every CLI, and more random input.")


def pytest_collection_modifyitems(config, items):
    """Starting the CLIs is most of the suite's time, so by default the slow ones take only the `every_cli` cases."""
    if not config.getoption("thorough"):
        kept = on_one_cli_where_marked([item for item in items if not is_only_for_thorough_runs(item)])
        config.hook.pytest_deselected(items=list(set(items) - set(kept)))
        items[:] = kept


def on_one_cli_where_marked(items):
    """The cases take turns among the CLIs, the same way in every run."""
    cases = {}
    for item in filter(lambda item: item.get_closest_marker("one_cli"), items):
        others = {name: value for name, value in item.callspec.params.items() if name != "agent"}
        cases.setdefault((item.originalname, repr(others)), []).append(item)
    chosen = {variants[number % len(variants)] for number, variants in enumerate(cases.values())}
    return [item for item in items if item in chosen or not item.get_closest_marker("one_cli")]


def is_only_for_thorough_runs(item):
    agent = item.callspec.params.get("agent") if hasattr(item, "callspec") else None
    is_slow = "lab" in item.fixturenames and agent in SLOW_TO_START
    return bool(item.get_closest_marker("thorough")) or (is_slow and not item.get_closest_marker("every_cli"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    (home / ".gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
    )
    for tool in ("git", "sh", "bash", "sleep", "cat", "head", "touch", "rm", "yes", "env", "ls"):
        (home / "bin" / tool).symlink_to(shutil.which(tool))
    for name in [
        name for name in os.environ if not name.startswith(("PYTEST", "TEXTUAL_SNAPSHOT", "AGENT_LAB", "TMPDIR"))
    ]:
        monkeypatch.delenv(name)
    environment = {
        "HOME": home,
        "PATH": f"{home}/bin:{Path(sys.executable).parent}",
        "LANG": "C.UTF-8",
        "TERM": "xterm-256color",
        "SHELL": "/bin/sh",
        "AGENTSHELL_CONFIG": home / "config.toml",
        "AGENTSHELL_DATA": home / "data",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    yield home
    stop_host(home / "data")


@pytest.fixture
def work(tmp_path, monkeypatch):
    (folder := tmp_path / "my prøject").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def repo(work):
    (work / "a.txt").write_text("one\ntwo\nthree\nfour\nfive\nsix\n")
    (work / ".gitignore").write_text(".env\n")
    git(work, "init", "-q")
    git(work, "add", "-A")
    git(work, "commit", "-qm", "first")
    return work
