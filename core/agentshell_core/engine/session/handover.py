"""Retelling a conversation to an agent that does not have it."""

from ...model.events import Prompt, Steered
from ...model.transcript import Speech, ToolCall, Transcript

MAX_SEED = 100_000
_MAX_OUTPUT = 1500


def retell(transcript: Transcript, turns: list[int]) -> str:
    """What goes before the next prompt, or nothing if no agent has said or done anything in these turns."""
    parts = []
    for block in (block for number in turns for block in transcript.turn(number)):
        if isinstance(block, Prompt | Steered):
            parts.append("\n".join(["[user]", block.text, *(f"[an image: {each.name}]" for each in block.images)]))
        elif isinstance(block, Speech) and not block.thinking:
            parts.append(f"[assistant]\n{block.text}")
        elif isinstance(block, ToolCall):
            detail = (block.diff or str(block.output))[:_MAX_OUTPUT]
            parts.append(f"[{block.kind} tool, {block.status}] {block.title}\n{detail}".rstrip())
    if all(part.startswith("[user]") for part in parts):
        return ""
    story = "\n\n".join(parts)
    if len(story) > MAX_SEED:
        story = f"{story[: MAX_SEED // 5]}\n\n[… the middle is left out …]\n\n{story[-MAX_SEED * 4 // 5 :]}"
    return (
        "You are taking over a conversation. This is its transcript so far. Paths in it may be of another copy of "
        f"the project: work in your present directory.\n\n<transcript>\n{story}\n</transcript>\n\n"
        "The user's next message:\n\n"
    )
