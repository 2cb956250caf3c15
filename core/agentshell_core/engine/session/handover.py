"""This module retells a conversation to an agent whose CLI does not have it."""

from ...model.events import Prompt, Steered
from ...model.transcript import Speech, ToolCall, Transcript

_MAX_CHARACTERS = 100_000
_KEPT_AT_START = _MAX_CHARACTERS // 5  # The start of a long conversation holds its goal, and the end its present state.
_KEPT_AT_END = _MAX_CHARACTERS - _KEPT_AT_START
_MAX_TOOL_OUTPUT = 1500


def retell(transcript: Transcript, turns: list[int]) -> str:
    """Return the text that goes before the next prompt. It is empty if no agent has said or done anything."""
    parts = []
    has_agent_acted = False
    for number in turns:
        for block in transcript.turn(number):
            if isinstance(block, Prompt | Steered):
                parts.append(_retell_prompt(block))
            elif isinstance(block, Speech) and not block.thinking:
                parts.append(f"[assistant]\n{block.text}")
                has_agent_acted = True
            elif isinstance(block, ToolCall):
                parts.append(_retell_call(block))
                has_agent_acted = True
    if not has_agent_acted:
        return ""

    story = "\n\n".join(parts)
    if len(story) > _MAX_CHARACTERS:
        story = f"{story[:_KEPT_AT_START]}\n\n[… the middle is left out …]\n\n{story[-_KEPT_AT_END:]}"
    return (
        "You are taking over a conversation. This is its transcript so far. Paths in it may be of another copy of "
        f"the project: work in your present directory.\n\n<transcript>\n{story}\n</transcript>\n\n"
        "The user's next message:\n\n"
    )


def _retell_prompt(prompt: Prompt | Steered) -> str:
    lines = ["[user]", prompt.text]
    for image in prompt.images:
        lines.append(f"[an image: {image.name}]")
    return "\n".join(lines)


def _retell_call(call: ToolCall) -> str:
    detail = call.diff or str(call.output)
    return f"[{call.kind} tool, {call.status}] {call.title}\n{detail[:_MAX_TOOL_OUTPUT]}".rstrip()
