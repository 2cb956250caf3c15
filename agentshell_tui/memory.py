"""What the UI remembers between starts. It is a convenience: losing it loses no session."""

import contextlib
import threading
from pathlib import Path

import msgspec

from agentshell_core.client.local import write_atomic
from agentshell_core.model.errors import AgentShellError

MAX_HISTORY = 200
MAX_REMEMBERED_PROMPT = 20_000
_changing = threading.Lock()


class Memory(msgspec.Struct):
    """`drafts` holds each directory's unsent prompt. `configured_theme` is the config's when `theme` was chosen."""

    theme: str | None = None
    configured_theme: str | None = None
    drafts: dict[str, str] = {}
    history: list[str] = []
    lineups: dict[str, list[str]] = {}  # The panes that each directory had last.


def recall(folder: Path) -> Memory:
    try:
        return msgspec.json.decode((folder / "ui.json").read_bytes(), type=Memory)
    except (OSError, msgspec.DecodeError):
        return Memory()


def remember(
    folder: Path,
    *,
    theme: tuple[str, str | None] | None = None,
    draft: tuple[str, str] | None = None,
    sent: str = "",
    lineup: tuple[str, list[str]] | None = None,
) -> None:
    """Change one thing in the file as it is now, since other windows write it too."""
    with _changing:
        memory = recall(folder)
        if theme:
            memory.theme, memory.configured_theme = theme
        if draft:
            memory.drafts = {cwd: text for cwd, text in (memory.drafts | dict([draft])).items() if text}
        if lineup:
            memory.lineups |= dict([lineup])
        if 0 < len(sent) <= MAX_REMEMBERED_PROMPT:
            memory.history = [*(each for each in memory.history if each != sent), sent][-MAX_HISTORY:]
        with contextlib.suppress(AgentShellError, OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomic(folder / "ui.json", msgspec.json.encode(memory).decode())
