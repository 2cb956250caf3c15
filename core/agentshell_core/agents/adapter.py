"""The types that describe a kind of CLI, an agent that the user has configured, and one launch of it."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct, field

from ..model import caller
from ..model.images import ImageLimits
from ..model.request import Request
from ..model.result import Enforcement
from ..policy.enforcement import Rate
from ..system.files import data_dir
from .driver import Driver
from .home_files import HomeFiles
from .rehearsal import Rehearsal
from .trust.declarations import ProjectFiles

if TYPE_CHECKING:
    from ..model.calls import Call
    from ..model.commands.rules import Prediction
    from ..model.rules import Policy, Rule
    from .mcp import McpSupport
    from .own_sessions import OwnSessions


class Launch(NamedTuple):
    """The arguments, variables and files that an adapter needs for one request."""

    args: list[str]
    env: Mapping[str, str] = {}
    files: Mapping[Path, str] = {}  # They are written before the CLI starts. See `settings_file`.


class OldHole(NamedTuple):
    """A known way round a rule, in the supported versions of a CLI before `closed_in`.

    It concerns every enforcement row whose text starts with `rule`.
    """

    rule: str
    closed_in: str
    reason: str


class Adapter(Struct, frozen=True):
    """Everything that agentshell knows about one CLI, so that no code outside its folder needs its name."""

    # How to run the CLI.
    protocol: str
    label: str
    launch: Callable[[Request], Launch]
    driver: type[Driver]
    rate: Rate  # Says how firmly the CLI holds to a rule or an access level.
    options: tuple[str, ...]  # Which of `model.agents.OPTIONS` it can honour.
    efforts: tuple[str, ...] = ()  # If this is empty, the CLI lists its efforts once it has started.
    executable: str = ""
    bin_variable: str = ""  # The environment variable that can name another executable.
    # Where its vendor's installers put it, within the home folder. These are searched after PATH.
    usual_folders: tuple[str, ...] = (".local/bin",)
    tested_version: str | None = None  # None if the adapter has never run against the real CLI.
    oldest_version: str | None = None  # An older one is refused. If there is a `tested_version`, this is tested too.
    needs_version_first: bool = False  # An older one would misread our launch, so it must not even be started.
    old_holes: tuple[OldHole, ...] = ()
    framing: Literal["lines", "length"] = "lines"  # A message is one line, or follows a header with its length.
    prompt_via: Literal["protocol", "stdin"] = "protocol"

    # What to tell the user.
    install: str = ""
    sign_in: str = ""
    sign_in_arguments: tuple[str, ...] = ()  # They start what `sign_in` describes.
    reopen: tuple[str, ...] = ()  # Arguments that open session {} in the CLI's own interface.

    # Its files in a project.
    litter: tuple[str, ...] = ()  # Caches that it writes into any repository.
    mount_points: tuple[str, ...] = ()  # Empty folders that its sandbox leaves if a command outlives it.
    instruction_files: tuple[str, ...] = ()  # Worktrees get these and `settings_files`, even if git ignores them.
    settings_files: tuple[str, ...] = ()  # They can grant it more, so no agent edits them unasked.

    # What it takes from a repository only once the user trusts that.
    project_files: tuple[ProjectFiles, ...] = ()
    can_withhold_settings: bool = False  # Its launch obeys `Request.trust`. Otherwise an untrusted file refuses it.
    withheld_instructions: tuple[str, ...] = ()  # It drops these along with the settings, so we pass them on.
    # Finds, for a folder, the patterns of the commands that its settings forbid. Our gate refuses those.
    withheld_denies: Callable[[str], tuple[str, ...]] = lambda _: ()
    distrusts_by_itself: Callable[[Request], bool] = lambda _: False  # Then it drops them without being told to.

    # Probing it.
    lists_models: bool = False  # It has a `models` command. The others list them in their handshake.
    version_arguments: tuple[str, ...] = ("--version",)
    # Where no handshake tells whether it is signed in, this gives the arguments that print it, or none. It takes the
    # profile's arguments and the environment.
    status_arguments: Callable[[Sequence[str], Mapping[str, str]], tuple[str, ...]] = lambda arguments, env: ()
    # Removes what a handshake has stored for the probes' own folder. It takes the environment and that folder.
    tidy_after_probe: Callable[[Mapping[str, str], str], None] | None = None

    # Its files in the user's home.
    own_sessions: "OwnSessions | None" = None
    mcp: "McpSupport | None" = None
    skills_folder: Callable[[Mapping[str, str]], Path] | None = None

    # Where it differs from the rest.
    command: tuple[str, ...] = ()  # A whole command line, in place of `executable`.
    is_scripted: bool = False
    forks_ephemerally: bool = False
    untrusted_marker: str = ""  # Text in the error by which it asks that the workspace be trusted.
    loophole: Callable[[Request, Mapping[str, str]], str | None] | None = None  # Finds a setting that skips our gate.
    # Whether a process that was launched with this policy shows us the calls which a new deny is about.
    can_take_deny: "Callable[[Policy, Rule], bool] | None" = None
    # Corrects the usual prediction of what happens to a call, where the CLI does not leave it to our gate.
    predict: "Callable[[Policy, Call, Prediction], Prediction] | None" = None

    # What it can do in a session.
    abilities: tuple[str, ...] = ()  # Which of `model.agents.ABILITIES` it has.
    image_limits: ImageLimits = field(default_factory=ImageLimits)
    # A session that is forked at a turn's `Result.mark` ends with that turn ("end"), or just before it ("start").
    mark_is_at: Literal["end", "start"] = "end"

    # For the sandbox, and for `policy verify`.
    home_files: Callable[[Mapping[str, str]], HomeFiles] = lambda _: HomeFiles()
    rehearsal: Callable[[str], Rehearsal] | None = None  # It takes the URL of the scripted model.


class Agent(Struct, frozen=True):
    """An adapter under a name, with the user's own command, arguments and environment."""

    name: str
    adapter: Adapter
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    model: str | None = None
    auth: str | None = None
    instructions: str | None = None

    def program(self, environ: Mapping[str, str]) -> list[str]:
        """Return the command that starts the agent, before it is looked up on PATH."""
        if self.command:
            return list(self.command)
        return [environ.get(self.adapter.bin_variable) or self.adapter.executable]


class LaunchPlan(Struct, frozen=True):
    """Everything needed to start one agent process. `request.env` is the process's whole environment."""

    agent: Agent
    argv: list[str]
    request: Request
    enforcement: list[Enforcement]
    warnings: list[str]
    litter: list[Path]  # Files that the CLI will add to the workspace, for removal when it ends.
    mount_points: list[Path]
    files: Mapping[Path, str]


def folder_from(env: Mapping[str, str], variable: str, in_home: str) -> Path:
    """Return the folder that the variable names. If it is not set, return `in_home` within the home folder."""
    return Path(caller.absolute(env.get(variable) or Path(env.get("HOME", "~"), in_home)))


def settings_file(name: str, text: str) -> Path:
    """Return the path for a file in `Launch.files`. It holds a digest, so launches that differ never share a file."""
    import hashlib  # Loading OpenSSL would add to the start of every run, and many runs need no such file.

    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    return data_dir() / "launch" / f"{digest}-{name}"


def flags(values: Mapping[str, object]) -> list[str]:
    """Turn a table of options and their values into command-line arguments.

    True gives the option alone, None and False leave it out, and a tuple repeats it. A dict is written as JSON.
    """
    args: list[str] = []
    for name, value in values.items():
        if value is None or value is False:
            continue
        if value is True:
            args.append(name)
        elif isinstance(value, tuple):
            for each in value:
                args += _option_with_value(name, each)
        else:
            args += _option_with_value(name, value)
    return args


def _option_with_value(name: str, value: object) -> list[str]:
    text = json.dumps(value) if isinstance(value, dict) else str(value)
    if text.startswith("-"):
        # As an argument of its own, it would be taken for another option.
        return [f"{name}={text}"]
    return [name, text]
