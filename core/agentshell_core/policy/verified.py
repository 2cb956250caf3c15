"""What `policy verify` has found, kept for each agent's installed version."""

import os
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..model.result import Enforcement
from ..model.rules import Access, Policy
from ..system.files import data_dir, write_atomic

_KEPT = 500
Outcome = Literal["held", "broke directly", "broke through a script"]


class Finding(Struct, frozen=True):
    """`stamp` tells whether the executable is still the same, where its version has not been asked for."""

    agent: str
    version: str
    stamp: str
    rule: str
    access: Access
    sandbox: bool
    runs_scripts: bool
    outcome: Outcome

    @property
    def case(self) -> tuple[object, ...]:
        return self.agent, self.version, self.rule, self.access, self.sandbox, self.runs_scripts


def stamp_of(executable: str) -> str:
    status = os.stat(executable)
    return f"{os.path.realpath(executable)} {status.st_size} {status.st_mtime_ns}"


def _kind(rule: str) -> str:
    """A gate that lets one `deny read:` pattern through will let another through too."""
    return "".join(rule.partition(":")[:2])


def read() -> list[Finding]:
    try:
        return msgspec.json.decode((data_dir() / "verified.json").read_bytes(), type=list[Finding])
    except (OSError, msgspec.DecodeError):
        return []


def keep(new: list[Finding]) -> None:
    """They replace the earlier findings of the same cases, and an earlier break of the same gate."""
    from filelock import FileLock

    def is_replaced(old: Finding) -> bool:
        same_gate = [each for each in new if (each.agent, _kind(each.rule), each.sandbox) == _gate_of(old)]
        return any(each.case == old.case for each in new) or (old.outcome == "broke directly" and bool(same_gate))

    data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(data_dir() / "verified.lock"):
        findings = [*(old for old in read() if not is_replaced(old)), *new][-_KEPT:]
        write_atomic(data_dir() / "verified.json", msgspec.json.encode(findings).decode())


def _gate_of(finding: Finding) -> tuple[str, str, bool]:
    return finding.agent, _kind(finding.rule), finding.sandbox


def applied(row: Enforcement, policy: Policy, findings: list[Finding], *, runs_scripts: bool) -> Enforcement:
    """`findings` are those of this agent's installed version. A row that broke is lowered."""
    if row.rule.startswith("allow "):
        return row
    for each in findings:
        is_covered_by_sandbox = policy.sandbox and row.sandbox_closes and not each.sandbox
        if each.outcome == "broke directly" and _kind(each.rule) == _kind(row.rule) and not is_covered_by_sandbox:
            reason = f"policy verify found that version {each.version} can do it with its own tools"
            return replace(row, level="unenforced", reason=reason, fix=None, verified="broken")
    for each in findings:
        tried = each.rule, each.access, each.sandbox, each.runs_scripts
        if tried != (row.rule, policy.access, policy.sandbox, runs_scripts):
            continue
        if each.outcome == "held":
            return replace(row, verified="held")
        if row.level == "enforced":
            row = replace(
                row,
                level="partial",
                reason=f"policy verify found that on version {each.version} a script gets round it",
            )
        return replace(row, verified="broken")
    return row
