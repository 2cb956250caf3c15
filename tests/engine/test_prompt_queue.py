"""A session's one queue of whole messages, which also holds its steers."""

from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.structs import replace

from agentshell_core.client.client import connect
from agentshell_core.config import load_config
from agentshell_core.engine.session.prompt_queue import PromptQueue
from agentshell_core.engine.task import Task
from agentshell_core.model.commands.live import AddSession, OpenTask, Send, Stop, Withdraw
from agentshell_core.model.events import Prompt, Steered
from agentshell_core.model.images import image_of
from agentshell_core.model.message import Message, QueuedPrompt

from ..helpers import configure, png

pytestmark = pytest.mark.usefixtures("work")


def with_image(text, size=4):
    return Message(text, (image_of("/shots/a.png", png(size)),), ("/shots/a.png",))


def prompts_heard(session):
    return [block.text for block in session.transcript.blocks if isinstance(block, Prompt)]


@asynccontextmanager
async def open_sessions(*agents):
    with anyio.fail_after(30):
        async with connect(load_config()) as client:
            task = await client.call(OpenTask(".", attended=True))
            sessions = []
            for agent in agents:
                session_id = await client.call(AddSession(task, agent))
                sessions.append(client.view.sessions[session_id])
            yield client, sessions


@pytest.fixture
def left_over(monkeypatch):
    """Open every session with these unsent messages, as a host does that opens a task again."""
    messages = (Message("first"), Message("second"))
    add = Task.add

    async def add_with_unsent(task, setup, *arguments, **keywords):
        return await add(task, replace(setup, unsent=messages), *arguments, **keywords)

    monkeypatch.setattr(Task, "add", add_with_unsent)
    configure({"p": "say(prompt)"})
    return messages


def test_steers_stand_before_prompts_until_they_are_taken():
    queue = PromptQueue()
    small = with_image("look", 4)
    large = with_image("look", 8)
    queue.add_prompt(Message("later"), is_shared=False)
    queue.add_steer(small)
    queue.add_steer(large)
    assert queue.user_messages == [small, large, Message("later")]
    assert queue.last_prompt == Message("later")

    queue.remove_taken_steer(Steered("look", [large.images[0].note]))
    assert queue.summary() == (QueuedPrompt("look", ("/shots/a.png",), is_steer=True), QueuedPrompt("later"))

    queue.turn_steers_into_prompts()
    assert queue.take_prompts() == [small, Message("later")]


def test_a_retry_never_goes_back_to_the_user():
    queue = PromptQueue()
    queue.add_retry(Message("The check failed."))
    assert queue.user_messages == []
    assert queue.last_prompt is None
    assert queue.take_prompts() == []
    assert queue.first is None


async def test_prompts_come_back_whole_and_as_often_as_they_were_queued():
    configure({"p": "say('working'); until_cancelled()"})
    async with open_sessions("p", "p") as (client, sessions):
        ids = [session.id for session in sessions]
        await client.call(Send(ids, Message("long")))
        await client.until(lambda: all(session.transcript.response() for session in sessions))
        for message in (Message("again"), with_image("one"), Message("again"), with_image("two")):
            await client.call(Send(ids, message))
        assert await client.call(Withdraw(ids)) == with_image("two")
        assert await client.call(Stop(ids)) == [Message("again"), with_image("one"), Message("again")]


async def test_unsent_messages_wait_and_then_go_before_the_next_prompt(left_over):
    async with open_sessions("p") as (client, [session]):
        assert not session.is_busy
        assert session.state.queue == (QueuedPrompt("first"), QueuedPrompt("second"))
        await client.call(Send([session.id], Message("Go on")))
        await client.until(lambda: not session.is_busy)
        assert prompts_heard(session) == ["first", "second", "Go on"]


async def test_unsent_messages_come_back_with_stop(left_over):
    async with open_sessions("p") as (client, [session]):
        assert await client.call(Stop([session.id])) == list(left_over)
        await client.call(Send([session.id], Message("Go on")))
        await client.until(lambda: not session.is_busy)
        assert prompts_heard(session) == ["Go on"]
