"""This module says whether a search pattern may match somewhere in a text.

Every search tool has its own dialect, and an agent's pattern could take a regex engine for ever. So no pattern is run.
We look only for the literal pieces that a match needs, and whatever we do not understand may match.
"""

import re

# These change how the rest of a pattern is read, or stand for a character by its number.
_NOT_UNDERSTOOD = re.compile(r"\(\?(?!:|i\))|\(\*|\\[0-9xuUpPQNckgo]")
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]\\\[])*\]|\{\d*,?\d*\}|\(\?i\)|\(\?:|.", re.DOTALL)
_ESCAPED_IN_BASIC_SYNTAX = re.compile(r"\\.|[(){}|+?]", re.DOTALL)
_MAX_LENGTH = 2000
_MAX_GROUPS = 50


def from_basic_syntax(pattern: str) -> str:
    """Translate a pattern of plain `grep`, in which `|` is literal and `\\|` divides alternatives."""

    def swapped(match: re.Match[str]) -> str:
        token = match[0]
        if len(token) == 1:
            return f"\\{token}"
        if token[1] in "(){}|+?":
            return token[1]
        return token

    return _ESCAPED_IN_BASIC_SYNTAX.sub(swapped, pattern)


def may_match(pattern: str, text: str) -> bool:
    """Say whether an extended regular expression may match in the text, in any letter case."""
    if len(pattern) > _MAX_LENGTH or pattern.count("(") > _MAX_GROUPS or _NOT_UNDERSTOOD.search(pattern):
        return True
    tokens = _TOKEN.findall(pattern)
    if "[" in tokens or "\n" in pattern:
        return True  # The dialects disagree on where such a class ends, and grep takes each line as a pattern.
    is_possible = _alternatives_may_match(tokens, text.casefold())
    has_unopened_bracket = bool(tokens)
    return is_possible or has_unopened_bracket


def _alternatives_may_match(tokens: list[str], text: str) -> bool:
    """Consume the tokens up to the `)` that ends this group, and say whether one of its alternatives may match."""
    is_possible = _sequence_may_match(tokens, text)
    while tokens and tokens[0] == "|":
        tokens.pop(0)
        is_possible |= _sequence_may_match(tokens, text)
    return is_possible


def _sequence_may_match(tokens: list[str], text: str) -> bool:
    """Consume one alternative, and say whether the text holds all that it needs."""
    is_possible = True
    literal = ""
    while tokens and tokens[0] not in ("|", ")"):
        token = tokens.pop(0)
        group_may_match = True
        if token in ("(", "(?:"):
            group_may_match = _alternatives_may_match(tokens, text)
            del tokens[:1]

        repeats = _take_repeats(tokens)
        is_optional = any(repeat != "+" for repeat in repeats)
        character = _literal_character(token)
        if not is_optional:
            is_possible &= group_may_match
            literal += character
        if repeats or not character:
            is_possible &= literal.casefold() in text
            literal = ""
    return is_possible and literal.casefold() in text


def _take_repeats(tokens: list[str]) -> list[str]:
    repeats = []
    while tokens and tokens[0][0] in "*+?{":
        repeats.append(tokens.pop(0))
    return repeats


def _literal_character(token: str) -> str:
    """Return the one character that a token stands for, or nothing if it is a wildcard, an anchor or a group."""
    if len(token) == 1 and token not in ".^$(*+?{}":
        return token
    is_escaped_punctuation = token[0] == "\\" and not token[-1].isalnum() and token[-1] not in "<>`'"
    if is_escaped_punctuation:
        return token[-1]
    return ""
