"""This module watches the settings that a sandbox cannot protect, so that the user hears of a change.

No mount can protect a path that does not exist yet, or a symlink, and Landlock protects nothing within a writable
folder. A change may just as well be the user's own, so nothing is ever moved or put back.
"""

import os
import re
import stat
from pathlib import Path

_MAX_ENTRIES = 2000  # A folder of plugins can hold very many files.
_RUNNING_MARK = re.compile(r"inuse\.\d+\.(lock|hold)")  # Copilot keeps these beside its program while it runs.
_EMPTY_SETTINGS = b"{}"  # Qwen Code writes such a file among its extensions when it first starts.


class SettingsWatch:
    """A watch notes how some paths are, and later says which of them have changed."""

    def __init__(self) -> None:
        self._states: dict[str, list[object]] = {}

    def add(self, path: str) -> None:
        self._states[path] = _state_of(path)

    def take_changes(self) -> list[str]:
        """Return the paths that have changed since they were added, or since the last call."""
        changed = []
        for path, earlier in self._states.items():
            self._states[path] = _state_of(path)
            if self._states[path] != earlier:
                changed.append(path)
        return changed


def _state_of(top: str) -> list[object]:
    """Describe the files and links at or below a path. An empty folder is as good as none."""
    state: list[object] = []
    waiting = [top]
    while waiting and len(state) < _MAX_ENTRIES:
        path = waiting.pop()
        try:
            status = os.lstat(path)
            if stat.S_ISDIR(status.st_mode):
                waiting += [os.path.join(path, name) for name in sorted(os.listdir(path))]
            elif not _is_without_effect(path, status):
                state.append((path, status.st_ino, status.st_ctime_ns))
        except OSError:
            continue
    return state


def _is_without_effect(path: str, status: os.stat_result) -> bool:
    """Say whether a file is one that a CLI writes by itself, and that cannot start anything."""
    if not stat.S_ISREG(status.st_mode):
        return False
    if _RUNNING_MARK.fullmatch(os.path.basename(path)):
        return True
    is_small_json = path.endswith(".json") and status.st_size == len(_EMPTY_SETTINGS)
    return is_small_json and Path(path).read_bytes() == _EMPTY_SETTINGS
