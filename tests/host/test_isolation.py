"""No one connection can end the host."""

import errno
import socket

import anyio
import pytest
from anyio.abc import SocketListener

from agentshell_core.client.local import executor
from agentshell_core.host import address, peers, protocol
from agentshell_core.host.server import accept_clients, running_host
from agentshell_core.model.commands.host import ListTasks

from .helpers import connected, data


@pytest.mark.parametrize("error", [OSError(errno.ENOTCONN, "as on macOS once the peer has closed"), KeyError("a bug")])
async def test_a_client_that_cannot_be_identified_harms_nobody_else(monkeypatch, error):
    def fail(connection):
        raise error

    path = str(address.socket_path(data()))
    listening = socket.socket(socket.AF_UNIX)
    listening.bind(path)
    listening.listen()
    async with (
        await SocketListener.from_socket(listening) as listener,
        running_host(data(), executor, socket_path=path) as host,
        anyio.create_task_group() as group,
    ):
        group.start_soon(accept_clients, listener, host, group)
        with monkeypatch.context() as failing:
            failing.setattr(peers, "_user_and_process", fail)
            async with await anyio.connect_unix(path) as unknown:
                answer = b"".join([received async for received in unknown])
        assert b"Welcome" not in answer
        async with connected() as client:
            assert client.link.welcome.protocol == protocol.PROTOCOL
            assert await client.call(ListTasks()) == []
        group.cancel_scope.cancel()
