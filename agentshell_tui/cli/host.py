"""`agentshell host` looks at or stops the background process itself."""

import sys
from functools import partial

import click

from agentshell_core.client import host_control, local
from agentshell_core.client.routes import Route, route_to
from agentshell_core.model.config import Config
from agentshell_core.model.errors import UsageError

from . import output
from .calling import run_until_signal
from .common import options


def _route_to(name: str | None) -> Route:
    """Return the route to a host. This machine's needs no config, so a mistake there cannot keep it from stopping."""
    config = Config() if name is None else local.load_config()
    return route_to(name, config, local.data_dir())


@click.group("host", invoke_without_command=True)
@click.option("--stdio", is_flag=True, help="Serve one client on stdin and stdout. --host runs this through ssh.")
@click.pass_context
def host_command(context: click.Context, stdio: bool) -> None:
    """Look at or stop the background process that runs tasks. It starts and ends by itself.

    \b
    Example:
      agentshell host status
    """
    has_subcommand = context.invoked_subcommand is not None
    if stdio == has_subcommand:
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
    welcome = run_until_signal(partial(host_control.describe_host, _route_to(host)))
    if welcome is None:
        return output.succeed({"running": False, "pid": None, "socket": None, "version": None}, "No host is running.")
    data = {"running": True, "pid": welcome.pid, "socket": welcome.socket, "version": welcome.version}
    text = f"The host is running: process {welcome.pid}, version {welcome.version}, at {welcome.socket}"
    return output.succeed(data, text)


@host_command.command("stop")
@options("host")
def stop(host: str | None) -> int:
    """Stop the host and its agents. Tasks that were at work become interrupted, and can be resumed.

    \b
    Example:
      agentshell host stop
    """
    interrupted = run_until_signal(partial(host_control.stop_host, _route_to(host), local.data_dir()))
    if interrupted is None:
        return output.succeed({"stopped": False, "interrupted": []}, "No host is running.")
    lines = ["Stopped the host."]
    lines += [f"Interrupted {task.id}: {task.title}" for task in interrupted]
    return output.succeed({"stopped": True, "interrupted": [task.id for task in interrupted]}, "\n".join(lines))
