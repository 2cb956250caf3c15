"""The actions of the main screen: its panes, their sessions, and what goes with the prompt."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Concatenate

from textual.widgets import Input

from agentshell_core.model.commands.live import Configure, SetIsolation, Stop
from agentshell_core.model.errors import UsageError
from agentshell_core.model.message import COMPACT
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from .. import terminal
from ..action_types import MOVING, Action, ActionGroup
from ..escape_guard import CONFIRM_SECONDS
from ..image_marks import as_typed, image_mark, pasted_images
from ..screens.base import Page
from ..screens.dialogs import ChoiceDialog, ask
from ..screens.main.screen import MainScreen
from ..screens.plans import PlansScreen
from ..workbench import Workbench
from .flows import access, judging, landing_best, pane_sessions, switching_tasks, undoing, worktree_shell
from .flows.submitting import submit

_TURNS = "Turns"
_RESULTS = "The pane's work"
_PROMPT = "In the prompt"
_READING = "Reading"


def on_pane(flow: Callable[Concatenate[Page, SessionView, ...], Awaitable[None]]) -> Callable[..., object]:
    """Return a handler that runs `flow` on the session of the pane that is current when the key is pressed."""

    def run(screen: MainScreen, *words: str) -> object:
        session = screen.bench.current
        return session and flow(screen, session, *words)

    return run


# Why an action may be unavailable.


def no_pane(screen: MainScreen) -> str | None:
    if screen.bench.current is None:
        return f"No pane is open. {screen.key('main.add')} adds one."
    return None


def no_diff(screen: MainScreen) -> str | None:
    current = screen.bench.current
    if current is None or current.id not in screen.bench.comparison.candidates:
        return screen.bench.unmeasured_work or "This pane has no diff yet. One is there when a turn has ended."
    return None


def no_answer(screen: MainScreen) -> str | None:
    current = screen.bench.current
    if current and not (current.transcript.outlined or current.transcript.response()):
        return f"{screen.bench.name_of(current)} has no answer to copy yet."
    return no_pane(screen)


def nothing_to_export(screen: MainScreen) -> str | None:
    if not any(session.transcript.turns for session in screen.bench.sessions):
        return "There is nothing to export yet. Send a prompt first."
    return None


def no_plans(screen: MainScreen) -> str | None:
    if not any(session.transcript.plan() for session in screen.bench.sessions):
        return f"No agent has made a plan. {screen.key('main.plan')} switches planning on, for your next prompt."
    return None


def cannot_hand_over(screen: MainScreen) -> str | None:
    current = screen.bench.current
    if current is None:
        return no_pane(screen)
    return pane_sessions.why_no_hand_over(screen, current)


def no_history(screen: MainScreen) -> str | None:
    if not screen.prompt.sent:
        return "You have sent no prompt yet."
    return None


# Stopping, and requests.


def stop(screen: MainScreen) -> None:
    """Leave whatever is open: the search, the completions, a field or a request. With none open, stop the targets."""
    if screen.is_searching:
        screen.end_search()
    else:
        had_completions = screen.prompt.dismiss_choices()
        is_in_a_field = isinstance(screen.focused, Input)
        if not (had_completions or is_in_a_field or screen.requests.has_the_focus):
            _stop_if_meant(screen)
    screen.set_focus(screen.prompt)


def _stop_if_meant(screen: MainScreen) -> None:
    """Stop the targets, unless this is a single Esc. That key also goes back, so it may be one too many."""
    intent = screen.ui.escape_guard.judge_stop()
    if intent == "stop":
        screen.ui.attempt(_stop_targets(screen))
    elif intent == "unconfirmed" and any(session.is_busy for session in screen.bench.targets):
        screen.notify("Press Esc again to stop.", timeout=CONFIRM_SECONDS)


async def _stop_targets(screen: MainScreen) -> None:
    unsent = await screen.call(Stop([session.id for session in screen.bench.targets]))
    screen.prompt.take_back([as_typed(message) for message in unsent])


def go_to_request(screen: MainScreen) -> None:
    if not screen.requests.go_to_next():
        screen.ui.attempt(_go_to_request_in_another_task(screen))


async def _go_to_request_in_another_task(screen: MainScreen) -> None:
    if await switching_tasks.show_waiting_task(screen.ui):
        await asyncio.gather(*(pane.is_ready.wait() for pane in screen.panes.panes))
        screen.requests.go_to_next()
    else:
        screen.notify("No agent is waiting for you.")


# Targets.


def choose_targets(screen: MainScreen, words: str = "") -> None:
    bench = screen.bench
    chosen = _panes_named(bench, words) if words else _next_targets(bench)
    bench.set_targets(chosen)
    if chosen:
        screen.select(chosen[0])


def _panes_named(bench: Workbench, words: str) -> list[SessionView]:
    """Return the panes that words such as `1 codex` or `all` name."""
    chosen = []
    for word in re.split(r"[\s,]+", words.lower()):
        named = []
        for number, session in enumerate(bench.sessions, 1):
            name = bench.name_of(session).lower()
            agent = name.partition(":")[0]
            if word in ("all", str(number), name, agent):
                named.append(session)
        if not named:
            raise UsageError(f"There is no pane {word!r}. Give numbers, names or all.")
        chosen += named
    return chosen


def _next_targets(bench: Workbench) -> list[SessionView]:
    """Return the next step of the cycle: each pane alone in turn, and then all of them."""
    sessions = bench.sessions
    targets = bench.targets
    if len(targets) != 1:
        return sessions[:1]
    following = sessions.index(targets[0]) + 1
    if following == len(sessions):
        return sessions
    return [sessions[following]]


# The panes.


def step_through_panes(screen: MainScreen, step: int) -> None:
    panes = screen.panes
    if panes.current:
        screen.action_show(panes.panes.index(panes.current) + step)


def toggle_zoom(screen: MainScreen) -> None:
    screen.panes.zoomed = not screen.panes.zoomed
    screen.redraw()


def unfold_all(screen: MainScreen) -> None:
    for pane in screen.panes.panes:
        pane.view.unfold_all()


def page_up(screen: MainScreen) -> None:
    if screen.panes.current:
        screen.panes.current.view.action_page_up()


def page_down(screen: MainScreen) -> None:
    if screen.panes.current:
        screen.panes.current.view.action_page_down()


def repaint(screen: MainScreen) -> None:
    """Do what Ctrl+L does in a shell: show the latest output on a screen that is drawn anew."""
    for pane in screen.panes.panes:
        pane.view.action_follow()
    screen.refresh(layout=True)


def open_diff(screen: MainScreen) -> None:
    bench = screen.bench
    if bench.current:
        bench.reading.candidate = bench.current.id
        diff_screen_class = screen.ui.keymap.groups["diff"].owner  # The catalog imports it on first use.
        screen.ui.push_screen(diff_screen_class())


def no_shell(screen: MainScreen) -> str | None:
    bench = screen.bench
    if bench.current is None or bench.current.id not in bench.comparison.candidates:
        return "A shell opens in the pane's worktree once a turn has ended."
    return worktree_shell.why_no_shell(screen, bench.comparison.shown(bench.current.id))


async def open_shell(page: Page, session: SessionView) -> None:
    await worktree_shell.open_shell(page, page.bench.comparison.shown(session.id))


def open_plans(screen: MainScreen) -> None:
    screen.ui.push_screen(PlansScreen(screen.bench.sessions, screen))


def toggle_isolation(screen: MainScreen) -> None:
    bench = screen.bench
    isolation = bench.toggled_isolation
    screen.ui.attempt(screen.call(SetIsolation(bench.task.id, isolation)))
    if isolation == "off":
        screen.notify("Worktrees are off: panes share your own files. One that has a worktree stays there.")
    elif bench.task.state.in_git:
        screen.notify("Worktrees are on: each pane moves to its own with its next prompt.")
    else:
        screen.notify("This is no git repository, so there are no worktrees. You are asked before panes share it.")


def toggle_blind(screen: MainScreen) -> None:
    screen.bench.set_blind(not screen.bench.blind)


# The prompt.


def drop_attachments(screen: MainScreen) -> None:
    screen.bench.attachments.clear()
    screen.redraw()


def write_in_editor(screen: MainScreen) -> None:
    screen.prompt.value = screen.ui.suspended(partial(terminal.edit, screen.prompt.value))


def steer(screen: MainScreen, words: str = "") -> None:
    if words:
        submit(screen, words, steers=True)
    else:
        screen.prompt.send(steers=True)


async def plan_first(screen: MainScreen, prompt: str = "") -> None:
    """Switch planning on or off for the targeted panes. Given a prompt, switch it on and send that."""
    targets = screen.bench.targets
    is_on = any(session.request.plan for session in targets)
    turns_on = bool(prompt) or not is_on
    for session in targets:
        await screen.call(Configure(session.id, plan=turns_on))
    if prompt:
        submit(screen, prompt)


def compact(screen: MainScreen, words: str = "") -> None:
    submit(screen, f"{COMPACT} {words}".strip())


async def add_images(screen: MainScreen, typed_paths: str = "") -> None:
    """Put the image files that are named into the prompt, or else the clipboard's image."""
    if typed_paths:
        paths = pasted_images(typed_paths, screen.sources.folder)
        if not paths:
            raise UsageError(f"{one_line(typed_paths)} is not a PNG, JPEG, GIF or WebP file.")
    else:
        paths = [await asyncio.to_thread(terminal.save_clipboard_image)]
    for path in paths:
        screen.prompt.put(f"{image_mark(path)} ")


async def search_history(screen: MainScreen) -> None:
    choices = [(one_line(prompt, 2000), prompt) for prompt in reversed(screen.prompt.sent)]
    chosen = await ask(screen, ChoiceDialog("Earlier prompts", choices, filters=True))
    if chosen:
        screen.prompt.take_back([chosen])


ACTIONS = ActionGroup(
    MainScreen,
    "Panes",
    [
        Action("add", "", "Add a pane (/add codex:model)", pane_sessions.add, takes_words=True),
        Action(
            "target",
            "ctrl+t",
            "Choose which panes get the prompt (/to 1 3)",
            choose_targets,
            unavailable=no_pane,
            slash="to",
            takes_words=True,
        ),
        Action(
            "model",
            "",
            "Choose the pane's model",
            on_pane(pane_sessions.set_model),
            unavailable=no_pane,
            takes_words=True,
        ),
        Action(
            "effort",
            "",
            "Choose the pane's effort",
            on_pane(pane_sessions.set_effort),
            unavailable=no_pane,
            takes_words=True,
        ),
        Action(
            "restart", "", "Restart the pane with a new session", on_pane(pane_sessions.restart), unavailable=no_pane
        ),
        Action(
            "hand_over",
            "",
            "Go on with another agent",
            on_pane(pane_sessions.hand_over),
            unavailable=cannot_hand_over,
            slash="handover",
            takes_words=True,
        ),
        Action("close", "", "Close the pane", on_pane(pane_sessions.close), unavailable=no_pane),
        Action("zoom", "", "Zoom the pane", toggle_zoom, unavailable=no_pane),
        Action(
            "isolation",
            "",
            "Give each pane a worktree, or let them share your files",
            toggle_isolation,
            slash="worktrees",
        ),
        Action("blind", "", "Hide the agents' names until you pick", toggle_blind),
        Action(
            "access",
            "shift+tab",
            "Switch between ask, edit and plan (/access full)",
            access.switch_mode,
            takes_words=True,
            holds_later_keys=True,
            section=_TURNS,
        ),
        Action("request", "ctrl+y", "Go to the next request that waits, in any task", go_to_request, section=_TURNS),
        Action(
            "stop",
            "escape",
            "Stop the agents, and take back queued prompts (Esc twice)",
            stop,
            footer="Stop",
            section=_TURNS,
        ),
        Action("steer", "ctrl+enter", "Send the prompt into the running turn", steer, takes_words=True, section=_TURNS),
        Action("plan", "", "Switch planning on or off (/plan a prompt)", plan_first, takes_words=True, section=_TURNS),
        Action(
            "plans", "", "Read the plans, and have one carried out", open_plans, unavailable=no_plans, section=_TURNS
        ),
        Action(
            "undo", "", "Undo a turn, or take an undo back", on_pane(undoing.undo), unavailable=no_pane, section=_TURNS
        ),
        Action(
            "compact", "", "Compact the conversation of the targeted panes", compact, takes_words=True, section=_TURNS
        ),
        Action(
            "instructions",
            "",
            "Add to the pane's system prompt",
            on_pane(pane_sessions.set_instructions),
            unavailable=no_pane,
            takes_words=True,
            section=_TURNS,
        ),
        Action("diff", "", "Read the pane's diff", open_diff, unavailable=no_diff, section=_RESULTS),
        Action(
            "land",
            "",
            "Commit your pick, the winner or the only agent's work",
            landing_best.land,
            unavailable=landing_best.why_not,
            section=_RESULTS,
        ),
        Action("judge", "", judging.TITLE, judging.ask_or_stop, unavailable=judging.why_not, section=_RESULTS),
        Action(
            "shell",
            "",
            "Open your shell in the pane's worktree",
            on_pane(open_shell),
            unavailable=no_shell,
            section=_RESULTS,
        ),
        Action(
            "copy",
            "",
            "Copy the pane's last answer",
            on_pane(pane_sessions.copy_answer),
            unavailable=no_answer,
            section=_RESULTS,
        ),
        Action(
            "code",
            "",
            "Copy a code block of the last answer",
            on_pane(pane_sessions.copy_code),
            unavailable=no_answer,
            section=_RESULTS,
        ),
        Action(
            "export",
            "",
            "Export the pane, or all panes",
            on_pane(pane_sessions.export),
            unavailable=nothing_to_export,
            section=_RESULTS,
        ),
        Action(
            "history",
            "ctrl+r",
            "Search the prompts that you have sent",
            search_history,
            unavailable=no_history,
            section=_PROMPT,
        ),
        Action("editor", "ctrl+g", "Write the prompt in $EDITOR", write_in_editor, section=_PROMPT),
        Action(
            "image",
            "ctrl+v",
            "Add the clipboard's image to the prompt (/image path)",
            add_images,
            takes_words=True,
            section=_PROMPT,
        ),
        Action(
            "detach", "", "Drop what is attached to the prompt", drop_attachments, slash="unattach", section=_PROMPT
        ),
        Action(
            "find",
            "ctrl+f",
            "Search in the pane",
            MainScreen.start_search,
            unavailable=no_pane,
            takes_words=True,
            section=_READING,
        ),
        Action(
            "unfold",
            "ctrl+o",
            "Unfold or fold all thinking and tool calls",
            unfold_all,
            unavailable=no_pane,
            section=_READING,
        ),
        Action("redraw", "ctrl+l", "Redraw, and scroll the panes to their ends", repaint, section=_READING),
        Action(
            "next",
            "ctrl+pagedown",
            "Go to the next pane",
            partial(step_through_panes, step=1),
            unavailable=no_pane,
            section=MOVING,
            slash="next-pane",
        ),
        Action(
            "previous",
            "ctrl+pageup",
            "Go to the previous pane",
            partial(step_through_panes, step=-1),
            unavailable=no_pane,
            section=MOVING,
            slash="previous-pane",
        ),
        Action("page_up", "pageup", "Scroll the pane up", page_up, unavailable=no_pane, section=MOVING),
        Action("page_down", "pagedown", "Scroll the pane down", page_down, unavailable=no_pane, section=MOVING),
    ],
)
