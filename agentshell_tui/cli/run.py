"""`agentshell run`."""

import os
import sys
from typing import Any

import click

from agentshell_core.events import Event, Finished, Notice, Text, Tool
from agentshell_core.result import Result
from agentshell_core.run import Run
from agentshell_core.text import inert
from agentshell_core.transcript import Speech

from . import output
from .common import REQUEST, given, one_agent, open_catalog, options, read_prompt, until_signal
from .progress import Progress, conclude


class _Printer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._progress = Progress()
        self._last = "\n"
        self._wrote = False
        self._gap = ""
        self._held = ""  # A carriage return, until we know whether a line feed follows.
        self.result: Result | None = None
        self.reader_left = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Finished):
            self.result = event.result
        try:
            if output.mode == "jsonl":
                output.dump(event)
            elif output.mode == "plain":
                self._plain(event)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.reader_left = True
            self._run.session.stop()

    def _write(self, text: str) -> None:
        if text:
            sys.stdout.write(text)
            sys.stdout.flush()
            self._last, self._wrote = text[-1], True

    def _plain(self, event: Event) -> None:
        if isinstance(event, Text):
            text = self._held + event.text
            self._held = "\r" * text.endswith("\r")
            self._write(self._gap + inert(text.removesuffix("\r")))
            self._gap = ""
        elif isinstance(event, Finished | Notice | Tool):
            blocks = self._run.session.transcript.blocks
            if not (blocks and isinstance(blocks[-1], Speech)):  # Else an earlier call ended in mid-sentence.
                self._write("" if self._last == "\n" else "\n")
                self._gap = "\n" * self._wrote
            if not self.reader_left:
                self._progress(event)


@click.command("run")
@click.argument("prompt", required=False)
@options(f"agents cwd prompt_file {REQUEST} resume fork from_transcript worktree base")
@click.option("--jsonl", is_flag=True, expose_value=False, help="Print each event as a line of JSON.")
def run_command(
    prompt: str | None, agents: tuple[str, ...], cwd: str | None, prompt_file: str | None, **rest: Any
) -> int:
    """Run one turn with no UI: the answer on stdout, progress on stderr.

    The agent may only read, unless --access or --allow gives more. What would ask is refused.

    \b
    Example:
      agentshell run -a claude "Explain main.py"
    """
    catalog = open_catalog()
    spec = one_agent(catalog, agents, resuming=rest["resume"] is not None)
    run = Run(catalog, spec, cwd, read_prompt(prompt, prompt_file), given(rest))
    printer = _Printer(run)
    try:
        result = until_signal(run.drive(printer))
    except output.Signalled as signalled:
        return output.fail("Interrupted.", printer.result, signalled.code)
    if printer.reader_left:
        return int(result.status != "succeeded")
    return conclude(result, result)
