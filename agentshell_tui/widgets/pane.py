"""One agent's pane: header, transcript, request and queue."""

import os

from textual.app import ComposeResult
from textual.color import Color
from textual.containers import Vertical
from textual.css.scalar import Scalar
from textual.message import Message

from agentshell_core import figures
from agentshell_core.sessions.outcome import is_other_model
from agentshell_core.text import one_line

from ..render.rows import Span
from ..seat import Seat
from .label import Label, app_of, styled
from .request_bar import RequestBar
from .transcript_view import TranscriptView

SILENCE_SHOWN = 5


class Pane(Vertical):
    DEFAULT_CSS = """
    Pane { border: round $panel; padding-left: 1; height: 1fr; border-subtitle-align: left; }
    Pane > .header { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }
    Pane > .queue { height: 1; display: none; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    class Clicked(Message):
        def __init__(self, seat: Seat) -> None:
            super().__init__()
            self.seat = seat

    def __init__(self, seat: Seat) -> None:
        super().__init__()
        self.seat = seat
        self.view = TranscriptView(seat.session.transcript)
        self.request = RequestBar(seat)
        self._header = Label(classes="header")
        self._queue = Label(classes="queue")
        self._frame: object = None

    def compose(self) -> ComposeResult:
        yield from (self._header, self.view, self.request, self._queue)

    def on_click(self) -> None:
        self.post_message(self.Clicked(self.seat))

    def on_resize(self) -> None:
        self.tick()

    def sync(self, number: int, current: bool) -> None:
        seat, app = self.seat, app_of(self)
        title, place = self._title(number), self._place()
        if (frame := (title, place, current, seat.targeted, app.palette)) != self._frame:
            self._frame = frame
            colour = app.palette.accent(seat.accent[1:]) if seat.accent[0] == "@" else app.palette.primary
            self.styles.border = (
                "heavy" if current else "round",
                Color.parse(colour if seat.targeted else app.palette.muted),
            )
            self.border_title, self.border_subtitle = styled(self, title), styled(self, place)
        self.view.empty = self._welcome()
        self._queue.display = bool(seat.queue) and seat.phase != "idle"
        if seat.queue:
            count = f"{len(seat.queue)} queued" if len(seat.queue) > 1 else "queued"
            self._queue.show(
                [
                    (f"⧗ {count} ({app.keymap.label('prompt.earlier')} edits): ", "warning"),
                    (one_line(seat.queue[-1]), ""),
                ]
            )
        self.request.sync()
        self.tick()
        self.view.redraw()

    def _title(self, number: int) -> list[Span]:
        seat, session = self.seat, self.seat.session
        if seat.alias:
            return [(f"{number} {seat.alias}", "bold")]
        wanted, seen = session.request.model, session.transcript.usage.model
        spans = [
            (f"{number} {session.agent.name}", f"{seat.accent} bold"),
            (f" {one_line(seen or wanted or figures.UNKNOWN)}", "foreground"),
        ]
        if is_other_model(wanted, seen):
            spans.append((f" ≠ {one_line(wanted or '')}", "warning bold"))
        if session.request.effort:
            spans.append((f" {session.request.effort}", "muted"))
        if session.agent.adapter.protocol == "demo":
            spans.append((" (scripted)", "muted"))
        elif session.agent.adapter.tested_version is None:
            spans.append((" (unverified)", "warning"))
        if helpers := session.transcript.usage.helper_models:
            spans.append((f" helpers: {one_line(', '.join(helpers))}", "muted"))
        return spans

    def _place(self) -> list[Span]:
        seat, session, bench = self.seat, self.seat.session, app_of(self).bench
        spans: list[Span] = []
        if seat.weak_rules:
            worst = "✗ unenforced" if any(row.level == "unenforced" for row in seat.weak_rules) else "◐ partial"
            spans.append((f"{worst} rules ", "error bold" if worst[0] == "✗" else "warning"))
        if session.request.policy.access != bench.policy.access:
            spans.append((f"access {session.request.policy.access} ", "warning"))
        if session.record.worktree:
            return [*spans, (f"worktree {session.id[:6]}", "muted")]
        folder = one_line(os.path.basename(session.request.cwd))
        return [*spans, ("own worktree" if bench.will_isolate(seat) else f"in {folder}/", "muted")]

    def _welcome(self) -> list[Span]:
        adapter = self.seat.session.agent.adapter
        if adapter.protocol == "demo":
            return [
                ("", ""),
                ("A scripted demo agent, with no model behind it. Press Enter to send the prompt.", "muted"),
            ]
        return [("", ""), ("Type a prompt below, and press Enter.", "muted")]

    def tick(self) -> None:
        """Update the header."""
        seat, session = self.seat, self.seat.session
        transcript, usage = session.transcript, session.transcript.usage
        state, elapsed = seat.state, seat.elapsed
        clock = figures.seconds(elapsed) if not seat.busy or (elapsed or 0) >= 60 else f"{elapsed or 0:.0f}s"
        first: list[Span] = [state, (f" {clock}", "")]
        if session.silence >= SILENCE_SHOWN:
            first.append((f" silent {session.silence:.0f}s", "warning"))
        if self.view.top is not None and seat.busy:
            first.append((" ↓ more", "primary"))
        totals = []
        for figure in ("input_tokens", "output_tokens", "cost"):
            known = [
                each
                for each in (transcript.total(figure), getattr(usage, figure) if session.running else None)
                if each is not None
            ]
            totals.append(sum(known) if known else None)
        full = (
            f"{max(0.01, usage.context_used / usage.context_size):.0%}"
            if usage.context_used and usage.context_size
            else figures.UNKNOWN
        )
        cost = f"${figures.UNKNOWN}" if totals[2] is None else figures.dollars(totals[2])
        spent = (f"↑{figures.tokens(totals[0])} ↓{figures.tokens(totals[1])}  {cost}  ctx {full}", "muted")
        rows = 1 if self.size.width >= 56 else 2
        if self._header.styles.height != Scalar.from_number(rows):
            self._header.styles.height = rows
        self._header.show([*first, ("\n" if rows == 2 else "  ", ""), spent])
