"""What one file of a diff shows, in order, before any of it is wrapped or coloured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, zip_longest
from typing import NamedTuple

from agentshell_core.model.diffs import Change, FileDiff, Gap, Line, changes_in, parse
from agentshell_core.model.feedback import Comment
from agentshell_core.model.text import some

from ..rows import Span

_MODES = {"100644": "a plain file", "100755": "an executable file", "120000": "a link", "160000": "a submodule"}


class Heading(NamedTuple):
    is_folded: bool


class Remark(NamedTuple):
    text: str
    change: Change | None = None  # The one that it is about.


class Code(NamedTuple):
    """One line, or two side by side. `offset` is its place within its side of the `change`."""

    old: Line | None
    new: Line | None
    change: Change | None = None
    offset: int = 0

    @property
    def opens_hunk(self) -> bool:
        return self.change is not None and self.offset == 0 and (self.old is not None or not self.change.removed)


Item = Heading | Remark | Gap | Code | Comment


class OtherVersion(NamedTuple):
    """What another candidate did to the same file."""

    name: Span
    file: FileDiff


@dataclass
class Context:
    """The new file's lines, and which of those outside the diff the user has unfolded."""

    lines: list[str]
    unfolded: set[int] = field(default_factory=set)


def line_ending_is_crlf(file: FileDiff) -> bool:
    """In every line that the diff shows, so that it is said once. Otherwise each CR is shown."""
    code_lines = file.body.count("\n") - file.body.count("\n@@") - 2 * file.body.count("\n\\") - 1
    return 0 < code_lines == file.body.count("\r\n")


def file_items(
    file: FileDiff, others: Sequence[OtherVersion], context: Context | None, *, side_by_side: bool
) -> Iterator[Item]:
    """Without its heading and its comments."""
    yield from map(Remark, _facts(file))
    rivals = [each for each in others if each.file.old_blob == file.old_blob and each.file.identity != file.identity]
    made_by = [(each.name[0], {change.identity for change in changes_in(each.file)}) for each in rivals]
    for piece in parse(file.body):
        if isinstance(piece, Line):
            yield Code(piece, piece)
        elif isinstance(piece, Gap):
            yield from _gap_items(piece, context)
        else:
            if names := [name for name, changes in made_by if piece.identity in changes]:
                yield Remark(f"= {some(names)} made this change too", piece)
            yield from _change_items(piece, side_by_side)


def _facts(file: FileDiff) -> Iterator[str]:
    old_mode, new_mode = (_MODES.get(mode or "", mode) for mode in (file.old_mode, file.new_mode))
    if file.old_path:
        yield f"Renamed from {file.old_path}" + (", with the same content" if file.old_blob == file.new_blob else "")
    if old_mode and new_mode and old_mode != new_mode:
        yield f"It was {old_mode}, and is now {new_mode}"
    elif (new_mode or old_mode) != _MODES["100644"] and not (old_mode == new_mode == _MODES["100755"]):
        yield f"It is {new_mode}" if new_mode else f"It was {old_mode}"
    if file.content == "binary":
        yield "Binary content, which is not shown"
    elif file.content == "too large":
        yield "Its diff is too large to show here. agentshell diff prints it"
    elif not file.body and file.old_blob != file.new_blob:
        yield "Only whitespace has changed" if file.old_blob and file.new_blob else "It is empty"
    elif line_ending_is_crlf(file):
        yield "Its lines end in CRLF"


def _change_items(change: Change, side_by_side: bool) -> Iterator[Code]:
    if side_by_side:
        for index, (old, new) in enumerate(zip_longest(change.removed, change.added)):
            yield Code(old, new, change, index)
    else:
        yield from (Code(line, None, change, index) for index, line in enumerate(change.removed))
        yield from (Code(None, line, change, index) for index, line in enumerate(change.added))


def _gap_items(gap: Gap, context: Context | None) -> Iterator[Gap | Code]:
    if context is None:
        yield gap
        return
    end = len(context.lines) + 1 if gap.length is None else gap.first_new + gap.length
    shift = gap.first_old - gap.first_new
    for is_unfolded, run in groupby(range(gap.first_new, end), context.unfolded.__contains__):
        numbers = list(run)
        if is_unfolded:
            lines = (Line(number + shift, number, context.lines[number - 1]) for number in numbers)
            yield from (Code(line, line) for line in lines)
        else:
            yield Gap(numbers[0] + shift, numbers[0], len(numbers), gap.heading if numbers[-1] == end - 1 else "")


def with_comments(items: list[Item], file: FileDiff, comments: Sequence[Comment]) -> list[Item]:
    """Each below its last line, or the gap that hides that. One from another version of the file goes to the top."""
    below: dict[int, list[Comment]] = {}
    for comment in comments:
        is_current = comment.first and comment.blob == (file.new_blob if comment.side == "new" else file.old_blob)
        places = (at for at, item in enumerate(items) if holds(item, comment.side, comment.last or comment.first or 0))
        below.setdefault(next(places, 0) if is_current else 0, []).append(comment)
    return [each for at, item in enumerate(items) for each in (item, *below.get(at, ()))] if below else items


def holds(item: Item, side: str, number: int) -> bool:
    if isinstance(item, Gap):
        first = item.first_new if side == "new" else item.first_old
        return first <= number and (item.length is None or number < first + item.length)
    if isinstance(item, Code):
        return number == (item.new and item.new.new if side == "new" else item.old and item.old.old)
    return False
