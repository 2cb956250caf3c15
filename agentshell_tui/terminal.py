"""Reaching past the screen: the clipboard, notifications and the user's editor."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from agentshell_core.client.local import read_text
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import one_line


def copy_with_helpers(text: str) -> None:
    """OSC 52 is not enough: tmux ignores it from programs by default, and so does Apple's Terminal. It blocks."""
    helpers = [["tmux", "load-buffer", "-w", "-"]] if "TMUX" in os.environ else []
    if "SSH_TTY" not in os.environ:
        helpers += [["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"]]
    for helper in helpers:
        if shutil.which(helper[0]):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(helper, input=text.encode(), stdout=quiet, stderr=quiet, timeout=3)


def desktop_notification(text: str) -> str:
    """The OSC 9 sequence, wrapped so that tmux passes it on."""
    sequence = f"\x1b]9;agentshell: {one_line(text)}\x07"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if "TMUX" in os.environ else sequence


def edit(text: str) -> str:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, "utf-8")
        if code := subprocess.run(["/bin/sh", "-c", f'{editor} "$1"', "sh", path]).returncode:
            raise UsageError(f"The editor ({editor}) exited with code {code}, so the prompt is as it was.")
        return read_text(path).removesuffix("\n")
