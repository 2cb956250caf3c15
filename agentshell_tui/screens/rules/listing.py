"""The top of the rules screen: what agents may do now, a line for each rule, and the caveats that rules share."""

from collections.abc import Mapping
from typing import NamedTuple

from rich.cells import cell_len

from agentshell_core.model.commands.rules import Coverage
from agentshell_core.model.rule_words import listed, what_agents_may_do
from agentshell_core.model.text import one_line, plural

from ...render.rows import Span, clipped
from ..base import COLUMN_GAP
from .findings import MARKS, WORDS, Finding, agents_differ, alike_columns, findings_of, shared_caveats, state_and_reason
from .table import RuleColumn, RuleRow, RuleTable

Cell = list[Span]

_VERB_WIDTH = len("access ")
_NARROWEST_NOTE = 30
_MOST_NAMED_IN_HEADLINE = 3
_VERB_STYLES = {"deny": "keyword", "except": "number", "ask": "number", "allow": "string", "access": "muted"}
_ANSWER_PLACES = {"session": "for this session", "project": "in this project", "everywhere": "in every project"}


class _AgentColumn(NamedTuple):
    """A column of marks, for one agent or for several that are alike."""

    title: Span
    column: RuleColumn


def headline(table: RuleTable, *, is_brief: bool) -> list[Span]:
    """Say what the agents may do now, and then where that is not certain.

    Where agents differ, a brief headline has only the first sentence for each, which says what runs unasked.
    """
    titles_by_words: dict[str, list[str]] = {}
    for column, (policy, runs_check) in table.in_force.items():
        words = what_agents_may_do(policy, "", runs_check=runs_check)
        titles_by_words.setdefault(words, []).append(column.title)

    spans: list[Span] = []
    groups = sorted(titles_by_words.items(), key=lambda group: len(group[1]))
    for words, titles in groups:
        subject = listed(titles)
        if len(groups) == 1:
            subject = "Agents"
        elif words == groups[-1][0] and len(titles) > _MOST_NAMED_IN_HEADLINE:
            subject = f"The {len(titles)} others"
        first_sentence, stop, rest = words.partition(".")
        if is_brief and len(titles_by_words) > 1:
            rest = ""
        if spans:
            spans.append(("\n", ""))
        spans += [(subject + first_sentence + stop, "bold"), (rest, "")]
    return spans + _doubts(table)


def _doubts(table: RuleTable) -> list[Span]:
    """Name the agents that cannot be held to all of the headline, and count the rules with a gap."""
    findings = [(row, finding) for row in table.rows for finding in findings_of(row, table.columns)]
    unheld = [column.title for _, each in findings if each.state == "unenforced" for column in each.columns]
    weak_rows = [row for row, each in findings if each.state in ("partial", "next turn")]
    weak_rules = {row.key for row in weak_rows if row.rule}
    weak_parts = []
    if any(row.rule is None for row in weak_rows):
        weak_parts.append("the access level")
    if weak_rules:
        weak_parts.append(plural(len(weak_rules), "rule"))

    doubts: list[Span] = []
    if unheld:
        doubts.append((f"✗ {listed(list(dict.fromkeys(unheld)))} cannot be held to all of this.  ", "error"))
    if weak_parts:
        doubts.append((f"▲ A gap in {listed(weak_parts)}.", "warning"))
    if doubts:
        doubts.insert(0, ("\n", ""))
    return doubts


def footnotes(table: RuleTable) -> list[Span]:
    """Give each caveat that several rules share, under the number by which their lines name it."""
    spans: list[Span] = []
    for number, finding in enumerate(shared_caveats(table), 1):
        if spans:
            spans.append(("\n", ""))
        _, style = MARKS[finding.state]
        who = "" if len(finding.columns) == len(table.columns) else f"{finding.who(table.columns)}: "
        spans += [(f"[{number}] ", style), (f"{who}{finding.reason}", "muted")]
    return spans


def grid(table: RuleTable, coverage: Mapping[str, Coverage], width: int) -> tuple[list[Cell], list[list[Cell]]]:
    """Return the header and the rows. Agents have marks only in the rows where they differ, and if there is room."""
    longest_label = max(cell_len(_subject(row)) for row in table.rows) + _VERB_WIDTH
    label_width = min(longest_label, width * 2 // 5)
    room = width - label_width - COLUMN_GAP
    agent_columns = _agent_columns(table, room)
    note_width = room - _width_of_columns(agent_columns)
    caveats = shared_caveats(table)

    rows = []
    for row in table.rows:
        verb = row.label.partition(" ")[0]
        label = [(verb.ljust(_VERB_WIDTH), _VERB_STYLES[verb]), (_subject(row), "bold")]
        marks: list[Cell] = [[] for _ in agent_columns]
        if agents_differ(row, table.columns):
            marks = [[_mark(row, each)] for each in agent_columns]
        note = _note(row, table, caveats) + _remarks(row, coverage.get(row.key))
        rows.append([list(clipped(label, label_width).spans), *marks, list(clipped(note, note_width).spans)])
    header: list[Cell] = [[], *([each.title] for each in agent_columns), []]
    return header, rows


def _subject(row: RuleRow) -> str:
    return one_line(row.label.partition(" ")[2], 400)


def _agent_columns(table: RuleTable, room: int) -> list[_AgentColumn]:
    """Give each group of alike agents a column, if there is room. The notes name them in any case."""
    groups = alike_columns(table)
    if len(groups) == 1:
        return []
    grouped = [_titled(group) for group in groups]
    if len(groups[0]) > 2:
        grouped = [*grouped[1:], _AgentColumn((f"{len(groups[0])} others", "muted"), groups[0][0])]
    if room - _width_of_columns(grouped) >= _NARROWEST_NOTE:
        return grouped
    return []


def _titled(group: list[RuleColumn]) -> _AgentColumn:
    style = f"@{group[0].agent}" if len(group) == 1 else "muted"
    return _AgentColumn((", ".join(column.title for column in group), style), group[0])


def _width_of_columns(agent_columns: list[_AgentColumn]) -> int:
    return sum(cell_len(each.title[0]) + COLUMN_GAP for each in agent_columns)


def _mark(row: RuleRow, agent_column: _AgentColumn) -> Span:
    state, _ = state_and_reason(row, agent_column.column)
    sign, style = MARKS[state]
    return sign.center(cell_len(agent_column.title[0])), style


def _note(row: RuleRow, table: RuleTable, caveats: list[Finding]) -> Cell:
    """Say whether a rule holds. A weakness comes with its reason, or with the number of a shared caveat."""
    findings = findings_of(row, table.columns)
    weak = [finding for finding in findings if finding.state != "enforced"]
    if row.grant and len(weak) < len(findings):
        return [(f"you allowed it {_ANSWER_PLACES[row.grant.scope]}", "muted")]
    if not weak and row.label.startswith("allow "):
        return [(findings[0].reason, "muted")]
    if not weak and row.label.startswith("except "):
        return [("spared from your denies", "muted")]
    if not weak:
        return [("✓ ", "success"), ("holds on all" if len(table.columns) > 1 else "holds", "muted")]

    if len(weak) > 1 and len({finding.state for finding in weak}) == 1 and not set(weak) & set(caveats):
        return _note_on_several_reasons(weak, table)

    note: Cell = []
    for finding in weak:
        sign, style = MARKS[finding.state]
        is_for_all = len(finding.columns) == len(table.columns)
        who = "" if is_for_all else finding.who(table.columns)
        if finding in caveats:
            words = f"{who or WORDS[finding.state]} [{caveats.index(finding) + 1}]"
        elif finding.state == "not set" and who:
            words = f"not set on {who}"
        elif len(weak) > 1:  # A reason would push the other weaknesses off the line.
            words = who
        elif who:
            words = f"{who}: {finding.reason}"
        else:
            words = finding.reason
        if note:
            note.append(("  ", ""))
        note += [(f"{sign} ", style), (words, "")]
    return note


def _note_on_several_reasons(findings: list[Finding], table: RuleTable) -> Cell:
    """Say once that agents share a weakness, each for a reason of its own. The details give the reasons."""
    state = findings[0].state
    sign, style = MARKS[state]
    together = Finding(state, "", tuple(column for finding in findings for column in finding.columns))
    return [(f"{sign} ", style), (f"{WORDS[state]} on {together.who(table.columns)}", "")]


def _remarks(row: RuleRow, coverage: Coverage | None) -> Cell:
    """Say how many files a rule matches, and where it comes from if it is not the user's to remove."""
    remarks = []
    if coverage and coverage.count:
        remarks.append(f"matches {plural(coverage.count, 'file')}")
    elif coverage and coverage.is_complete:
        remarks.append("matches no file")
    if row.is_from_repository:
        remarks.append("from the repository")
    return [(f" · {remark}", "muted") for remark in remarks]
