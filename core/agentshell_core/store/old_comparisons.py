"""Taking the user's ignored files out of the comparisons that an earlier release has stored.

That release read the user's own files by the ignore rules from after a turn. If an agent had rewritten `.gitignore`,
a file such as `.env` passed for its new work, and its content was stored in the candidate's patch.
"""

import re

import msgspec
from msgspec.structs import replace

from ..model.comparison import Candidate, Comparison
from ..model.errors import AgentShellError
from ..system.files import project_root
from ..workspace.git import git, ignore_rules, object_store, trees
from ..workspace.git.changes import changes, patch
from ..workspace.turns import turn_records
from .comparisons import MAX_STORED_PATCH
from .store import Store, encode

_START_OF_A_FILE = re.compile(r"^(?=diff --git )", re.MULTILINE)
_LEFT_OUT = "[… a new file is left out, since it may be one of your ignored files …]\n"


def drop_uncovered_files(store: Store) -> None:
    """Rewrite each comparison in which a candidate's changes hold a file that was ignored when it began. It blocks."""
    if not store.path.exists():
        return
    with store.transaction() as db:
        rows = db.execute("SELECT id, CAST(record AS BLOB) FROM comparisons").fetchall()
    for comparison_id, stored in rows:
        try:
            comparison = msgspec.json.decode(stored, type=Comparison)
        except (msgspec.DecodeError, UnicodeError):
            continue  # `doctor` names it.
        mended = {session: _mended(store, candidate) for session, candidate in comparison.candidates.items()}
        if mended == comparison.candidates:
            continue
        record = encode(replace(comparison, candidates=mended))
        with store.transaction() as db:
            update = "UPDATE comparisons SET record = ? WHERE id = ? AND CAST(record AS BLOB) = ?"
            db.execute(update, (record, comparison_id, stored))


def _mended(store: Store, candidate: Candidate) -> Candidate:
    changed_files = []
    if candidate.changes:
        changed_files = candidate.changes.files
    has_changed_the_rules = any(map(ignore_rules.is_ignore_file, changed_files))
    if candidate.result.workspace.worktree or not has_changed_the_rules:
        return candidate
    try:
        return _measured_without_ignored_files(store, candidate)
    except (AgentShellError, OSError):
        return _without_new_files_in_patch(candidate)


def _measured_without_ignored_files(store: Store, candidate: Candidate) -> Candidate:
    """Put the ignored files into the candidate's base, where they always were, and measure its changes anew."""
    if candidate.base is None or candidate.tree is None:
        raise git.GitError("Its trees were not recorded.")
    objects = object_store.of_object(store.folder, candidate.tree)
    root = project_root(candidate.result.workspace.cwd)
    differences = trees.differences(objects, candidate.base, candidate.tree)
    new_paths = [path for path, difference in differences.items() if difference.old is None]
    ignored = ignore_rules.ignored_among(ignore_rules.read_from_tree(objects, root, candidate.base), new_paths)
    if not ignored:
        return candidate
    with object_store.writing(objects):
        base = trees.edited(objects, candidate.base, {path: differences[path].new for path in ignored})
        turn_records.keep_trees(objects, candidate.result.id, base)
    diff = ""
    if candidate.patch:  # An ephemeral comparison stores none.
        diff = patch(objects, base, candidate.tree).decode(errors="replace")[:MAX_STORED_PATCH]
    return replace(candidate, base=base, changes=changes(objects, base, candidate.tree), patch=diff)


def _without_new_files_in_patch(candidate: Candidate) -> Candidate:
    """Leave out every new file's content. With the trees or the project gone, any of them may have been ignored."""
    kept = []
    for section in _START_OF_A_FILE.split(candidate.patch):
        heading, _, rest = section.partition("\n")
        if rest.startswith("new file mode"):
            section = f"{heading}\n{_LEFT_OUT}"
        kept.append(section)
    return replace(candidate, patch="".join(kept))
