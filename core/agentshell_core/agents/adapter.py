"""What describes a kind of CLI, a configured agent, and one launch of it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from ..policy.enforcement import Rate
from ..request import Request
from ..result import Enforcement
from .driver import Driver

OPTIONS = ("model", "effort", "resume", "fork", "ephemeral", "add_dirs", "schema", "budget", "trust_workspace")


class Launch(NamedTuple):
    args: list[str]
    env: Mapping[str, str] = {}


@dataclass(frozen=True)
class Adapter:
    protocol: str
    label: str
    launch: Callable[[Request], Launch]
    driver: type[Driver]
    rate: Rate
    options: tuple[str, ...]
    efforts: tuple[str, ...] = ()  # Empty: the CLI says, once started.
    executable: str = ""
    bin_variable: str = ""
    tested_version: str | None = None  # None: never run against the real CLI.
    framing: Literal["lines", "length"] = "lines"
    prompt_via: Literal["protocol", "stdin", "argument"] = "protocol"
    install: str = ""
    sign_in: str = ""
    reopen: tuple[str, ...] = ()  # Arguments that open session {} in the CLI's own interface.
    litter: tuple[str, ...] = ()  # Caches that it writes into any repository.
    startup_code: tuple[tuple[str, str], ...] = ()  # Repository paths that make it act unasked, if they hold this text.
    project_settings: tuple[str, ...] = ()  # Its instructions and settings in a project, which worktrees get.
    lists_models: bool = False  # It has a `models` command; the others list them in their handshake.


@dataclass(frozen=True)
class Agent:
    """An adapter under a name, with the user's own command, arguments and environment."""

    name: str
    adapter: Adapter
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    model: str | None = None

    def program(self, environ: Mapping[str, str]) -> list[str]:
        return list(self.command) or [environ.get(self.adapter.bin_variable) or self.adapter.executable]


@dataclass(frozen=True)
class Plan:
    """One launch. `request.env` is the process's whole environment."""

    agent: Agent
    argv: list[str]
    request: Request
    enforcement: list[Enforcement]
    warnings: list[str]
    litter: list[Path]  # Files that the CLI will add to the workspace, for removal when it ends.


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
