"""A host that does not answer is named, and can be ended. Time spent suspended is held against nobody."""

import asyncio
import errno
import json
import subprocess
import sys

import psutil
import pytest

from agentshell_core.client import detaching
from agentshell_core.client.host_control import stop_host
from agentshell_core.client.link import LinkLost
from agentshell_core.client.routes import LocalRoute
from agentshell_core.host import address, liveness, starting
from agentshell_core.model.commands.host import ListTasks
from agentshell_core.model.errors import AgentShellError

from ..helpers import AGENTSHELL, cli_json, configure, host_process, processes, until
from .helpers import connected, data, result_of, start

pytestmark = pytest.mark.usefixtures("work")
# It holds the lock and the socket as a host does, but never reads, and ignores SIGTERM.
DEADLOCKED_HOST = """
import os, signal, socket, sys
from pathlib import Path
from agentshell_core.host import address
data = Path(os.environ["AGENTSHELL_DATA"])
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.write(address.take_lock(data), b"%d\\n" % os.getpid())
listener = socket.socket(socket.AF_UNIX)
listener.bind(str(address.socket_path(data)))
listener.listen()
print("up", flush=True)
sys.stdin.read()
"""


async def error_of(*words):
    """Run a command beside others, and return the message with which it fails."""
    process = await asyncio.create_subprocess_exec(*AGENTSHELL, *words, "--json", stdout=subprocess.PIPE)
    printed, _ = await process.communicate()
    return json.loads(printed)["error"]["message"]


async def start_and_freeze(client):
    """Start a task that never ends, suspend the host, and return the task's id and the host's process."""
    configure({"p": "say('begun'); until_cancelled()"})
    task = await start(client)
    await until(lambda: client.view.tasks[task].sessions[0].transcript.response())
    host = host_process()
    host.suspend()
    return task, host


@pytest.mark.full
async def test_a_frozen_host_is_named_to_every_client_and_host_stop_ends_it():
    async with connected() as client:
        task, host = await start_and_freeze(client)
        named = rf"The host \(process {host.pid}\) does not answer"
        try:
            with pytest.raises(LinkLost, match=named):
                async with asyncio.TaskGroup() as group:
                    new_client = group.create_task(error_of("wait", task, "--timeout", "3"))
                    call = asyncio.ensure_future(client.call(ListTasks()))
                await call
            assert f"process {host.pid}" in new_client.result()
            assert f"process {host.pid}" in client.view.link_problem  # This is what the UI shows.
        except BaseException:
            host.resume()
            raise
    assert cli_json("host", "stop") == {"stopped": True, "interrupted": [task]}
    assert not host_process()
    assert not processes()
    assert [each["state"] for each in cli_json("ps")["tasks"]] == ["interrupted"]


@pytest.mark.thorough
async def test_every_command_names_a_frozen_host_also_through_a_relay():
    async with connected() as client:
        task, host = await start_and_freeze(client)
    configure({"p": "say('x')"}, hosts={"box": {"command": [*AGENTSHELL, "host", "--stdio"]}})
    commands = [
        ["ps"],
        ["ps", "--host", "box"],
        ["host", "status"],
        ["send", task, "more"],
        ["stop", task],
        ["answer", task, "allow"],
        ["run", "--detach", "-a", "p", "go"],
    ]
    try:
        for message in await asyncio.gather(*(error_of(*words) for words in commands)):
            assert f"(process {host.pid}) does not answer" in message
    finally:
        host.resume()


@pytest.mark.thorough
async def test_a_deadlocked_host_that_ignores_sigterm_is_killed():
    command = [sys.executable, "-c", DEADLOCKED_HOST, "agentshell_core.host"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"up\n"
        assert await stop_host(LocalRoute(data()), data()) == []
        assert host.wait() == -9


def test_a_process_that_has_only_inherited_a_hosts_pid_is_left_alone(monkeypatch):
    monkeypatch.setattr(liveness, "_SECONDS_TO_NOTICE_A_SIGNAL", 0)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        with open(address.take_lock(data()), "w") as lock:
            print(other.pid, file=lock, flush=True)
            with pytest.raises(AgentShellError, match="cannot be ended"):
                liveness.end_by_signal(data())
        other.communicate(b"\n")
        assert other.returncode == 0


@pytest.mark.parametrize(
    ("status", "seconds"), [(psutil.STATUS_STOPPED, 3), (psutil.STATUS_SLEEPING, 6), (psutil.STATUS_RUNNING, 30)]
)
def test_a_busy_host_gets_longer_than_a_frozen_one(monkeypatch, status, seconds):
    monkeypatch.setattr(liveness, "_status_of", lambda pid: status)
    assert not liveness.is_silent_too_long(1, seconds - 1)
    assert liveness.is_silent_too_long(1, seconds)


async def test_the_timeout_of_wait_goes_by_the_time_awake(home, monkeypatch):
    configure({"p": "until_file('go'); say('done')"})
    async with connected() as client:
        task = await start(client)
        monkeypatch.setattr(detaching.awake, "now", lambda: 0.0)  # As if all the time were spent suspended.
        waiting = asyncio.ensure_future(detaching.wait_for(client, task, 0.01))
        await until(lambda: client.view.tasks[task].sessions[0].state.phase == "running")
        (home / "go").touch()
        assert (await waiting).state == "done"
        assert (await result_of(client, task)).response == "done"


def test_a_folder_that_cannot_be_written_has_no_host_to_find(monkeypatch, tmp_path):
    def refuse(_):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(address, "take_lock", refuse)
    assert starting.connect(tmp_path, may_start=False) is None
    with pytest.raises(address.NoPlaceForHost, match="Cannot start a host"):
        starting.connect(tmp_path, may_start=True)
