"""This module retells a conversation to an agent whose CLI does not have it."""

import os

from msgspec.structs import replace

from ...agents.tools import paths_in
from ...model.disclosure import Excerpt
from ...model.events import Prompt, Steered
from ...model.request import Request
from ...model.transcript import Speech, ToolCall, Transcript

_MAX_CHARACTERS = 100_000
_KEPT_AT_START = _MAX_CHARACTERS // 5  # The start of a long conversation holds its goal, and the end its present state.
_KEPT_AT_END = _MAX_CHARACTERS - _KEPT_AT_START
_MAX_TOOL_OUTPUT = 1500


def retell(transcript: Transcript, turns: list[int], request: Request) -> str:
    """Return what goes before the next prompt, or nothing if no agent has said or done anything in these turns.

    It holds only what the request's rules let the agent read. Finding that out reads the disk.
    """
    blocks = [block for number in turns for block in transcript.turn(number)]
    told = [_told(block, request.cwd) for block in blocks]
    entries = [entry for entry in told if entry]
    if all(heading.text == "[user]" for heading, _ in entries):
        return ""

    from ...policy.disclosure import screen  # Few turns need it, and importing it would slow the start of every run.

    screened = screen([excerpt for entry in entries for excerpt in entry], request.policy, request.cwd)
    parts = []
    for heading, body in zip(screened.texts[::2], screened.texts[1::2], strict=True):
        if heading not in ("[user]", "[assistant]"):
            body = body[:_MAX_TOOL_OUTPUT]  # It is cut only now, since half a secret would not have been recognised.
        parts.append(f"{heading}\n{body}".rstrip())
    story = "\n\n".join(parts)
    if len(story) > _MAX_CHARACTERS:
        story = f"{story[:_KEPT_AT_START]}\n\n[… the middle is left out …]\n\n{story[-_KEPT_AT_END:]}"
    introduction = (
        "You are taking over a conversation. This is its transcript so far. Paths in it may be of another copy of "
        f"the project: work in your present directory.\n\n<transcript>\n{story}\n</transcript>"
    )
    return f"{screened.with_note(introduction)}\n\nThe user's next message:\n\n"


def _told(block: object, cwd: str) -> tuple[Excerpt, Excerpt] | None:
    """Return the heading and the body with which a block is retold, or None if it is not retold."""
    if isinstance(block, Prompt | Steered):
        images = [f"[an image: {each.name}]" for each in block.images]
        return Excerpt("[user]"), Excerpt("\n".join([block.text, *images]))
    if isinstance(block, Speech) and not block.thinking:
        return Excerpt("[assistant]"), Excerpt(str(block.text))
    if not isinstance(block, ToolCall):
        return None

    body = Excerpt(block.diff or str(block.output))
    if block.kind == "bash":
        body = replace(body, command=block.title)
    elif block.kind in ("read", "edit"):
        body = replace(body, paths=tuple(os.path.join(cwd, path) for path in paths_in(block.input)))
    return Excerpt(f"[{block.kind} tool, {block.status}] {block.title}"), body
