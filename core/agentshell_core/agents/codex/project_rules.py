"""Reads a repository's `.codex/rules`. Codex loads them only where it is trusted, so we hold it to their denies.

The files are Starlark, of which the usual ones use only `prefix_rule` with literal arguments. That is also Python.
"""

import ast
import itertools
from typing import Any

from ...policy import globs
from ..trust.declarations import ActivePart, as_text, text_settings
from ..trust.finding import folders_in_reach, matching_files, read_file

FILES = ".codex/rules/*.rules"
_MAX_PATTERNS_OF_A_RULE = 200


def read(data: bytes) -> ActivePart | None:
    """Read a file of rules. One that only forbids commands needs no trust."""
    statements = _statements(data)
    if statements is not None and all(map(_forbidden_by, statements)):
        return None
    return text_settings(data)


def forbidden_commands(cwd: str) -> tuple[str, ...]:
    """Return a `bash` pattern for each command that the rule files in reach forbid."""
    patterns: list[str] = []
    for folder in folders_in_reach(cwd):
        for path in matching_files(folder, FILES):
            for statement in _statements(read_file(path) or b"") or []:
                patterns += _forbidden_by(statement)
    return tuple(dict.fromkeys(patterns))


def _statements(data: bytes) -> list[ast.stmt] | None:
    try:
        return ast.parse(as_text(data)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _forbidden_by(statement: ast.stmt) -> list[str]:
    """Return the patterns of a literal `prefix_rule` that forbids. Any other statement has none."""
    arguments = _arguments_of_rule(statement)
    words = arguments.get("pattern")
    if arguments.get("decision") != "forbidden" or not isinstance(words, list):
        return []
    choices = []  # A list in the place of a word holds its alternatives.
    for word in words:
        alternatives = word if isinstance(word, list) else [word]
        if not all(isinstance(each, str) and each.strip() for each in alternatives):
            return []
        choices.append(alternatives)
    commands = itertools.islice(itertools.product(*choices), _MAX_PATTERNS_OF_A_RULE)
    return [globs.escape(" ".join(command)) for command in commands if command]


def _arguments_of_rule(statement: ast.stmt) -> dict[str | None, Any]:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, keywords)):
            nodes: dict[str | None, ast.expr] = dict(zip(("pattern", "decision"), positional, strict=False))
            nodes |= {keyword.arg: keyword.value for keyword in keywords}
            try:
                return {name: ast.literal_eval(node) for name, node in nodes.items()}
            except (ValueError, TypeError, RecursionError):
                return {}
    return {}
