"""A prompt that no agent has got is sent on resume, or is shown."""

import asyncio

import pytest
from msgspec.structs import replace

from agentshell_core.client.task_control import send_follow_up, stop_task, watch_in_window
from agentshell_core.model.commands.host import ListTasks, Release, StopHost
from agentshell_core.model.errors import UsageError
from agentshell_core.model.images import image_of
from agentshell_core.model.message import Message
from agentshell_core.store import task_records

from ..helpers import catalog, cli, cli_json, configure, host_process, png, until
from .helpers import connected, data, in_state, result_of, start

pytestmark = pytest.mark.usefixtures("work")
BLOCKING = "say('begun'); until_cancelled()"


async def stop_host_with_a_queued_task(prompt):
    """Return the id of a detached task that had not begun when its host was stopped."""
    configure({"blocking": BLOCKING, "p": "open('heard', 'a').write(prompt + '|')"}, limits={"agents": 1})
    async with connected() as client:
        blocker = await start(client, "blocking")
        await until(lambda: client.view.tasks[blocker].sessions[0].transcript.response())
        task = await start(client, prompt=prompt)
        await in_state(client, task, "queued")
        await client.call(StopHost())
    return task


async def test_a_queued_prompt_is_shown_after_the_hosts_stop_and_is_sent_on_resume(work):
    task = await stop_host_with_a_queued_task("Fix the parser")
    assert f"{task} has not sent: Fix the parser" in cli("ps").stdout
    assert "Fix the parser" in cli_json("wait", task, code=1)["error"]["message"]
    async with connected() as client:
        await send_follow_up(client, task, Message("Go on"))
        assert (await result_of(client, task)).status == "succeeded"
        assert client.view.summaries[task].unsent == ()
    assert (work / "heard").read_text() == "Fix the parser|Go on|"


def stored_queues():
    """Return the texts of the prompts that the task records on disk would send first."""
    members = [member for record in task_records.load_all(data()) for member in record.members]
    return [message.text for member in members for message in member.queue]


@pytest.mark.parametrize("ending", ["stop", pytest.param("kill", marks=pytest.mark.full)])
async def test_a_prompt_whose_agent_was_still_starting_is_sent_on_resume(work, home, monkeypatch, ending):
    monkeypatch.setenv("PUPPET_AT_START", "write('starting', ''); until_file('started')")
    configure({"p": "open('heard', 'a').write(prompt.splitlines()[-1] + '|')"})
    async with connected() as client:
        task = await start(client, prompt="Fix the parser")
        await until((work / "starting").exists)
        if ending == "stop":
            await client.call(StopHost())
        else:
            host_process().kill()
    await until(lambda: not host_process())
    assert f"{task} has not sent: Fix the parser" in cli("ps").stdout

    (home / "started").touch()
    async with connected() as client:
        await send_follow_up(client, task, Message("Go on"))
        assert (await result_of(client, task)).status == "succeeded"
    assert (work / "heard").read_text() == "Fix the parser|Go on|"


async def test_a_prompt_leaves_the_stored_queue_when_a_silent_agent_gets_it(work):
    configure({"p": "write('heard', prompt); until_cancelled()"})
    async with connected() as client:
        task = await start(client, prompt="Fix the parser")
        await until((work / "heard").exists)
        await until(lambda: stored_queues() == [])
        assert await stop_task(client, task) == []


async def test_stop_prints_and_drops_the_prompts_of_an_interrupted_task(work):
    task = await stop_host_with_a_queued_task("Fix the parser")
    assert cli_json("stop", task) == {"unsent": ["Fix the parser"]}
    async with connected() as client:
        assert await stop_task(client, task) == []
        await send_follow_up(client, task, Message("Something else"))
        await result_of(client, task)
    assert (work / "heard").read_text() == "Something else|"


async def test_a_prompt_behind_a_failed_turn_is_kept_for_the_user_although_a_script_watches(home):
    configure({"p": "until_file('go'); os._exit(3)"})
    async with connected() as client:
        task = await start(client)
        await send_follow_up(client, task, Message("commit"))
        (home / "go").touch()
        assert (await result_of(client, task)).status == "failed"
        assert "commit" in cli("wait", task).stderr
        assert [each.unsent for each in await client.call(ListTasks())] == [("commit",)]
        assert await watch_in_window(client, task) == [Message("commit")]
        assert client.view.summaries[task].unsent == ()


async def test_a_stored_prompt_keeps_its_image():
    await stop_host_with_a_queued_task("Look")
    record = next(each for each in task_records.load_all(data()) if each.summary.title == "Look")
    message = Message("Look", (image_of("/a.png", png()),), ("/a.png",))
    task_records.save(data(), replace(record, returned=(message,)))
    async with connected() as client:
        assert await stop_task(client, record.id) == [message, Message("Look")]


@pytest.mark.full
async def test_send_refuses_a_session_that_another_run_has_resumed(home):
    configure({"p": "say('up'); prompt == 'elsewhere' and until_file('go')"})
    async with connected() as client:
        task = await start(client)
        await result_of(client, task)
        await client.call(Release(task))
        elsewhere = asyncio.create_task(asyncio.to_thread(cli_json, "run", "--resume", task, "elsewhere"))
        try:
            await until(lambda: catalog().get(task).status == "running")
            with pytest.raises(UsageError, match="in use by another run"):
                await send_follow_up(client, task, Message("Too early"))
            assert "Another process" in (await result_of(client, task)).reason
        finally:
            (home / "go").touch()
            await elsewhere
        await send_follow_up(client, task, Message("Now"))
        assert (await result_of(client, task)).status == "succeeded"
