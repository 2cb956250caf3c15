"""Sorts what the table knows of each rule into findings, so that what agents or rules share is said once."""

from collections import Counter
from typing import Literal, NamedTuple

from agentshell_core.model.rule_words import listed

from .table import RuleColumn, RuleRow, RuleTable

State = Literal["unenforced", "next turn", "partial", "not set", "enforced"]

MARKS: dict[State, tuple[str, str]] = {  # Each has its sign and its style. The weakest comes first.
    "unenforced": ("✗", "error"),
    "next turn": ("⧗", "warning"),
    "partial": ("▲", "warning"),
    "not set": ("–", "muted"),
    "enforced": ("✓", "success"),
}
WORDS: dict[State, str] = {
    "unenforced": "does not hold",
    "next turn": "holds next turn",
    "partial": "has a gap",
    "not set": "is not set",
    "enforced": "holds",
}
_VERIFIED_WORDS = {"held": ". It has held on this version", "broken": ". It has broken on this version"}


class Finding(NamedTuple):
    """Says how far a rule holds in some columns, and why."""

    state: State
    reason: str
    columns: tuple[RuleColumn, ...]

    def who(self, all_columns: list[RuleColumn]) -> str:
        """Name its agents in few words."""
        others = [column.title for column in all_columns if column not in self.columns]
        if not others and len(all_columns) > 2:
            return f"all {len(all_columns)} agents"
        if others and len(self.columns) > len(others) + 1:
            return f"all but {listed(others)}"
        return listed([column.title for column in self.columns])


def state_and_reason(row: RuleRow, column: RuleColumn) -> tuple[State, str]:
    if column not in row.cells:
        if row.grant and not column.policy.asks:
            return "not set", "its access level never asks"
        return "not set", "it has rules of its own"
    if row.label in column.not_yet_in_force:
        return "next turn", "its running turn does not show us these calls"
    enforcement = row.cells[column]
    if enforcement is None:
        return "enforced", ""
    return enforcement.level, enforcement.reason + _VERIFIED_WORDS.get(enforcement.verified or "", "")


def findings_of(row: RuleRow, columns: list[RuleColumn]) -> list[Finding]:
    """Return one finding for each state and reason that the row has, the weakest first."""
    sharing: dict[tuple[State, str], list[RuleColumn]] = {}
    for column in columns:
        sharing.setdefault(state_and_reason(row, column), []).append(column)
    findings = [Finding(state, reason, tuple(group)) for (state, reason), group in sharing.items()]
    return sorted(findings, key=lambda finding: list(MARKS).index(finding.state))


def shared_caveats(table: RuleTable) -> list[Finding]:
    """Return the weaknesses that several rules have."""
    counts = Counter(finding for row in table.rows for finding in findings_of(row, table.columns))
    return [each for each, count in counts.items() if count > 1 and each.state not in ("enforced", "not set")]


def agents_differ(row: RuleRow, columns: list[RuleColumn]) -> bool:
    return len({state_and_reason(row, column)[0] for column in columns}) > 1


def alike_columns(table: RuleTable) -> list[list[RuleColumn]]:
    """Group the columns that have the same state in every row. The largest group comes first."""
    groups: dict[tuple[State, ...], list[RuleColumn]] = {}
    for column in table.columns:
        states = tuple(state_and_reason(row, column)[0] for row in table.rows)
        groups.setdefault(states, []).append(column)
    return sorted(groups.values(), key=len, reverse=True)
