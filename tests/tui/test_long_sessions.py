"""A long session opens at its end, and whatever needs its start still gets all of it."""

import re
from contextlib import asynccontextmanager

import pytest

from agentshell_core.model.events import Rewound
from agentshell_core.model.transcript import Transcript

from ..helpers import configure
from ..host.test_outlines import SESSION, store_long_session, turn
from .harness import running, until

pytestmark = pytest.mark.usefixtures("work")


@asynccontextmanager
async def resumed(last_words="The end of turn 4."):
    async with running(options={"resume": SESSION}) as ui:
        await ui.see(last_words)
        assert ui.bench.current.transcript.outlined
        yield ui


async def test_the_top_is_the_first_prompt_with_its_text():
    store_long_session()
    async with resumed() as ui:
        await ui.app.perform("pane.top")
        await ui.see("prompt 1", "thought 1", "Step 1.0. Some words.")


async def test_scrolling_up_fetches_the_start_and_keeps_the_place():
    store_long_session()
    async with resumed() as ui:
        view = ui.panes[0].view
        view.action_page_up()
        page = view.lines
        await until(lambda: not ui.bench.current.transcript.outlined)
        view.redraw()
        assert view.lines == page


async def test_search_finds_and_unfolds_an_early_output():
    store_long_session()
    async with resumed() as ui:
        await ui.send("/find OUT 1.7!")
        await ui.see("call 1.7", "out 1.7!")


async def test_the_copied_answer_is_whole_when_an_undo_has_gone_back_to_the_start():
    events = store_long_session([*turn(1), *turn(2), *turn(3), *turn(4), Rewound([2, 3, 4])])
    async with resumed() as ui:
        await ui.send("/copy")
        await until(lambda: ui.app.clipboard)
        assert ui.app.clipboard == Transcript.of(events).response()


_LONG_ANSWER = """
for step in range(260):
    say(f'Step {step}. ' + 'Some words. ' * 150)
    tool(f'call {step}')
    if step == 50 and prompt == 'pause':
        until_file('go')
say('THE END')
"""


@pytest.mark.full
async def test_the_start_of_a_growing_transcript_is_dropped_and_comes_back_whole():
    configure({"p": _LONG_ANSWER})
    async with running("p") as ui:
        await ui.send("go")
        await ui.see("THE END")
        assert ui.bench.current.transcript.outlined
        await ui.send("/copy")
        await until(lambda: ui.app.clipboard)
        assert re.findall(r"Step (\d+)\. Some", ui.app.clipboard) == [str(step) for step in range(260)]


@pytest.mark.full
async def test_nothing_is_dropped_while_the_user_reads(home):
    configure({"p": _LONG_ANSWER})
    async with running("p") as ui:
        await ui.send("pause", wait=False)
        await ui.see("call 50")
        await ui.app.perform("pane.top")
        (home / "go").touch()
        await ui.rest()
        assert not ui.bench.current.transcript.outlined
        await ui.see("Step 0. Some words.")
