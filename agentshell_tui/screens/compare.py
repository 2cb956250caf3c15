"""F6: the scoreboard, and below it the answers, a diff, the tests or the check's output."""

from collections.abc import Awaitable, Callable
from typing import Literal, get_args

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model import events, figures, scoreboard
from agentshell_core.model.by_test import TestRow, rows_by_test
from agentshell_core.model.commands.live import SetCheck
from agentshell_core.model.commands.work import SuggestCheck
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.text import fenced, one_line, plural
from agentshell_core.model.transcript import Transcript

from ..keys import bindings
from ..render import results_by_test
from ..render.rows import Span
from ..render.status import CHECKS, STATUSES, status_of
from ..widgets.diff_panel import DiffPanel
from ..widgets.label import KeyBar, Label
from ..widgets.pane_grid import MIN_WIDTH
from ..widgets.transcript_view import TranscriptView
from . import correcting, keeping
from .base import Page, Table
from .dialogs import Enter, Read, ask
from .diff import DiffScreen

View = Literal["answers", "diff", "tests", "check"]
VIEWS: tuple[View, ...] = get_args(View)
_MAX_SIDE_BY_SIDE = 5
_WIDE, _VERY_WIDE = 120, 140  # Columns from which the scoreboard has bars, and long ones.
_MINOR_COLUMNS = ("First text", "Tools", "Tokens", "Files", "Time")  # In the order in which they make room.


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
    CompareScreen #texts, CompareScreen #tests { height: 1fr; }
    CompareScreen TranscriptView { width: 1fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._board, self._tests = Table(), Table().add_class("framed")
        self._board.id, self._tests.id = "board", "tests"
        self._remarks = Label(id="remarks", classes="note")
        self._switch = Label(id="views", classes="note")
        self._texts = [TranscriptView().add_class("framed") for _ in range(_MAX_SIDE_BY_SIDE)]
        self._text_row, self._diff = Horizontal(*self._texts, id="texts"), DiffPanel()
        self._ranked: list[Candidate] = []
        self._test_rows: list[TestRow] = []
        self._view = VIEWS[0]
        self._shown: object = None
        self._suggestion: str | None = None

    def compose(self) -> ComposeResult:
        yield from (self._title, self._board, self._remarks, self._switch)
        yield from (self._text_row, self._diff, self._tests, KeyBar("compare"))

    def on_mount(self) -> None:
        self.redraw()
        self.load("suggestion", self._suggest_check)

    async def _suggest_check(self) -> None:
        self._suggestion = await self.call(SuggestCheck(self.bench.cwd))
        self._detail()

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    @property
    def comparison(self) -> Comparison:
        return self.bench.comparison

    @property
    def chosen(self) -> Candidate | None:
        return self.bench.reading.current(self.comparison)

    def redraw(self) -> None:
        bench, comparison, chosen = self.bench, self.comparison, self.chosen
        self._ranked = comparison.ranked()
        cursor = [each.result.id for each in self._ranked].index(chosen.result.id) if chosen else 0
        self._board.fill(*self._header_and_rows(), cursor)
        working = [bench.name_of(session) for session in bench.sessions if session.is_busy]
        if comparison.progress:
            names = self._names()
            state = (f"  ● {comparison.progress.in_words(lambda each: names.get(each, 'a candidate'))}", "primary")
        elif working:
            state = (f"  ● waiting for {', '.join(working)}", "primary")
        else:
            state = (f"  {one_line(comparison.prompt)}", "muted")
        self._title.show([("Compare", "bold"), ("  blind" if bench.blind else "", "warning"), state])
        self._detail()

    def _header_and_rows(self) -> tuple[list[Text], list[list[Text]]]:
        """Without the minor columns that do not fit."""
        titles, rows = scoreboard.header(self.comparison), [self._row(each) for each in self._ranked]
        columns = {title: [self.text((title, "")), *cells] for title, *cells in zip(titles, *rows, strict=True)}
        for minor in _MINOR_COLUMNS:
            if sum(max(cell.cell_len for cell in cells) + 2 for cells in columns.values()) >= self.size.width:
                del columns[minor]
        header, *rows = map(list, zip(*columns.values(), strict=True))
        return header, rows

    def _row(self, candidate: Candidate) -> list[Text]:
        result, changed, session = candidate.result, candidate.changes, self.bench.session(candidate.result.id)
        unknown = [(figures.UNKNOWN, "muted")]
        place = self.comparison.places().get(result.id, figures.UNKNOWN)
        twins = [self._name_of(each) for each in self.comparison.identical_to(candidate)]
        cells: list[list[Span]] = [
            [(str(place), ""), ("★" if self.comparison.picked == result.id else "", "warning")],
            [self.bench.candidate_name(candidate), (f" = {twins[0]}" if twins else "", "muted")],
            [status_of(session).span if session and session.is_busy else STATUSES[result.status].span],
            [CHECKS[candidate.check.verdict]] if candidate.check else unknown,
        ]
        if changed:
            cells.append([(str(len(changed.files)), ""), (" +tests" if changed.test_files else "", "muted")])
            cells.append([(f"+{changed.added}", "success"), (f" -{changed.removed}", "error")])
        else:
            cells += [unknown, unknown]
        cells += [self._figure(candidate, column) for column in scoreboard.columns(self.comparison)]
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
            is_best = candidate in scoreboard.contenders(self._ranked) and value == column.best(self._ranked)
            style = "success bold" if is_best else ""
        return [(bar, "muted"), (column.show(value), style)]

    def on_data_table_row_highlighted(self, event: Table.RowHighlighted) -> None:
        """The cursor follows whoever leads, until the user moves it."""
        chosen, at = self.chosen, self._board.at
        if event.data_table is self._board and chosen and at < len(self._ranked):
            if self._ranked[at].result.id != chosen.result.id and self._ranked == self.comparison.ranked():
                self.bench.reading.candidate = self._ranked[at].result.id
            self._detail()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def _name_of(self, candidate: Candidate) -> str:
        return self.bench.candidate_name(candidate)[0]

    def _names(self) -> dict[str, str]:
        return {each.result.id: self._name_of(each) for each in self._ranked}

    def _detail(self) -> None:
        chosen, comparison = self.chosen, self.comparison
        self._show_remarks(chosen)
        tabs: list[Span] = [
            (f" {v.capitalize()} ", f"{'reverse primary' if v == self._view else 'muted'}!screen.view('{v}')")
            for v in VIEWS
        ]
        self._switch.show([*tabs, (f"  {self._check_caption()}", "muted")])
        self._test_rows = rows_by_test(self._ranked, comparison.flaky) if self._view == "tests" else []
        self._diff.display, self._tests.display = self._view == "diff", bool(self._test_rows)
        self._text_row.display = not (self._diff.display or self._tests.display)
        if self._diff.display:
            self._diff.sync()
        showing = (
            self._view,
            self._ranked,
            chosen,
            comparison.base_check,
            self.bench.blind,
            self.ui.palette,
            self.size,
        )
        if showing != self._shown:
            self._shown = showing
            if self._test_rows:
                self._show_tests()
            else:
                self._show_texts(chosen)

    def _show_remarks(self, chosen: Candidate | None) -> None:
        comparison, remarks = self.comparison, self.comparison.caveats()
        if chosen and self.bench.blind:  # A reason or a path could give it away.
            remarks += scoreboard.kinship(comparison, chosen, self._name_of)
        elif chosen:
            remarks += scoreboard.remarks(comparison, chosen)
        if chosen and (comments := correcting.comments_on(comparison, chosen)):
            remarks.insert(0, f"It has {plural(len(comments), 'comment')} that you have not sent.")
        decision = comparison.decision(self._names())
        heading = (decision.reason if self._ranked else "", "success" if decision.winner else "")
        self._remarks.show([heading, *((f"\n· {one_line(each, 300)}", "warning") for each in remarks)])

    def _show_tests(self) -> None:
        names = {each.result.id: self.bench.candidate_name(each) for each in self._ranked}
        header, rows = results_by_test.table(self._test_rows, names, self.size.width - 3)
        self._tests.fill(list(map(self.text, header)), [list(map(self.text, row)) for row in rows])
        self._tests.border_title = self.text((f"{self.key('compare.open')} shows a failure's output", ""))
        self._tests.border_subtitle = results_by_test.LEGEND

    def _show_texts(self, chosen: Candidate | None) -> None:
        room = max(1, min(_MAX_SIDE_BY_SIDE, self.size.width // MIN_WIDTH))
        first = max(0, self._board.at - room + 1)
        beside = self._ranked[first : first + room] if self._view == "answers" else [chosen] if chosen else []
        for number, view in enumerate(self._texts):
            view.display = number < max(1, len(beside))
        if not chosen:
            self._texts[0].load(_document("Nothing to compare yet. Go back, and send one prompt to several panes."))
        for view, each in zip(self._texts, beside, strict=False):
            view.border_title = None if self._view == "tests" else self.text(self.bench.candidate_name(each))
            view.load(_document(self._text_of(each)), follow=self._view == "check")

    def _text_of(self, candidate: Candidate) -> str:
        if self._view == "answers":
            return candidate.result.response or "*It gave no answer.*"
        if candidate.check is None:
            return f"No check has run. Press **{self.key('compare.check')}** to set one."
        if self._view == "check":
            return fenced(candidate.check.output or "(no output)")
        if any(each.check and each.check.tests for each in self._ranked):
            return "No test fails or was added, and none has another result than on the base."
        return "No results by test. The usual runners give them, and so does any that writes to `$AGENTSHELL_JUNIT`."

    def _check_caption(self) -> str:
        comparison, suggestion = self.comparison, self._suggestion
        if comparison.check:
            return f"{one_line(comparison.check)}" + f", retries {comparison.retries}" * bool(comparison.retries)
        return f"no check yet: {self.key('compare.check')} offers {suggestion}" if suggestion else ""

    def action_view(self, view: View | None = None) -> None:
        self._view = view or VIEWS[(VIEWS.index(self._view) + 1) % len(VIEWS)]
        self._detail()
        self.set_focus(self._tests if self._tests.display else self._board)

    def action_open(self) -> None:
        if self._tests.has_focus and self._tests.at < min(len(self._test_rows), results_by_test.MAX_ROWS):
            row, names = self._test_rows[self._tests.at], [self.bench.candidate_name(each) for each in self._ranked]
            self.app.push_screen(Read(row.name, results_by_test.outputs(row, names, self.comparison.base_check)))
        elif self.chosen:
            self.app.push_screen(DiffScreen())

    def action_against(self) -> None:
        async def choose(page: Page, candidate: Candidate) -> None:
            if await correcting.choose_rival(page, candidate):
                self.action_view("diff")

        self._keep(choose)

    def action_reply(self) -> None:
        self._keep(correcting.reply)

    def action_failure(self) -> None:
        self._keep(correcting.send_failure)

    def action_send(self) -> None:
        self._keep(correcting.send_comments)

    def action_retries(self) -> None:
        self.attempt(correcting.set_retries(self))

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
        self._keep(keeping.apply_chosen)

    def action_pick(self) -> None:
        self._keep(keeping.pick)

    def action_branch(self) -> None:
        self._keep(keeping.branch)

    def action_patch(self) -> None:
        self._keep(keeping.patch)

    def action_review(self) -> None:
        self._keep(correcting.cross_review)

    def action_export(self) -> None:
        self._keep(lambda page, _: keeping.export_comparison(page))

    def action_wins(self) -> None:
        self.attempt(keeping.show_wins(self))

    def action_clean(self) -> None:
        self.attempt(keeping.clean(self))
