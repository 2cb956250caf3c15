"""Describes an MCP server, as any CLI may have it."""

import re
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from .errors import UsageError
from .secret_names import is_secret_name
from .secrets import MASK, Masker

_SECRET_OPTION = re.compile("-.*(key|token|secret|password)", re.IGNORECASE)


def _takes_a_secret(argument: str) -> bool:
    """Say whether an argument is an option whose value, which comes next, is a secret."""
    if not argument.startswith("-") or "=" in argument:
        return False
    return _SECRET_OPTION.fullmatch(argument) is not None or is_secret_name(argument)


class MCPServerSpec(Struct, frozen=True):
    """Says how to reach an MCP server. A stdio server has a `command`, and an HTTP server a `url`."""

    name: str
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}

    def masked(self) -> "MCPServerSpec":
        """Return a copy that is safe to show, with every value that may be a secret masked."""
        mask = Masker()
        args = []
        previous = ""
        for arg in self.args:
            if _takes_a_secret(previous):
                args.append(MASK)
            else:
                args.append(mask(arg))
            previous = arg
        return replace(
            self,
            args=args,
            env=dict.fromkeys(self.env, MASK),
            url=self.url and re.sub(r"=[^&]*", f"={MASK}", mask(self.url)),
            headers=dict.fromkeys(self.headers, MASK),
        )

    @property
    def may_hold_secret(self) -> bool:
        """Whether it has a variable, a header, or an argument or URL with something to mask."""
        return self.masked() != self

    def summary(self) -> str:
        """Return the server on one line, with values masked."""
        shown = self.masked()
        pairs = [f"{key}={value}" for key, value in (shown.env | shown.headers).items()]
        return " ".join([shown.url or shown.command or "", *shown.args, *pairs])

    def check(self) -> None:
        """Raise a `UsageError` unless this describes a server that can be added."""
        if not re.fullmatch(r"[A-Za-z0-9_][\w-]*", self.name, re.ASCII):
            raise UsageError(f"{self.name!r} is no name for a server: use letters, digits, dashes and underscores.")
        if bool(self.command) == bool(self.url):
            raise UsageError("An MCP server needs either a command or a URL.")
        if self.url and not (re.match(r"https?://[^\s\[\]]+$|https?://\[", self.url) and urlsplit(self.url).netloc):
            raise UsageError("A server's URL starts with http:// or https://.")
        if (self.url and (self.env or self.args)) or (self.command and self.headers):
            raise UsageError("Arguments and environment go with a command, and headers with a URL.")
