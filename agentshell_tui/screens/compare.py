"""The compare screen answers "whose work should I keep, and why?".

The verdict stands at the top, and its evidence in a table below it. The rest shows the table's selected cell.
"""

import contextlib

from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model import events, judge_words, scoreboard
from agentshell_core.model.by_test import TestRow, rows_by_judge, rows_by_test
from agentshell_core.model.checks import JUDGE
from agentshell_core.model.commands.updating import CountNewCommits
from agentshell_core.model.commands.work import SuggestCheck
from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.decision import WinnerDecision
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import fenced, one_line, plural, some
from agentshell_core.model.transcript import Transcript

from ..render import compare_words, evidence_rows, pull_request_words
from ..render.evidence_rows import Cell, EvidenceRow, RowKind
from ..render.evidence_table import ending
from ..render.rows import Span, joined
from ..render.status import STATUSES, needs_user, status_of
from ..widgets.diff_panel import DiffPanel
from ..widgets.evidence_board import EvidenceBoard
from ..widgets.label import KeyBar, Label
from ..widgets.pane_grid import MIN_WIDTH
from ..widgets.transcript_view import TranscriptView
from .base import Page

_MAX_SIDE_BY_SIDE = 5
_COUNT_COMMITS_SECONDS = 5
_ROOMY_FROM_HEIGHT = 30
_MINOR_FIGURES_FROM_HEIGHT = 45
_DIFF_BESIDE_ANSWER_FROM_WIDTH = 110
_MOST_NAMED_IN_HEADLINE = 2
_LONGEST_REMARK = 300
_LINES_FOR_THE_JUDGE = 2


class CompareScreen(Page):
    SCOPES = ("compare", "pane")
    DEFAULT_CSS = """
    CompareScreen #verdict { padding: 0 1; }
    CompareScreen #reason { padding: 0 1 0 3; max-height: 6; }
    CompareScreen EvidenceBoard { margin: 1 1 0 1; }
    CompareScreen #remarks { padding: 0 1 0 3; max-height: 4; }
    CompareScreen.roomy #verdict, CompareScreen.roomy #remarks, CompareScreen.roomy #detail { margin-top: 1; }
    CompareScreen #detail { height: 1fr; }
    CompareScreen TranscriptView { width: 2fr; }
    CompareScreen DiffPanel { width: 3fr; border: round $panel; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._verdict = Label(id="verdict")
        self._reason = Label(id="reason")
        self.board = EvidenceBoard()
        self._remarks = Label(id="remarks")
        self._texts = [TranscriptView().add_class("framed") for _ in range(_MAX_SIDE_BY_SIDE)]
        self._diff = DiffPanel()
        self.candidates: list[Candidate] = []  # In the order of the table's columns, which is that of the panes.
        self.suggested_check: str | None = None
        self._shown_texts: list[tuple[Span, str]] = []

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._verdict
        yield self._reason
        yield self.board
        yield self._remarks
        yield Horizontal(*self._texts, self._diff, id="detail")
        yield KeyBar("compare")

    def on_mount(self) -> None:
        self.redraw()
        self.set_focus(self.board)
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
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    @property
    def comparison(self) -> Comparison:
        return self.bench.comparison

    @property
    def chosen(self) -> Candidate | None:
        """The candidate under the cursor. Until the user moves the cursor, it follows whoever leads."""
        return self.bench.current_candidate

    @property
    def chosen_test(self) -> TestRow | None:
        """The test under the cursor."""
        row = self.board.row
        return row.test if row else None

    def _name_of(self, candidate: Candidate) -> str:
        name, _ = self.bench.candidate_name(candidate)
        return name

    def _whole_name_of(self, candidate: Candidate) -> str:
        """Return a candidate's name with nothing cut out of it. In blind mode it is still a letter."""
        return self._name_of(candidate) if self.bench.blind else one_line(candidate.label)

    def _names_by_id(self) -> dict[str, str]:
        return {candidate.result.id: self._name_of(candidate) for candidate in self.candidates}

    def _column_of(self, candidate: Candidate) -> int:
        return [each.result.id for each in self.candidates].index(candidate.result.id)

    def redraw(self) -> None:
        self.candidates = self.bench.candidates
        self.set_class(self.size.height >= _ROOMY_FROM_HEIGHT, "roomy")
        self._show_title()
        decision = self.comparison.decision(self._names_by_id())
        self._show_verdict(decision)
        self._show_board(decision)
        self._show_detail()

    def _show_title(self) -> None:
        title = [("Compare", "bold")]
        if self.bench.blind:
            title.append(("  blind", "primary"))
        title.append((f"  {self.comparison.title}", ""))
        title.append((f"  {scoreboard.where_it_stands(self.comparison)}", "muted"))
        self._title.show(title)

    # The verdict.

    def _show_verdict(self, decision: WinnerDecision) -> None:
        """Show who wins and why, or what is still under way."""
        comparison = self.comparison
        activity = self._activity()
        lines: list[list[Span]] = []
        if activity:
            headline = (f"● No verdict yet: {activity}", "primary bold")
            lines += self._lines_on_unfinished_agents()
            if comparison.judging:
                lines.append([(self.key("compare.judge"), "key"), (" stops the judge.", "muted")])
        elif not self.candidates:
            headline = ("○ Nothing to compare yet", "bold")
            advice = "Go back, and send one prompt to several panes. Their work is weighed here."
            lines.append([(self.bench.unmeasured_work or advice, "muted")])
        else:
            headline = compare_words.headline(decision)
            lines.append([(compare_words.reason(decision), "")])
            lines += self._lines_on_the_judge(decision)
            if comparison.lacks_a_check:
                lines.append(self._offer_of_a_check())

        for caveat in comparison.caveats():
            lines.append([(one_line(caveat, _LONGEST_REMARK), "warning")])
        if self.bench.pull_request:
            lines.append(self._pull_request_line())
        self._verdict.show([headline])
        self._reason.show(joined(lines, ("\n", "")))
        self._reason.display = bool(lines)

    def _activity(self) -> str:
        """Return the run of the check or the agents that a verdict still waits for. It is empty if there is none."""
        progress = self.comparison.progress
        if progress:
            names = self._names_by_id()
            return progress.in_words(lambda candidate_id: names.get(candidate_id, "a candidate"))
        if self.comparison.judging:
            return self.comparison.judging.in_words
        working = [self.bench.name_of(session) for session in self.bench.sessions if session.is_busy]
        if len(working) > _MOST_NAMED_IN_HEADLINE:
            return f"waiting for {len(working)} agents"
        if working:
            return f"waiting for {', '.join(working)}"
        return ""

    def _lines_on_unfinished_agents(self) -> list[list[Span]]:
        """Name the agents that wait for the user, and those that have no column until their first turn ends."""
        asking = []
        without_column = []
        for session in self.bench.sessions:
            if needs_user(session):
                asking.append(self.bench.numbered_pane(session))
            elif session.is_busy and session.id not in self.comparison.candidates:
                without_column.append(self.bench.numbered_pane(session))

        lines: list[list[Span]] = []
        if asking:
            words = f"? A request waits for you in {some(asking, 3)}. {self.key('compare.back')} goes back to it."
            lines.append([(words, "warning bold")])
        if without_column:
            lines.append([(f"Still at work, and not in the table yet: {some(without_column, 3)}.", "muted")])
        return lines

    def _lines_on_the_judge(self, decision: WinnerDecision) -> list[list[Span]]:
        """Say what came of the judging and what it cost, and offer a judge where that could help."""
        comparison = self.comparison
        judgement = comparison.judgement
        names = self._names_by_id()
        lines: list[list[Span]] = []
        if judgement and (decision.is_opinion or not decision.winner):
            has_failed = judgement.status == "failed" and comparison.fresh_judgement is not None
            said = judge_words.outcome(comparison, names) or judge_words.explanation(comparison, names)
            if said:
                longest = min(_LONGEST_REMARK, _LINES_FOR_THE_JUDGE * max(self.size.width - 10, 40))
                lines.append([(one_line(said, longest), "error" if has_failed else "")])
            if judgement.status != "not asked":
                lines.append([(f"Judge: {judge_words.expense(judgement)}.", "muted")])
        if not decision.winner and comparison.why_no_judge() is None:
            lines.append([(self.key("compare.judge"), "key"), (" asks a judge.", "muted")])
        return lines

    def _offer_of_a_check(self) -> list[Span]:
        words = " sets one, such as the command that runs your tests."
        offer = self.bench.offered_check or self.suggested_check
        if offer:
            words = f" offers {one_line(offer)}"
        return [(self.key("compare.check"), "key"), (words, "muted")]

    def _pull_request_line(self) -> list[Span]:
        pull_request = self.bench.pull_request
        assert pull_request is not None
        words = f"Pull request {pull_request.in_words}"
        if pull_request.has_feedback:
            words += f" {self.key('compare.feedback')} sends that to the agent."
        return [(words, pull_request_words.style(pull_request)), (f" {pull_request.url}", "muted")]

    # The table.

    def _show_board(self, decision: WinnerDecision) -> None:
        chosen = self.chosen
        self.board.display = chosen is not None
        if chosen is None:
            self.board.fill([], 0, width=0, height=0)
            return
        self.board.fill(
            self._rows(decision),
            self._column_of(chosen),
            width=self.size.width - 2,
            height=self.size.height * 2 // 5,
        )
        if self.focused is None:
            self.set_focus(self.board)

    def _rows(self, decision: WinnerDecision) -> list[EvidenceRow]:
        comparison = self.comparison
        candidates = self.candidates
        base = Cell.plain(("base", "muted")) if comparison.check else evidence_rows.EMPTY
        headings = [self._heading(candidate, decision) for candidate in candidates]
        rows = [EvidenceRow("names", ("Answer", "muted"), headings, base)]

        states = [self._state_of(candidate) for candidate in candidates]
        if any(state != STATUSES["succeeded"].span for state in states):
            rows.append(evidence_rows.run_row(states))
        rows.append(evidence_rows.check_row(comparison, candidates))

        authors = {candidate.result.id: self._author(candidate) for candidate in candidates}
        authors[JUDGE] = Cell([(JUDGE, "")], [("judge", "")])
        judgement = comparison.fresh_judgement
        tests = rows_by_judge(judgement.tests, candidates) if judgement else []
        tests += rows_by_test(candidates, comparison.flaky)
        for test in tests:
            rows.append(evidence_rows.row_of_test(test, authors.get(test.author or "")))
        if judgement and judgement.status in ("answered", "failed"):
            rows.append(evidence_rows.judge_row(comparison, candidates))

        rows.append(evidence_rows.change_row(candidates))
        is_tall = self.size.height >= _MINOR_FIGURES_FROM_HEIGHT
        return rows + evidence_rows.figure_rows(comparison, candidates, with_minor=is_tall)

    def _heading(self, candidate: Candidate, decision: WinnerDecision) -> Cell:
        """Return a candidate's name after its pane's number, with a mark if it has won or the user has picked it."""
        full_name, style = self.bench.numbered_name(candidate)
        number = full_name.removesuffix(self._name_of(candidate))
        all_names = [self._whole_name_of(each) for each in self.candidates]
        short_name = number + compare_words.short_name(self._whole_name_of(candidate), all_names)

        marks: list[Span] = []
        has_won = decision.winner == candidate.result.id and not self._activity()
        if has_won and decision.is_opinion:
            marks.append((f" {compare_words.OPINION}", ""))
        elif has_won:
            marks.append((" ★", "success"))
        if self.comparison.picked == candidate.result.id:
            marks.append((" picked", "primary"))
        return Cell([(full_name, f"{style} bold"), *marks], [(short_name, f"{style} bold"), *marks])

    def _author(self, candidate: Candidate) -> Cell:
        name, style = self.bench.candidate_name(candidate)
        return Cell([(name, style)], [(self.bench.short_name(candidate), style)])

    def _state_of(self, candidate: Candidate) -> Span:
        session = self.bench.session(candidate.result.id)
        if session and session.is_busy:
            return status_of(session).span
        return STATUSES[candidate.result.status].span

    def action_select(self, row: int, column: int) -> None:
        """Move the cursor to a cell. A click on it runs this."""
        self.set_focus(self.board)
        self.board.select(row, column)

    def on_evidence_board_moved(self, event: EvidenceBoard.Moved) -> None:
        if event.column < len(self.candidates):
            self.bench.reading.candidate = self.candidates[event.column].result.id
        self._show_detail()

    # The selected cell.

    def _show_detail(self) -> None:
        chosen = self.chosen
        row = self.board.row
        self._show_remarks(chosen)
        if chosen is None or row is None:
            self._diff.display = False
            self._show_texts([], follow=False)
            return

        self._diff.display = self._shows_diff(chosen, row.kind)
        if self._diff.display:
            self._diff.sync()
        self._show_texts(self._texts_for(chosen, row), follow=row.kind == "check")

    def _shows_diff(self, chosen: Candidate, kind: RowKind) -> bool:
        if kind == "change":
            return True
        has_room = self.size.width >= _DIFF_BESIDE_ANSWER_FROM_WIDTH
        return kind in ("names", "run") and chosen.has_changes and has_room

    def _texts_for(self, chosen: Candidate, row: EvidenceRow) -> list[tuple[Span, str]]:
        """Return the title and the Markdown of each text to show for the selected cell."""
        name, style = self.bench.numbered_name(chosen)
        if row.kind == "change":
            return []
        if row.kind == "check":
            return [((f"The check on {name}", style), self._check_output(chosen))]
        if row.kind == "judge":
            return [(("The judge's opinion", ""), compare_words.about_judgement(self.comparison, self._names_by_id()))]
        if row.test:
            result = row.test.results[self._column_of(chosen)]
            title = f"{ending(row.title[0], self.size.width // 2)} on {name}"
            return [((title, style), compare_words.about_test(row.test, result, self.comparison.base_check))]

        texts = []
        for candidate in self._whose_answers(chosen):
            texts.append((self.bench.numbered_name(candidate), candidate.result.response or "*It gave no answer.*"))
        return texts

    def _whose_answers(self, chosen: Candidate) -> list[Candidate]:
        """Return whose answers to show. Where answers are all that there is to compare, they stand side by side."""
        if any(candidate.has_changes for candidate in self.candidates):
            return [chosen]
        room = max(1, min(_MAX_SIDE_BY_SIDE, self.size.width // MIN_WIDTH))
        first = max(0, self._column_of(chosen) - room + 1)
        return self.candidates[first : first + room]

    def _check_output(self, candidate: Candidate) -> str:
        check = candidate.check
        if check is None:
            if self.comparison.check:
                return "The check has not run on it."
            return f"No check has run. Press **{self.key('compare.check')}** to set one."
        if check.pending:
            return "Its latest work has not been checked yet."
        text = fenced(check.output or "(no output)")
        if check.passed is not None and check.tests is None:
            text += "\n\nIt gave no results by test. The usual runners do, and any that writes to `$AGENTSHELL_JUNIT`."
        return text

    def _show_texts(self, texts: list[tuple[Span, str]], *, follow: bool) -> None:
        is_new = texts != self._shown_texts  # Loading a text again would lose the place to which the user has scrolled.
        self._shown_texts = texts
        for index, view in enumerate(self._texts):
            view.display = index < len(texts)
        for view, (title, markdown) in zip(self._texts, texts, strict=False):
            view.border_title = self.text(title)
            if is_new:
                view.load(Transcript.of([events.Text(markdown)]), follow=follow)

    def _show_remarks(self, chosen: Candidate | None) -> None:
        """Show what the table has no cell for, about the selected candidate."""
        lines: list[list[Span]] = []
        if chosen:
            comments = self.bench.comments_on(chosen)
            if comments:
                lines.append([(f"It has {plural(len(comments), 'comment')} that you have not sent.", "warning")])
            if not self.bench.blind:  # Concerns hold reasons and paths, which could give the agent away.
                for concern in scoreboard.concerns(chosen):
                    lines.append([(one_line(concern, _LONGEST_REMARK), "warning")])
            if chosen.check and chosen.check.pending and not self._activity():
                lines.append([(f"Its latest work is unchecked. {self.key('compare.check')} checks it.", "warning")])
            for fact in scoreboard.kinship(self.comparison, chosen, self._name_of):
                lines.append([(fact, "muted")])
        self._remarks.show(joined(lines, ("\n", "")))
        self._remarks.display = bool(lines)
