"""The one place that writes into the user's files: all of a plan, or none of it.

1. The journal gets every step. It names the contents before and after, which are in our object store.
2. The new files are written into a staging folder. Whatever fails up to here has changed nothing.
3. Each step is one rename, into or out of the staging folder.
4. The journal is renamed from `pending` to `last`, which commits it and lets `apply --undo` read it.

A journal that is still pending is rolled back: at once after a failure, and by the next command after a kill.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ...model.errors import AgentShellError, Conflict, UsageError
from ...model.text import some
from ...system.file_locks import file_lock, is_locked
from ...system.files import APPLYING_FOLDER, APPLYING_PREFIX
from ...system.stored_json import JsonFormat
from ..git import blobs, git, trees
from ..turns import activity
from . import case_twins, edits, journals
from .edits import Content, Edit
from .journals import Journal

_STAGED_MARK = "staged"


class Reminder(Struct):
    """Names a checkout in which an apply has begun, so that any later command finds it after a kill."""

    root: str


REMINDER_FORMAT = JsonFormat(
    "apply-reminder", f"{APPLYING_FOLDER}/{APPLYING_PREFIX}*", Reminder, upgrades={0: lambda root: {"root": root}}
)


def own_folder(root: str) -> Path:
    """Return the folder of the checkout's locks and journals. It is in the repository, so that it moves with it."""
    return Path(git.git(root, "rev-parse", "--absolute-git-dir"), "agentshell")


@contextlib.contextmanager
def _holding(path: Path) -> Iterator[None]:
    """Hold one of the checkout's locks within this block. A repository that is read-only gets a clear error."""
    with contextlib.ExitStack() as held:
        try:
            held.enter_context(file_lock(path))
        except OSError as error:
            raise AgentShellError(f"Cannot write {path.parent}: {error.strerror}.") from None
        yield


@contextlib.contextmanager
def alone(root: str) -> Iterator[list[str]]:
    """Hold the checkout's lock, after rolling back an apply that was cut short. It yields a note if there was one."""
    folder = own_folder(root)
    with _holding(folder / "lock"):
        yield _recover(root, folder)


def landing(root: str) -> contextlib.AbstractContextManager[None]:
    """Hold off other applies between working out a merged result and writing it. Take this before `alone`."""
    return _holding(own_folder(root) / "landing-lock")


def settled(root: str) -> contextlib.AbstractContextManager[list[str]]:
    """Hold off applies while the user's files are read. It leaves no trace where nothing was ever applied."""
    if own_folder(root).exists():
        return alone(root)
    return contextlib.nullcontext([])


def last(root: str) -> Journal | None:
    """Return the journal of the checkout's last apply, or of the undo that took it back."""
    return journals.read(root, own_folder(root) / "last")


# Making a journal.


def journal_for(root: str, objects: str, steps: list[Edit]) -> Journal:
    """Return the journal for these steps. Folders come and go with their files, as in git."""
    needed = {parent for step in steps if step.after for parent in trees.parents_of(step.path)}
    left = {parent for step in steps if step.after is None for parent in trees.parents_of(step.path)}
    respelt = _respelt_folders(root, left - needed, needed)
    return Journal(
        objects=objects,
        steps=steps,
        made_folders=dict.fromkeys(folder for folder in needed if not _is_folder_in_tree(root, folder)),
        removed_folders=_emptied_folders(root, steps, left - needed - respelt.keys()),
        respelt_folders=respelt,
    )


def _respelt_folders(root: str, left: set[str], needed: set[str]) -> dict[str, str]:
    """Return the folders that files leave only to come back under another spelling of the same folder."""
    needed_by_folded = {case_twins.folded(folder): folder for folder in needed}
    respelt = {}
    for folder in left:
        new_spelling = needed_by_folded.get(case_twins.folded(folder))
        if new_spelling and case_twins.is_same_file(root, folder, new_spelling):
            respelt[folder] = new_spelling
    return respelt


def _emptied_folders(root: str, steps: list[Edit], left: set[str]) -> dict[str, int | None]:
    """Return those of the folders that end up empty, with their modes. The one that the user stands in stays."""
    going = {step.path for step in steps if step.after is None}
    arriving = {case_twins.folded(step.path) for step in steps if step.after}
    emptied: dict[str, int | None] = {}
    for folder in sorted(left, reverse=True):
        full = os.path.join(root, folder)
        if not all(f"{folder}/{name}" in going for name in os.listdir(full)):
            continue
        is_current = os.path.samestat(os.stat(full), os.stat("."))
        if is_current and not trees.is_under(case_twins.folded(folder), arriving):
            continue
        emptied[folder] = os.stat(full).st_mode & 0o7777
        going.add(folder)
    return emptied


def _is_folder_in_tree(root: str, folder: str) -> bool:
    return all(trees.is_real_folder(os.path.join(root, each)) for each in (*trees.parents_of(folder), folder))


def reversal(root: str, journal: Journal, steps: list[Edit]) -> Journal:
    """Return the journal that takes these steps of another back. It keeps later edits, or raises `Conflict`."""
    return Journal(
        objects=journal.objects,
        steps=edits.plan(root, journal.objects, (step.reversed() for step in steps)),
        made_folders=journal.removed_folders,
        removed_folders=journal.made_folders,
        respelt_folders={new: old for old, new in journal.respelt_folders.items()},
    )


# Carrying it out.


def carry_out(data: Path, root: str, journal: Journal, *, becomes_last: bool = True) -> None:
    """Change the files as the journal says. The caller is `alone`, and `data` is agentshell's data folder.

    Only the last journal can be taken back with `apply --undo`.
    """
    folder = own_folder(root)
    journal.staging = _new_staging_name()
    reminder = data / APPLYING_FOLDER / journal.staging
    try:
        REMINDER_FORMAT.write(reminder, Reminder(root))
        journals.FORMAT.write(folder / "pending", journal)
        with activity.writing(data, root, [step.path for step in journal.steps]):
            _write(root, journal, Path(root, journal.staging))
        if becomes_last:
            os.replace(folder / "pending", folder / "last")
        else:
            (folder / "pending").unlink()
    except BaseException as error:
        _recover(root, folder)
        reminder.unlink(missing_ok=True)
        if isinstance(error, OSError | UsageError | git.GitError):
            raise AgentShellError(f"Nothing was changed. {error}") from None
        raise
    with contextlib.suppress(OSError):
        _remove_staging(root)
        reminder.unlink()


def _new_staging_name() -> str:
    return APPLYING_PREFIX + os.urandom(6).hex()


@contextlib.contextmanager
def _writing(path: str) -> Iterator[None]:
    """Turn a failure into an error that names the user's path, and not one in the staging folder."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {some([path])}: {error.strerror}. Put that right, then try again.") from None


def _write(root: str, journal: Journal, staging: Path) -> None:
    """Carry out the steps.

    A step's numbered file is in the staging folder until it has been written, or once it has been removed.
    """
    numbered = [(staging / str(number), step) for number, step in enumerate(journal.steps)]
    _stage_all(root, journal.objects, staging, numbered)
    for staged, step in numbered:
        if step.after is None:
            with _writing(step.path):
                _require_unchanged(root, step)
                os.rename(os.path.join(root, step.path), staged)
    _arrange_folders(root, journal)
    for staged, step in numbered:
        if step.after:
            with _writing(step.path):
                _require_unchanged(root, step)
                target = os.path.join(root, step.path)
                os.makedirs(os.path.dirname(target), exist_ok=True)
                os.replace(staged, target)


def _stage_all(root: str, objects: str, staging: Path, numbered: list[tuple[Path, Edit]]) -> None:
    with _writing(staging.name):
        staging.mkdir()
        (staging / ".gitignore").write_text("*\n")
    arriving = [(staged, step, step.after) for staged, step in numbered if step.after]
    contents = blobs.streams(objects, [content.blob for _, _, content in arriving])
    for (staged, step, content), chunks in zip(arriving, contents, strict=True):
        replaced = None
        if step.before:
            replaced = os.path.join(root, step.path)
        with _writing(step.path):
            _stage(staged, content, chunks, replaced)
    with _writing(staging.name):
        (staging / _STAGED_MARK).touch()


def _stage(path: Path, content: Content, chunks: Iterator[bytes], replaced: str | None) -> None:
    """Write one new file. If it replaces another, it gets that one's owner, and reaches the disk first."""
    if content.is_link:
        path.symlink_to(os.fsdecode(b"".join(chunks)))
        return
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(chunks)
        file.flush()
        if replaced:
            os.fsync(file.fileno())
            with contextlib.suppress(PermissionError):
                owner = os.lstat(replaced)
                os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        os.fchmod(file.fileno(), content.mode)


def _require_unchanged(root: str, step: Edit) -> None:
    known = step.before or step.after
    if known and edits.look_at(root, step.path, len(known.blob)) != step.before:
        raise Conflict([step.path], "It was written to at this very moment. Try again.")


def _arrange_folders(root: str, journal: Journal) -> None:
    _remove_empty(root, journal.removed_folders)
    for old, new in sorted(journal.respelt_folders.items()):
        with _writing(new):
            if _is_folder_in_tree(root, old) and not case_twins.is_spelt_so(root, new):
                os.rename(os.path.join(root, old), os.path.join(root, new))
    for folder, mode in sorted(journal.made_folders.items()):
        full = os.path.join(root, folder)
        if os.path.lexists(full):
            continue
        with _writing(folder):
            os.makedirs(full)
            if mode is not None:
                os.chmod(full, mode)


def _remove_empty(root: str, folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        if _is_folder_in_tree(root, folder):
            with contextlib.suppress(OSError):
                os.rmdir(os.path.join(root, folder))


def _remove_staging(root: str) -> None:
    for staging in Path(root).glob(APPLYING_PREFIX + "[0-9a-f]" * 12):
        shutil.rmtree(staging)


# Recovering after a failure or a kill.


def _recover(root: str, folder: Path) -> list[str]:
    """Roll a pending journal back or, if the user has built on its changes, finish it. Returns a note if it did."""
    pending = folder / "pending"
    notes = []
    try:
        journal = journals.read(root, pending)
        if journal:
            notes.append(_resolve(root, journal, folder))
        _remove_staging(root)
        for draft in folder.glob(".pending.*"):
            draft.unlink()
    except (AgentShellError, OSError) as error:
        cause = str(error)
        if isinstance(error, Conflict):
            cause = f"You have changed {some(error.files)} since."
        raise AgentShellError(
            f"An apply in {root} was cut short, and can be neither taken back nor finished. {cause} "
            f"Put that right and run any command again, or delete {pending} to keep the files as they are."
        ) from None
    return notes


def _resolve(root: str, journal: Journal, folder: Path) -> str:
    done, remaining = _done_and_remaining(root, journal)
    staging = Path(root, _new_staging_name())
    _remove_empty(root, journal.made_folders)
    try:
        way_back = reversal(root, journal, done)
    except Conflict:
        _write(root, replace(journal, steps=edits.plan(root, journal.objects, remaining)), staging)
        os.replace(folder / "pending", folder / "last")
        return f"An apply in {root} was cut short. It has been finished, with your later edits."
    if done:
        _write(root, way_back, staging)
    (folder / "pending").unlink()
    return f"An apply in {root} was cut short. It has been taken back."


def _done_and_remaining(root: str, journal: Journal) -> tuple[list[Edit], list[Edit]]:
    """Sort the steps by each file's content where that tells, and by the staging folder where it was edited since."""
    staging = Path(root, journal.staging)
    on_disk = edits.read_files(root, journal.objects, [step.path for step in journal.steps])
    done = []
    remaining = []
    for number, step in enumerate(journal.steps):
        if on_disk[step.path] in (step.before, step.after):
            is_done = on_disk[step.path] == step.after
        else:
            is_staged = os.path.lexists(staging / str(number))
            is_done = (staging / _STAGED_MARK).exists() and is_staged == (step.after is None)
        if is_done:
            done.append(step)
        else:
            remaining.append(step)
    return done, remaining


def recover_everywhere(data: Path) -> dict[str, str]:
    """Deal with the applies that were cut short in any repository. For each, say what was done or what prevents it."""
    notes: dict[str, str] = {}
    for reminder in (data / APPLYING_FOLDER).glob(f"{APPLYING_PREFIX}*"):
        try:
            begun = REMINDER_FORMAT.read(reminder)
            if begun and git.root_of(begun.root):
                is_still_running = is_locked(own_folder(begun.root) / "lock")
                if is_still_running:
                    continue
                with alone(begun.root) as recovery_notes:
                    if recovery_notes:
                        notes[begun.root] = recovery_notes[0]
            reminder.unlink(missing_ok=True)
        except AgentShellError as error:
            notes[str(reminder)] = str(error)
    return notes
