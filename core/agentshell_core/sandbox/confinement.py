"""This module describes what a sandbox lets through, whichever system builds it."""

import os
from typing import Literal

from msgspec import Struct

# writable   The path can be used as outside the sandbox.
# private    The path is an empty folder of the sandbox's own, which is gone afterwards. Only bubblewrap has these.
# read-only  This is the default. It has to be listed only within a place of another kind.
# hidden     A file cannot be opened, and neither can anything in a folder.
Treatment = Literal["writable", "private", "read-only", "hidden"]
_STRICTEST_LAST: tuple[Treatment, ...] = ("writable", "private", "read-only", "hidden")


def is_within(path: str, folder: str) -> bool:
    """Say whether an absolute path is the folder, or lies below it. No symlink is followed."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Confinement(Struct):
    """A confinement says how each path is treated. A deeper path overrules the folders above it."""

    places: dict[str, Treatment] = {}
    # Each of these files shows, read-only, the content of the file that it is mapped to. Only bubblewrap can do that.
    stand_ins: dict[str, str] = {}
    # The Unix sockets at or under these paths can be reached. Bubblewrap goes by `places` instead.
    sockets: list[str] = []
    has_network: bool = True
    has_keychain: bool = False  # On macOS, an agent's CLI keeps its sign-in there.
    variables: dict[str, str] = {}
    withheld_variables: list[str] = []

    def add(self, treatment: Treatment, *paths: str | os.PathLike[str]) -> None:
        """Give a treatment to those of the paths that exist. A path that already has a stricter one keeps that."""
        for path in paths:
            if not os.path.exists(path):
                continue
            real_path = os.path.realpath(path)
            earlier = self.places.get(real_path, treatment)
            self.places[real_path] = max(treatment, earlier, key=_STRICTEST_LAST.index)

    def treatment_of(self, path: str) -> Treatment:
        """Return the treatment of an absolute path, which is that of the nearest listed place at or above it."""
        while path not in self.places and path != "/":
            path = os.path.dirname(path)
        return self.places.get(path, "read-only")

    def outermost_first(self) -> list[tuple[str, Treatment]]:
        """List the places to mount, with each folder before what it holds. Those that change nothing are left out."""
        needed: dict[str, Treatment] = {}
        for path, treatment in self.places.items():
            if treatment == "private" or treatment != self.treatment_of(os.path.dirname(path)):
                needed[path] = treatment

        # Renaming a folder above a protected path would free that path for a new file. A mount cannot be renamed.
        for path in [*needed, *self.stand_ins]:
            folder = os.path.dirname(path)
            while folder != "/" and self.treatment_of(folder) == "writable":
                needed[folder] = "writable"
                folder = os.path.dirname(folder)
        return sorted(needed.items(), key=lambda place: place[0].split("/"))
