"""The one migration of the worktrees and snapshots that earlier releases have stored.

Those held snapshots under `refs/agentshell/` in the user's repository, and started a worktree on a commit of their own
that held the user's uncommitted files. Reading such a record marks it with `awaits_upgrade`. `upgrade` then moves its
trees into our object store and completes it, once its repository is found. Each step can be repeated, so a kill does no
harm.

This module works on plain JSON objects in the form of version 1, so later changes to the records do not affect it.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..model import caller
from ..system.file_locks import file_lock
from ..system.stored_json import JsonFormat
from .git import checkouts, git, git_paths, object_store, project_identity, trees
from .worktree import staging_guard
from .worktree.stamps import ALWAYS_READ, stamp

OLD_REFS = "refs/agentshell"
_OUR_ADDRESS = "agentshell@localhost"
_OUR_SUBJECTS = ("Uncommitted changes, as agentshell found them", "Work from another machine, before its changes")
_WORKTREE_RECORD = ".worktree.json"
_MANIFEST = ".manifest.json"
_TREE_FIELDS = ("base", "before_setup", "tree", "saved")

Record = dict[str, Any]


def mark_snapshot(record: Record) -> Record:
    """Return a snapshot's record of version 0 in the form of version 1. One that names no store awaits `upgrade`."""
    if not record.get("objects"):
        record["awaits_upgrade"] = True
    return record


def mark_worktree(record: Record) -> Record:
    """Do as `mark_snapshot` does for a worktree. `upgrade` gives one without a manifest its manifest."""
    if record.get("state") == "unrecorded":
        record["state"] = "ready"
    return mark_snapshot(record)


def _as_plain_json() -> JsonFormat[Record]:
    return JsonFormat("record", "", dict, upgrades={0: mark_worktree})


def upgrade(data: Path, worktree_id: str, cwd: str = ".") -> bool:
    """Upgrade the records of one worktree and its snapshot. Return False if their repository cannot be found.

    `cwd` is where to look for a repository that has moved.
    """
    with file_lock(data / "upgrade.lock"):
        return _upgrade(data, worktree_id, caller.absolute(cwd))


def _upgrade(data: Path, worktree_id: str, cwd: str) -> bool:
    own_folder = data / "worktrees" / worktree_id
    snapshot_path = data / "snapshots" / f"{worktree_id}.json"
    old_records = _old_records(own_folder / _WORKTREE_RECORD, snapshot_path)
    if not old_records:
        return True
    first = next(iter(old_records.values()))
    root = _find_root(first, cwd)
    if root is None:
        return False
    objects = object_store.of_checkout(data, root)
    tree_ids = _trees_under_ref(root, f"{OLD_REFS}/{worktree_id}")
    for record in old_records.values():
        tree_ids += _trees_named_by(record)
    start_tree = git.resolve(root, first["start"], "tree")
    adopt(root, objects, worktree_id, [*tree_ids, *filter(None, [start_tree])])

    users_commit = _users_commit(root, first["start"])
    if os.path.isfile(os.path.join(first["path"], ".git")):
        if root != first["root"]:
            git.run(root, "worktree", "repair", first["path"])
        was_delivered = first.get("applied") or first.get("saved")
        if was_delivered and not snapshot_path.exists():
            old_records[snapshot_path] = _write_first_snapshot(snapshot_path, first, objects)
        if users_commit != first["start"]:
            _leave_our_commit(root, first, users_commit)
    project = project_identity.assign(root)
    for path, record in old_records.items():
        record["before_setup"] = record.get("before_setup") or start_tree or record["base"]
        record.update(root=root, objects=objects, project=project, start=users_commit, awaits_upgrade=False)
        if path.parent == own_folder:
            _complete_worktree(record)
        else:
            _complete_selection(record)
        times = path.stat()
        _as_plain_json().write(path, record)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # That time tells how long it has been idle.
    git.git(root, "update-ref", "-d", f"{OLD_REFS}/{worktree_id}")
    return True


def _write_first_snapshot(path: Path, worktree: Record, objects: str) -> Record:
    """Give a worktree of the first release a snapshot, which takes over what was applied and saved. Return it.

    That release kept no snapshots. It took the work to be what git would commit in the folder.
    """
    with object_store.writing(objects):
        tree = checkouts.committable_tree(worktree["path"], objects)
        object_store.keep(objects, worktree["id"], tree)
    shared_fields = ("id", "path", "root", "start", "before_setup", "base", "submodules", "saved")
    snapshot = {name: worktree[name] for name in shared_fields if name in worktree}
    snapshot.update(agent="", tree=tree, awaits_upgrade=True)
    if worktree.get("applied"):
        snapshot["applied"] = [worktree["applied"]]
    _as_plain_json().write(path, snapshot)
    times = (Path(worktree["path"]).parent / _WORKTREE_RECORD).stat()
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))  # It has been idle for as long as its worktree.
    return snapshot


def _complete_worktree(record: Record) -> None:
    record.pop("applied", None)  # Its snapshot has these two now.
    record.pop("saved", None)
    root = record["root"]
    record["moves"] = record.get("moves", {}) | {root: record["path"]}
    if git.run(root, "config", "--bool", "core.sparseCheckout").stdout.strip() == b"true":
        record["sparse_tree"] = record["before_setup"]
    manifest_path = Path(record["path"]).parent / _MANIFEST
    is_ready = record.get("state", "ready") == "ready"
    if is_ready and not manifest_path.exists() and object_store.holds(record["objects"], record["base"]):
        _as_plain_json().write(manifest_path, {"files": _stamps_of_base(record), "given": {}})


def _stamps_of_base(record: Record) -> dict[str, str]:
    """Return the files for the manifest of a worktree of the first release, which kept none.

    Its base holds files as git would commit them. So only git can tell which of them are unchanged.
    """
    objects = record["objects"]
    checkout = record["path"]
    base = trees.entries(objects, record["base"])
    stamps = {path: ALWAYS_READ for path, entry in base.items() if entry.mode != trees.SUBMODULE}
    if git.root_of(checkout) != os.path.realpath(checkout):
        return stamps
    changed = trees.differences(objects, record["base"], checkouts.committable_tree(checkout, objects))
    for path in stamps.keys() - changed.keys():
        full = os.path.join(checkout, path)
        if os.path.lexists(full):
            stamps[path] = stamp(os.lstat(full))
    return stamps


def _complete_selection(record: Record) -> None:
    """Make a selection the origin of its own files. It had noted only the folder that each came from."""
    if record.get("taken_from") and object_store.holds(record["objects"], record["base"], record["tree"]):
        changed = trees.differences(record["objects"], record["base"], record["tree"])
        record["origins"] = [{"candidate": record["id"], "path": path} for path in changed]


def _old_records(*paths: Path) -> dict[Path, Record]:
    """Return those of the records in these files that await their upgrade."""
    found = {}
    for path in paths:
        record = _as_plain_json().read(path)
        if record and record.get("awaits_upgrade"):
            found[path] = record
    return found


def _find_root(record: Record, cwd: str) -> str | None:
    """Return the record's repository: where it was, or at `cwd`."""
    old_root: str = record["root"]
    is_still_there = git.root_of(old_root) == old_root
    if is_still_there and _knows(old_root, record):
        return old_root
    here = git.root_of(cwd)
    if here and _knows(here, record):
        return here
    if is_still_there and git.resolve(old_root, record["base"], "tree"):
        return old_root
    return None


def _knows(root: str, record: Record) -> bool:
    """Say whether a repository has the ref of this record's snapshot, or lists its worktree."""
    if git.resolve(root, f"{OLD_REFS}/{record['id']}"):
        return True
    listed = git.fields(root, "worktree", "list", "--porcelain", "-z")
    return f"worktree {os.path.realpath(record['path'])}" in listed


def _trees_named_by(record: Record) -> list[str]:
    applied = record.get("applied")
    named = [record.get(name) for name in _TREE_FIELDS]
    if isinstance(applied, list):
        named += applied
    else:
        named.append(applied)  # A worktree names one tree, and a snapshot several.
    return [tree for tree in named if tree]


def _trees_under_ref(root: str, ref: str) -> list[str]:
    """List the trees of our commits under a ref. Below them lies the user's own history."""
    listing = ("rev-list", "--ignore-missing", "--first-parent", "--max-count=5000", "--format=%T %ae")
    found = []
    for line in git.git(root, *listing, "--no-commit-header", ref, "--").splitlines():
        tree, _, address = line.partition(" ")
        if address != _OUR_ADDRESS:
            break
        found.append(tree)
    return found


def adopt(root: str, objects: str, name: str, tree_ids: Iterable[str]) -> None:
    """Keep those of the trees that the repository at `root` still has whole, under `name` in the store."""
    with object_store.writing(objects):
        whole = [tree for tree in dict.fromkeys(tree_ids) if object_store.copy_in(root, objects, tree)]
        object_store.keep(objects, name, *whole)


def adopt_stray_refs(data: Path, root: str, except_ids: set[str]) -> None:
    """Move the old refs whose records are gone, or are upgraded already."""
    for ref in git.git(root, "for-each-ref", "--format=%(refname)", f"{OLD_REFS}/").split():
        name = ref.removeprefix(f"{OLD_REFS}/")
        if name not in except_ids and "/" not in name:
            adopt(root, object_store.of_checkout(data, root), name, _trees_under_ref(root, ref))
            git.git(root, "update-ref", "-d", ref)


def _users_commit(root: str, start: str) -> str:
    """Return `start`, or its parent if it is our commit of the user's uncommitted files. That parent may be none."""
    if not start:
        return start
    described = git.run(root, "rev-list", "--max-count=1", "--no-commit-header", "--format=%ae%n%s%n%P", start, "--")
    address, subject, parent, *_ = [*described.stdout.decode(errors="replace").split("\n"), "", ""]
    if address == _OUR_ADDRESS and subject in _OUR_SUBJECTS:
        return parent
    return start


def _leave_our_commit(root: str, record: Record, users_commit: str) -> None:
    """Put a worktree on the user's commit. Its files stay as they are, so all that differs becomes uncommitted."""
    checkout = record["path"]
    our_commit = record["start"]
    own_folder = Path(checkout).parent
    users_tree = users_commit or trees.empty(root)
    added = [path for path, (old, _) in trees.differences(root, users_tree, our_commit).items() if old is None]
    staging_guard.add(own_folder, root, added)

    is_on_a_branch = git.run(checkout, "symbolic-ref", "--quiet", "HEAD").returncode == 0
    builds_on_ours = git.run(checkout, "merge-base", "--is-ancestor", our_commit, "HEAD").returncode == 0
    if is_on_a_branch or not builds_on_ours:
        return  # A branch is the user's to keep or to delete.
    if git.resolve(checkout, "HEAD") != our_commit:
        boundary = []
        if users_commit:
            boundary = ["--not", users_commit]
        bundle = own_folder / ".commits-before-upgrade.bundle"
        git.git(checkout, "bundle", "create", "--quiet", str(bundle), "HEAD", *boundary)
    git.git(checkout, "read-tree", "--reset", users_tree)
    if users_commit:
        git.git(checkout, "update-ref", "--no-deref", "HEAD", users_commit)
    else:
        git.git(checkout, "symbolic-ref", "HEAD", f"refs/heads/{record['id']}")
    own_git_folder, _ = git_paths.git_folders(checkout)
    for name in ("logs/HEAD", "ORIG_HEAD"):  # They would keep our commit from `git gc`.
        (own_git_folder / name).unlink(missing_ok=True)
