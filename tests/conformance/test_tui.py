import pytest

from agentshell_tui.render.status import status_of

from ..helpers import processes, until
from ..lab import AGENTS, calls
from ..tui.harness import running


async def test_seven_panes_stream_follow_up_ask_and_stop(lab):
    lab.script(touch=[{"any": [calls.bash(agent, "touch made") for agent in AGENTS]}])
    async with running(*AGENTS, size=(240, 70), shared=True) as ui:
        await ui.send("[[hello]]")
        await ui.see_times("Hello from the scripted model.", 7)
        await ui.see_times("100 in, 20 out", 7)
        await ui.send("[[touch]]", wait=False)
        await until(lambda: all(pane.request.asked for pane in ui.panes))
        assert not (lab.work / "made").exists()
        for _ in AGENTS:
            await ui.press("ctrl+y", "y")
        await ui.rest()
        for session in ui.bench.sessions:
            tools = session.transcript.tools()
            assert [tool.status for tool in tools] == ["completed"], (session, tools)
        await ui.see_times("✓ bash touch made", 7)
        await ui.send("[[slow]]", wait=False)
        await until(
            lambda: ui.screen.count("one two") >= 7 and all("two" in s.transcript.response() for s in ui.bench.sessions)
        )
        await ui.press("escape", "escape")
        await ui.rest()
        assert [status_of(session).span[0] for session in ui.bench.sessions] == ["■ stopped"] * 7
    assert not processes()


@pytest.mark.thorough
async def test_a_deny_that_is_added_during_a_turn_holds_in_it(lab):
    (lab.work / "secret.txt").write_text("s3cret")
    steps = [[calls.bash(agent, "touch made"), calls.read(agent, "secret.txt")] for agent in AGENTS]
    lab.script(work=[{"any": list(each)} for each in zip(*steps, strict=True)])
    async with running(*AGENTS, size=(240, 70), shared=True) as ui:
        await ui.send("[[work]]", wait=False)
        await until(lambda: all(pane.request.asked for pane in ui.panes))
        await ui.run("/rules")
        await ui.press("plus", *"read:secret.txt", "enter")
        await ui.see("─ deny read:secret.txt")
        await ui.press("escape", "ctrl+y", "Y")
        await ui.rest()
        assert [each.transcript.tools()[-1].rule for each in ui.bench.sessions] == ["deny read:secret.txt"] * 7
    assert "s3cret" not in lab.heard()


async def test_codex_loses_a_tool_only_with_its_next_turn(lab):
    async with running("codex", options={"access": "inspect"}) as ui:
        await ui.send("[[slow]]", wait=False)
        await ui.see("one two")
        await ui.run("/rules")
        await ui.press("plus", *"tool:view_image", "enter")
        await ui.see("⧗ Holds next turn on codex")
