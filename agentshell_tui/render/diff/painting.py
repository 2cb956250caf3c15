"""The items of one file as rows. Signs and symbols carry every meaning, so that it reads without colour too."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from agentshell_core.model.diffs import DiffLine, FileDiff, Gap
from agentshell_core.model.feedback import Comment
from agentshell_core.model.text import one_line, plural

from ..rows import Row, Span, clipped, printable, width_of, wrap
from .colours import Syntax, changed_words, displayable, marked
from .items import CodeLine, Heading, Item, OtherCandidatesFile, Remark, line_ending_is_crlf

_MAX_LINE = 5000
_STATUS_WORDS = {"added": "new", "deleted": "deleted", "renamed": "renamed"}


def counts(file: FileDiff) -> list[Span]:
    """Return the spans that count a file's added and removed lines."""
    if file.content == "binary":
        return [(" binary", "muted")]
    spans: list[Span] = []
    if file.added:
        spans.append((f" +{file.added}", "success"))
    if file.removed:
        spans.append((f" -{file.removed}", "error"))
    return spans


class Painter:
    """A painter lays out the items of one file. `lexed` has the exact colours of the blobs that were read whole."""

    def __init__(
        self,
        file: FileDiff,
        items: Sequence[Item],
        others: Sequence[OtherCandidatesFile],
        lexed: Mapping[str | None, Sequence[list[Span]]],
    ) -> None:
        self._file = file
        self._others = others
        codes = [item for item in items if isinstance(item, CodeLine)]
        self._hides_cr = bool(codes) and line_ending_is_crlf(file)
        old = {code.old.old: self._text(code.old) for code in codes if code.old and code.old.old}
        new = {code.new.new: self._text(code.new) for code in codes if code.new and code.new.new}
        self._old_syntax = Syntax(file.old_path or file.path, old, lexed.get(file.old_blob, ()))
        self._new_syntax = Syntax(file.path, new, lexed.get(file.new_blob, ()))
        self._digits = max(2, len(str(max(*old, *new, 0, 0))))

    def _text(self, line: DiffLine) -> str:
        if self._hides_cr:
            return line.text.removesuffix("\r")[:_MAX_LINE]
        return line.text[:_MAX_LINE]

    def rows(self, item: Item, width: int, *, side_by_side: bool) -> list[Row]:
        """Lay out one item. What is not code is indented past the line numbers."""
        numbers_width = self._digits + 1
        if not side_by_side:
            numbers_width *= 2
        indent = ((" " * numbers_width, ""),)
        match item:
            case Heading():
                return [self._heading(item, width)]
            case Remark():
                style = "primary" if item.change else "muted italic"
                return wrap([(one_line(item.text, 1000), style)], width, indent)
            case Gap():
                hidden = "the rest of the file"
                if item.length is not None:
                    hidden = plural(item.length, "unchanged line")
                spans = [(f"⋯ {hidden}", "muted"), (f"  {one_line(item.heading)}", "muted italic")]
                return [clipped(spans, width, indent)]
            case Comment():
                return self._comment(item, width, indent)
        if side_by_side and self._file.status not in ("added", "deleted"):
            return self._two_sides(item, width)
        return self._unified(item, width)

    def _heading(self, heading: Heading, width: int) -> Row:
        file = self._file
        facts: list[Span] = []
        if file.status in _STATUS_WORDS:
            facts.append((f" {_STATUS_WORDS[file.status]}", "warning"))
        facts += counts(file)
        if file.is_generated:
            facts.append((" generated", "muted"))
        path = one_line(file.path, 1000)
        room = max(12, width - 2 - width_of(facts))
        if len(path) > room:
            path = f"…{path[1 - room :]}"
        fold_mark = "▸ " if heading.is_folded else "▾ "
        spans = [(fold_mark, "muted"), (path, "bold"), *facts]
        others = self._other_candidates(is_short=False)
        if width_of(spans) + width_of(others) > width:
            others = self._other_candidates(is_short=True)
        spans += others
        return clipped(spans, width)._replace(fill="block")

    def _other_candidates(self, *, is_short: bool) -> list[Span]:
        """Name the other candidates that changed this file, in the same way or in another."""
        same: list[Span] = []
        different: list[Span] = []
        for other in self._others:
            alike = same if other.file.identity == self._file.identity else different
            alike.append(other.short_name if is_short else other.name)
        spans: list[Span] = []
        for words, names in (("the same in", same), ("also changed by", different)):
            if names:
                spans.append((f"  {words}", "muted"))
                spans += [(f" {name}", style) for name, style in names]
        return spans

    def _comment(self, comment: Comment, width: int, indent: tuple[Span, ...]) -> list[Row]:
        file = self._file
        style = "warning"
        if comment.severity in ("critical", "high"):
            style = "error"
        facts: list[str | None] = [comment.severity]
        if comment.path == file.path:
            facts.append(comment.lines)
            if comment.blob not in (None, file.old_blob, file.new_blob):
                facts.append("on an earlier version")
        else:
            facts.append(comment.place)
        summary = one_line(", ".join(filter(None, facts)), 300)
        title = [(one_line(comment.reviewer or "You"), f"{style} bold"), (f"  {summary}", "muted")]
        margin = (*indent, ("┃ ", style))
        rows = wrap(title, width, margin, fill="block")
        for line in printable(comment.text).split("\n"):
            rows += wrap([(line, "")], width, margin, fill="block")
        return rows

    def _number(self, number: int | None) -> str:
        return f"{number or '':>{self._digits}} "

    def _unified(self, code: CodeLine, width: int) -> list[Row]:
        line = code.new or code.old
        assert line
        return self._line(code, line, self._number(line.old) + self._number(line.new), width)

    def _two_sides(self, code: CodeLine, width: int) -> list[Row]:
        half = (width - 1) // 2
        left: Sequence[Row] = ()
        right: Sequence[Row] = ()
        if code.old:
            left = self._line(code, code.old, self._number(code.old.old), half)
        if code.new:
            right = self._line(code, code.new, self._number(code.new.new), half)
        return [
            Row((*_filled(one, half), ("│", "muted"), *_filled(other, width - 1 - half)))
            for one, other in zip_longest(left, right, fillvalue=Row())
        ]

    def _line(self, code: CodeLine, line: DiffLine, numbers: str, width: int) -> list[Row]:
        """Lay out one line of code after its numbers and its sign, with the changed words marked."""
        spans = self._new_syntax.spans(line.new) if line.new else self._old_syntax.spans(line.old or 0)
        sign = " "
        sign_style = ""
        fill = ""
        if code.change:
            if line.new:
                sign = "+"
                sign_style = "success bold"
                fill = "added"
                opposite = code.change.removed
            else:
                sign = "-"
                sign_style = "error bold"
                fill = "removed"
                opposite = code.change.added
            if code.offset < len(opposite):
                text = displayable(self._text(line))
                opposite_text = displayable(self._text(opposite[code.offset]))
                spans = marked(spans, changed_words(text, opposite_text), f"{fill}-word")
        if len(line.text) > _MAX_LINE:
            spans = [*spans, (f" … {len(line.text) - _MAX_LINE:,} more characters", "warning italic")]
        if line.lacks_newline:
            spans = [*spans, (" ⊘ no newline at the end", "warning italic")]
        margin = ((numbers, "muted"), (f"{sign} ", f"{sign_style} {fill}"))
        rows = wrap(spans, width, margin, fill=fill)
        if len(rows) > 1:
            later_margin = ((" " * len(numbers), ""), ("↪ ", f"muted {fill}"))
            rows[1:] = [row._replace(margin=later_margin) for row in rows[1:]]
        return rows


def _filled(row: Row, width: int) -> list[Span]:
    """Return a row as spans that carry its fill, padded to the width, so that another can stand beside it."""
    padding = " " * (width - width_of(row.margin) - width_of(row.spans))
    return [*row.margin, *((text, f"{row.fill} {style}") for text, style in (*row.spans, (padding, "")))]
