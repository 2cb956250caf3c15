"""A command's prompt: from its argument, a file or stdin, with its images and attachments."""

import contextlib
import fcntl
import os
import stat
import sys
import termios
from collections.abc import Sequence
from pathlib import Path

import click

from agentshell_core.client import local
from agentshell_core.model.caller import absolute
from agentshell_core.model.errors import UsageError
from agentshell_core.model.message import COMPACT, Message, with_attachments

from . import output

STDIN = "-"


def _read_stdin(what: str) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(f"Give {what}: as an argument, from a file, or on stdin.")
    return local.decode(sys.stdin.buffer.read(local.MAX_INPUT_BYTES + 1), f"{what.capitalize()} on stdin")


def read_prompt(prompt: str | None, prompt_file: str | None) -> str:
    if prompt is not None and prompt_file is not None:
        raise UsageError("Give the prompt as an argument or with --prompt-file, not both.")
    if prompt_file not in (None, STDIN):
        return local.read_text(Path(prompt_file).expanduser())
    return _read_stdin("a prompt") if prompt is None else prompt


def read_message(
    prompt: str | None,
    prompt_file: str | None,
    images: Sequence[str],
    attachments: Sequence[str],
    *,
    compact: bool = False,
) -> Message:
    if compact:
        if images or attachments or prompt_file:
            raise UsageError("--compact takes only a few words on what to keep, and no files.")
        return Message(f"{COMPACT} {prompt or ''}".strip())
    stdin_readers = attachments.count(STDIN) + (prompt is None and prompt_file in (None, STDIN))
    if stdin_readers > 1:
        raise UsageError("stdin can be read once. With --attach -, give the prompt as an argument.")
    text = read_prompt(prompt, prompt_file)
    if not stdin_readers:
        _warn_of_unread_input()
    attached = [_read_attachment(name) for name in attachments]
    if attached and not text.strip():
        raise UsageError("The prompt is empty.")
    files = [absolute(name) for name in attachments if name != STDIN]
    return local.read_message(with_attachments(text, attached), images, files)


def _read_attachment(name: str) -> tuple[str, str]:
    label, text = (
        ("stdin", _read_stdin("an attachment")) if name == STDIN else (name, local.read_text(Path(absolute(name))))
    )
    if not text.strip():
        output.note(f"warning: the attachment {label} is empty.")
    return label, text


def _has_unread_input() -> bool:
    with contextlib.suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode):
            return any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    return False


def _warn_of_unread_input() -> None:
    """Reading it unasked would break `while read` loops. A slow writer may have written only by the command's end."""

    def warn_if_there_is_any() -> bool:
        if is_there := _has_unread_input():
            output.note("warning: the input on stdin was not read. To send it with the prompt, add: --attach -")
        return is_there

    if not warn_if_there_is_any():
        click.get_current_context().call_on_close(warn_if_there_is_any)
