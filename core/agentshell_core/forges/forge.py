"""This module says what we ask of a forge, and calls a forge's API through the user's own tool."""

import json
import re
from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple, TypeVar

import msgspec

from ..model.errors import AgentShellError
from ..model.issues import Issue
from ..model.pull_requests import ForgeName, PullRequest, Repository
from . import programs
from .programs import Ended

Answer = TypeVar("Answer")

_SECONDS = 30
_SIGNED_OUT = re.compile(r"HTTP 401|auth login|Unauthorized")
# A recent `gh` prints a coloured log only with this flag, which an older one refuses. We make the text inert.
_ALLOW_ESCAPES = "--allow-escape-sequences"
_WEB_ADDRESS = re.compile(r"https?://[!-~]+")
# A question to the user would hang, and a notice of a new release would get into our errors.
_QUIET = {"NO_COLOR": "1", "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1", "GLAB_CHECK_UPDATE": "false"}


class FailedCheck(NamedTuple):
    """This is a check that has failed on a pull request. `job` is the id by which its log can be read, if it can."""

    name: str
    summary: str
    job: str | None


class ReviewComment(NamedTuple):
    """This is an unresolved comment. Its lines are counted in the pull request's head, or for `old` in its base."""

    id: str
    author: str
    text: str
    path: str | None = None
    side: Literal["old", "new"] = "new"
    first: int | None = None
    last: int | None = None


class PullRequestReport(NamedTuple):
    """This holds all that a forge says of one pull request."""

    pull_request: PullRequest
    head: str
    body: str
    failed_checks: list[FailedCheck]
    comments: list[ReviewComment]


class Proposal(NamedTuple):
    """This names a branch of the repository `source`, which may be a fork, and the branch that it is meant for."""

    source: Repository
    branch: str
    base_branch: str


class Forge(ABC):
    """This reaches one repository on a forge. `cwd` is the user's checkout, where the tool may have settings."""

    NAME: ClassVar[ForgeName]
    TOOL: ClassVar[str]
    PUBLIC_HOST: ClassVar[str]

    def __init__(self, repository: Repository, cwd: str) -> None:
        self.repository = repository
        self._cwd = cwd

    @abstractmethod
    async def find_open(self, proposal: Proposal) -> int | None:
        """Return the number of the branch's open pull request, if it has one."""

    @abstractmethod
    async def open(self, proposal: Proposal, title: str, body: str, *, is_draft: bool) -> PullRequest:
        """Open a pull request."""

    @abstractmethod
    async def edit(self, pull_request: PullRequest, title: str | None, body: str | None) -> None:
        """Change the title, the description or both."""

    @abstractmethod
    async def report(self, number: int) -> PullRequestReport:
        """Return a pull request's state, checks and unresolved comments."""

    @abstractmethod
    async def log(self, job: str) -> str:
        """Return a failed job's log, up to where it failed."""

    @abstractmethod
    async def issue(self, number: int) -> Issue:
        """Return an issue with its comments."""

    @abstractmethod
    def page_for_opening(self, proposal: Proposal) -> str:
        """Return the address at which the user can open the pull request in a browser."""

    # Calling the tool.

    @property
    def how_to_sign_in(self) -> str:
        return f"{self.TOOL} auth login --hostname {self.repository.host}"

    async def is_signed_in(self) -> bool:
        """Say whether the tool has an account on this host. It sends nothing to a host that it does not know."""
        done = await self._run("auth", "status")
        return done.exit_code == 0

    async def _run(self, *arguments: str, stdin: bytes = b"") -> Ended:
        command = [self.TOOL, *arguments, f"--hostname={self.repository.host}"]
        return await programs.run(command, self._cwd, seconds=_SECONDS, stdin=stdin, env=_QUIET)

    async def _request(self, path: str, method: str = "GET", payload: object = None) -> bytes:
        """Return the body of the API's answer. What we send goes through stdin, where it cannot become an option."""
        arguments = ["api", path, f"--method={method}"]
        stdin = b""
        if payload is not None:
            arguments += ["--input=-", "--header=Content-Type: application/json"]
            stdin = json.dumps(payload).encode()
        done = await self._run(*arguments, stdin=stdin)
        if done.exit_code and method == "GET" and _ALLOW_ESCAPES in done.complaint:
            done = await self._run(*arguments, _ALLOW_ESCAPES)
        if done.exit_code == 0:
            return done.stdout
        if _SIGNED_OUT.search(done.complaint):
            raise AgentShellError(f"{self.TOOL} is not signed in to {self.repository.host}. Run: {self.how_to_sign_in}")
        # The tool prints only the status of some refusals, and the forge's reasons are in the body.
        with_body = done._replace(stderr=done.stderr + b"\n" + done.stdout[:400])
        raise AgentShellError(f"{self.repository} did not do what {self.TOOL} asked:\n{with_body.complaint}")

    async def _api(self, shape: type[Answer], path: str, method: str = "GET", payload: object = None) -> Answer:
        """Return the API's answer, which must have this shape."""
        body = await self._request(path, method, payload)
        try:
            return msgspec.json.decode(body.decode(errors="replace"), type=shape)
        except (msgspec.DecodeError, RecursionError) as error:
            raise AgentShellError(f"The answer of {self.repository.host} cannot be read: {error}.") from None


def web_address(url: str) -> str:
    """Return an address that a forge gave, provided that it is nothing else. It gets into prompts and terminals."""
    if not _WEB_ADDRESS.fullmatch(url):
        raise AgentShellError(f"The forge gave {url[:80]!r} where a web address belongs.")
    return url
