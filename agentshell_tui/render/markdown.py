"""Markdown as rows. Blocks are read line by line, so that all but the last line of a growing answer stay cached."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import zip_longest

from markdown_it import MarkdownIt

from . import fences
from .code import code_rows
from .fences import Fence
from .rows import BLANK, Row, Span, width_of, wrap

_NARROWEST_COLUMN = 6
_HEADING = re.compile(r" {0,3}#{1,6} +(.*?)(?: +#+)?$")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_ITEM = re.compile(r"( *)(?:([-*+])|(\d{1,9}[.)])) +(\[[ xX]\] )?")
_QUOTE = re.compile(r"(?: {0,3}> ?){1,6}")
_DIVIDER = re.compile(r" *\|?(?: *:?-+:? *\|)+(?: *:?-+:? *)? *$")
_MARKUP = re.compile(r"[*_`~\[\\&<]")
_OPENERS = {"strong_open": "bold", "em_open": "italic", "s_open": "strike", "link_open": "underline"}


@cache
def _inline_parser() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


def _inline(text: str, base: str = "") -> list[Span]:
    """Return the spans of one line's inline markup, on top of the style `base`."""
    if not _MARKUP.search(text):
        return [(text, base)]
    spans: list[Span] = []
    styles = [base]
    link = ""
    for token in _inline_parser().parseInline(text)[0].children or []:
        if token.type in _OPENERS:
            styles.append(f"{styles[-1]} {_OPENERS[token.type]}")
            link = str(token.attrs.get("href", link))
        elif token.type.endswith("_close"):
            styles.pop()
            if token.type == "link_close" and spans and spans[-1][0] != link:  # Show where a link really leads.
                spans.append((f" ({link})", "muted"))
        else:
            content = token.content
            if "&" in text:
                # An entity such as &#9; or &#x202e; spells a control character that the source did not hold.
                content = "".join(char if char.isprintable() or char == "\u200d" else " " for char in content)
            style = styles[-1]
            if token.type == "code_inline":
                style += " code"
            spans.append((content, style))
    return spans


@lru_cache(maxsize=2048)
def _line_rows(line: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out one line that is in neither a code block nor a table."""
    if not line.strip():
        if margin:
            return [Row(margin=margin)]
        return [BLANK]
    quote = _QUOTE.match(line)
    if quote:
        depth = quote[0].count(">")
        quoted = line[quote.end() :]
        if depth == 6:  # Deeper levels get no bars of their own.
            quoted = quoted.lstrip("> ")
        return _line_rows(quoted, width, (*margin, ("▎ " * depth, "muted")))
    heading = _HEADING.match(line)
    if heading:
        return wrap(_inline(heading[1], "heading"), width, margin)
    if _RULE.match(line):
        rule = "─" * max(0, width - width_of(margin))
        return [Row(((rule, "muted"),), margin)]
    item = _ITEM.match(line)
    if item:
        box = {None: "", "[ ] ": "☐ "}.get(item[4], "☑ ")
        marker = f"{item[1]}{item[3] or '•'} {box}"
        return wrap([(marker, "name"), *_inline(line[item.end() :])], width, margin, len(marker))
    indent = len(line) - len(line.lstrip(" "))
    return wrap([(" " * indent, ""), *_inline(line[indent:])], width, margin, indent)


@lru_cache(maxsize=128)
def _table_rows(lines: tuple[str, ...], width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out a table. One with too many columns for the width is shown as a list, or with no header as its source."""
    has_header = len(lines) > 1 and bool(_DIVIDER.match(lines[1]))
    sources = [re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|")) for line in lines]
    right_aligned: list[bool] = []
    style = ""
    if has_header:
        divider = sources.pop(1)
        right_aligned = [cell.strip().endswith("-:") and not cell.strip().startswith(":") for cell in divider]
        style = "bold"
    table = []
    for source in sources:
        table.append([_inline(cell.strip(), style) for cell in source])
        style = ""  # Only the header is bold.

    widths = [max(1, *map(width_of, column)) for column in zip_longest(*table, fillvalue=[])]
    room = width - width_of(margin) - 3 * (len(widths) - 1)
    is_crushed = room < sum(min(size, _NARROWEST_COLUMN) for size in widths)
    if is_crushed and has_header and len(table) > 1:
        return _table_as_list(table, width, margin)
    if room < 3 * len(widths):
        return [row for line in lines for row in wrap([(line, "")], width, margin)]
    while sum(widths) > room:
        widest = widths.index(max(widths))
        widths[widest] -= 1

    rows = []
    for number, cells in enumerate(table):
        wrapped = [wrap(cell, size) for cell, size in zip(cells, widths, strict=False)]
        for parts in zip_longest(*wrapped, fillvalue=BLANK):
            spans: list[Span] = []
            separator = ""
            for column, size in enumerate(widths):
                part = parts[column] if column < len(parts) else BLANK
                is_right_aligned = column < len(right_aligned) and right_aligned[column]
                spans += _cell(part, size, is_right_aligned, separator)
                separator = " │ "
            rows.append(Row(tuple(spans), margin))
        if has_header and number == 0:
            rule = "─┼─".join("─" * size for size in widths)
            rows.append(Row(((rule, "muted"),), margin))
    return rows


def _table_as_list(table: Sequence[Sequence[Sequence[Span]]], width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Give each row of a table a paragraph, in which each cell follows its column's title."""
    titles, *records = table
    rows: list[Row] = []
    for record in records:
        spans: list[Span] = []
        for title, cell in zip_longest(titles, record, fillvalue=()):
            if spans:
                spans.append((" · ", "muted"))
            spans += [*title, (" ", ""), *cell]
        if rows:
            rows.append(Row((), margin))
        rows += wrap(spans, width, margin)
    return rows


def _cell(part: Row, size: int, is_right_aligned: bool, separator: str) -> list[Span]:
    """Return one row of a table's cell, padded to its column's size, after the separator."""
    spans = list(part.spans)
    if spans:
        text, style = spans[-1]
        spans[-1] = (text.rstrip(" "), style)
    padding = (" " * (size - width_of(spans)), "")
    if is_right_aligned:
        return [(separator, "muted"), padding, *spans]
    return [(separator, "muted"), *spans, padding]


def _language_row(fence: Fence, margin: tuple[Span, ...]) -> Row:
    """Return the row above a code block, which names its language. It is all margin, so a copy leaves it out."""
    indent = (" " * min(fence.indent, 8), "")
    return Row((), (*margin, indent, (f" {fence.language}", "block muted")), fill="block")


def _code_block_rows(code: list[str], fence: Fence, width: int, margin: tuple[Span, ...]) -> list[Row]:
    indent = (" " * min(fence.indent, 8), "")
    return code_rows(tuple(code), fence.language, width, (*margin, indent, (" ", "block")))


def markdown_rows(text: str, fence: Fence | None, midline: bool, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out one piece of a message, which starts inside `fence`, and in the middle of a line if `midline`."""
    lines = text.split("\n")
    rows: list[Row] = []
    code: list[str] = []  # These are the lines of the open code block so far.
    at = 0
    while at < len(lines):
        line = lines[at]
        may_be_fence = at > 0 or not midline
        at += 1
        fence_after = fence
        if may_be_fence:
            match = fences.FENCE_LINE.match(f"\n{line}")
            if match:
                fence_after = fences.after(fence, match)
        if fence_after != fence:
            if fence and code:
                rows += _code_block_rows(code, fence, width, margin)
                code.clear()
            if fence_after and fence_after.language:
                rows.append(_language_row(fence_after, margin))
            fence = fence_after
        elif fence:
            indent = len(line) - len(line.lstrip(" "))
            code.append(line[min(fence.indent, indent) :])
        elif line.lstrip().startswith("|") or ("|" in line and at < len(lines) and _DIVIDER.match(lines[at])):
            start = at - 1
            while at < len(lines) and "|" in lines[at] and not fences.FENCE_LINE.match(f"\n{lines[at]}"):
                at += 1
            rows += _table_rows(tuple(lines[start:at]), width, margin)
        else:
            rows += _line_rows(line, width, margin)
    if fence and code:
        rows += _code_block_rows(code, fence, width, margin)
    return rows


def code_blocks(text: str) -> list[str]:
    """Return the content of each fenced code block in a text."""
    tokens = MarkdownIt("commonmark").disable("inline").parse(text)
    return [token.content for token in tokens if token.type == "fence"]
