"""Settings that no mount can protect: those that do not exist yet, and symlinks, which could be replaced."""

import contextlib
import os

from .confinement import Confinement

SET_ASIDE = ".from-sandbox"


def _link_at(path: str) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None


class SettingsWatch:
    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._watched: dict[str, str | None] = {}  # Each with where it leads, if it is a link.

    def _can_be_replaced(self, path: str) -> bool:
        return self._confinement.treatment_of(os.path.realpath(os.path.dirname(path))) == "writable"

    def add(self, path: str) -> None:
        if (os.path.islink(path) or not os.path.lexists(path)) and self._can_be_replaced(path):
            self._watched[path] = _link_at(path)

    def put_right(self) -> list[str]:
        """What has appeared is renamed, and a link is put back. Returns the new names."""
        moved = []
        for path, link in self._watched.items():
            if (link and _link_at(path) == link) or not self._can_be_replaced(path):
                continue
            with contextlib.suppress(OSError):
                is_empty_folder = os.path.isdir(path) and not os.path.islink(path) and not os.listdir(path)
                if os.path.lexists(path) and (link or not is_empty_folder):
                    is_taken = os.path.lexists(path + SET_ASIDE)
                    os.rename(path, target := path + SET_ASIDE + f"-{os.urandom(3).hex()}" * is_taken)
                    moved.append(target)
                if link:
                    os.symlink(link, path)
        return moved

    def end(self) -> None:
        self.put_right()
        self._watched = {}
