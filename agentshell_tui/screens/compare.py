"""F6: the scoreboard, and below it the answers, the diffs or the check's output."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, get_args

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model import events, figures, scoreboard
from agentshell_core.model.changes import FileChange
from agentshell_core.model.checks import Verdict
from agentshell_core.model.commands.live import SetCheck
from agentshell_core.model.commands.work import ListChanges, ReadPatch, SuggestCheck
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.ranking import SUMMARY
from agentshell_core.model.text import fenced, one_line
from agentshell_core.model.transcript import Transcript

from ..keys import bindings
from ..render.rows import Span
from ..render.status import STATUSES, status_of
from ..widgets.label import KeyBar, Label
from ..widgets.pane_grid import MIN_WIDTH
from ..widgets.transcript_view import TranscriptView
from . import keeping
from .base import Page, Table
from .dialogs import Choose, Enter, ask

View = Literal["answers", "diff", "check"]
VIEWS: tuple[View, ...] = get_args(View)
_CHECKS: dict[Verdict, Span] = {
    "passed": ("✓ passed", "success"),
    "failed": ("✗ failed", "error"),
    "unverifiable": ("? unverifiable", "warning"),
    "unchecked": ("○ unchecked", "muted"),
}
_MAX_SIDE_BY_SIDE = 5
_SHORT_HEADER = ("#", "Agent", "Status", "Check", "Files", "Lines", "Text", "Time", "Tok", "Cost", "Tools")
_WIDE, _VERY_WIDE = 110, 130  # Columns from which the scoreboard has bars, and long ones.


def _bar(share: float, cells: int) -> str:
    halves = max(1, round(share * cells * 2)) if share else 0
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(cells + 1)


def _document(markdown: str) -> Transcript:
    return Transcript.of([events.Text(markdown)])


class CompareScreen(Page):
    SCOPES = ("compare", "pane")
    BINDINGS = bindings("compare", priority=True)
    DEFAULT_CSS = """
    CompareScreen #board { height: auto; max-height: 45%; }
    CompareScreen #remarks { max-height: 6; }
    CompareScreen #views { height: 1; }
    CompareScreen Horizontal { height: 1fr; }
    CompareScreen TranscriptView { width: 1fr; }
    CompareScreen #files { width: 32%; max-width: 56; height: 1fr; padding: 0; overflow-x: hidden; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._board, self._files = Table(), Table().add_class("framed")
        self._board.id, self._files.id, self._files.show_header = "board", "files", False
        self._remarks = Label(id="remarks", classes="note")
        self._switch = Label(id="views", classes="note")
        self._texts = [TranscriptView().add_class("framed") for _ in range(_MAX_SIDE_BY_SIDE)]
        self._ranked: list[Candidate] = []
        self._view = VIEWS[0]
        self._against: Candidate | None = None
        self._changed: list[FileChange] = []
        self._shown: object = None
        self._suggestion: str | None = None

    def compose(self) -> ComposeResult:
        yield from (self._title, self._board, self._remarks, self._switch)
        yield from (Horizontal(self._files, *self._texts), KeyBar("compare"))

    def on_mount(self) -> None:
        self.redraw()
        self.load("suggestion", self._suggest_check)

    async def _suggest_check(self) -> None:
        self._suggestion = await self.call(SuggestCheck(self.bench.cwd))
        self._detail()

    def on_resize(self) -> None:
        self.redraw()

    @property
    def comparison(self) -> Comparison:
        return self.bench.comparison

    @property
    def chosen(self) -> Candidate | None:
        return self._ranked[self._board.at] if self._board.at < len(self._ranked) else None

    def name_of(self, candidate: Candidate) -> Span:
        bench, session = self.bench, self.bench.session(candidate.result.id)
        if bench.blind:
            return (bench.name_of(session) if session else "A closed pane"), "primary"
        return one_line(candidate.label, 28), bench.accent(session) if session else f"@{candidate.result.agent}"

    def redraw(self) -> None:
        bench, comparison, before = self.bench, self.comparison, self.chosen
        self._ranked = comparison.ranked()
        ids = [each.result.id for each in self._ranked]
        cursor = 0  # It stays on the leader, unless the user has moved it to another candidate.
        if before and self._board.at and before.result.id in ids:
            cursor = ids.index(before.result.id)
        is_wide = self.size.width >= _WIDE
        header = [self.text((title, "")) for title in (scoreboard.HEADER if is_wide else _SHORT_HEADER)]
        self._board.fill(header, [self._row(each) for each in self._ranked], cursor, 2 if is_wide else 1)
        if working := [bench.name_of(session) for session in bench.sessions if session.is_busy]:
            state = (f"  ● waiting for {', '.join(working)}", "primary")
        else:
            state = (f"  {one_line(comparison.prompt)}", "muted")
        self._title.show([("Compare", "bold"), ("  blind" if bench.blind else "", "warning"), state])
        self._detail()

    def _row(self, candidate: Candidate) -> list[Text]:
        result, changed, session = candidate.result, candidate.changes, self.bench.session(candidate.result.id)
        unknown = [(figures.UNKNOWN, "muted")]
        place = self.comparison.place(result.id) or figures.UNKNOWN
        cells: list[list[Span]] = [
            [(str(place), ""), ("★" if self.comparison.picked == result.id else "", "warning")],
            [self.name_of(candidate)],
            [status_of(session).span if session and session.is_busy else STATUSES[result.status].span],
            [_CHECKS[candidate.check.verdict]] if candidate.check else unknown,
        ]
        if changed:
            cells.append([(str(len(changed.files)), ""), (" !test" if changed.test_files else "", "warning")])
            cells.append([(f"+{changed.added}", "success"), (f" -{changed.removed}", "error")])
        else:
            cells += [unknown, unknown]
        cells += [self._figure(candidate, column) for column in scoreboard.COLUMNS]
        return [self.text(*cell) for cell in cells]

    def _figure(self, candidate: Candidate, column: scoreboard.Column) -> list[Span]:
        """With a bar that shows it as a share of the column's highest."""
        value, highest = column.value(candidate), max(column.value(each) or 0 for each in self._ranked)
        bar = ""
        if highest and self.size.width >= _WIDE:
            bar = _bar((value or 0) / highest, 4 if self.size.width >= _VERY_WIDE else 2)
        if value is None:
            style = "muted"
        else:
            is_best = candidate.result.status == "succeeded" and value == column.best(self._ranked)
            style = "success bold" if is_best else ""
        return [(bar, "muted"), (column.show(value), style)]

    def on_data_table_row_highlighted(self, event: Table.RowHighlighted) -> None:
        if event.data_table is self._board:
            self._detail()
        elif self._view == "diff" and 0 <= event.cursor_row < len(self._changed):
            self.load("file", partial(self._show_file, self._changed[event.cursor_row]))

    def _detail(self) -> None:
        chosen, comparison = self.chosen, self.comparison
        remarks = comparison.caveats() + (scoreboard.remarks(chosen) if chosen and not self.bench.blind else [])
        why = comparison.why({each.result.id: self.name_of(each)[0] for each in self._ranked})
        heading = (why, "") if why else (SUMMARY if chosen else "", "muted")
        self._remarks.show([heading, *((f"\n! {one_line(each, 300)}", "warning") for each in remarks)])
        tabs: list[Span] = [
            (f" {v.capitalize()} ", f"{'reverse primary' if v == self._view else 'muted'}!screen.view('{v}')")
            for v in VIEWS
        ]
        self._switch.show([*tabs, (f"  {self._check_caption()}", "muted")])
        room = max(1, min(_MAX_SIDE_BY_SIDE, self.size.width // MIN_WIDTH))
        first = max(0, self._board.at - room + 1)
        beside = self._ranked[first : first + room] if self._view == "answers" else [chosen] if chosen else []
        showing = (self._view, beside, self._against, self.bench.blind, self.ui.palette)
        if showing == self._shown:
            return
        self._shown, self._files.display = showing, self._view == "diff" and bool(chosen)
        for number, view in enumerate(self._texts):
            view.display = number < max(1, len(beside))
        if not chosen:
            self._texts[0].load(_document("Nothing to compare yet. Go back, and send one prompt to several panes."))
        for view, each in zip(self._texts, beside, strict=False):
            view.border_title = self.text(self.name_of(each))
            if self._view == "answers":
                view.load(_document(each.result.response or "*It gave no answer.*"))
            elif self._view == "check":
                hint = f"No check has run. Press **{self.key('compare.check')}** to set one."
                view.load(_document(fenced(each.check.output or "(no output)") if each.check else hint), follow=True)
            else:
                self.load("changes", partial(self._show_changes, each))

    def _check_caption(self) -> str:
        if self.comparison.check:
            return f"check: {one_line(self.comparison.check)}"
        suggestion = self._suggestion
        return f"no check yet: {self.key('compare.check')} offers {suggestion}" if suggestion else ""

    def _rival_of(self, candidate: Candidate) -> Candidate | None:
        """The candidate that its diff is taken against, or None for the base."""
        return self._against if self._against and self._against.result.id != candidate.result.id else None

    def _trees(self, candidate: Candidate) -> tuple[str, str, str]:
        rival = self._rival_of(candidate)
        return self.comparison.cwd, (rival.tree if rival else candidate.base) or "", candidate.tree or ""

    async def _show_changes(self, candidate: Candidate) -> None:
        rival = self._rival_of(candidate)
        self._files.border_title = self.text((f"against {self.name_of(rival)[0] if rival else 'the base'}", ""))
        nothing = "No differences."
        if not candidate.tree:
            nothing = "It has no worktree of its own, so its changes are not known."
        try:
            cwd, old, new = self._trees(candidate)
            self._changed = (await self.call(ListChanges(cwd, old, new))).details if new else []
        except AgentShellError:  # git has pruned the trees, and the stored patch is what is left.
            self._changed, nothing = [], fenced(candidate.patch, "diff")
        self._texts[0].load(_document(nothing))
        rows = [
            [self.text((each.status[0].upper() + " ", "muted"), (one_line(each.path), ""), *self._counts(each))]
            for each in self._changed
        ]
        self._files.fill([Text()], rows, 0)
        if self._changed:
            await self._show_file(self._changed[0])

    def _counts(self, change: FileChange) -> list[Span]:
        if change.added is None:
            return [(" binary", "muted")]
        return [
            (f" +{change.added}", "success"),
            (f" -{change.removed}", "error"),
            (" mode" if change.mode else "", "warning"),
        ]

    async def _show_file(self, change: FileChange) -> None:
        if self.chosen:
            cwd, old, new = self._trees(self.chosen)
            paths = [path for path in (change.path, change.old_path) if path]
            self._texts[0].load(_document(fenced(await self.call(ReadPatch(cwd, old, new, paths)), "diff")))

    def action_view(self, view: View | None = None) -> None:
        self._view = view or VIEWS[(VIEWS.index(self._view) + 1) % len(VIEWS)]
        self._detail()

    def action_against(self) -> None:
        async def choose() -> None:
            others = [([self.name_of(each)], [each]) for each in self._ranked if each.tree and each != self.chosen]
            if (
                picked := await ask(self, Choose[list[Candidate]]("Diff against", [("The base", []), *others]))
            ) is not None:
                self._against = picked[0] if picked else None
                self.action_view("diff")

        self.attempt(choose())

    def action_check(self) -> None:
        async def run() -> None:
            body = "A shell command that passes when the task is done. It runs on a copy of each candidate."
            if (
                check := await ask(self, Enter("Check", self.comparison.check or self._suggestion or "", body))
            ) is not None:
                await self.call(SetCheck(self.bench.task.id, check or None))

        self.attempt(run())

    def action_blind(self) -> None:
        self.bench.set_blind(not self.bench.blind)

    def _keep(self, flow: Callable[[Page, Candidate], Awaitable[None]]) -> None:
        if self.chosen:
            self.attempt(flow(self, self.chosen))

    def action_apply(self) -> None:
        self._keep(keeping.apply)

    def action_pick(self) -> None:
        self._keep(keeping.pick)

    def action_branch(self) -> None:
        self._keep(keeping.branch)

    def action_patch(self) -> None:
        self._keep(keeping.patch)

    def action_review(self) -> None:
        self._keep(keeping.cross_review)

    def action_export(self) -> None:
        self._keep(lambda page, _: keeping.export_comparison(page))

    def action_wins(self) -> None:
        self.attempt(keeping.show_wins(self))

    def action_clean(self) -> None:
        self.attempt(keeping.clean(self))
