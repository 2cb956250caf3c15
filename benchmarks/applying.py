"""The memory and the disk that applying one very large file takes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil

from tests.helpers import PUPPET

from . import rig
from .rig import Bound

MEGABYTES = 400
# Random bytes do not compress, so git's copy is as large as the file.
_WRITE = f"open('large.bin', 'wb').writelines(os.urandom(10**6) for _ in range({MEGABYTES}))"
_SECONDS_BETWEEN_SAMPLES = 0.01


def _size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def _resident_bytes(process):
    """Return the memory of a process and of all that it has started."""
    total = 0
    for each in (process, *process.children(recursive=True)):
        try:
            total += each.memory_info().rss
        except psutil.Error:
            continue  # It has just ended.
    return total


def _peak_megabytes(home, *arguments):
    """Run agentshell, and return the most memory that it and git held together."""
    peak = 0
    with subprocess.Popen([rig.AGENTSHELL, *arguments], stdout=subprocess.DEVNULL, **home) as command:
        process = psutil.Process(command.pid)
        while command.poll() is None:
            peak = max(peak, _resident_bytes(process))
            try:
                command.wait(_SECONDS_BETWEEN_SAMPLES)
            except subprocess.TimeoutExpired:
                continue
    if command.returncode:
        raise subprocess.CalledProcessError(command.returncode, arguments)
    return peak / 10**6


def _run_turn(home, *options):
    command = [rig.AGENTSHELL, "run", "--json", *options, "go"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, **home)
    return json.loads(done.stdout)["data"]["id"]


def streaming():
    with rig.new_home([sys.executable, PUPPET, _WRITE]) as home:
        Path(home["env"]["HOME"], ".gitconfig").write_text("[user]\nname = Benchmark\nemail = b@example.invalid\n")
        Path(home["cwd"], "README").write_text("A project.\n")
        for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "first"]):
            rig.run(["git", *command], **home)
        git_folder = os.path.join(home["cwd"], ".git")
        session = _run_turn(home, "-a", "flood", "--worktree", "--access", "full")
        size_before = _size_of(git_folder)
        peaks = [_peak_megabytes(home, "apply", session)]
        peaks.append(_peak_megabytes(home, "apply", "--undo"))
        left = (_size_of(git_folder) - size_before) / 1000
        peaks.append(_peak_megabytes(home, "apply", session, "--only", "large.bin", "--commit", "Add it"))
        yield Bound(f"Memory to apply a {MEGABYTES} MB file", max(peaks), "MB", 150)
        yield Bound("What that leaves in `.git`", left, "kB", 100)
