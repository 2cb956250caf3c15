"""F5: the access level and rules down the side, the agents across the top, and the truth in each cell."""

import contextlib

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from agentshell_core.model.commands.agents import ListVersions
from agentshell_core.model.commands.live import SetPolicy
from agentshell_core.model.commands.rules import BuildPolicy, ListPolicies, Prediction, RatePolicy, SavePolicy, TryCall
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement
from agentshell_core.model.rules import ACCESS_LEVELS, Policy, parse_rule
from agentshell_core.model.text import one_line

from ..keys import bindings
from ..render.rows import Span
from ..widgets.label import KeyBar, Label
from .base import Page, Table
from .dialogs import Choose, Enter, Read, ask

MARKS = {"enforced": ("✓", "success"), "partial": ("◐", "warning"), "unenforced": ("✗", "error")}
_OUTCOMES = {"runs": ("▶", "success"), "asks": ("?", "warning"), "refused": ("⊘", "error")}
_OUTCOMES |= dict.fromkeys(("sandboxed", "unknown"), ("◐", "warning"))
_PRIMER = """
A rule is KIND or KIND:GLOB, as in bash:git push* or read:.env
Kinds: bash, edit, read, web_search, web_fetch, mcp, tool:NAME
allow adds to the access level, deny beats both, and except cuts a hole in a deny."""
_LISTS = {"allow": "allow", "deny": "deny", "except": "exceptions"}
_LEVELS = (
    "No tools at all",
    "Read and search; refuse the rest",
    "Read and search; ask for the rest",
    "Also edit the workspace; ask for the rest",
    "Everything that is not denied",
)


def changed(policy: Policy, line: str, *, remove: bool = False) -> tuple[Policy, str]:
    """The policy with a line such as `deny edit` added or removed, and that line in its proper spelling."""
    first, _, after_verb = line.strip().partition(" ")
    if first.lower() in _LISTS and not after_verb.strip():
        raise UsageError("Now name a kind: bash, edit, read, web_search, web_fetch, mcp or tool:NAME.")
    verb, rule = (first.lower(), parse_rule(after_verb)) if first.lower() in _LISTS else ("deny", parse_rule(line))
    others = tuple(each for each in getattr(policy, _LISTS[verb]) if each != rule)
    return replace(policy, **{_LISTS[verb]: others if remove else (*others, rule)}), f"{verb} {rule}"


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
        self._table = Table(focusable=False)
        self._rule = Input(placeholder="deny edit, allow bash:pytest*, except …")
        self._trial = Input(placeholder="a command, a path or a URL")
        self._rule.cursor_blink = self._trial.cursor_blink = False
        self._verdict = Label(id="verdict", classes="note")
        self._rows: dict[str, list[Enforcement]] = {}
        self._agents: list[str] = []
        self._versions: dict[str, str] = {}
        self._warnings: list[str] = []
        self._predictions: list[Prediction] = []
        self._problem = ""

    def compose(self) -> ComposeResult:
        self._rule.border_title, self._trial.border_title = "Add a rule", "Try it"
        yield from (self._title, self._table, Horizontal(self._rule, self._trial), self._verdict, KeyBar("rules"))

    def on_mount(self) -> None:
        bench = self.bench
        names = [session.agent.name for session in bench.sessions] + [agent.name for agent in bench.installed]
        if bench.startup.demo or not names:
            names = [agent.name for agent in bench.agents]
        self._agents = list(dict.fromkeys(names))
        self.redraw()
        if not bench.startup.demo:
            self.load("versions", self._check_versions)

    async def _check_versions(self) -> None:
        self._versions = await self.call(ListVersions(self._agents, self.bench.cwd))
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_input_changed(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        self.load("rating", self._rate)

    async def _rate(self) -> None:
        """The task's policy with the rule that is being typed, and the call that is being tried."""
        bench, typed, problem = self.bench, None, ""
        policy, tried = bench.policy, self._trial.value.strip()
        try:
            if self._rule.value.strip():
                policy, typed = changed(policy, self._rule.value)
        except UsageError as error:
            problem = str(error)
        rate = RatePolicy(policy, self._agents, bench.cwd, bench.comparison.check, True, self._versions)
        rating = await self.call(rate)
        self._warnings = rating.warnings
        self._predictions = await self.call(TryCall(tried, rating.policy, self._agents, bench.cwd)) if tried else []
        self._problem = rating.problem or problem
        self._rows = {cells[0].rule: list(cells) for cells in zip(*rating.rows, strict=True)}
        self._rows |= {f"except {rule}": [] for rule in policy.exceptions}
        self._show(rating.policy, typed)

    def _show(self, policy: Policy, typed: str | None) -> None:
        bench, width, count = self.bench, self.size.width, len(self._agents)
        wordy = width >= 34 + 14 * count
        names = [name if wordy or width >= 30 + 9 * count else one_line(name, 6) for name in self._agents]
        room = max(16, width - 3 - sum(14 if wordy else len(name) + 2 for name in names))
        rows = []
        for line, cells in self._rows.items():
            fixed = any(line == f"deny {rule}" for rule in policy.required)
            label = self.text(
                (one_line(f"{line}{' (repository)' * fixed}", room), "italic" if line == typed else "bold")
            )
            marks = [self.text((f"{MARKS[c.level][0]}{f' {c.level}' * wordy}", MARKS[c.level][1])) for c in cells]
            rows.append([label, *(marks or [self.text(("·", "muted"))] * len(names))])
        header = [
            self.text(("Rule", "")),
            *(self.text((n, f"@{a}")) for n, a in zip(names, self._agents, strict=True)),
        ]
        self._table.fill(header, rows, list(self._rows).index(typed) if typed in self._rows else None)
        saved = f"  {bench.task.state.policy_name}" if bench.task.state.policy_name else ""
        self._title.show(
            [("Rules", "bold"), (saved, "primary"), ("  Changes apply to all panes, from their next turn.", "muted")]
        )
        self._explain()

    @property
    def _line(self) -> str:
        """The selected row's rule. The first row is always the access level."""
        return list(self._rows)[min(self._table.at, len(self._rows) - 1)]

    @property
    def _selected_cells(self) -> list[Enforcement]:
        return self._rows[self._line] if self._rows else []

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def on_data_table_row_selected(self) -> None:
        if self._table.at == 0:
            self.action_access()

    def on_descendant_focus(self) -> None:
        self._explain()

    def _explain_trial(self) -> list[Span]:
        agents_by_finding: dict[tuple[Span, str], list[str]] = {}
        for each in self._predictions:
            mark, style = _OUTCOMES[each.outcome] if each.certain else _OUTCOMES["unknown"]
            heading = f"{mark} {each.kind} {each.outcome}{'' if each.certain else '?'}"
            agents_by_finding.setdefault(((heading, style), each.why), []).append(each.agent)
        spans: list[Span] = []
        for ((heading, style), why), names in agents_by_finding.items():
            spans += [(heading, f"{style} bold"), (f" on {', '.join(names)}: ", ""), (f"{why}.\n", "")]
        return spans

    def _explain_selected_rule(self) -> list[Span]:
        agents_by_finding: dict[tuple[str, str], list[str]] = {}
        weakest_first = sorted(self._rows[self._line], key=lambda row: list(MARKS).index(row.level), reverse=True)
        for row in weakest_first:
            fix = f". {self.key('rules.close_hole')} adds deny {row.fix}" if row.fix else ""
            agents_by_finding.setdefault((row.level, row.reason + fix), []).append(row.agent)
        spans: list[Span] = []
        for (level, why), names in agents_by_finding.items():
            mark, style = MARKS[level]
            spans += [
                (f"{mark} {level}", f"{style} bold"),
                (f" on {', '.join(names)}: ", ""),
                (f"{why}.\n", "muted" if level == "enforced" else ""),
            ]
        return spans

    def _explain(self) -> None:
        if not self._rows:
            return
        if self._trial.value.strip() and (self._trial.has_focus or not self._rule.value):
            spans = self._explain_trial()
        elif self._problem:
            spans = [(f"✗ {self._problem}\n", "error")]
        elif not self._rows[self._line]:
            spans = [("An exception cuts a hole in your own denies. It grants nothing.\n", "muted")]
        else:
            spans = self._explain_selected_rule()
        self._verdict.show([*spans, *((f"! {note}\n", "warning") for note in self._warnings), (_PRIMER, "muted")])

    def _set(self, policy: Policy, name: str | None = None) -> None:
        self.attempt(self.call(SetPolicy(self.bench.task.id, policy, name)))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._rule and event.value.strip():
            with contextlib.suppress(UsageError):  # It stays in the field, with its error below.
                policy, _ = changed(self.bench.policy, event.value)
                self._rule.value = self._rule.value.removeprefix(event.value)
                self._set(policy)

    def action_back(self) -> None:
        if self._rule.value.strip():
            self.notify(f"{self._rule.value!r} was not added: Enter adds a rule.", severity="warning")
        super().action_back()

    def action_up(self) -> None:
        self._table.action_cursor_up()

    def action_down(self) -> None:
        self._table.action_cursor_down()

    def action_remove(self) -> None:
        policy = self.bench.policy
        if self._table.at == 0 or (without := changed(policy, self._line, remove=True)[0]) == policy:
            self.notify("Choose one of your own rules with the arrow keys. A repository's denies always hold.")
        else:
            self._set(without)

    def action_close_hole(self) -> None:
        if fix := next((row.fix for row in self._selected_cells if row.fix), None):
            policy = self.bench.policy
            if self._rule.value.strip() and not self._problem:
                policy, self._rule.value = changed(policy, self._rule.value)[0], ""
            self._set(changed(policy, f"deny {fix}")[0])
        else:
            self.notify("No rule would close a hole in this row.")

    def action_access(self) -> None:
        async def choose() -> None:
            bench = self.bench
            choices = [
                ([(f"{level:<9}", "bold"), (words, "")], level)
                for level, words in zip(ACCESS_LEVELS, _LEVELS, strict=True)
            ]
            if level := await ask(self, Choose("Access", choices, start=ACCESS_LEVELS.index(bench.policy.access))):
                self._set(replace(bench.policy, access=level))

        self.attempt(choose())

    def action_load(self) -> None:
        async def load() -> None:
            policies = await self.call(ListPolicies())
            choices = [
                (
                    [
                        (f"{name:<15}", "bold"),
                        (", ".join([each.access, *(f"deny {rule}" for rule in each.deny)]), "muted"),
                    ],
                    name,
                )
                for name, each in policies.items()
            ]
            if name := await ask(self, Choose("Load a policy", choices)):
                self._set(policies[name], name)

        self.attempt(load())

    def action_save(self) -> None:
        async def save() -> None:
            bench = self.bench
            body = "The UI starts with the policy named default. Use any other with --policy NAME."
            if name := await ask(self, Enter("Save this policy as", bench.task.state.policy_name or "default", body)):
                await self.call(SavePolicy(name, bench.policy))
                self._set(bench.policy, name)
                self.notify(f"Saved the policy {name}.")
                self.redraw()

        self.attempt(save())

    def action_import_claude(self) -> None:
        async def merge() -> None:
            imported, skipped = await self.call(BuildPolicy(self.bench.cwd, import_claude=True))
            policy = self.bench.policy
            allow, deny = (
                tuple(dict.fromkeys(rules)) for rules in (policy.allow + imported.allow, policy.deny + imported.deny)
            )
            self._set(replace(policy, allow=allow, deny=deny))
            self.notify(f"Imported {len(imported.allow)} allows and {len(imported.deny)} denies, not yet saved.")
            if skipped:
                await ask(self, Read("Not imported", [(f"{entry}\n", "") for entry in skipped]))

        self.attempt(merge())
