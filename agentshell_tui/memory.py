"""What the UI remembers between starts. It is a convenience: losing it loses no session."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

import msgspec

from agentshell_core.client.local import DamagedRecord, JsonFormat, NewerRecord
from agentshell_core.model.errors import AgentShellError

MAX_HISTORY = 200
MAX_REMEMBERED_PROMPT = 20_000
_changing = threading.Lock()


class WindowMemory(msgspec.Struct):
    """The contents of `ui.json` in the data folder."""

    theme: str | None = None  # The theme that the user chose in the window.
    configured_theme: str | None = None  # The config's theme at that time, to notice when the config changes.
    drafts: dict[str, str] = {}  # Each directory's unsent prompt.
    history: list[str] = []  # The prompts that were sent, oldest first.
    lineups: dict[str, list[str]] = {}  # The panes that each directory had last.
    chosen_agents: list[str] = []  # The answer at the first run. A directory that has had no panes gets these.


FORMAT = JsonFormat("window", "ui.json", WindowMemory)


def recall(folder: Path) -> WindowMemory:
    """Read what is remembered in a data folder. A missing or broken file counts as empty."""
    try:
        return _read(folder)
    except NewerRecord:
        return WindowMemory()


def _read(folder: Path) -> WindowMemory:
    """Read the file as `recall` does, but raise if it is a later release's, which must not be replaced."""
    try:
        return FORMAT.read(folder / FORMAT.pattern) or WindowMemory()
    except DamagedRecord:
        return WindowMemory()


def remember(
    folder: Path,
    *,
    theme: tuple[str, str | None] | None = None,
    draft: tuple[str, str] | None = None,
    sent: str = "",
    lineup: tuple[str, list[str]] | None = None,
    chosen_agents: list[str] | None = None,
) -> None:
    """Change what is given, in the file as it is now, since other windows write it too.

    `theme` is the chosen theme and the config's. `draft` and `lineup` each begin with the directory that they are for.
    """
    with _changing, contextlib.suppress(AgentShellError, OSError):
        memory = _read(folder)
        if theme:
            memory.theme, memory.configured_theme = theme
        if draft:
            directory, text = draft
            memory.drafts[directory] = text
            if not text:
                del memory.drafts[directory]
        if lineup:
            directory, specs = lineup
            memory.lineups[directory] = specs
        if chosen_agents:
            memory.chosen_agents = chosen_agents
        if sent and len(sent) <= MAX_REMEMBERED_PROMPT:
            others = [prompt for prompt in memory.history if prompt != sent]
            memory.history = [*others, sent][-MAX_HISTORY:]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        FORMAT.write(folder / FORMAT.pattern, memory)


def forget(folder: Path, is_unwanted: Callable[[str], bool]) -> None:
    """Remove some prompts from the history. Unlike `remember`, this raises if the file cannot be written."""
    with _changing:
        memory = _read(folder)
        kept = [prompt for prompt in memory.history if not is_unwanted(prompt)]
        if kept != memory.history:
            memory.history = kept
            FORMAT.write(folder / FORMAT.pattern, memory)
