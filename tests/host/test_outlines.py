"""A window gets a long transcript from its end, and the rest on demand. Every other client gets it whole."""

import os

import pytest

from agentshell_core.client.link import connect_to_host
from agentshell_core.client.routes import InProcessRoute
from agentshell_core.config import load_config
from agentshell_core.model.commands.live import OpenTask, ResumeSessions
from agentshell_core.model.events import Finished, Prompt, Rewound, Text, Thinking, Tool
from agentshell_core.model.options import Options
from agentshell_core.model.outlines import fill_in, outline_length, outlined_events, reduce_to_outline
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.result import Result, Workspace
from agentshell_core.model.transcript import Transcript, events_of
from agentshell_core.store.store import Store

from .helpers import data

pytestmark = pytest.mark.usefixtures("work")
SESSION = "abc123456789"


def turn(number, *, calls=60, is_plan=False):
    """Return a turn's events: thinking, answers, and calls that each have a subagent's call."""
    events = [Prompt(f"prompt {number}"), Thinking(f"thought {number}")]
    for step in range(calls):
        name = f"{number}.{step}"
        events += [
            Text(f"Step {name}. " + "Some words. " * 100),
            Tool(name, "bash", "bash", f"call {name}", "completed", input={"step": name}, output=f"out {name}!"),
            Tool(f"{name}c", "read", "read", "child", "completed", parent=name, output="x\n" * 300, diff="+y"),
        ]
    result = Result(id=SESSION, agent="demo", status="succeeded", workspace=Workspace("/"), cost=1.0, is_plan=is_plan)
    return [*events, Text(f"The end of turn {number}."), Finished(result)]


def store_long_session(events=None):
    """Store a session of some 400 kB, and return its events."""
    events = events or [*turn(1), *turn(2), *turn(3), *turn(4)]
    here = os.getcwd()
    Store().save(SessionRecord(id=SESSION, agent="demo", session_id="x", cwd=here, project=here, updated=1), events)
    return events


def outline_of(whole):
    length = outline_length(whole)
    assert length
    outline = Transcript.of(outlined_events(whole, length))
    outline.outlined = length
    return outline


def test_a_short_transcript_has_no_outline():
    assert outline_length(Transcript.of(turn(1))) == 0
    assert outline_length(Transcript()) == 0


def test_an_outline_has_the_turns_totals_undos_and_plans():
    whole = Transcript.of([*turn(1, is_plan=True), *turn(2), *turn(3), *turn(4), *turn(5), Rewound([2, 3, 4, 5])])
    outline = outline_of(whole)
    assert outline.final_text(2) == ""
    assert outline.plan() == "The end of turn 1."
    assert (outline.total("cost"), outline.standing) == (5.0, [1])
    assert outline.prompt_of(2).text == "prompt 2"
    assert outline.undo_to_take_back() == whole.undo_to_take_back()


def test_filled_in_it_equals_the_whole_also_if_an_outlined_call_has_changed_meanwhile():
    whole = Transcript.of(turn(1, calls=250)[:-1])
    outline = outline_of(whole)
    for transcript in (whole, outline):
        transcript.apply(Tool("1.0", "bash", "bash", "call", "failed", more_output=" and more"))
        transcript.apply(Tool("new", "read", "read", "late child", "completed", parent="1.0", output="late"))
    fill_in(outline, list(events_of(whole.blocks[: outline.outlined])))
    assert outline == whole


def test_a_fill_that_was_overtaken_by_a_reduction_leaves_the_outline_marked():
    whole = Transcript.of(turn(1, calls=250))
    outline = outline_of(whole)
    asked_for = list(events_of(whole.blocks[: outline.outlined]))
    for event in turn(2, calls=250):
        whole.apply(event)
        outline.apply(event)
    assert reduce_to_outline(outline)
    fill_in(outline, asked_for)
    assert outline.outlined
    fill_in(outline, list(events_of(whole.blocks[: outline.outlined])))
    assert outline == whole


@pytest.mark.parametrize("is_window", [True, False])
async def test_only_a_window_is_sent_an_outline(is_window):
    whole = Transcript.of(store_long_session())
    async with connect_to_host(InProcessRoute(data(), load_config()), takes_outlines=is_window) as client:
        task = await client.call(OpenTask(os.getcwd(), Options()))
        await client.call(ResumeSessions(task, SESSION, Options(), None))
        session = client.view.sessions[SESSION]
        assert (session.transcript.final_text(1) == "") is is_window
        assert session.transcript.final_text(4) == "The end of turn 4."
        assert (await client.whole_transcript(session)).blocks == whole.blocks
