"""What most tests need: running commands, writing the config, waiting for a condition and finding processes."""

import asyncio
import contextlib
import inspect
import json
import os
import signal
import subprocess
import sys
import time
import zlib
from pathlib import Path

import psutil
import pytest
import tomli_w

from agentshell_core.config import load_config
from agentshell_core.host.address import take_lock
from agentshell_core.store.catalog import Catalog
from agentshell_core.store.store import Store

from . import warm_start

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT / "tests/fixtures/recordings"
PUPPET = str(ROOT / "tests/agents/puppet.py")
AGENTSHELL = [sys.executable, "-m", "agentshell_tui"]

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

# A puppet that runs this leaves two processes behind, outside its session. One of them has no environment.
DETACH = "subprocess.Popen(['sh', '-c', 'sleep 300 & env -i /bin/sleep 300 &'], start_new_session=True).wait()"
# A puppet that runs this does the same, says UPNOW, and can then be ended only by SIGKILL.
STUBBORN = f"signal.signal(15, signal.SIG_IGN); {DETACH}; say('UPNOW'); time.sleep(300)"

# Only a test that fails waits this many seconds, so the limit is generous enough for a loaded machine.
PATIENCE = 120

# conftest.py sets this for the tiers that start each command as a new Python.
starts_from_cold = False


# Commands.


def git(folder, *args):
    """Run git in a folder, and return its output."""
    return subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True, text=True).stdout


def cli(*args, stdin=b"", **options):
    """Run `agentshell` to its end, and return the process with its output as text. A traceback fails the test.

    The options are those of `subprocess.run`.
    """
    arguments = [str(argument) for argument in args]
    env = options.get("env") or os.environ
    needs_a_new_python = starts_from_cold or options.keys() - {"cwd", "env"} or not warm_start.can_run(stdin, env)
    if needs_a_new_python:
        done = subprocess.run([*AGENTSHELL, *arguments], input=stdin, capture_output=True, timeout=180, **options)
    else:
        done = warm_start.run(arguments, stdin, options.get("cwd"), env, timeout=180)
    done.stdout = done.stdout.decode()
    done.stderr = done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*args, code=0, **options):
    """Run `agentshell` with --json, and require the exit code. Return the data, or the whole envelope of a failure."""
    end_of_options = len(args)
    if "--" in args:
        end_of_options = args.index("--")
    done = cli(*args[:end_of_options], "--json", *args[end_of_options:], **options)
    assert done.returncode == code, done.stdout + done.stderr
    envelope = json.loads(done.stdout)
    assert envelope["ok"] is (code == 0)
    if code == 0:
        return envelope["data"]
    return envelope


# Files.


def configure(puppets=(), **settings):
    """Write the config. `puppets` maps the name of an agent to the Python that it runs for each prompt."""
    agents = {}
    for name, code in dict(puppets).items():
        agents[name] = {"protocol": "acp", "command": [sys.executable, PUPPET, code]}
    settings["agents"] = agents | settings.get("agents", {})
    # Confined programs signal a test through this folder. A puppet names it, or the test asks for its fixture.
    outbox = Path.home() / "outbox"
    if outbox.exists() or any("outbox" in code for code in dict(puppets).values()):
        outbox.mkdir(exist_ok=True)
        settings.setdefault("in_sandbox", {"writable": ["~/outbox"]})
    Path(os.environ["AGENTSHELL_CONFIG"]).write_text(tomli_w.dumps(settings))


def executable(path, code):
    """Write a Python program that can be run by its path, and return that path."""
    path.write_text(f"#!{sys.executable}\nimport json, os, sys, time\n{code}\n")
    path.chmod(0o755)
    return path


def catalog():
    """Open the list of this test's stored sessions."""
    return Catalog(Store(), load_config())


def files(folder):
    """Return the content of every file under a folder, by its relative path."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def png(side=64):
    """Return a red square as a PNG file."""

    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    eight_bit_rgb = bytes([8, 2, 0, 0, 0])
    header = side.to_bytes(4) * 2 + eight_bit_rgb
    row = b"\0" + b"\xff\0\0" * side
    pixels = zlib.compress(row * side)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


# Waiting.


async def until(condition, seconds=PATIENCE, what=None):
    """Wait until `condition()` is true, and return its value. A timeout names `what`, or else shows the condition."""
    __tracebackhide__ = True  # pytest then reports the line that waited.
    for pause in _pauses(seconds):
        value = condition()
        if value:
            return value
        await asyncio.sleep(pause)
    raise AssertionError(f"Waited {seconds} s for: {what or _describe(condition)}")


def block_until(condition, seconds=PATIENCE, what=None):
    """Do what `until` does, in a test that has no event loop."""
    __tracebackhide__ = True
    for pause in _pauses(seconds):
        value = condition()
        if value:
            return value
        time.sleep(pause)
    raise AssertionError(f"Waited {seconds} s for: {what or _describe(condition)}")


def _pauses(seconds):
    """Yield the pause after each look at a condition. The last look comes when the time is up.

    The pauses grow, since some conditions render a screen or list all processes, and would slow what they wait for.
    """
    start = time.monotonic()
    waited = 0
    while waited < seconds:
        yield min(0.005 + waited / 10, 0.05)
        waited = time.monotonic() - start
    yield 0


def _describe(condition):
    """Return the source of a function. For a method, such as a path's `exists`, return the object and the name."""
    if inspect.isfunction(condition):
        return inspect.getsource(condition).strip()
    if inspect.ismethod(condition):
        return f"{condition.__self__!r}.{condition.__name__}()"
    return repr(condition)


async def until_file_times_move_on():
    """Wait until file times can tell what is written from now on from what has been written already.

    Files are stamped from a coarse clock, and agentshell allows 20 ms for one of its ticks.
    """
    a_tick_from_now = time.time_ns() + 20_000_000
    probe = Path(os.environ["HOME"], "clock-probe")

    def is_stamped_later():
        probe.touch()
        stamp = probe.stat().st_mtime_ns
        probe.unlink()
        return stamp > a_tick_from_now

    await until(is_stamped_later)


# Processes.


def processes():
    """List the living processes that this test's agents have left, whoever their parent is now.

    They are found by their home or their directory. By agentshell's own marks, we would miss whatever it misses.
    """
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if _is_kernel_thread(pid):
                continue
            process = psutil.Process(pid)
            process.info = process.as_dict(["environ", "name", "cwd", "cmdline"])
            if _belongs_to_this_test(process) and not _is_agentshell_or_test_rig(process):
                found.append(process)
    return found


def _is_kernel_thread(pid):
    """Tell this cheaply, since they may be most of the processes. Nothing that we start can enter their session."""
    return os.getsid(pid) == 0 and os.getsid(0) != 0


def _belongs_to_this_test(process):
    home = Path(os.environ["HOME"])
    test_folder = home.parent
    if (home / "work").is_dir():  # The lab's homes share a parent, and each has the project inside it.
        test_folder = home
    environment = process.info["environ"] or {}
    directory = Path(process.info["cwd"] or "/")
    return environment.get("HOME") == str(home) or directory.is_relative_to(test_folder)


def _is_agentshell_or_test_rig(process):
    words = process.info["cmdline"] or []
    is_agentshell = any(word in ("agentshell-reaper", "agentshell_tui", "agentshell_core.host") for word in words)
    is_scripted_model = any(word.endswith("scripted_model.py") for word in words)
    return is_agentshell or is_scripted_model or process.pid == os.getpid()


def host_process(data=None):
    """Return the host of a data folder, or None. A zombie counts as ended, since no test reaps it."""
    lock = Path(data or os.environ["AGENTSHELL_DATA"], "host/lock")
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int(lock.read_text()))
        if "agentshell_core.host" in process.cmdline():
            return process
    return None


def stop_host(data):
    """End the host of a data folder, if there is one, and wait until it has gone.

    A host writes its pid only once it has loaded, but it holds the lock from its start to its end.
    """
    deadline = time.monotonic() + 60
    while (data / "host/lock").exists() and time.monotonic() < deadline:
        lock = take_lock(data)
        if lock is not None:
            os.close(lock)
            return
        host = host_process(data)
        if host:
            with contextlib.suppress(psutil.Error):
                host.terminate()
        time.sleep(0.02)
    assert not host_process(data), f"Waited 60 s for the host of {data} to end on SIGTERM."


def undo_nohup():
    """Let a child that is about to start act on SIGHUP. The suite itself may run under nohup."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@contextlib.contextmanager
def held_by_another_process(path):
    """Have another process hold a file's lock within the block, and give that process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    code = "import fcntl, sys; file = open(sys.argv[1], 'a'); fcntl.flock(file, fcntl.LOCK_EX); print(); input()"
    with psutil.Popen([sys.executable, "-uc", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            yield holder
        finally:
            holder.kill()
