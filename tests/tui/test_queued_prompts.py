"""Prompts that wait in a pane's queue, and how they come back to the user."""

import asyncio
import sys
import threading

import pytest

from agentshell_core.client import local
from agentshell_core.client.local import read_message
from agentshell_core.model.events import Prompt
from agentshell_core.model.images import ImageNote
from agentshell_core.model.message import Message, QueuedPrompt
from agentshell_tui.drafts import with_prompts_in_front
from agentshell_tui.image_marks import as_typed, split_images, with_stored_images

from ..helpers import PUPPET, block_until, cli_json, configure, png
from .harness import running, until

NEVER_DONE = "say('working'); until_cancelled()"


@pytest.fixture
def shot(work):
    path = work / "my shot.png"
    path.write_bytes(png())
    return path


async def start_long_turn(ui):
    await ui.send("long", wait=False)
    await until(ui.bench.sessions[0].transcript.response)


async def queue(ui, text):
    """Enter a prompt for a busy pane, and wait until it is in the queue."""
    state_before = ui.bench.sessions[0].state
    ui.prompt.value = text
    await ui.press("enter")
    await until(lambda: len(ui.bench.sessions[0].state.queue) > len(state_before.queue))


@pytest.mark.full
async def test_a_queued_prompt_comes_back_with_its_image(shot):
    configure({"p": NEVER_DONE})
    typed = f"What is in [image: {shot}]?"
    async with running("p") as ui:
        await start_long_turn(ui)
        await queue(ui, typed)
        await ui.press("up")
        await until(lambda: ui.prompt.value)
        assert ui.prompt.value == typed

        await queue(ui, typed)
        await ui.press("escape", "escape")
        await ui.see("■ stopped")
        assert ui.prompt.value == typed


async def test_a_queued_prompt_comes_back_though_the_draft_holds_its_letters(work):
    configure({"p": NEVER_DONE})
    async with running("p") as ui:
        await start_long_turn(ui)
        await queue(ui, "commit")
        ui.prompt.value = "why uncommitted"
        await ui.press("escape", "escape")
        await ui.see("■ stopped")
        assert ui.prompt.value == "commit\n\nwhy uncommitted"


@pytest.mark.full
async def test_a_pending_steer_and_a_queued_prompt_both_show_and_both_come_back(work):
    # An agent of the demo's protocol takes a steer when its answer has ended, which this one's never does.
    configure(agents={"p": {"protocol": "demo", "command": [sys.executable, PUPPET, NEVER_DONE]}})
    async with running("p") as ui:
        await start_long_turn(ui)
        await queue(ui, "afterwards")
        ui.prompt.value = "right now"
        await ui.run("/steer")
        await ui.see("not taken yet: right now", "queued (Up edits): afterwards")
        await ui.press("escape", "escape")
        await until(lambda: ui.prompt.value == "right now\n\nafterwards")


@pytest.mark.full
async def test_an_undone_prompt_comes_back_with_its_image(shot):
    async with running("demo", options={"access": "inspect"}) as ui:
        ui.prompt.value = f"Look at [image: {shot}]"
        await ui.press("enter")
        await ui.see("✓ done")
        shot.unlink()
        await ui.run("/undo")
        await ui.see("Take turn 1")
        await ui.press("enter")
        await until(lambda: ui.prompt.value)
        message = read_message(*split_images(ui.prompt.value))
        assert [image.data for image in message.images] == [png()]


@pytest.mark.parametrize(
    "typed",
    [
        "No image, and a mere [image: a.png]",
        "[image: /one/a.png] is not [image: /two/a.png].",
        "[image: /one/a.png], and again [image: /one/a.png]",
    ],
)
def test_a_prompt_is_typed_again_as_it_was(typed):
    text, paths = split_images(typed)
    assert as_typed(QueuedPrompt(text, tuple(paths))) == typed


def test_an_image_from_the_command_line_gets_a_mark(shot):
    message = read_message("Look", [shot], files=["/notes.txt"])
    assert as_typed(message) == f"Look [image: {shot}]"
    assert as_typed(Message("Plain")) == "Plain"


def test_a_past_image_without_a_copy_is_named(tmp_path):
    prompt = Prompt("See [image: a.png]", images=[ImageNote("a.png", "0123.png", 4)])
    assert with_stored_images(prompt, tmp_path) == ("See [image: a.png]", ["a.png"])


@pytest.mark.parametrize(
    ("draft", "prompts", "expected"),
    [
        ("", ["a", "b"], "a\n\nb"),
        ("commit it", ["commit"], "commit\n\ncommit it"),
        ("do not\ncommit", ["commit"], "commit\n\ndo not\ncommit"),
        ("commit\n\nwhy", ["commit"], "commit\n\nwhy"),
        ("", ["again", "again"], "again\n\nagain"),
    ],
)
def test_only_a_prompt_that_stands_by_itself_in_the_draft_is_left_out(draft, prompts, expected):
    assert with_prompts_in_front(draft, prompts) == expected


@pytest.mark.full
async def test_a_prompt_that_is_slow_to_prepare_is_not_overtaken(monkeypatch):
    configure({"p": "say('heard ' + prompt)"})
    read_message = local.read_message
    second_was_entered = threading.Event()

    def read_the_first_slowly(text, images):
        if text == "first":
            second_was_entered.wait()
        return read_message(text, images)

    monkeypatch.setattr(local, "read_message", read_the_first_slowly)
    async with running("p") as ui:
        await ui.send("first", wait=False)
        await ui.send("second", wait=False)
        second_was_entered.set()
        await ui.see("heard first", "heard second")
        assert ui.where("heard first")[1] < ui.where("heard second")[1]


@pytest.mark.full
async def test_stopping_and_quitting_keeps_a_queued_prompt_in_front_of_the_draft():
    configure({"p": NEVER_DONE})
    async with running("p", in_process=False) as ui:
        await start_long_turn(ui)
        await queue(ui, "precious")
        ui.prompt.value = "half typed"
        await ui.press("ctrl+q")
        await ui.see("Stop it and quit")
        await ui.click("Stop it and quit")
        await until(lambda: ui.app.user_has_quit)
    async with running("p", in_process=False) as ui:
        assert ui.prompt.value == "precious\n\nhalf typed"


@pytest.mark.full
async def test_quitting_does_not_say_that_an_agent_runs_once_its_host_was_stopped():
    configure({"p": NEVER_DONE})
    async with running("p", in_process=False) as ui:
        await start_long_turn(ui)
        await asyncio.to_thread(cli_json, "host", "stop")
        await ui.see("The host was stopped")
        await ui.press("ctrl+q")
        await until(lambda: ui.app.user_has_quit)


@pytest.mark.full
@pytest.mark.parametrize("command", ["/close", "/restart"])
async def test_ending_a_pane_gives_its_queued_prompt_back(command):
    configure({"p": NEVER_DONE})
    async with running("p") as ui:
        await start_long_turn(ui)
        await queue(ui, "precious")
        await ui.send(command, wait=False)
        await ui.see("It is still running")
        await ui.press("enter")
        await until(lambda: ui.prompt.value == "precious")


@pytest.mark.full
async def test_a_resume_that_is_refused_keeps_the_first_prompt():
    configure({"p": NEVER_DONE})
    session = cli_json("run", "--detach", "-a", "p", "go")["id"]
    block_until(lambda: cli_json("sessions", "list")["sessions"])
    async with running(options={"resume": session, "deny": ("mcp",)}, prompt="precious", in_process=False) as ui:
        await until(lambda: ui.prompt.value == "precious")
        assert not ui.bench.sessions
