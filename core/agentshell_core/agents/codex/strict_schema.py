"""Rewrites a JSON Schema into the strict subset that OpenAI takes, and tidies the answer afterwards.

In that subset every object is closed, and every property is required. An optional property is therefore sent as one
that may be null, and such a null is dropped from the answer again.
"""

from typing import Any

from ...model.errors import UsageError
from ...model.json_values import Json, dig, obj, objs, strings
from ...model.naming import option
from ...model.request import Request

_UNSUPPORTED = {"allOf", "not", "if", "then", "else", "patternProperties", "dependentRequired", "dependentSchemas"}
_DEFINITIONS = ("$defs", "definitions")
_MAX_REFERENCES = 32


def _refusal(where: str, problem: str) -> UsageError:
    return UsageError(
        f"codex takes only OpenAI's strict schemas, and {where or 'this one'} {problem}. "
        f"claude can take it, or give {option('best_effort')} to send it as it is."
    )


def _is_object(schema: Json) -> bool:
    return "object" in strings(schema, "type") or "properties" in schema


def _alternatives(schema: Json) -> list[Json]:
    return objs(schema, "anyOf") + objs(schema, "oneOf")


def _strict(schema: Json, where: str) -> Json:
    """Rewrite one part of a schema. `where` is its path, for an error message."""
    unsupported = sorted(_UNSUPPORTED & schema.keys())
    if unsupported:
        raise _refusal(where, f"uses {unsupported[0]}")

    result = {key: value for key, value in schema.items() if key not in ("oneOf", "default")}
    alternatives = _alternatives(schema)
    if alternatives:
        result["anyOf"] = [_strict(each, where) for each in alternatives]
    items = obj(schema, "items")
    if items:
        result["items"] = _strict(items, f"{where}[]")
    for key in result.keys() & _DEFINITIONS:
        result[key] = {name: _strict(obj(each), name) for name, each in obj(schema, key).items()}
    if _is_object(schema):
        result |= _closed_object(schema, where)
    return result


def _closed_object(schema: Json, where: str) -> Json:
    """Return the keywords that make an object's schema closed, with every property required."""
    others = schema.get("additionalProperties")
    is_free_form = others is not False and not obj(schema, "properties")
    if obj(others) or is_free_form:
        raise _refusal(where, "allows properties that it does not name")

    properties = {}
    for name, each in obj(schema, "properties").items():
        inner = _strict(obj(each), f"{where}.{name}".lstrip("."))
        if name not in strings(schema, "required"):
            inner = {"anyOf": [inner, {"type": "null"}]}
        properties[name] = inner
    return {
        "type": schema.get("type", "object"),
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def strict(schema: Json) -> Json:
    """Return the schema in the strict subset. Raises UsageError if it cannot be expressed there."""
    if not _is_object(schema):
        raise _refusal("", "is not an object at its top")
    return _strict(schema, "")


def for_request(request: Request) -> Json | None:
    """Return the schema to send with a turn."""
    if request.schema is None:
        return None
    try:
        return strict(request.schema)
    except UsageError:
        # The launch has let it through as a best effort.
        return request.schema


def _branches(schema: Json, root: Json, depth: int = 0) -> list[Json]:
    """Return the schema and all its alternatives, with references followed."""
    if depth > _MAX_REFERENCES:
        return []
    reference = schema.get("$ref")
    if isinstance(reference, str):
        target = obj(dig(root, *reference.split("/")[1:]))
        return _branches(target, root, depth + 1)
    branches = [schema]
    for alternative in _alternatives(schema):
        branches += _branches(alternative, root, depth + 1)
    return branches


def without_fillers(value: Any, schema: Json, root: Json | None = None) -> Any:
    """Return the answer without the nulls that stand for properties which were left out."""
    root = root or schema
    branches = _branches(schema, root)
    if isinstance(value, list):
        items = next((obj(branch, "items") for branch in branches if "items" in branch), {})
        return [without_fillers(item, items, root) for item in value]
    if not isinstance(value, dict):
        return value
    fitting = next((branch for branch in branches if value.keys() <= obj(branch, "properties").keys()), {})
    kept = {}
    for name, item in value.items():
        inner = obj(fitting, "properties", name)
        may_be_null = any("null" in strings(branch, "type") for branch in _branches(inner, root))
        is_optional = bool(fitting) and name not in strings(fitting, "required")
        is_filler = item is None and is_optional and not may_be_null
        if not is_filler:
            kept[name] = without_fillers(item, inner, root)
    return kept
