"""F5: the access level and rules down the side, the agents across the top, and the truth in each cell."""

import asyncio
import contextlib

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Input

from agentshell_core import planning, trial
from agentshell_core.agents.adapter import Agent
from agentshell_core.errors import AgentShellError, UsageError
from agentshell_core.policy.rules import ACCESS_LEVELS, PRESETS, Policy, parse_rule
from agentshell_core.policy.saved import import_claude, save_policy, saved_policies
from agentshell_core.request import Request
from agentshell_core.result import Enforcement
from agentshell_core.sessions.outcome import version_note
from agentshell_core.text import one_line

from ..keys import bindings
from ..render.rows import Span
from ..widgets.label import KeyBar, Label
from .base import Page, Table
from .dialogs import Choose, Enter, Read, ask

MARKS = {"enforced": ("✓", "success"), "partial": ("◐", "warning"), "unenforced": ("✗", "error")}
_OUTCOMES = {"runs": ("▶", "success"), "asks": ("?", "warning"), "refused": ("⊘", "error")}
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
    first, _, rest = line.strip().partition(" ")
    if first.lower() in _LISTS and not rest.strip():
        raise UsageError("Now name a kind: bash, edit, read, web_search, web_fetch, mcp or tool:NAME.")
    verb, rule = (first.lower(), parse_rule(rest)) if first.lower() in _LISTS else ("deny", parse_rule(line))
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
        self._agents: list[Agent] = []
        self._versions: list[str] = []
        self._problem = ""
        self._request = Request(cwd=".")

    def compose(self) -> ComposeResult:
        self._rule.border_title, self._trial.border_title = "Add a rule", "Try it"
        yield from (self._title, self._table, Horizontal(self._rule, self._trial), self._verdict, KeyBar("rules"))

    def on_mount(self) -> None:
        bench = self.ui.bench
        known = bench.catalog.config.all_agents()
        names = [seat.session.agent.name for seat in bench.seats] + [agent.name for agent in planning.installed(known)]
        self._agents = [known[name] for name in dict.fromkeys(known if self.ui.startup.demo or not names else names)]
        self.redraw()
        if not self.ui.startup.demo:
            self.load("versions", self._check_versions)

    async def _check_versions(self) -> None:
        from agentshell_core.health.probes import version

        found = await asyncio.gather(
            *(version(agent, self.ui.bench.cwd) for agent in self._agents), return_exceptions=True
        )
        notes = [version_note(a, v) for a, v in zip(self._agents, found, strict=True) if isinstance(v, str)]
        self._versions = [note for note in notes if note]
        self._explain()

    def on_resize(self) -> None:
        self.redraw()

    def on_input_changed(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        bench, typed, self._problem = self.ui.bench, None, ""
        policy = bench.policy
        try:
            policy, _ = planning.with_repository(policy, bench.cwd)
            if self._rule.value.strip():
                policy, typed = changed(policy, self._rule.value)
        except AgentShellError as error:
            self._problem = str(error)
        self._request = Request(cwd=bench.cwd, policy=policy, check=bench.round.comparison.check)
        columns = [planning.enforcement(agent, self._request) for agent in self._agents]
        self._rows = {cells[0].rule: list(cells) for cells in zip(*columns, strict=True)}
        self._rows |= {f"except {rule}": [] for rule in policy.exceptions}
        wordy = self.size.width >= 34 + 14 * len(self._agents)
        names = [
            agent.name if wordy or self.size.width >= 30 + 9 * len(self._agents) else one_line(agent.name, 6)
            for agent in self._agents
        ]
        room = max(16, self.size.width - 3 - sum(14 if wordy else len(name) + 2 for name in names))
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
            *(self.text((n, f"@{a.name}")) for n, a in zip(names, self._agents, strict=True)),
        ]
        self._table.fill(header, rows, list(self._rows).index(typed) if typed in self._rows else None)
        saved = f"  {bench.policy_name}" if bench.policy_name else ""
        self._title.show(
            [("Rules", "bold"), (saved, "primary"), ("  Changes apply to all panes, from their next turn.", "muted")]
        )
        self._explain()

    @property
    def _line(self) -> str:
        return list(self._rows)[min(self._table.at, len(self._rows) - 1)]

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def on_data_table_row_selected(self) -> None:
        if self._line.startswith("access"):
            self.action_access()

    def on_descendant_focus(self) -> None:
        self._explain()

    def _explain(self) -> None:
        if not self._rows:
            return
        groups: dict[tuple[Span, str], list[str]] = {}
        spans: list[Span] = []
        if self._trial.value.strip() and (self._trial.has_focus or not self._rule.value):
            for call in trial.calls_in(self._trial.value.strip()):
                for agent in self._agents:
                    word, why = trial.predict(agent, self._request, call)
                    mark, style = _OUTCOMES.get(word, ("◐", "warning"))
                    groups.setdefault(((f"{mark} {call.kind} {word}", style), why), []).append(agent.name)
        elif self._problem:
            spans.append((f"✗ {self._problem}\n", "error"))
        elif not self._rows[self._line]:
            spans.append(("An exception cuts a hole in your own denies. It grants nothing.\n", "muted"))
        else:
            for row in sorted(self._rows[self._line], key=lambda row: list(MARKS).index(row.level), reverse=True):
                fix = f". {self.key('rules.close_hole')} adds deny {row.fix}" if row.fix else ""
                groups.setdefault(
                    ((f"{MARKS[row.level][0]} {row.level}", MARKS[row.level][1]), row.reason + fix), []
                ).append(row.agent)
        for (head, why), names in groups.items():
            spans += [
                (head[0], f"{head[1]} bold"),
                (f" on {', '.join(names)}: ", ""),
                (f"{why}.\n", "muted" if head[1] == "success" else ""),
            ]
        self._verdict.show([*spans, *((f"! {note}\n", "warning") for note in self._versions), (_PRIMER, "muted")])

    def _set(self, policy: Policy) -> None:
        self.ui.bench.set_policy(policy)
        self.redraw()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self._rule and event.value.strip():
            with contextlib.suppress(UsageError):  # It stays in the field, with its error below.
                policy, _ = changed(self.ui.bench.policy, event.value)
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
        policy = self.ui.bench.policy
        if self._line.startswith("access") or (without := changed(policy, self._line, remove=True)[0]) == policy:
            self.notify("Choose one of your own rules with the arrow keys. A repository's denies always hold.")
        else:
            self._set(without)

    def action_close_hole(self) -> None:
        if fix := next((row.fix for row in self._rows[self._line] if row.fix), None):
            policy = self.ui.bench.policy
            if self._rule.value.strip() and not self._problem:
                policy, self._rule.value = changed(policy, self._rule.value)[0], ""
            self._set(changed(policy, f"deny {fix}")[0])
        else:
            self.notify("No rule would close a hole in this row.")

    def action_access(self) -> None:
        async def choose() -> None:
            bench = self.ui.bench
            choices = [
                ([(f"{level:<9}", "bold"), (words, "")], level)
                for level, words in zip(ACCESS_LEVELS, _LEVELS, strict=True)
            ]
            if level := await ask(self, Choose("Access", choices, start=ACCESS_LEVELS.index(bench.policy.access))):
                self._set(replace(bench.policy, access=level))

        self.attempt(choose())

    def action_load(self) -> None:
        async def load() -> None:
            policies = PRESETS | saved_policies()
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
                self.ui.bench.policy_name = name
                self._set(policies[name])

        self.attempt(load())

    def action_save(self) -> None:
        async def save() -> None:
            bench = self.ui.bench
            body = "The UI starts with the policy named default. Use any other with --policy NAME."
            if name := await ask(self, Enter("Save this policy as", bench.policy_name or "default", body)):
                save_policy(name, bench.policy)
                bench.policy_name = name
                self.notify(f"Saved the policy {name}.")
                self.redraw()

        self.attempt(save())

    def action_import_claude(self) -> None:
        async def merge() -> None:
            policy, (imported, skipped) = self.ui.bench.policy, import_claude(self.ui.bench.cwd)
            allow, deny = (
                tuple(dict.fromkeys(rules)) for rules in (policy.allow + imported.allow, policy.deny + imported.deny)
            )
            self._set(replace(policy, allow=allow, deny=deny))
            self.notify(f"Imported {len(imported.allow)} allows and {len(imported.deny)} denies, not yet saved.")
            if skipped:
                await ask(self, Read("Not imported", [(f"{entry}\n", "") for entry in skipped]))

        self.attempt(merge())
