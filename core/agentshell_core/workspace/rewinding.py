"""Taking the changes of turns out of a workspace, or putting them back. Edits that were made since are kept."""

from collections.abc import Sequence
from pathlib import Path

from ..model.errors import AgentShellError, Conflict, UsageError
from ..model.text import well_formed
from . import edits, git, object_store, transaction
from .applying import edits_between
from .edits import Edit


def rewind(data: Path, cwd: str, moves: Sequence[tuple[str, str]], *, dry_run: bool) -> dict[str, str]:
    """Each move leads from one tree to another. Returns what happens to each file. It does all of them, or none."""
    root = git.require_root(cwd)
    objects = object_store.of_checkout(data, root)
    if not all(object_store.holds(objects, *move) for move in moves):
        raise UsageError("The record of the files in that turn is gone, so it cannot be undone.")
    with transaction.settled(root) if dry_run else transaction.alone(root):
        try:
            steps = edits.plan(root, _joined(root, objects, moves))
            journal = transaction.journal_for(root, steps, None, None)
        except Conflict as conflict:
            raise Conflict(conflict.files, "The same lines were edited later, and those edits would be lost.") from None
        except OSError as error:
            raise AgentShellError(f"Nothing was changed. Cannot read {error.filename}: {error.strerror}.") from None
        if steps and not dry_run:
            transaction.carry_out(data, root, journal, becomes_last=False)
    return {well_formed(step.path): _in_words(step) for step in steps}


def _joined(root: str, objects: str, moves: Sequence[tuple[str, str]]) -> list[Edit]:
    """For each file, one edit from what is on disk to what all the moves make of it."""
    joined: dict[str, Edit] = {}
    conflicts: list[str] = []
    for move in moves:
        for path, edit in edits_between(objects, *move).items():
            if path not in joined:
                on_disk = edits.on_disk(root, path)
                joined[path] = Edit(path, on_disk, on_disk)
            try:
                joined[path] = Edit(path, joined[path].before, edits.rebased(edit, joined[path].after).after)
            except Conflict:
                conflicts.append(path)
    if conflicts:
        raise Conflict(sorted(conflicts))
    return [joined[path] for path in sorted(joined)]


def _in_words(step: Edit) -> str:
    return "removed" if step.after is None else "brought back" if step.before is None else "changed"
