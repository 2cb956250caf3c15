"""Reads the variables that name a user's own model provider. Copilot reads them itself, but not as a server."""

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


def _parse_headers(text: str) -> dict[str, str]:
    """Parse `Name: value` lines, which end in a line break or in a backslash and an n."""
    headers = {}
    for line in re.split(r"\n|\\n", text):
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip()] = value.strip()
    return headers


def provider_in(env: Mapping[str, str]) -> Json:
    """Return the `provider` settings for a session, from the `COPILOT_PROVIDER_` variables."""
    given = {name.removeprefix(_PREFIX): value.strip() for name, value in env.items() if name.startswith(_PREFIX)}
    provider: Json = {key: given[name] for key, name in _TEXTS.items() if given.get(name)}
    provider |= {key: int(given[name]) for key, name in _NUMBERS.items() if given.get(name, "").isdecimal()}
    if given.get("AZURE_API_VERSION"):
        provider["azure"] = {"apiVersion": given["AZURE_API_VERSION"]}
    headers = _parse_headers(given.get("HEADERS", ""))
    if headers:
        provider["headers"] = headers
    return provider
