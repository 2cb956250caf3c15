"""JSON with comments and trailing commas, as OpenCode's config may be."""

import json
import re
from typing import Any

_STRING = r'"(?:\\.|[^"\\])*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_TOKEN = re.compile(rf"{_STRING}|[{{}}\[\],:]")


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)


def loads(text: str) -> Any:
    return json.loads(_blank(_TRAILING_COMMA, _blank(_COMMENT, text)))


def with_member(text: str, table: str, name: str, value: object) -> str:
    """The text with one member put first in a top-level object, which is added if need be."""
    text, depth, previous = text if text.strip() else "{}\n", 0, ["", ""]
    document, member = loads(text), f"{json.dumps(name)}: {json.dumps(value)}"
    for token in _TOKEN.finditer(_blank(_COMMENT, text)):
        depth += (token[0] in "{[") - (token[0] in "}]")
        before, after = text[: token.end()], text[token.end() :]
        if token[0] == "{" and table not in document:
            comma = "," if document else ""
            return f'{before}\n  "{table}": {{\n    {member}\n  }}{comma}{after}'
        if token[0] == "{" and depth == 2 and previous == [f'"{table}"', ":"]:
            comma = "," if document[table] else ""
            return f"{before}\n    {member}{comma}{after}"
        previous = [previous[1], token[0]]
    raise ValueError(f"found no place for {table}")


def without(text: str, table: str, name: str) -> str:
    """The text with one member of a top-level object cut out, and every other byte as it was."""
    keys: list[str | None] = []
    start = comma = None
    previous = None
    for token in _TOKEN.finditer(_blank(_COMMENT, text)):
        mark, inside = token[0], len(keys) == 2 and keys[0] == table
        if inside and start is not None and mark == ",":
            return text[:start] + text[token.end() :].lstrip()
        if inside and start is not None and mark == "}":
            head = text[:start] if comma is None else text[:comma] + text[comma + 1 : start]
            return head + text[token.start() :]
        if mark in "{[":
            keys.append(None)
        elif mark in "}]":
            keys.pop()
        elif mark == ":" and previous:
            keys[-1] = json.loads(previous[0])
            start = previous.start() if keys == [table, name] else start
        elif mark == "," and inside:
            comma = token.start()
        previous = token
    return text
