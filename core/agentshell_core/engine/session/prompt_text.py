"""This module adds our own instructions to the user's prompt."""

from ...agents import planning
from ...model.message import Message
from ...model.request import Request

ASK_FOR_PLAN = (
    "\n\nDo not change anything yet: calls that would are refused. Read what you need, then answer with your whole"
    " plan, as your last message. The user will read it, and say whether to go ahead."
)
PLAN_IS_OVER = "\n\nYou may now make changes."


def build_prompt_text(message: Message, request: Request, *, is_new_process: bool, follows_a_plan: bool) -> str:
    """Return the text that the agent gets: the user's words, then what it must know of planning and of the check."""
    if message.is_compaction:
        return message.text.strip()
    parts = [message.text]
    if request.plan:
        parts.append(ASK_FOR_PLAN)
    elif follows_a_plan:
        parts.append(PLAN_IS_OVER)
    if is_new_process and request.policy.check:
        parts.append(planning.check_instruction(request.policy.check, may_run=True))
    elif is_new_process and request.check and request.policy.access == "edit" and not request.policy.confined_by:
        parts.append(planning.check_instruction(request.check, may_run=False))
    return "".join(parts)
