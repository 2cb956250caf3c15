from agentshell_tui.render.status import status_of

from ..helpers import processes, until
from ..lab import AGENTS, calls
from ..tui.harness import running


async def test_seven_panes_stream_follow_up_ask_and_stop(lab):
    lab.script(touch=[{"any": [calls.bash(agent, "touch made") for agent in AGENTS]}])
    async with running(*AGENTS, size=(240, 70), shared=True) as ui:
        await ui.send("[[hello]]")
        assert ui.screen.count("Hello from the scripted model.") == ui.screen.count("↑100 ↓20") == 7
        await ui.send("[[touch]]", wait=False)
        await until(lambda: all(pane.request.asked for pane in ui.panes))
        assert not (lab.work / "made").exists()
        for _ in AGENTS:
            await ui.press("ctrl+y", "y")
        await ui.rest()
        assert ui.screen.count("✓ bash touch made") == 7
        await ui.send("[[slow]]", wait=False)
        await until(
            lambda: ui.screen.count("one two") >= 7 and all("two" in s.transcript.response() for s in ui.bench.sessions)
        )
        await ui.press("escape")
        await ui.rest()
        assert [status_of(session).span[0] for session in ui.bench.sessions] == ["■ stopped"] * 7
    assert not processes()
