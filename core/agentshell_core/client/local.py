"""What a client does on its own machine, with no engine: its config, its files, and an early start of a CLI."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from ..agents import planning
from ..agents.registry import Roster
from ..config import load_config
from ..execution.executor import LocalExecutor
from ..model.caller import StrPath, absolute
from ..model.commands import PlainOptions
from ..model.config import Config
from ..model.errors import AgentShellError, UsageError
from ..model.figures import size
from ..model.images import MAX_BYTES, Image, image_of
from ..model.message import Message
from ..model.rules import Access
from ..model.text import well_formed
from ..policy.options import read_schema
from ..system.files import (
    APPLYING_FOLDER,
    MAX_INPUT_BYTES,
    config_path,
    data_dir,
    decode,
    project_root,
    read_text,
    read_toml,
    write_atomic,
    write_output,
)

__all__ = [
    "MAX_INPUT_BYTES",
    "Images",
    "agent_names",
    "config_path",
    "data_dir",
    "decode",
    "executor",
    "has_unfinished_apply",
    "load_config",
    "project_root",
    "read_message",
    "read_schema",
    "read_text",
    "read_toml",
    "relay_to_host",
    "resolve_agent",
    "start_early",
    "start_host",
    "wait_for_host_to_end",
    "write_atomic",
    "write_output",
]
Images = Iterable[StrPath] | StrPath
executor = LocalExecutor()


def agent_names(config: Config) -> list[str]:
    return Roster(config).names()


def resolve_agent(config: Config, spec: str) -> tuple[str, str | None]:
    """The agent's name and the model in `name[:model]`. Raises `UsageError` for an agent that does not exist."""
    return Roster(config).name_in(spec), spec.partition(":")[2].strip() or None


def has_unfinished_apply(data: Path) -> bool:
    return any((data / APPLYING_FOLDER).glob("*"))


def start_host(data: Path) -> None:
    """Start this machine's host now if none runs, so that it loads while the UI does."""
    from ..host import starting

    with contextlib.suppress(AgentShellError):  # The UI meets the same error, and reports it.
        starting.start_unless_running(data)


def wait_for_host_to_end(data: Path) -> None:
    from ..host import starting

    if successor := starting.connect(data, may_start=False):
        successor.close()


def relay_to_host(data: Path) -> None:
    from ..host.relay import relay

    relay(data)


def read_message(text: str, images: Images = (), files: Iterable[str] = ()) -> Message:
    """`files` are those whose text the caller has put into the prompt."""
    paths = [absolute(each) for each in ([images] if isinstance(images, str | os.PathLike) else images)]
    return Message(text, tuple(map(_read_image, paths)), tuple(map(well_formed, (*paths, *files))))


def _read_image(path: str) -> Image:
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"{path} is not a file.")
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise UsageError(f"{path} is larger than any agent takes, which is {size(MAX_BYTES)}.")
        return image_of(path, Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def start_early(config: Config, spec: str, cwd: str, message: Message, options: PlainOptions, access: Access) -> None:
    """Start the CLI of a new session now, so that it boots while the engine loads. It is sent nothing yet.

    The engine plans the same launch and finds it running. Whatever would refuse the run also prevents this.
    """
    if options.keys() & {"resume", "session_id", "from_transcript", "worktree", "base", "trace"}:
        return
    with contextlib.suppress(AgentShellError):  # The engine meets the same error, and reports it.
        agent, request = planning.new_request(config, spec, cwd, options, access)
        planning.check_message(agent, message, request)
        plan = planning.plan(agent, request)
        if agent.adapter.prompt_via != "protocol" or plan.litter:
            return
        planning.write_files(plan)
        if request.policy.sandbox:
            from ..engine import sandboxing

            sandboxing.start_early(executor, plan, config, data_dir())
        else:
            executor.start_early(plan.argv, request.cwd, plan.request.env)
