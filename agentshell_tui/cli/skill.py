"""`agentshell skill`, which keeps a copy of our skill in each agent's skill folder."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import click

from agentshell_core.client import local
from agentshell_core.model.agents import DEMO
from agentshell_core.model.commands.agents import ListAgents
from agentshell_core.model.errors import UsageError

from . import output
from .calling import call
from .common import options

SOURCE = Path(__file__).parents[1] / "skill"
# `foreign` is anything that we did not write, or that has been edited since.
_CopyState = Literal["absent", "current", "outdated", "linked", "foreign"]
_STAMP = ".agentshell-sha256"  # This file holds the digest of the copy as we wrote it, which shows later edits.


def _targets(specs: tuple[str, ...], to: Path | None) -> list[Path]:
    """Return where the copies belong: in the folder `to`, or for the named agents, or for all installed ones."""
    if to:
        return [to.expanduser().absolute() / "agentshell"]
    agents = call(ListAgents(local.load_config().expand(specs)))
    folders = [agent.skills_folder for agent in agents if specs or (agent.is_installed and agent.name != DEMO)]
    if not any(folders) or (specs and not all(folders)):
        raise UsageError("Found no skill folder for these agents. Name one with --to DIR.")
    return [Path(folder, "agentshell") for folder in dict.fromkeys(folders) if folder]


def _digest(folder: Path) -> str:
    return hashlib.sha256((folder / "SKILL.md").read_bytes()).hexdigest()


def _state_of(target: Path) -> _CopyState:
    """Say what stands at the place of a copy."""
    if target.is_symlink():
        leads_to_a_package_of_ours = target.readlink().parts[-2:] == SOURCE.parts[-2:]
        if not leads_to_a_package_of_ours:
            return "foreign"
        if target.resolve() == SOURCE.resolve():
            return "linked"
        return "outdated"
    if not target.exists():
        return "absent"
    if not target.is_dir():
        return "foreign"
    names = {each.name for each in target.iterdir()} - {".DS_Store"}  # Finder leaves that wherever it looks.
    if names != {"SKILL.md", _STAMP}:
        return "foreign"
    if (target / _STAMP).read_text() != _digest(target):
        return "foreign"
    if _digest(target) == _digest(SOURCE):
        return "current"
    return "outdated"


def _remove(target: Path) -> None:
    if target.is_symlink():
        target.unlink()
    elif target.exists():
        shutil.rmtree(target)


class _CopyReport(NamedTuple):
    """Says what was done with one copy. `action` is the verb, or `none`, `refused` or `failed`."""

    path: Path
    state: _CopyState | None
    action: str
    error: str = ""


def _change_one(target: Path, verb: str, dry_run: bool, act: Callable[[Path], None]) -> _CopyReport:
    state = None
    try:
        state = _state_of(target)
        if state == "foreign":
            refusal = f"{target} is not agentshell's own copy, or has been edited. Move it away first."
            return _CopyReport(target, state, "refused", refusal)
        if state == "absent" and verb == "uninstall":
            return _CopyReport(target, state, "none")
        if not dry_run:
            act(target)
    except OSError as error:
        return _CopyReport(target, state, "failed", f"Cannot {verb} {target}: {error.strerror}.")
    return _CopyReport(target, state, verb)


def _change(targets: list[Path], verb: str, dry_run: bool, act: Callable[[Path], None]) -> int:
    """Install or uninstall each copy with `act`, report on all of them, and return the exit code."""
    reports = [_change_one(target, verb, dry_run, act) for target in targets]
    words = {verb: f"{verb}ed", "none": "absent", "refused": "refused", "failed": "failed"}
    if dry_run:
        words[verb] = f"would {verb}"
    text = output.table([[words[report.action], str(report.path)] for report in reports])
    rows = [{"path": str(report.path), "state": report.state, "action": report.action} for report in reports]
    data = {"skills": rows, "dry_run": dry_run}
    errors = [report.error for report in reports if report.error]
    if errors:
        return output.fail(" ".join(errors), data, text=text)
    return output.succeed(data, text)


_to = click.option(
    "--to", type=click.Path(path_type=Path), metavar="DIR", help="This skill folder, not the agents' own."
)
_dry_run = click.option("--dry-run", is_flag=True, help="Only say what would happen.")


@click.group("skill")
def skill_command() -> None:
    """Teach your agents to delegate, compare and review through agentshell.

    \b
    Example:
      agentshell skill install
    """


@skill_command.command("install")
@click.option("--link", is_flag=True, help="Link to the installed package instead of copying.")
@_to
@_dry_run
@options("agents")
def install(link: bool, to: Path | None, dry_run: bool, agents: tuple[str, ...]) -> int:
    """Copy the skill into each installed agent's skill folder, or refresh our copy there.

    \b
    Example:
      agentshell skill install --dry-run
    """

    def put(target: Path) -> None:
        _remove(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if link:
            target.symlink_to(SOURCE)
        else:
            target.mkdir()
            shutil.copyfile(SOURCE / "SKILL.md", target / "SKILL.md")
            local.write_atomic(target / _STAMP, _digest(SOURCE))

    return _change(_targets(agents, to), "install", dry_run, put)


@skill_command.command("uninstall")
@_to
@_dry_run
@options("agents")
def uninstall(to: Path | None, dry_run: bool, agents: tuple[str, ...]) -> int:
    """Remove our copies of the skill.

    \b
    Example:
      agentshell skill uninstall -a claude
    """
    return _change(_targets(agents, to), "uninstall", dry_run, _remove)


@skill_command.command("status")
@_to
@options("agents")
def status(to: Path | None, agents: tuple[str, ...]) -> int:
    """Show each copy as absent, current, outdated, linked or foreign.

    \b
    Example:
      agentshell skill status
    """
    rows = [{"path": str(each), "state": _state_of(each)} for each in _targets(agents, to)]
    text = output.table([[row["state"], row["path"]] for row in rows])
    return output.succeed({"skills": rows}, text)
