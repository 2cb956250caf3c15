"""Describes a tool call as the rules see it, and what they decide."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from .result import ToolKind

# Kinds beyond those that rules name. They act on nothing themselves: a subagent's calls are judged one by one.
HARMLESS = ("agent", "todo", "note")
CONVERSATION = ("question", "plan", "output")
NEVER_WRITING = ("read", "web_search", "web_fetch", *HARMLESS, *CONVERSATION)


class Search(NamedTuple):
    """Says which files a search of a folder opens, and what it prints. The defaults stand for all of every file."""

    patterns: tuple[str, ...] | None = None  # Extended regular expressions. It prints the lines that match one.
    prints_only_names: bool = False
    skips_hidden: bool = False
    skips_ignored: bool = False  # It leaves out what git ignores.
    follows_links: bool = False
    only: tuple[str, ...] = ()  # If there are such globs, a file must match one.
    excluded: tuple[str, ...] = ()  # Globs for the names of files.
    excluded_folders: tuple[str, ...] = ()


class Replacement(NamedTuple):
    """One text that an edit would put in the place of another.

    A patch's hunk takes the `next lines` that match, below the hunk before it and below the line `after`.
    """

    path: str
    old: str
    new: str
    place: Literal["only match", "every match", "next lines", "whole file"] = "only match"
    after: str = ""


class Call(NamedTuple):
    """Says what a tool call would do, in terms that are the same for every CLI."""

    kind: ToolKind
    name: str = ""  # The CLI's own name for the tool.
    target: str = ""  # A command, URL, query or `server/tool`.
    paths: tuple[str, ...] = ()
    cwd: str = ""
    searches: bool = False  # It reads the content of everything under its paths.
    has_folded_names: bool = False  # The CLI writes `my-server` as `my_server`, and takes the two for one.
    search: Search | None = None  # With `searches`: what else is known of it.
    replacements: tuple[Replacement, ...] = ()  # What an edit would change. No rule looks at them.


# announced  The agent has told us of it. One that does not ask may be running already.
# asked      It waits for our decision.
# allowed    It runs as soon as the agent gets our reply.
CallStage = Literal["announced", "asked", "allowed", "completed", "failed", "denied"]


class CallNews(NamedTuple):
    """A call has reached a new stage."""

    id: str
    call: Call
    stage: CallStage


class Decision(NamedTuple):
    """Holds the verdict on a call, and the rule that gave it."""

    verdict: Literal["allow", "ask", "deny"]
    rule: str
    suggested: tuple[str, ...] = ()  # Allow rules that would cover the call, and no other.
    wider: tuple[str, ...] = ()  # Those that would cover its like too.
    diff: str | None = None  # If the user is asked about an edit: what it would do to the files as they are.


Judge = Callable[[Call], Decision]
