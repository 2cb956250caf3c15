"""On macOS an orphan is found although its environment cannot be read.

The processes are real. Stand-ins hide their marks as macOS does, and take the place of kqueue.
"""

import os
import queue
import subprocess
import sys
import tempfile

import psutil
import pytest

from agentshell_core.execution import lineage, marks, tree
from agentshell_core.execution.executor import LocalExecutor

from ..helpers import block_until

# This is a CLI that runs a command as they all do, in a shell with a session of its own. The shell leaves an orphan.
# Each waits for a line of input before each step.
CLI = """
import subprocess, sys
sys.stdin.buffer.raw.read(1)
shell = subprocess.Popen(["sh", "-c", "read _; sleep 300 & echo $!"], start_new_session=True)
print(shell.pid, flush=True)
shell.wait()
print("reaped", flush=True)
sys.stdin.read()
"""
# This is an agentshell that takes itself to be on macOS, starts a program whose mark cannot be read, and waits.
AS_ON_MACOS = """
import sys, threading, types
from agentshell_core.execution import executor, lineage, marks
marks.sys = types.SimpleNamespace(platform="darwin", executable=sys.executable)
stand_in_for_kqueue = types.SimpleNamespace(subscribe=lambda pid: None, wait=threading.Event().wait)
lineage.KernelReports = lambda: stand_in_for_kqueue
command = ["env", "-i", "/bin/sh", "-c", "echo $$; exec /bin/sleep 300"]
print(int(executor.LocalExecutor().start(command, "/", {}).popen.stdout.readline()), flush=True)
sys.stdin.read()
"""


class StandInForKqueue:
    """It reports what the test tells it to."""

    def __init__(self):
        self.subscribed = set()
        self.reports = queue.SimpleQueue()

    def subscribe(self, pid):
        os.kill(pid, 0)
        self.subscribed.add(pid)

    def wait(self):
        return self.reports.get()


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def record():
    with tempfile.TemporaryFile() as file:
        yield file.fileno()


@pytest.fixture
def stand_in_kernel(monkeypatch, record):
    kernel = StandInForKqueue()
    followed = lineage.Lineage(kernel, record)
    monkeypatch.setattr(marks, "_lineage", lambda: followed)
    monkeypatch.setattr(tree, "_is_marked", lambda *_: False)
    return kernel


@pytest.fixture
def bystander():
    """Give a process that starts after the lineage does, and belongs to no tree."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield process


@pytest.fixture
def orphaned(stand_in_kernel, bystander):
    """Give a tree's mark and its orphan. The shell has gone by the time that its fork is reported."""
    launched = LocalExecutor().start([sys.executable, "-c", CLI], "/", os.environ)
    with launched.popen as cli:
        cli.stdin.write(b"\n")
        shell = int(cli.stdout.readline())
        stand_in_kernel.reports.put(set())
        block_until(lambda: shell in stand_in_kernel.subscribed)
        cli.stdin.write(b"\n")
        orphan = psutil.Process(int(cli.stdout.readline()))
        try:
            assert cli.stdout.readline() == b"reaped\n"
            assert orphan not in tree.members(launched.mark.variable, launched.mark.limits, cli.pid)
            stand_in_kernel.reports.put({shell})
            block_until(lambda: marks.followed_pids(launched.mark) == {cli.pid, orphan.pid})
            yield launched.mark, orphan
        finally:
            marks.end_tree(launched.mark, cli.pid)
            if is_alive(orphan):
                orphan.kill()


def test_the_orphan_ends_with_its_tree_and_no_other(orphaned, bystander):
    mark, orphan = orphaned
    marks.end_tree(marks.new_mark())
    assert is_alive(orphan)
    marks.end_tree(mark)
    block_until(lambda: not is_alive(orphan))
    assert bystander.poll() is None


def test_the_orphan_ends_after_agentshell_is_killed(orphaned, bystander, record):
    _, orphan = orphaned
    as_the_reaper_does = [sys.executable, "-P", tree.__file__, "NO_SUCH_MARK", "0", "0", str(record)]
    subprocess.run(as_the_reaper_does, pass_fds=[record], check=True)
    block_until(lambda: not is_alive(orphan))
    assert bystander.poll() is None


def test_the_reaper_is_given_the_record():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", AS_ON_MACOS], **pipes) as agentshell:
        program = psutil.Process(int(agentshell.stdout.readline()))
        agentshell.kill()
    block_until(lambda: not is_alive(program))


def test_the_host_does_not_take_the_orphan_for_the_user(orphaned, bystander, monkeypatch):
    _, orphan = orphaned
    monkeypatch.setattr(sys, "platform", "darwin")
    assert marks.is_inside_a_tree(orphan.pid, variables=[])
    assert not marks.is_inside_a_tree(bystander.pid, variables=[])
