"""A painted row that is freed as soon as nobody holds it."""

from collections.abc import Iterable, Sequence

from textual.strip import Strip


class LeanStrip(Strip):
    """Textual's strip puts itself into its own cache when it is painted, so only the garbage collector can free it.

    That runs seldom here, and streaming text would leave thousands of them behind.
    """

    __slots__ = ()

    def divide(self, cuts: Iterable[int]) -> Sequence[Strip]:
        cuts = list(cuts)
        if cuts == [self.cell_length]:
            return [self]
        return super().divide(cuts)
