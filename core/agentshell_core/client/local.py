"""What a client does on its own machine, with no engine: its config, its files, and an early start of a CLI."""

import contextlib
from pathlib import Path

from ..agents import planning
from ..agents.registry import Roster
from ..config import load_config
from ..execution.executor import LocalExecutor
from ..model.commands import PlainOptions
from ..model.config import Config
from ..model.errors import AgentShellError
from ..model.rules import Access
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
    "agent_names",
    "config_path",
    "data_dir",
    "decode",
    "executor",
    "has_unfinished_apply",
    "load_config",
    "project_root",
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


def start_early(config: Config, spec: str, cwd: str, prompt: str, options: PlainOptions, access: Access) -> None:
    """Start the CLI of a new session now, so that it boots while the engine loads. It is sent nothing yet.

    The engine plans the same launch and finds it running. Whatever would refuse the run also prevents this.
    """
    if options.keys() & {"resume", "session_id", "from_transcript", "worktree", "base", "trace"}:
        return
    with contextlib.suppress(AgentShellError):  # The engine meets the same error, and reports it.
        agent, request = planning.new_request(config, spec, cwd, options, access)
        planning.check_prompt(agent, prompt)
        plan = planning.plan(agent, request)
        if agent.adapter.prompt_via == "protocol" and not plan.litter:
            planning.write_files(plan)
            executor.start_early(plan.argv, request.cwd, plan.request.env)
