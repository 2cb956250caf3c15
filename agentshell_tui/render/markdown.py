"""Markdown as rows. Blocks are read line by line, so that all but the last line of a growing answer stay cached."""

import re
from functools import cache, lru_cache
from itertools import zip_longest

from markdown_it import MarkdownIt

from . import fences
from .code import code_rows
from .fences import Fence
from .rows import BLANK, Row, Span, width_of, wrap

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
    if not _MARKUP.search(text):
        return [(text, base)]
    spans, styles, link = list[Span](), [base], ""
    for token in _inline_parser().parseInline(text)[0].children or []:
        if token.type in _OPENERS:
            styles.append(f"{styles[-1]} {_OPENERS[token.type]}")
            link = str(token.attrs.get("href", link))
        elif token.type.endswith("_close"):
            styles.pop()
            if token.type == "link_close" and spans and spans[-1][0] != link:  # Show where a link really leads.
                spans.append((f" ({link})", "muted"))
        else:
            # An entity such as &#9; or &#x202e; spells a control character that the source did not hold.
            content = (
                "".join(char if char.isprintable() or char == "\u200d" else " " for char in token.content)
                if "&" in text
                else token.content
            )
            spans.append((content, f"{styles[-1]} code" if token.type == "code_inline" else styles[-1]))
    return spans


@lru_cache(maxsize=2048)
def _line_rows(line: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    if not line.strip():
        return [Row(margin=margin)] if margin else [BLANK]
    if quote := _QUOTE.match(line):
        bars = (("▎ " * quote[0].count(">"), "muted"),)
        return _line_rows(
            line[quote.end() :].lstrip("> ") if quote[0].count(">") == 6 else line[quote.end() :], width, margin + bars
        )
    if heading := _HEADING.match(line):
        return wrap(_inline(heading[1], "heading"), width, margin)
    if _RULE.match(line):
        return [Row((("─" * max(0, width - width_of(margin)), "muted"),), margin)]
    if item := _ITEM.match(line):
        box = {None: "", "[ ] ": "☐ "}.get(item[4], "☑ ")
        marker = f"{item[1]}{item[3] or '•'} {box}"
        return wrap([(marker, "name"), *_inline(line[item.end() :])], width, margin, len(marker))
    indent = len(line) - len(line.lstrip(" "))
    return wrap([(" " * indent, ""), *_inline(line[indent:])], width, margin, indent)


@lru_cache(maxsize=128)
def _table_rows(lines: tuple[str, ...], width: int, margin: tuple[Span, ...]) -> list[Row]:
    headed = len(lines) > 1 and bool(_DIVIDER.match(lines[1]))
    split = [re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|")) for line in lines]
    rightward = (
        [cell.strip().endswith("-:") and not cell.strip().startswith(":") for cell in split.pop(1)] if headed else []
    )
    table = [
        [_inline(cell.strip(), "bold" if headed and not n else "") for cell in cells] for n, cells in enumerate(split)
    ]
    widths = [max(1, *map(width_of, column)) for column in zip_longest(*table, fillvalue=[])]
    room = width - width_of(margin) - 3 * (len(widths) - 1)
    if room < 3 * len(widths):
        return [row for line in lines for row in wrap([(line, "")], width, margin)]
    while sum(widths) > room:
        widths[widths.index(max(widths))] -= 1
    rows = []
    for number, cells in enumerate(table):
        for parts in zip_longest(
            *(wrap(cell, size) for cell, size in zip(cells, widths, strict=False)), fillvalue=BLANK
        ):
            spans: list[Span] = []
            for column, (part, size) in enumerate(zip_longest(parts, widths, fillvalue=BLANK)):
                spans += _cell(part, size, column < len(rightward) and rightward[column], first=not column)  # type: ignore[arg-type]
            rows.append(Row(tuple(spans), margin))
        if headed and not number:
            rows.append(Row((("─┼─".join("─" * size for size in widths), "muted"),), margin))
    return rows


def _cell(part: Row, size: int, rightward: bool, *, first: bool) -> list[Span]:
    spans = [*part.spans[:-1], *((text.rstrip(" "), style) for text, style in part.spans[-1:])]
    padding = (" " * (size - width_of(spans)), "")
    return [("" if first else " │ ", "muted"), *([padding, *spans] if rightward else [*spans, padding])]


def markdown_rows(text: str, fence: Fence | None, midline: bool, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """One piece of a message, which starts inside `fence`, and in the middle of a line if `midline`."""
    lines, rows, code, at = text.split("\n"), list[Row](), list[str](), 0

    def flush(of: Fence) -> None:
        if code:
            rows.extend(
                code_rows(tuple(code), of.language, width, (*margin, (" " * min(of.indent, 8), ""), (" ", "block")))
            )
            code.clear()

    while at < len(lines):
        line, at = lines[at], at + 1
        match = None if midline and at == 1 else fences.FENCE_LINE.match(f"\n{line}")
        if match and (changed := fences.after(fence, match)) != fence:
            if fence:
                flush(fence)
            elif changed and changed.language:
                rows.append(
                    Row(
                        (),
                        (*margin, (" " * min(changed.indent, 8), ""), (f" {changed.language}", "block muted")),
                        fill="block",
                    )
                )
            fence = changed
        elif fence:
            code.append(line[min(fence.indent, len(line) - len(line.lstrip(" "))) :])
        elif line.lstrip().startswith("|") or ("|" in line and at < len(lines) and _DIVIDER.match(lines[at])):
            start = at - 1
            while at < len(lines) and "|" in lines[at] and not fences.FENCE_LINE.match(f"\n{lines[at]}"):
                at += 1
            rows += _table_rows(tuple(lines[start:at]), width, margin)
        else:
            rows += _line_rows(line, width, margin)
    if fence:
        flush(fence)
    return rows


def code_blocks(text: str) -> list[str]:
    return [token.content for token in MarkdownIt("commonmark").disable("inline").parse(text) if token.type == "fence"]
