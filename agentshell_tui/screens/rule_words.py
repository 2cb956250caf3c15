"""The words below the rules screen's table."""

from collections import defaultdict

from agentshell_core.model.commands.rules import Coverage
from agentshell_core.model.rules import ACCESS_LEVELS, Policy, Rule
from agentshell_core.model.text import one_line, plural

from ..render.rows import Span
from .rule_table import Column, Row, RuleTable

MARKS = {"enforced": ("✓", "success"), "partial": ("◐", "warning"), "unenforced": ("✗", "error")}
_OUTCOMES = {"runs": ("▶", "success"), "asks": ("?", "warning"), "refused": ("⊘", "error")}
_OUTCOMES |= dict.fromkeys(("sandboxed", "unknown"), ("◐", "warning"))
PRIMER = """
A rule is KIND or KIND:GLOB, as in bash:git push* or read:.env
Kinds: bash, edit, read, web_search, web_fetch, mcp, tool:NAME
allow adds to the access level, deny beats both, and except cuts a hole in a deny."""
LEVELS = (
    "No tools at all",
    "Read and search; refuse the rest",
    "Read and search; ask for the rest",
    "Also edit the workspace; ask for the rest",
    "Everything that is not denied",
)
_KIND_WORDS = {
    "read": "Reading and searching",
    "edit": "Writing a file",
    "bash": "A shell command",
    "web_search": "Searching the web",
    "web_fetch": "Fetching a page",
    "mcp": "An MCP server's tool",
}
_VERIFIED = {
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


def cell(row: Row, column: Column, *, wordy: bool) -> Span:
    if column not in row.cells:
        mark, word, style = "–", "not set", "muted"
    elif row.label in column.not_yet_in_force:
        mark, word, style = "⧗", "next turn", "warning"
    elif rated := row.cells[column]:
        (mark, style), word = MARKS[rated.level], rated.level
        word = "verified" if rated.verified == "held" and rated.level == "enforced" else word
    else:
        mark, word, style = "●", "set", ""
    return f"{mark} {word}" if wordy else mark, style


def _findings(found: list[tuple[Span, str, Column]]) -> list[Span]:
    """One sentence for each heading and reason, with the columns that share it."""
    titles: dict[tuple[Span, str], list[str]] = defaultdict(list)
    for heading, why, column in found:
        titles[heading, why].append(column.title)
    spans: list[Span] = []
    for ((text, style), why), names in titles.items():
        why_style = "muted" if style == "success" else ""
        spans += [(text, f"{style} bold"), (f" on {', '.join(names)}: ", ""), (f"{why}.\n", why_style)]
    return spans


def trial(table: RuleTable) -> list[Span]:
    found = []
    for column, each in table.predictions:
        mark, style = _OUTCOMES[each.outcome if each.certain else "unknown"]
        found.append(((f"{mark} {each.kind} {each.outcome}{'' if each.certain else '?'}", style), each.why, column))
    return _findings(found)


def strengths(row: Row, columns: list[Column], close_hole_key: str, sandbox_key: str) -> list[Span]:
    """The weakest first."""
    found: list[tuple[Span, str, Column]] = []
    for column in columns:
        if column not in row.cells:
            why = "its access level never asks" if row.grant and not column.policy.asks else "it has rules of its own"
            found.append((("– not set", "warning"), why, column))
        elif row.label in column.not_yet_in_force:
            found.append((("⧗ next turn", "warning"), "its running turn does not show us these calls", column))
        elif rated := row.cells[column]:
            mark, style = MARKS[rated.level]
            fix = f". {close_hole_key} adds deny {rated.fix}" if rated.fix else ""
            if rated.sandbox_closes and not column.policy.sandbox:
                fix += f". {sandbox_key} switches the sandbox on, which closes it"
            found.append(((f"{mark} {rated.level}", style), rated.reason + _VERIFIED[rated.verified] + fix, column))
    spans = _findings(sorted(found, key=lambda each: ("error", "warning", "success").index(each[0][1])))
    if row.line and row.line[0] == "except":
        spans.append(("An exception cuts a hole in your own denies. It grants nothing.\n", "muted"))
    if row.grant:
        spans.append((f"{_GRANT_PLACES[row.grant.scope]}\n", "muted"))
    elif row.is_repositorys:
        spans.append(("It is kept in the repository's .agentshell.toml, and always holds.\n", "muted"))
    return spans


def covered(coverage: Coverage, room: int) -> list[Span]:
    among = "" if coverage.is_complete else " of those looked at"
    if not coverage.count:
        return [(f"! It matches no file of this project{among} now.\n", "warning")]
    heading = f"It matches {plural(coverage.count, 'file')}{among}: "
    return [(heading, "bold"), (one_line(", ".join(coverage.files), room) + "\n", "")]


def _usual_outcome(policy: Policy, kind: str) -> Span:
    """Of a call that no pattern names."""
    rest = "asks" if policy.asks else "is refused"
    if Rule(kind) in policy.denies:
        return "⊘ is refused", "error"
    if policy.access == "full" or Rule(kind) in policy.allow or (kind == "read" and policy.access != "answer"):
        return "▶ runs", "success"
    if kind == "edit" and policy.access == "edit":
        return f"▶ runs inside the workspace, and {rest} elsewhere", "success"
    if kind == "bash" and policy.access != "answer":
        return f"{'?' if policy.asks else '⊘'} {rest}, unless it only reads", "warning" if policy.asks else "error"
    return (f"? {rest}", "warning") if policy.asks else (f"⊘ {rest}", "error")


def overview(policy: Policy, access_key: str) -> list[Span]:
    """What the rules come to, kind by kind, and the access levels."""
    spans: list[Span] = [("\nWhat a call meets now\n", "heading")]
    for kind, words in _KIND_WORDS.items():
        spans += [(f"  {kind:<12}", "bold"), (f"{words:<24}", "muted"), _usual_outcome(policy, kind)]
        for verb, rules in (("allow", policy.allow), ("deny", policy.denies), ("except", policy.exceptions)):
            if patterns := [rule.pattern for rule in rules if rule.kind == kind and rule.pattern]:
                spans += [(f"  {verb} ", "muted"), (one_line(", ".join(patterns), 60), "")]
        spans.append(("\n", ""))
    spans += [("\nAccess levels", "heading"), (f"  {access_key} chooses\n", "muted")]
    for level, words in zip(ACCESS_LEVELS, LEVELS, strict=True):
        is_present = level == policy.access
        spans += [(f"{'▶' if is_present else ' '} {level:<12}", "bold" if is_present else ""), (f"{words}\n", "muted")]
    return spans
