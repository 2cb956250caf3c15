"""The change that is wanted of one file, with the versions that were applied to it before."""

from collections.abc import Callable
from typing import NamedTuple

from ..git.trees import TreeEntry


class Version(NamedTuple):
    """A version of a file that a candidate has brought before. None stands for no file."""

    entry: TreeEntry | None
    is_replaced_whole: bool  # Otherwise only some hunks are applied now, and its other hunks stay.
    is_latest: bool  # Nothing was applied to the file after it, and it was not undone.


class WantedChange(NamedTuple):
    """Says what is wanted of one file, and which versions were applied to it before, newest first."""

    base: TreeEntry | None
    wanted: TreeEntry | None
    earlier: list[Version]

    def entries(self) -> list[TreeEntry]:
        every = (self.base, self.wanted, *(version.entry for version in self.earlier))
        return [entry for entry in every if entry]

    def converted(self, convert: Callable[[TreeEntry | None], TreeEntry | None]) -> "WantedChange":
        earlier = [version._replace(entry=convert(version.entry)) for version in self.earlier]
        return WantedChange(convert(self.base), convert(self.wanted), earlier)
