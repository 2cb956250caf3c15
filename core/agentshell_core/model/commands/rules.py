"""Commands about policies, and what agents would make of them."""

from typing import Literal

from msgspec import Struct, field

from ..calls import Decision
from ..disclosure import Excerpt, Screened
from ..options import Options
from ..result import Enforcement
from ..rules import Policy, Rule, Verb
from . import Command


class BuildPolicy(Command[tuple[Policy, list[str]]], frozen=True):
    """Build a policy from rule options. With `import_claude`, the reply also lists what was not taken over."""

    cwd: str
    options: Options = field(default_factory=Options)
    import_claude: bool = False


class ListPolicies(Command[dict[str, Policy]], frozen=True):
    """List the presets and the saved policies."""


class SavePolicy(Command[None], frozen=True):
    """Save a policy. Without `replaces`, a different one of that name is an error."""

    name: str
    policy: Policy
    replaces: bool = False


class ScreenExcerpts(Command[Screened], frozen=True):
    """Take out of these excerpts what an agent with this policy may not read. Every prompt that we write needs this.

    The agent works in `cwd`. If that is a worktree, `home` is the user's own directory.
    """

    excerpts: list[Excerpt]
    policy: Policy
    cwd: str
    home: str | None = None


class Rating(Struct, frozen=True):
    """Says how far agents hold to a `policy`, which includes the standing rules. `rows` has a list for each."""

    policy: Policy
    rows: list[list[Enforcement]]
    warnings: list[str]
    problem: str | None = None
    runs_check: bool = False  # One of the agents may run the check unasked.


class RatePolicy(Command[Rating], frozen=True):
    """Rate how far these agents hold to a policy.

    With `tolerant`, a repository file that cannot be read is the rating's `problem`, and no error.
    """

    policy: Policy
    agents: list[str]
    cwd: str
    check: str | None = None
    tolerant: bool = False
    versions: dict[str, str] = {}  # From `ListVersions`. A row says so if its agent's has not been tested.
    grants: tuple[Rule, ...] = ()
    in_worktree: bool = False  # The agents work in worktrees, where they are confined by default.


class Prediction(Struct, frozen=True):
    """Says what one agent would do with a call. One that is not `certain` holds only if the agent asks first."""

    agent: str
    kind: str
    outcome: Literal["runs", "asks", "refused", "unknown"]
    why: str
    certain: bool = True


class TryCall(Command[list[Prediction]], frozen=True):
    """Predict what would happen to a command, a path or a URL on these agents. Nothing runs."""

    text: str
    policy: Policy
    agents: list[str]
    cwd: str
    grants: tuple[Rule, ...] = ()


class Coverage(Struct, frozen=True):
    """Lists the files that a rule matches.

    `files` are the first of `count`. It is not complete if the project has more files than were looked at.
    """

    files: list[str]
    count: int
    is_complete: bool


class FindCovered(Command[Coverage], frozen=True):
    """Find the project's files that a `read` or `edit` rule matches now."""

    verb: Verb
    rule: Rule
    cwd: str
    from_root: bool = False  # As a grant's paths start.


class JudgeCall(Command[Decision], frozen=True):
    """Decide on one `KIND:SUBJECT`, with the repository's denies. Nothing runs."""

    text: str
    policy: Policy
    cwd: str


class Verification(Struct, frozen=True):
    """Holds what `VerifyPolicy` found. `failures` are the rows that were claimed as `enforced`, and broke."""

    rows: list[Enforcement]
    failures: list[Enforcement]
    version: str | None = None


class VerifyPolicy(Command[Verification], frozen=True):
    """Have the installed CLI attempt what the rules forbid, against a scripted model. The results are kept."""

    policy: Policy
    agent: str
    cwd: str
    check: str | None = None
