"""The background host: many tasks, attaching, its own cost, and sudden ends."""

import asyncio
import contextlib
import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from functools import partial
from unittest import mock

import psutil

from agentshell_core.client.detaching import start_run
from agentshell_core.client.link import connect_to_host
from agentshell_core.client.routes import LocalRoute
from agentshell_core.model.message import Message
from agentshell_core.model.options import Options
from agentshell_core.store.store import Store
from tests.helpers import host_process
from tests.tui.terminal import Terminal

from . import rig
from .panes import MB, echo_p95
from .rig import AGENTSHELL, Bound, Figure, flood, medians

_NEW_TASK = "/new\r"


def _echo_among_tasks(*, streaming):
    """Eight tasks of four agents. The last is on screen."""
    with rig.ours(flood(250_000, "--rate", 50), 4) as terminal:
        for number in range(8 * streaming):
            if number:
                terminal.drain(0.1)
                terminal.type(_NEW_TASK)
                terminal.expect("○ ready", rig.GIVE_UP)
            rig.send(terminal, 0.3)
            terminal.expect("parser", rig.GIVE_UP)
        return echo_p95(terminal)


def crowding():
    busy, idle = medians(*(partial(_echo_among_tasks, streaming=each) for each in (True, False)), times=3)
    yield Figure("Key to echo, p95, 32 agents streaming in 8 tasks", busy, "idle", idle, "ms", 3)


def _detach(home):
    command = [AGENTSHELL, "run", "--detach", "--json", "-aflood", "go"]
    return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL, **home))["data"]["id"]


def _time_to_attach(home, session):
    with Terminal([AGENTSHELL, "attach", session], rig.SIZE, **home) as terminal:
        return 1000 * (terminal.expect("FLOODEND", rig.GIVE_UP) - terminal.started)


def attaching():
    """To a turn that has said all its words, and has not ended."""
    agents = [flood(size, "--chunk", 256, "--linger", 600) for size in (10 * MB, 0)]
    with rig.new_home(agents[0]) as large, rig.new_home(agents[1]) as empty:
        attaches = [partial(_time_to_attach, home, _detach(home)) for home in (large, empty)]
        medians(*attaches, times=1)
        slow, quick = medians(*attaches, times=9)
    yield Bound("Attach to 10 MB, beyond an empty transcript", slow - quick, "ms", 300, f"empty: {quick:.0f} ms")


@contextlib.contextmanager
def _inside(home):
    with contextlib.chdir(home["cwd"]), mock.patch.dict(os.environ, home["env"], clear=True):
        yield


async def _time_to_receive(home):
    async with connect_to_host(LocalRoute(rig.data_of(home))) as client:
        await asyncio.sleep(2)  # The host has loaded by then.
        started = time.perf_counter()
        task = await start_run(client, "flood", home["cwd"], Options(), Message("go"), waits_at_ask=False)
        (session,) = client.view.tasks[task].sessions
        await client.until(lambda: not session.is_busy)
        seconds = time.perf_counter() - started
        assert session.transcript.response().endswith("FLOODEND\n")
        return seconds


def relaying():
    agent = flood(MB)

    def through_the_host():
        with rig.new_home(agent) as home, _inside(home):
            return asyncio.run(_time_to_receive(home))

    bare = [sys.executable, rig.PROGRAMS / "bare_reader.py", *agent]
    ours, read = medians(through_the_host, lambda: float(subprocess.check_output(bare)), times=7)
    yield Figure("1 MB through the host to a client", ours, "reading it", read, "s", 1.5)


def idling():
    with rig.ours(flood(20_000)) as terminal:
        rig.send(terminal)
        terminal.expect("✓ done", rig.GIVE_UP)
        terminal.drain(5)
        host = host_process(rig.data_of(terminal.home))
        before = sum(host.cpu_times()[:2])
        terminal.drain(30)
        yield Bound("CPU of an idle host in 30 s", 1000 * (sum(host.cpu_times()[:2]) - before), "ms", 0)
        yield Bound("Memory of an idle host", host.memory_info().rss / MB, "MB", 60)


def _processes_of(home):
    def is_ours(process):
        with contextlib.suppress(psutil.Error):
            return process.environ().get("HOME") == home["env"]["HOME"]

    return [process for process in psutil.process_iter() if is_ours(process)]


def _opens_whole(data):
    if not (store := Store(data)).path.exists():
        return True
    with contextlib.closing(sqlite3.connect(store.path)) as database:
        is_sound = database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return is_sound and all(store.events(record.id) is not None for record in store.sessions())


def _kill_at_random(home, rng):
    """Start one or two clients, and kill one of them or the host within their first seconds."""
    window = [AGENTSHELL, "open", "--shared", "-aflood", "-aflood", "go"]
    commands = [window, [AGENTSHELL, "run", "--detach", "-aflood", "go"], [AGENTSHELL, "attach"]]
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Terminal(each, **home)) for each in rng.sample(commands, rng.randint(1, 2))]
        deadline = time.perf_counter() + rng.uniform(0.1, 2.5)
        while time.perf_counter() < deadline:
            for client in clients:
                client.drain(0.01)
        host = host_process(rig.data_of(home))
        with contextlib.suppress(psutil.Error):
            (host if host and rng.random() < 0.5 else rng.choice(clients).process).kill()


def killing(kills=200):
    rng, left, broken = random.Random(1), 0, 0
    with rig.new_home(flood(16_000, "--rate", 500)) as home:
        for number in range(1, kills + 1):
            _kill_at_random(home, rng)
            broken += not _opens_whole(rig.data_of(home))
            if number % 20 == 0:  # The work that was left ends by itself, and then the host.
                deadline = time.monotonic() + 30
                while _processes_of(home) and time.monotonic() < deadline:
                    time.sleep(0.2)
                left += len(_processes_of(home))
    yield Bound(f"Processes left by {kills} random kills", left, "", 0)
    yield Bound("Stores that then fail to open", broken, "", 0)
