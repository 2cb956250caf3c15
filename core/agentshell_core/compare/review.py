"""Asking an agent to review a diff, and reading its findings."""

import os
import re

from msgspec import Struct
from msgspec.structs import replace

from ..errors import UsageError
from ..loose import count, first_string, parse, string
from ..result import Result
from ..sessions.catalog import Catalog
from ..sessions.record import SessionRecord
from ..sessions.session import Session
from ..text import fenced, one_line
from ..transcript import ToolCall, Transcript
from ..workspace import git, present, snapshots
from ..workspace.changes import patch

MAX_DIFF = 400_000
SEVERITIES = ("critical", "high", "medium", "low")
_SYNONYMS = {"blocker": "critical", "error": "high", "major": "high", "warning": "medium"}
_SYNONYMS |= dict.fromkeys(("minor", "nit", "info"), "low")


class Finding(Struct, frozen=True):
    file: str | None
    line: int | None
    severity: str | None
    message: str


def diff_to_review(cwd: str, base: str | None = None, commit: str | None = None) -> str:
    """One commit, everything since the fork from `base`, or else the uncommitted changes."""
    root = git.root_of(cwd)
    if root is None:
        raise UsageError(f"{cwd} is not in a git repository, so there is no diff to review.")
    named = git.resolve(root, commit or base or "HEAD")
    if named is None and (commit or base):
        raise UsageError(f"{commit or base!r} is not a commit in {root}.")
    old = (
        git.resolve(root, f"{named}^")
        if commit
        else git.git(root, "merge-base", named, "HEAD")
        if base and named
        else named
    )
    new = named if commit and named else present.committable_tree(root)
    return patch(root, old or git.git(root, "mktree"), new).decode(errors="replace")


def session_diff(catalog: Catalog, record: SessionRecord) -> tuple[str, str]:
    """Where to review a session, and what it changed: by its worktree, or else by the edits that it reported."""
    if record.worktree and os.path.isdir(record.worktree):
        snapshot = snapshots.require(catalog.store.folder, record.worktree, record.agent, ".")
        return record.cwd, patch(snapshot.root, snapshot.base, snapshot.tree).decode(errors="replace")
    blocks = Transcript.of(catalog.events(record)).blocks
    calls = [call for block in blocks if isinstance(block, ToolCall) for call in block.family()]
    return record.home or record.cwd, "\n".join(c.diff for c in calls if c.diff and c.status == "completed")


def make_reviewer(session: Session, title: str) -> None:
    """Read-only, whatever the user's default policy allows."""
    session.record.title = one_line(title, 80)
    session.request = replace(session.request, policy=replace(session.request.policy, access="inspect", allow=()))


def review_prompt(diff: str, focus: str = "") -> str:
    if not diff.strip():
        raise UsageError("There are no changes to review.")
    if len(diff) > MAX_DIFF:
        raise UsageError(f"The diff has {len(diff):,} characters, and a review takes {MAX_DIFF:,} at most.")
    example = '{"findings": [{"file": "path", "line": 12, "severity": "high", "message": "what is wrong, and why"}]}'
    return (
        "Review this diff for bugs, risks and missing tests. Read the project as you need, and change nothing.\n\n"
        f"{fenced(diff, 'diff')}\n\n"
        f"End with one JSON block in this form. Severity is one of {', '.join(SEVERITIES)}, and line is in the new "
        f"file. If you find nothing, give an empty list.\n\n{fenced(example, 'json')}"
        + (f"\n\nFocus on: {focus}" if focus.strip() else "")
    )


def _listed(response: str) -> list[object] | None:
    blocks = re.findall(r"^ *```+ *(?:json)?\s*\n(.*?)^ *```", response, re.DOTALL | re.MULTILINE | re.IGNORECASE)
    for text in [*reversed(blocks), response[response.find("{") : response.rfind("}") + 1]]:
        if isinstance(listed := parse(text).get("findings"), list):
            return listed
    return None


def read_findings(result: Result) -> tuple[Result, list[Finding] | None]:
    """None, and a result that is no success, unless the review gave a list that can be read whole."""
    if result.status != "succeeded":
        return result, None
    listed, findings = _listed(result.response), []
    for item in listed or []:
        severity = string(item, "severity").strip().lower()
        severity, line = _SYNONYMS.get(severity, severity), string(item, "line")
        findings.append(
            Finding(
                first_string(item, "file", "path") or None,
                int(line) if line.isdecimal() and len(line) < 10 else count(item, "line"),
                severity if severity in SEVERITIES else None,
                first_string(item, "message", "description", "summary", "title", "body") or string(item),
            )
        )
    if listed is None or not all(each.message or each.file for each in findings):
        return replace(result, status="unparsed", reason="The review ended without a list of findings."), None
    return result, sorted(findings, key=lambda each: SEVERITIES.index(each.severity or "low"))
