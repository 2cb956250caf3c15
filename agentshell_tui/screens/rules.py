"""F5: the access level, rules and grants down the side, the panes across the top, and the truth in each cell."""

import asyncio
from collections import Counter
from typing import get_args

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.rules import BuildPolicy, Coverage, FindCovered, ListPolicies, VerifyPolicy
from agentshell_core.model.commands.task_rules import (
    AddRules,
    ListGrants,
    LoadPolicy,
    RemoveRule,
    RevokeGrant,
    SaveTaskPolicy,
    SetAccess,
)
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Verified
from agentshell_core.model.rules import ACCESS_LEVELS, Rule, Verb
from agentshell_core.model.text import one_line

from ..keys import bindings
from ..render.rows import Span
from ..widgets.label import KeyBar, Label
from . import rule_words
from .base import Page, Table
from .dialogs import Choose, Enter, Read, ask
from .rule_table import Line, Row, RuleTable, build_table, columns_of, parse_line

_OVERVIEW_FROM = 30  # Rows, beyond those of the table.


class RulesScreen(Page):
    SCOPES = ("rules",)
    BINDINGS = bindings("rules", priority=True)
    DEFAULT_CSS = """
    RulesScreen Table { height: auto; max-height: 40%; margin: 1 0; }
    RulesScreen Horizontal { height: 3; }
    RulesScreen Input { width: 1fr; }
    RulesScreen #verdict { height: 1fr; }
    """

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._kept = Label(classes="note")
        self._grid = Table(focusable=False)
        self._rule = Input(placeholder="deny edit, allow bash:pytest*, except …")
        self._trial = Input(placeholder="a command, a path or a URL")
        self._rule.cursor_blink = self._trial.cursor_blink = False
        self._verdict = Label(id="verdict", classes="note")
        self._table = RuleTable()
        self._typed: Line | None = None
        self._versions: dict[str, str] = {}
        self._coverage: dict[tuple[Verb, Rule], Coverage] = {}

    def compose(self) -> ComposeResult:
        self._rule.border_title, self._trial.border_title = "Add a rule", "Try it"
        yield from (self._title, self._kept, self._grid, Horizontal(self._rule, self._trial), self._verdict)
        yield KeyBar("rules")

    def on_mount(self) -> None:
        self.redraw()
        if not self.bench.startup.demo:
            self.load("versions", self._check_versions)

    async def _check_versions(self) -> None:
        agents = list(dict.fromkeys(column.agent for column in columns_of(self.bench)))
        self._versions = await self.call(ListVersions(agents, self.bench.cwd))
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_input_changed(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        self.load("rating", self._rate)

    # What it shows.

    async def _rate(self) -> None:
        typed, problem, grants, notes = None, None, [], []
        try:
            typed = parse_line(self._rule.value) if self._rule.value.strip() else None
        except UsageError as error:
            problem = str(error)
        try:
            grants = await self.call(ListGrants(self.bench.task.id))
        except UsageError as error:
            notes.append(f"No saved grant holds. {error}")
        table = await build_table(self.bench, grants, self._versions, typed, self._trial.value.strip())
        table.problem, table.warnings = table.problem or problem, notes + table.warnings
        self._table, self._typed = table, typed
        self._fill_grid()
        self._show_where_kept()
        self._explain()

    def _fill_grid(self) -> None:
        table, width, count = self._table, self.size.width, len(self._table.columns)
        wordy = width >= 34 + 14 * count
        has_room = wordy or width >= 30 + 9 * count
        titles = [column.title if has_room else one_line(column.title, 6) for column in table.columns]
        room = max(16, width - 3 - sum(14 if wordy else len(title) + 2 for title in titles))
        rows, cursor = [], None
        for at, row in enumerate(table.rows):
            cursor = at if row.line and row.line == self._typed else cursor
            origin = f" ({row.grant.scope})" if row.grant else " (repository)" * row.is_repositorys
            label = one_line(row.label, max(8, room - len(origin)))
            cells = [self.text(rule_words.cell(row, column, wordy=wordy)) for column in table.columns]
            rows.append([self.text((label, "italic" if cursor == at else "bold"), (origin, "muted")), *cells])
        header = [self.text((title, f"@{column.agent}")) for title, column in zip(titles, table.columns, strict=True)]
        self._grid.fill([self.text(("Rule", "")), *header], rows, cursor)

    def _show_where_kept(self) -> None:
        state = self.bench.task.state
        name = f"  {state.policy_name}{' (changed)' * state.has_unsaved_rules}" if state.policy_name else ""
        sandbox = (f"  sandbox {'on' if state.policy.sandbox else 'off'} ({self.key('app.sandbox')})", "!app.sandbox")
        self._title.show(
            [("Rules", "bold"), (name, "primary"), sandbox, ("  A change holds at once, in all panes.", "muted")]
        )
        self._kept.display = state.has_unsaved_rules
        self._kept.show(
            [(f"Kept with these sessions only. {self.key('rules.save')} saves it for new windows.", "warning")]
        )

    @property
    def _selected(self) -> Row | None:
        rows = self._table.rows
        return rows[min(self._grid.at, len(rows) - 1)] if rows else None

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def on_data_table_row_selected(self) -> None:
        if self._selected and self._selected.rule is None:
            self.action_access()

    def on_descendant_focus(self) -> None:
        self._explain()

    def _explain(self) -> None:
        table, row = self._table, self._selected
        if row is None:
            return
        if self._trial.value.strip() and (self._trial.has_focus or not self._rule.value):
            spans = rule_words.trial(table)
        elif table.problem:
            spans = [(f"✗ {table.problem}\n", "error")]
        else:
            is_typed = row.line is not None and row.line == self._typed
            spans = [(f"Enter adds: {row.label}\n", "primary") if is_typed else (f"{row.label}\n", "bold")]
            spans += self._covered_files(row) + rule_words.strengths(
                row, table.columns, self.key("rules.close_hole"), self.key("app.sandbox")
            )
        warnings = [(f"! {note}\n", "warning") for note in table.warnings]
        has_room = self.size.height - len(table.rows) >= _OVERVIEW_FROM
        overview = rule_words.overview(self.bench.policy, self.key("rules.access")) if has_room else []
        self._verdict.show([*spans, *warnings, *overview, (rule_words.PRIMER, "muted")])

    def _covered_files(self, row: Row) -> list[Span]:
        """Nothing until they have been looked for, which this starts."""
        if not (row.rule and row.rule.pattern and row.rule.kind in ("read", "edit")):
            return []
        line: Line = row.line or ("allow", row.rule)
        if line in self._coverage:
            return rule_words.covered(self._coverage[line], self.size.width * max(1, self.size.height // 12))

        async def look() -> None:
            self._coverage[line] = await self.call(FindCovered(*line, self.bench.cwd, from_root=bool(row.grant)))
            self._explain()

        self.load("coverage", look)
        return []

    # Its keys.

    async def _add(self, text: str, *more: Line) -> None:
        """A rule that is refused stays in the field."""
        lines = [parse_line(text)] if text.strip() else []
        self._rule.value = self._rule.value.removeprefix(text)  # At once, since the next rule may be typed already.
        try:
            await self.call(AddRules(self.bench.task.id, [*lines, *more]))
        except UsageError:
            self._rule.value = self._rule.value or text
            raise
        if lines and text.split()[0].lower() != lines[0][0]:
            self.notify(f"Added as: deny {lines[0][1]}. For an allow, start with the word allow.")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._rule and event.value.strip():
            self.attempt(self._add(event.value))

    def action_back(self) -> None:
        if self._rule.value.strip():
            self.notify(f"{self._rule.value!r} was not added: Enter adds a rule.", severity="warning")
        super().action_back()

    def action_up(self) -> None:
        self._grid.action_cursor_up()

    def action_down(self) -> None:
        self._grid.action_cursor_down()

    def action_remove(self) -> None:
        row, task = self._selected, self.bench.task.id

        async def remove() -> None:
            if row and row.grant:
                await self.call(RevokeGrant(task, row.grant))
                self.redraw()
            elif not (row and row.line) or row.is_repositorys:
                self.notify("Choose one of your own rules with the arrow keys. A repository's denies always hold.")
            elif name := await self.call(RemoveRule(task, *row.line)):
                self.notify(f"Removed from the saved policy {name} too.")

        self.attempt(remove())

    def action_close_hole(self) -> None:
        cells = self._selected.cells.values() if self._selected else []
        if fix := next((each.fix for each in cells if each and each.fix), None):
            self.attempt(self._add(self._rule.value if self._typed else "", ("deny", Rule(fix))))
        else:
            self.notify("No rule would close a hole in this row.")

    def action_verify(self) -> None:
        ui, bench, columns = self.ui, self.bench, columns_of(self.bench)

        async def verify() -> None:
            commands = [VerifyPolicy(each.policy, each.agent, bench.cwd, bench.comparison.check) for each in columns]
            found = await asyncio.gather(*map(bench.client.call, dict.fromkeys(commands)))
            counts = Counter(row.verified for each in found for row in each.rows)
            summary = ", ".join(f"{counts[word]} {word}" for word in get_args(Verified))
            has_failures = any(each.failures for each in found)
            ui.notify(f"Rows verified: {summary}.", severity="error" if has_failures else "information", timeout=15)
            bench.changed()

        self.notify("The installed CLIs are trying to break these rules. That takes up to a minute.")
        self.attempt(verify())

    def action_access(self) -> None:
        async def choose() -> None:
            bench = self.bench
            choices = [
                ([(f"{level:<9}", "bold"), (words, "")], level)
                for level, words in zip(ACCESS_LEVELS, rule_words.LEVELS, strict=True)
            ]
            if level := await ask(self, Choose("Access", choices, start=ACCESS_LEVELS.index(bench.policy.access))):
                await self.call(SetAccess(bench.task.id, level))

        self.attempt(choose())

    def action_load(self) -> None:
        async def load() -> None:
            choices = []
            for name, policy in (await self.call(ListPolicies())).items():
                summary = ", ".join(
                    [policy.access, *["sandbox"] * policy.sandbox, *(f"deny {rule}" for rule in policy.deny)]
                )
                choices.append(([(f"{name:<15}", "bold"), (summary, "muted")], name))
            if chosen := await ask(self, Choose("Load a policy", choices)):
                await self.call(LoadPolicy(self.bench.task.id, chosen))

        self.attempt(load())

    def action_save(self) -> None:
        async def save() -> None:
            task = self.bench.task
            body = "The UI starts with the policy named default. Use any other with --policy NAME."
            if name := await ask(self, Enter("Save this policy as", task.state.policy_name or "default", body)):
                await self.call(SaveTaskPolicy(task.id, name))
                self.notify(f"Saved the policy {name}.")

        self.attempt(save())

    def action_import_claude(self) -> None:
        async def merge() -> None:
            imported, skipped = await self.call(BuildPolicy(self.bench.cwd, import_claude=True))
            await self.call(AddRules(self.bench.task.id, imported.lines()))
            self.notify(f"Imported {len(imported.allow)} allows and {len(imported.deny)} denies, not yet saved.")
            if skipped:
                await ask(self, Read("Not imported", [(f"{entry}\n", "") for entry in skipped]))

        self.attempt(merge())
