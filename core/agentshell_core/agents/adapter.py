"""What describes a kind of CLI, a configured agent, and one launch of it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..model import caller
from ..model.images import ImageLimits
from ..model.request import Request
from ..model.result import Enforcement
from ..policy.enforcement import Rate
from ..system.files import data_dir
from .driver import Driver
from .home_files import HomeFiles
from .rehearsal import Rehearsal

if TYPE_CHECKING:
    from ..model.calls import Call
    from ..model.commands.rules import Prediction
    from ..model.rules import Policy, Rule
    from .mcp import McpSupport
    from .own_sessions import OwnSessions


class Launch(NamedTuple):
    args: list[str]
    env: Mapping[str, str] = {}
    files: Mapping[Path, str] = {}  # Written before it starts. See `settings_file`.


class OldHole(NamedTuple):
    """A way round the rows that start with `rule`, in the versions that we support before `closed_in`."""

    rule: str
    closed_in: str
    reason: str


@dataclass(frozen=True)
class Adapter:
    """All that is known of one CLI. Nothing outside its folder needs its name."""

    # Running it.
    protocol: str
    label: str
    launch: Callable[[Request], Launch]
    driver: type[Driver]
    rate: Rate
    options: tuple[str, ...]  # Which of `model.agents.OPTIONS` it can honour.
    efforts: tuple[str, ...] = ()  # Empty: the CLI says, once started.
    executable: str = ""
    bin_variable: str = ""
    tested_version: str | None = None  # None: never run against the real CLI.
    oldest_version: str | None = None  # Tested too. An older one is refused.
    old_holes: tuple[OldHole, ...] = ()
    framing: Literal["lines", "length"] = "lines"
    prompt_via: Literal["protocol", "stdin", "argument"] = "protocol"

    # What to tell the user.
    install: str = ""
    sign_in: str = ""
    reopen: tuple[str, ...] = ()  # Arguments that open session {} in the CLI's own interface.

    # Its files in a project.
    litter: tuple[str, ...] = ()  # Caches that it writes into any repository.
    mount_points: tuple[str, ...] = ()  # Empty folders that its sandbox leaves if a command outlives it.
    startup_code: tuple[tuple[str, str], ...] = ()  # Paths that make it act unasked, if they hold this text.
    instruction_files: tuple[str, ...] = ()  # Worktrees get these and the next, also when they are ignored.
    settings_files: tuple[str, ...] = ()  # They can grant it more, so no agent edits them unasked.

    # Probing it.
    lists_models: bool = False  # It has a `models` command. The others list them in their handshake.
    version_arguments: tuple[str, ...] = ("--version",)
    status_arguments: tuple[str, ...] = ()  # They print whether it is signed in, where no handshake tells.

    # Its files in the user's home.
    own_sessions: "OwnSessions | None" = None
    mcp: "McpSupport | None" = None
    skills_folder: Callable[[Mapping[str, str]], Path] | None = None

    # Where it differs from the rest.
    command: tuple[str, ...] = ()  # A whole command line, in place of `executable`.
    is_scripted: bool = False
    forks_ephemerally: bool = False
    untrusted_marker: str = ""  # What it says when it wants the workspace trusted.
    loophole: Callable[[Request, Mapping[str, str]], str | None] | None = None  # A setting that gets round our gate.
    # Whether a process that was launched with this policy shows us the calls which a new deny is about.
    can_take_deny: "Callable[[Policy, Rule], bool] | None" = None
    predict: "Callable[[Policy, Call, Prediction], Prediction] | None" = None

    # What it can do in a session.
    abilities: tuple[str, ...] = ()  # Which of `model.agents.ABILITIES` it has.
    image_limits: ImageLimits = field(default_factory=ImageLimits)
    # Whether a copy that is made at a turn's `Result.mark` ends with that turn, or just before it.
    mark_is_at: Literal["end", "start"] = "end"

    # For the sandbox, and for `policy verify`.
    home_files: Callable[[Mapping[str, str]], HomeFiles] = lambda _: HomeFiles()
    rehearsal: Callable[[str], Rehearsal] | None = None  # From the scripted model's URL.


@dataclass(frozen=True)
class Agent:
    """An adapter under a name, with the user's own command, arguments and environment."""

    name: str
    adapter: Adapter
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None
    auth: str | None = None
    instructions: str | None = None

    def program(self, environ: Mapping[str, str]) -> list[str]:
        return list(self.command) or [environ.get(self.adapter.bin_variable) or self.adapter.executable]


@dataclass(frozen=True)
class LaunchPlan:
    """One launch. `request.env` is the process's whole environment."""

    agent: Agent
    argv: list[str]
    request: Request
    enforcement: list[Enforcement]
    warnings: list[str]
    litter: list[Path]  # Files that the CLI will add to the workspace, for removal when it ends.
    mount_points: list[Path]
    files: Mapping[Path, str]


def folder_from(env: Mapping[str, str], variable: str, in_home: str) -> Path:
    """The folder that a variable names, or else the one at this path in the home folder."""
    return Path(caller.absolute(env.get(variable) or Path(env.get("HOME", "~"), in_home)))


def settings_file(name: str, text: str) -> Path:
    """Where a file for `Launch.files` goes. Its name holds a digest, so launches that differ never share one."""
    import hashlib

    return data_dir() / "launch" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}-{name}"


def flags(values: Mapping[str, object]) -> list[str]:
    """Command-line options for the values that are set. A value never passes for an option."""
    args: list[str] = []
    for name, value in values.items():
        if value is True:
            args.append(name)
        elif value is not None and value is not False:
            for each in value if isinstance(value, tuple) else [value]:
                text = json.dumps(each) if isinstance(each, dict) else str(each)
                args += [f"{name}={text}"] if text.startswith("-") else [name, text]
    return args


Plan = LaunchPlan  # engine/dialogue.py still imports this name.
