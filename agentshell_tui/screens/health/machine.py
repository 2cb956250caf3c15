"""Says whether the machine has what agentshell needs: git, a sandbox, and how much disk is in use."""

from agentshell_core.model import figures, git_versions
from agentshell_core.model.health import DiskUse, Environment
from agentshell_core.model.text import plural

from ...render.rows import Span
from ...widgets.fact_panel import Line, fact

_GAP: Span = ("   ", "")


def _git(version: str | None) -> list[Span]:
    words = f"git {version}" if version else "no git"
    if git_versions.refusal(version):
        return [(f"✗ {words}", "error")]
    if git_versions.limitation(version):
        return [(f"▲ {words}", "warning")]
    return [("✓ ", "success"), (words, "")]


def _sandbox(method: str | None) -> list[Span]:
    if method is None:
        return [("▲ no sandbox", "warning")]
    return [("✓ ", "success"), (f"sandbox: {method}", "")]


def _disk(disk: DiskUse) -> Span:
    at_least = "" if disk.is_complete else "over "
    if disk.worktrees:
        return f"{at_least}{figures.size(disk.worktrees_bytes)} in {plural(disk.worktrees, 'worktree')}", "muted"
    return "no worktrees", "muted"


def summary(host: str | None, environment: Environment | None, disk: DiskUse | None) -> list[Span]:
    """Return the machine's line, and below it what is wrong, if anything is."""
    spans: list[Span] = [(host or "This machine", "bold!health.machine")]
    if environment is None:
        return [*spans, _GAP, ("checking…", "muted")]
    spans += [_GAP, *_git(environment.git_version), _GAP, *_sandbox(environment.sandbox)]
    if disk:
        spans += [_GAP, _disk(disk)]

    refusal = git_versions.refusal(environment.git_version)
    if refusal:
        spans.append((f"\n{refusal}", "error"))
    for caution in (git_versions.limitation(environment.git_version), environment.sandbox_problem):
        if caution:
            spans.append((f"\n{caution}", "muted"))
    return spans


def facts(environment: Environment) -> list[Line]:
    return [fact(name, (value, "")) for name, value in environment.lines()]
