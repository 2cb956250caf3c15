"""This module describes what the user sends to an agent."""

import re
from collections.abc import Iterable

from msgspec import Struct

from .images import Image
from .text import fenced

COMPACT = "/compact"
_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


class Message(Struct, frozen=True):
    """A message is a whole prompt, as it goes to an agent or comes back to the user unsent.

    `files` are the absolute paths from which it was read: first one for each image, and then its attachments'.
    """

    text: str
    images: tuple[Image, ...] = ()
    files: tuple[str, ...] = ()

    @property
    def image_paths(self) -> tuple[str, ...]:
        return self.files[: len(self.images)]

    @property
    def is_compaction(self) -> bool:
        """Say whether the message asks the agent to compact its conversation."""
        return self.text.split(maxsplit=1)[:1] == [COMPACT]


class QueuedPrompt(Struct, frozen=True):
    """This is what clients know of a message in a session's queue. It lacks the images' bytes, which can be many."""

    text: str
    image_paths: tuple[str, ...] = ()
    is_steer: bool = False  # It is meant for the running turn, and the agent has not taken it yet.


class AgentCommand(Struct, frozen=True):
    """This is one of a CLI's own commands or skills. Its name has no slash."""

    name: str
    description: str = ""


def as_command(text: str) -> tuple[str, str] | None:
    """Return the name and the arguments if the text has the form `/name arguments`. A path like `/usr/bin` has not."""
    match = _COMMAND.fullmatch(text)
    if not match:
        return None
    return match[1], match[2] or ""


def order_to_carry_out(plan: str, goal: str = "") -> str:
    """Return the prompt that approves a plan. `goal` is the first prompt, for an agent that has not seen it."""
    order = f"Carry out this plan, which I have approved:\n\n{plan}"
    if not goal:
        return order
    return f"The task:\n\n{goal}\n\n{order}"


def with_attachments(text: str, attachments: Iterable[tuple[str, str]]) -> str:
    """Return the text followed by its attachments, each of which is a label and a body."""
    parts = [text]
    for label, body in attachments:
        parts.append(f"Attached ({label}):\n{fenced(body.rstrip())}")
    return "\n\n".join(parts)
