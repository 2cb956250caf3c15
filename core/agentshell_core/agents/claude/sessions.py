"""Reads Claude Code's own session store, where each session is a tree of JSON lines."""

from collections.abc import Iterator

from ...model.events import Notice
from ...model.json_values import Json, amount, content_text, count, obj, objs, seconds_at, string
from ..own_sessions import TreeLink
from ..session_items import (
    ANSWERED,
    CUT_OFF,
    STOPPED,
    CostSoFar,
    SessionFacts,
    SessionItem,
    Spent,
    ToolOutcome,
    UserCommand,
    between_tags,
    failure,
    message_parts,
    shell_command,
    user_prompt,
)
from .driver import TOOLS

_OWN_WORDS = "<synthetic>"  # This stands for the model in a message that Claude Code wrote itself.


def read_line(line: Json) -> Iterator[SessionItem]:
    """Yield what one line adds to the conversation. Subagents' lines and Claude's own notes add nothing."""
    if line.get("isSidechain") or line.get("isMeta") or line.get("isCompactSummary"):
        return
    message = obj(line, "message")
    yield SessionFacts(cwd=string(line, "cwd"), model=string(message, "model").replace(_OWN_WORDS, ""))
    match line.get("type"):
        case "assistant":
            yield from _answer(line, message)
        case "user":
            yield from _users_message(line, message.get("content"))
        case "custom-title":
            yield SessionFacts(name=string(line, "customTitle"))
        case "cost-state" if not line.get("hasUnknownModelCost"):
            cost = amount(line, "totalCostUSD")
            if cost:
                yield CostSoFar(cost, counter=str(line.get("startTime")))
        case "system" if line.get("subtype") == "model_fallback":
            yield Notice(string(line, "content"))
        case "attachment" if string(line, "attachment", "type") == "queued_command":
            # The user typed this while Claude was at work.
            yield from _users_message(line, line["attachment"].get("prompt"))


def _answer(line: Json, message: Json) -> Iterator[SessionItem]:
    """Yield one block of an answer. Each block has a line of its own, which repeats the whole answer's usage."""
    if line.get("isApiErrorMessage"):
        yield failure(content_text(message.get("content")))
        return
    if message.get("model") == _OWN_WORDS and content_text(message.get("content")) == "No response requested.":
        return
    yield from message_parts(objs(message, "content"), TOOLS)
    usage = obj(message, "usage")
    input_tokens = count(usage, "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    if input_tokens:
        yield Spent(input_tokens, count(usage, "output_tokens"), amount(line, "costUSD"), string(message, "id"))
    if line.get("isAbortedMidStream"):
        yield STOPPED
    elif message.get("stop_reason") == "max_tokens":
        yield CUT_OFF
    elif message.get("stop_reason") == "refusal":
        yield failure("The model refused to answer.")
    elif message.get("stop_reason") == "end_turn":
        yield ANSWERED


def _users_message(line: Json, content: object) -> Iterator[SessionItem]:
    """Yield what a message in the user's role holds: results of calls, a command, an interruption or a prompt."""
    parts = objs(content)
    results = [part for part in parts if part.get("type") == "tool_result"]
    for result in results:
        output = content_text(result.get("content"))
        yield ToolOutcome(string(result, "tool_use_id"), output, failed=bool(result.get("is_error")))

    text = content_text(content).lstrip()
    timestamp = string(line, "timestamp")
    if text.startswith(("<command-name>", "<command-message>")):
        typed = f"{between_tags(text, 'command-name')} {between_tags(text, 'command-args')}"
        yield UserCommand(typed.strip(), seconds_at(timestamp))
    elif text.startswith("<bash-input>"):
        yield from shell_command(string(line, "uuid"), between_tags(text, "bash-input"), timestamp)
    elif text.startswith(("<bash-stdout>", "<bash-stderr>")):
        outputs = [between_tags(text, "bash-stdout"), between_tags(text, "bash-stderr")]
        yield ToolOutcome(string(line, "parentUuid"), "\n".join(outputs).strip())
    elif text.startswith("[Request interrupted by user"):
        yield STOPPED
        yield from user_prompt(text.partition("]")[2], timestamp)
    else:
        has_attachment = not results and any(part.get("type") in ("image", "document") for part in parts)
        yield from user_prompt(text, timestamp, has_attachment=has_attachment)


def link(line: Json) -> TreeLink | None:
    """Return the line's place in the session's tree, or None if it is not part of the tree."""
    if line.get("type") == "last-prompt" and string(line, "leafUuid"):
        return TreeLink("", string(line, "leafUuid"))
    if line.get("isSidechain") or not string(line, "uuid") or "parentUuid" not in line:
        return None
    if line.get("subtype") == "compact_boundary":
        # This starts a new tree, but the conversation goes on. An unknown parent joins it to the line before.
        return TreeLink(line["uuid"], "the line before")
    return TreeLink(line["uuid"], string(line, "parentUuid") or None)
