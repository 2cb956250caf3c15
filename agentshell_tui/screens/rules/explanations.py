"""The words of the rules screen: what stands in each cell, and the explanations below the table."""

from collections import defaultdict
from typing import NamedTuple

from agentshell_core.model.commands.rules import Coverage
from agentshell_core.model.rules import ACCESS_LEVELS, VERBS, Policy, Rule
from agentshell_core.model.text import one_line, plural

from ...render.rows import Span
from .table import RuleColumn, RuleRow, RuleTable

PRIMER = """
A rule is KIND or KIND:GLOB, as in bash:git push* or read:.env
Kinds: bash, edit, read, web_search, web_fetch, mcp, tool:NAME
allow adds to the level, ask beats both, deny beats all, and except cuts a hole in a deny."""
_LEVEL_WORDS = (
    "No tools at all",
    "Read and search; refuse the rest",
    "Read and search; ask for the rest",
    "Also edit the workspace; ask for the rest",
    "Everything that is not denied",
)
LEVEL_DESCRIPTIONS = dict(zip(ACCESS_LEVELS, _LEVEL_WORDS, strict=True))
_ENFORCEMENT_MARKS = {"enforced": ("✓", "success"), "partial": ("◐", "warning"), "unenforced": ("✗", "error")}
_OUTCOME_MARKS = {
    "runs": ("▶", "success"),
    "asks": ("?", "warning"),
    "refused": ("⊘", "error"),
    "unknown": ("◐", "warning"),
}
_WEAKEST_FIRST = ("error", "warning", "success")
_KIND_WORDS = {
    "read": "Reading and searching",
    "edit": "Writing a file",
    "bash": "A shell command",
    "web_search": "Searching the web",
    "web_fetch": "Fetching a page",
    "mcp": "An MCP server's tool",
}
_VERIFIED_WORDS = {
    None: "",
    "untested": "",
    "held": ". It has held on this version",
    "broken": ". It has broken on this version",
}
_GRANT_PLACES = {
    "session": "Granted to one pane, until it closes.",
    "project": "Granted in this project. It is kept in grants.toml beside your config.",
    "everywhere": "Granted in every project. It is kept in grants.toml beside your config.",
}


class _ColumnFinding(NamedTuple):
    """Says what holds in one column, and why."""

    heading: str
    style: str
    reason: str
    column: RuleColumn


def cell(row: RuleRow, column: RuleColumn, *, with_word: bool) -> Span:
    """Return the mark for how well a column enforces a row, and a word for it if there is room."""
    mark, word, style = _cell_parts(row, column)
    if with_word:
        return f"{mark} {word}", style
    return mark, style


def _cell_parts(row: RuleRow, column: RuleColumn) -> tuple[str, str, str]:
    if column not in row.cells:
        return "–", "not set", "muted"
    if row.label in column.not_yet_in_force:
        return "⧗", "next turn", "warning"
    enforcement = row.cells[column]
    if enforcement is None:
        return "●", "set", ""
    mark, style = _ENFORCEMENT_MARKS[enforcement.level]
    if enforcement.level == "enforced" and enforcement.verified == "held":
        return mark, "verified", style
    return mark, enforcement.level, style


def _as_sentences(findings: list[_ColumnFinding]) -> list[Span]:
    """Write one sentence for each heading and reason, naming the columns that share it."""
    titles: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for finding in findings:
        titles[finding.heading, finding.style, finding.reason].append(finding.column.title)
    spans: list[Span] = []
    for (heading, style, reason), names in titles.items():
        reason_style = "muted" if style == "success" else ""
        spans += [(heading, f"{style} bold"), (f" on {', '.join(names)}: ", ""), (f"{reason}.\n", reason_style)]
    return spans


def trial(table: RuleTable) -> list[Span]:
    """Say what would happen, in each column, to the call that the user is trying."""
    findings = []
    for column, prediction in table.predictions:
        words = f"{prediction.kind} {prediction.outcome}"
        mark, style = _OUTCOME_MARKS[prediction.outcome]
        if not prediction.certain:
            words += "?"
            mark, style = _OUTCOME_MARKS["unknown"]
        findings.append(_ColumnFinding(f"{mark} {words}", style, prediction.why, column))
    return _as_sentences(findings)


def strengths(row: RuleRow, columns: list[RuleColumn], close_hole_key: str, sandbox_key: str) -> list[Span]:
    """Say how well each column enforces a row, the weakest first, and then where the row is kept."""
    findings = []
    for column in columns:
        finding = _strength_in(row, column, close_hole_key, sandbox_key)
        if finding:
            findings.append(finding)
    findings.sort(key=lambda finding: _WEAKEST_FIRST.index(finding.style))
    spans = _as_sentences(findings)
    if row.line and row.line[0] == "except":
        spans.append(("An exception cuts a hole in your own denies. It grants nothing.\n", "muted"))
    if row.grant:
        spans.append((f"{_GRANT_PLACES[row.grant.scope]}\n", "muted"))
    elif row.is_from_repository:
        spans.append(("It is kept in the repository's .agentshell.toml, and always holds.\n", "muted"))
    elif row.is_from_default:
        spans.append(("It is in your saved policy default, and holds until you save that without it.\n", "muted"))
    return spans


def _strength_in(row: RuleRow, column: RuleColumn, close_hole_key: str, sandbox_key: str) -> _ColumnFinding | None:
    if column not in row.cells:
        reason = "it has rules of its own"
        if row.grant and not column.policy.asks:
            reason = "its access level never asks"
        return _ColumnFinding("– not set", "warning", reason, column)
    if row.label in column.not_yet_in_force:
        return _ColumnFinding("⧗ next turn", "warning", "its running turn does not show us these calls", column)
    enforcement = row.cells[column]
    if enforcement is None:
        return None
    reason = enforcement.reason + _VERIFIED_WORDS[enforcement.verified]
    if enforcement.fix:
        reason += f". {close_hole_key} adds deny {enforcement.fix}"
    if enforcement.sandbox_closes and not column.policy.sandbox:
        reason += f". {sandbox_key} switches the sandbox on, which closes it"
    mark, style = _ENFORCEMENT_MARKS[enforcement.level]
    return _ColumnFinding(f"{mark} {enforcement.level}", style, reason, column)


def covered(coverage: Coverage, room: int) -> list[Span]:
    """Say which of the project's files a rule matches, in at most `room` characters of names."""
    among = "" if coverage.is_complete else " of those looked at"
    if not coverage.count:
        return [(f"! It matches no file of this project{among} now.\n", "warning")]
    heading = f"It matches {plural(coverage.count, 'file')}{among}: "
    return [(heading, "bold"), (one_line(", ".join(coverage.files), room) + "\n", "")]


def _usual_outcome(policy: Policy, kind: str) -> Span:
    """Say what happens to a call of this kind that no pattern names."""
    if Rule(kind) in policy.denies:
        return "⊘ is refused", "error"
    has_tools = policy.access != "answer"
    may_run = policy.permits(kind) or (kind == "read" and has_tools)
    if Rule(kind) in policy.ask_rules and may_run:
        return "? asks", "warning"
    if policy.access == "full" or Rule(kind) in policy.allow:
        return "▶ runs", "success"
    otherwise = "asks" if policy.asks else "is refused"
    if kind == "read" and has_tools:
        return f"▶ runs, but {otherwise} for secrets and outside", "success"
    if kind == "edit" and policy.access == "edit":
        return f"▶ runs inside the workspace, and {otherwise} elsewhere", "success"
    mark, style = _OUTCOME_MARKS["asks" if policy.asks else "refused"]
    if kind == "bash" and has_tools:
        return f"{mark} {otherwise}, unless it only reads", style
    return f"{mark} {otherwise}", style


def overview(policy: Policy, access_key: str) -> list[Span]:
    """Say what the rules come to, kind by kind, and list the access levels."""
    spans: list[Span] = [("\nWhat a call meets now\n", "heading")]
    for kind, words in _KIND_WORDS.items():
        spans += [(f"  {kind:<12}", "bold"), (f"{words:<24}", "muted"), _usual_outcome(policy, kind)]
        for verb in VERBS:
            rules = [rule for own_verb, rule in policy.lines() if own_verb == verb]
            patterns = [rule.pattern for rule in rules if rule.kind == kind and rule.pattern]
            if patterns:
                spans += [(f"  {verb} ", "muted"), (one_line(", ".join(patterns), 60), "")]
        spans.append(("\n", ""))
    spans += [("\nAccess levels", "heading"), (f"  {access_key} chooses\n", "muted")]
    for level, description in LEVEL_DESCRIPTIONS.items():
        if level == policy.access:
            spans.append((f"▶ {level:<12}", "bold"))
        else:
            spans.append((f"  {level:<12}", ""))
        spans.append((f"{description}\n", "muted"))
    return spans
