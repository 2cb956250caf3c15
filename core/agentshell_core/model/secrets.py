"""This module masks obvious secrets in text that leaves the machine.

It finds a secret in two ways: by its format, as with `ghp_…`, and by the name before it, as in `password = …`.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "[masked]"
# These are the formats that their issuers mark with a prefix. The groups `kept` and `login` are not masked.
_TOKEN = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=:,\\]*(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)?"
    r"|\b(?:sk-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}|whsec_\w{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}"
    r"|gl(?:pat|rt|dt|ptt)-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}"
    r"|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}|npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{40,}|hf_[A-Za-z0-9]{30,}|gsk_\w{40,}"
    r"|xai-\w{40,}|SG\.[\w-]{20,}\.[\w-]{30,}|do[opr]_v1_[0-9a-f]{60,}|dckr_pat_[\w-]{20,}|hv[sb]\.[\w-]{24,}"
    r"|shp(?:at|ss)_[0-9a-f]{32}|AGE-SECRET-KEY-1\w{50,}|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,})"
    r"|(?P<kept>(?i:\bbearer|authorization: (?:basic|token)) +(?=[\w.~+/-]{0,200}[\d_A-Z])(?=[\w.~+/-]{12})"
    r"|hooks\.slack\.com/services/)[\w.~+/-]+=*"
    r"|(?P<login>://[^\s/:@]{0,200}:)[^\s/]{1,200}(?=@)"
)
# A secret's name ends in one of these words, and then perhaps in suffixes such as `_prod`.
_WORDS = (
    r"(?:api|access|private|secret|signing|encryption|master|account|license|client)[_-]?key|secret|token|password"
    r"|passwd|passphrase|credentials?|(?<=[_.-])(?:pass|pwd|auth)|(?-i:(?<=_)KEY)"
)
_SUFFIX = r"(?:[_-](?:base|key|prod|production|dev|test|staging|live|old|new|value|b64|base64|\d{1,3})){0,2}"
_SECRET_NAME = re.compile(rf"(?i:(?:{_WORDS}){_SUFFIX})$")
# This matches all up to the value: a name with its `=` or `:`, or a command's option.
_NAMED = re.compile(
    rf"""(?P<name>(?i:(?:{_WORDS}){_SUFFIX}))(?P<sign>\\?["']?[ \t]{{0,40}}(?:=>|:=|=(?!=)|:(?![:=]))[ \t]{{0,40}})"""
    r"|(?P<option>--(?:password|passwd|token|api-key|secret) +)(?!-)"
)
# This matches an opening quote and the value, without the closing quote.
_QUOTED = re.compile(r"""(\\")(?:(?!\\").)+|(")(?:\\.|[^"\\\n])+|(')[^'\n]+""")
_BARE = re.compile(r"""(?!\\?["'])\S+""")
_REST_OF_LINE = re.compile(r"[^\n]*\S")
# In source code, what follows a secret's name is often a type, a call or a variable, and not the secret.
_CODE = re.compile(
    r"(?:(?i:none|null|nil|true|false|str|string|bytes|int|bool|any|await|new)|\[masked\]|[{\[(|>]+)[,;:)]*"
    r"|\$\{.*|\$[A-Z_]+|\$\(.*|[A-Za-z_][\w.]*[(\[](?:.*[)\]'\",;])?"
)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z_.]*[,;)]+|[A-Za-z]+(?:[_.][A-Za-z_]+)+")
_SECRET_VARIABLE_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8


class Masker:
    """Call a masker with a text to get it back with its secrets masked. `count` is how many it has masked so far."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, text: str) -> str:
        return self._mask_by_name(self._mask_by_format(text))

    def everywhere(self, value: Any, name: str = "") -> Any:
        """Mask the strings in JSON-like data. A string whose key is a secret's name is masked whole."""
        if isinstance(value, dict):
            return {key: self.everywhere(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(item) for item in value]
        if not isinstance(value, str):
            return value
        if value not in ("", MASK) and _SECRET_NAME.search(name[-100:]):
            self.count += 1
            return MASK
        return self(value)

    def _mask_by_format(self, text: str) -> str:
        masked, count = _TOKEN.subn(_masked_token, text)
        self.count += count
        return masked

    def _mask_by_name(self, text: str) -> str:
        pieces = []
        position = 0  # The text before this is in `pieces` already.
        for name in _NAMED.finditer(text):
            if name.start() < position:
                continue
            span = _value_after(name)
            if span is None:
                continue
            start, end = span
            pieces += [text[position:start], MASK]
            if MASK not in text[start:end]:  # Otherwise it has been counted for its format.
                self.count += 1
            position = end
        pieces.append(text[position:])
        return "".join(pieces)


def secret_values(environment: Mapping[str, str]) -> set[str]:
    """Return the values of the variables whose names say that they are secret. A CLI's error can echo one."""
    values = set()
    for name, value in environment.items():
        if _SECRET_VARIABLE_NAME.search(name) and len(value) >= _MIN_SECRET_LENGTH:
            values.add(value)
    return values


def without_values(text: str, values: Iterable[str]) -> str:
    """Mask these exact values. The longest goes first, since it may hold a shorter one."""
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text


def _masked_token(token: re.Match[str]) -> str:
    kept = token["kept"] or token["login"] or ""
    return kept + MASK


def _value_after(name: re.Match[str]) -> tuple[int, int] | None:
    """Return the start and end of the value after a secret's name. None if it is masked already, or is only code."""
    text = name.string
    start = name.end()
    quoted = _QUOTED.match(text, start)
    if quoted:
        opening_quote = quoted[1] or quoted[2] or quoted[3]
        value_start = start + len(opening_quote)
        if text[value_start : quoted.end()] == MASK:
            return None
        return value_start, quoted.end()

    bare = _BARE.match(text, start)
    if not bare:
        return None
    word = bare[0][:500]
    if _CODE.fullmatch(word):
        return None
    is_shell_setting = name["option"] or (name["name"].isupper() and name["sign"] == "=")
    if is_shell_setting:
        return start, bare.end()
    if _VARIABLE.fullmatch(word):
        return None
    if _starts_its_line(name):
        # In a settings file a value runs to the end of its line, spaces included.
        rest_of_line = _REST_OF_LINE.match(text, start) or bare
        return start, rest_of_line.end()
    return start, bare.end()


def _starts_its_line(name: re.Match[str]) -> bool:
    """Say whether only indentation, a diff's sign and the first part of the name stand before this match."""
    text = name.string
    line_start = text.rfind("\n", max(0, name.start() - 200), name.start()) + 1
    before = text[line_start : name.start()][:300]
    return re.fullmatch(r"[\s+-]*[\w.-]*", before) is not None
