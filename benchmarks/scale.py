"""Many sessions, a huge one, and a large repository."""

import json
import subprocess
import threading
import time
from functools import partial
from itertools import count
from pathlib import Path

from agentshell_core.model.config import Config
from agentshell_core.model.events import Prompt, Text
from agentshell_core.model.record import SessionRecord
from agentshell_core.store.store import Store
from agentshell_core.workspace.git import git
from agentshell_core.workspace.worktree import preparing, provisioning, snapshots
from agentshell_core.workspace.worktree.start import read_start
from tests.tui.terminal import Terminal

from . import rig
from .rig import Figure, medians, timed


def _fill(home, sessions):
    """Half in our store, and half in Claude Code's."""
    store, cwd = Store(rig.data_of(home)), home["cwd"]
    (native := Path(home["env"]["HOME"], ".claude/projects/p")).mkdir(parents=True)
    for number in range(sessions // 2):
        record = SessionRecord(
            id=f"{number:012}", agent="codex", title=f"Task {number}", cwd=cwd, project=cwd, updated=time.time()
        )
        store.save(record, [Prompt(record.title), Text("An answer of some length. " * 80)])
        lines = [{"type": "user", "cwd": cwd, "message": {"content": f"Task {number}"}}] * 20
        (native / f"{number}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return native


def _browse(home, *, typing):
    with Terminal([rig.AGENTSHELL, "-aflood"], rig.SIZE, **home) as terminal:
        terminal.expect(rig.READY)
        terminal.drain(1)
        terminal.type("/sessions\r")
        started = time.perf_counter()
        delays = [terminal.expect("Task ") - started]
        for letter in "жзийклмнопрстуф" * typing:
            terminal.drain(0.2)
            terminal.type(letter)
            started = time.perf_counter()
            delays.append(terminal.expect(letter) - started)
        return 1000 * max(delays[typing:])


def browsing():
    with rig.new_home() as many, rig.new_home() as few:
        _fill(many, 10_000)
        native = _fill(few, 100)
        large, small = medians(*(partial(_browse, home, typing=False) for home in (many, few)))
        yield Figure("First rows of 10,000 sessions", large, "100 sessions", small, "ms", 2)
        large, small = medians(*(partial(_browse, home, typing=True) for home in (many, few)), times=3)
        yield Figure("Slowest key while searching them", large, "a noticeable delay", 100, "ms", 1)
        listing = partial(timed, partial(rig.run, [rig.AGENTSHELL, "sessions", "list"], **few))
        (before,) = medians(listing)
        (native / "huge.jsonl").write_bytes((native / "0.jsonl").read_bytes() * 70_000)
        assert (native / "huge.jsonl").stat().st_size > 100e6
        yield Figure("List with a 100 MB session", medians(listing)[0], "without it", before, "s", 1.5)


def make_files(root, folder, files):
    for number in range(files):
        (path := Path(root, folder, f"d{number // 100}/f{number}.py")).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)


def commit_all(root):
    Path(root, ".gitignore").write_text("node_modules/\n")
    for command in (
        "init -q",
        "add -A",
        "-c user.name=b -c user.email=b@example.invalid -c gc.auto=0 commit -qm first",
    ):
        git.git(root, *command.split())


def _make_worktree(root, data, name):
    worktree, _ = preparing.create(data, name, read_start(data, root), root, Config(), None)
    snapshots.hold_base(worktree)
    provisioning.copy_dependencies(worktree, 5000, threading.Event())


def isolating():
    with rig.new_home() as home:
        root, serial, data = home["cwd"], count(), Path(home["env"]["AGENTSHELL_DATA"])
        make_files(root, ".", 20_000)
        commit_all(root)
        Path(root, "d0/f0.py").write_text("changed")
        Path(root, "untracked").write_text("new")

        def plain():
            rig.run(["git", "worktree", "add", "--detach", data / f"plain{next(serial)}"], **home)

        ours, theirs = medians(
            lambda: timed(lambda: _make_worktree(root, data, f"w{next(serial)}")), partial(timed, plain)
        )
        yield Figure("A worktree of 20,000 files, dirty", ours, "`git worktree add`", theirs, "s", 1.5)


def supplying():
    with rig.new_home() as home:
        root, serial, data = home["cwd"], count(), Path(home["env"]["AGENTSHELL_DATA"])
        make_files(root, "src", 500)
        commit_all(root)

        def first_text():
            command = [rig.AGENTSHELL, "run", "-ademo", "--worktree", "--access", "edit", "go"]
            started = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **home) as process:
                process.stdout.read(1)
                elapsed = time.perf_counter() - started
                process.stdout.read()
            return elapsed

        def plain():
            rig.run(["git", "worktree", "add", "--detach", target := data / f"plain{next(serial)}"], **home)
            rig.run(["cp", "-a", "node_modules", target], **home)

        (without,) = medians(first_text)
        make_files(root, "node_modules", 30_000)
        ours, theirs = medians(
            lambda: timed(lambda: _make_worktree(root, data, f"w{next(serial)}")), partial(timed, plain)
        )
        yield Figure("A worktree with 30,000 dependency files", ours, "`git worktree add`, `cp -a`", theirs, "s", 1.2)
        yield Figure("First text in that worktree", medians(first_text)[0], "with no dependencies", without, "s", 1.3)
