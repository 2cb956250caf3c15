"""`agentshell skill`: our skill in each agent's skill folder."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import click

from agentshell_core.client import local
from agentshell_core.model.agents import DEMO
from agentshell_core.model.commands.agents import ListAgents
from agentshell_core.model.errors import UsageError

from . import output
from .calling import call
from .common import options

SOURCE = Path(__file__).parents[1] / "skill"
_State = Literal["absent", "current", "outdated", "linked", "foreign"]
_STAMP = ".agentshell-sha256"  # Of the copy as we wrote it: one that no longer matches has been edited.


def _targets(specs: tuple[str, ...], to: Path | None) -> list[Path]:
    if to:
        return [to.expanduser().absolute() / "agentshell"]
    agents = call(ListAgents(local.load_config().expand(specs)))
    folders = [agent.skills_folder for agent in agents if specs or (agent.is_installed and agent.name != DEMO)]
    if not any(folders) or (specs and not all(folders)):
        raise UsageError("Found no skill folder for these agents. Name one with --to DIR.")
    return [Path(folder, "agentshell") for folder in dict.fromkeys(folders) if folder]


def _digest(folder: Path) -> str:
    return hashlib.sha256((folder / "SKILL.md").read_bytes()).hexdigest()


def _state(target: Path) -> _State:
    if target.is_symlink():
        if target.readlink().parts[-2:] != SOURCE.parts[-2:]:
            return "foreign"
        return "linked" if target.resolve() == SOURCE.resolve() else "outdated"
    if not target.exists():
        return "absent"
    names = {each.name for each in target.iterdir()} if target.is_dir() else set()
    if names != {"SKILL.md", _STAMP} or (target / _STAMP).read_text() != _digest(target):
        return "foreign"
    return "current" if _digest(target) == _digest(SOURCE) else "outdated"


def _remove(target: Path) -> None:
    if target.is_symlink():
        target.unlink()
    elif target.exists():
        shutil.rmtree(target)


def _change(targets: list[Path], verb: str, dry_run: bool, act: Callable[[Path], None]) -> int:
    rows, errors = [], []
    for target in targets:
        state = None
        try:
            state = _state(target)
            action = "refused" if state == "foreign" else "none" if (state, verb) == ("absent", "uninstall") else verb
            if state == "foreign":
                errors.append(f"{target} is not agentshell's own copy, or has been edited. Move it away first.")
            elif not dry_run:
                act(target)
        except OSError as error:
            action = "failed"
            errors.append(f"Cannot {verb} {target}: {error.strerror}.")
        rows.append({"path": str(target), "state": state, "action": action})
    done = f"would {verb}" if dry_run else f"{verb}ed"
    text = output.table(
        [[{verb: done, "none": "absent"}.get(str(r["action"]), str(r["action"])), str(r["path"])] for r in rows]
    )
    data = {"skills": rows, "dry_run": dry_run}
    return output.fail(" ".join(errors), data, text=text) if errors else output.succeed(data, text)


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
    rows: list[dict[str, Any]] = [{"path": str(each), "state": _state(each)} for each in _targets(agents, to)]
    return output.succeed({"skills": rows}, output.table([[row["state"], row["path"]] for row in rows]))
