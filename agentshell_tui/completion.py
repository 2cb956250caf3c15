"""What can follow `@` and `/` in the prompt."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from agentshell_core.model.message import AgentCommand
from agentshell_core.model.text import one_line

from .keys import ACTIONS, Action

MAX_PATHS = 100_000
SHOWN = 6
SLASH: dict[str, tuple[str, Action]] = {
    a.slash: (scope, a) for scope in ("app", "main") for a in ACTIONS[scope] if a.slash
}
Choice = tuple[str, str]
"""A replacement for the word at the cursor, and a hint."""


def paths_outside_git(cwd: str) -> list[str]:
    """The files that are not in a hidden folder. It blocks."""
    found: list[str] = []
    for folder, folders, names in islice(os.walk(cwd), 2000):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [os.path.relpath(os.path.join(folder, name), cwd) for name in names if name.isprintable()]
    return found[:MAX_PATHS]


def with_folders(files: list[str]) -> list[str]:
    """A folder ends in a slash."""
    folders: set[str] = set()
    for path in files:
        while (path := os.path.dirname(path)).strip("/") and f"{path}/" not in folders:
            folders.add(f"{path}/")
    return [*sorted(folders), *files]


def word_before(line: str, is_first_line: bool) -> str:
    """The `@path` or `/command` that ends at the cursor, if any."""
    command = re.fullmatch(r"(//?[\w:.-]*)", line) if is_first_line else None
    match = re.search(r"(?:^|\s)(@\S*)$", line[-500:]) or command
    return match[1] if match else ""


def complete_path(word: str, paths: list[str]) -> list[Choice]:
    typed = word[1:].lower()
    found = list(islice((path for path in paths if typed in path.lower()), 2000))
    found.sort(key=lambda path: (not os.path.basename(path.rstrip("/")).lower().startswith(typed), len(path), path))
    return [(f'@"{path}"' if " " in path else f"@{path}", "") for path in found[:SHOWN]]


def complete_command(word: str, by_agent: Mapping[str, Sequence[AgentCommand]]) -> list[Choice]:
    """Ours come first. An agent's that has the name of one of ours takes a second slash."""
    choices = {f"/{name}": action.title for name, (_, action) in SLASH.items()}
    owners: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}
    for agent, commands in by_agent.items():
        for command in commands:
            text = f"//{command.name}" if command.name in SLASH else f"/{command.name}"
            owners.setdefault(text, []).append(agent)
            descriptions.setdefault(text, one_line(command.description, 200))
    choices |= {text: f"[{', '.join(agents)}] {descriptions[text]}" for text, agents in owners.items()}
    typed = word.lower()
    fitting = [text for text in choices if text.lower().startswith((typed, f"/{typed}", f"/skill:{typed[1:]}"))]
    fitting.sort(key=lambda text: (text.lower() != typed, text.startswith("//")))
    return [(text, choices[text]) for text in fitting[:SHOWN]]
