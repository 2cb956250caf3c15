"""A user's own model provider. Copilot reads these variables itself, but not when it runs as a server."""

import re
from collections.abc import Mapping

from ...model.json_values import Json

_PREFIX = "COPILOT_PROVIDER_"
_TEXTS = {
    "baseUrl": "BASE_URL",
    "type": "TYPE",
    "apiKey": "API_KEY",
    "apiKeyCommand": "API_KEY_COMMAND",
    "bearerToken": "BEARER_TOKEN",
    "wireApi": "WIRE_API",
    "transport": "TRANSPORT",
    "modelId": "MODEL_ID",
    "wireModel": "WIRE_MODEL",
}
_NUMBERS = {"maxPromptTokens": "MAX_PROMPT_TOKENS", "maxOutputTokens": "MAX_OUTPUT_TOKENS"}


def provider_in(env: Mapping[str, str]) -> Json:
    given = {name.removeprefix(_PREFIX): value.strip() for name, value in env.items() if name.startswith(_PREFIX)}
    provider: Json = {key: given[name] for key, name in _TEXTS.items() if given.get(name)}
    provider |= {key: int(given[name]) for key, name in _NUMBERS.items() if given.get(name, "").isdecimal()}
    if version := given.get("AZURE_API_VERSION"):
        provider["azure"] = {"apiVersion": version}
    lines = (line.partition(":") for line in re.split(r"\n|\\n", given.get("HEADERS", "")))
    if headers := {name.strip(): value.strip() for name, colon, value in lines if colon}:
        provider["headers"] = headers
    return provider
