"""What can follow `@` and `/` in the prompt."""

import os
import re
from itertools import islice

from .keys import ACTIONS, Action

MAX_PATHS = 100_000
SHOWN = 6
SLASH: dict[str, tuple[str, Action]] = {
    a.slash: (scope, a) for scope in ("app", "main") for a in ACTIONS[scope] if a.slash
}


def paths_outside_git(cwd: str) -> list[str]:
    """The files that are not in a hidden folder. It blocks."""
    found: list[str] = []
    for folder, folders, names in islice(os.walk(cwd), 2000):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [os.path.relpath(os.path.join(folder, name), cwd) for name in names if name.isprintable()]
    return found[:MAX_PATHS]


def word_before(line: str, is_first_line: bool) -> str:
    """The `@path` or `/command` that ends at the cursor, if any."""
    match = re.search(r"(?:^|\s)(@\S*)$", line[-500:]) or (re.fullmatch(r"(/\w*)", line) if is_first_line else None)
    return match[1] if match else ""


def complete(word: str, paths: list[str]) -> list[tuple[str, str]]:
    """Replacements for the word, each with a hint."""
    typed = word[1:].lower()
    if word.startswith("/"):
        return [(f"/{name}", action.title) for name, (_, action) in SLASH.items() if name.startswith(typed)][:SHOWN]
    found = list(islice((path for path in paths if typed in path.lower()), 2000)) if word else []
    found.sort(key=lambda path: (not os.path.basename(path).lower().startswith(typed), len(path), path))
    return [(f'@"{path}"' if " " in path else f"@{path}", "") for path in found[:SHOWN]]
