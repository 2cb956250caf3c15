"""Many sessions, a huge one, and a large repository."""

import json
import time
from functools import partial
from itertools import count
from pathlib import Path

from agentshell_core.compare import git, worktrees
from agentshell_core.events import Prompt, Text
from agentshell_core.sessions.record import SessionRecord
from agentshell_core.sessions.store import Store
from tests.tui.terminal import Terminal

from . import rig
from .rig import Figure, medians, timed


def _fill(home, sessions):
    """Half in our store, and half in Claude Code's."""
    store, cwd = Store(Path(home["env"]["AGENTSHELL_DATA"])), home["cwd"]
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
        terminal.type("\x1bOR")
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


def isolating():
    with rig.new_home() as home:
        root, serial = home["cwd"], count()
        for number in range(20_000):
            (path := Path(root, f"d{number // 100}/f{number}.py")).parent.mkdir(exist_ok=True)
            path.write_text(f"value = {number}\n" * 40)
        for command in (
            "init -q",
            "add -A",
            "-c user.name=b -c user.email=b@example.invalid -c gc.auto=0 commit -qm first",
        ):
            git.git(root, *command.split())
        Path(root, "d0/f0.py").write_text("changed")
        Path(root, "untracked").write_text("new")
        data = Path(home["env"]["AGENTSHELL_DATA"])

        def mine():
            worktrees.create(data, f"w{next(serial)}", worktrees.prepare(root, None))

        def plain():
            rig.run(["git", "worktree", "add", "--detach", data / f"plain{next(serial)}"], **home)

        ours, theirs = medians(partial(timed, mine), partial(timed, plain))
        yield Figure("A worktree of 20,000 files, dirty", ours, "`git worktree add`", theirs, "s", 1.5)
