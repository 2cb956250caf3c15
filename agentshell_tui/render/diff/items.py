"""What one file of a diff shows, in order, before any of it is wrapped or coloured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from agentshell_core.model.diffs import Change, DiffLine, FileDiff, Gap, changes_in, parse
from agentshell_core.model.feedback import Comment
from agentshell_core.model.text import some

from ..rows import Span

_MODES = {"100644": "a plain file", "100755": "an executable file", "120000": "a link", "160000": "a submodule"}


class Heading(NamedTuple):
    """A heading is the first item of a file, and names it."""

    is_folded: bool


class Remark(NamedTuple):
    """A remark is a sentence about the file, or about one change in it."""

    text: str
    change: Change | None = None  # The one that it is about.


class CodeLine(NamedTuple):
    """This is one line of code, or two side by side. `offset` is its place within its side of the `change`."""

    old: DiffLine | None
    new: DiffLine | None
    change: Change | None = None
    offset: int = 0

    @property
    def opens_hunk(self) -> bool:
        return self.change is not None and self.offset == 0 and (self.old is not None or not self.change.removed)


Item = Heading | Remark | Gap | CodeLine | Comment


class OtherCandidatesFile(NamedTuple):
    """This is what another candidate did to the same file."""

    name: Span
    short_name: Span
    file: FileDiff


@dataclass
class Context:
    """This holds the new file's lines, and which of those outside the diff the user has unfolded."""

    lines: list[str]
    unfolded: set[int] = field(default_factory=set)


def line_ending_is_crlf(file: FileDiff) -> bool:
    """Tell whether every line of the diff ends in CRLF, which is then said once. Otherwise each CR is shown."""
    code_lines = file.body.count("\n") - file.body.count("\n@@") - 2 * file.body.count("\n\\") - 1
    return 0 < code_lines == file.body.count("\r\n")


def file_items(
    file: FileDiff, others: Sequence[OtherCandidatesFile], context: Context | None, *, side_by_side: bool
) -> Iterator[Item]:
    """Yield the items of a file, without its heading and its comments."""
    yield from map(Remark, _facts(file))
    rivals = [each for each in others if each.file.old_blob == file.old_blob and each.file.identity != file.identity]
    made_by = [(each.name[0], {change.identity for change in changes_in(each.file)}) for each in rivals]
    for piece in parse(file.body):
        if isinstance(piece, DiffLine):
            yield CodeLine(piece, piece)
        elif isinstance(piece, Gap):
            yield from _gap_items(piece, context)
        else:
            names = [name for name, changes in made_by if piece.identity in changes]
            if names:
                yield Remark(f"= {some(names)} made this change too", piece)
            yield from _change_items(piece, side_by_side)


def _facts(file: FileDiff) -> Iterator[str]:
    """Yield what there is to say of a file's name, mode and content, beyond its changed lines."""
    if file.old_path and file.old_blob == file.new_blob:
        yield f"Renamed from {file.old_path}, with the same content"
    elif file.old_path:
        yield f"Renamed from {file.old_path}"

    old_mode = _MODES.get(file.old_mode or "", file.old_mode)
    new_mode = _MODES.get(file.new_mode or "", file.new_mode)
    is_plain = (new_mode or old_mode) == _MODES["100644"]
    stays_executable = old_mode == new_mode == _MODES["100755"]
    if old_mode and new_mode and old_mode != new_mode:
        yield f"It was {old_mode}, and is now {new_mode}"
    elif not is_plain and not stays_executable:
        if new_mode:
            yield f"It is {new_mode}"
        else:
            yield f"It was {old_mode}"

    if file.content == "binary":
        yield "Binary content, which is not shown"
    elif file.content == "too large":
        yield "Its diff is too large to show here. agentshell diff prints it"
    elif not file.body and file.old_blob != file.new_blob:
        if file.old_blob and file.new_blob:
            yield "Only whitespace has changed"
        else:
            yield "It is empty"
    elif line_ending_is_crlf(file):
        yield "Its lines end in CRLF"


def _change_items(change: Change, side_by_side: bool) -> Iterator[CodeLine]:
    if side_by_side:
        for index, (old, new) in enumerate(zip_longest(change.removed, change.added)):
            yield CodeLine(old, new, change, index)
    else:
        yield from (CodeLine(line, None, change, index) for index, line in enumerate(change.removed))
        yield from (CodeLine(None, line, change, index) for index, line in enumerate(change.added))


def _gap_items(gap: Gap, context: Context | None) -> Iterator[Gap | CodeLine]:
    """Yield the lines of a gap that the user has unfolded, and smaller gaps for the rest."""
    if context is None:
        yield gap
        return
    end = len(context.lines) + 1
    if gap.length is not None:
        end = gap.first_new + gap.length
    shift = gap.first_old - gap.first_new
    for is_unfolded, run in groupby(range(gap.first_new, end), context.unfolded.__contains__):
        numbers = list(run)
        if is_unfolded:
            lines = (DiffLine(number + shift, number, context.lines[number - 1]) for number in numbers)
            yield from (CodeLine(line, line) for line in lines)
        else:
            heading = ""
            if numbers[-1] == end - 1:
                heading = gap.heading
            yield Gap(numbers[0] + shift, numbers[0], len(numbers), heading)


def with_comments(items: list[Item], file: FileDiff, comments: Sequence[Comment]) -> list[Item]:
    """Return the items with each comment below the one that it is about."""
    if not comments:
        return items
    below: dict[int, list[Comment]] = {}
    for comment in comments:
        below.setdefault(_item_above(comment, items, file), []).append(comment)
    merged: list[Item] = []
    for at, item in enumerate(items):
        merged.append(item)
        merged += below.get(at, ())
    return merged


def _item_above(comment: Comment, items: list[Item], file: FileDiff) -> int:
    """Find a comment's last line, or the gap that hides it. One from another version of the file goes to the top."""
    blob = file.new_blob if comment.side == "new" else file.old_blob
    if comment.first and comment.blob == blob:
        for at, item in enumerate(items):
            if holds(item, comment.side, comment.last or comment.first):
                return at
    return 0


def holds(item: Item, side: str, number: int) -> bool:
    """Tell whether an item shows or hides the line with this number, on the `old` or the `new` side."""
    if isinstance(item, Gap):
        first = item.first_new if side == "new" else item.first_old
        return first <= number and (item.length is None or number < first + item.length)
    if not isinstance(item, CodeLine):
        return False
    if side == "new":
        return item.new is not None and item.new.new == number
    return item.old is not None and item.old.old == number
