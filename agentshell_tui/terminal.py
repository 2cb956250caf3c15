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


def save_clipboard_image() -> str:
    """Returns the path of a new file. A terminal pastes only text, so the system's own tools read it. It blocks."""
    readers = (["wl-paste", "--type", "image/png"], ["xclip", "-selection", "clipboard", "-t", "image/png", "-o"])
    for reader in (*readers, ["pngpaste", "-"]):
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            data = subprocess.run(reader, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True).stdout
            if data.startswith(b"\x89PNG"):
                path = Path(tempfile.mkdtemp(prefix="agentshell-"), "clipboard.png")
                path.write_bytes(data)
                return str(path)
    raise UsageError(
        "No image came from the clipboard. That needs wl-paste, xclip or pngpaste. Or paste a file's path."
    )


def desktop_notification(text: str) -> str:
    """The OSC 9 sequence, wrapped so that tmux passes it on."""
    sequence = f"\x1b]9;agentshell: {one_line(text)}\x07"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if "TMUX" in os.environ else sequence


def _editor() -> str:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"


def _run_editor(*arguments: str) -> int:
    return subprocess.run(["/bin/sh", "-c", f'{_editor()} "$@"', "sh", *arguments]).returncode


def edit(text: str) -> str:
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, "utf-8")
        if code := _run_editor(str(path)):
            raise UsageError(f"The editor ({_editor()}) exited with code {code}, so the text is as it was.")
        return read_text(path).removesuffix("\n")


def edit_at(path: str, line: int) -> None:
    """`path` is absolute, so that no editor takes it for an option."""
    programs = {os.path.basename(word.strip("'\"")) for word in _editor().split()}
    if programs & {"code", "code-insiders", "codium", "cursor", "windsurf"}:
        arguments = ["--wait", "--goto", f"{path}:{line}"]
    elif programs & {"subl", "zed", "hx", "helix"}:
        arguments = [f"{path}:{line}"]
    else:
        arguments = [f"+{line}", path]
    if code := _run_editor(*arguments):
        raise UsageError(f"The editor ({_editor()}) exited with code {code}.")
