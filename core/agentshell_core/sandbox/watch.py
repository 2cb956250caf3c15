"""This module watches the settings that no mount can protect.

Those are the ones that do not exist yet, and symlinks, which could be replaced.
"""

import contextlib
import os

from .confinement import Confinement

SET_ASIDE = ".from-sandbox"


class SettingsWatch:
    """A watch notes how some paths are, and later puts them back that way."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._watched: dict[str, str | None] = {}  # Each path is mapped to its link's target, or to None if absent.

    def add(self, path: str) -> None:
        """Watch a path, if it is a link or absent and the sandbox lets its folder be written."""
        is_link_or_absent = os.path.islink(path) or not os.path.lexists(path)
        if is_link_or_absent and self._can_be_replaced(path):
            self._watched[path] = _link_target(path)

    def put_right(self) -> list[str]:
        """Rename whatever has appeared at a watched path, and put each link back. Return the new names."""
        new_names = []
        for path, target in self._watched.items():
            is_same_link = target and _link_target(path) == target
            if is_same_link or not self._can_be_replaced(path):
                continue
            with contextlib.suppress(OSError):
                is_empty_folder = os.path.isdir(path) and not os.path.islink(path) and not os.listdir(path)
                is_harmless = is_empty_folder and not target
                if os.path.lexists(path) and not is_harmless:
                    new_names.append(_set_aside(path))
                if target:
                    os.symlink(target, path)
        return new_names

    def end(self) -> None:
        """Put the paths right for the last time."""
        self.put_right()
        self._watched = {}

    def _can_be_replaced(self, path: str) -> bool:
        folder = os.path.realpath(os.path.dirname(path))
        return self._confinement.treatment_of(folder) == "writable"


def _link_target(path: str) -> str | None:
    if os.path.islink(path):
        return os.readlink(path)
    return None


def _set_aside(path: str) -> str:
    new_name = path + SET_ASIDE
    if os.path.lexists(new_name):
        new_name += f"-{os.urandom(3).hex()}"
    os.rename(path, new_name)
    return new_name
