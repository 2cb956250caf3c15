"""This module finds a rule that cannot do what its writer meant, and says how to write it."""

import os
import re
import shlex
from typing import NamedTuple

from ..model.errors import UsageError
from ..model.rules import KINDS, Policy, Rule, mcp_pattern
from . import deny_patterns
from .remote import URL_PATTERN

_IS_A_REGEX = "it is a regular expression, and rules take globs"


class Mistake(NamedTuple):
    """A mistake says what is wrong with a rule, and which rules to write `instead`.

    If it is not `certain`, the rule may still match something.
    """

    cause: str
    instead: tuple[str, ...] = ()
    certain: bool = True

    def message(self, verb: str, rule: Rule) -> str:
        effect = "cannot match" if self.certain else "may not match"
        text = f"{verb} {rule} {effect}: {self.cause}."
        if self.instead:
            text += f" Write {' and '.join(map(repr, self.instead))}."
        return text


def mistake_in(verb: str, rule: Rule) -> Mistake | None:
    """Return the first mistake in a rule, if it has one. `verb` is allow, ask, deny or except."""
    if rule.pattern is None:
        return None
    mistake = _in_any_rule(rule, rule.pattern)
    if mistake or verb in ("ask", "deny"):
        return mistake
    return _in_literal_rule(rule, rule.pattern)


def require_sound(verb: str, rule: Rule) -> None:
    """Refuse a newly given rule that certainly cannot match. A rule that was stored earlier gets only a warning."""
    mistake = mistake_in(verb, rule)
    if mistake and mistake.certain:
        raise UsageError(mistake.message(verb, rule))


def warnings(policy: Policy) -> list[str]:
    """Return a message for each of the policy's rules that has a mistake."""
    messages = []
    for verb, rule in policy.lines():
        mistake = mistake_in(verb, rule)
        if mistake:
            messages.append(mistake.message(verb, rule))
    return messages


def _in_any_rule(rule: Rule, pattern: str) -> Mistake | None:
    """Find the mistakes that even a deny, which is read widely, does not forgive."""
    pieces = deny_patterns.listed(rule)
    whole_rules = [piece for piece in pieces[1:] if _starts_with_a_kind(piece)]
    if whole_rules:
        meant = tuple(piece if piece in whole_rules else f"{rule.kind}:{piece}" for piece in pieces)
        return Mistake("it holds several rules", meant)
    if deny_patterns.alternatives(pattern) is None and rule.kind != "bash":
        return Mistake(f"its braces give more than {deny_patterns.MAX_ALTERNATIVES} patterns")
    if pattern.startswith("!") and len(pattern) > 1 and rule.kind != "web_search":
        return Mistake(f"a rule has no negation. To spare that, make '{rule.kind}:{pattern[1:]}' an exception")
    if pattern.startswith("^") and rule.kind != "web_search":
        with_stars = re.sub(r"(?<!\\)\.\*", "*", pattern.strip("^$"))
        return Mistake(_IS_A_REGEX, (f"{rule.kind}:{_with_plain_dots(with_stars)}",))
    if rule.kind == "tool" and re.search(r"[(\s]", pattern) and len(pieces) == 1:
        tool_name = re.split(r"[( ]", pattern)[0]
        return Mistake("`tool` takes only a tool's name", (f"tool:{tool_name}",))
    if rule.kind in ("read", "edit"):
        return _in_any_path(rule.kind, pattern)
    return None


def _starts_with_a_kind(piece: str) -> bool:
    kind, colon, _ = piece.partition(":")
    return bool(colon) and kind.lower() in KINDS


def _with_plain_dots(regex: str) -> str:
    return re.sub(r"\\(?=\.)", "", regex)


def _in_any_path(kind: str, pattern: str) -> Mistake | None:
    unset = deny_patterns.VARIABLE.match(deny_patterns.with_variables(pattern))
    if unset:
        return Mistake(f"{unset[0]} is not set. For a name that starts with $, put a backslash before it")
    if pattern.endswith("$") and "\\." in pattern:
        ending = pattern.removesuffix("$").removeprefix(".*")
        return Mistake(_IS_A_REGEX, (f"{kind}:*{_with_plain_dots(ending)}",))
    return None


def _in_literal_rule(rule: Rule, pattern: str) -> Mistake | None:
    """Find the mistakes of an allow or an exception, which is read only as it is written."""
    if rule.kind == "bash":
        return _in_command(pattern)
    if rule.kind == "web_search":
        return None

    meant = _patterns_meant(rule, pattern)
    if len(meant) > 1:
        is_certain = "," in pattern or ".." in pattern  # A file's name may well hold a space.
        rules = tuple(f"{rule.kind}:{each}" for each in meant)
        return Mistake("it takes one pattern at a time", rules, certain=is_certain)
    if deny_patterns.is_quoted(pattern):
        return Mistake("the quotes are part of the pattern", (f"{rule.kind}:{pattern[1:-1]}",))
    if rule.kind == "mcp":
        return _in_mcp_name(pattern)
    if rule.kind == "web_fetch":
        return _in_url(pattern)
    if rule.kind in ("read", "edit"):
        return _in_path(rule.kind, pattern)
    return None


def _patterns_meant(rule: Rule, pattern: str) -> list[str]:
    """Split a pattern that looks like a list, and expand its braces."""
    pieces = deny_patterns.listed(rule)
    is_list = len(pieces) > 1
    if rule.kind in ("read", "edit"):
        is_list = deny_patterns.looks_like_paths(pieces)
    if not is_list:
        pieces = [pattern]
    meant: list[str] = []
    for piece in pieces:
        meant += deny_patterns.alternatives(piece) or []
    return meant


def _in_command(pattern: str) -> Mistake | None:
    if " <" in pattern:
        return None  # What follows is the command's input, which may hold anything.
    parts = re.split(r" (?:&&|\|\|?) |(?<!\\); ", pattern)
    if len(parts) > 1:
        rules = tuple(f"bash:{part}" for part in parts)
        return Mistake("each command of a line is judged alone", rules, certain=False)
    has_quoted_word = re.search(r"(?:^| )(['\"]).*\1", pattern)
    if not has_quoted_word:
        return None
    try:
        unquoted = " ".join(shlex.split(pattern))
    except ValueError:
        return None
    return Mistake("a command is matched without its quotes", (f"bash:{unquoted}",), certain=False)


def _in_mcp_name(pattern: str) -> Mistake | None:
    is_joined_by_colon = ":" in pattern and "/" not in pattern
    if pattern.startswith("mcp__") or is_joined_by_colon:
        return Mistake("an MCP tool is named server/tool", (f"mcp:{mcp_pattern(pattern)}",))
    return None


def _in_url(pattern: str) -> Mistake | None:
    if pattern.lower().startswith("domain:"):
        host = pattern.partition(":")[2]
        return Mistake("a host needs no prefix", (f"web_fetch:{host}",))
    url = URL_PATTERN.fullmatch(pattern)
    if not url or url["scheme"] or not url["host"] or pattern.startswith(("*", "http")):
        return None
    if url["port"]:
        whole_url = f"http://{pattern}"
        if not url["path"]:
            whole_url += "/*"
        return Mistake("a port needs a whole URL", (f"web_fetch:{whole_url}",))
    if url["path"]:
        return Mistake("a path needs a whole URL", (f"web_fetch:https://{pattern}",))
    return None


def _in_path(kind: str, pattern: str) -> Mistake | None:
    expanded = deny_patterns.with_variables(pattern)
    if expanded != pattern:
        return Mistake("variables are not expanded here", (f"{kind}:{expanded}",))
    top_folder = pattern.lstrip("/").partition("/")[0]
    names_a_top_folder = pattern.startswith("/") and top_folder and not re.search(r"[*?]", top_folder)
    if names_a_top_folder and not os.path.lexists(f"/{top_folder}"):
        cause = "here a leading slash means the root of the file system"
        return Mistake(cause, (f"{kind}:.{pattern}",), certain=False)
    return None
