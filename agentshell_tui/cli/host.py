"""`agentshell host`: the background process itself."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from agentshell_core.client import local
from agentshell_core.model.commands.host import StopHost
from agentshell_core.model.errors import UsageError
from agentshell_core.model.tasks import TaskSummary

from . import output
from .common import options

if TYPE_CHECKING:  # `--stdio` only passes bytes on, and need not load it.
    from agentshell_core.client.link import HostClient

T = TypeVar("T")


def _if_running(name: str | None, work: "Callable[[HostClient], Awaitable[T]]") -> T | None:
    from agentshell_core.client.link import connect_to_host
    from agentshell_core.client.routes import NoHost, route_to
    from agentshell_core.model.config import Config

    from .calling import run_until_signal

    async def connect_and_work() -> T:
        route = route_to(name, Config() if name is None else local.load_config(), local.data_dir())
        async with connect_to_host(route, may_start=False) as client:
            return await work(client)

    try:
        return run_until_signal(connect_and_work)
    except NoHost:
        return None


@click.group("host", invoke_without_command=True)
@click.option("--stdio", is_flag=True, help="Serve one client on stdin and stdout. --host runs this through ssh.")
@click.pass_context
def host_command(context: click.Context, stdio: bool) -> None:
    """Look at or stop the background process that runs tasks. It starts and ends by itself.

    \b
    Example:
      agentshell host status
    """
    if stdio == (context.invoked_subcommand is not None):
        raise UsageError("Give one of status, stop and --stdio.")
    if stdio and sys.stdin.isatty():
        raise UsageError("--stdio is for another agentshell, which reaches it with --host. It takes no terminal.")
    if stdio:
        local.relay_to_host(local.data_dir())


@host_command.command("status")
@options("host")
def status(host: str | None) -> int:
    """Say whether a host is running. This starts none.

    \b
    Example:
      agentshell host status --json
    """

    async def describe(client: "HostClient") -> dict[str, object]:
        welcome = client.link.welcome
        assert welcome
        return {"running": True, "pid": welcome.pid, "socket": welcome.socket, "version": welcome.version}

    if (data := _if_running(host, describe)) is None:
        return output.succeed({"running": False, "pid": None, "socket": None, "version": None}, "No host is running.")
    return output.succeed(data, "The host is running: process {pid}, version {version}, at {socket}".format(**data))


@host_command.command("stop")
@options("host")
def stop(host: str | None) -> int:
    """Stop the host and its agents. Tasks that were at work become interrupted, and can be resumed.

    \b
    Example:
      agentshell host stop
    """
    interrupted: list[TaskSummary] | None = _if_running(host, lambda client: client.call(StopHost()))
    if interrupted is None:
        return output.succeed({"stopped": False, "interrupted": []}, "No host is running.")
    if host is None:
        local.wait_for_host_to_end(local.data_dir())
    lines = ["Stopped the host.", *(f"Interrupted {task.id}: {task.title}" for task in interrupted)]
    return output.succeed({"stopped": True, "interrupted": [task.id for task in interrupted]}, "\n".join(lines))
