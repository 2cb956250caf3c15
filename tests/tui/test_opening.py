"""The window paints and takes keys before its host has answered, and loses none of them."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest
from textual import events

from agentshell_core.config import load_config
from agentshell_tui import memory
from agentshell_tui.app import AgentShellApp
from agentshell_tui.open_tasks import OpenTasks
from agentshell_tui.startup import Startup

from ..helpers import AGENTSHELL, cli_json, configure
from .harness import Driver, until
from .terminal import Terminal

pytestmark = pytest.mark.usefixtures("work")

# This runs the real command up to the first paint, and prints the modules that are loaded by then.
_UP_TO_THE_FIRST_PAINT = """
import json, sys
from agentshell_tui import app, cli

async def list_modules(self):
    with open(sys.argv[0], "w") as file:
        json.dump(list(sys.modules), file)
    self.exit()

app.AgentShellApp._open_task_behind_the_screen = list_modules
sys.argv = sys.argv[1:]
cli.main()
"""
_NOT_NEEDED_TO_PAINT = (
    "agentshell_core.agents.adapter",
    "agentshell_core.client.client",
    "agentshell_core.engine",
    "agentshell_core.model.commands",
    "agentshell_core.model.views",
    "agentshell_core.policy.judge",
    "agentshell_core.workspace",
    "agentshell_tui.actions.flows",
    "agentshell_tui.actions.window",
    "agentshell_tui.render",
    "agentshell_tui.screens.base",
    "agentshell_tui.widgets",
    "anyio",
    "psutil",
)


@asynccontextmanager
async def with_a_slow_host(monkeypatch, *agents, in_process=True, **more):
    """Open the window, and yield its driver with a function that lets the host answer."""
    may_answer = asyncio.Event()
    connect_first = OpenTasks.connect_first

    async def connect_late(tasks):
        await may_answer.wait()
        return await connect_first(tasks)

    monkeypatch.setattr(OpenTasks, "connect_first", connect_late)
    startup = Startup(load_config(), os.getcwd(), list(agents), in_process=in_process, paints_first=True, **more)
    app = AgentShellApp(startup)
    async with app.run_test(size=(100, 30)) as pilot:
        yield Driver(app, pilot), may_answer.set


def remembered_draft(ui):
    return memory.recall(ui.app.startup.data).drafts.get(os.getcwd())


def test_the_first_paint_loads_no_client_screen_or_action(tmp_path):
    configure({"p": "say('x')"}, keys={"app.help": "f9"})
    listing = tmp_path / "modules.json"
    with Terminal([sys.executable, "-c", _UP_TO_THE_FIRST_PAINT, listing, "-a", "p"]) as terminal:
        terminal.expect("You can type already")
        assert terminal.wait() == 0
    modules = json.loads(listing.read_text())
    assert "agentshell_tui.screens.opening" in modules
    assert [name for name in modules if name.startswith(_NOT_NEEDED_TO_PAINT)] == []


@pytest.mark.full
def test_no_screen_loads_the_git_code_or_the_engine():
    list_modules = (
        "import json, sys; from agentshell_tui.actions.catalog import ACTION_GROUPS; "
        "list(ACTION_GROUPS.values()); print(json.dumps(list(sys.modules)))"
    )
    modules = json.loads(subprocess.check_output([sys.executable, "-c", list_modules]))
    assert "agentshell_tui.screens.sessions.screen" in modules
    assert [name for name in modules if name.startswith(("agentshell_core.workspace", "agentshell_core.engine"))] == []


async def test_what_is_typed_before_the_host_answers_shows_and_goes_on_in_the_prompt(monkeypatch):
    configure({"p": "say('x')"})
    async with with_a_slow_host(monkeypatch, "p", draft="[b]so ") as (ui, answer):
        await ui.press(*"fixx", "backspace")
        await ui.see("[b]so fix")
        answer()
        await ui.see("╭─ To")
        await ui.press(*" it")
        assert ui.prompt.value == "[b]so fix it"


@pytest.mark.full
async def test_an_early_paste_and_enter_act_in_their_order(monkeypatch):
    configure({"p": "say('heard ' + prompt.upper())"})
    async with with_a_slow_host(monkeypatch, "p") as (ui, answer):
        await ui.press("a")
        ui.app.post_message(events.Paste("bc"))
        await ui.press("d", "enter", *"next")
        answer()
        await ui.see("heard ABCD")
        assert ui.prompt.value == "next"


async def test_ctrl_c_ends_a_window_whose_host_never_answers_and_keeps_the_text(monkeypatch):
    async with with_a_slow_host(monkeypatch, "demo") as (ui, _):
        await ui.press(*"mine", "ctrl+c")
        await until(lambda: ui.app.return_code == 130)
    assert remembered_draft(ui) == "mine"


async def test_a_refused_option_keeps_the_text(monkeypatch):
    async with with_a_slow_host(monkeypatch, "nonesuch") as (ui, answer):
        await ui.press(*"mine")
        answer()
        await until(lambda: ui.app.refusal)
    assert "nonesuch" in str(ui.app.refusal)
    assert remembered_draft(ui) == "mine"


@pytest.mark.full
@pytest.mark.parametrize(("agent", "keys"), [("nonesuch", {}), ("demo", {"app.nonesuch": "f9"})])
def test_a_bad_option_or_key_is_reported_on_the_restored_terminal(agent, keys):
    configure({}, keys=keys)
    with Terminal([*AGENTSHELL, "-a", agent]) as terminal:
        assert terminal.wait() == 1
    after_the_screen = terminal.output.rpartition(b"\x1b[?1049l")[2].decode()
    assert "agentshell: " in after_the_screen and "nonesuch" in after_the_screen
    assert "Traceback" not in after_the_screen


@pytest.mark.full
async def test_early_keys_answer_no_request(monkeypatch):
    configure({"p": "say(str(may(command='make it')))"})
    task = cli_json("run", "--detach", "--access", "ask", "-a", "p", "go")["id"]
    await until(lambda: cli_json("ps")["tasks"][0]["state"] == "waiting")
    async with with_a_slow_host(monkeypatch, attach=task, in_process=False) as (ui, answer):
        await ui.press("tab", "y", "enter")
        answer()
        await ui.see("╭─ To")
        await until(lambda: ui.prompt.value == "y")
        assert ui.bench.current.transcript.waiting
