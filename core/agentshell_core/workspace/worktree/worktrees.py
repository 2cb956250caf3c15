"""Making and removing worktrees. Each is in a folder of its own, beside our records of it."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ...model.errors import AgentShellError, UsageError
from ...system import places
from ...system.file_locks import file_lock, try_lock, wait_for_lock
from ...system.stored_json import JsonFormat
from .. import upgrading
from ..git import checkouts, encryption, git, git_paths, object_store, project_identity, trees, true_pointer
from ..git.trees import TreeEntry
from . import allowed_environments, commands, ports, staging_guard, submodules, surroundings, thin_environment
from .relocation import Relocation
from .seal import Seal
from .start import Start, spellings_of

RECORD = ".worktree.json"
MANIFEST = ".manifest.json"
USED_MARK = ".used"  # Its time says when the worktree was last opened.
FINISHED_MARK = ".finished"  # The winner of its task was applied, and it has not been opened since.

WorktreeState = Literal["preparing", "ready", "put away", "temporary"]  # A temporary one is for a check.


class PutAway(Struct, kw_only=True):
    """Records what a worktree held when its folder was removed, with the edits made after its last snapshot."""

    base: str
    tree: str
    not_held: list[str] = []
    head: str = ""  # The commit that it was at.
    branch: str = ""
    installations: list[str] = []  # The dependencies in which the agent had changed too much for it to be kept.


class Footing(Struct, frozen=True):
    """Holds what a worktree's work is measured against. The fields are as in `Worktree`."""

    start: str
    before_setup: str
    base: str


class Worktree(Struct, kw_only=True):
    """Describes one worktree. This record stays when the folder is put away."""

    id: str
    path: str
    root: str  # The user's checkout.
    objects: str = ""  # The store that holds its trees.
    project: str = ""  # The repository's id, by which it is found after a move.
    start: str  # The user's commit that was checked out. It is empty if the repository had none.
    target: str = ""  # The user's branch that the work is meant for. It is empty if they were on none.
    sparse_tree: str | None = None  # What git checked out of that commit, if that was not all of it.
    base: str  # The tree from which changes are measured: the start, byte for byte, and what set-up has added.
    before_setup: str | None = None
    earlier_footings: list[Footing] = []  # Where it stood before each update, rebase or merge, oldest first.
    state: WorktreeState = "ready"
    put_away: PutAway | None = None
    submodules: list[str] = []
    moves: dict[str, str] = {}  # Each of the user's folders, with its counterpart here.
    neighbours: list[str] = []  # What the project names in the folders above the user's checkout.
    included: list[str] = []  # Ignored paths that were copied before the agent started.
    check: str | None = None  # The check command, which can show what environment the project needs.
    dependencies: dict[str, str] = {}  # Where each goes, with its source. They are copied while the agent works.
    has_dependencies: bool = False
    supplied_ns: int = 0  # When the dependencies were complete.
    needs_set_up: bool = False  # It was rebuilt, and the set-up command has not run since.
    notes: list[str] = []  # What the user has yet to be told about its rebuilding.
    left_out: list[str] = []  # The user's own ignored paths that have no counterpart.
    virtual_environment: str | None = None  # The copy of one from outside the repository, or a thin one.
    shared_python: str | None = None  # If that is a thin one: the environment that it lies over.
    trusted_by_mise: dict[str, str] = {}  # Each of its files for mise, with a copy of what is trusted at home.
    import_paths: list[str] = []  # These overrule an editable install that was not copied.
    awaits_upgrade: bool = False  # An earlier release made it, and its repository has not been found since.
    seal: Seal | None = None  # It is for a bench's attempt, or for the check of one.

    @property
    def footing(self) -> Footing:
        return Footing(self.start, self.before_setup or self.base, self.base)

    @footing.setter
    def footing(self, footing: Footing) -> None:
        self.start = footing.start
        self.before_setup = footing.before_setup
        self.base = footing.base

    @property
    def own_folder(self) -> Path:
        """The folder that holds the checkout and our records of it."""
        return places.own_folder_of(self.path)

    @property
    def data(self) -> Path:
        """agentshell's data folder."""
        return places.data_of(self.own_folder)

    @property
    def private_git(self) -> Path:
        """The repository in which its agent commits, branches and stashes."""
        return self.own_folder / ".private-git"

    @property
    def kept_files(self) -> Path:
        """The folder that holds the agent's own ignored files while the worktree is being put away or rebuilt."""
        return self.own_folder / ".kept"

    @property
    def kept_dependency_changes(self) -> Path:
        """The folder in which the agent's changes to its dependencies wait until those have been copied again."""
        return self.own_folder / ".kept-in-dependencies"

    def has_folder(self) -> bool:
        return self.state != "put away" and os.path.exists(os.path.join(self.path, ".git"))

    def save(self) -> None:
        FORMAT.write(self.own_folder / RECORD, self)

    def mark_used(self) -> None:
        """Put off the unasked removal of its folder."""
        (self.own_folder / USED_MARK).touch()
        (self.own_folder / FINISHED_MARK).unlink(missing_ok=True)

    def relative_dependencies(self) -> list[str]:
        return [os.path.relpath(target, self.path) for target in self.dependencies]

    def writable_outside(self) -> list[str]:
        """List what is its own to change outside its checkout: a Python environment, and a workspace's lock files."""
        paths = [str(path) for path in surroundings.own_lock_files(self.path)]
        if self.virtual_environment:
            paths.append(self.virtual_environment)
        return paths

    def own_command(self, command: str) -> str:
        """Return a shell command with its paths into the user's checkout replaced by their counterparts here."""
        return commands.repointed(command, self.moves, self.left_out)

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return the changes that give an environment this worktree's port, and its paths for the user's own."""
        missing = [os.path.join(self.path, path) for path in self.left_out]
        changed = Relocation(self.moves).variables(environment, lambda path: not trees.is_under(path, missing))
        if self.virtual_environment and self.shared_python:
            relocated = {**environment, **changed}
            changed |= thin_environment.variables(self.virtual_environment, self.shared_python, relocated)
        elif self.virtual_environment:
            changed["VIRTUAL_ENV"] = self.virtual_environment
        changed |= allowed_environments.variables(self.own_folder, self.trusted_by_mise, environment)
        if self.import_paths:
            earlier = changed.get("PYTHONPATH") or environment.get("PYTHONPATH")
            changed["PYTHONPATH"] = os.pathsep.join(filter(None, [earlier, *self.import_paths]))
        changed[ports.VARIABLE] = str(ports.port_of(self.own_folder))
        return changed | staging_guard.variables(self.path, self.private_git, environment)


FORMAT = JsonFormat("worktree", f"worktrees/*/{RECORD}", Worktree, upgrades={0: upgrading.mark_worktree})


def is_id(name: str) -> bool:
    """Say whether a name has the form of a worktree's id, which starts with that of a session."""
    return bool(re.fullmatch(r"[0-9a-f]{12}-\w+", name))


def id_of(path: str) -> str:
    """Return the id of the worktree whose checkout is at `path`."""
    return places.own_folder_of(path).name


def _bookkeeping_lock(data: Path) -> contextlib.AbstractContextManager[None]:
    """Return the lock on git's own records of worktrees, which are not safe against two changes at once."""
    return file_lock(data / "worktrees.lock")


@contextlib.contextmanager
def locked(own_folder: Path) -> Iterator[None]:
    """Be the only one who puts this worktree away, rebuilds it or removes it. A folder that is gone needs no lock.

    The lock is on the folder itself, so that `clean` need create nothing on a full disk.
    """
    try:
        descriptor = os.open(own_folder, os.O_RDONLY)
    except FileNotFoundError:
        descriptor = None
    try:
        if descriptor is not None:
            wait_for_lock(own_folder, partial(try_lock, descriptor))
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def new_record(data: Path, name: str, start: Start, cwd: str, commands: Sequence[str]) -> Worktree:
    """Return the record of a worktree that is yet to be made.

    `data` is agentshell's data folder, and `commands` are the check and the set-up that will run in the worktree.
    """
    root = start.root
    own_folder = places.make_working_folder(data) / places.WORKTREES / name
    neighbours = surroundings.named_neighbours(root, commands)
    path = str(places.checkout_path(own_folder, root, surroundings.levels_needed(root, neighbours, own_folder)))
    return Worktree(
        id=name,
        path=path,
        root=root,
        objects=start.objects,
        project=project_identity.assign(root),
        start=start.commit,
        target=start.target,
        base=start.tree or git.tree_of(root, start.commit),
        state="preparing",
        submodules=start.submodules,
        moves=dict.fromkeys(spellings_of(root, cwd), path),
        neighbours=neighbours,
        seal=start.seal,
    )


def add_checkout(data: Path, worktree: Worktree, commit: str) -> None:
    """Let git check a commit out at the worktree's path. `commit` is empty in a repository that has none."""
    _register(data, worktree, commit)
    own_git_folder, _ = git_paths.git_folders(worktree.path)
    encryption.lend_keys(worktree.root, own_git_folder)  # A filter that decrypts needs them for the checkout.
    if commit:
        git.git(worktree.path, "reset", "--quiet", "--hard", "--no-recurse-submodules")


def _register(data: Path, worktree: Worktree, commit: str) -> None:
    """Make git's record of the worktree, and its folder with nothing but the `.git` file."""
    with _bookkeeping_lock(data):
        if commit:
            git.git(worktree.root, "worktree", "add", "--quiet", "--no-checkout", "--detach", worktree.path, commit)
            return
        # Before version 2.42, git cannot add a worktree with no commit. These are the files that it writes for one.
        _, shared = git_paths.git_folders(worktree.root)
        own = shared / "worktrees" / worktree.id
        own.mkdir(parents=True, exist_ok=True)
        os.makedirs(worktree.path)
        (own / "gitdir").write_bytes(os.fsencode(f"{os.path.realpath(worktree.path)}/.git\n"))
        (own / "commondir").write_text("../..\n")
        (own / "HEAD").write_text(f"ref: refs/heads/{worktree.id}\n")
        Path(worktree.path, ".git").write_bytes(os.fsencode(f"gitdir: {own}\n"))


def write_start(worktree: Worktree, start: Start) -> tuple[str, str | None]:
    """Turn a fresh checkout into the start's exact files, and leave them uncommitted.

    Return their tree, and the tree of the fresh checkout if git left part of the commit out of it.
    """
    objects = worktree.objects
    with object_store.writing(objects):
        committed = checkouts.tree_of_commit(worktree.root, objects, start.commit)
        corrections = checkouts.corrections(objects, worktree.path, committed)
        checked_out = trees.edited(objects, committed, corrections)
        wanted = start.tree
        if wanted is None:
            in_submodules = submodules.present_files(start.root, objects, start.submodules, left_out=start.ignored)
            wanted = trees.edited(objects, checked_out, in_submodules)
        sparse_tree = None
        if None in corrections.values():
            sparse_tree = checked_out
        object_store.keep(objects, worktree.id, wanted, sparse_tree or wanted)
    written = lay_out(worktree, checked_out, wanted)
    if start.commit:
        _refresh_index(worktree, written)
    for module in start.submodules:
        if os.path.exists(os.path.join(start.root, module, ".git")):
            source = os.path.join(start.root, module)
            submodules.give_history(source, os.path.join(worktree.path, module), borrows=worktree.seal is None)
    return wanted, sparse_tree


def _refresh_index(worktree: Worktree, written: list[str]) -> None:
    """Tell git that a file is unchanged if only its line endings differ. It stages nothing, and writes no object."""
    if not written:
        return
    tracked = set(git.fields(worktree.path, "ls-files", "-z"))
    paths = [path for path in written if path in tracked]
    if paths:
        git.run(worktree.path, "update-index", "--info-only", "-z", "--stdin", stdin=git.nul_separated(paths))
        git.git(worktree.path, "read-tree", "--reset", "HEAD")


def lay_out(worktree: Worktree, old: str, new: str) -> list[str]:
    """Change one of our own worktrees from one tree to another, and list the files that were written."""
    if worktree.state == "temporary":
        object_store.keep(worktree.objects, worktree.id, new)  # It may hold that tree for as long as its task is open.
    differences = trees.differences(worktree.objects, old, new)
    earlier_times = {}
    for path, difference in differences.items():
        full = Path(worktree.path, path)
        if difference.old:
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                earlier_times[path] = full.lstat().st_mtime
                full.unlink()
        if difference.new is None:
            with contextlib.suppress(OSError):
                os.removedirs(full.parent)
    arriving = {path: entry for path, (_, entry) in differences.items() if entry and entry.mode != trees.SUBMODULE}
    contents = trees.read_blobs(worktree.objects, [entry.blob for entry in arriving.values()])
    for (path, entry), content in zip(arriving.items(), contents, strict=True):
        _write(worktree, path, entry, content, earlier_times.get(path, 0))
    return list(arriving)


def _write(worktree: Worktree, path: str, entry: TreeEntry, content: bytes, earlier_time: float) -> None:
    trees.make_room(worktree.path, path)
    full = Path(worktree.path, path)
    if entry.mode == trees.LINK:
        full.symlink_to(Relocation(worktree.moves).path(os.fsdecode(content)))
        return
    permissions = 0o666
    if entry.mode == trees.EXECUTABLE:
        permissions = 0o777
    with open(os.open(full, os.O_WRONLY | os.O_CREAT, permissions), "wb") as file:
        file.write(content)
    if int(full.stat().st_mtime) <= int(earlier_time):  # Python's bytecode cache tells versions apart by the second.
        later_time = int(earlier_time) + 1
        os.utime(full, (later_time, later_time))


def find(path: str) -> Worktree | None:
    """Return the record of the worktree at `path`, if it has one. A record of an earlier release is upgraded first."""
    record_path = places.own_folder_of(path) / RECORD
    worktree = FORMAT.read(record_path)
    if worktree is None or not worktree.awaits_upgrade:
        return worktree
    data = places.data_of(record_path.parent)
    if upgrading.upgrade(data, worktree.id):
        return FORMAT.read(record_path)
    worktree.objects = object_store.of_object(data, worktree.base)
    return worktree


def load(path: str) -> Worktree:
    """Return the record of the worktree at `path`, or raise a plain error."""
    worktree = find(path)
    if worktree is None:
        raise UsageError(
            f"The worktree {path} has been removed with its snapshot, as `agentshell clean --force` does. "
            "Its work can no longer be applied, checked or continued. "
            f"To read its conversation, run: agentshell sessions show {id_of(path).partition('-')[0]}"
        )
    return worktree


def _new_trash(own_folder: Path) -> Path:
    """Return a name for a folder that is to be deleted. Nobody ever finds half of a folder under its own name."""
    trash = own_folder.parents[1] / "trash"  # A rename cannot leave its disk.
    trash.mkdir(parents=True, exist_ok=True)
    return trash / os.urandom(8).hex()


def remove_checkout(data: Path, root: str, path: str) -> None:
    """Delete a worktree's checkout, and git's record of it. Our own records stay."""
    with _bookkeeping_lock(data):
        trash = _new_trash(places.own_folder_of(path))
        if os.path.lexists(path):
            os.rename(path, trash)
        (places.own_folder_of(path) / true_pointer.FILE_NAME).unlink(missing_ok=True)
        git.run(root, "worktree", "remove", "--force", "--force", path)
    delete_folder(trash)


def remove(data: Path, own_folder: Path, root: str | None, path: str | None) -> None:
    """Delete a worktree with our records of it, and stop keeping its trees unless it has a snapshot."""
    try:
        if root and path:
            remove_checkout(data, root, path)
        with _bookkeeping_lock(data):
            trash = _new_trash(own_folder)
            if own_folder.exists():
                own_folder.rename(trash)
    except OSError as error:
        raise AgentShellError(f"Cannot remove {own_folder}: {error.strerror}.") from None
    delete_folder(trash)
    if not (data / "snapshots" / f"{own_folder.name}.json").exists():
        for objects in object_store.existing(data):
            object_store.release(objects, own_folder.name)


def remove_temporary(data: Path, worktree_id: str) -> None:
    """Delete a throw-away worktree, however far its making got."""
    own_folder = places.own_folder(data, worktree_id)
    worktree = FORMAT.read(own_folder / RECORD)
    if worktree:
        remove(data, own_folder, worktree.root, worktree.path)
    else:
        remove(data, own_folder, None, None)


def with_checkouts(data: Path) -> list[str]:
    """List the ids of the worktrees that have their checkout, and so are not put away."""
    ids = []
    for own_folder in places.own_folders(data):
        with contextlib.suppress(AgentShellError, OSError):
            worktree = FORMAT.read(own_folder / RECORD)
            if worktree and worktree.has_folder():
                ids.append(own_folder.name)
    return ids


def empty_trash(data: Path) -> None:
    """Finish the removals that were cut short."""
    with _bookkeeping_lock(data):
        folders = [folder for place in places.data_and_annex(data) for folder in place.glob("trash/*")]
    for folder in folders:
        delete_folder(folder)


def delete_folder(folder: Path) -> None:
    """Delete a folder of ours, also where a tool has left folders in it read-only, as Go does."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for name in names:
            inner = os.path.join(parent, name)
            if trees.is_real_folder(inner):
                with contextlib.suppress(OSError):
                    os.chmod(inner, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
