"""What the sandbox and the record of a turn add to a start, and how long `policy verify` takes."""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from tests.helpers import PUPPET
from tests.lab import Lab, absence

from . import rig
from .rig import Bound, medians, timed
from .scale import commit_all, make_files

_FIVE = ("claude", "codex", "opencode", "copilot", "pi")
# The agent times how long it waits for each permission. The pause stands for the model's call.
_TIME_CALLS = """
def wait_for(kind, **arguments):
    time.sleep(0.5)
    asked = time.perf_counter()
    may(kind, lambda: write('d0/f1.py', str(asked)), **arguments)
    return 1000 * (time.perf_counter() - asked)
for kind, arguments in (('edit', {'path': 'd0/f1.py'}), ('execute', {'command': 'make'})):
    say(f'{sorted([wait_for(kind, **arguments) for _ in range(11)])[5]} ')
"""


def _first_text(home, *options):
    """In milliseconds, from the launch of `run`."""
    started = time.perf_counter()
    command = [rig.AGENTSHELL, "run", *options, "go"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **home) as process:
        assert process.stdout.read(1)
        elapsed = time.perf_counter() - started
        process.stdout.read()
    return 1000 * elapsed


def _large_repository(home):
    make_files(home["cwd"], ".", 20_000)
    commit_all(home["cwd"])
    Path(home["cwd"], ".git/info/exclude").write_text(".env\n")
    Path(home["cwd"], ".env").write_text("secret")
    Path(home["cwd"], "d0/f0.py").write_text("changed")


def confining():
    if not shutil.which("bwrap"):
        return
    with rig.new_home([sys.executable, PUPPET, "say('ok')"]) as home:
        _large_repository(home)
        for title, denies in (("", []), (", with `deny read:.env`", ["--deny=read:.env"])):
            start = partial(_first_text, home, "-aflood", *denies)
            inside, outside = medians(partial(start, "--sandbox"), start, times=21)
            yield Bound(f"The sandbox adds to `run`{title}", inside - outside, "ms", 50, f"without: {outside:.0f} ms")


def recording():
    with rig.new_home() as home:
        _large_repository(home)
        start = partial(_first_text, home, "-ademo")
        recorded, plain = medians(partial(start, "--access=edit"), start, times=21)
        yield Bound("A turn's record adds to its first text", recorded - plain, "ms", 100, f"without: {plain:.0f} ms")
    with rig.new_home([sys.executable, PUPPET, _TIME_CALLS]) as home:
        _large_repository(home)
        command = [rig.AGENTSHELL, "run", "-aflood", "--access=full", "go"]
        edit, shell = map(float, subprocess.run(command, capture_output=True, check=True, **home).stdout.split())
        yield Bound("It holds each edit back, among 20,000 files", edit, "ms", 100, "")
        yield Bound("It holds each command back, among 20,000 files", shell, "ms", 300, "")


def verifying():
    if absence():
        return
    with Lab() as lab:
        rules = ["--access=edit", "--allow=bash:make test", "--deny=read:.env", "--deny=edit:docs/", "--sandbox"]
        command = ["offline", rig.AGENTSHELL, "policy", "verify", *(f"-a{agent}" for agent in _FIVE), *rules]
        (seconds,) = medians(partial(timed, partial(rig.run, command, env=lab.env, cwd=lab.work)), times=3)
        yield Bound("`policy verify` on five CLIs", seconds, "s", 60)
