"""The rules screen: what agents may do now, a line for each rule, and the chosen rule in full."""

import asyncio
from typing import Literal

from textual.app import ComposeResult
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input

from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.rules import Coverage, FindCovered
from agentshell_core.model.commands.task_rules import AddRules, RemoveRule
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line

from ...render.rows import Span
from ...widgets.label import KeyBar, Label
from ..base import Page, Table
from . import explanations, listing
from .table import RuleLine, RuleRow, RuleTable, TableInputs, build_table, columns_of, parse_line

FieldUse = Literal["rule", "trial"]

TYPING_PAUSE_SECONDS = 0.25  # Rating a rule reads files, so it waits for a pause in the typing.
_WIDTH_FOR_OVERVIEW = 110
_TALL_FROM_HEIGHT = 30
_ROWS_BESIDE_TABLE = 18  # A long table leaves at least these to the headline and the details.
_SHORTEST_TABLE = 5
_MARGINS = 4  # The table's padding and its scrollbar.
_FRAME_WIDTH = 5  # A frame's borders, padding and scrollbar.
_SANDBOX_WORDS = {True: "on", False: "off", None: "in worktrees"}


class RulesScreen(Page):
    SCOPES = ("rules",)
    AUTO_FOCUS = "Table"
    VERTICAL_BREAKPOINTS = [(0, "-short"), (_TALL_FROM_HEIGHT, "-tall")]
    DEFAULT_CSS = """
    RulesScreen #headline { margin-bottom: 1; }
    RulesScreen.-tall #headline { margin: 1 0; }
    RulesScreen Table { height: auto; scrollbar-size-vertical: 1; overflow-x: hidden; }
    RulesScreen Input { display: none; }
    RulesScreen Horizontal { height: 1fr; }
    RulesScreen.-tall Horizontal, RulesScreen.-tall #footnotes { margin-top: 1; }
    RulesScreen #footnotes { max-height: 20%; }
    RulesScreen .framed { width: 1fr; padding: 0 1; scrollbar-size-vertical: 1; }
    RulesScreen #overview { max-width: 45%; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._headline = Label(id="headline", classes="note")
        self.grid = Table()
        self._footnotes = Label(id="footnotes", classes="note")
        self.field = Input(select_on_focus=False)
        self.field.cursor_blink = False
        self._details = Label()
        self._details_frame = VerticalScroll(self._details, classes="framed")
        self._overview = Label()
        self._overview_frame = VerticalScroll(self._overview, id="overview", classes="framed")
        self.field_use: FieldUse | None = None  # It is None while the field is closed.
        self._edited_row: RuleRow | None = None  # The rule in the field takes this one's place.
        self._table = RuleTable()
        self._inputs: TableInputs | None = None  # The table is, or is being, built from these.
        self._versions: dict[str, str] = {}
        self._coverage: dict[str, Coverage] = {}  # By the key of a row.
        self._row_to_choose: str | None = None

    def compose(self) -> ComposeResult:
        self._overview_frame.border_title = "For each kind of call"
        yield self._title
        yield self._headline
        yield self.grid
        yield self._footnotes
        yield self.field
        yield Horizontal(self._details_frame, self._overview_frame)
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
        self._show()

    def on_data_table_row_highlighted(self) -> None:
        self._show_details()

    async def on_data_table_row_selected(self) -> None:
        await self.ui.perform("rules.edit")

    @property
    def chosen(self) -> RuleRow | None:
        """The row under the cursor. It is None on the last line, which adds a rule."""
        if self.grid.at < len(self._table.rows):
            return self._table.rows[self.grid.at]
        return None

    # The field, for a rule or for a call to try.

    def open_rule_field(self, edited_row: RuleRow | None = None) -> None:
        """Open the field for a new rule, or for one that takes the place of a row's."""
        self._edited_row = edited_row
        if edited_row:
            self._open_field("rule", "Edit the rule", "Enter keeps it, Esc cancels", edited_row.label)
        else:
            self._open_field("rule", "Add a rule", "Enter adds it, ↑ ↓ take an example, Esc cancels")
        self.field.placeholder = "deny, ask or allow, and then what: read:FILES, edit:FILES, bash:COMMAND"

    def open_trial_field(self) -> None:
        self._edited_row = None
        self._open_field("trial", "Try a call", "Nothing runs. Esc closes")
        self.field.placeholder = "a command, a path or a URL"

    def _open_field(self, use: FieldUse, title: str, hint: str, value: str = "") -> None:
        self.field_use = use
        self.field.border_title = title
        self.field.border_subtitle = hint
        self.field.display = True
        self._put(value)
        self.set_focus(self.field)
        self.redraw()

    def _put(self, text: str) -> None:
        self.field.value = text
        self.field.cursor_position = len(text)

    def close_field(self) -> None:
        self.field_use = None
        self._edited_row = None
        self.field.display = False
        self.set_focus(self.grid)
        self.redraw()

    def action_start_from_example(self, index: int) -> None:
        if self.field_use != "rule":
            self.open_rule_field()
        self._put(list(explanations.EXAMPLES)[index])
        self.set_focus(self.field)

    def step(self, direction: int) -> None:
        """Go to the next or the previous rule. In the field, go through the examples unless something else is typed."""
        examples = list(explanations.EXAMPLES)
        if self._details_frame.has_focus or self._overview_frame.has_focus:
            frame = self._details_frame if self._details_frame.has_focus else self._overview_frame
            frame.scroll_relative(y=direction, animate=False)
        elif self.field_use != "rule":
            self.grid.move_cursor(row=max(0, self.grid.at + direction))
        elif not self.field.value:
            self.action_start_from_example(0 if direction > 0 else -1)
        elif self.field.value in examples and not self._edited_row:
            self.action_start_from_example((examples.index(self.field.value) + direction) % len(examples))

    def on_input_changed(self) -> None:
        self.redraw()

    def _typed_line(self) -> RuleLine | None:
        """Return the rule in the field, if there is one. Raises UsageError if it is malformed."""
        if self.field_use == "rule" and self.field.value.strip():
            return parse_line(self.field.value)
        return None

    async def on_input_submitted(self) -> None:
        try:
            self._typed_line()
        except UsageError:
            self.app.bell()  # The fault stands below the field already, where a notice would cover it.
            return
        await self.ui.guarded(self.keep_typed_rule)

    async def keep_typed_rule(self) -> None:
        """Add the rule in the field, and remove the one that was edited. A rule that is refused stays in the field."""
        line = self._typed_line()
        if line is None:
            return
        verb, rule = line
        edited_row = self._edited_row
        was_typed_without_verb = self.field.value.split()[0].lower() != verb
        await self.call(AddRules(self.bench.task.id, [line]))  # It comes first, so that no call slips between the two.
        if edited_row and edited_row.line and edited_row.line != line:
            await self.remove_rule(edited_row, edited_row.line)
        if was_typed_without_verb:
            self.notify(f"Added as: deny {rule}. For an allow, start with the word allow.")
        self._row_to_choose = f"{verb} {rule}"
        self.close_field()

    async def remove_rule(self, row: RuleRow, line: RuleLine) -> None:
        saved_policy = await self.call(RemoveRule(self.bench.task.id, *line))
        if saved_policy:
            self.notify(f"Removed {row.label}, from the saved policy {saved_policy} too.")
        elif row.is_from_default:
            self.notify(f"{row.label} stays until you save the policy default without it.", severity="warning")
        else:
            self.notify(f"Removed {row.label}.")

    # What it knows.

    def redraw(self) -> None:
        """Show the present state. Files are read only if the rules, the panes or the field's text have changed."""
        try:
            typed = self._typed_line()
        except UsageError:
            typed = None
        tried = self.field.value.strip() if self.field_use == "trial" else ""
        replaced = self._edited_row.line if self._edited_row and typed else None
        inputs = TableInputs(
            columns_of(self.bench), self._versions, self.bench.comparison.check, typed, replaced, tried
        )
        if inputs != self._inputs:
            self._inputs = inputs
            self.load("rating", lambda: self._rate(inputs))
        self._show()

    def read_again(self) -> None:
        """Forget what was read from files, and read it anew."""
        self._inputs = None
        self._coverage = {}
        self.redraw()

    async def _rate(self, inputs: TableInputs) -> None:
        if self.field_use and self.field.value:
            await asyncio.sleep(TYPING_PAUSE_SECONDS)
        self._table = await build_table(self.bench, inputs)
        wanted = self._row_to_choose
        if inputs.typed:
            wanted = "{} {}".format(*inputs.typed)
        self._row_to_choose = None
        self._show(next((index for index, row in enumerate(self._table.rows) if row.key == wanted), None))

        for row in self._table.rows:
            rule = row.rule
            if rule and rule.pattern and rule.kind in ("read", "edit") and row.key not in self._coverage:
                verb, _ = row.line or ("allow", rule)
                self._coverage[row.key] = await self.call(FindCovered(verb, rule, self.bench.cwd, bool(row.grant)))
                self._show()

    # What it shows.

    def _show(self, cursor: int | None = None) -> None:
        table = self._table
        self._show_title()
        if not table.rows:
            return
        if table.typed is None:  # The headline says what holds now, and so leaves out a rule that is only typed.
            self._headline.show(listing.headline(table, is_brief=self.size.height < _TALL_FROM_HEIGHT))
            self._overview.show(explanations.overview(table.policy, self.size.width * 45 // 100 - _FRAME_WIDTH))
        self._overview_frame.display = self.size.width >= _WIDTH_FOR_OVERVIEW
        self._fill_grid(cursor)
        footnotes = listing.footnotes(table)
        field_needs_the_room = self.field_use is not None and self.size.height < _TALL_FROM_HEIGHT
        self._footnotes.display = bool(footnotes) and not field_needs_the_room
        self._footnotes.show(footnotes)
        self._show_details()

    def _show_title(self) -> None:
        state = self.bench.task.state
        spans: list[Span] = [("Rules", "bold")]
        if state.policy_name:
            spans.append((f"  {state.policy_name}", "primary"))
        spans.append((f"  sandbox {_SANDBOX_WORDS[state.policy.sandbox_choice]}", "muted!app.sandbox"))
        if state.has_unsaved_rules:
            spans.append((f"  Not saved: {self.key('rules.save')} keeps them for new windows", "warning!rules.save"))
        self._title.show(spans)

    def _fill_grid(self, cursor: int | None) -> None:
        header, rows = listing.grid(self._table, self._coverage, max(40, self.size.width - _MARGINS))
        adding_row: list[listing.Cell] = [[] for _ in header]
        adding_row[0] = [("+ Add a rule", "primary")]
        room = min(self.size.height - _ROWS_BESIDE_TABLE, self.size.height * 2 // 5)
        self.grid.styles.max_height = max(_SHORTEST_TABLE, room)
        self.grid.show_header = any(header)
        texts = [[self.text(*cell) for cell in row] for row in (*rows, adding_row)]
        self.grid.fill([self.text(*cell) for cell in header], texts, cursor)

    def _show_details(self) -> None:
        table = self._table
        title, spans = self._title_and_details()
        if table.problem:
            spans = [(f"✗ {table.problem}\n", "error"), *spans]
        spans += [(f"! {warning}\n", "warning") for warning in table.warnings]
        self._details_frame.border_title = self.text((one_line(title, 200), "foreground bold"))
        self._details.show(spans)

    def _title_and_details(self) -> tuple[str, list[Span]]:
        """Explain the call that is tried, the rule that is typed, or else the chosen row."""
        if self.field_use == "trial":
            return "What would happen", explanations.trial(self._table.predictions)
        try:
            typed = self._typed_line()
        except UsageError as error:
            return "Examples", [(f"{error}\n", "warning"), *explanations.examples()]
        row = self.chosen
        if row is None or (self.field_use == "rule" and typed is None):
            return "Examples", explanations.examples()
        if typed and row.line != typed:
            return "Not added yet", []

        spans = explanations.strengths(row, self._table.columns)
        if not typed:
            spans += explanations.remedies(row, self.key) + explanations.origin(row, self.key)
        if row.key in self._coverage:
            spans += explanations.covered(self._coverage[row.key], self.size.width * max(1, self.size.height // 12))
        if row.rule is None and self._overview_frame.display:
            spans += [("\n", ""), *explanations.levels(row.label)]
        elif row.rule is None:
            spans += [("\n", ""), *explanations.overview(self._table.policy, self.size.width - _FRAME_WIDTH)]
        return f"With Enter: {row.label}" if typed else row.label, spans
