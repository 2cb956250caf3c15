"""Masking obvious secrets in text that leaves the machine."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "[masked]"
# The formats that their issuers mark with a prefix.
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
_WORDS = (
    r"(?:api|access|private|secret|signing|encryption|master|account|license|client)[_-]?key|secret|token|password"
    r"|passwd|passphrase|credentials?|(?<=[_.-])(?:pass|pwd|auth)|(?-i:(?<=_)KEY)"
)
_SUFFIX = r"(?:[_-](?:base|key|prod|production|dev|test|staging|live|old|new|value|b64|base64|\d{1,3})){0,2}"
_SECRET_NAME = re.compile(rf"(?i:(?:{_WORDS}){_SUFFIX})$")
_NAMED = re.compile(
    rf"""(?P<name>(?i:(?:{_WORDS}){_SUFFIX}))(?P<sign>\\?["']?[ \t]{{0,40}}(?:=>|:=|=(?!=)|:(?![:=]))[ \t]{{0,40}})"""
    r"|(?P<option>--(?:password|passwd|token|api-key|secret) +)(?!-)"
)
_QUOTED = re.compile(r"""(\\")(?:(?!\\").)+|(")(?:\\.|[^"\\\n])+|(')[^'\n]+""")
_BARE = re.compile(r"""(?!\\?["'])\S+""")
_REST_OF_LINE = re.compile(r"[^\n]*\S")
_CODE = re.compile(
    r"(?:(?i:none|null|nil|true|false|str|string|bytes|int|bool|any|await|new)|\[masked\]|[{\[(|>]+)[,;:)]*"
    r"|\$\{.*|\$[A-Z_]+|\$\(.*|[A-Za-z_][\w.]*[(\[](?:.*[)\]'\",;])?"
)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z_.]*[,;)]+|[A-Za-z]+(?:[_.][A-Za-z_]+)+")


def _value_after(match: re.Match[str]) -> tuple[int, int] | None:
    """Where the value of a secret's name is. None if what follows is code, which holds no value."""
    text, start = match.string, match.end()
    if quoted := _QUOTED.match(text, start):
        inner = start + len(quoted[1] or quoted[2] or quoted[3])
        return None if text[inner : quoted.end()] == MASK else (inner, quoted.end())
    bare = _BARE.match(text, start)
    if not bare or _CODE.fullmatch(bare[0][:500]):
        return None
    is_setting = bool(match["option"]) or (match["name"].isupper() and match["sign"] == "=")
    if not is_setting and _VARIABLE.fullmatch(bare[0][:500]):
        return None
    # In a settings file a value runs to the end of its line, spaces included.
    line_start = text.rfind("\n", max(0, match.start() - 200), match.start()) + 1
    has_its_own_line = re.fullmatch(r"[\s+-]*[\w.-]*", text[line_start : match.start()][:300]) and not is_setting
    rest = _REST_OF_LINE.match(text, start) if has_its_own_line else None
    return start, (rest or bare).end()


class Masker:
    def __init__(self) -> None:
        self.count = 0

    def __call__(self, text: str) -> str:
        text, count = _TOKEN.subn(lambda match: (match["kept"] or match["login"] or "") + MASK, text)
        self.count += count
        pieces, done = [], 0
        for match in _NAMED.finditer(text):
            if match.start() >= done and (value := _value_after(match)):
                pieces += [text[done : value[0]], MASK]
                self.count += MASK not in text[value[0] : value[1]]
                done = value[1]
        return "".join([*pieces, text[done:]])

    def everywhere(self, value: Any, name: str = "") -> Any:
        """Mask the strings in JSON-like data, and the whole of one that has a secret's name."""
        if isinstance(value, dict):
            return {key: self.everywhere(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(item) for item in value]
        if isinstance(value, str) and value not in ("", MASK) and _SECRET_NAME.search(name[-100:]):
            self.count += 1
            return MASK
        return self(value) if isinstance(value, str) else value


def secret_values(environment: Mapping[str, str]) -> set[str]:
    """The values of the variables whose names say that they are secret. A CLI's error can echo one."""
    looks_secret = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
    return {value for name, value in environment.items() if looks_secret.search(name) and len(value) >= 8}


def without_values(text: str, values: Iterable[str]) -> str:
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text
