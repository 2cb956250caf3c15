"""A full disk is named as such, and no id is given out for a task that is not stored."""

import errno
import os
import shutil
import sqlite3
from types import SimpleNamespace

import pytest

from agentshell_core.client.link import connect_to_host
from agentshell_core.client.routes import InProcessRoute
from agentshell_core.config import load_config
from agentshell_core.host import starting
from agentshell_core.model.commands.host import ListTasks, StoreTask
from agentshell_core.model.errors import AgentShellError, StoreError
from agentshell_core.store import database, task_records

from ..helpers import configure, host_process
from .helpers import data, in_state, start

pytestmark = pytest.mark.usefixtures("work")


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def host_in_this_process():
    return connect_to_host(InProcessRoute(data(), load_config()))


async def test_a_task_that_cannot_be_stored_gets_no_id_and_is_ended(monkeypatch):
    configure({"p": "until_cancelled()"})
    monkeypatch.setattr(os, "fsync", no_space)
    async with host_in_this_process() as client:
        with pytest.raises(AgentShellError, match=r"cannot be stored.*No space left on device"):
            await start(client)
        assert not client.view.tasks
        assert await client.call(ListTasks()) == []


async def test_a_record_that_could_not_be_written_is_written_once_there_is_room(home, monkeypatch):
    configure({"p": "until_file('go')"})
    async with host_in_this_process() as client:
        task = await start(client)
        with monkeypatch.context() as full:
            full.setattr(os, "fsync", no_space)
            (home / "go").touch()
            await in_state(client, task, "done")
            with pytest.raises(AgentShellError, match="No space left"):
                await client.call(StoreTask(task))
        await client.call(StoreTask(task))
        assert [record.summary.state for record in task_records.load_all(data())] == ["done"]


def test_a_host_that_cannot_start_names_the_full_disk(monkeypatch):
    monkeypatch.setattr(os, "pwrite", no_space)
    with pytest.raises(AgentShellError, match="No space left on device"):
        starting.connect(data(), may_start=True)
    assert not host_process()


def test_the_databases_io_error_is_named_as_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    with pytest.raises(StoreError, match="the disk is full"), database.transaction(tmp_path / "sessions.db"):
        raise sqlite3.OperationalError("disk I/O error")
