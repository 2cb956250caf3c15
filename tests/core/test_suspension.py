"""Time during which agentshell is suspended counts towards no timeout."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import pytest

from agentshell_core import AgentShell, Finished, Text
from agentshell_core.execution.clock import AgentClock
from agentshell_core.execution.command import run_shell
from agentshell_core.execution.executor import LocalExecutor
from agentshell_core.system import awake

from ..helpers import configure, until

pytestmark = pytest.mark.usefixtures("work")
HOUR = 3600
UNTIL_GO = "touch started; until [ -e go ]; do sleep 0.05; done; echo done"


@pytest.fixture
def suspend_for(monkeypatch):
    """Make the system's clock jump, which is all that a process sees of a suspension. The event loop sees it too."""
    real_clock = time.monotonic
    jumps = []
    monkeypatch.setattr(time, "monotonic", lambda: real_clock() + sum(jumps))
    return jumps.append


async def let_due_timers_fire():
    for _ in range(3):
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("limit", ["timeout", "idle_timeout", "default_idle"])
def test_a_limit_passes_with_time_awake_and_not_with_time_suspended(suspend_for, limit):
    clock = AgentClock(**{limit: 100})
    suspend_for(HOUR)
    assert clock.overdue() is None
    assert clock.elapsed < 100

    for _ in range(10_000):  # Steps that are shorter than a heartbeat count as time awake.
        suspend_for(0.02)
        awake.now()
    assert "100 s" in clock.overdue()


@pytest.mark.parametrize("options", [{"timeout": 600}, {"idle_timeout": 600}, {}])
async def test_a_turn_goes_on_after_a_suspension(work, suspend_for, options):
    agent = "import os\nsay('before')\nwhile not os.path.exists('go'): time.sleep(0.05)\nsay(' after')"
    configure({"p": agent}, limits={"idle_seconds": 600})
    async for event in AgentShell("p").stream(".", "go", **options):
        if isinstance(event, Text) and event.text == "before":
            suspend_for(HOUR)
            await let_due_timers_fire()
            (work / "go").touch()
    assert isinstance(event, Finished)
    assert (event.result.status, event.result.response) == ("succeeded", "before after")
    assert event.result.duration < 600


async def test_a_check_or_set_up_goes_on_after_a_suspension(work, suspend_for):
    running = asyncio.create_task(run_shell(LocalExecutor(), UNTIL_GO, str(work), timeout=600))
    await until((work / "started").exists)
    suspend_for(HOUR)
    await let_due_timers_fire()
    (work / "go").touch()
    done = await running
    assert (done.exit_code, done.stdout) == (0, "done\n")
    assert done.duration < 600


@pytest.mark.thorough
def test_a_process_that_was_really_stopped_does_not_count_that_time():
    stop_seconds = 3
    program = (
        "import os, signal, time\n"
        "from agentshell_core.system import awake\n"
        "outer_start, start = time.monotonic(), awake.now()\n"
        "os.kill(os.getpid(), signal.SIGSTOP)\n"
        "counted = awake.now() - start\n"
        "print(time.monotonic() - outer_start - counted)\n"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            os.waitpid(process.pid, os.WUNTRACED)
            time.sleep(stop_seconds)
        finally:
            process.send_signal(signal.SIGCONT)
        seconds_left_out = float(process.stdout.read())
    assert seconds_left_out >= stop_seconds
