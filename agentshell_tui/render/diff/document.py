"""A whole diff as rows that can be walked from anywhere. A file is parsed when it is first reached."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from agentshell_core.model.diffs import FileDiff, Gap
from agentshell_core.model.feedback import Comment

from ..rows import Row, Span
from .items import CodeLine, Context, Heading, Item, OtherCandidatesFile, file_items, holds, with_comments
from .painting import Painter

_LINES_UNFOLDED = 20  # At each end of a gap.
_ROWS_KEPT = 2000


class Place(NamedTuple):
    """A place names a row by its file, and by the item of that file."""

    file: int = 0
    item: int = 0
    row: int = 0


class Bookmark(NamedTuple):
    """A bookmark is a place that still means something in another layout, or in another version of the diff."""

    path: str
    line: int | None
    item: Item | None = None  # It is preferred to the line, which cannot name a removed line or a comment.


class DiffDocument:
    """This lays out the files of a diff on demand. `starts_folded` says which files the user need not see."""

    def __init__(self, files: Sequence[FileDiff], starts_folded: Callable[[FileDiff], bool]) -> None:
        self.files = files
        self._starts_folded = starts_folded
        self.others: dict[str, list[OtherCandidatesFile]] = {}  # By path.
        self.lexed: dict[str | None, list[list[Span]]] = {}  # By blob.
        self._comments: dict[int, list[Comment]] = {}  # By file.
        self._width = 80
        self._side_by_side = False
        self._folded: dict[int, bool] = {}
        self._contexts: dict[int, Context] = {}
        self._laid_out: dict[int, tuple[list[Item], Painter]] = {}
        self._rows: dict[tuple[int, int], list[Row]] = {}

    # What it shows.

    def _forget(self, *files: int) -> None:
        for file in files:
            self._laid_out.pop(file, None)
        self._rows = {key: rows for key, rows in self._rows.items() if key[0] in self._laid_out}

    def set_layout(self, width: int, side_by_side: bool) -> None:
        if (width, side_by_side) == (self._width, self._side_by_side):
            return
        if side_by_side != self._side_by_side:
            self._laid_out.clear()
        self._width = width
        self._side_by_side = side_by_side
        self._rows = {}

    def set_others(self, others: dict[str, list[OtherCandidatesFile]]) -> None:
        self.others = others
        self._forget(*self._laid_out)

    def set_comments(self, comments: Sequence[Comment]) -> None:
        """Show these comments. Those on no file of this diff stand below the first heading."""
        numbers = {file.path: number for number, file in enumerate(self.files)}
        by_file = dict[int, list[Comment]]()
        for comment in comments:
            by_file.setdefault(numbers.get(comment.path or "", 0), []).append(comment)
        changed = [key for key in {*by_file, *self._comments} if by_file.get(key) != self._comments.get(key)]
        self._comments = by_file
        if changed:
            self._forget(*changed)

    def set_lexed(self, file: int, blob: str, lines: list[list[Span]]) -> None:
        self.lexed[blob] = lines
        self._forget(file)

    def comment_count(self, file: int) -> int:
        return len(self._comments.get(file, ()))

    def is_folded(self, file: int) -> bool:
        if file not in self._folded:
            self._folded[file] = file not in self._comments and self._starts_folded(self.files[file])
        return self._folded[file]

    def fold(self, file: int, folded: bool) -> None:
        self._folded[file] = folded
        self._forget(file)

    def has_context(self, file: int) -> bool:
        return file in self._contexts

    def set_context(self, file: int, text: str) -> None:
        self._contexts[file] = Context(text.removesuffix("\n").split("\n"))

    def unfold(self, file: int, gap: Gap) -> None:
        """Show the lines of a gap that are next to the changes which it lies between."""
        context = self._contexts[file]
        hidden = range(gap.first_new, len(context.lines) + 1)[: gap.length]
        if len(hidden) <= 2 * _LINES_UNFOLDED:
            context.unfolded.update(hidden)
        else:
            if gap.first_new > 1:
                context.unfolded.update(hidden[:_LINES_UNFOLDED])
            if hidden.stop <= len(context.lines):
                context.unfolded.update(hidden[-_LINES_UNFOLDED:])
        self._forget(file)

    # Walking it.

    def _layout_of(self, number: int) -> tuple[list[Item], Painter]:
        if number not in self._laid_out:
            file = self.files[number]
            others = self.others.get(file.path, [])
            items: list[Item] = [Heading(self.is_folded(number))]
            if not self.is_folded(number):
                items += file_items(file, others, self._contexts.get(number), side_by_side=self._side_by_side)
            items = with_comments(items, file, self._comments.get(number, []))
            self._laid_out[number] = items, Painter(file, items, others, self.lexed)
        return self._laid_out[number]

    def items(self, file: int) -> list[Item]:
        return self._layout_of(file)[0]

    def item_at(self, place: Place) -> Item:
        return self.items(place.file)[place.item]

    def _rows_of(self, file: int, item: int) -> list[Row]:
        if (file, item) not in self._rows:
            if len(self._rows) > _ROWS_KEPT:
                oldest = next(iter(self._rows))
                del self._rows[oldest]
            items, painter = self._layout_of(file)
            self._rows[file, item] = painter.rows(items[item], self._width, side_by_side=self._side_by_side)
        return self._rows[file, item]

    def nearest(self, place: Place) -> Place:
        """Return the nearest place that exists."""
        file = min(place.file, len(self.files) - 1)
        item = min(place.item, len(self.items(file)) - 1)
        return Place(file, item, min(place.row, len(self._rows_of(file, item)) - 1))

    def walk_items(self, start: Place, step: int, files: Callable[[int], bool] = lambda _: True) -> Iterator[Place]:
        """Yield the place of each item from the one at `start`, through those files that are wanted."""
        end_of_files = len(self.files) if step > 0 else -1
        for file in filter(files, range(start.file, end_of_files, step)):
            count = len(self.items(file))
            if step > 0:
                first = 0
                end = count
            else:
                first = count - 1
                end = -1
            if file == start.file:
                first = start.item
            for item in range(first, end, step):
                yield Place(file, item)

    def walk(self, start: Place, step: int = 1) -> Iterator[tuple[Place, Row]]:
        """Yield each row with its place, from `start` on, forwards or backwards."""
        for file, item, _ in self.walk_items(start, step):
            rows = self._rows_of(file, item)
            if step > 0:
                first = 0
                end = len(rows)
            else:
                first = len(rows) - 1
                end = -1
            if file == start.file and item == start.item:
                first = start.row
            for row in range(first, end, step):
                yield Place(file, item, row), rows[row]

    def next_stop(self, start: Place, step: int) -> Place | None:
        """Return the start of the next hunk, or the next comment."""
        for place in self.walk_items(start, step):
            item = self.item_at(place)
            if place[:2] != start[:2] and (
                isinstance(item, Comment) or (isinstance(item, CodeLine) and item.opens_hunk)
            ):
                return place
        return None

    def find(self, text: str, start: Place, step: int) -> Place | None:
        """Find the text in any letter case, round the ends. A folded file is unfolded if it holds the text."""
        wanted = text.lower()

        def may_hold_it(number: int) -> bool:
            file = self.files[number]
            is_in_code = wanted in file.body.lower()
            if is_in_code and self.is_folded(number):
                self.fold(number, False)
            return is_in_code or wanted in file.path.lower() or number in self._contexts or number in self._comments

        if step > 0:
            edge = Place()
        else:
            last = len(self.files) - 1
            edge = Place(last, len(self.items(last)) - 1)
        for origin in (start, edge):
            for place in self.walk_items(origin, step, may_hold_it):
                if (origin is edge or place[:2] != start[:2]) and wanted in self._words_at(place).lower():
                    return place
        return None

    def _words_at(self, place: Place) -> str:
        item = self.item_at(place)
        match item:
            case Heading():
                return self.files[place.file].path
            case CodeLine():
                return "\n".join(line.text for line in (item.old, item.new) if line)
            case Comment():
                return item.text
        return ""

    def line_near(self, place: Place) -> int | None:
        """Return a place's line in the new file: the line itself, or where a removed one was."""
        for item in reversed(self.items(place.file)[: place.item + 1]):
            if isinstance(item, Gap):
                return item.first_new
            if isinstance(item, CodeLine):
                if item.new:
                    return item.new.new
                if item.change:
                    return item.change.hunk.new_start + 1
                return None
        return None

    def bookmark(self, place: Place) -> Bookmark:
        return Bookmark(self.files[place.file].path, self.line_near(place), self.item_at(place))

    def place_of(self, mark: Bookmark) -> Place:
        file = next((number for number, each in enumerate(self.files) if each.path == mark.path), None)
        if file is None:
            return Place()
        items = self.items(file)
        if mark.item is not None and mark.item in items:
            return Place(file, items.index(mark.item))
        if mark.line is None:
            return Place(file)
        for at, item in enumerate(items):
            if holds(item, "new", mark.line):
                return Place(file, at)
        return Place(file)
