"""This module applies, commits and saves one candidate, for `apply` and `land`.

The engine that checks and applies may be in another process. Commits are made in this one, where the terminal is.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator

from msgspec.structs import replace

from agentshell_core.client import local
from agentshell_core.client.client import Client
from agentshell_core.model.commands.landing import DescribeWork
from agentshell_core.model.commands.work import Apply, Save
from agentshell_core.model.landing import CommitChoice
from agentshell_core.model.work import DeliveryReport, PortableWork

from . import output
from .calling import call, host_client, with_client

_SECONDS_OF_SILENCE = 2


def _has_terminal() -> bool:
    return sys.stderr.isatty() or bool(sys.stdin and sys.stdin.isatty())


@contextlib.contextmanager
def _explaining_a_wait() -> Iterator[None]:
    """Tell a user who is watching why an apply takes its time."""
    note = "If the project has changed since this work was checked, the merged result is checked first…"
    timer = threading.Timer(_SECONDS_OF_SILENCE, output.note, [note])
    if sys.stderr.isatty():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def apply(command: Apply, host: str | None) -> DeliveryReport:
    """Apply a candidate on the machine that has it, and commit it if the command has a message."""
    with _explaining_a_wait():
        report = call(replace(command, client_commits=host is None), host=host)
    if host is not None or command.commit_message is None or report.was_stopped:
        return report
    from agentshell_core.client import committing  # `diff` and `wins` start faster without it.

    choice = CommitChoice(command.commit_message, command.keeps_commits)
    data = local.data_dir()
    return committing.commit_applied(data, report, choice, _has_terminal(), discard_mine=command.discard_mine)


def apply_from(host: str, reference: str, cwd: str, message: str | None) -> DeliveryReport:
    """Fetch a candidate's work from another machine, and apply it to the clone at `cwd`."""
    from agentshell_core.client import committing, detaching  # An apply on one machine starts faster without them.

    async def fetch_and_apply(here: Client) -> tuple[PortableWork, DeliveryReport]:
        async with host_client(host) as remote:
            return await detaching.apply_from(remote, reference, here, cwd, message)

    packed, report = with_client(fetch_and_apply)
    if message is None:
        return report
    return committing.commit_packed(local.data_dir(), report, packed, message, _has_terminal())


def save(command: Save, host: str | None) -> DeliveryReport:
    """Save a candidate as a branch, a patch or both."""
    if host is not None or command.branch is None:
        return call(command, host=host)
    from agentshell_core.client import committing  # `diff` and `wins` start faster without it.

    work = call(DescribeWork(command.reference, command.cwd))
    choice = CommitChoice(command.message or work.title, command.keeps_commits)
    report = committing.save_branch(local.data_dir(), work, command.branch, choice, _has_terminal())
    if command.patch is None:
        return report
    of_patch = call(replace(command, branch=None))
    return replace(report, warnings=list(dict.fromkeys(report.warnings + of_patch.warnings)))
