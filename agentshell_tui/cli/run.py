"""`agentshell run`."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from agentshell_core.client import local
from agentshell_core.model.caller import absolute
from agentshell_core.model.events import Event, Finished, Notice, Text, Tool
from agentshell_core.model.result import Result
from agentshell_core.model.text import inert
from agentshell_core.model.transcript import Speech, Transcript

from . import output
from .common import REQUEST, given, one_agent, options, read_prompt
from .progress import Progress, conclude

if TYPE_CHECKING:  # They are loaded only once the CLI has been started.
    from agentshell_core.client.client import Client
    from agentshell_core.client.conversation import Conversation


class _Printer:
    def __init__(self) -> None:
        self._progress = Progress()
        self._last = "\n"
        self._wrote = False
        self._gap = ""
        self._held = ""  # A carriage return, until we know whether a line feed follows.
        self.result: Result | None = None
        self.reader_left = False

    def __call__(self, conversation: "Conversation", event: Event) -> None:
        if isinstance(event, Finished):
            self.result = event.result
        try:
            if output.mode == "jsonl":
                output.dump(event)
            elif output.mode == "plain":
                self._plain(conversation.view.transcript, event)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.reader_left = True
            conversation.interrupt_soon()

    def _write(self, text: str) -> None:
        if text:
            sys.stdout.write(text)
            sys.stdout.flush()
            self._last, self._wrote = text[-1], True

    def _plain(self, transcript: Transcript, event: Event) -> None:
        if isinstance(event, Text):
            text = self._held + event.text
            self._held = "\r" if text.endswith("\r") else ""
            self._write(self._gap + inert(text.removesuffix("\r")))
            self._gap = ""
        elif isinstance(event, Finished | Notice | Tool):
            blocks = transcript.blocks
            if not (blocks and isinstance(blocks[-1], Speech)):  # Else an earlier call ended in mid-sentence.
                self._write("" if self._last == "\n" else "\n")
                self._gap = "\n" if self._wrote else ""
            if not self.reader_left:
                self._progress(event)


@click.command("run")
@click.argument("prompt", required=False)
@options(f"agents cwd prompt_file {REQUEST} resume fork from_transcript worktree base")
@click.option("--jsonl", is_flag=True, expose_value=False, help="Print each event as a line of JSON.")
def run_command(
    prompt: str | None, agents: tuple[str, ...], cwd: str | None, prompt_file: str | None, **request_flags: Any
) -> int:
    """Run one turn with no UI: the answer on stdout, progress on stderr.

    The agent may only read, unless --access or --allow gives more. What would ask is refused.

    \b
    Example:
      agentshell run -a claude "Explain main.py"
    """
    config, request_options, folder = local.load_config(), given(request_flags), absolute(cwd) if cwd else None
    spec = one_agent(config, agents, resuming="resume" in request_options)
    text, printer = read_prompt(prompt, prompt_file), _Printer()
    if spec:
        local.start_early(config, spec, folder or ".", text, request_options, "inspect")

    from agentshell_core.client.conversation import converse, solo_task

    from .calling import with_client

    async def take_turn(client: "Client") -> Result:
        async with converse(client, solo_task(folder, request_options), spec, on_event=printer) as conversation:
            return await conversation.turn(text)

    try:
        result = with_client(take_turn, config)
    except output.Signalled as signalled:
        return output.fail("Interrupted.", printer.result, signalled.code)
    if printer.reader_left:
        return int(result.status != "succeeded")
    return conclude(result, result)
