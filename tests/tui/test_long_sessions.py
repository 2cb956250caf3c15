"""A long session opens at its end, and whatever needs its start still gets all of it."""

from contextlib import asynccontextmanager

import pytest

from agentshell_core.model.events import Rewound
from agentshell_core.model.transcript import Transcript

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
