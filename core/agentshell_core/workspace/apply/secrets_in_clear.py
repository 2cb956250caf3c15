"""Keeping what a repository encrypts out of commits and patches in clear.

Our trees hold files as they are on disk, so a secret is in clear there. It is encrypted on its way out by the filter
that the user's checkout names for its path. That fails silently if the checkout is locked, if its attributes are not
the candidate's, or if the candidate has moved the secret to another path.
"""

from collections.abc import Mapping

from ...model.errors import UsageError
from ...model.text import some, well_formed
from ..git import encryption, trees
from ..git.trees import Difference, TreeEntry
from . import copied_files, edits
from .change_sets import ChangeSet
from .file_changes import WantedChange


def refuse(work: ChangeSet, files: Mapping[str, WantedChange], committed: Mapping[str, TreeEntry]) -> None:
    """Raise a plain error if one of these files is a secret that would not be encrypted.

    `committed` holds the files of the commit that they will be put on.
    """
    root = work.root
    afterwards = {**committed, **{path: file.wanted for path, file in files.items() if file.wanted}}
    is_named = any(encryption.is_named_in(work.objects, state) for state in (committed, afterwards))
    if not (is_named or encryption.marked_on_disk(root, files)):
        return
    on_disk = encryption.marked_on_disk(root, afterwards.keys() | files.keys())
    secrets = set(on_disk)
    for state in (committed, afterwards):
        secrets.update(encryption.marked_in(root, work.objects, state, afterwards.keys() | files.keys()))

    working_filters = {name for name in set(on_disk.values()) if encryption.is_set_up(root, name)}
    encrypted = {path for path, name in on_disk.items() if name in working_filters}
    public = {entry.blob for entry in committed.values()}
    exposed = [path for path, file in files.items() if any(entry.blob not in public for entry in file.entries())]
    exposed = [path for path in exposed if path not in encrypted]

    locked = [path for path in exposed if path in on_disk]
    if locked:
        raise _refusal(locked, "your checkout is locked. Unlock it, as with `git-crypt unlock`, and try again")
    unmarked = [path for path in exposed if path in secrets]
    if unmarked:
        raise _refusal(
            unmarked,
            "the candidate's .gitattributes and yours differ on them. Give yours the lines that encrypt them, "
            "or apply the work and commit it yourself",
        )
    moved = _moved_secrets(work, files, secrets).intersection(exposed)
    if moved:
        raise _refusal(
            list(moved),
            "they hold what an encrypted file does. Have .gitattributes encrypt them too, "
            "or apply the work and commit it yourself",
        )


def _moved_secrets(work: ChangeSet, files: Mapping[str, WantedChange], secrets: set[str]) -> set[str]:
    """Return the paths to which one of the secrets was renamed or copied."""
    changes = {path: Difference(file.base, file.wanted) for path, file in files.items()}
    renamed = {new for old, new in edits.renames(work.objects, changes).items() if old in secrets}
    on_disk = trees.store_files(work.objects, work.root, secrets)
    as_found = {path: files[path].base for path in secrets & files.keys()}
    as_left = {path: files[path].wanted for path in secrets & files.keys()}
    copied = [copied_files.holding(work.objects, changes, versions) for versions in (on_disk, as_found, as_left)]
    return renamed.union(*copied)


def _refusal(paths: list[str], reason: str) -> UsageError:
    names = some(sorted(map(well_formed, paths)), 20)
    return UsageError(f"These secrets would be stored in clear: {names}. That is because {reason}.")
