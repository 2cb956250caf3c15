"""Describes a tool call as the rules see it, and what they decide."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from .result import ToolKind

# Kinds beyond those that rules name. They act on nothing themselves: a subagent's calls are judged one by one.
HARMLESS = ("agent", "todo", "note")
CONVERSATION = ("question", "plan", "output")
NEVER_WRITING = ("read", "web_search", "web_fetch", *HARMLESS, *CONVERSATION)


class Call(NamedTuple):
    """Says what a tool call would do, in terms that are the same for every CLI."""

    kind: ToolKind
    name: str = ""  # The CLI's own name for the tool.
    target: str = ""  # A command, URL, query or `server/tool`.
    paths: tuple[str, ...] = ()
    cwd: str = ""
    searches: bool = False  # It reads the content of everything under its paths.
    has_folded_names: bool = False  # The CLI writes `my-server` as `my_server`, and takes the two for one.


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


Judge = Callable[[Call], Decision]
