"""An id means the same to the host's commands as to all others."""

import pytest

from agentshell_core.client.detaching import wait_for
from agentshell_core.client.task_control import stop_task
from agentshell_core.engine.references import resolve
from agentshell_core.model.commands.host import FindTask
from agentshell_core.model.errors import UsageError
from agentshell_core.model.record import SessionRecord
from agentshell_core.store.store import Store

from ..helpers import catalog, cli_json, configure
from .helpers import connected, result_of, start, start_compare

pytestmark = pytest.mark.usefixtures("work")


async def test_the_host_takes_the_same_spellings_and_refuses_the_same_prefixes():
    configure({"p": "say('done')"})
    async with connected() as client:
        task = await start(client)
        id_from_the_cli = (await result_of(client, task)).session_id
        namesake = f"{task[:6]}zzzzzz"
        Store().save(SessionRecord(id=namesake, agent="p", cwd="/", project="/", updated=0))

        for spelling in (task[:7], f" {task.upper()}\n", id_from_the_cli):
            assert resolve(catalog(), spelling).session == task
            assert (await client.call(FindTask(spelling))).task == task

        with pytest.raises(UsageError, match=f"fits several ids: {task}.*{namesake}"):
            resolve(catalog(), task[:6])
        with pytest.raises(UsageError, match=f"fits several ids: {task}.*{namesake}"):
            await stop_task(client, task[:6])
        with pytest.raises(UsageError, match="No task of the host"):
            await wait_for(client, namesake)


async def test_the_id_that_a_detached_resume_prints_names_its_session():
    configure({"p": "say(prompt)"})
    session = cli_json("run", "-a", "p", "first")["id"]
    task = cli_json("run", "--detach", "--resume", session, "second")["id"]
    assert cli_json("wait", task)["response"] == "second"
    assert resolve(catalog(), task[:6]).session == session
    assert cli_json("run", "--resume", task, "third")["id"] == session


@pytest.mark.full
async def test_a_command_for_one_session_lists_those_of_a_comparison(repo):
    configure({"p": "say('done')", "q": "say('done')"})
    async with connected() as client:
        task = await start_compare(client, ["p", "q"], "go")
        await wait_for(client, task)
    with pytest.raises(UsageError, match=r"is a comparison.*\(p\), .*\(q\)"):
        catalog().get(task[:6])
