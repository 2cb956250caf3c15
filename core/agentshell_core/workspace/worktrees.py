"""Making and removing worktrees. Each is in a folder of its own, beside our records of it."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from filelock import FileLock
from msgspec import Struct

from ..model.errors import AgentShellError, UsageError
from . import commands, git, git_paths, object_store, present, project_identity, submodules, trees
from .records import read_record, write_record
from .relocation import Relocation
from .start import Start, spellings_of
from .trees import Entry

RECORD = ".worktree.json"
# `temporary` is for a check. `unrecorded` was made by the first release, which kept no manifest of its files.
State = Literal["preparing", "ready", "temporary", "unrecorded"]


class Worktree(Struct, kw_only=True):
    id: str
    path: str
    root: str  # The user's checkout.
    objects: str = ""  # The store that holds its trees.
    project: str = ""  # The repository's id, by which it is found after a move.
    start: str  # The user's commit that was checked out. It is empty if the repository had none.
    sparse_tree: str | None = None  # What git checked out of that commit, if that was not all of it.
    base: str  # The tree from which changes are measured: the start, byte for byte, and what set-up has added.
    before_setup: str | None = None
    state: State = "unrecorded"
    submodules: list[str] = []
    moves: dict[str, str] = {}  # Each of the user's folders, with its counterpart here.
    included: list[str] = []  # Ignored paths that were copied before the agent started.
    dependencies: dict[str, str] = {}  # Where each goes, with its source. They are copied while the agent works.
    has_dependencies: bool = False
    left_out: list[str] = []  # The user's own ignored paths that have no counterpart.
    virtual_environment: str | None = None  # The copy of one from outside the repository.
    import_paths: list[str] = []  # These overrule an editable install that was not copied.
    shared_refs: list[str] = []  # The branches and tags that existed at the start.
    stashes: list[str] = []
    applied: str | None = None  # These two were written by the first release. Snapshots keep them now.
    saved: str | None = None

    @property
    def own_folder(self) -> Path:
        return Path(self.path).parent

    @property
    def private_git(self) -> Path:
        """The repository that it has within the sandbox."""
        return self.own_folder / ".private-git"

    def save(self) -> None:
        write_record(self.own_folder / RECORD, self)

    def relative_dependencies(self) -> list[str]:
        return [os.path.relpath(target, self.path) for target in self.dependencies]

    def own_command(self, command: str) -> str:
        """Return a shell command with its paths into the user's checkout replaced by their counterparts here."""
        return commands.repointed(command, self.moves, self.left_out)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The changes to an environment that make it point here instead of into the user's tree."""
        missing = [os.path.join(self.path, path) for path in self.left_out]
        changed = Relocation(self.moves).variables(environment, lambda path: not trees.is_under(path, missing))
        if self.virtual_environment:
            changed["VIRTUAL_ENV"] = self.virtual_environment
        if self.import_paths:
            earlier = changed.get("PYTHONPATH") or environment.get("PYTHONPATH")
            changed["PYTHONPATH"] = os.pathsep.join(filter(None, [earlier, *self.import_paths]))
        return changed


def id_of(path: str) -> str:
    return Path(path).parent.name


def _bookkeeping_lock(data: Path) -> FileLock:
    """git's own records of worktrees are not safe against two changes at once."""
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(data / "worktrees.lock")


def stash_list(root: str) -> list[str]:
    """Newest first."""
    return git.run(root, "rev-list", "--walk-reflogs", "refs/stash", "--").stdout.decode().split()


def check_out(data: Path, name: str, start: Start, cwd: str, state: State = "preparing") -> Worktree:
    """Make a worktree on the user's commit, with the start's exact files. `data` is agentshell's data folder."""
    root = start.root
    path = str(data / "worktrees" / name / (os.path.basename(root) or "root"))
    worktree = Worktree(
        id=name,
        path=path,
        root=root,
        objects=start.objects,
        project=project_identity.assign(root),
        start=start.commit,
        base=start.tree or git.tree_of(root, start.commit),
        state=state,
        submodules=start.submodules,
        moves=dict.fromkeys(spellings_of(root, cwd), path),
        shared_refs=git.git(root, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/tags").split("\n"),
        stashes=stash_list(root),
    )
    try:
        with _bookkeeping_lock(data):
            worktree.save()
            _add_to_repository(worktree)
        with object_store.writing(worktree.objects):
            _write_start(worktree, start)
        for module in start.submodules:
            if os.path.exists(os.path.join(root, module, ".git")):
                submodules.give_history(os.path.join(root, module), os.path.join(path, module))
    except OSError as error:
        raise AgentShellError(f"Cannot make the worktree {path}: {error}.") from None
    return worktree


def _add_to_repository(worktree: Worktree) -> None:
    if worktree.start:
        git.git(worktree.root, "worktree", "add", "--quiet", "--detach", worktree.path, worktree.start)
        return
    # Before version 2.42, git cannot add a worktree to a repository that has no commit. These are the files it writes.
    _, shared = git_paths.git_folders(worktree.root)
    own = shared / "worktrees" / worktree.id
    own.mkdir(parents=True, exist_ok=True)
    os.mkdir(worktree.path)
    (own / "gitdir").write_bytes(os.fsencode(f"{os.path.realpath(worktree.path)}/.git\n"))
    (own / "commondir").write_text("../..\n")
    (own / "HEAD").write_text(f"ref: refs/heads/{worktree.id}\n")
    Path(worktree.path, ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))


def _write_start(worktree: Worktree, start: Start) -> None:
    """Turn the fresh checkout into the start's exact files, and record those as the worktree's base."""
    objects = worktree.objects
    committed = present.tree_of_commit(worktree.root, objects, worktree.start)
    corrections = present.corrections(objects, worktree.path, committed)
    checked_out = trees.edited(objects, committed, corrections)
    wanted = start.tree
    if wanted is None:
        wanted = trees.edited(objects, checked_out, submodules.present_files(start.root, objects, start.submodules))
    object_store.keep(objects, worktree.id, wanted)
    if None in corrections.values():
        worktree.sparse_tree = checked_out
        object_store.keep(objects, worktree.id, checked_out)
    _refresh_index(worktree, lay_out(worktree, checked_out, wanted))
    worktree.base = wanted
    worktree.before_setup = wanted


def _refresh_index(worktree: Worktree, written: list[str]) -> None:
    """Tell git that a file is unchanged if only its line endings differ. It stages nothing, and writes no object."""
    if not written or not worktree.start:
        return
    tracked = set(git.fields(worktree.path, "ls-files", "-z"))
    paths = [path for path in written if path in tracked]
    if paths:
        git.run(worktree.path, "update-index", "--info-only", "-z", "--stdin", stdin=git.nul_separated(paths))
        git.git(worktree.path, "read-tree", "--reset", "HEAD")


def lay_out(worktree: Worktree, old: str, new: str) -> list[str]:
    """Change one of our own worktrees from one tree to another, and list the files that were written."""
    differences = trees.differences(worktree.objects, old, new)
    earlier_times = {}
    for path in differences:
        full = Path(worktree.path, path)
        if differences[path].old:
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                earlier_times[path] = full.lstat().st_mtime
                full.unlink()
        if differences[path].new is None:
            with contextlib.suppress(OSError):
                os.removedirs(full.parent)
    arriving = {path: new for path, (_, new) in differences.items() if new and new.mode != trees.SUBMODULE}
    contents = trees.read_blobs(worktree.objects, [entry.blob for entry in arriving.values()])
    for (path, entry), content in zip(arriving.items(), contents, strict=True):
        _write(worktree, path, entry, content, earlier_times.get(path, 0))
    return list(arriving)


def _write(worktree: Worktree, path: str, entry: Entry, content: bytes, earlier_time: float) -> None:
    for parent in trees.parents_of(path):
        if not trees.is_real_folder(folder := Path(worktree.path, parent)):
            folder.unlink(missing_ok=True)
            folder.mkdir()
    full = Path(worktree.path, path)
    if trees.is_real_folder(full):
        shutil.rmtree(full)
    full.unlink(missing_ok=True)
    if entry.mode == trees.LINK:
        full.symlink_to(Relocation(worktree.moves).path(os.fsdecode(content)))
        return
    with open(
        os.open(full, os.O_WRONLY | os.O_CREAT, 0o777 if entry.mode == trees.EXECUTABLE else 0o666), "wb"
    ) as file:
        file.write(content)
    if int(full.stat().st_mtime) <= int(earlier_time):  # Python's bytecode cache tells versions apart by the second.
        os.utime(full, (int(earlier_time) + 1,) * 2)


def find(path: str) -> Worktree | None:
    return read_record(Path(path).parent / RECORD, Worktree)


def load(path: str) -> Worktree:
    if worktree := find(path):
        return worktree
    raise UsageError(f"The worktree {path} has been removed.")


def remove(data: Path, own_folder: Path, root: str | None, path: str | None) -> None:
    """The folder is renamed first, so that nobody ever finds half of it under its own name."""
    trash = data / "trash" / f"{own_folder.name}-{os.urandom(4).hex()}"
    try:
        with _bookkeeping_lock(data):
            if root and path:
                if os.path.lexists(path):
                    trash.mkdir(parents=True)
                    os.rename(path, trash / "checkout")
                git.run(root, "worktree", "remove", "--force", "--force", path)
            if own_folder.exists():
                trash.mkdir(parents=True, exist_ok=True)
                own_folder.rename(trash / "records")
    except OSError as error:
        raise AgentShellError(f"Cannot remove {own_folder}: {error.strerror}.") from None
    delete_folder(trash)


def empty_trash(data: Path) -> None:
    """Finish the removals that were cut short."""
    with _bookkeeping_lock(data):
        folders = list(data.glob("trash/*"))
    for folder in folders:
        delete_folder(folder)


def delete_folder(folder: Path) -> None:
    """Also where a tool has left folders read-only, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for name in names:
            if trees.is_real_folder(inner := os.path.join(parent, name)):
                with contextlib.suppress(OSError):
                    os.chmod(inner, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
