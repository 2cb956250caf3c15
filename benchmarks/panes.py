"""The panes, through a pseudo-terminal."""

import random
import statistics
import subprocess
import sys
import time
from functools import partial

from agentshell_core.store.store import Store
from tests.tui.terminal import Terminal

from . import rig
from .rig import Figure, flood, medians, ours, send

MB = 1_000_000
_BELL = "\a"
SIZES = (10 * MB, MB // 10)


def _time_to_show(opened, settle=1.0):
    with opened() as terminal:
        started = send(terminal, settle)
        try:
            return terminal.expect("FLOODEND", rig.GIVE_UP) - started
        except TimeoutError:
            return rig.GIVE_UP


def showing():
    large, small = flood(MB), flood(20_000)
    bare = [sys.executable, rig.PROGRAMS / "bare_reader.py", *large]
    mine, read = medians(partial(_time_to_show, partial(ours, large)), lambda: float(subprocess.check_output(bare)))
    yield Figure("Show 1 MB", mine, "reading it", read, "s", 3)
    stock = partial(rig.program, [sys.executable, rig.PROGRAMS / "stock_markdown.py", *small])
    mine, theirs = medians(partial(_time_to_show, partial(ours, small)), partial(_time_to_show, stock))
    yield Figure("Show 20 kB", mine, "stock widget", theirs, "s", 0.1, theirs >= rig.GIVE_UP)
    if rig.TOAD:
        (theirs,) = medians(partial(_time_to_show, partial(rig.toad, small), 4), times=3)
        yield Figure("Show 20 kB", mine, "Toad", theirs, "s", 0.1, theirs >= rig.GIVE_UP)


def echo_p95(terminal, keys=120):
    """In milliseconds. Each key is a letter that has not been on the screen before."""
    rng, delays = random.Random(1), []
    terminal.drain(3)
    deadline = time.perf_counter() + rig.GIVE_UP
    for letter in map(chr, range(0x400, 0x400 + keys)):
        terminal.drain(rng.uniform(0.05, 0.15))
        terminal.type(letter)
        pressed = time.perf_counter()
        try:
            delays.append(terminal.expect(letter, max(1, deadline - pressed)) - pressed)
        except TimeoutError:
            delays.append(time.perf_counter() - pressed)
        if time.perf_counter() > deadline:
            break
    return 1000 * statistics.quantiles(delays * 2, n=20, method="inclusive")[-1]


def _echo(opened, *, streaming, settle=1.0):
    with opened() as terminal:
        if streaming:
            send(terminal, settle)
            terminal.expect("parser", rig.GIVE_UP)
        return echo_p95(terminal)


def typing():
    steady = flood(250_000, "--rate", 200)
    eight = partial(ours, steady, 8)
    busy, idle = medians(partial(_echo, eight, streaming=True), partial(_echo, eight, streaming=False), times=3)
    yield Figure("Key to echo, p95, 8 panes streaming", busy, "idle", idle, "ms", 3)
    if rig.TOAD:
        theirs = _echo(partial(rig.toad, steady), streaming=True, settle=4)
        yield Figure("Key to echo, p95, 8 panes streaming", busy, "Toad, 1 pane", theirs, "ms", 1)


def _cpu_per_chunk(shape, size, chunks=1500):
    with ours(flood(16 * chunks, "--rate", 500, "--preload", size, "--shape", shape, "--linger", 1)) as terminal:
        send(terminal, 0.3)
        terminal.expect("PRELOADED", rig.GIVE_UP)
        terminal.drain(1.5)
        before = rig.cpu_seconds(terminal)
        terminal.expect("FLOODEND", rig.GIVE_UP)
        return 1e6 * (rig.cpu_seconds(terminal) - before) / chunks


def growing():
    for shape, name in (("markdown", "Markdown"), ("fence", "one open fence"), ("paragraph", "one paragraph")):
        large, small = medians(*(partial(_cpu_per_chunk, shape, size) for size in SIZES), times=3)
        yield Figure(f"CPU per chunk after 10 MB of {name}", large, "100 kB", small, "µs", 1.3)


def _resize_and_open(size):
    with ours(flood(size, "--chunk", 256)) as terminal:
        send(terminal, 0.3)
        terminal.expect("✓ done", rig.GIVE_UP)
        resizes = []
        for columns in (180, 160, 190, 170, 150):
            terminal.drain(0.7)
            terminal.resize(columns, 50)
            started = time.perf_counter()
            resizes.append(terminal.expect("FLOODEND") - started)
        terminal.type("\x11")
        terminal.wait()

        def reopen():
            with Terminal([rig.AGENTSHELL, "resume"], rig.SIZE, **terminal.home) as browser:
                browser.expect("this project")
                browser.drain(1.5)
                browser.type("\r")
                started = time.perf_counter()
                return browser.expect("FLOODEND") - started

        def relaunch():
            with Terminal([rig.AGENTSHELL, "resume", session], rig.SIZE, **terminal.home) as direct:
                return direct.expect("FLOODEND") - direct.started

        (session,) = (record.id for record in Store(rig.data_of(terminal.home)).sessions())
        return [1000 * seconds for seconds in (statistics.median(resizes), *medians(reopen, relaunch))]


def reopening():
    large, small = map(_resize_and_open, SIZES)
    yield Figure("Resize at 10 MB", large[0], "100 kB", small[0], "ms", 2)
    yield Figure("Open a 10 MB session from its preview", large[1], "100 kB", small[1], "ms", 2)
    yield Figure("Open it with `resume ID`, from launch", large[2], "100 kB", small[2], "ms", 2)


def resting():
    with ours(flood(10 * MB, "--chunk", 64, "--distinct"), 8) as terminal:
        terminal.drain(2)
        idle = rig.memory(terminal)
        send(terminal)
        terminal.expect(_BELL, 300)  # It rings when all agents have finished.
        terminal.drain(8)
        yield Figure("Memory above idle, 8 panes of 10 MB", (rig.memory(terminal) - idle) / MB, "the text", 80, "MB", 3)
        before = rig.cpu_seconds(terminal)
        terminal.drain(20)
        yield Figure(
            "CPU when idle, those 8 panes open", (rig.cpu_seconds(terminal) - before) * 5, "one core", 100, "%", 0.01
        )


def _time_to_start(opened):
    with opened() as terminal:
        terminal.type("Ж")
        return terminal.expect("Ж") - terminal.started


def starting():
    bare = partial(rig.program, [sys.executable, rig.PROGRAMS / "bare_app.py"])
    programs = (partial(ours, ready=rig.TAKES_KEYS), ours, bare)
    mine, with_panes, theirs = medians(*(partial(_time_to_start, each) for each in programs), times=11)
    yield Figure("Start to a typed key's echo", mine, "bare Textual app", theirs, "s", 1.3)
    yield Figure("Start to the panes, with a new host", with_panes, "bare Textual app", theirs, "s", 2)
    if rig.TOAD:
        (theirs,) = medians(partial(_time_to_start, partial(rig.toad, flood(1))), times=3)
        yield Figure("Start to a typed key's echo", mine, "Toad", theirs, "s", 1)
