"""Puts an MCP server's request for input to the user, as questions.

Every CLI passes such a request on in MCP's own format, so all drivers share this code.
"""

import json
from collections.abc import Callable
from typing import NamedTuple

from ..model.json_values import Json, first_string, obj, objs, plain, string, strings
from .driver import Driver

_LEAVE_OUT = "Leave it out"
_YES_NO = {"yes": True, "true": True, "no": False, "false": False}


class Elicitation(NamedTuple):
    """A request for input: either a form, given as a flat JSON Schema, or a URL for the user to visit."""

    server: str
    message: str
    schema: Json
    url: str = ""


def elicit(driver: Driver, asked: Elicitation, respond: Callable[[Json], None], cli_id: object) -> None:
    """Ask the user for each field of the form, or just to accept if it has none. `respond` gets MCP's result."""
    form = _Form(driver, asked, respond, cli_id)
    form.start()


class _Form:
    """Asks for the fields of one elicitation in turn, and asks again when an answer does not fit its field."""

    def __init__(self, driver: Driver, asked: Elicitation, respond: Callable[[Json], None], cli_id: object) -> None:
        self._driver = driver
        self._respond = respond
        self._cli_id = cli_id
        properties = plain(obj(asked.schema, "properties"))
        self._unanswered = [(name, obj(field)) for name, field in properties.items()]
        self._required = strings(asked.schema, "required")
        self._values: Json = {}
        parts = [f"{asked.server or 'An MCP server'} asks:", asked.message, asked.url]
        self._heading = " ".join(part for part in parts if part)

    def start(self) -> None:
        if self._unanswered:
            self._ask_next()
        else:
            options = ["Accept", "Decline"]
            self._driver.ask(self._on_confirmation, "question", self._heading, self._cli_id, options=options)

    def _on_confirmation(self, allowed: bool, text: str) -> None:
        if allowed and text.strip().lower() not in ("no", "decline"):
            self._respond({"action": "accept", "content": {}})
        else:
            self._respond({"action": "decline"})

    def _ask_next(self, problem: str = "") -> None:
        name, field = self._unanswered[0]
        label = first_string(field, "title", "description") or name
        title = f"{self._heading} ({label}) {problem}".strip()
        options = _choices(field)
        if name not in self._required:
            options.append(_LEAVE_OUT)
        self._driver.ask(self._on_answer, "question", title, self._cli_id, options=options)

    def _on_answer(self, allowed: bool, text: str) -> None:
        if not allowed:
            self._respond({"action": "decline"})
            return

        name, field = self._unanswered[0]
        if name in self._required or text != _LEAVE_OUT:
            try:
                self._values[name] = _parse_answer(field, text.strip())
            except ValueError as error:
                self._ask_next(str(error))
                return

        del self._unanswered[0]
        if self._unanswered:
            self._ask_next()
        else:
            self._respond({"action": "accept", "content": self._values})


def _choices(field: Json) -> list[str]:
    """Return the answers that a field offers. The list is empty if it takes free text."""
    if field.get("type") == "boolean":
        return ["Yes", "No"]
    schema = obj(field, "items") or field
    alternatives = objs(schema, "oneOf") + objs(schema, "anyOf")
    return strings(schema, "enum") or [string(each, "const") for each in alternatives]


def _parse_answer(field: Json, text: str) -> object:
    """Convert an answer to the field's type. Raises ValueError, with words for the user, if it does not fit."""
    match field.get("type"):
        case "boolean":
            if text.lower() not in _YES_NO:
                raise ValueError("Answer yes or no.")
            return _YES_NO[text.lower()]
        case "integer":
            return _parse_number(text, (int,), "Give a whole number.")
        case "number":
            return _parse_number(text, (int, float), "Give a number.")
        case "array":
            values = [each.strip() for each in text.split(",")]
            _check_choices(field, values)
            return values
        case _:
            _check_choices(field, [text])
            return text


def _parse_number(text: str, types: tuple[type, ...], advice: str) -> object:
    try:
        number = json.loads(text)
    except ValueError:
        raise ValueError(advice) from None
    if type(plain(number)) not in types:
        raise ValueError(advice)
    return number


def _check_choices(field: Json, values: list[str]) -> None:
    choices = _choices(field)
    if choices and not set(values) <= set(choices):
        raise ValueError(f"Choose from: {', '.join(choices)}.")
