"""The table of the rules screen: a column for each pane's own rules, and a row for each rule or grant that any has."""

from dataclasses import dataclass, field
from typing import NamedTuple

from agentshell_core.model.commands.rules import Prediction, RatePolicy, TryCall
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement
from agentshell_core.model.rules import VERBS, Grant, Policy, Rule, Verb, parse_rule

from ...workbench import Workbench

RuleLine = tuple[Verb, Rule]
"""A rule with its verb, as in `allow bash:make *`."""


def parse_line(text: str) -> RuleLine:
    """Read a line such as `allow bash:make *`. A line without a verb is a deny."""
    first_word, _, rest = text.strip().partition(" ")
    verb = next((verb for verb in VERBS if verb == first_word.lower()), None)
    if verb is None:
        return "deny", parse_rule(text)
    if not rest.strip():
        raise UsageError("Now name a kind: bash, edit, read, web_search, web_fetch, mcp or tool:NAME.")
    return verb, parse_rule(rest)


class RuleColumn(NamedTuple):
    """A pane with its rules, or an installed agent with the rules that a new pane would have."""

    title: str
    agent: str
    policy: Policy
    session_grants: tuple[Rule, ...] = ()
    not_yet_in_force: tuple[str, ...] = ()
    in_worktree: bool = False


@dataclass
class RuleRow:
    """A rule, a grant, or else an access level. `cells` holds only the columns to which it applies."""

    label: str
    line: RuleLine | None = None
    grant: Grant | None = None
    is_from_repository: bool = False
    is_from_default: bool = False  # The saved policy `default` has it, so it holds whatever the panes' rules say.
    cells: dict[RuleColumn, Enforcement | None] = field(default_factory=dict)

    @property
    def rule(self) -> Rule | None:
        if self.line:
            _, rule = self.line
            return rule
        if self.grant:
            return self.grant.rule
        return None


@dataclass
class RuleTable:
    columns: list[RuleColumn] = field(default_factory=list)
    rows: list[RuleRow] = field(default_factory=list)
    predictions: list[tuple[RuleColumn, Prediction]] = field(default_factory=list)  # For the call that is tried.
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None


def columns_of(bench: Workbench) -> list[RuleColumn]:
    """Return the columns for the open panes, and then one for each other agent."""
    columns = _pane_columns(bench)
    agents_with_panes = {column.agent for column in columns}
    other_agents = bench.installed
    if bench.startup.demo or not (columns or bench.installed):
        other_agents = bench.agents
    for agent in other_agents:
        if agent.name not in agents_with_panes:
            columns.append(RuleColumn(agent.name, agent.name, bench.policy))
    return columns


def _pane_columns(bench: Workbench) -> list[RuleColumn]:
    """Panes of one agent share a column while their rules are the same. Otherwise each title has a pane's number."""
    first_pane_of: dict[RuleColumn, int] = {}
    for number, session in enumerate(bench.sessions, 1):
        name = session.agent.name
        state = session.state
        in_worktree = bool(session.record.worktree) or bench.task.will_isolate(session)
        column = RuleColumn(name, name, session.request.policy, state.grants, state.rules_not_yet_in_force, in_worktree)
        first_pane_of.setdefault(column, number)
    agents = [column.agent for column in first_pane_of]
    columns = []
    for column, number in first_pane_of.items():
        if agents.count(column.agent) > 1:
            column = column._replace(title=f"{number} {column.agent}")
        columns.append(column)
    return columns


async def build_table(
    bench: Workbench, saved_grants: list[Grant], versions: dict[str, str], typed: RuleLine | None, tried: str
) -> RuleTable:
    """Rate every column's rules, as if the `typed` rule were added, and predict what happens to the call `tried`."""
    table = RuleTable(columns_of(bench))
    rows: dict[str, RuleRow] = {}
    for column in table.columns:
        grants = [Grant(rule, "session") for rule in column.session_grants] + saved_grants
        granted = tuple(grant.rule for grant in grants)
        policy = column.policy
        if typed:
            policy = policy.edited(*typed)
        command = RatePolicy(
            policy, [column.agent], bench.cwd, bench.comparison.check, True, versions, granted, column.in_worktree
        )
        rating = await bench.client.call(command)
        enforcement_by_label = {each.rule: each for each in rating.rows[0]}

        access = f"access {policy.access}"
        rows.setdefault(access, RuleRow(access)).cells[column] = enforcement_by_label[access]
        for verb, rule in rating.policy.lines():
            label = f"{verb} {rule}"
            row = rows.setdefault(label, RuleRow(label, (verb, rule)))
            row.cells[column] = enforcement_by_label.get(label)
            row.is_from_repository = _has_line((verb, rule), rating.policy.required, rating.policy.required_ask)
            row.is_from_default = _has_line((verb, rule), rating.policy.default.deny, rating.policy.default.ask)
        for grant in grants:
            row = rows.setdefault(str(grant), RuleRow(f"grant {grant.rule}", grant=grant))
            if policy.asks:  # A grant only answers a request, so it does nothing where nothing is asked.
                row.cells[column] = None

        if tried:
            predictions = await bench.client.call(TryCall(tried, rating.policy, [column.agent], bench.cwd, granted))
            table.predictions += [(column, prediction) for prediction in predictions]
        table.warnings += [warning for warning in rating.warnings if warning not in table.warnings]
        table.problem = rating.problem
    table.rows = sorted(rows.values(), key=_section_of)
    return table


def _has_line(line: RuleLine, denies: tuple[Rule, ...], ask_rules: tuple[Rule, ...]) -> bool:
    verb, rule = line
    return (verb == "deny" and rule in denies) or (verb == "ask" and rule in ask_rules)


def _section_of(row: RuleRow) -> int:
    """Order the rows: access levels, then allows, asks, denies and exceptions, and then grants."""
    if row.line:
        verb, _ = row.line
        return 1 + VERBS.index(verb)
    if row.grant:
        return 1 + len(VERBS)
    return 0
