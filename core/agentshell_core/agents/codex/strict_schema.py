"""OpenAI takes only a strict subset of JSON Schema: every object is closed, and every property is required.

An optional property is therefore sent as one that may be null, and such a null is dropped from the answer again.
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


def _strict(schema: Json, where: str) -> Json:
    for keyword in sorted(_UNSUPPORTED & schema.keys()):
        raise _refusal(where, f"uses {keyword}")
    result = {key: value for key, value in schema.items() if key not in ("oneOf", "default")}
    if alternatives := objs(schema, "anyOf") + objs(schema, "oneOf"):
        result["anyOf"] = [_strict(each, where) for each in alternatives]
    if items := obj(schema, "items"):
        result["items"] = _strict(items, f"{where}[]")
    for key in result.keys() & _DEFINITIONS:
        result[key] = {name: _strict(obj(each), name) for name, each in obj(schema, key).items()}
    if _is_object(schema):
        others = schema.get("additionalProperties")
        if obj(others) or (others is not False and not obj(schema, "properties")):
            raise _refusal(where, "allows properties that it does not name")
        properties = {}
        for name, each in obj(schema, "properties").items():
            inner = _strict(obj(each), f"{where}.{name}".lstrip("."))
            properties[name] = inner if name in strings(schema, "required") else {"anyOf": [inner, {"type": "null"}]}
        result |= {"type": schema.get("type", "object"), "properties": properties}
        result |= {"required": list(properties), "additionalProperties": False}
    return result


def strict(schema: Json) -> Json:
    if not _is_object(schema):
        raise _refusal("", "is not an object at its top")
    return _strict(schema, "")


def for_request(request: Request) -> Json | None:
    try:
        return None if request.schema is None else strict(request.schema)
    except UsageError:  # The launch has let it through as a best effort.
        return request.schema


def _branches(schema: Json, root: Json, depth: int = 0) -> list[Json]:
    """The schema with its references followed and its alternatives listed."""
    if depth > _MAX_REFERENCES:
        return []
    if isinstance(reference := schema.get("$ref"), str):
        return _branches(obj(dig(root, *reference.split("/")[1:])), root, depth + 1)
    alternatives = objs(schema, "anyOf") + objs(schema, "oneOf")
    return [schema, *(branch for each in alternatives for branch in _branches(each, root, depth + 1))]


def without_fillers(value: Any, schema: Json, root: Json | None = None) -> Any:
    """The answer without the nulls that stand for properties which were left out."""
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
        if item is not None or not fitting or may_be_null or name in strings(fitting, "required"):
            kept[name] = without_fillers(item, inner, root)
    return kept
