"""The items of one file as rows. Signs and symbols carry every meaning, so that it reads without colour too."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from agentshell_core.model.diffs import FileDiff, Gap, Line
from agentshell_core.model.feedback import Comment
from agentshell_core.model.text import one_line, plural

from ..rows import Row, Span, clipped, printable, width_of, wrap
from .colours import Syntax, changed_words, displayable, marked
from .items import Code, Heading, Item, OtherVersion, Remark, line_ending_is_crlf

_MAX_LINE = 5000
_STATUS_WORDS = {"added": "new", "deleted": "deleted", "renamed": "renamed"}


def counts(file: FileDiff) -> list[Span]:
    if file.content == "binary":
        return [(" binary", "muted")]
    return [(f" +{file.added}" * bool(file.added), "success"), (f" -{file.removed}" * bool(file.removed), "error")]


class Painter:
    """`lexed` has the exact colours of those blobs that have been read whole."""

    def __init__(
        self,
        file: FileDiff,
        items: Sequence[Item],
        others: Sequence[OtherVersion],
        lexed: Mapping[str | None, Sequence[list[Span]]],
    ) -> None:
        self._file, self._others = file, others
        codes = [item for item in items if isinstance(item, Code)]
        self._hides_cr = bool(codes) and line_ending_is_crlf(file)
        old = {code.old.old: self._text(code.old) for code in codes if code.old and code.old.old}
        new = {code.new.new: self._text(code.new) for code in codes if code.new and code.new.new}
        self._old_syntax = Syntax(file.old_path or file.path, old, lexed.get(file.old_blob, ()))
        self._new_syntax = Syntax(file.path, new, lexed.get(file.new_blob, ()))
        self._digits = max(2, len(str(max(*old, *new, 0, 0))))

    def _text(self, line: Line) -> str:
        return (line.text.removesuffix("\r") if self._hides_cr else line.text)[:_MAX_LINE]

    def rows(self, item: Item, width: int, *, side_by_side: bool) -> list[Row]:
        indent = ((" " * (self._digits + 1 if side_by_side else 2 * self._digits + 2), ""),)
        match item:
            case Heading():
                return [self._heading(item, width)]
            case Remark():
                return wrap([(one_line(item.text, 1000), "primary" if item.change else "muted italic")], width, indent)
            case Gap():
                hidden = "the rest of the file" if item.length is None else plural(item.length, "unchanged line")
                return [
                    clipped([(f"⋯ {hidden}", "muted"), (f"  {one_line(item.heading)}", "muted italic")], width, indent)
                ]
            case Comment():
                return self._comment(item, width, indent)
        has_two_sides = side_by_side and self._file.status not in ("added", "deleted")
        return self._two_sides(item, width) if has_two_sides else self._unified(item, width)

    def _heading(self, heading: Heading, width: int) -> Row:
        file, facts = self._file, list[Span]()
        if word := _STATUS_WORDS.get(file.status):
            facts.append((f" {word}", "warning"))
        facts += [*counts(file), (" generated" * file.is_generated, "muted")]
        same = [each.name for each in self._others if each.file.identity == file.identity]
        other = [each.name for each in self._others if each.file.identity != file.identity]
        kin: list[Span] = []
        for words, names in (("the same in", same), ("also changed by", other)):
            kin += [(f"  {words}", "muted"), *((f" {name}", style) for name, style in names)] if names else []
        path, room = one_line(file.path, 1000), max(12, width - 2 - width_of(facts))
        path = path if len(path) <= room else f"…{path[1 - room :]}"
        spans = [("▸ " if heading.is_folded else "▾ ", "muted"), (path, "bold"), *facts, *kin]
        return clipped(spans, width)._replace(fill="block")

    def _comment(self, comment: Comment, width: int, indent: tuple[Span, ...]) -> list[Row]:
        file, style = self._file, "error" if comment.severity in ("critical", "high") else "warning"
        is_outdated = comment.blob not in (None, file.old_blob, file.new_blob) and comment.path == file.path
        place = comment.lines if comment.path == file.path else comment.place
        facts = ", ".join(filter(None, [comment.severity, place, "on an earlier version" * is_outdated]))
        margin = (*indent, ("┃ ", style))
        title = [(one_line(comment.reviewer or "You"), f"{style} bold"), (f"  {one_line(facts, 300)}", "muted")]
        lines = [title, *([(line, "")] for line in printable(comment.text).split("\n"))]
        return [row for line in lines for row in wrap(line, width, margin, fill="block")]

    def _number(self, number: int | None) -> str:
        return f"{number or '':>{self._digits}} "

    def _unified(self, code: Code, width: int) -> list[Row]:
        line = code.new or code.old
        assert line
        return self._line(code, line, self._number(line.old) + self._number(line.new), width)

    def _two_sides(self, code: Code, width: int) -> list[Row]:
        half = (width - 1) // 2
        left = self._line(code, code.old, self._number(code.old.old), half) if code.old else []
        right = self._line(code, code.new, self._number(code.new.new), half) if code.new else []
        return [
            Row((*_filled(one, half), ("│", "muted"), *_filled(other, width - 1 - half)))
            for one, other in zip_longest(left, right, fillvalue=Row())
        ]

    def _line(self, code: Code, line: Line, numbers: str, width: int) -> list[Row]:
        spans = self._new_syntax.spans(line.new) if line.new else self._old_syntax.spans(line.old or 0)
        sign, fill = (" ", ""), ""
        if code.change:
            sign, fill = (("+", "success bold"), "added") if line.new else (("-", "error bold"), "removed")
            opposite = code.change.removed if line.new else code.change.added
            if code.offset < len(opposite):
                texts = (displayable(self._text(each)) for each in (line, opposite[code.offset]))
                spans = marked(spans, changed_words(*texts), f"{fill}-word")
        if len(line.text) > _MAX_LINE:
            spans = [*spans, (f" … {len(line.text) - _MAX_LINE:,} more characters", "warning italic")]
        if line.lacks_newline:
            spans = [*spans, (" ⊘ no newline at the end", "warning italic")]
        first, *more = wrap(spans, width, ((numbers, "muted"), (f"{sign[0]} ", f"{sign[1]} {fill}")), fill=fill)
        return [first, *(row._replace(margin=((" " * len(numbers), ""), ("↪ ", f"muted {fill}"))) for row in more)]


def _filled(row: Row, width: int) -> list[Span]:
    padding = " " * (width - width_of(row.margin) - width_of(row.spans))
    return [*row.margin, *((text, f"{row.fill} {style}") for text, style in (*row.spans, (padding, "")))]
