"""`agentshell wait`, and the part of `run` and `compare` that leaves their work to a host."""

import math
from collections.abc import Awaitable, Callable

import click

from agentshell_core.client.client import Client
from agentshell_core.client.detaching import wait_for
from agentshell_core.model.commands.host import StopTask
from agentshell_core.model.errors import UsageError
from agentshell_core.model.tasks import TaskOutcome
from agentshell_core.model.transcript import Transcript
from agentshell_core.model.updates import LinkChanged, Update

from . import output
from .calling import with_host
from .common import options
from .ranking import print_ranking
from .turn_printer import TurnPrinter


def _print(outcome: TaskOutcome, reference: str, host: str | None) -> int:
    if outcome.form == "run":
        printer, transcript = TurnPrinter(), Transcript()
        for event in outcome.last_turn:
            transcript.apply(event)
            printer.print(transcript, event)
        assert printer.result
        if outcome.state == "interrupted":
            return output.fail(_interrupted(reference), printer.result)
        return printer.conclude(printer.result)
    data = outcome.comparison.data() if outcome.comparison else None
    if outcome.state == "interrupted":
        return output.fail(_interrupted(reference), data)
    if outcome.comparison is None:
        return output.fail("No agent ran to its end.")
    return print_ranking(outcome.comparison, outcome.suggested_check, host)


def _interrupted(reference: str) -> str:
    return f'Interrupted: the host ended in the middle of this work. To resume it: agentshell send {reference} "Go on"'


async def _wait_aloud(client: Client, reference: str, timeout: float | None = None) -> TaskOutcome:
    """A connection that is down is never silent, since the wait could then last for ever."""
    last_said: str | None = None

    def tell_of_drops(update: Update) -> None:
        nonlocal last_said
        if isinstance(update, LinkChanged) and update.problem != last_said:
            output.note(f"warning: {update.problem} Trying again." if update.problem else "note: connected again")
            last_said = update.problem

    with client.observing(tell_of_drops):
        return await wait_for(client, reference, timeout)


def leave_to_host(host: str | None, start: Callable[[Client], Awaitable[str]], *, detach: bool) -> int:
    """Without `detach` it waits for the result, and a signal stops the work as it would in this process."""
    if detach:
        task = with_host(host, start)
        if output.mode == "jsonl":
            output.dump({"type": "detached", "id": task})
            return 0
        return output.succeed({"id": task}, task)

    started: list[str] = []

    async def start_then_wait(client: Client) -> TaskOutcome:
        started.append(await start(client))
        return await _wait_aloud(client, started[0])

    try:
        return _print(with_host(host, start_then_wait), started[0], host)
    except output.Signalled:
        if started:
            with_host(host, lambda client: client.call(StopTask(started[0])))
        raise


@click.command("wait")
@click.argument("reference", metavar="ID")
@click.option("--timeout", type=float, metavar="SECONDS", help="Give up after this long. The task goes on.")
@options("host")
@click.option("--jsonl", is_flag=True, expose_value=False, help="Print each event of a run as a line of JSON.")
def wait_command(reference: str, timeout: float | None, host: str | None) -> int:
    """Wait for a task, then print and exit as its command would have without --detach.

    \b
    Example:
      agentshell wait "$(agentshell run --detach -a claude "Explain main.py")"
    """
    if timeout is not None and not (math.isfinite(timeout) and timeout >= 0):
        raise UsageError("--timeout must be a number of seconds.")
    outcome = with_host(host, lambda client: _wait_aloud(client, reference, timeout), may_start=False)
    return _print(outcome, reference, host)
