"""This module keeps what `policy verify` has found for each agent's version, and lowers ratings by it."""

import os
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ..model.result import Enforcement
from ..model.rules import Access, Policy
from ..system.file_locks import file_lock
from ..system.files import data_dir
from ..system.stored_json import DamagedRecord, JsonFormat

_KEPT = 500
VerifyOutcome = Literal["held", "broke directly", "broke through a script"]


class VerifyFinding(Struct, frozen=True):
    """A finding is the outcome of trying one restriction on one version of a CLI."""

    agent: str
    version: str
    stamp: str  # This tells whether the executable is still the same, without asking it for its version.
    rule: str  # This is the row's label, such as `deny read:.env`.
    access: Access
    sandbox: bool
    runs_scripts: bool
    outcome: VerifyOutcome

    @property
    def case(self) -> tuple[object, ...]:
        """Return all that says what was tried."""
        return self.agent, self.version, self.rule, self.access, self.sandbox, self.runs_scripts

    @property
    def gate(self) -> tuple[str, str, bool]:
        """Return what identifies the CLI's check on all rules of this kind, in any version."""
        return self.agent, _verb_and_kind(self.rule), self.sandbox


class Findings(Struct, frozen=True):
    findings: list[VerifyFinding]


def _from_bare_list(findings: object) -> dict[str, object]:
    return {"findings": findings}


FORMAT = JsonFormat("verified", "verified.json", Findings, upgrades={0: _from_bare_list})


def stamp_of(executable: str) -> str:
    """Return a text that changes when the executable is replaced."""
    status = os.stat(executable)
    return f"{os.path.realpath(executable)} {status.st_size} {status.st_mtime_ns}"


def read() -> list[VerifyFinding]:
    """Return the stored findings. A missing or damaged file has none."""
    try:
        stored = FORMAT.read(data_dir() / FORMAT.pattern)
    except DamagedRecord:
        return []
    if stored is None:
        return []
    return stored.findings


def keep(new: list[VerifyFinding]) -> None:
    """Store findings. They replace the earlier ones of the same cases, and an earlier break of the same gate."""
    new_cases = {finding.case for finding in new}
    new_gates = {finding.gate for finding in new}
    with file_lock(data_dir() / "verified.lock"):
        findings = []
        for old in read():
            is_retried_break = old.outcome == "broke directly" and old.gate in new_gates
            if old.case not in new_cases and not is_retried_break:
                findings.append(old)
        findings += new
        FORMAT.write(data_dir() / FORMAT.pattern, Findings(findings[-_KEPT:]))


def applied(row: Enforcement, policy: Policy, findings: list[VerifyFinding], *, runs_scripts: bool) -> Enforcement:
    """Return the row marked as held or broken, and lowered if it broke. `findings` are for the installed version."""
    if row.rule.startswith("allow "):
        return row
    for finding in findings:
        is_same_kind = _verb_and_kind(finding.rule) == _verb_and_kind(row.rule)
        is_closed_by_sandbox = policy.sandbox and row.sandbox_closes and not finding.sandbox
        if finding.outcome == "broke directly" and is_same_kind and not is_closed_by_sandbox:
            reason = f"policy verify found that version {finding.version} can do it with its own tools"
            return replace(row, level="unenforced", reason=reason, fix=None, verified="broken")

    this_case = (row.rule, policy.access, policy.sandbox, runs_scripts)
    for finding in findings:
        if (finding.rule, finding.access, finding.sandbox, finding.runs_scripts) != this_case:
            continue
        if finding.outcome == "held":
            return replace(row, verified="held")
        if row.level == "enforced":
            reason = f"policy verify found that on version {finding.version} a script gets round it"
            row = replace(row, level="partial", reason=reason)
        return replace(row, verified="broken")
    return row


def _verb_and_kind(label: str) -> str:
    """Cut the pattern off a row's label. A CLI that lets one `deny read:` through will let another through too."""
    verb_and_kind, colon, _ = label.partition(":")
    return verb_and_kind + colon
