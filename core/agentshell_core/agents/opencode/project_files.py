"""Declares the files of a repository that make OpenCode start a program, or redirect it."""

import re

from ...model.json_values import obj, strings
from ..trust.declarations import (
    ActivePart,
    ProjectFiles,
    active_settings,
    parse_json,
    program,
    prompt_file,
    text_settings,
)

# Our plugin sees every call whatever `permission` allows.
_HARMLESS_KEYS = ("$schema", "permission", "tools", "theme", "keybinds", "tui", "watcher", "compaction")
_MARKDOWN_IN_THE_PROJECT = re.compile(r"(?![/~])(?!.*\.\.)[^:]*\.mdc?")
_OWN_PACKAGE = "@opencode-ai/plugin"


def _settings(data: bytes) -> ActivePart | None:
    document = parse_json(data)
    if b"{file:" in data or b"{env:" in data:
        # OpenCode puts a file or a variable in their place before it parses the text, so no key is harmless.
        return active_settings(data, document, ())
    harmless: tuple[str, ...] = _HARMLESS_KEYS
    if all(_MARKDOWN_IN_THE_PROJECT.fullmatch(path) for path in strings(document, "instructions")):
        harmless += ("instructions",)
    return active_settings(data, document, harmless)


def _packages(data: bytes) -> ActivePart | None:
    """Read the list of packages that OpenCode installs. It adds its own library to that list at every start."""
    document = parse_json(data)
    dependencies = obj(document, "dependencies")
    if re.fullmatch(r"[~^]?\d[\w.-]*", str(dependencies.get(_OWN_PACKAGE))):
        del dependencies[_OWN_PACKAGE]
    return active_settings(data, document, ("name", "private", "type", "version"))


PROJECT_FILES = (
    ProjectFiles("opencode.json", _settings),
    ProjectFiles("opencode.jsonc", _settings),
    ProjectFiles(".opencode/opencode.json*", _settings),
    ProjectFiles(".opencode/plugin*/**/*", program),
    ProjectFiles(".opencode/tool*/**/*", program),
    ProjectFiles(".opencode/command*/**/*.md", prompt_file),
    ProjectFiles(".opencode/package.json", _packages),
    ProjectFiles(".opencode/.npmrc", text_settings),
)
