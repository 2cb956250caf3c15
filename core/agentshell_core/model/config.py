"""Declares the settings of config.toml."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from .request import Limits
from .rules import Policy, SandboxMethod

Notify = Literal["bell", "desktop", "off"]


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """Holds one entry of `[agents]`, which adjusts a built-in agent or defines another."""

    protocol: str | None = None
    command: list[str] = []
    args: list[str] = []
    env: dict[str, str] = {}
    model: str | None = None
    instructions: str | None = None  # Added to the system prompt.
    auth: str | None = None  # For an ACP agent: the id of its way to sign in.


class HostSettings(Struct, frozen=True, forbid_unknown_fields=True):
    command: list[str] = []  # Without one, it is reached through ssh.


class WorktreeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    copy: list[str] = []
    setup: str | None = None
    dependencies_mb: Annotated[float, Meta(ge=0, le=1e9)] = 5000


class SandboxSettings(Struct, frozen=True, forbid_unknown_fields=True):
    writable: list[str] = []
    readable: list[str] = []  # Credentials and sockets that would be hidden.
    variables: list[str] = []  # Environment variables with keys, which a check or a set-up would not get.
    check_network: bool = True
    methods: tuple[SandboxMethod, ...] = ("bubblewrap", "landlock", "seatbelt")


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    default_agents: list[str] = []
    policy: str | None = None
    check: str | None = None
    theme: str | None = None
    notify: Notify = "bell"
    tools: list[str] = field(default_factory=lambda: ["git", "python3", "node", "uv", "rg"])
    lineups: dict[str, list[str]] = {}
    agents: dict[str, Profile] = {}
    hosts: dict[str, HostSettings] = {}
    worktree: WorktreeSettings = field(default_factory=WorktreeSettings)
    limits: Limits = field(default_factory=Limits)
    keys: dict[str, str] = {}
    sandbox: bool | None = None  # This is as --sandbox or --no-sandbox.
    in_sandbox: SandboxSettings = field(default_factory=SandboxSettings)

    def with_its_sandbox(self, policy: Policy) -> Policy:
        """Return the policy with the config's choice of sandbox. A policy that asks for the sandbox keeps it."""
        if self.sandbox is None or policy.sandbox:
            return policy
        return policy.with_sandbox(self.sandbox)

    def expand(self, specs: Iterable[str]) -> list[str]:
        """Return the agent specs with each line-up replaced by its members."""
        expanded = []
        for spec in specs:
            expanded += self.lineups.get(spec.strip().lower(), [spec])
        return expanded
