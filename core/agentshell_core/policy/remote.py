"""Whether a `web_fetch` or an `mcp` pattern covers a call."""

import contextlib
import posixpath
import re
from urllib.parse import unquote, urlsplit

from . import globs

URL_PATTERN = re.compile(r"(?:(?P<scheme>[\w*]+)://)?(?P<host>\[.*?\]|[^/:]*)(?::(?P<port>\d+|\*))?(?P<path>/.*)?")
_PORTS = {"http": 80, "https": 443}


def _with_scheme(url: str) -> str:
    return url.replace("\\", "/") if "//" in url else f"//{url}"


def host_of(url: str) -> str:
    try:
        return (urlsplit(_with_scheme(url)).hostname or "").rstrip(".")
    except ValueError:
        return ""


def _in_ascii(host: str) -> str:
    with contextlib.suppress(UnicodeError):
        return unquote(host).encode("idna").decode()
    return host


def allows_url(pattern: str, url: str) -> bool:
    """Without a slash it is matched to the host, or `*.example.com` would allow https://other.test/?.example.com"""
    texts = [url, host_of(url)] if "/" in pattern else [host_of(url)]
    return any(globs.matches_command(pattern.lower(), text.lower()) for text in texts if text)


def denies_url(pattern: str, url: str) -> bool:
    """Whatever the scheme, a host with its subdomains, and a path with all below it."""
    pattern, url = pattern.lower(), url.lower()
    if any(globs.matches_command(pattern, text) for text in (url, host_of(url))):
        return True
    wanted, host = URL_PATTERN.fullmatch(pattern), _in_ascii(host_of(url))
    if not (wanted and host):
        return False
    domain = _in_ascii(re.sub(r"^\*?\.", "", wanted["host"]).strip("[].")) or "*"
    if not (globs.matches(domain, host) or globs.matches(f"*.{domain}", host)):
        return False
    parts = urlsplit(_with_scheme(url))
    with contextlib.suppress(ValueError):
        if wanted["port"] not in (None, "*", str(parts.port or _PORTS.get(parts.scheme))):
            return False
    path = posixpath.normpath("/" + unquote(parts.path).lstrip("/")).rstrip("/")
    folder = unquote(wanted["path"] or "").removesuffix("/**").removesuffix("/*").rstrip("/")
    texts = (path, f"{path}?{unquote(parts.query)}")
    return any(globs.matches(each, text) for each in (folder, f"{folder}/*") for text in texts)


def _folded(name: str) -> str:
    """An MCP name as the CLIs give it to the model, with `_` for any other sign."""
    return re.sub(r"[^a-z0-9/*?\\]", "_", name.lower())


def _run_together(name: str) -> str:
    return re.sub(r"[_/]+", "_", _folded(name)).strip("_")


def allows_tool(pattern: str, target: str, *, has_folded_names: bool) -> bool:
    fold = _folded if has_folded_names else str.lower
    return any(globs.matches(fold(pattern), fold(text)) for text in (target, target.partition("/")[0]))


def denies_tool(pattern: str, target: str) -> bool:
    """Each CLI joins server and tool in its own way: `mcp__a__b`, `mcp_a_b`, `a_b`, `a-b`, `a:b` or `a(b)`."""
    if allows_tool(pattern.rstrip("/"), target, has_folded_names=True):
        return True
    if "/" in pattern:
        return False
    together = _run_together(pattern)
    names = [_run_together(each) for each in (target, *target.split("/", 1))]
    return any(globs.matches(each, name) for each in (together, together.removeprefix("mcp_")) for name in names)
