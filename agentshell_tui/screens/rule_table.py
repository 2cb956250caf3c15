"""What the rules screen shows: a column for each pane's own rules, and a row for each rule or grant that any has."""

from dataclasses import dataclass, field
from typing import NamedTuple

from agentshell_core.model.commands.rules import Prediction, RatePolicy, TryCall
from agentshell_core.model.errors import UsageError
from agentshell_core.model.result import Enforcement
from agentshell_core.model.rules import VERBS, Grant, Policy, Rule, Verb, parse_rule

from ..workbench import Workbench

Line = tuple[Verb, Rule]


def parse_line(text: str) -> Line:
    """Such as `allow bash:make *`. Without a verb it is a deny."""
    first, _, rest = text.strip().partition(" ")
    verb = next((each for each in VERBS if each == first.lower()), None)
    if verb and not rest.strip():
        raise UsageError("Now name a kind: bash, edit, read, web_search, web_fetch, mcp or tool:NAME.")
    return (verb, parse_rule(rest)) if verb else ("deny", parse_rule(text))


class Column(NamedTuple):
    """A pane, or an installed agent as a new pane would have it."""

    title: str
    agent: str
    policy: Policy
    session_grants: tuple[Rule, ...] = ()
    not_yet_in_force: tuple[str, ...] = ()


@dataclass
class Row:
    """A row with neither `line` nor `grant` is an access level. `cells` has only the columns that have the rule."""

    label: str
    line: Line | None = None
    grant: Grant | None = None
    is_repositorys: bool = False
    cells: dict[Column, Enforcement | None] = field(default_factory=dict)

    @property
    def rule(self) -> Rule | None:
        return self.line[1] if self.line else self.grant.rule if self.grant else None


@dataclass
class RuleTable:
    columns: list[Column] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    predictions: list[tuple[Column, Prediction]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problem: str | None = None


def columns_of(bench: Workbench) -> list[Column]:
    """Panes of one agent share a column while their rules are the same."""
    numbers: dict[Column, int] = {}
    for number, session in enumerate(bench.sessions, 1):
        name, state = session.agent.name, session.state
        numbers.setdefault(
            Column(name, name, session.request.policy, state.grants, state.rules_not_yet_in_force), number
        )
    agents = [column.agent for column in numbers]
    columns = [
        column._replace(title=f"{number} {column.agent}") if agents.count(column.agent) > 1 else column
        for column, number in numbers.items()
    ]
    others = bench.agents if bench.startup.demo or not (columns or bench.installed) else bench.installed
    return columns + [Column(each.name, each.name, bench.policy) for each in others if each.name not in agents]


async def build_table(
    bench: Workbench, saved_grants: list[Grant], versions: dict[str, str], typed: Line | None, tried: str
) -> RuleTable:
    """With the rule that is being typed as if it were added, and what would happen to the call that is `tried`."""
    table, call = RuleTable(columns_of(bench)), bench.client.call
    rows: dict[str, Row] = {}
    for column in table.columns:
        grants = [Grant(rule, "session") for rule in column.session_grants] + saved_grants
        granted, policy = tuple(each.rule for each in grants), column.policy.edited(*typed) if typed else column.policy
        rating = await call(
            RatePolicy(policy, [column.agent], bench.cwd, bench.comparison.check, True, versions, granted)
        )
        rated = {each.rule: each for each in rating.rows[0]}
        access = f"access {policy.access}"
        rows.setdefault(access, Row(access)).cells[column] = rated[access]
        for verb, rule in rating.policy.lines():
            row = rows.setdefault(f"{verb} {rule}", Row(f"{verb} {rule}", (verb, rule)))
            row.cells[column] = rated.get(row.label)
            row.is_repositorys = verb == "deny" and rule in rating.policy.required
        for grant in grants:
            row = rows.setdefault(str(grant), Row(f"grant {grant.rule}", grant=grant))
            row.cells |= {column: None} if policy.asks else {}
        if tried:
            found = await call(TryCall(tried, rating.policy, [column.agent], bench.cwd, granted))
            table.predictions += [(column, each) for each in found]
        table.warnings += [each for each in rating.warnings if each not in table.warnings]
        table.problem = rating.problem
    table.rows = sorted(rows.values(), key=_place)
    return table


def _place(row: Row) -> int:
    """Access levels, then allows, denies and exceptions, then grants."""
    return 1 + VERBS.index(row.line[0]) if row.line else 1 + len(VERBS) if row.grant else 0
