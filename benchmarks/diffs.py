"""A diff of 50,000 lines in 500 files, on the screen."""

import random
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from tests.helpers import PUPPET
from tests.tui.terminal import Terminal

from . import rig
from .panes import echo_p95
from .rig import Bound, Figure, medians, timed

FILES, LINES = 500, 200  # Every fourth line changes, which gives 100 lines of diff in each file.
_REWRITE = "[path.write_text(path.read_text().replace('limit=0', 'size=1')) for path in Path().glob('*.py')]"
_ESCAPE, _DOWN, _PAGE_DOWN = "\x1b", "\x1b[B", "\x1b[6~"
_CLEAR_PROMPT = "\x03"


def _make_repository(home):
    for file in range(FILES):
        lines = (f"value_{file}_{line} = read(source, 'text', limit={line % 4})\n" for line in range(LINES))
        Path(home["cwd"], f"module_{file:03}.py").write_text("".join(lines))
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "first"]):
        rig.run(["git", *command], **home)


def _time_to_open(terminal):
    terminal.type(_ESCAPE)
    terminal.drain(1)
    terminal.type("/diff")
    terminal.drain(0.3)
    terminal.type("\r")
    started = time.perf_counter()
    return terminal.expect("value_0_20") - started


def _scroll_p95(terminal, key, keys=120):
    """Each key moves every row, and counts until the last is painted."""
    rng, delays = random.Random(1), []
    for _ in range(keys):
        terminal.drain(rng.uniform(0.05, 0.15))
        terminal.type(key)
        pressed = time.perf_counter()
        delays.append(terminal.expect(f"\x1b[{rig.SIZE[1] - 1};") - pressed)
    return 1000 * statistics.quantiles(delays, n=20, method="inclusive")[-1]


def reading():
    with rig.new_home([sys.executable, PUPPET, _REWRITE]) as home:
        _make_repository(home)
        with Terminal([rig.AGENTSHELL, "open", "-aflood", "go"], rig.SIZE, **home) as terminal:
            terminal.expect("✓ done", rig.GIVE_UP)
            idle = echo_p95(terminal)
            terminal.type(_CLEAR_PROMPT)
            git_diff = partial(timed, partial(subprocess.run, ["git", "diff"], capture_output=True, **home))
            ours, bare = (1000 * each for each in medians(partial(_time_to_open, terminal), git_diff))
            yield Bound("Open a 50,000-line diff, beyond `git diff`", ours - bare, "ms", 300, f"git: {bare:.0f} ms")
            terminal.type(_DOWN * rig.SIZE[1])
            terminal.drain(1)
            for step, key in (("line", _DOWN), ("page", _PAGE_DOWN)):
                yield Figure(f"Scroll it by a {step}, p95", _scroll_p95(terminal, key), "idle echo", idle, "ms", 3)
