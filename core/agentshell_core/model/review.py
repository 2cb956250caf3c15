"""The prompt that asks an agent to review a diff, and reading its findings."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from .errors import UsageError
from .json_values import count, first_string, parse, string
from .result import Result
from .text import fenced

MAX_DIFF = 400_000
Severity = Literal["critical", "high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("critical", "high", "medium", "low")
_SYNONYMS = {"blocker": "critical", "error": "high", "major": "high", "warning": "medium"}
_SYNONYMS |= dict.fromkeys(("minor", "nit", "info"), "low")


class Finding(Struct, frozen=True):
    file: str | None
    line: int | None
    severity: Severity | None
    message: str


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
                next((each for each in SEVERITIES if each == severity), None),
                first_string(item, "message", "description", "summary", "title", "body") or string(item),
            )
        )
    if listed is None or not all(each.message or each.file for each in findings):
        return replace(result, status="unparsed", reason="The review ended without a list of findings."), None
    return result, sorted(findings, key=lambda each: SEVERITIES.index(each.severity or "low"))
