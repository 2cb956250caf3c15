"""One agent's pane: header, transcript, request and queue."""

import asyncio
import os
import time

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
    DEFAULT_CSS = """
    Pane { border: round $panel; padding-left: 1; height: 1fr; border-subtitle-align: left; }
    Pane > .header { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Pane > .queue { height: 1; display: none; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    class Clicked(Message):
        def __init__(self, session: SessionView) -> None:
            super().__init__()
            self.session = session

    def __init__(self, session: SessionView) -> None:
        super().__init__()
        self.session = session
        self.heard_at = time.monotonic()  # When its agent last said anything.
        self.view = TranscriptView(session.transcript)
        self.request = RequestBar(session, self.view.show_request)
        self._header = Label(classes="header")
        self._queue = Label(classes="queue")
        self._todos = Label(classes="queue")
        self._frame: object = None
        self.is_ready = asyncio.Event()  # Its parts are mounted, and can take the focus.

    def compose(self) -> ComposeResult:
        yield from (self._header, self.view, self._todos, self.request, self._queue)

    def on_mount(self) -> None:
        self.is_ready.set()

    def on_click(self) -> None:
        self.post_message(self.Clicked(self.session))

    def on_resize(self) -> None:
        self.tick()

    def sync(self, number: int, current: bool) -> None:
        session, app = self.session, app_of(self)
        title, place, is_targeted = self._title(number), self._place(), app.bench.is_targeted(session)
        if (frame := (title, place, current, is_targeted, app.palette)) != self._frame:
            self._frame, key = frame, app.bench.colour_key(session)
            colour = app.palette.accent(key) if key else app.palette.primary
            self.styles.border = (
                "heavy" if current else "round",
                Color.parse(colour if is_targeted else app.palette.muted),
            )
            self.border_title, self.border_subtitle = styled(self, title), styled(self, place)
        self.view.empty = self._welcome()
        footer = self._footer()
        self._queue.display = bool(footer)
        self._queue.show(footer)
        self.request.sync()
        self.tick()
        self.view.redraw()

    def _footer(self) -> list[Span]:
        """What waits, or what the user can do next."""
        state, transcript, key = self.session.state, self.session.transcript, app_of(self).keymap.label
        last = transcript.results[-1] if transcript.results and not self.session.is_busy else None
        if state.steering:
            return [("↳ not taken yet: ", "warning"), (one_line(state.steering[-1]), "")]
        if state.queue:
            count = f"{len(state.queue)} queued" if len(state.queue) > 1 else "queued"
            queued = [(f"⧗ {count} ({key('prompt.earlier')} edits): ", "warning"), (one_line(state.queue[-1]), "")]
            return [] if state.phase == "waiting" else queued
        if state.since_last_turn:
            return [("Since its turn: ", "warning"), (state.since_last_turn, "")]
        if last and last.is_rate_limited:
            return [(key("main.hand_over"), "key!main.hand_over"), (" goes on with another agent", "warning")]
        if last and transcript.plan():
            return [(key("main.plans"), "key!main.plans"), (" opens the plan, to approve it", "warning")]
        return []

    def _todo_line(self) -> list[Span]:
        """The list itself scrolls away, so its state stays here while something is left to do."""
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
        session, bench = self.session, app_of(self).bench
        if bench.blind:
            return [(f"{number} {bench.name_of(session)}", "bold")]
        wanted, seen = session.request.model, session.transcript.usage.model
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
        if helpers := session.transcript.usage.helper_models:
            spans.append((f" helpers: {one_line(', '.join(helpers))}", "muted"))
        return spans

    def _place(self) -> list[Span]:
        session, bench = self.session, app_of(self).bench
        spans: list[Span] = []
        if any(row.level == "unenforced" for row in session.state.weak_rules):
            spans.append(("✗ unenforced rules ", "error bold"))
        elif session.state.weak_rules:
            spans.append(("◐ partial rules ", "warning"))
        if session.request.policy.access != bench.policy.access:
            spans.append((f"access {session.request.policy.access} ", "warning"))
        folder = one_line(os.path.basename(session.request.cwd))
        place = "own worktree" if bench.task.will_isolate(session) else f"in {folder}/"
        spans.append((f"worktree {session.id[:6]}" if session.record.worktree else place, "muted"))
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
        """Update the header."""
        spending, todos = self._spending(), self._todo_line()
        if todos != list(self._todos.spans):
            self._todos.display = bool(todos)
            self._todos.show(todos)
        rows = 2 if spending and self.size.width < _ONE_ROW_FROM else 1
        if self._header.styles.height != Scalar.from_number(rows):
            self._header.styles.height = rows
        self._header.show(
            [*self._progress(), ("\n" if rows == 2 else " · " * bool(spending), "muted"), (spending, "muted")]
        )

    def _progress(self) -> list[Span]:
        session, results = self.session, self.session.transcript.results
        in_phase = time.time() - session.state.phase_began
        if session.state.phase in ("waiting", "preparing", "running"):
            clock = figures.seconds(in_phase) if in_phase >= 60 else f"{in_phase:.0f}s"
        else:
            took = results[-1].duration if results else None
            clock = "" if took is None else figures.seconds(took)
        spans = [status_of(session).span, (f" {clock}".rstrip(), "")]
        silence = min(in_phase, time.monotonic() - self.heard_at)
        if session.state.phase == "running" and silence >= SILENCE_SHOWN and not needs_user(session):
            spans.append((f" silent {silence:.0f}s", "warning"))
        if (share := session.transcript.usage.context_share or 0) >= NEARLY_FULL:
            spans.append((f" context {share:.0%} full", "warning"))
        if self.view.has_more_below and session.is_busy:
            spans.append((" ↓ more", "primary"))
        return spans

    def _spending(self) -> str:
        """What is not known is left out."""
        session, facts = self.session, []
        if (cost := session.total("cost")) is not None:
            facts.append(figures.dollars(cost))
        tokens = [(session.total(f"{side}put_tokens"), side) for side in ("in", "out")]
        if known := [f"{figures.tokens(count)} {side}" for count, side in tokens if count is not None]:
            facts.append(f"{'tokens ' * (self.size.width >= 50)}{', '.join(known)}")
        if 0 < (share := session.transcript.usage.context_share or 0) < NEARLY_FULL:
            facts.append(f"context {max(0.01, share):.0%}")
        return " · ".join(facts)
