"""The colours within a line of a diff: its syntax, and the words that have changed."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from agentshell_core.model.text import inert

from ..code import lexer_for_file, styled_lines
from ..rows import Span

_LINES_LEXED_TOGETHER = 200
_MAX_LINES_LEXED = 5000
_MAX_COLOURED = 1000  # Characters in a line. A longer one is data, and would cost too much.
_MAX_WORDS = 200
_MIN_LIKENESS = 0.5
_WORDS = re.compile(r"\w+|\s+|.")


def displayable(text: str) -> str:
    return inert(text).expandtabs(4)


def lex_whole(path: str, text: str) -> list[list[Span]]:
    """Return the spans of each line of a file. It takes a while, and a very long file is left to `Syntax`."""
    lines = text.split("\n", _MAX_LINES_LEXED)[:_MAX_LINES_LEXED]
    shown = [displayable(line.removesuffix("\r")[:_MAX_COLOURED]) for line in lines]
    return list(styled_lines(shown, lexer_for_file(path)))


class Syntax:
    """This colours one side of a file, of which only `lines` are known, by number.

    Lines are lexed when they are first shown. That goes wrong where the known lines begin inside a string, so
    `exact` takes its place once the file is read.
    """

    def __init__(self, path: str, lines: dict[int, str], exact: Sequence[list[Span]]) -> None:
        self._path = path
        self._lines = lines
        self._done = dict(enumerate(exact, 1))
        self._runs: dict[int, Iterator[tuple[int, list[Span]]]] = {}

    def spans(self, number: int) -> list[Span]:
        text = self._lines[number]
        if len(text) > _MAX_COLOURED:
            return [(displayable(text), "")]
        if number not in self._done:
            for lexed, spans in self._run_with(number):
                self._done[lexed] = spans
                if lexed == number:
                    break
        spans = self._done.get(number, [])
        is_faithful = "".join(part for part, _ in spans) == displayable(text)  # Some lexers tidy their input.
        if is_faithful:
            return spans
        return [(displayable(text), "")]

    def _run_with(self, number: int) -> Iterator[tuple[int, list[Span]]]:
        """Lex a line with its neighbours, so that a string or a comment of several lines is known for one."""
        block_start = number - (number - 1) % _LINES_LEXED_TOGETHER
        first = number
        while first > block_start and first - 1 in self._lines:
            first -= 1
        if first not in self._runs:
            texts: list[str] = []
            while first + len(texts) in self._lines and first + len(texts) < block_start + _LINES_LEXED_TOGETHER:
                texts.append(displayable(self._lines[first + len(texts)][:_MAX_COLOURED]))
            self._runs[first] = enumerate(styled_lines(texts, lexer_for_file(self._path)), first)
        return self._runs[first]


def changed_words(text: str, other: str) -> list[range]:
    """Return where `text` differs from `other`, or nothing if the two have too little in common for that to help."""
    words = _WORDS.findall(text[:_MAX_COLOURED])
    other_words = _WORDS.findall(other[:_MAX_COLOURED])
    if max(len(words), len(other_words)) > _MAX_WORDS or max(len(text), len(other)) > _MAX_COLOURED:
        return []
    offsets = [0, *accumulate(map(len, words))]
    common = 0
    places = []
    for step, start, end, _, _ in SequenceMatcher(None, words, other_words, autojunk=False).get_opcodes():
        if step == "equal":
            common += len("".join(words[start:end]).strip())
        elif end > start:
            places.append(range(offsets[start], offsets[end]))
    if common < _MIN_LIKENESS * min(len(text.strip()), len(other.strip())):
        return []
    return places


def marked(spans: Sequence[Span], places: Sequence[range], style: str) -> list[Span]:
    """Return the spans with `style` added at these places, which are in order."""
    result = []
    at = 0
    for text, own in spans:
        done = 0
        for place in places:
            start = max(done, place.start - at)
            end = min(len(text), place.stop - at)
            if start < end:
                result += [(text[done:start], own), (text[start:end], f"{own} {style}")]
                done = end
        result.append((text[done:], own))
        at += len(text)
    return [span for span in result if span[0]]
