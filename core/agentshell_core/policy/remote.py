"""This module says whether a `web_fetch` pattern covers a URL, and whether an `mcp` pattern covers a tool."""

import posixpath
import re
from urllib.parse import SplitResult, unquote, urlsplit

from . import globs

URL_PATTERN = re.compile(r"(?:(?P<scheme>[\w*]+)://)?(?P<host>\[.*?\]|[^/:]*)(?::(?P<port>\d+|\*))?(?P<path>/.*)?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


# URLs.


def host_of(url: str) -> str:
    """Return the URL's host in lower case, or nothing if it has none."""
    try:
        host = _split(url).hostname or ""
    except ValueError:
        return ""
    return host.rstrip(".")


def allows_url(pattern: str, url: str) -> bool:
    """Say whether an allow covers the URL.

    A pattern without a slash is matched only to the host. Otherwise `*.example.com` would allow
    `https://other.test/?.example.com`.
    """
    texts = [host_of(url)]
    if "/" in pattern:
        texts.append(url)
    return any(globs.matches_command(pattern.lower(), text.lower()) for text in texts if text)


def denies_url(pattern: str, url: str) -> bool:
    """Say whether a deny covers the URL. It covers any scheme, a host's subdomains, and all that is below a path."""
    pattern = pattern.lower()
    url = url.lower()
    if globs.matches_command(pattern, url) or globs.matches_command(pattern, host_of(url)):
        return True

    denied = URL_PATTERN.fullmatch(pattern)
    host = _in_ascii(host_of(url))
    if not denied or not host or not _covers_host(denied["host"], host):
        return False
    parts = _split(url)
    return _covers_port(denied["port"], parts) and _covers_path(denied["path"] or "", parts)


def _covers_host(pattern: str, host: str) -> bool:
    without_subdomain_wildcard = re.sub(r"^\*?\.", "", pattern)
    domain = _in_ascii(without_subdomain_wildcard.strip("[].")) or "*"
    return globs.matches(domain, host) or globs.matches(f"*.{domain}", host)


def _covers_port(pattern: str | None, url: SplitResult) -> bool:
    try:
        port = url.port or _DEFAULT_PORTS.get(url.scheme)
    except ValueError:
        return True  # We cannot read the port, so the deny errs wide.
    return pattern in (None, "*", str(port))


def _covers_path(pattern: str, url: SplitResult) -> bool:
    path = posixpath.normpath("/" + unquote(url.path).lstrip("/")).rstrip("/")
    folder = unquote(pattern).removesuffix("/**").removesuffix("/*").rstrip("/")
    for text in (path, f"{path}?{unquote(url.query)}"):
        if globs.matches(folder, text) or globs.matches(f"{folder}/*", text):
            return True
    return False


def _split(url: str) -> SplitResult:
    """Split a URL that may lack its scheme. As in a browser, a backslash in a whole URL counts as a slash."""
    if "//" in url:
        return urlsplit(url.replace("\\", "/"))
    return urlsplit(f"//{url}")


def _in_ascii(host: str) -> str:
    try:
        return unquote(host).encode("idna").decode()
    except UnicodeError:
        return host


# MCP tools, each of which is named `server/tool`.


def allows_tool(pattern: str, target: str, *, has_folded_names: bool) -> bool:
    """Say whether an allow names the tool or its server. `has_folded_names` says that the CLI has put `_` for signs."""
    fold = _folded if has_folded_names else str.lower
    server = target.partition("/")[0]
    return globs.matches(fold(pattern), fold(target)) or globs.matches(fold(pattern), fold(server))


def denies_tool(pattern: str, target: str) -> bool:
    """Say whether a deny names the tool or its server, in our spelling or in any CLI's.

    Each CLI joins server and tool in its own way: `mcp__a__b`, `mcp_a_b`, `a_b`, `a-b`, `a:b` or `a(b)`.
    """
    if allows_tool(pattern.rstrip("/"), target, has_folded_names=True):
        return True
    if "/" in pattern:
        return False
    denied = _run_together(pattern)
    for name in (target, *target.split("/", 1)):
        joined = _run_together(name)
        if globs.matches(denied, joined) or globs.matches(denied.removeprefix("mcp_"), joined):
            return True
    return False


def _folded(name: str) -> str:
    """Spell an MCP name as the CLIs give it to the model: in lower case, with `_` for any other sign."""
    return re.sub(r"[^a-z0-9/*?\\]", "_", name.lower())


def _run_together(name: str) -> str:
    """Fold a name, and join its words with single underscores."""
    return re.sub(r"[_/]+", "_", _folded(name)).strip("_")
