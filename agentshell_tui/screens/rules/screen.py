"""The rules screen: the access level, rules and grants down the side, and the panes across the top.

Each cell says how well that pane's agent enforces that rule.
"""

from functools import partial

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.rules import Coverage, FindCovered
from agentshell_core.model.commands.task_rules import AddRules, ListGrants
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line

from ...render.rows import Span
from ...widgets.label import KeyBar, Label
from ..base import COLUMN_GAP, Page, Table
from . import explanations
from .table import RuleLine, RuleRow, RuleTable, build_table, columns_of, parse_line

_ROWS_FOR_OVERVIEW = 30  # The overview is shown if the screen has this many rows beyond those of the table.
_WIDTH_WITH_WORD = 14  # The width of a column whose cells have a word beside their mark.
_WIDTH_WITH_FULL_TITLE = 9


class RulesScreen(Page):
    SCOPES = ("rules",)
    DEFAULT_CSS = """
    RulesScreen Table { height: auto; max-height: 40%; margin: 1 0; }
    RulesScreen Horizontal { height: 3; }
    RulesScreen Input { width: 1fr; }
    RulesScreen #verdict { height: 1fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._unsaved_note = Label(classes="note")
        self.grid = Table(focusable=False)
        self.rule_field = Input(placeholder="deny edit, ask bash:rm, allow bash:pytest*, except …")
        self.rule_field.cursor_blink = False
        self._trial_field = Input(placeholder="a command, a path or a URL")
        self._trial_field.cursor_blink = False
        self._explanation = Label(id="verdict", classes="note")
        self.typed_line: RuleLine | None = None  # The rule in the field, if it is valid. The table previews it.
        self._table = RuleTable()
        self._versions: dict[str, str] = {}
        self._coverage: dict[RuleLine, Coverage] = {}

    def compose(self) -> ComposeResult:
        self.rule_field.border_title = "Add a rule"
        self._trial_field.border_title = "Try it"
        yield self._title
        yield self._unsaved_note
        yield self.grid
        yield Horizontal(self.rule_field, self._trial_field)
        yield self._explanation
        yield KeyBar("rules")

    def on_mount(self) -> None:
        self.redraw()
        if not self.bench.startup.demo:
            self.load("versions", self._load_versions)

    async def _load_versions(self) -> None:
        agents = list(dict.fromkeys(column.agent for column in columns_of(self.bench)))
        self._versions = await self.call(ListVersions(agents, self.bench.cwd))
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_input_changed(self) -> None:
        self.redraw()

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def on_descendant_focus(self) -> None:
        self._explain()

    async def on_data_table_row_selected(self) -> None:
        if self.chosen and self.chosen.rule is None:
            await self.ui.perform("rules.access")

    @property
    def chosen(self) -> RuleRow | None:
        """The row under the cursor."""
        rows = self._table.rows
        if not rows:
            return None
        return rows[min(self.grid.at, len(rows) - 1)]

    # The field for a new rule.

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.rule_field and event.value.strip():
            self.ui.attempt(self.add_rules(event.value))

    async def add_rules(self, typed: str, *more: RuleLine) -> None:
        """Add the rule that was typed, if any, and `more`. A rule that is refused goes back into the field."""
        field = self.rule_field
        typed_lines = []
        if typed.strip():
            typed_lines.append(parse_line(typed))
        field.value = field.value.removeprefix(typed)  # This cannot wait, since the next rule may be typed already.
        try:
            await self.call(AddRules(self.bench.task.id, [*typed_lines, *more]))
        except UsageError:
            field.value = field.value or typed
            raise
        for verb, rule in typed_lines:
            was_typed_without_verb = typed.split()[0].lower() != verb
            if was_typed_without_verb:
                self.notify(f"Added as: deny {rule}. For an allow, start with the word allow.")

    # What it shows.

    def redraw(self) -> None:
        self.load("rating", self._rate_and_show)

    async def _rate_and_show(self) -> None:
        typed_line = None
        typing_problem = None
        try:
            if self.rule_field.value.strip():
                typed_line = parse_line(self.rule_field.value)
        except UsageError as error:
            typing_problem = str(error)

        grants = []
        grant_warnings = []
        try:
            grants = await self.call(ListGrants(self.bench.task.id))
        except UsageError as error:
            grant_warnings.append(f"No saved grant holds. {error}")

        table = await build_table(self.bench, grants, self._versions, typed_line, self._trial_field.value.strip())
        table.problem = table.problem or typing_problem
        table.warnings = grant_warnings + table.warnings
        self._table = table
        self.typed_line = typed_line
        self._fill_grid()
        self._show_title()
        self._explain()

    def _is_being_typed(self, row: RuleRow) -> bool:
        return row.line is not None and row.line == self.typed_line

    def _fill_grid(self) -> None:
        """Fill the table. As the window narrows, first the cells' words go, and then the titles are cut."""
        columns = self._table.columns
        width = self.size.width
        has_words = width >= 34 + _WIDTH_WITH_WORD * len(columns)
        titles = [column.title for column in columns]
        if width < 30 + _WIDTH_WITH_FULL_TITLE * len(columns):
            titles = [one_line(title, 6) for title in titles]
        columns_width = sum(len(title) + COLUMN_GAP for title in titles)
        if has_words:
            columns_width = _WIDTH_WITH_WORD * len(columns)
        label_width = max(16, width - 3 - columns_width)

        header = [self.text(("Rule", ""))]
        header += [self.text((title, f"@{column.agent}")) for title, column in zip(titles, columns, strict=True)]
        rows = []
        cursor = None
        for index, row in enumerate(self._table.rows):
            if self._is_being_typed(row):
                cursor = index
            cells = [self.text(explanations.cell(row, column, with_word=has_words)) for column in columns]
            rows.append([self._label_cell(row, label_width), *cells])
        self.grid.fill(header, rows, cursor)

    def _label_cell(self, row: RuleRow, width: int) -> Text:
        origin = ""
        if row.grant:
            origin = f" ({row.grant.scope})"
        elif row.is_from_repository:
            origin = " (repository)"
        label = one_line(row.label, max(8, width - len(origin)))
        style = "italic" if self._is_being_typed(row) else "bold"
        return self.text((label, style), (origin, "muted"))

    def _show_title(self) -> None:
        state = self.bench.task.state
        spans = [("Rules", "bold")]
        if state.policy_name:
            spans.append((f"  {state.policy_name}", "primary"))
            if state.has_unsaved_rules:
                spans.append((" (changed)", "primary"))
        sandbox = {True: "on", False: "off", None: "in worktrees"}[state.policy.sandbox_choice]
        spans.append((f"  sandbox {sandbox} ({self.key('app.sandbox')})", "!app.sandbox"))
        spans.append(("  A change holds at once, in all panes.", "muted"))
        self._title.show(spans)

        note = f"Kept with these sessions only. {self.key('rules.save')} saves it for new windows."
        self._unsaved_note.display = state.has_unsaved_rules
        self._unsaved_note.show([(note, "warning")])

    def _explain(self) -> None:
        """Below the table, explain the call that is being tried, or else the chosen row."""
        table = self._table
        row = self.chosen
        if row is None:
            return
        is_trying = self._trial_field.value.strip() and (self._trial_field.has_focus or not self.rule_field.value)
        if is_trying:
            spans = explanations.trial(table)
        elif table.problem:
            spans = [(f"✗ {table.problem}\n", "error")]
        else:
            spans = self._explain_row(row)
        spans += [(f"! {warning}\n", "warning") for warning in table.warnings]
        if self.size.height - len(table.rows) >= _ROWS_FOR_OVERVIEW:
            spans += explanations.overview(self.bench.policy, self.key("rules.access"))
        self._explanation.show([*spans, (explanations.PRIMER, "muted")])

    def _explain_row(self, row: RuleRow) -> list[Span]:
        heading = (f"{row.label}\n", "bold")
        if self._is_being_typed(row):
            heading = (f"Enter adds: {row.label}\n", "primary")
        close_hole_key = self.key("rules.close_hole")
        strengths = explanations.strengths(row, self._table.columns, close_hole_key, self.key("app.sandbox"))
        return [heading, *self._covered_files(row), *strengths]

    def _covered_files(self, row: RuleRow) -> list[Span]:
        """Say which files a rule on paths matches. If that is not known yet, start looking and say nothing."""
        rule = row.rule
        if not (rule and rule.pattern and rule.kind in ("read", "edit")):
            return []
        line: RuleLine = row.line or ("allow", rule)
        if line not in self._coverage:
            self.load("coverage", partial(self._load_coverage, line, is_grant=bool(row.grant)))
            return []
        lines_of_room = max(1, self.size.height // 12)
        return explanations.covered(self._coverage[line], self.size.width * lines_of_room)

    async def _load_coverage(self, line: RuleLine, *, is_grant: bool) -> None:
        self._coverage[line] = await self.call(FindCovered(*line, self.bench.cwd, from_root=is_grant))
        self._explain()
