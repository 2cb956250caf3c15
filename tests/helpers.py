import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import tomli_w

from agentshell_core.config import load_config
from agentshell_core.sessions.catalog import Catalog
from agentshell_core.sessions.opening import open_session
from agentshell_core.sessions.store import Store

ROOT = Path(__file__).parents[1]
RECORDINGS = ROOT / "tests/fixtures/recordings"
PUPPET = str(ROOT / "tests/agents/puppet.py")
DETACH = "subprocess.Popen(['sh', '-c', 'sleep 300 &'], start_new_session=True).wait()"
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


def session_of(spec, cwd=".", **options):
    """An interactive session that keeps its events in `.seen`."""
    session = open_session(catalog(), spec, cwd, options, "ask")
    session.interactive, session.seen = True, []
    session.on_event = session.seen.append
    return session


async def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
    return value


def processes(home=None):
    """The living agent processes that this test has caused, whoever their parent is now."""
    found = []
    for process in psutil.process_iter(["environ", "name"]):
        env = process.info["environ"] or {}
        if env.get("HOME") == str(home or os.environ["HOME"]) and any("AGENTSHELL_TREE" in name for name in env):
            found.append(process)
    return found


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
