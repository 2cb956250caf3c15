"""What can follow `@` and `/` in the prompt."""

import os
import re
from collections.abc import Container, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from agentshell_core.model.message import AgentCommand
from agentshell_core.model.text import is_printable, one_line

from .keymap import Keymap

MAX_PATHS = 100_000
_MAX_FOLDERS_WALKED = 2000
_MAX_MATCHES_RANKED = 2000
_MAX_PATHS_OFFERED = 6


class Completion(NamedTuple):
    """A replacement for the word at the cursor, and what the list shows with it."""

    text: str
    hint: str = ""
    key: str = ""
    section: str = ""  # The heading that it stands under, in a list that has headings.
    other_name: str = ""  # Typing this finds it too.


def paths_outside_git(cwd: str) -> list[str]:
    """List the files below `cwd` that are not in a hidden folder. This blocks."""
    found: list[str] = []
    for folder, subfolders, names in islice(os.walk(cwd), _MAX_FOLDERS_WALKED):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        found += [os.path.relpath(os.path.join(folder, name), cwd) for name in names if is_printable(name)]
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
    best = sorted(matches, key=rank)[:_MAX_PATHS_OFFERED]
    return [Completion(_mention(path)) for path in best]


def _mention(path: str) -> str:
    if " " in path:
        return f'@"{path}"'
    return f"@{path}"


def complete_command(word: str, keymap: Keymap, by_agent: Mapping[str, Sequence[AgentCommand]]) -> list[Completion]:
    """Offer our own commands and the agents' that start like the word. A bare slash lists them all, under headings."""
    commands = [*_own_commands(keymap), *_agents_commands(by_agent, keymap.slash_commands)]
    if word == "/":
        return commands
    typed = word.lower()
    beginnings = (typed, f"/{typed}", f"/skill:{typed[1:]}")
    matches = [each for each in commands if each.text.lower().startswith(beginnings)]
    if not matches:
        matches = [each for each in commands if each.other_name.startswith(typed)]
    matches.sort(key=lambda each: (each.text.lower() != typed, each.text.startswith("//")))
    return [each._replace(section="") for each in matches]


def _own_commands(keymap: Keymap) -> list[Completion]:
    commands = []
    for section, action_ids in keymap.by_section(keymap.slash_commands.values()).items():
        for action_id in action_ids:
            action = keymap.action(action_id)
            key = keymap.working_key(action_id)
            commands.append(Completion(f"/{action.command}", action.title, key, section, f"/{action.name}"))
    return commands


def _agents_commands(by_agent: Mapping[str, Sequence[AgentCommand]], own_names: Container[str]) -> list[Completion]:
    """Return each command once, with the agents that have it. One that is named like ours takes a second slash."""
    owners: dict[str, list[str]] = {}
    descriptions: dict[str, str] = {}
    for agent, commands in by_agent.items():
        for command in commands:
            text = f"/{command.name}"
            if command.name in own_names:
                text = f"/{text}"
            owners.setdefault(text, []).append(agent)
            descriptions.setdefault(text, one_line(command.description, 200))
    return [
        Completion(text, f"[{', '.join(agents)}] {descriptions[text]}", section="The agents' own commands")
        for text, agents in owners.items()
    ]
