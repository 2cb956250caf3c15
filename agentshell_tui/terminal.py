"""Reaching past the screen: the clipboard, desktop notifications and the user's editor."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentshell_core.client.local import read_text
from agentshell_core.model.errors import UsageError
from agentshell_core.model.text import inert, one_line

_TMUX_COPIER = ["tmux", "load-buffer", "-w", "-"]
_DESKTOP_COPIERS = [["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"]]
_IMAGE_READERS = [
    ["wl-paste", "--type", "image/png"],
    ["xclip", "-selection", "clipboard", "-t", "image/png", "-o"],
    ["osascript", "-e", "the clipboard as «class PNGf»"],
]
_APPLESCRIPT_IMAGE = re.compile(rb"data PNGf((?:[0-9A-F]{2})+)")  # osascript prints «data PNGf89504E47…».
_EDITORS_WITH_GOTO = {"code", "code-insiders", "codium", "cursor", "windsurf"}
_EDITORS_WITH_COLON = {"subl", "zed", "hx", "helix"}


def copy_with_helpers(text: str) -> None:
    """Copy text with every clipboard program that is installed. This blocks.

    The OSC 52 sequence is not enough: tmux ignores it from programs by default, and so does Apple's Terminal.
    """
    copiers = []
    if "TMUX" in os.environ:
        copiers.append(_TMUX_COPIER)
    if "SSH_TTY" not in os.environ:  # Over ssh, these would fill the wrong machine's clipboard.
        copiers += _DESKTOP_COPIERS
    for copier in copiers:
        if shutil.which(copier[0]):
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                quiet = subprocess.DEVNULL
                subprocess.run(copier, input=text.encode(), stdout=quiet, stderr=quiet, timeout=3)


def save_clipboard_image() -> str:
    """Save the clipboard's image to a new file, and return its path. This blocks.

    A terminal pastes only text, so the image is read with the system's own tools.
    """
    for reader in _IMAGE_READERS:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            data = subprocess.run(reader, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True).stdout
            if reader[0] == "osascript":
                data = _image_from_applescript(data)
            if data.startswith(b"\x89PNG"):
                path = Path(tempfile.mkdtemp(prefix="agentshell-"), "clipboard.png")
                path.write_bytes(data)
                return str(path)
    if sys.platform == "darwin":
        raise UsageError("The clipboard holds no image. Copy one, or paste a file's path.")
    raise UsageError("No image came from the clipboard. That needs wl-paste or xclip. Or paste a file's path.")


def _image_from_applescript(printed: bytes) -> bytes:
    """Decode the image that osascript has printed in hexadecimal. The result is empty if it has printed none."""
    found = _APPLESCRIPT_IMAGE.search(printed)
    if not found:
        return b""
    return bytes.fromhex(found[1].decode())


def desktop_notification(text: str) -> str:
    """Return the OSC 9 sequence that shows a notification. Inside tmux it is wrapped, so that tmux passes it on."""
    sequence = f"\x1b]9;agentshell: {one_line(text)}\x07"
    if "TMUX" in os.environ:
        return f"\x1bPtmux;\x1b{sequence}\x1b\\"
    return sequence


@contextlib.contextmanager
def lending_the_terminal() -> Iterator[None]:
    """Handle signals for the time in which another program, such as a hook or an editor, has the terminal.

    Ctrl+C ends only that program. A closed terminal ends the window at once, since its event loop stands still and
    would never hear of that. The tasks go on in the host.
    """
    earlier_hang_up_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    # The program would inherit an ignored signal, so this is a handler that does nothing.
    earlier_handler = signal.signal(signal.SIGINT, lambda *_: None)
    earlier_wakeup = signal.set_wakeup_fd(-1)  # The event loop would hear of the signal through this, and quit.
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier_wakeup)
        signal.signal(signal.SIGINT, earlier_handler)
        signal.signal(signal.SIGHUP, earlier_hang_up_handler)


def run_in_empty_folder(command: Sequence[str], variables: Mapping[str, str], greeting: str) -> None:
    """Run a program on the terminal, where no project's settings can reach it."""
    print(inert(greeting), file=sys.__stderr__, flush=True)
    try:
        with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
            exit_code = subprocess.run(command, cwd=folder, env=variables).returncode
    except OSError as error:
        raise UsageError(f"Cannot start {command[0]}: {error.strerror}.") from None
    if exit_code > 0:
        raise UsageError(f"{shlex.join(command)} exited with code {exit_code}. Run it in a terminal to see why.")


def _editor() -> str:
    return os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"


def _run_editor(*arguments: str) -> int:
    """Run the editor and return its exit code. A shell reads its name, which may have flags, but not the arguments."""
    return subprocess.run(["/bin/sh", "-c", f'{_editor()} "$@"', "sh", *arguments]).returncode


def _how_it_ended(exit_code: int) -> str:
    """Put a program's exit code in words. Python gives a negative one if a signal has ended the program."""
    if exit_code < 0:
        return "was interrupted"
    return f"exited with code {exit_code}"


def edit(text: str) -> str:
    """Let the user edit text in their editor, and return the result."""
    with tempfile.TemporaryDirectory(prefix="agentshell-") as folder:
        path = Path(folder, "prompt.md")
        path.write_text(text, "utf-8")
        exit_code = _run_editor(str(path))
        if exit_code:
            raise UsageError(f"The editor ({_editor()}) {_how_it_ended(exit_code)}, so the text is as it was.")
        return read_text(path).removesuffix("\n")


def edit_at(path: str, line: int) -> None:
    """Open a file at a line in the user's editor. `path` must be absolute, so that no editor takes it for a flag."""
    programs = {os.path.basename(word.strip("'\"")) for word in _editor().split()}
    if programs & _EDITORS_WITH_GOTO:
        arguments = ["--wait", "--goto", f"{path}:{line}"]
    elif programs & _EDITORS_WITH_COLON:
        arguments = [f"{path}:{line}"]
    else:
        arguments = [f"+{line}", path]
    exit_code = _run_editor(*arguments)
    if exit_code:
        raise UsageError(f"The editor ({_editor()}) {_how_it_ended(exit_code)}.")
