"""An MCP server's request for input, put to the user as questions. Every protocol passes on MCP's own shapes."""

import json
from collections.abc import Callable
from typing import NamedTuple

from ..model.json_values import Json, first_string, obj, objs, plain, string, strings
from .driver import Driver

_LEAVE_OUT = "Leave it out"
_YES_NO = {"yes": True, "true": True, "no": False, "false": False}


class Elicitation(NamedTuple):
    """Either a form, as a flat JSON Schema, or a URL for the user to visit."""

    server: str
    message: str
    schema: Json
    url: str = ""


def _choices(field: Json) -> list[str]:
    if field.get("type") == "boolean":
        return ["Yes", "No"]
    holder = obj(field, "items") or field
    return strings(holder, "enum") or [string(each, "const") for each in objs(holder, "oneOf") + objs(holder, "anyOf")]


def _value(field: Json, text: str) -> object:
    """Raises ValueError if the answer does not fit the field."""
    kind, text = field.get("type"), text.strip()
    if kind == "boolean":
        if text.lower() not in _YES_NO:
            raise ValueError("Answer yes or no.")
        return _YES_NO[text.lower()]
    if kind in ("integer", "number"):
        try:
            number = json.loads(text)
        except ValueError:
            number = None
        if type(plain(number)) not in ((int,) if kind == "integer" else (int, float)):
            raise ValueError("Give a whole number." if kind == "integer" else "Give a number.")
        return number
    values = [each.strip() for each in text.split(",")] if kind == "array" else [text]
    if (choices := _choices(field)) and not set(values) <= set(choices):
        raise ValueError(f"Choose from: {', '.join(choices)}.")
    return values if kind == "array" else text


def elicit(driver: Driver, asked: Elicitation, respond: Callable[[Json], None], cli_id: object) -> None:
    fields = [(name, obj(field)) for name, field in plain(obj(asked.schema, "properties")).items()]
    required, content = strings(asked.schema, "required"), {}
    heading = " ".join(filter(None, [f"{asked.server or 'An MCP server'} asks:", asked.message, asked.url]))

    def confirmed(allowed: bool, text: str) -> None:
        accepted = allowed and text.strip().lower() not in ("no", "decline")
        respond({"action": "accept", "content": {}} if accepted else {"action": "decline"})

    def answered(allowed: bool, text: str) -> None:
        if not allowed:
            return respond({"action": "decline"})
        name, field = fields[0]
        try:
            if name in required or text != _LEAVE_OUT:
                content[name] = _value(field, text)
        except ValueError as error:
            return ask_next(str(error))
        del fields[0]
        return ask_next() if fields else respond({"action": "accept", "content": content})

    def ask_next(problem: str = "") -> None:
        name, field = fields[0]
        title = f"{heading} ({first_string(field, 'title', 'description') or name}) {problem}".strip()
        options = _choices(field) + ([] if name in required else [_LEAVE_OUT])
        driver.ask(answered, "question", title, cli_id, options=options)

    if fields:
        ask_next()
    else:
        driver.ask(confirmed, "question", heading, cli_id, options=["Accept", "Decline"])
