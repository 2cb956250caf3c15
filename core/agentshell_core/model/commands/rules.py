"""Commands about policies, and what agents would make of them."""

from typing import Literal

from msgspec import Struct

from ..result import Enforcement
from ..rules import Policy
from . import Command, PlainOptions


class BuildPolicy(Command[tuple[Policy, list[str]]], frozen=True):
    """From rule options. With `import_claude`, the reply also lists what could not be taken over."""

    cwd: str
    options: PlainOptions = {}
    import_claude: bool = False


class ListPolicies(Command[dict[str, Policy]], frozen=True):
    """The presets and the saved ones."""


class SavePolicy(Command[None], frozen=True):
    name: str
    policy: Policy


class Rating(Struct, frozen=True):
    """`policy` includes the repository's denies. `rows` has a list for each agent."""

    policy: Policy
    rows: list[list[Enforcement]]
    warnings: list[str]
    problem: str | None = None


class RatePolicy(Command[Rating], frozen=True):
    """With `tolerant`, a repository file that cannot be read is the rating's `problem`, and no error."""

    policy: Policy
    agents: list[str]
    cwd: str
    check: str | None = None
    tolerant: bool = False
    versions: dict[str, str] = {}  # From `ListVersions`. A row says so if its agent's has not been tested.


class Prediction(Struct, frozen=True):
    """One that is not `certain` holds only if the agent asks first."""

    agent: str
    kind: str
    outcome: Literal["runs", "asks", "refused", "sandboxed", "unknown"]
    why: str
    certain: bool = True


class TryCall(Command[list[Prediction]], frozen=True):
    """What would happen to a command, a path or a URL on these agents. Nothing runs."""

    text: str
    policy: Policy
    agents: list[str]
    cwd: str
