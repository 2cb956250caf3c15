"""Says what a search for sessions means: its words in any order, and the line that best shows why a session matches."""

import re
from collections.abc import Iterable, Sequence

from .text import one_line, uncoloured, well_formed

_PHRASE_OR_WORD = re.compile(r'"([^"]+)"|(\S+)')
_MAX_WORDS = 50  # A paste into the search field may hold thousands, and SQLite limits the depth of a query.
_LINES_TO_WEIGH = 500
_CHARACTERS_BEFORE_A_MATCH = 24
_LINE_LENGTH = 200


def words_of(search: str) -> list[str]:
    """Return the case-folded words that a session must all hold. Text in double quotes counts as one word."""
    found = _PHRASE_OR_WORD.findall(well_formed(search).casefold())
    words = dict.fromkeys(phrase or word for phrase, word in found)
    return list(words)[:_MAX_WORDS]


def missing_from(text: str, words: Sequence[str]) -> list[str]:
    """Return the words that a text does not hold."""
    folded = text.casefold()
    return [word for word in words if word not in folded]


def matching_line(texts: Iterable[str], words: Sequence[str]) -> str | None:
    """Return the first line that holds the most of these words, cut so that its first match is near its start."""
    best_line = None
    fewest_missing = len(words)
    weighed = 0
    for line in (line for text in texts for line in text.splitlines()):
        missing = len(missing_from(line, words))
        if missing == len(words):
            continue
        if missing < fewest_missing:
            best_line = line
            fewest_missing = missing
        weighed += 1
        if missing == 0 or weighed == _LINES_TO_WEIGH:
            break
    if best_line is None:
        return None
    return _from_near_the_match(uncoloured(best_line).strip(), words)


def places_in(text: str, words: Sequence[str]) -> list[tuple[int, int]]:
    """Return where each match of a word starts and ends in a text, from left to right."""
    # Folding can lengthen a character, as it turns ß into ss, so note where each folded one came from.
    origins = [index for index, character in enumerate(text) for _ in character.casefold()]
    folded = text.casefold()
    places = []
    for word in words:
        for match in re.finditer(re.escape(word), folded):
            places.append((origins[match.start()], origins[match.end() - 1] + 1))
    return sorted(places)


def _from_near_the_match(line: str, words: Sequence[str]) -> str:
    first_match = min((start for start, _ in places_in(line, words)), default=0)
    if first_match <= _CHARACTERS_BEFORE_A_MATCH:
        return one_line(line, _LINE_LENGTH)
    start = first_match - _CHARACTERS_BEFORE_A_MATCH
    space = line.find(" ", start, first_match)
    if space != -1:
        start = space + 1
    return one_line(f"…{line[start:]}", _LINE_LENGTH)
