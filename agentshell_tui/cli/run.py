"""`agentshell run`."""

from functools import partial
from typing import TYPE_CHECKING, Any

import click

from agentshell_core.client import local
from agentshell_core.model.config import Config
from agentshell_core.model.events import Event
from agentshell_core.model.message import Message
from agentshell_core.model.options import Options
from agentshell_core.model.result import Result

from . import output
from .common import MESSAGE, folder_on, given, one_agent, options, with_latest
from .prompts import prompt_or_issue, read_message

if TYPE_CHECKING:  # They are loaded only once the agent has been started.
    from agentshell_core.client.client import Client
    from agentshell_core.client.conversation import Conversation


@click.command("run")
@click.argument("prompt", required=False)
@options(f"agents cwd {MESSAGE} latest compact detach host", "run")
@click.option("--jsonl", is_flag=True, expose_value=False, help="Print each event as a line of JSON.")
def run_command(
    prompt: str | None,
    agents: tuple[str, ...],
    cwd: str | None,
    prompt_file: str | None,
    images: tuple[str, ...],
    attachments: tuple[str, ...],
    latest: bool,
    compact: bool,
    detach: bool,
    host: str | None,
    **request_flags: Any,
) -> int:
    """Run one turn with no UI: the answer on stdout, progress on stderr.

    The agent may only read, unless --access or --allow gives more. What would ask is refused, except that with
    --detach and --access ask it waits for `agentshell answer`.

    \b
    Example:
      agentshell run -a claude "Explain main.py"
    """
    config = local.load_config()
    request_options = given(request_flags, host)
    spec = one_agent(config, agents, resuming=latest or request_options.resume is not None)
    if latest:
        request_options = with_latest(request_options, folder_on(host, cwd), spec, host)
    folder = None  # That means here, or where a resumed session has worked.
    if cwd and not latest:
        folder = folder_on(host, cwd)
    prompt = prompt_or_issue(prompt, prompt_file, request_options.issue)
    message = read_message(prompt, prompt_file, images, attachments, compact=compact)
    if detach or host is not None:
        # A run in this process starts faster without these.
        from agentshell_core.client.detaching import start_run

        from .waiting import leave_to_host

        start = partial(
            start_run, agent=spec, cwd=folder, options=request_options, message=message, waits_at_ask=detach
        )
        return leave_to_host(host, start, detach=detach)
    if spec:
        local.start_early(config, spec, folder or ".", message, request_options, "inspect")
    return _run_here(config, spec, folder, request_options, message)


def _run_here(config: Config, spec: str | None, folder: str | None, request_options: Options, message: Message) -> int:
    """Take the turn with an engine in this process, print it, and return the exit code."""
    # These load while the agent, which has been started already, is starting up.
    from agentshell_core.client.conversation import converse, solo_task

    from .calling import with_client
    from .turn_printer import TurnPrinter

    printer = TurnPrinter()

    def show(conversation: "Conversation", event: Event) -> None:
        printer.print(conversation.view.transcript, event)
        if printer.reader_left:
            conversation.interrupt_soon()

    async def take_turn(client: "Client") -> Result:
        async with converse(client, solo_task(folder, request_options), spec, on_event=show) as conversation:
            return await conversation.turn(message)

    try:
        return printer.conclude(with_client(take_turn, config))
    except output.Signalled as signalled:
        return output.fail("Interrupted.", printer.result, signalled.code)
