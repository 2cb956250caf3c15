"""One turn as `run` and `wait` print it: the answer on stdout, and progress on stderr."""

import os
import sys

from agentshell_core.model.events import Event, Finished, Notice, Steered, Text, Tool
from agentshell_core.model.result import Result
from agentshell_core.model.text import inert
from agentshell_core.model.transcript import Speech, Transcript

from . import output
from .progress import Progress, conclude


class TurnPrinter:
    def __init__(self) -> None:
        self._progress = Progress()
        self._last = "\n"
        self._wrote = False
        self._gap = ""
        self._held = ""  # A carriage return, until we know whether a line feed follows.
        self.result: Result | None = None
        self.reader_left = False

    def print(self, transcript: Transcript, event: Event) -> None:
        """The transcript shows the event already."""
        if isinstance(event, Finished):
            self.result = event.result
        try:
            if output.mode == "jsonl":
                output.dump(event)
            elif output.mode == "plain":
                self._plain(transcript, event)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            self.reader_left = True

    def conclude(self, result: Result) -> int:
        """The exit code."""
        return int(result.status != "succeeded") if self.reader_left else conclude(result, result)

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
        elif isinstance(event, Finished | Notice | Steered | Tool):
            blocks = transcript.blocks
            if not (blocks and isinstance(blocks[-1], Speech)):  # Else an earlier call ended in mid-sentence.
                self._write("" if self._last == "\n" else "\n")
                self._gap = "\n" if self._wrote else ""
            if not self.reader_left:
                self._progress(event)
