"""Reading a command's prompt from its argument, a file or stdin, with its images and attachments."""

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
from agentshell_core.model import issues
from agentshell_core.model.caller import absolute
from agentshell_core.model.errors import UsageError
from agentshell_core.model.message import COMPACT, Message, with_attachments

from . import output

STDIN = "-"


def _read_stdin(what: str) -> str:
    """Return the text on stdin. `what` names it in errors."""
    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError(f"Give {what}: as an argument, from a file, or on stdin.")
    return local.decode(sys.stdin.buffer.read(local.MAX_INPUT_BYTES + 1), f"{what.capitalize()} on stdin")


def prompt_or_issue(prompt: str | None, prompt_file: str | None, issue: int | None) -> str | None:
    """Return the prompt argument. With --issue the user need not write one, and stdin is then not read."""
    if prompt is None and prompt_file is None and issue:
        return issues.default_prompt(issue)
    return prompt


def read_prompt(prompt: str | None, prompt_file: str | None) -> str:
    """Return the prompt's text: the argument, or else the file, or else stdin."""
    if prompt is not None and prompt_file is not None:
        raise UsageError("Give the prompt as an argument or with --prompt-file, not both.")
    if prompt_file not in (None, STDIN):
        return local.read_text(Path(prompt_file).expanduser())
    if prompt is None:
        return _read_stdin("a prompt")
    return prompt


def read_message(
    prompt: str | None,
    prompt_file: str | None,
    images: Sequence[str],
    attachments: Sequence[str],
    *,
    compact: bool = False,
) -> Message:
    """Return the message that a command's argument and flags describe."""
    if compact:
        if images or attachments or prompt_file:
            raise UsageError("--compact takes only a few words on what to keep, and no files.")
        return Message(f"{COMPACT} {prompt or ''}".strip())
    stdin_readers = attachments.count(STDIN)
    if prompt is None and prompt_file in (None, STDIN):
        stdin_readers += 1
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
    """Return an attachment's label and its text."""
    if name == STDIN:
        label = "stdin"
        text = _read_stdin("an attachment")
    else:
        label = name
        text = local.read_text(Path(absolute(name)))
    if not text.strip():
        output.note(f"warning: the attachment {label} is empty.")
    return label, text


def _has_unread_input() -> bool:
    """Say whether bytes are waiting on stdin, without reading any."""
    with contextlib.suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode):
            count_as_bytes = fcntl.ioctl(0, termios.FIONREAD, bytes(4))
            return any(count_as_bytes)
    return False


def _warn_of_unread_input() -> None:
    """Warn if something was piped in that the command does not use.

    Reading it unasked would break `while read` loops. A slow writer may have written only by the command's end, so this
    looks again then.
    """

    def warn_if_there_is_any() -> bool:
        is_there = _has_unread_input()
        if is_there:
            output.note("warning: the input on stdin was not read. To send it with the prompt, add: --attach -")
        return is_there

    if not warn_if_there_is_any():
        click.get_current_context().call_on_close(warn_if_there_is_any)
