"""This module places other people's text in a Markdown document, so that it cannot affect what follows."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt
from markdown_it.token import Token

from ..model.text import fenced, inert, one_line, uncoloured

_WITHOUT_HTML = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_WITH_HTML = MarkdownIt("commonmark").enable("table")
# This finds each `<` and `![`. It first matches escapes, inline code and links, so that those in them are passed over.
_OUTSIDE_CODE = re.compile(r"\\.|(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)|<(?:https?|mailto):[^\s<>]*>|<|!\[")
_ANYWHERE = re.compile(r"<|!\[")
_DEFUSED = {"<": "&lt;", "![": "!&#8203;["}  # An image becomes a link, so that opening an export fetches nothing.
_END = "agentshell-end-of-message"
# Markdown would change a text with two lines in a row, a line that starts with `#`, or an indented line.
_NEEDS_A_FENCE = re.compile(r"(?m)[^\n]\n[^\n]|^ {0,3}#|^( {4}|\t)")
_LOWEST_HEADING = 6


def as_typed(prompt: str) -> str:
    """Show a prompt as it was typed. It is not Markdown, so a pasted log, which would run together, is fenced."""
    text = inert(uncoloured(prompt)).strip("\n")
    if not _NEEDS_A_FENCE.search(text):
        return contained(text)
    first_paragraph, _, rest = text.partition("\n\n")
    opens_with_a_sentence = "\n" not in first_paragraph and first_paragraph[:1].isalpha()
    if opens_with_a_sentence and rest:
        return f"{contained(first_paragraph)}\n\n{fenced(rest, 'text')}"
    return fenced(text, "text")


def contained(text: str, level: int = 0) -> str:
    """Return a Markdown message with its last fence closed, its raw HTML made literal and its images made links.

    Its headings are moved below ours, which is of this `level`.
    """
    text = _with_headings_below(inert(text).strip("\n"), level)
    tokens = _WITHOUT_HTML.parse(f"{text}\n\n{_END}")
    last_token = tokens[-1]
    if last_token.type == "fence":  # It has swallowed our closing paragraph, so it was left open.
        text += f"\n{last_token.markup}"
    if "<" not in text and "![" not in text:
        return text

    code_lines = _code_lines(tokens)
    defused = _defused(text, code_lines, _OUTSIDE_CODE)
    if _has_html_or_image(defused):
        # What looked like inline code was none, so spare only the code blocks.
        return _defused(text, code_lines, _ANYWHERE)
    return defused


def literal(text: str, limit: int = 300) -> str:
    """Return the text as one line that shows as it is written."""
    without_html = html.escape(one_line(text, limit), quote=False)
    return re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", without_html)


def details(summary: str, body: str) -> str:
    """Return a section that is folded to its summary. The summary is plain text, and the body is Markdown."""
    return f"<details>\n<summary>{html.escape(one_line(summary, 200))}</summary>\n\n{body}\n\n</details>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose cells show as they are written."""
    lines = [header, ["---"] * len(header)]
    for row in rows:
        lines.append([literal(cell) for cell in row])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _with_headings_below(text: str, level: int) -> str:
    """Move all headings down until the highest is below `level`. They keep their order of rank, down to the sixth."""
    tokens = _WITHOUT_HTML.parse(text)
    headings = [(opening, title) for opening, title in pairwise(tokens) if opening.type == "heading_open"]
    highest = min((_level_of(opening) for opening, _ in headings), default=_LOWEST_HEADING)
    shift = level + 1 - highest
    if shift <= 0:
        return text

    lines = text.split("\n")
    for opening, title in reversed(headings):  # Going backwards keeps the line numbers true as lines are joined.
        start, end = opening.map or (0, 0)
        hashes = "#" * min(_LOWEST_HEADING, _level_of(opening) + shift)
        if opening.markup.startswith("#"):
            lines[start] = lines[start].replace(opening.markup, hashes, 1)
            continue
        # The heading is underlined. What stands before its words is the mark of a list or a quote.
        first_words = title.content.partition("\n")[0].strip()
        prefix = lines[start].partition(first_words)[0]
        words = " ".join(title.content.split())
        lines[start:end] = [f"{prefix}{hashes} {words}"]
    return "\n".join(lines)


def _level_of(heading: Token) -> int:
    return int(heading.tag.removeprefix("h"))


def _code_lines(tokens: list[Token]) -> set[int]:
    """Return the numbers of the lines that lie in code blocks."""
    numbers: set[int] = set()
    for token in tokens:
        if token.type in ("fence", "code_block") and token.map:
            numbers.update(range(*token.map))
    return numbers


def _defused(text: str, code_lines: set[int], pattern: re.Pattern[str]) -> str:
    """Make harmless each `<` and `![` that the pattern finds outside the code blocks."""
    lines = text.split("\n")
    for number, line in enumerate(lines):
        if number not in code_lines:
            lines[number] = pattern.sub(lambda match: _DEFUSED.get(match[0], match[0]), line)
    return "\n".join(lines)


def _has_html_or_image(text: str) -> bool:
    """Say whether the text would render HTML or an image. Any `![name]` counts, as another message may define it."""
    with_names_defined = text.replace("]", "](x)")
    for source in {text, with_names_defined}:
        for block in _WITH_HTML.parse(source):
            tokens = [block, *(block.children or ())]
            if any(token.type.startswith(("html", "image")) for token in tokens):
                return True
    return False
