"""What can follow `@` and `/` in the prompt."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import islice

from agentshell_core.model.message import AgentCommand
from agentshell_core.model.text import one_line

MAX_PATHS = 100_000
_MAX_FOLDERS_WALKED = 2000
_MAX_MATCHES_RANKED = 2000
_MAX_SHOWN = 6

Completion = tuple[str, str]
"""A replacement for the word at the cursor, and a hint to show beside it."""


def paths_outside_git(cwd: str) -> list[str]:
    """List the files below `cwd` that are not in a hidden folder. This blocks."""
    found: list[str] = []
    for folder, subfolders, names in islice(os.walk(cwd), _MAX_FOLDERS_WALKED):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [os.path.relpath(os.path.join(folder, name), cwd) for name in names if name.isprintable()]
    return found[:MAX_PATHS]


def with_folders(files: list[str]) -> list[str]:
    """Return the folders that hold these files, each ending in a slash, and then the files."""
    folders: set[str] = set()
    for path in files:
        folder = os.path.dirname(path)
        while folder.strip("/") and f"{folder}/" not in folders:
            folders.add(f"{folder}/")
            folder = os.path.dirname(folder)
    return [*sorted(folders), *files]


def word_before(line: str, is_first_line: bool) -> str:
    """Return the `@path` or `/command` that ends at the cursor, or an empty string."""
    path = re.search(r"(?:^|\s)(@\S*)$", line[-500:])
    if path:
        return path[1]
    if is_first_line and re.fullmatch(r"//?[\w:.-]*", line):
        return line
    return ""


def complete_path(word: str, paths: list[str]) -> list[Completion]:
    """Offer the paths that contain what follows the `@`. Names that start with it come first, then short paths."""
    typed = word[1:].lower()

    def rank(path: str) -> tuple[bool, int, str]:
        name = os.path.basename(path.rstrip("/")).lower()
        return not name.startswith(typed), len(path), path

    matches = islice((path for path in paths if typed in path.lower()), _MAX_MATCHES_RANKED)
    best = sorted(matches, key=rank)[:_MAX_SHOWN]
    return [(_mention(path), "") for path in best]


def _mention(path: str) -> str:
    if " " in path:
        return f'@"{path}"'
    return f"@{path}"


def complete_command(
    word: str, own_titles: Mapping[str, str], by_agent: Mapping[str, Sequence[AgentCommand]]
) -> list[Completion]:
    """Offer our own commands, and then the agents'. An agent's that is named like one of ours takes a second slash."""
    hints = {f"/{name}": title for name, title in own_titles.items()}
    owners: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}
    for agent, commands in by_agent.items():
        for command in commands:
            text = f"/{command.name}"
            if command.name in own_titles:
                text = f"/{text}"
            owners.setdefault(text, []).append(agent)
            descriptions.setdefault(text, one_line(command.description, 200))
    for text, agents in owners.items():
        hints[text] = f"[{', '.join(agents)}] {descriptions[text]}"

    typed = word.lower()
    beginnings = (typed, f"/{typed}", f"/skill:{typed[1:]}")
    matches = [text for text in hints if text.lower().startswith(beginnings)]
    matches.sort(key=lambda text: (text.lower() != typed, text.startswith("//")))
    return [(text, hints[text]) for text in matches[:_MAX_SHOWN]]
