"""Turning an option's value, as a command line or a Python program gives it, into plain data that is checked."""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from .caller import StrPath
from .errors import UsageError
from .json_values import plain
from .text import well_formed


class ParseContext(NamedTuple):
    """What a parser needs of the caller's machine."""

    option: str  # The option, spelt as the caller would write it.
    locate: Callable[[StrPath], str]  # Returns a path as the engine is to get it.
    read_file: Callable[[StrPath], str]


class Parser(NamedTuple):
    """One kind of value. `python_type` is what the library accepts, and `shape` how a command line gives it."""

    parse: Callable[[Any, ParseContext], object]
    python_type: str
    shape: Literal["switch", "on or off", "word", "words", "number", "path", "paths"]


def _as_list(value: object) -> list[Any]:
    """Return the items of a list, where a lone string or path stands for a list of one."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]


def _switch(value: object, _: ParseContext) -> bool:
    return bool(value)


def _as_given(value: str, _: ParseContext) -> str:
    return value


def _text(value: str, _: ParseContext) -> str | None:
    """Return a text without the spaces around it. An empty one asks for the CLI's default."""
    return well_formed(value).strip() or None


def _lower_case_text(value: str, context: ParseContext) -> str | None:
    return _text(value.lower(), context)


def _words(value: Iterable[str], _: ParseContext) -> tuple[str, ...]:
    return tuple(_as_list(value))


def _positive_number(value: float, context: ParseContext) -> float:
    if not (math.isfinite(value) and value > 0):
        raise UsageError(f"{context.option} must be a number above 0.")
    return value


def _issue_number(value: int | str, context: ParseContext) -> int:
    digits = str(value).strip().removeprefix("#")
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", digits):
        raise UsageError(f"{context.option} takes an issue's number, such as 12.")
    return int(digits)


def _path(value: StrPath, context: ParseContext) -> str:
    return context.locate(value)


def _paths(value: Iterable[StrPath], context: ParseContext) -> tuple[str, ...]:
    return tuple(map(context.locate, _as_list(value)))


def _variables(value: Mapping[str, str], _: ParseContext) -> dict[str, str]:
    return dict(value)


def _json_schema(value: Mapping[str, Any] | StrPath, context: ParseContext) -> dict[str, Any]:
    """Return a schema that is given as a mapping, or read it from the file that is named."""
    if isinstance(value, Mapping):
        return dict(plain(dict(value)))
    try:
        schema = json.loads(context.read_file(value))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UsageError(f"{value} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise UsageError(f"{value} must hold a JSON Schema object.")
    return dict(plain(schema))


SWITCH = Parser(_switch, "bool", "switch")
ON_OR_OFF = Parser(_switch, "bool", "on or off")
NAME = Parser(_as_given, "str", "word")
TEXT = Parser(_text, "str", "word")
LOWER_CASE_TEXT = Parser(_lower_case_text, "str", "word")
RULES = Parser(_words, "Iterable[str]", "words")
POSITIVE_NUMBER = Parser(_positive_number, "float", "number")
ISSUE_NUMBER = Parser(_issue_number, "int", "word")
PATH = Parser(_path, "StrPath", "path")
PATHS = Parser(_paths, "Iterable[StrPath]", "paths")
VARIABLES = Parser(_variables, "Mapping[str, str]", "words")
JSON_SCHEMA = Parser(_json_schema, "Mapping[str, Any] | StrPath", "path")
