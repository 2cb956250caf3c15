import pytest
from textual import events

from agentshell_core.model.message import QueuedPrompt
from agentshell_core.policy.grants import saved_grants

from ..helpers import configure, executable, processes
from .harness import running, until

pytestmark = pytest.mark.usefixtures("work")
INSPECT = {"access": "inspect"}
HOSTILE = "[bold]x[/] [@click=app.quit]y \x1b]0;title\x07\x1b[2J"


@pytest.mark.full
async def test_one_prompt_streams_into_every_pane_and_a_crash_harms_no_other():
    agents = {
        "a": "say('from a'); until_file('go'); usage = {'inputTokens': 1500, 'outputTokens': 20}",
        "b": "say('from b'); sys.exit('boom')",
    }
    configure(agents)
    async with running("a", "b", "claude", options=INSPECT) as ui:
        await ui.press(*"hi", "ctrl+j", "x", "enter")
        await ui.see("from a", "● running", "from b", "boom", "not installed")
        assert ui.panes[0].session.transcript.blocks[0].text == "hi\nx"
        (ui.app.startup.data.parent / "go").touch()
        await ui.see("✓ done", "1.5k in, 20 out")
    assert not processes()


@pytest.mark.full
async def test_targets():
    async with running("demo", "demo:hasty", options=INSPECT) as ui:
        await ui.see("To all 2 panes")
        await ui.press("ctrl+t", "ctrl+t")
        await ui.see("To 2 demo:hasty")
        await ui.send("only two")
        await ui.send("/to 1")
        await ui.send("/unknown command")
        await ui.click("Send it anyway")
        await ui.see("lists no command /unknown")
        await ui.rest()
        for typed, sent in (("// a comment", "// a comment"), ("//help", "/help"), ("!!x", "!x")):
            await ui.send(typed)
            assert ui.bench.sessions[0].transcript.response().endswith(f"\n{sent}")
        assert [pane.session.transcript.blocks[0].text for pane in ui.panes] == ["/unknown command", "only two"]


@pytest.mark.full
async def test_the_queue(home):
    configure({"p": "say(prompt); until_cancelled() if prompt == 'long' else until_file('go')"})
    async with running("p") as ui:
        for text in ("long", "second", "third"):
            await ui.send(text, wait=False)
        await ui.see("2 queued", "third")
        await ui.press("up")
        assert (ui.prompt.value, ui.bench.sessions[0].state.queue) == ("third", (QueuedPrompt("second"),))
        await until(ui.bench.sessions[0].transcript.response)
        await ui.press("escape", "escape")
        await ui.see("■ stopped")
        assert ui.prompt.value == "second\n\nthird"
        await ui.send("one", wait=False)
        await ui.send("two", wait=False)
        (home / "go").touch()
        await ui.rest()
        assert ui.bench.sessions[0].transcript.response() == "two"


@pytest.mark.full
async def test_a_permission_request_waits_in_its_pane_for_a_deliberate_key():
    configure(
        {
            "p": "say(str([may(command=c) for c in ('make a', 'make b', 'make b', 'make c', 'make d')]))",
            "other": "say('went on')",
        }
    )
    async with running("other", "p", "other", size=(80, 24), shared=True) as ui:
        await ui.send("go", wait=False)
        await ui.see("? needs you", "went on")
        await ui.press(*"yes", "ctrl+y")
        await ui.see("make a", "Yes for this session", "bash:make a")
        await ui.press("y")
        for command, keys in (("make b", "s"), ("make c", ["i", *"no", "enter"]), ("make d", "a")):
            await ui.see(f"  {command}", "a click answers")
            await ui.press("ctrl+y", *keys)
        await ui.see("[True, True, True, False, True]", "You said: no")
        assert ui.prompt.value == "yes" and ui.prompt.has_focus
        assert [(str(each.rule), each.scope) for each in saved_grants(".")] == [("bash:make d", "project")]


async def test_a_request_by_mouse():
    configure({"p": "say(str(may('switch_mode', plan='## Step one')))"})
    async with running("p") as ui:
        await ui.send("go", wait=False)
        await ui.see("Step one")
        await ui.click("Approve")
        await ui.see("True")


@pytest.mark.full
async def test_scrolling_up_stops_following(home):
    configure({"p": "say(''.join(f'line {n}\\n' for n in range(200))); until_file('go'); say('THE END')"})
    async with running("p") as ui:
        await ui.send("go", wait=False)
        await ui.see("line 199")
        await ui.press("pageup")
        (home / "go").touch()
        await ui.rest()
        assert "THE END" not in ui.screen and "line 160" in ui.screen
        await ui.press("ctrl+f", *"LINE 17", "enter")
        await ui.see("line 178")
        await ui.press("escape", "tab", "home")
        await ui.see("line 0")
        await ui.press("end")
        await ui.see("THE END")


@pytest.mark.full
async def test_folding_selecting_and_copying():
    configure(
        {
            "p": "think('a thought\\n' * 3); tool('look', rawOutput='hidden output'); "
            "say('alpha beta\\n```sh\\nls -l\\n```')"
        }
    )
    async with running("p") as ui:
        await ui.send("go")
        assert "hidden output" not in ui.screen
        await ui.click("look")
        await ui.see("hidden output")
        assert ui.prompt.has_focus
        await ui.press("tab", "left", "left", "enter")
        await ui.see("▾ Thinking")
        x, y = ui.where("beta")
        await ui.pilot.mouse_down(offset=(x, y))
        await ui.pilot.hover(offset=(x - 4, y + 2))
        await ui.pilot.mouse_up(offset=(x - 4, y + 2))
        assert ui.app.clipboard == "beta\n\nls"
        await ui.run("/code")
        await until(lambda: ui.app.clipboard == "ls -l\n")
        await ui.run("/copy")
        await until(lambda: ui.app.clipboard.startswith("alpha beta\n```"))


@pytest.mark.full
async def test_add_zoom_restart_and_close():
    configure({"p": "say('up'); time.sleep(300)"})
    async with running("demo", options=INSPECT) as ui:
        await ui.send("/add p")
        await ui.send("go", wait=False)
        await ui.see("up", "no model behind")
        await ui.run("/zoom")
        assert "no model behind" not in ui.screen
        await ui.run("/close")
        await ui.see("still running")
        await ui.press("enter")
        await until(lambda: len(processes()) == 1)
        await ui.run("/restart")
        await ui.see("○ ready")
        await until(lambda: not processes())
        await ui.run("/model")
        await ui.see("thorough")
        await ui.press(*"thor", "enter")
        await ui.see("demo:thorough")


@pytest.mark.full
async def test_paste_history_completion_and_the_draft(work):
    (work / "my notes.txt").touch()
    configure({"p": "say(str(len(prompt)))"})
    async with running("p") as ui:
        ui.app.post_message(events.Paste("x\r\n" * 500_000))
        await ui.see("[text 1: 500000 lines]")
        assert not ui.bench.is_busy
        await ui.press("enter")
        await ui.see("✓ done")
        assert ui.bench.sessions[0].transcript.response() == "1000000"
        await ui.press(*"see @not")
        await ui.see("my notes.txt")
        await ui.press("tab", "enter")
        await ui.rest()
        await ui.press(*"unsent")
    async with running("p") as ui:
        assert ui.prompt.value == "unsent"
        await ui.press("up")
        assert ui.prompt.value == 'see @"my notes.txt" '


@pytest.mark.full
async def test_a_shell_command_obeys_denies_and_can_be_attached():
    async with running("demo", options={"deny": ["bash:rm *"]}) as ui:
        await ui.send("!ls; rm x")
        await ui.see("Refused by deny bash:rm *")
        await ui.send("!echo wal''rus")
        await ui.see("walrus", "exit code 0", "Attach")
        await ui.press("a")
        await ui.see("attached: !echo")
        await ui.send("look")
        assert "walrus" in ui.bench.sessions[0].transcript.response()


@pytest.mark.full
async def test_hostile_text_stays_text_on_every_screen(repo):
    configure(
        {
            "p": f"H = {HOSTILE!r}; write(H.replace('/', ''), H); tool(H, rawOutput=H); "
            "think(H); say(H); may(command=H); sys.exit(H)"
        }
    )
    async with running("p", "p", size=(200, 50)) as ui:
        await ui.send(HOSTILE, wait=False)
        for pane in ui.panes:
            await until(lambda pane=pane: pane.request.asked)
            assert "\x1b" not in ui.screen
            pane.request.action_refuse()
        await ui.rest()
        ui.app.notify(HOSTILE)
        for command in ("/unfold", "/sessions", "/compare"):
            await ui.run(command)
            await ui.see("[bold]x[/] [@click=app.quit]y ␛]0;title␇")
            assert "\x1b" not in ui.screen


async def test_the_first_start(home):
    async with running() as ui:
        await ui.see("No coding agent is installed", "npm install", "Enter for the demo")
        await ui.press("enter")
    assert ui.app.return_value is True
    executable(home / "bin/pi", "")
    async with running() as ui:
        assert [session.label for session in ui.bench.sessions] == ["pi"]


async def test_quitting_asks_only_while_an_agent_runs():
    configure({"p": "say('up'); time.sleep(300)"})
    async with running("p", prompt="go") as ui:
        await ui.see("up")
        await ui.press("ctrl+q")
        await ui.see("Stop it and quit")
        await ui.press("enter")
    await until(lambda: not processes(), 5)


@pytest.mark.full
async def test_what_needs_agreement_is_asked_and_loses_no_prompt():
    async with running("demo", "demo") as ui:
        await ui.send("careful now")
        await ui.see("no git repository")
        await ui.press("escape")
        await until(lambda: ui.prompt.value == "careful now")
        await ui.press("enter")
        await ui.click("Let them share")
        await ui.see("✓ done", "no worktrees")
    async with running("cursor", options={"deny": ["bash"]}) as ui:
        await ui.see("✗ unenforced rules", "(unverified)")
        await ui.send("go")
        await ui.see("cursor: deny bash", "Run them anyway")


async def test_the_picker_takes_an_exact_name_before_others_that_hold_the_text():
    configure({"a": "pass", "c": "pass"})  # Each is described as an ACP agent.
    async with running("a") as ui:
        await ui.send("/add", wait=False)
        await ui.see("Add a pane")
        await ui.press("c", "enter")
        await until(lambda: len(ui.bench.sessions) == 2)
        assert ui.bench.sessions[1].agent.name == "c"
