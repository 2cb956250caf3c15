import asyncio
import contextlib
import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path

import psutil
import tomli_w

from agentshell_core.config import load_config
from agentshell_core.host.address import take_lock
from agentshell_core.store.catalog import Catalog
from agentshell_core.store.store import Store

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT / "tests/fixtures/recordings"
PUPPET = str(ROOT / "tests/agents/puppet.py")
DETACH = "subprocess.Popen(['sh', '-c', 'sleep 300 & env -i /bin/sleep 300 &'], start_new_session=True).wait()"
STUBBORN = f"signal.signal(15, signal.SIG_IGN); {DETACH}; say('UPNOW'); time.sleep(300)"
AGENTSHELL = [sys.executable, "-m", "agentshell_tui"]


def git(folder, *args):
    return subprocess.run(["git", "-C", folder, *args], check=True, capture_output=True, text=True).stdout


def cli(*args, stdin=b"", **options):
    done = subprocess.run([*AGENTSHELL, *map(str, args)], input=stdin, capture_output=True, timeout=180, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(*args, code=0, **options):
    at = args.index("--") if "--" in args else len(args)
    done = cli(*args[:at], "--json", *args[at:], **options)
    assert done.returncode == code, done.stdout + done.stderr
    envelope = json.loads(done.stdout)
    assert envelope["ok"] is (code == 0)
    return envelope["data"] if code == 0 else envelope


def configure(puppets=(), **settings):
    """Write the config. Each of `puppets` maps an agent's name to the Python that it runs for a prompt."""
    agents = {
        name: {"protocol": "acp", "command": [sys.executable, PUPPET, code]} for name, code in dict(puppets).items()
    }
    Path(os.environ["AGENTSHELL_CONFIG"]).write_text(
        tomli_w.dumps(settings | {"agents": agents | settings.get("agents", {})})
    )


def executable(path, code):
    path.write_text(f"#!{sys.executable}\nimport json, os, sys, time\n{code}\n")
    path.chmod(0o755)
    return path


def catalog():
    return Catalog(Store(), load_config())


async def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return value


def processes():
    """The living processes that agents of this test have left, whoever their parent is now.

    They are found by their home or their directory. By agentshell's own marks, we would miss whatever it misses.
    """
    home, found = Path(os.environ["HOME"]), []
    scratch = home if (home / "work").is_dir() else home.parent
    for process in psutil.process_iter(["environ", "name", "cwd", "cmdline"]):
        info = process.info
        is_from_here = (info["environ"] or {}).get("HOME") == str(home) or Path(info["cwd"] or "/").is_relative_to(
            scratch
        )
        is_no_agent = {"agentshell-reaper", "agentshell_tui", "agentshell_core.host"} & set(
            info["cmdline"] or []
        ) or process.pid == os.getpid()
        is_model = any(word.endswith("scripted_model.py") for word in info["cmdline"] or [])
        if is_from_here and not (is_no_agent or is_model):
            found.append(process)
    return found


def host_process(data=None):
    """The host of a data folder, or None. A zombie counts as ended, since no test reaps it."""
    lock = Path(data or os.environ["AGENTSHELL_DATA"], "host/lock")
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        process = psutil.Process(int(lock.read_text()))
        return process if "agentshell_core.host" in process.cmdline() else None
    return None


def stop_host(data):
    """A host writes its pid once it has loaded, and holds the lock until it has ended."""
    deadline = time.monotonic() + 60
    while (data / "host/lock").exists() and time.monotonic() < deadline:
        if (lock := take_lock(data)) is not None:
            os.close(lock)
            return
        if process := host_process(data):
            with contextlib.suppress(psutil.Error):
                process.terminate()
        time.sleep(0.05)
    assert not host_process(data), "the host did not end on SIGTERM"


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def png(side=64):
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header, rows = side.to_bytes(4) * 2 + bytes([8, 2, 0, 0, 0]), (b"\0" + b"\xff\0\0" * side) * side
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
