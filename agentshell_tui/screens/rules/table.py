"""What the rules screen knows: a column for each pane's own rules, and a row for each rule that any has."""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from agentshell_core.model.commands.rules import Prediction, RatePolicy, Rating, TryCall
from agentshell_core.model.commands.task_rules import ListGrants
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement
from agentshell_core.model.rules import VERBS, Grant, Policy, Rule, Verb, parse_rule

from ...workbench import Workbench

RuleLine = tuple[Verb, Rule]
"""A rule with its verb, as in `allow bash:make *`."""

_ROW_ORDER = ("access", "deny", "except", "ask", "allow")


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
    plans_first: bool = False

    def sandbox_would_close(self, cell: Enforcement | None) -> bool:
        return cell is not None and cell.sandbox_closes and cell.level != "enforced" and not self.policy.sandbox


class TableInputs(NamedTuple):
    """All that a table is built from, apart from files. It previews `typed` in the place of `replaced`."""

    columns: list[RuleColumn]
    versions: dict[str, str]
    check: str | None
    typed: RuleLine | None
    replaced: RuleLine | None
    tried: str  # A call whose outcome is predicted.


class InForce(NamedTuple):
    """What decides one column's calls now: its rules with the standing ones, the user's answers and planning."""

    policy: Policy
    runs_check: bool


@dataclass
class RuleRow:
    """A rule, a lasting answer, or else an access level. `cells` holds only the columns to which it applies."""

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

    @property
    def key(self) -> str:
        """What tells it from every other row. An answer may have the same label as a rule."""
        if self.grant:
            return f"{self.grant.scope} {self.label}"
        return self.label

    @property
    def closing_rule(self) -> Rule | None:
        """The further deny that would close this row's gap, if there is one."""
        return next((Rule(cell.fix) for cell in self.cells.values() if cell and cell.fix), None)


@dataclass
class RuleTable:
    columns: list[RuleColumn] = field(default_factory=list)
    rows: list[RuleRow] = field(default_factory=list)
    predictions: list[tuple[RuleColumn, Prediction]] = field(default_factory=list)  # For the call that is tried.
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None
    in_force: dict[RuleColumn, InForce] = field(default_factory=dict)
    typed: RuleLine | None = None  # It is rated with the others, but has not been added.

    @property
    def policy(self) -> Policy:
        """What is in force in the first column."""
        return self.in_force[self.columns[0]].policy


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
        first_pane_of.setdefault(column._replace(plans_first=session.request.plan), number)
    agents = [column.agent for column in first_pane_of]
    columns = []
    for column, number in first_pane_of.items():
        if agents.count(column.agent) > 1:
            column = column._replace(title=f"{number} {column.agent}")
        columns.append(column)
    return columns


async def build_table(bench: Workbench, inputs: TableInputs) -> RuleTable:
    """Rate every column's rules. This reads files."""
    table = RuleTable(inputs.columns, typed=inputs.typed)
    saved_grants = []
    try:
        saved_grants = await bench.client.call(ListGrants(bench.task.id))
    except UsageError as error:
        table.warnings.append(f"None of your saved answers holds. {error}")

    rows: dict[str, RuleRow] = {}
    for columns in _with_the_same_rules(inputs.columns):
        first = columns[0]
        agents = [column.agent for column in columns]
        grants = [Grant(rule, "session") for rule in first.session_grants] + saved_grants
        allowed = tuple(grant.rule for grant in grants)
        policy = _previewed(first.policy, inputs)
        rating = await bench.client.call(
            RatePolicy(policy, agents, bench.cwd, inputs.check, True, inputs.versions, allowed, first.in_worktree)
        )
        for column, rated in zip(columns, rating.rows, strict=True):
            _add_cells(rows, column, rating.policy, rated, grants)
            table.in_force[column] = _in_force(column, rating, allowed)
            if inputs.tried:
                trial = TryCall(inputs.tried, rating.policy, [column.agent], bench.cwd, allowed)
                table.predictions += [(column, prediction) for prediction in await bench.client.call(trial)]
        table.warnings += [warning for warning in rating.warnings if warning not in table.warnings]
        table.problem = rating.problem
    table.rows = sorted(rows.values(), key=_section_of)
    return table


def _with_the_same_rules(columns: list[RuleColumn]) -> list[list[RuleColumn]]:
    """Group the columns that differ only in their agent, so that one command rates them all."""
    groups: dict[RuleColumn, list[RuleColumn]] = {}
    for column in columns:
        groups.setdefault(column._replace(title="", agent=""), []).append(column)
    return list(groups.values())


def _previewed(policy: Policy, inputs: TableInputs) -> Policy:
    if inputs.replaced:
        policy = policy.edited(*inputs.replaced, remove=True)
    if inputs.typed:
        policy = policy.edited(*inputs.typed)
    return policy


def _in_force(column: RuleColumn, rating: Rating, allowed: tuple[Rule, ...]) -> InForce:
    policy = rating.policy
    if column.plans_first:
        return InForce(policy.while_planning(), runs_check=False)
    if policy.asks:
        policy = replace(policy, allow=tuple(dict.fromkeys(policy.allow + allowed)))
    return InForce(policy, rating.runs_check)


def _add_cells(
    rows: dict[str, RuleRow], column: RuleColumn, policy: Policy, rated: list[Enforcement], grants: list[Grant]
) -> None:
    """Put one column's cells into the rows, and add the rows that are new. `policy` has the standing rules."""
    enforcement_by_label = {each.rule: each for each in rated}
    access = f"access {policy.access}"
    rows.setdefault(access, RuleRow(access)).cells[column] = enforcement_by_label[access]
    for verb, rule in policy.lines():
        label = f"{verb} {rule}"
        row = rows.setdefault(label, RuleRow(label, (verb, rule)))
        row.cells[column] = enforcement_by_label.get(label)
        row.is_from_repository = _has_line((verb, rule), policy.required, policy.required_ask)
        row.is_from_default = _has_line((verb, rule), policy.default.deny, policy.default.ask)
    for grant in grants:
        row = RuleRow(f"allow {grant.rule}", grant=grant)
        row = rows.setdefault(row.key, row)
        if policy.asks:  # A grant only answers a request, so it does nothing where nothing is asked.
            row.cells[column] = None


def _has_line(line: RuleLine, denies: tuple[Rule, ...], ask_rules: tuple[Rule, ...]) -> bool:
    verb, rule = line
    return (verb == "deny" and rule in denies) or (verb == "ask" and rule in ask_rules)


def _section_of(row: RuleRow) -> tuple[int, bool]:
    """Order the rows by their first word. The answers to requests come last."""
    return _ROW_ORDER.index(row.label.partition(" ")[0]), row.grant is not None
