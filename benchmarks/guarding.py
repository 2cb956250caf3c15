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


def verifying():
    if absence():
        return
    with Lab() as lab:
        rules = ["--access=edit", "--allow=bash:make test", "--deny=read:.env", "--deny=edit:docs/", "--sandbox"]
        command = ["offline", rig.AGENTSHELL, "policy", "verify", *(f"-a{agent}" for agent in _FIVE), *rules]
        (seconds,) = medians(partial(timed, partial(rig.run, command, env=lab.env, cwd=lab.work)), times=3)
        yield Bound("`policy verify` on five CLIs", seconds, "s", 60)
