"""What the measures share: programs in a 200x50 terminal with a home of their own, and medians."""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
import tomli_w

from tests.helpers import host_process, stop_host
from tests.tui.terminal import Terminal

PROGRAMS = Path(__file__).parent / "programs"
AGENTSHELL = str(Path(sys.executable).with_name("agentshell"))
TOAD = os.environ.get("TOAD_BIN")
READY = "for anything"
TAKES_KEYS = "You can type already"
GIVE_UP = 60
SIZE = (200, 50)


def _short(value):
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


class Figure(NamedTuple):
    """Met when `ours` is at most `limit` times `baseline`. A baseline that is `stopped` is a lower bound."""

    measure: str
    ours: float
    against: str
    baseline: float
    unit: str
    limit: float
    stopped: bool = False

    def row(self):
        ratio, over = self.ours / self.baseline, "over " * self.stopped
        cells = [
            self.measure,
            f"{_short(self.ours)} {self.unit}",
            f"{self.against}: {over}{_short(self.baseline)} {self.unit}",
        ]
        cells += [
            f"{'under ' * self.stopped}{ratio:.2g}" if ratio < 1 else f"{ratio:.2f}",
            f"{self.limit:g}",
            "met" if ratio <= self.limit else "**missed**",
        ]
        return f"| {' | '.join(cells)} |"


class Bound(NamedTuple):
    """A figure whose target is not a ratio. Met when `ours` is at most `limit`."""

    measure: str
    ours: float
    unit: str
    limit: float
    beside: str = ""

    def row(self):
        cells = [self.measure, f"{_short(self.ours)} {self.unit}".strip(), self.beside, ""]
        cells += [f"{self.limit:g} {self.unit}".strip(), "met" if self.ours <= self.limit else "**missed**"]
        return f"| {' | '.join(cells)} |"


def medians(*measures, times=5):
    """The measures take turns, so that a slow moment of the machine falls on all alike."""
    rounds = [[measure() for measure in measures] for _ in range(times)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def flood(*options):
    return [sys.executable, str(PROGRAMS / "flood_agent.py"), *map(str, options)]


@contextmanager
def new_home(agent=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.toml").write_text(
            tomli_w.dumps({"agents": {"flood": {"protocol": "acp", "command": agent or flood(1)}}})
        )
        Path(folder, "work").mkdir()
        env = {
            "HOME": folder,
            "PATH": "/usr/bin:/bin:/usr/sbin",
            "TERM": "xterm-256color",
            "COLORTERM": "truecolor",
            "LANG": "C.UTF-8",
        }
        env |= {"AGENTSHELL_CONFIG": f"{folder}/config.toml", "AGENTSHELL_DATA": f"{folder}/data"}
        try:
            yield {"env": env, "cwd": f"{folder}/work"}
        finally:
            stop_host(Path(folder, "data"))


def data_of(home):
    return Path(home["env"]["AGENTSHELL_DATA"])


@contextmanager
def program(command, agent=None, ready=READY):
    with new_home(agent) as home, Terminal(command, SIZE, **home) as terminal:
        terminal.expect(ready, GIVE_UP)
        terminal.home = home
        yield terminal


def ours(agent=None, panes=1, ready=READY):
    return program([AGENTSHELL, "open", "--shared", *["-aflood"] * panes], agent, ready)


def toad(agent):
    """Off the network, since it would otherwise look for updates."""
    return program(["unshare", "--net", "--map-root-user", TOAD, "acp", shlex.join(agent)], ready="can I help you")


def send(terminal, settle=1.0):
    """The moment of Enter."""
    terminal.drain(settle)
    terminal.type("go")
    terminal.drain(0.3)
    terminal.type("\r")
    return time.perf_counter()


def _window_and_host(terminal):
    return psutil.Process(terminal.process.pid), host_process(data_of(terminal.home))


def cpu_seconds(terminal):
    return sum(sum(process.cpu_times()[:2]) for process in _window_and_host(terminal))


def memory(terminal):
    return sum(process.memory_info().rss for process in _window_and_host(terminal))


def run(command, **options):
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, **options)
