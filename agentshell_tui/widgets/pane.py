"""One agent's pane: header, transcript, request and queue."""

import asyncio
import os
import time
from functools import partial

from textual.app import ComposeResult
from textual.color import Color
from textual.containers import Vertical
from textual.css.scalar import Scalar
from textual.message import Message

from agentshell_core.model import figures
from agentshell_core.model.events import NEARLY_FULL
from agentshell_core.model.model_names import is_other_model
from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..base_app import app_of
from ..render.blocks import TODO_MARKS
from ..render.rows import Span
from ..render.status import needs_user, status_of
from .label import Label, styled
from .request_bar import RequestBar
from .transcript_view import TranscriptView

SILENCE_SHOWN = 5
_ONE_ROW_FROM = 76  # Columns.


class Pane(Vertical):
    """A pane shows one session, in a frame that names its agent and says where it works."""

    DEFAULT_CSS = """
    Pane { border: round $panel; padding-left: 1; height: 1fr; border-subtitle-align: left; }
    Pane > .header { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Pane > .queue { height: 1; display: none; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    class Clicked(Message):
        """The user has clicked somewhere in the pane."""

        def __init__(self, session: SessionView) -> None:
            super().__init__()
            self.session = session

    def __init__(self, session: SessionView) -> None:
        super().__init__()
        self.session = session
        self.heard_at = time.monotonic()  # When its agent last said anything.
        self.view = TranscriptView(session.transcript)
        self.view.fill_outline = partial(app_of(self).bench.client.whole_transcript, session)
        self.request = RequestBar(session, self.view.show_request)
        self._header = Label(classes="header")
        self._steers = Label(classes="queue")
        self._queue = Label(classes="queue")
        self._todos = Label(classes="queue")
        self._frame: object = None
        self.is_ready = asyncio.Event()  # Its parts are mounted, and can take the focus.

    def compose(self) -> ComposeResult:
        yield from (self._header, self.view, self._todos, self.request, self._steers, self._queue)

    def on_mount(self) -> None:
        self.is_ready.set()

    def on_click(self) -> None:
        self.post_message(self.Clicked(self.session))

    def on_resize(self) -> None:
        self.tick()

    def sync(self, number: int, current: bool) -> None:
        """Bring every part up to date with the session."""
        self._show_frame(number, current)
        self.view.empty = self._welcome()
        steers = self._pending_steers()
        self._steers.display = bool(steers)
        self._steers.show(steers)
        footer = self._footer()
        self._queue.display = bool(footer)
        self._queue.show(footer)
        self.request.sync()
        self.tick()
        self.view.redraw()

    def _show_frame(self, number: int, current: bool) -> None:
        """Set the border and its titles, unless they are as they were."""
        app = app_of(self)
        title = self._title(number)
        place = self._place()
        is_targeted = app.bench.is_targeted(self.session)
        frame = (title, place, current, is_targeted, app.palette)
        if frame == self._frame:
            return
        self._frame = frame
        colour_key = app.bench.colour_key(self.session)
        colour = app.palette.primary
        if colour_key:
            colour = app.palette.accent(colour_key)
        if not is_targeted:
            colour = app.palette.muted
        self.styles.border = ("heavy" if current else "round", Color.parse(colour))
        self.border_title = styled(self, title)
        self.border_subtitle = styled(self, place)

    def _pending_steers(self) -> list[Span]:
        """Say which steers the agent has not taken yet."""
        steers = [prompt for prompt in self.session.state.queue if prompt.is_steer]
        if not steers:
            return []
        label = "not taken yet"
        if len(steers) > 1:
            label = f"{len(steers)} not taken yet"
        return [(f"↳ {label}: ", "warning"), (one_line(steers[-1].text), "")]

    def _footer(self) -> list[Span]:
        """Say what waits, or what the user can do next."""
        state = self.session.state
        transcript = self.session.transcript
        key = app_of(self).keymap.label
        queued = [prompt for prompt in state.queue if not prompt.is_steer]
        if queued:
            if state.phase == "waiting":
                return []
            count = "queued"
            if len(queued) > 1:
                count = f"{len(queued)} queued"
            return [(f"⧗ {count} ({key('prompt.earlier')} edits): ", "warning"), (one_line(queued[-1].text), "")]
        if state.since_last_turn:
            return [("Since its turn: ", "warning"), (state.since_last_turn, "")]
        if self.session.is_busy or not transcript.results:
            return []
        if transcript.results[-1].is_rate_limited:
            return [(key("main.hand_over"), "key!main.hand_over"), (" goes on with another agent", "warning")]
        if transcript.plan():
            return [(key("main.plans"), "key!main.plans"), (" opens the plan, to approve it", "warning")]
        return []

    def _todo_line(self) -> list[Span]:
        """Sum up the to-do list while something is left to do, since the list itself scrolls away."""
        todos = self.session.transcript.todos
        left = [todo for todo in todos if todo.status != "completed"]
        if not left:
            return []
        now = next((todo for todo in left if todo.status == "in_progress"), left[0])
        mark, style = TODO_MARKS[now.status]
        return [
            (f"To do, {len(todos) - len(left)} of {len(todos)} done  ", "muted"),
            (mark + one_line(now.text), style),
        ]

    def _title(self, number: int) -> list[Span]:
        """Name the agent, its model and its settings. In a blind comparison, only its alias shows."""
        session = self.session
        bench = app_of(self).bench
        if bench.blind:
            return [(f"{number} {bench.name_of(session)}", "bold")]
        wanted = session.request.model
        seen = session.transcript.usage.model
        spans = [
            (f"{number} {session.agent.name}", f"{bench.accent(session)} bold"),
            (f" {one_line(seen or wanted or '')}".rstrip(), "foreground"),
        ]
        if is_other_model(wanted, seen):
            spans.append((f" ≠ {one_line(wanted or '')}", "warning bold"))
        if session.request.effort:
            spans.append((f" {session.request.effort}", "muted"))
        if session.request.instructions:
            spans.append((" +instructions", "muted"))
        if session.agent.is_scripted:
            spans.append((" (scripted)", "muted"))
        elif session.agent.tested_version is None:
            spans.append((" (unverified)", "warning"))
        helpers = session.transcript.usage.helper_models
        if helpers:
            spans.append((f" helpers: {one_line(', '.join(helpers))}", "muted"))
        return spans

    def _place(self) -> list[Span]:
        """Say where the agent works, and what is unusual about its rules."""
        session = self.session
        bench = app_of(self).bench
        spans: list[Span] = []
        if any(row.level == "unenforced" for row in session.state.weak_rules):
            spans.append(("✗ unenforced rules ", "error bold"))
        elif session.state.weak_rules:
            spans.append(("◐ partial rules ", "warning"))
        if session.request.policy.access != bench.policy.access:
            spans.append((f"access {session.request.policy.access} ", "warning"))
        if session.record.worktree:
            place = f"worktree {session.id[:6]}"
        elif bench.task.will_isolate(session):
            place = "own worktree"
        else:
            place = f"in {one_line(os.path.basename(session.request.cwd))}/"
        spans.append((place, "muted"))
        if not session.request.policy.sandbox and any(row.sandbox_closes for row in session.state.weak_rules):
            spans.append((f" · {app_of(self).keymap.label('app.sandbox')} sandbox", "muted"))
        return spans

    def _welcome(self) -> list[Span]:
        if self.session.agent.is_scripted:
            words = "A scripted demo agent, with no model behind it. Press Enter to send the prompt."
        else:
            words = "Type a prompt below, and press Enter."
        return [("", ""), (words, "muted")]

    def tick(self) -> None:
        """Update the header and the to-do line."""
        spending = self._spending()
        todos = self._todo_line()
        if todos != list(self._todos.spans):
            self._todos.display = bool(todos)
            self._todos.show(todos)
        rows = 1
        separator = ""
        if spending and self.size.width < _ONE_ROW_FROM:
            rows = 2
            separator = "\n"
        elif spending:
            separator = " · "
        if self._header.styles.height != Scalar.from_number(rows):
            self._header.styles.height = rows
        self._header.show([*self._progress(), (separator, "muted"), (spending, "muted")])

    def _progress(self) -> list[Span]:
        """Show the status and the clock, with anything that calls for the user's attention."""
        session = self.session
        in_phase = time.time() - session.state.phase_began
        spans = [status_of(session).span, (f" {self._clock(in_phase)}".rstrip(), "")]
        silence = min(in_phase, time.monotonic() - self.heard_at)
        if session.state.phase == "running" and silence >= SILENCE_SHOWN and not needs_user(session):
            spans.append((f" silent {silence:.0f}s", "warning"))
        share = session.transcript.usage.context_share or 0
        if share >= NEARLY_FULL:
            spans.append((f" context {share:.0%} full", "warning"))
        if self.view.has_more_below and session.is_busy:
            spans.append((" ↓ more", "primary"))
        return spans

    def _clock(self, in_phase: float) -> str:
        """Say how long the present phase has lasted, or else how long the last turn took."""
        if self.session.state.phase in ("waiting", "preparing", "running"):
            if in_phase >= 60:
                return figures.seconds(in_phase)
            return f"{in_phase:.0f}s"
        results = self.session.transcript.results
        if results and results[-1].duration is not None:
            return figures.seconds(results[-1].duration)
        return ""

    def _spending(self) -> str:
        """Sum up the cost, the tokens and the context used. What is not known is left out."""
        session = self.session
        facts = []
        cost = session.total("cost")
        if cost is not None:
            facts.append(figures.dollars(cost))
        counts = []
        for side in ("in", "out"):
            count = session.total(f"{side}put_tokens")
            if count is not None:
                counts.append(f"{figures.tokens(count)} {side}")
        if counts:
            tokens = ", ".join(counts)
            if self.size.width >= 50:
                tokens = f"tokens {tokens}"
            facts.append(tokens)
        share = session.transcript.usage.context_share or 0
        if 0 < share < NEARLY_FULL:
            facts.append(f"context {max(0.01, share):.0%}")
        return " · ".join(facts)
