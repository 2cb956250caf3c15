"""This module chooses among a checkout's remotes, and reads their addresses. Its functions block."""

import contextlib
import re
import subprocess
from typing import NamedTuple
from urllib.parse import urlsplit

from ..model import caller
from ..model.errors import UsageError, unknown
from ..model.pull_requests import Repository
from ..workspace.git import git

_SCP_FORM = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.+)")
_HOST = re.compile(r"[a-z0-9][a-z0-9._-]*")
_PATH = re.compile(r"(?:\w[\w.+-]*/)+[\w.+-]+", re.ASCII)
_CREDENTIALS = re.compile(r"^(https?://)[^/]*@|^(\w+://)[^/:]*:[^/]*@", re.IGNORECASE)
# These take ssh on the port of HTTPS, for networks that block its own.
_WEB_HOSTS = {"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com", "www.github.com": "github.com"}
_SSH_SECONDS = 5


class Remote(NamedTuple):
    """This is a remote of the user's checkout. `repository` is None if its address is a folder."""

    name: str
    urls: list[str]  # git pushes to all of them.
    repository: Repository | None

    @property
    def shown_urls(self) -> list[str]:
        """Return its addresses without any token or password."""
        return [_CREDENTIALS.sub(r"\1\2", url) for url in self.urls]

    @property
    def place(self) -> str:
        if self.repository:
            return str(self.repository)
        return self.shown_urls[0]


def names(root: str) -> list[str]:
    return git.git(root, "remote").split()


def read(root: str, name: str, *, for_pushing: bool) -> Remote:
    """Return a remote with the addresses that git pushes to, or else with the one that it fetches from."""
    known = names(root)
    if name not in known:
        raise unknown("remote", name, known)
    as_written = _setting(root, f"remote.{name}.url")
    flags = []
    if for_pushing:
        flags = ["--push", "--all"]
        as_written = _setting(root, f"remote.{name}.pushurl") or as_written
    urls = git.git(root, "remote", "get-url", *flags, "--", name).splitlines()
    # `insteadOf` may spell out a short form, or it may lead from the forge's address to a folder that mirrors it.
    return Remote(name, urls, repository_at(urls[0]) or repository_at(as_written))


def usual_for_pushing(root: str, target: str) -> str:
    """Return the remote that gets new branches: the one that git is told to push to, or else origin."""
    wishes = [
        _setting(root, f"branch.{target}.pushRemote"),
        _setting(root, "remote.pushDefault"),
        "origin",
        _setting(root, f"branch.{target}.remote"),
    ]
    known = names(root)
    if len(known) == 1:
        return known[0]
    for name in wishes:
        if name in known:
            return name
    if not known:
        raise UsageError("This repository has no remote. Add one with: git remote add origin URL")
    raise UsageError(f"This repository has several remotes, and no origin. Name one with --remote: {', '.join(known)}.")


def usual_base(root: str, target: str, pushed_to: Remote) -> str:
    """Return the remote that takes pull requests and has the issues. It is on the same host as `pushed_to`."""
    known = names(root)
    chosen_in_a_tool = [
        name
        for name in known
        if "base" in (_setting(root, f"remote.{name}.gh-resolved"), _setting(root, f"remote.{name}.glab-resolved"))
    ]
    for name in [*chosen_in_a_tool, "upstream", _setting(root, f"branch.{target}.remote"), "origin"]:
        if name in known and host_of(read(root, name, for_pushing=False)) == host_of(pushed_to):
            return name
    return pushed_to.name


def branch_followed_by(root: str, target: str) -> str:
    """Return the name that the user's branch has on its remote, or its own name if it follows none."""
    followed = _setting(root, f"branch.{target}.merge").removeprefix("refs/heads/")
    if followed and _setting(root, f"branch.{target}.remote") != ".":
        return followed
    return target


def host_of(remote: Remote) -> str | None:
    return remote.repository.host if remote.repository else None


def _setting(root: str, key: str) -> str:
    return git.run(root, "config", "--get", key).stdout.decode(errors="replace").strip()


def repository_at(url: str) -> Repository | None:
    """Return the repository that one of git's addresses names, or None if it has no host."""
    scp_form = _SCP_FORM.fullmatch(url.strip())
    if scp_form:
        url = f"ssh://{scp_form[1]}/{scp_form[2]}"
    try:
        parts = urlsplit(url.strip())
    except ValueError:
        return None
    host = parts.hostname or ""
    path = parts.path.strip("/").removesuffix(".git")
    if parts.scheme == "file" or not _HOST.fullmatch(host) or not _PATH.fullmatch(path):
        return None
    if "ssh" in parts.scheme and host not in _WEB_HOSTS.values():
        # ssh's config tells letter case apart, which `hostname` has given up.
        start = parts.netloc.lower().rindex(host)
        host = _behind_ssh_alias(parts.netloc[start : start + len(host)])
    return Repository(_WEB_HOSTS.get(host, host), path)


def _behind_ssh_alias(alias: str) -> str:
    """Return the host that the user's ssh config means by a name such as `github-work`. It connects to nothing."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        settings = subprocess.run(
            ["ssh", "-G", "--", alias],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=caller.variables(),
            timeout=_SSH_SECONDS,
        )
        found = re.search(rf"^hostname ({_HOST.pattern})$", settings.stdout.decode(errors="replace"), re.MULTILINE)
        if found:
            return found[1]
    return alias.lower()
