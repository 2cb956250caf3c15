"""What the writer of a deny may have meant. A deny takes every reading, and an allow only the literal one."""

import re
from functools import lru_cache

from ..model import caller
from ..model.rules import Rule

MAX_ALTERNATIVES = 200
BRACES = re.compile(r"(?<![\\$])\{[^{}]*(,|\.\.)[^{}]*\}")
VARIABLE = re.compile(r"(?<!\\)\$(?:\{(\w+)\}|([A-Z_][A-Z0-9_]*)(?=/|$))")
_COMMA = re.compile(r"(?<!\\),(?![^{]*\})")
_OTHER_SEPARATOR = re.compile(r"(?<!\\)[\s|;]+(?![^{]*\})")


def looks_like_paths(pieces: list[str]) -> bool:
    return len(pieces) > 1 and all(re.search(r"[./*]", piece) for piece in pieces)


def listed(rule: Rule) -> list[str]:
    """The pattern taken as a list. A space divides only what looks like paths or hosts."""
    pieces = [piece.strip() for piece in _COMMA.split(rule.pattern or "") if piece.strip()]
    if rule.kind not in ("read", "edit", "web_fetch"):
        return pieces
    split = [_OTHER_SEPARATOR.split(piece) for piece in pieces]
    return [
        each
        for piece, parts in zip(pieces, split, strict=True)
        for each in (parts if looks_like_paths(parts) else [piece])
    ]


def alternatives(pattern: str) -> list[str] | None:
    """With its braces expanded as the shell would. None if that gives too many."""
    if not BRACES.search(pattern):
        return [pattern]
    import bracex

    try:
        return bracex.expand(pattern, keep_escapes=True, limit=MAX_ALTERNATIVES)
    except bracex.ExpansionLimitException:
        return None


def with_variables(pattern: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return {"HOME": "~", "PWD": "."}.get(name) or caller.variables().get(name) or match[0]

    return VARIABLE.sub(value, pattern)


def _others(kind: str, pattern: str) -> list[str]:
    if kind in ("read", "edit"):
        return [with_variables(pattern), pattern.replace("\\", "/"), re.sub(r"\*{3,}", "**", pattern)]
    if kind == "bash":
        return [re.sub("['\"]", "", pattern), re.sub(r"(?<=\w)\.\*$", "*", pattern)]
    if kind == "web_fetch":
        return [re.sub(r"(?i)^(domain|host|url):", "", pattern)]
    return [f"*{pattern}*"] if kind == "web_search" else []


@lru_cache(maxsize=512)
def _readings(rule: Rule) -> tuple[str, ...]:
    written = rule.pattern or ""
    pieces = [written, *listed(rule)]
    pieces += [piece[1:-1] for piece in pieces if re.fullmatch(r"(['\"`]).+\1", piece)]
    return tuple(each for piece in pieces for each in (piece, *(alternatives(piece) or [])))


def readings(rule: Rule) -> list[str]:
    """The patterns that a deny stands for, the written one first."""
    found = [each for pattern in _readings(rule) for each in (pattern, *_others(rule.kind, pattern))]
    return list(dict.fromkeys(pattern for pattern in found if pattern.strip()))
