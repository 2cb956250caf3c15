"""This module upgrades a data folder that an earlier release used, so that nothing of ours stays in a repository."""

import contextlib
import logging
import re
from collections import defaultdict

from ..model import caller
from ..model.errors import AgentShellError
from ..store import old_comparisons
from ..store.store import Store
from ..workspace import upgrading
from ..workspace.git import git, object_store
from ..workspace.worktree import cleaning
from .upkeep import UPGRADED_MARK

_TREE_IN_JSON = re.compile(r'"(?:before|after|base|tree)":"([0-9a-f]{40}|[0-9a-f]{64})"')
_log = logging.getLogger(__name__)


def upgrade_everything(store: Store) -> None:
    """Upgrade every worktree and snapshot, and rescue the trees that turns have recorded. It blocks.

    A record whose repository cannot be found now is upgraded when it is next read.
    """
    data = store.folder
    postponed = set()
    for worktree_id in sorted(cleaning.known_ids(data)):
        try:
            if not upgrading.upgrade(data, worktree_id, caller.absolute(".")):
                postponed.add(worktree_id)
        except (AgentShellError, OSError) as error:
            postponed.add(worktree_id)
            _log.warning("The worktree %s was not upgraded: %s", worktree_id, error)
    try:
        trees_by_project = _recorded_trees(store)
    except AgentShellError:
        return  # The command that follows meets the same error, and reports it.
    for project, trees_by_session in trees_by_project.items():
        try:
            _upgrade_project(store, project, trees_by_session, postponed)
        except (AgentShellError, OSError) as error:
            _log.warning("The records in %s were not upgraded: %s", project, error)
    try:
        old_comparisons.drop_uncovered_files(store)
    except AgentShellError:
        return  # It is tried again at the next start.
    with contextlib.suppress(OSError):
        (data / UPGRADED_MARK).touch()


def _upgrade_project(store: Store, root: str, trees_by_session: dict[str, list[str]], postponed: set[str]) -> None:
    """Move our refs and recorded trees out of one repository, except those of the worktrees that are `postponed`."""
    if git.root_of(root) != root:
        return
    upgrading.adopt_stray_refs(store.folder, root, postponed)
    for session, tree_ids in trees_by_session.items():
        if tree_ids:
            upgrading.adopt(root, object_store.of_checkout(store.folder, root), f"{session}-turns", tree_ids)


def _recorded_trees(store: Store) -> dict[str, dict[str, list[str]]]:
    """Return the trees that stored turns and comparisons name, by project and session.

    No ref held those of a session in the user's own files, so git may have pruned some.
    """
    found: dict[str, dict[str, list[str]]] = defaultdict(dict)
    if not store.path.exists():
        return found
    turns_query = "SELECT CAST(body AS BLOB) FROM events WHERE session = ? AND type = 'finished'"
    candidate_query = """SELECT CAST(json_extract(record, '$.candidates."' || ?2 || '"') AS BLOB) FROM comparisons
        WHERE id = ?1 AND json_valid(record)"""
    with store.transaction() as db:
        for session, project, comparison in db.execute("SELECT id, project, comparison FROM sessions").fetchall():
            rows = db.execute(turns_query, (session,)).fetchall()
            rows += db.execute(candidate_query, (comparison, session)).fetchall()
            texts = [body.decode(errors="replace") for (body,) in rows if body]
            found[project][session] = [tree for text in texts for tree in _TREE_IN_JSON.findall(text)]
    return found
