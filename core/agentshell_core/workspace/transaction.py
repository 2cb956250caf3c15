"""The one place that writes into the user's files: all of a plan, or none of it.

1. The journal gets every step, with the bytes before and after it.
2. The new files are written into a staging folder. Whatever fails up to here has changed nothing.
3. Each step is one rename, into or out of the staging folder.
4. The journal is renamed from `pending` to `last`, which commits it and lets `apply --undo` read it.

A journal that is still pending is rolled back: at once after a failure, and by the next command after a kill.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from ..model.errors import AgentShellError, Conflict, UsageError
from ..model.text import some
from ..system.files import APPLYING_FOLDER
from . import activity, edits, git, trees
from .edits import Content, Edit
from .records import read_record, write_record

_STAGING_PREFIX = ".agentshell-apply-"
_STAGED_MARK = "staged"


class Journal(Struct, kw_only=True):
    snapshot: str | None  # Whose work it is. None for an undo.
    tree: str | None = None
    steps: list[Edit]
    staging: str = ""
    made_folders: dict[str, int | None] = {}  # Each with its mode, or None for the default.
    removed_folders: dict[str, int | None] = {}


def _own_folder(root: str) -> Path:
    """In the repository, so that it moves with it."""
    return Path(git.git(root, "rev-parse", "--absolute-git-dir"), "agentshell")


@contextlib.contextmanager
def alone(root: str, *, wait: bool = True) -> Iterator[list[str]]:
    """Hold the checkout's lock, after rolling back an apply that was cut short. It yields a note if there was one."""
    folder = _own_folder(root)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        lock = FileLock(folder / "lock").acquire(blocking=wait)
    except Timeout:
        raise
    except OSError as error:
        raise AgentShellError(f"Cannot write {folder}: {error.strerror}.") from None
    with lock:
        yield _recover(root, folder)


def settled(root: str) -> contextlib.AbstractContextManager[list[str]]:
    """For reading the user's files. It leaves no trace in a repository in which nothing was ever applied."""
    return alone(root) if _own_folder(root).exists() else contextlib.nullcontext([])


def last(root: str) -> Journal | None:
    return read_record(_own_folder(root) / "last", Journal)


def journal_for(root: str, steps: list[Edit], snapshot: str | None, tree: str | None) -> Journal:
    """Folders come and go with their files, as in git. The one that the user stands in stays."""
    arriving = {parent for step in steps if step.after for parent in trees.parents_of(step.path)}
    going = {step.path for step in steps if step.after is None}
    files = {step.path for step in steps if step.after}
    removed: dict[str, int | None] = {}
    for folder in sorted({parent for path in going for parent in trees.parents_of(path)} - arriving, reverse=True):
        full = os.path.join(root, folder)
        is_emptied = all(f"{folder}/{name}" in going for name in os.listdir(full))
        if is_emptied and (trees.is_under(folder, files) or not _is_current(full)):
            removed[folder] = os.stat(full).st_mode & 0o7777
            going.add(folder)
    made = dict.fromkeys(folder for folder in arriving if not _is_folder_in_tree(root, folder))
    return Journal(snapshot=snapshot, tree=tree, steps=steps, made_folders=made, removed_folders=removed)


def _is_folder_in_tree(root: str, folder: str) -> bool:
    return all(trees.is_real_folder(os.path.join(root, each)) for each in (*trees.parents_of(folder), folder))


def _is_current(folder: str) -> bool:
    return os.path.samestat(os.stat(folder), os.stat("."))


def reversal(root: str, journal: Journal, steps: list[Edit]) -> Journal:
    """The journal that takes these steps of another back. It keeps the user's later edits, or raises `Conflict`."""
    planned = edits.plan(root, (step.reversed() for step in steps))
    made, removed = journal.removed_folders, journal.made_folders
    return Journal(snapshot=None, steps=planned, made_folders=made, removed_folders=removed)


def carry_out(data: Path, root: str, journal: Journal, *, becomes_last: bool = True) -> None:
    """The caller is `alone`. `data` is agentshell's data folder. Only the last journal can be taken back."""
    folder = _own_folder(root)
    journal.staging = _STAGING_PREFIX + os.urandom(6).hex()
    reminder = data / APPLYING_FOLDER / journal.staging
    try:
        write_record(reminder, root)
        write_record(folder / "pending", journal)
        with activity.writing(data, root, [step.path for step in journal.steps]):
            _write(root, journal, Path(root, journal.staging))
        if becomes_last:
            os.replace(folder / "pending", folder / "last")
        else:
            (folder / "pending").unlink()
    except BaseException as error:
        _recover(root, folder)
        reminder.unlink(missing_ok=True)
        if isinstance(error, OSError | UsageError):
            raise AgentShellError(f"Nothing was changed. {error}") from None
        raise
    with contextlib.suppress(OSError):
        _remove_staging(root)
        reminder.unlink()


def _write(root: str, journal: Journal, staging: Path) -> None:
    """A step's numbered file is in the staging folder until it has been written, or once it has been removed."""
    numbered = [(staging / str(number), step) for number, step in enumerate(journal.steps)]
    path = staging.name
    try:
        staging.mkdir()
        (staging / ".gitignore").write_text("*\n")
        for staged, step in numbered:
            path = step.path
            if step.after:
                _stage(staged, step.after, replacing=os.path.join(root, path) if step.before else None)
        (staging / _STAGED_MARK).touch()
        for staged, step in numbered:
            path = step.path
            if step.after is None:
                _require_unchanged(root, step)
                os.rename(os.path.join(root, path), staged)
        _remove_empty(root, journal.removed_folders)
        for path, mode in sorted(journal.made_folders.items()):
            _make_folder(root, path, mode)
        for staged, step in numbered:
            path = step.path
            if step.after:
                _require_unchanged(root, step)
                os.makedirs(os.path.dirname(os.path.join(root, path)), exist_ok=True)
                os.replace(staged, os.path.join(root, path))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Put that right, then try again.") from None


def _stage(path: Path, content: Content, replacing: str | None) -> None:
    if content.is_link:
        path.symlink_to(os.fsdecode(content.data))
        return
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content.data)
        if replacing:
            file.flush()
            os.fsync(file.fileno())
            with contextlib.suppress(PermissionError):
                owner = os.lstat(replacing)
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        os.fchmod(file.fileno(), content.mode)


def _require_unchanged(root: str, step: Edit) -> None:
    if edits.on_disk(root, step.path) != step.before:
        raise Conflict([step.path], "It was written to at this very moment. Try again.")


def _make_folder(root: str, path: str, mode: int | None) -> None:
    if not os.path.lexists(full := os.path.join(root, path)):
        os.makedirs(full)
        if mode is not None:
            os.chmod(full, mode)


def _remove_empty(root: str, folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        if _is_folder_in_tree(root, folder):
            with contextlib.suppress(OSError):
                os.rmdir(os.path.join(root, folder))


def _remove_staging(root: str) -> None:
    for staging in Path(root).glob(_STAGING_PREFIX + "[0-9a-f]" * 12):
        shutil.rmtree(staging)


def _steps_done(root: str, journal: Journal) -> list[bool]:
    """By a file's content where that tells, and by the staging folder where the user has edited it since."""
    staging, done = Path(root, journal.staging), []
    for number, step in enumerate(journal.steps):
        current = edits.on_disk(root, step.path)
        if current in (step.before, step.after):
            done.append(current == step.after)
        else:
            is_staged = os.path.lexists(staging / str(number))
            done.append((staging / _STAGED_MARK).exists() and is_staged == (step.after is None))
    return done


def _recover(root: str, folder: Path) -> list[str]:
    """Roll a pending journal back or, if the user has built on its changes, finish it."""
    pending = folder / "pending"
    try:
        journal = read_record(pending, Journal)
        notes = [_resolve(root, journal, folder)] if journal else []
        _remove_staging(root)
        for draft in folder.glob(".pending.*"):
            draft.unlink()
    except (AgentShellError, OSError) as error:
        cause = f"You have changed {some(error.files)} since." if isinstance(error, Conflict) else str(error)
        raise AgentShellError(
            f"An apply in {root} was cut short, and can be neither taken back nor finished. {cause} "
            f"Put that right and run any command again, or delete {pending} to keep the files as they are."
        ) from None
    return notes


def _resolve(root: str, journal: Journal, folder: Path) -> str:
    done = _steps_done(root, journal)
    staging = Path(root, _STAGING_PREFIX + os.urandom(6).hex())
    _remove_empty(root, journal.made_folders)
    try:
        way_back = reversal(root, journal, list(compress(journal.steps, done)))
    except Conflict:
        remaining = [step for step, is_done in zip(journal.steps, done, strict=True) if not is_done]
        _write(root, replace(journal, steps=edits.plan(root, remaining)), staging)
        os.replace(folder / "pending", folder / "last")
        return f"An apply in {root} was cut short. It has been finished, with your later edits."
    if any(done):
        _write(root, way_back, staging)
    (folder / "pending").unlink()
    return f"An apply in {root} was cut short. It has been taken back."


def recover_everywhere(data: Path) -> dict[str, str]:
    """Deal with the applies that were cut short in any repository. For each, say what was done or what prevents it."""
    notes: dict[str, str] = {}
    for reminder in (data / APPLYING_FOLDER).glob(f"{_STAGING_PREFIX}*"):
        try:
            root = read_record(reminder, str)
            if root and git.root_of(root):
                with alone(root, wait=False) as said:
                    notes |= {root: said[0]} if said else {}
            reminder.unlink(missing_ok=True)
        except Timeout:
            continue  # That apply is still running.
        except AgentShellError as error:
            notes[str(reminder)] = str(error)
    return notes
