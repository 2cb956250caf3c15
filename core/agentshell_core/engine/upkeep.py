"""This module decides what the engine does to the data folder unasked: upgrade it once, and tidy it after a task.

Both usually have nothing to do, so the code that does the work is loaded only when it may be needed.
"""

import time
from pathlib import Path

from ..store.store import Store
from ..system import places

UPGRADED_MARK = "upgraded"
_TIDIED_MARK = "tidied"
_SECONDS_BETWEEN_ROUNDS = 3600


def may_need_upgrade(store: Store) -> bool:
    """Say whether an earlier release may have left something in the user's repositories."""
    has_records = store.path.exists() or (store.folder / "worktrees").exists()
    return has_records and not (store.folder / UPGRADED_MARK).exists()


def upgrade(store: Store) -> None:
    """Move what an earlier release left in the user's repositories into our object store. It blocks."""
    from .upgrading import upgrade_everything  # See the module's docstring.

    upgrade_everything(store)


def tidy_if_due(store: Store) -> None:
    """Put away the worktrees that are finished or idle, and pack the object store. It blocks."""
    if _is_tidying_due(store.folder):
        from .cleaning import tidy  # See the module's docstring.

        tidy(store)


def _is_tidying_due(data: Path) -> bool:
    """Say whether a worktree is marked as finished, or an hour has passed. A yes for the hour starts the next one."""
    if any((folder / ".finished").exists() for folder in places.own_folders(data)):
        return True
    if not (data / "objects").exists():
        return False
    mark = data / _TIDIED_MARK
    try:
        if mark.exists() and time.time() - mark.stat().st_mtime < _SECONDS_BETWEEN_ROUNDS:
            return False
        mark.touch()
    except OSError:
        return False
    return True
