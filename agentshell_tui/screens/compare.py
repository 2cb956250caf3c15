"""The compare screen: the scoreboard, and below it the answers, a diff, the tests or the check's output."""

import contextlib
from typing import Literal, get_args

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model import events, figures, scoreboard
from agentshell_core.model.by_test import TestRow, rows_by_test
from agentshell_core.model.commands.updating import CountNewCommits
from agentshell_core.model.commands.work import SuggestCheck
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import fenced, one_line, plural
from agentshell_core.model.transcript import Transcript

from ..render import pull_request_words, results_by_test
from ..render.rows import Span
from ..render.status import CHECKS, STATUSES, status_of
from ..widgets.diff_panel import DiffPanel
from ..widgets.label import KeyBar, Label
from ..widgets.pane_grid import MIN_WIDTH
from ..widgets.transcript_view import TranscriptView
from .base import Page, Table, column_widths

DetailView = Literal["answers", "diff", "tests", "check"]
_VIEWS: tuple[DetailView, ...] = get_args(DetailView)

_MAX_SIDE_BY_SIDE = 5
_COUNT_COMMITS_SECONDS = 5
_BARS_FROM_WIDTH = 120
_LONG_BARS_FROM_WIDTH = 140
_MINOR_COLUMNS = ("First text", "Tools", "Tokens", "Files", "Time")  # They make room in this order.
_UNKNOWN: Span = (figures.UNKNOWN, "muted")


def _bar(share: float, cells: int) -> str:
    """Draw a share between 0 and 1 in half cells. Any share above 0 gets at least one half."""
    halves = 0
    if share:
        halves = max(1, round(share * cells * 2))
    return ("━" * (halves // 2) + "╸" * (halves % 2)).ljust(cells + 1)


def _ordinal(place: int) -> str:
    """Write a place as `1st` or `2nd`, so that it is not taken for the pane's number beside it."""
    if place % 100 in (11, 12, 13):
        return f"{place}th"
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"{place}{suffix}"


def _document(markdown: str) -> Transcript:
    return Transcript.of([events.Text(markdown)])


class CompareScreen(Page):
    SCOPES = ("compare", "pane")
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
        self._board = Table()
        self._board.id = "board"
        self._remarks = Label(id="remarks", classes="note")
        self._view_tabs = Label(id="views", classes="note")
        self._texts = [TranscriptView().add_class("framed") for _ in range(_MAX_SIDE_BY_SIDE)]
        self._text_row = Horizontal(*self._texts, id="texts")
        self._diff = DiffPanel()
        self._tests = Table().add_class("framed")
        self._tests.id = "tests"
        self.ranked: list[Candidate] = []  # The candidates as the scoreboard now lists them.
        self.suggested_check: str | None = None
        self._test_rows: list[TestRow] = []
        self._view = _VIEWS[0]
        self._last_drawn: object = None  # All that the texts or the tests depended on when they were last drawn.

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._board
        yield self._remarks
        yield self._view_tabs
        yield self._text_row
        yield self._diff
        yield self._tests
        yield KeyBar("compare")

    def on_mount(self) -> None:
        self.redraw()
        self.load("suggestion", self._suggest_check)
        self.set_interval(_COUNT_COMMITS_SECONDS, self._count_new_commits)
        self._count_new_commits()

    def _count_new_commits(self) -> None:
        """Ask how far the user's branch has moved, since they commit in another window."""

        async def count() -> None:
            with contextlib.suppress(AgentShellError):  # A lost host is reported elsewhere.
                await self.bench.client.call(CountNewCommits(self.bench.task.id))

        self.load("commits", count)

    async def _suggest_check(self) -> None:
        self.suggested_check = await self.call(SuggestCheck(self.bench.cwd))
        self._show_detail()

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    @property
    def comparison(self) -> Comparison:
        return self.bench.comparison

    @property
    def chosen(self) -> Candidate | None:
        """The candidate under the cursor."""
        return self.bench.current_candidate

    @property
    def chosen_test(self) -> TestRow | None:
        """The test under the cursor, while the table of tests has the focus."""
        shown_rows = self._test_rows[: results_by_test.MAX_ROWS]
        if self._tests.has_focus and self._tests.at < len(shown_rows):
            return shown_rows[self._tests.at]
        return None

    def _name_of(self, candidate: Candidate) -> str:
        name, _ = self.bench.candidate_name(candidate)
        return name

    def _names_by_id(self) -> dict[str, str]:
        return {candidate.result.id: self._name_of(candidate) for candidate in self.ranked}

    def redraw(self) -> None:
        self.ranked = self.comparison.ranked()
        self._show_scoreboard()
        title = [("Compare", "bold")]
        if self.bench.blind:
            title.append(("  blind", "warning"))
        self._title.show([*title, self._progress_or_prompt()])
        self._show_detail()

    def _progress_or_prompt(self) -> Span:
        progress = self.comparison.progress
        if progress:
            names = self._names_by_id()
            return f"  ● {progress.in_words(lambda candidate_id: names.get(candidate_id, 'a candidate'))}", "primary"
        working = [self.bench.name_of(session) for session in self.bench.sessions if session.is_busy]
        if working:
            return f"  ● waiting for {', '.join(working)}", "primary"
        return f"  {self.comparison.title}  {scoreboard.where_it_stands(self.comparison)}".rstrip(), "muted"

    # The scoreboard.

    def _show_scoreboard(self) -> None:
        """Fill the scoreboard, leaving out the minor columns that do not fit."""
        titles = list(scoreboard.header(self.comparison))
        header = [self.text((title, "")) for title in titles]
        rows = [self._row(candidate) for candidate in self.ranked]
        for minor in _MINOR_COLUMNS:
            if sum(column_widths([header, *rows])) < self.size.width:
                break
            index = titles.index(minor)
            del titles[index]
            for row in [header, *rows]:
                del row[index]
        chosen = self.chosen
        cursor = 0
        if chosen:
            cursor = [candidate.result.id for candidate in self.ranked].index(chosen.result.id)
        self._board.fill(header, rows, cursor)

    def _row(self, candidate: Candidate) -> list[Text]:
        verdict = CHECKS[candidate.check.verdict] if candidate.check else _UNKNOWN
        cells = [self._place_cell(candidate), self._name_cell(candidate), [self._status_of(candidate)], [verdict]]
        cells += _change_cells(candidate)
        cells += [self._figure_cell(candidate, column) for column in scoreboard.columns(self.comparison)]
        return [self.text(*cell) for cell in cells]

    def _place_cell(self, candidate: Candidate) -> list[Span]:
        place = self.comparison.places().get(candidate.result.id)
        spans = [(_ordinal(place) if place else figures.UNKNOWN, "")]
        if self.comparison.picked == candidate.result.id:
            spans.append(("★", "warning"))
        return spans

    def _name_cell(self, candidate: Candidate) -> list[Span]:
        spans = [self.bench.numbered_name(candidate)]
        twins = self.comparison.identical_to(candidate)
        if twins:
            spans.append((f" = {self._name_of(twins[0])}", "muted"))
        return spans

    def _status_of(self, candidate: Candidate) -> Span:
        session = self.bench.session(candidate.result.id)
        if session and session.is_busy:
            return status_of(session).span
        return STATUSES[candidate.result.status].span

    def _figure_cell(self, candidate: Candidate, column: scoreboard.Column) -> list[Span]:
        """Return a figure, after a bar that shows it as a share of the column's highest."""
        value = column.value(candidate)
        highest = max(column.value(other) or 0 for other in self.ranked)
        bar = ""
        if highest and self.size.width >= _BARS_FROM_WIDTH:
            cells = 4 if self.size.width >= _LONG_BARS_FROM_WIDTH else 2
            bar = _bar((value or 0) / highest, cells)
        style = ""
        if value is None:
            style = "muted"
        elif candidate in scoreboard.contenders(self.ranked) and value == column.best(self.ranked):
            style = "success bold"
        return [(bar, "muted"), (column.show(value), style)]

    def on_data_table_row_highlighted(self, event: Table.RowHighlighted) -> None:
        """Note where the user has moved the cursor. Until they move it, it follows whoever leads."""
        chosen = self.chosen
        if event.data_table is not self._board or chosen is None or self._board.at >= len(self.ranked):
            return
        id_at_cursor = self.ranked[self._board.at].result.id
        # If the ranking has changed since the board was drawn, the difference is not the user's doing.
        if id_at_cursor != chosen.result.id and self.ranked == self.comparison.ranked():
            self.bench.reading.candidate = id_at_cursor
        self._show_detail()

    async def on_data_table_row_selected(self) -> None:
        await self.ui.perform("compare.open")

    # What stands below the scoreboard.

    def action_view(self, view: DetailView) -> None:
        """Switch to a view. A click on its tab runs this."""
        self._view = view
        self._show_detail()
        self.set_focus(self._tests if self._tests.display else self._board)

    def show_next_view(self) -> None:
        following = (_VIEWS.index(self._view) + 1) % len(_VIEWS)
        self.action_view(_VIEWS[following])

    def _show_detail(self) -> None:
        chosen = self.chosen
        comparison = self.comparison
        self._show_remarks(chosen)
        self._show_view_tabs()
        self._test_rows = []
        if self._view == "tests":
            self._test_rows = rows_by_test(self.ranked, comparison.flaky)
        self._diff.display = self._view == "diff"
        self._tests.display = bool(self._test_rows)
        self._text_row.display = not (self._diff.display or self._tests.display)
        if self._diff.display:
            self._diff.sync()

        inputs = (self._view, self.ranked, chosen, comparison.base_check, self.bench.blind, self.ui.palette, self.size)
        if inputs == self._last_drawn:  # Drawing again would lose the place to which the user has scrolled.
            return
        self._last_drawn = inputs
        if self._test_rows:
            self._show_tests()
        else:
            self._show_texts(chosen)

    def _show_view_tabs(self) -> None:
        spans: list[Span] = []
        for view in _VIEWS:
            style = "reverse primary" if view == self._view else "muted"
            spans.append((f" {view.capitalize()} ", f"{style}!screen.view('{view}')"))
        self._view_tabs.show([*spans, (f"  {self._check_caption()}", "muted")])

    def _check_caption(self) -> str:
        comparison = self.comparison
        if comparison.check and comparison.retries:
            return f"{one_line(comparison.check)}, retries {comparison.retries}"
        if comparison.check:
            return one_line(comparison.check)
        offer = self.bench.offered_check or self.suggested_check
        if offer:
            return f"no check yet: {self.key('compare.check')} offers {one_line(offer)}"
        return ""

    def _show_remarks(self, chosen: Candidate | None) -> None:
        """Show who wins and why, and then what the user should know about the chosen candidate."""
        comparison = self.comparison
        remarks = comparison.caveats()
        if chosen:
            if self.bench.blind:  # The other remarks hold reasons and paths, which could give the agent away.
                remarks += scoreboard.kinship(comparison, chosen, self._name_of)
            else:
                remarks += scoreboard.remarks(comparison, chosen)
            comments = self.bench.comments_on(chosen)
            if comments:
                remarks.insert(0, f"It has {plural(len(comments), 'comment')} that you have not sent.")
        spans: list[Span] = []
        if self.ranked:
            decision = comparison.decision(self._names_by_id())
            spans.append((decision.reason, "success" if decision.winner else ""))
        pull_request = self.bench.pull_request
        if pull_request:
            words = f"\nPull request {pull_request.in_words}"
            if pull_request.has_feedback:
                words += f" {self.key('compare.feedback')} sends that to the agent."
            spans += [(words, pull_request_words.style(pull_request)), (f" {pull_request.url}", "muted")]
        spans += [(f"\n· {one_line(remark, 300)}", "warning") for remark in remarks]
        self._remarks.show(spans)

    def _show_tests(self) -> None:
        names = {candidate.result.id: self.bench.candidate_name(candidate) for candidate in self.ranked}
        header, rows = results_by_test.table(self._test_rows, names, self.size.width - 3)
        self._tests.fill([self.text(cell) for cell in header], [[self.text(cell) for cell in row] for row in rows])
        self._tests.border_title = self.text((f"{self.key('compare.open')} shows a failure's output", ""))
        self._tests.border_subtitle = results_by_test.LEGEND

    def _show_texts(self, chosen: Candidate | None) -> None:
        candidates = self._candidates_side_by_side(chosen)
        for index, view in enumerate(self._texts):
            view.display = index == 0 or index < len(candidates)
        if chosen is None:
            self._texts[0].load(_document("Nothing to compare yet. Go back, and send one prompt to several panes."))
        for view, candidate in zip(self._texts, candidates, strict=False):
            view.border_title = None if self._view == "tests" else self.text(self.bench.candidate_name(candidate))
            view.load(_document(self._text_of(candidate)), follow=self._view == "check")

    def _candidates_side_by_side(self, chosen: Candidate | None) -> list[Candidate]:
        """Return whose texts to show: as many answers as fit, up to the chosen one, or else the chosen one alone."""
        if chosen is None:
            return []
        if self._view != "answers":
            return [chosen]
        room = max(1, min(_MAX_SIDE_BY_SIDE, self.size.width // MIN_WIDTH))
        first = max(0, self._board.at - room + 1)
        return self.ranked[first : first + room]

    def _text_of(self, candidate: Candidate) -> str:
        if self._view == "answers":
            return candidate.result.response or "*It gave no answer.*"
        if candidate.check is None:
            return f"No check has run. Press **{self.key('compare.check')}** to set one."
        if self._view == "check":
            return fenced(candidate.check.output or "(no output)")
        if any(other.check and other.check.tests for other in self.ranked):
            return "No test fails or was added, and none has another result than on the base."
        return "No results by test. The usual runners give them, and so does any that writes to `$AGENTSHELL_JUNIT`."


def _change_cells(candidate: Candidate) -> list[list[Span]]:
    """Return the cells for how many files and how many lines a candidate changed."""
    changes = candidate.changes
    if not changes:
        return [[_UNKNOWN], [_UNKNOWN]]
    files = [(str(len(changes.files)), "")]
    if changes.test_files:
        files.append((" +tests", "muted"))
    lines = [(f"+{changes.added}", "success"), (f" -{changes.removed}", "error")]
    return [files, lines]
