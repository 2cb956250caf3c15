"""What a pane says of its agent's work: the changed lines, and what the check has found."""

from agentshell_core.model.checks import THE_CHECK
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.text import plural

from .rows import Span


def changed_lines(candidate: Candidate) -> list[Span]:
    """Count the lines that a candidate has added and removed. If they are not known, say nothing."""
    changes = candidate.changes
    if changes is None:
        return []
    if not changes.files:
        return [("no changes", "muted")]
    if not changes.added and not changes.removed:  # Its files are binary, empty or only renamed.
        return [(f"{plural(len(changes.files), 'file')} changed", "foreground")]
    return [(f"+{changes.added}", "success"), (f" -{changes.removed}", "error")]


def check_finding(candidate: Candidate) -> list[Span]:
    """Say the weightiest thing that the check has found. Without a check, say nothing."""
    check = candidate.check
    if check is None:
        return []
    if check.pending:
        return [("not checked", "muted")]
    if check.passed is None:
        return [("no verdict", "warning")]
    merits = candidate.merits
    broke = merits.broke - {THE_CHECK}
    fixed = merits.fixed - {THE_CHECK}
    failing = merits.old_failures | merits.own_failures | merits.unproven_failures
    if broke:
        return [(f"broke {plural(len(broke), 'test')}", "error")]
    if merits.weakened:
        return [("weakened the tests", "warning")]
    if not check.passed and fixed and failing:
        return [(f"fixed {len(fixed)}", "success"), (f", fails {plural(len(failing), 'test')}", "error")]
    if not check.passed and failing:
        return [(f"fails {plural(len(failing), 'test')}", "error")]
    if not check.passed:
        return [("check failed", "error")]
    if check.tests and check.tests.failed_rivals:
        return [(f"fails {plural(len(check.tests.failed_rivals), 'test')} by a rival", "error")]
    if fixed:
        return [(f"fixed {plural(len(fixed), 'test')}", "success")]
    return [("check passed", "success")]
