"""What a sandbox lets through, whichever system builds it."""

import os
from dataclasses import dataclass, field
from typing import Literal

# writable   As outside.
# private    An empty folder of its own, which is gone afterwards.
# read-only  Like all that is not listed. It is needed within a place of another kind.
# hidden     A file cannot be opened, and a folder is empty.
Treatment = Literal["writable", "private", "read-only", "hidden"]
_STRICTEST_LAST: tuple[Treatment, ...] = ("writable", "private", "read-only", "hidden")


@dataclass
class Confinement:
    """A deeper path overrules the folders above it."""

    places: dict[str, Treatment] = field(default_factory=dict)
    stand_ins: dict[str, str] = field(default_factory=dict)  # Files that show, read-only, another's content.
    append_only: list[str] = field(default_factory=list)  # Folders that only take new files. Seatbelt alone has these.
    has_network: bool = True
    variables: dict[str, str] = field(default_factory=dict)

    def add(self, treatment: Treatment, *paths: str | os.PathLike[str]) -> None:
        """Of those that exist. For one path, the strictest treatment stands."""
        for path in (os.path.realpath(each) for each in paths if os.path.exists(each)):
            self.places[path] = max(treatment, self.places.get(path, treatment), key=_STRICTEST_LAST.index)

    def treatment_of(self, path: str) -> Treatment:
        while path not in self.places and path != "/":
            path = os.path.dirname(path)
        return self.places.get(path, "read-only")

    def outermost_first(self) -> list[tuple[str, Treatment]]:
        """Without those that change nothing, and with the folders that must not be renamed.

        Renaming a folder above a protected path would free that path for a new file.
        """
        needed = {
            path: treatment
            for path, treatment in self.places.items()
            if treatment == "private" or treatment != self.treatment_of(os.path.dirname(path))
        }
        for path in [*needed, *self.stand_ins]:
            while (path := os.path.dirname(path)) != "/" and self.treatment_of(path) == "writable":
                needed[path] = "writable"
        return sorted(needed.items(), key=lambda place: place[0].split("/"))
