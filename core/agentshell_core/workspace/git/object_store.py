"""Our private git object store, in the data folder.

Every tree and blob that agentshell makes is written here, and never into the user's repository. The store borrows
nothing: what it keeps is whole, whatever later happens to the repository that the files came from.

All projects share one store for each of git's hash functions. It is an ordinary repository with no files and no
commits, so its path can be given to the functions of `trees` and `changes`.

An object stays for as long as `keep` holds it under some name. `free_unkept` deletes the others.
"""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO

from ...model.errors import AgentShellError
from ...system.file_locks import try_lock, wait_for_lock
from . import git, git_paths

FOLDER = "objects"
_KEPT_REFS = "refs/kept"
_SHA256_ID_LENGTH = 64
_CONFIG = """\
[core]
repositoryformatversion = 1
bare = false
ignoreCase = false
sparseCheckout = false
sharedRepository = false
logAllRefUpdates = false
filesRefLockTimeout = 30000
packedRefsTimeout = 30000
[gc]
auto = 0
[extensions]
objectformat = {object_format}
"""
# A file in this folder is named after a tree that was lately copied in whole. Its time says when it was last wanted.
_RECENT_FOLDER = "recent"
_RECENT_NAME = "recent"
_RECENT_TREES_COMPARED = 3
_LOCK = "lock"
_FREE_LATER = "free-later"
_PATIENCE_SECONDS = 10
_MAX_PACKS = 50
_MAX_LOOSE_OBJECTS = 2000
SPARING_SECONDS = 3600  # Work that is going on keeps its objects, or is done with them, within this time.


def of_checkout(data: Path, root: str) -> str:
    """Return the path of the store for the checkout at `root`. `data` is agentshell's data folder."""
    return _open(data, git.git(root, "rev-parse", "--show-object-format"))


def of_object(data: Path, object_id: str) -> str:
    """Return the path of the store to which a commit, tree or blob belongs. Its project need not exist any more."""
    if len(object_id.partition(":")[0]) == _SHA256_ID_LENGTH:
        return _open(data, "sha256")
    return _open(data, "sha1")


def object_format_of(objects: str) -> str:
    """Return the name of a store's hash function, as git's config gives it."""
    return os.path.basename(objects)


def existing(data: Path) -> list[str]:
    """Return the paths of the stores that have been made so far."""
    return [str(path) for path in sorted(data.glob(f"{FOLDER}/sha*"))]


def _open(data: Path, object_format: str) -> str:
    store = data / FOLDER / object_format
    if not store.exists():
        try:
            _create(store, object_format)
        except OSError as error:
            raise AgentShellError(f"Cannot write {store}: {error.strerror}.") from None
    return str(store)


def _create(store: Path, object_format: str) -> None:
    """Make an empty store that only the user can open. It appears whole, also when two processes make it at once."""
    store.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    store.parent.mkdir(mode=0o700, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".new-", dir=store.parent))
    try:
        for folder in (".git/objects/pack", ".git/objects/info", ".git/refs", _RECENT_FOLDER):
            (draft / folder).mkdir(parents=True)
        (draft / ".git/HEAD").write_text("ref: refs/heads/unused\n")
        (draft / ".git/config").write_text(_CONFIG.format(object_format=object_format))
        draft.rename(store)
    except OSError:
        shutil.rmtree(draft, ignore_errors=True)
        if not store.exists():
            raise


def _open_lock(objects: str) -> IO[bytes]:
    try:
        return open(os.path.join(objects, _LOCK), "ab")
    except OSError as error:
        raise AgentShellError(f"Cannot open agentshell's records in {objects}: {error.strerror}.") from None


@contextlib.contextmanager
def writing(objects: str) -> Iterator[None]:
    """Hold off `free_unkept` between writing objects and keeping them. Any number of writers can be inside at once."""
    with _open_lock(objects) as lock:
        wait_for_lock(Path(objects, _LOCK), partial(try_lock, lock, shared=True))
        yield


# Keeping objects.


def keep(objects: str, name: str, *object_ids: str) -> None:
    """Keep these trees or blobs, with all that they hold, until `name` is released. It adds to what `name` keeps."""
    commands = [f"update {_KEPT_REFS}/{name}/{each} {each}\n" for each in sorted(set(object_ids))]
    with writing(objects):
        git.git(objects, "update-ref", "--stdin", stdin="".join(commands).encode())


def release(objects: str, *names: str) -> None:
    """Stop keeping what is kept under these names."""
    if not names:
        return
    patterns = [f"{_KEPT_REFS}/{name}/" for name in names]
    commands = git.output(objects, "for-each-ref", "--format=delete %(refname)", *patterns)
    if commands:
        git.git(objects, "update-ref", "--stdin", stdin=commands)


def kept_names(objects: str) -> set[str]:
    """Return the names under which something is kept."""
    refs = git.git(objects, "for-each-ref", "--format=%(refname)", _KEPT_REFS).split()
    return {ref.split("/")[2] for ref in refs}


def holds(objects: str, *tree_ids: str) -> bool:
    """Say whether the store has all of these trees."""
    return all(git.resolve(objects, tree, "tree") for tree in tree_ids)


# Moving objects between the store and the user's repository.


def borrowing(root: str, objects: str) -> dict[str, str]:
    """Return the environment in which git, run in the checkout at `root`, writes its new objects into the store.

    It can read the objects of both. git skips an object that the user's repository has, so call `copy_in` afterwards.
    """
    _, shared_git_folder = git_paths.git_folders(root)
    return {
        "GIT_OBJECT_DIRECTORY": os.path.join(objects, ".git", "objects"),
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(shared_git_folder / "objects"),
    }


def copy_in(root: str, objects: str, tree: str) -> bool:
    """Copy into the store whatever it lacks of a tree, from the repository at `root`. Return whether it is whole now.

    Nothing is fetched, so the blobs that a partial clone does not have stay missing.
    """
    marker = Path(objects, _RECENT_FOLDER, tree)
    with writing(objects):
        if not marker.exists():
            is_whole = _copy_lacking_objects(root, objects, tree)
            if not is_whole:
                return False
        with contextlib.suppress(OSError):  # Without the marker, the next copy only takes longer.
            marker.touch()
    return True


def _copy_lacking_objects(root: str, objects: str, tree: str) -> bool:
    """Return whether the store now has the whole tree."""
    env = borrowing(root, objects)
    whole_trees = _recent_trees(objects)[:_RECENT_TREES_COMPARED]
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=print", "--ignore-missing")
    listed = git.output(root, *listing, tree, "--not", *whole_trees, "--", env=env).split()
    if not listed:  # The repository does not have the tree, or a recent tree holds it.
        return holds(objects, tree)
    available = [line for line in listed if not line.startswith(b"?")]
    answers = git.output(objects, "cat-file", "--batch-check=present", "--buffer", stdin=b"\n".join(available))
    lacking = [line.removesuffix(b" missing") for line in answers.splitlines() if line != b"present"]
    if lacking:
        pack = os.path.join(objects, ".git", "objects", "pack", "pack")
        packing = ("pack-objects", "--quiet", "--window=0", "--compression=1", "--delta-base-offset", pack)
        git.git(root, *packing, env=env, stdin=b"\n".join(lacking) + b"\n")
    return len(available) == len(listed)


def _recent_trees(objects: str, since: float = 0) -> list[str]:
    """Return the trees that were copied in whole since that time, newest first."""
    times = {entry.name: entry.stat().st_mtime for entry in os.scandir(os.path.join(objects, _RECENT_FOLDER))}
    return [tree for tree in sorted(times, key=times.__getitem__, reverse=True) if times[tree] >= since]


def copy_out(objects: str, root: str, tree: str, beyond: str) -> None:
    """Copy a tree into the user's repository, for a branch or a commit that they asked for.

    `beyond` is a tree that both have. What it holds is not copied.
    """
    listing = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
    listed = git.output(objects, *listing, tree, "--not", beyond, "--")
    if listed:
        lending = {"GIT_ALTERNATE_OBJECT_DIRECTORIES": git.quoted(Path(objects, ".git", "objects"))}
        pack = git.own_path(root, "objects/pack") / "pack"
        git.git(root, "pack-objects", "--quiet", "--window=0", str(pack), env=lending, stdin=listed)


# Freeing the disk.


def free_unkept(objects: str, sparing_seconds: float) -> None:
    """Delete the objects that no name keeps, and pack the rest. While another process is writing, it is put off.

    Objects that were written or copied in within the last `sparing_seconds` stay, for work that is still going on.
    """
    reminder = Path(objects, _FREE_LATER)
    reminder.touch()
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with _open_lock(objects) as lock:
            is_alone = try_lock(lock)
            if is_alone:
                _free_unkept(objects, time.time() - sparing_seconds)
        if not is_alone:
            time.sleep(0.05)
            continue
        if not sparing_seconds:
            reminder.unlink(missing_ok=True)
        return


def _free_unkept(objects: str, cutoff: float) -> None:
    spared = _recent_trees(objects, since=cutoff)
    for tree in set(_recent_trees(objects)).difference(spared):
        Path(objects, _RECENT_FOLDER, tree).unlink()
    release(objects, _RECENT_NAME)
    commands = "".join(f"update {_KEPT_REFS}/{_RECENT_NAME}/{tree} {tree}\n" for tree in spared)
    git.git(objects, "update-ref", "--stdin", stdin=commands.encode())
    git.git(objects, "pack-refs", "--all")
    expiry = f"@{int(cutoff)} +0000"
    packing = ("repack", "-A", "-d", "-q", "-n", "--no-write-bitmap-index", "--window-memory=64m")
    git.git(objects, *packing, f"--unpack-unreachable={expiry}")
    git.git(objects, "prune", f"--expire={expiry}")
    release(objects, _RECENT_NAME)


def compact_if_due(objects: str) -> None:
    """Pack a store that has many small files, or in which an earlier freeing had to spare something."""
    reminder = Path(objects, _FREE_LATER)
    if reminder.exists():
        is_due = time.time() - reminder.stat().st_mtime > SPARING_SECONDS
    else:
        packs = list(Path(objects).glob(".git/objects/pack/*.pack"))
        sample_of_loose = list(Path(objects).glob(".git/objects/1?/*"))  # These are a sixteenth of them.
        is_due = len(packs) > _MAX_PACKS or 16 * len(sample_of_loose) > _MAX_LOOSE_OBJECTS
    if is_due:
        free_unkept(objects, SPARING_SECONDS)
        reminder.unlink(missing_ok=True)
