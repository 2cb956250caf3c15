"""Masking obvious secrets in text that leaves the machine."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

MASK = "[masked]"
_NAME = r"(?:api[_-]?key|secret(?:[_-]access)?(?:[_-]?key)?|token|password|passwd|private[_-]key)"
_SECRET = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=:,\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|\b(?:sk-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}"
    r"|xox[abeprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|npm_\w{30,}|hf_[A-Za-z0-9]{30,}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,})"
    r"|(?P<bearer>(?i:\bbearer|authorization: basic) +)(?=[\w.~+/-]{0,200}[\d_A-Z])[\w.~+/-]{12,}=*"
    r"|(?P<login>://[^\s/:@]{1,200}:)[^\s/@]{1,200}(?=@)"
    rf"|(?P<name>(?i:{_NAME})\\?[\"']? ?[=:] ?\\?[\"']?)(?=[\w./+~-]{{0,200}}\d)[\w./+~-]{{8,}}+=*(?![(\[])"
)


class Masker:
    def __init__(self) -> None:
        self.count = 0

    def __call__(self, text: str) -> str:
        masked, count = _SECRET.subn(lambda m: (m["bearer"] or m["login"] or m["name"] or "") + MASK, text)
        self.count += count
        return masked

    def everywhere(self, value: Any) -> Any:
        """Mask the strings in JSON-like data."""
        if isinstance(value, dict):
            return {key: self.everywhere(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.everywhere(item) for item in value]
        return self(value) if isinstance(value, str) else value


def secret_values(environment: Mapping[str, str]) -> set[str]:
    """The values of the variables whose names say that they are secret. A CLI's error can echo one."""
    looks_secret = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
    return {value for name, value in environment.items() if looks_secret.search(name) and len(value) >= 8}


def without_values(text: str, values: Iterable[str]) -> str:
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return text
