"""Finds a rule that cannot do what its writer meant, and says how to write it."""

import os
import re
import shlex
from typing import NamedTuple

from ..model.errors import UsageError
from ..model.rules import KINDS, Policy, Rule, mcp_pattern
from . import readings
from .remote import URL_PATTERN


class Mistake(NamedTuple):
    """`instead` are the rules to write. One that is not `certain` may still match something."""

    cause: str
    instead: tuple[str, ...] = ()
    certain: bool = True

    def words(self, verb: str, rule: Rule) -> str:
        advice = f" Write {' and '.join(map(repr, self.instead))}." if self.instead else ""
        return f"{verb} {rule} {'cannot match' if self.certain else 'may not match'}: {self.cause}.{advice}"


def _in_any(rule: Rule, pattern: str) -> Mistake | None:
    pieces = readings.listed(rule)
    named = [piece for piece in pieces[1:] if piece.partition(":")[0].lower() in KINDS and ":" in piece]
    if named:
        return Mistake("it holds several rules", tuple(p if p in named else f"{rule.kind}:{p}" for p in pieces))
    if readings.alternatives(pattern) is None and rule.kind != "bash":
        return Mistake(f"its braces give more than {readings.MAX_ALTERNATIVES} patterns")
    if pattern.startswith("!") and len(pattern) > 1 and rule.kind != "web_search":
        return Mistake(f"a rule has no negation. To spare that, make '{rule.kind}:{pattern[1:]}' an exception")
    if pattern.startswith("^") and rule.kind != "web_search":
        glob = re.sub(r"\\(?=\.)", "", re.sub(r"(?<!\\)\.\*", "*", pattern.strip("^$")))
        return Mistake("it is a regular expression, and rules take globs", (f"{rule.kind}:{glob}",))
    if rule.kind == "tool" and re.search(r"[(\s]", pattern) and len(pieces) == 1:
        return Mistake("`tool` takes only a tool's name", (f"tool:{re.split(r'[( ]', pattern)[0]}",))
    if rule.kind in ("read", "edit"):
        unset = readings.VARIABLE.match(readings.with_variables(pattern))
        if unset:
            return Mistake(f"{unset[0]} is not set. For a name that starts with $, put a backslash before it")
        if pattern.endswith("$") and "\\." in pattern:
            glob = "*" + re.sub(r"\\(?=\.)", "", pattern[:-1].removeprefix(".*"))
            return Mistake("it is a regular expression, and rules take globs", (f"{rule.kind}:{glob}",))
    return None


def _in_path(kind: str, pattern: str) -> Mistake | None:
    if (expanded := readings.with_variables(pattern)) != pattern:
        return Mistake("variables are not expanded here", (f"{kind}:{expanded}",))
    top = pattern.lstrip("/").partition("/")[0]
    if pattern.startswith("/") and top and not re.search(r"[*?]", top) and not os.path.lexists(f"/{top}"):
        return Mistake("here a leading slash means the root of the file system", (f"{kind}:.{pattern}",), False)
    return None


def _in_url(pattern: str) -> Mistake | None:
    if pattern.lower().startswith("domain:"):
        return Mistake("a host needs no prefix", (f"web_fetch:{pattern.partition(':')[2]}",))
    parts = URL_PATTERN.fullmatch(pattern)
    if parts and not parts["scheme"] and parts["host"] and not pattern.startswith(("*", "http")):
        if parts["port"]:
            return Mistake("a port needs a whole URL", (f"web_fetch:http://{pattern}{'' if parts['path'] else '/*'}",))
        if parts["path"]:
            return Mistake("a path needs a whole URL", (f"web_fetch:https://{pattern}",))
    return None


def _in_command(pattern: str) -> Mistake | None:
    parts = re.split(r" (?:&&|\|\|?) |(?<!\\); ", pattern)
    if len(parts) > 1 and " <" not in pattern:
        return Mistake("each command of a line is judged alone", tuple(f"bash:{part}" for part in parts), False)
    if re.search(r"(?:^| )(['\"]).*\1", pattern) and " <" not in pattern:
        try:
            return Mistake(
                "a command is matched without its quotes", (f"bash:{' '.join(shlex.split(pattern))}",), False
            )
        except ValueError:
            return None
    return None


def _in_allow(rule: Rule, pattern: str) -> Mistake | None:
    """An allow or an exception is taken literally, so it has none of a deny's other readings."""
    if rule.kind == "bash":
        return _in_command(pattern)
    if rule.kind == "web_search":
        return None
    pieces = readings.listed(rule)
    is_list = readings.looks_like_paths(pieces) if rule.kind in ("read", "edit") else len(pieces) > 1
    meant = [each for piece in (pieces if is_list else [pattern]) for each in readings.alternatives(piece) or []]
    if len(meant) > 1:
        certain = "," in pattern or ".." in pattern  # A file's name may well hold a space.
        return Mistake("it takes one pattern at a time", tuple(f"{rule.kind}:{each}" for each in meant), certain)
    if re.fullmatch(r"(['\"`]).+\1", pattern):
        return Mistake("the quotes are part of the pattern", (f"{rule.kind}:{pattern[1:-1]}",))
    if rule.kind == "mcp" and (pattern.startswith("mcp__") or (":" in pattern and "/" not in pattern)):
        return Mistake("an MCP tool is named server/tool", (f"mcp:{mcp_pattern(pattern)}",))
    if rule.kind == "web_fetch":
        return _in_url(pattern)
    return _in_path(rule.kind, pattern) if rule.kind in ("read", "edit") else None


def mistake_in(verb: str, rule: Rule) -> Mistake | None:
    """`verb` is allow, deny or except."""
    if rule.pattern is None:
        return None
    return _in_any(rule, rule.pattern) or (None if verb == "deny" else _in_allow(rule, rule.pattern))


def require_sound(verb: str, rule: Rule) -> None:
    """For a rule that is being given now. One that was stored earlier gets only a warning."""
    if (mistake := mistake_in(verb, rule)) and mistake.certain:
        raise UsageError(mistake.words(verb, rule))


def warnings(policy: Policy) -> list[str]:
    return [mistake.words(verb, rule) for verb, rule in policy.lines() if (mistake := mistake_in(verb, rule))]
