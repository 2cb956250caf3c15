"""Placing other people's text in a Markdown document, so that it cannot affect what follows."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from markdown_it import MarkdownIt

from ..model.text import fenced, inert, one_line, uncoloured

_WITHOUT_HTML = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
_WITH_HTML = MarkdownIt("commonmark").enable("table")
_OUTSIDE_CODE = re.compile(r"\\.|(?<!`)(`+)(?!`).+?(?<!`)\1(?!`)|<(?:https?|mailto):[^\s<>]*>|<|!\[")
_DEFUSED = {"<": "&lt;", "![": "!&#8203;["}  # An image becomes a link, so that opening an export fetches nothing.
_END = "agentshell-end-of-message"


def _has_html_or_image(text: str) -> bool:
    """Any `![name]` counts, since another message may define the name."""
    tokens = (token for source in {text, text.replace("]", "](x)")} for token in _WITH_HTML.parse(source))
    return any(each.type.startswith(("html", "image")) for token in tokens for each in (token, *(token.children or ())))


def _all_defused(line: str) -> str:
    return re.sub(r"<|!\[", lambda match: _DEFUSED[match[0]], line)


def _with_headings_below(text: str, level: int) -> str:
    """They keep their order of rank, down to Markdown's sixth level."""
    tokens, lines = _WITHOUT_HTML.parse(text), text.split("\n")
    headings = [(token, title) for token, title in pairwise(tokens) if token.type == "heading_open"]
    shift = level + 1 - min((int(token.tag[1]) for token, _ in headings), default=6)
    for token, title in reversed(headings) if shift > 0 else ():
        (start, end), marks = token.map or (0, 0), "#" * min(6, int(token.tag[1]) + shift)
        if token.markup.startswith("#"):
            lines[start] = lines[start].replace(token.markup, marks, 1)
        else:  # It is underlined. What stands before its words is the mark of a list or a quote.
            before = lines[start].partition(title.content.partition("\n")[0].strip())[0]
            lines[start:end] = [f"{before}{marks} {' '.join(title.content.split())}"]
    return "\n".join(lines)


def as_typed(prompt: str) -> str:
    """A prompt is not Markdown. A pasted log would run together, so what has several lines in a row is fenced."""
    text = inert(uncoloured(prompt)).strip("\n")
    if not re.search(r"(?m)[^\n]\n[^\n]|^ {0,3}#|^( {4}|\t)", text):
        return contained(text)
    request, _, rest = text.partition("\n\n")
    opens_with_a_sentence = rest and "\n" not in request and request[:1].isalpha()
    return f"{contained(request)}\n\n{fenced(rest, 'text')}" if opens_with_a_sentence else fenced(text, "text")


def contained(text: str, level: int = 0) -> str:
    """A message with its last fence closed, its raw HTML made literal and its images made links.

    Its headings come below ours, which is of this `level`.
    """
    text = _with_headings_below(inert(text).strip("\n"), level)
    tokens = _WITHOUT_HTML.parse(f"{text}\n\n{_END}")
    if tokens[-1].type == "fence":
        text += f"\n{tokens[-1].markup}"
    if "<" not in text and "![" not in text:
        return text
    code = {
        line for token in tokens if token.type in ("fence", "code_block") and token.map for line in range(*token.map)
    }
    lines = list(enumerate(text.split("\n")))
    careful = "\n".join(
        line if number in code else _OUTSIDE_CODE.sub(lambda m: _DEFUSED.get(m[0], m[0]), line)
        for number, line in lines
    )
    if _has_html_or_image(careful):
        return "\n".join(line if number in code else _all_defused(line) for number, line in lines)
    return careful


def literal(text: str, limit: int = 300) -> str:
    """One line that shows as written."""
    return re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", html.escape(one_line(text, limit), quote=False))


def details(summary: str, body: str) -> str:
    return f"<details>\n<summary>{html.escape(one_line(summary, 200))}</summary>\n\n{body}\n\n</details>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *([literal(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
