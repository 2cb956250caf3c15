"""Who gets into the host, and what one client can do to the others."""

import contextlib
import hashlib
import json
import os
import re
import socket
import stat

import msgspec
import pytest

from agentshell_core.client.host_control import describe_host
from agentshell_core.client.routes import LocalRoute
from agentshell_core.host import peers, protocol
from agentshell_core.model.commands.host import ListTasks, Watch
from agentshell_core.model.commands.live import OpenTask

from ..helpers import AGENTSHELL, configure, files, host_process, until
from .helpers import connected, data, in_state, raw_client, result_of, start, state_of

pytestmark = pytest.mark.usefixtures("work")


async def test_each_task_has_its_own_clients_environment_and_folder_and_none_is_stored(home, tmp_path, monkeypatch):
    configure({"p": 'say(f\'{len(os.environ.get("FIRSTS", ""))} {len(os.environ["OWN"])} {Path.cwd().name}\')'})
    monkeypatch.setenv("FIRSTS", "walrus")
    monkeypatch.setenv("OWN", "pelican")
    async with connected() as first:
        monkeypatch.delenv("FIRSTS")
        monkeypatch.setenv("OWN", "kingfisher")
        async with connected() as second:
            assert (await result_of(first, await start(first))).response == "6 7 my prøject"
            monkeypatch.chdir(home)
            assert (await result_of(second, await start(second))).response == "0 10 home"
        host = host_process()
        assert not {"FIRSTS", "OWN"} & host.environ().keys() and not host.net_connections("inet")
        assert stat.S_IMODE(os.stat(os.path.dirname(first.link.welcome.socket)).st_mode) == 0o700
    stored = b"".join(files(tmp_path).values())
    assert not [value for value in (b"walrus", b"pelican", b"kingfisher") if value in stored]


def test_another_user_is_a_stranger(monkeypatch):
    near, far = socket.socketpair()
    with near, far:
        assert peers.identify(near) == "user"
        another = os.getuid() + 1
        monkeypatch.setattr(os, "getuid", lambda: another)
        assert peers.identify(near) == "stranger"


@pytest.mark.full
async def test_an_agent_can_list_tasks_but_neither_answer_nor_start_one():
    calling = f"""
bare = {{name: os.environ[name] for name in ('HOME', 'PATH', 'AGENTSHELL_CONFIG', 'AGENTSHELL_DATA')}}
for words in (['ps'], ['answer', prompt, 'allow'], ['run', '--detach', '-a', 'asking', '--access', 'full', 'go']):
    done = subprocess.run([*{AGENTSHELL}, *words, '--json'], env=bare, stdin=subprocess.DEVNULL, capture_output=True)
    say(done.stdout.decode().replace('\\n', '') + '\\n')
"""
    configure({"asking": "may(command='make it')", "p": calling})
    async with connected() as client:
        asking = await start(client, "asking", access="ask")
        await in_state(client, asking, "waiting")
        response = (await result_of(client, await start(client, prompt=asking))).response
        listed, *refused = map(json.loads, response.splitlines())
        assert len(listed["data"]["tasks"]) == 2
        assert ["a program that agentshell started" in each["error"]["message"] for each in refused] == [True, True]
        assert state_of(client, asking) == "waiting" and len(client.view.summaries) == 2


async def test_a_bad_message_gets_an_error_and_harms_nobody_else(home):
    configure({"p": "until_file('go'); say('unharmed')"})
    too_long = b"x" * (protocol.MAX_REQUEST_BYTES + 2**20)
    async with connected() as client:
        task = await start(client)
        for message in (b"not json\n", b"\xff\n", b'{"type":"Call"}\n', b"[" * 100_000 + b"\n", too_long):
            with raw_client() as raw:
                raw.greet()
                with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                    raw.connection.sendall(message)
                assert ("limit of 64 MiB" if message is too_long else "cannot be read") in raw.next("Goodbye")[
                    "message"
                ]
        with raw_client() as raw:
            raw.greet()
            for command in ({"type": "Unheard"}, {"type": "Watch", "task": 3}, Watch("gone"), OpenTask("a\0b")):
                assert raw.call(command)["failure"]["kind"] == "usage"
            assert len(raw.call(ListTasks())["reply"]) == 1
        (home / "go").touch()
        assert (await result_of(client, task)).response == "unharmed"


async def test_a_client_that_never_reads_holds_up_nobody_and_later_gets_it_all(home):
    configure({"p": "until_file('go'); [say('x' * 99_999 + '\\n') for _ in range(30)]; say('THEEND')"})
    async with connected() as client:
        task = await start(client)
        with raw_client() as stuck:
            stuck.greet()
            stuck.call(Watch(task))
            (home / "go").touch()
            assert len((await result_of(client, task)).response) == 3_000_006
            await until(lambda: "THEEND" in json.dumps(stuck.next("Batch")))


async def test_a_client_of_another_version_leaves_a_busy_host_alone_and_replaces_an_idle_one(home, monkeypatch):
    configure({"p": "until_file('go'); say('done')"})
    async with connected() as client:
        task, old = await start(client), host_process()
        with raw_client() as newer:
            newer.greet(protocol.PROTOCOL + 1)
            assert f"process {old.pid}" in newer.next("Goodbye")["message"]
        with monkeypatch.context() as upgraded:
            upgraded.setattr(protocol, "PROTOCOL", protocol.PROTOCOL + 1)
            with pytest.raises(protocol.HostOfOtherVersion, match=rf"process {old.pid}\b.*is still in use"):
                async with connected():
                    pass
            assert (await describe_host(LocalRoute(data()))).pid == old.pid
        (home / "go").touch()
        assert (await result_of(client, task)).status == "succeeded"

    def retires():
        with raw_client() as newer:
            newer.greet(protocol.PROTOCOL + 1)
            return newer.next("Welcome", "Goodbye").get("cause") == "retiring"

    await until(retires)
    async with connected() as client:
        assert client.link.welcome.pid != old.pid and state_of(client, task) == "done"


def test_the_protocols_number_changes_with_what_is_sent():
    """If this fails, raise PROTOCOL, unless that number was never released, and put the new digest here."""
    replies = [command.reply_type() for command in protocol.COMMANDS]
    types = msgspec.inspect.multi_type_info([protocol.ToHost, protocol.ToClient, *protocol.COMMANDS, *replies])
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", repr(types)).encode()).hexdigest()[:12]
    assert (protocol.PROTOCOL, digest) == (2, "f631bf16bb83")
