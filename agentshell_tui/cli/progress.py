"""A turn's progress on stderr, and its verdict as an exit code."""

from agentshell_core.model import figures
from agentshell_core.model.events import Asked, Event, Finished, Notice, Steered, Tool
from agentshell_core.model.result import Result, refusal_in_words
from agentshell_core.model.text import one_line

from . import output

_MARKS = {"completed": "✓", "failed": "✗", "denied": "⊘"}


class Progress:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._reported: set[str] = set()

    def note(self, text: str) -> None:
        output.note(self._prefix + text)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Tool) and event.status != "running" and event.id not in self._reported:
            self._reported.add(event.id)
            why = f" (refused by {event.rule})" if event.rule else ""
            self.note(f"{_MARKS[event.status]} {event.kind}: {one_line(event.title)}{why}")
        elif isinstance(event, Asked):
            self.note(f"warning: nobody is here to answer the agent's {event.kind}: {one_line(event.title)}")
        elif isinstance(event, Steered):
            self.note(f"took your prompt: {one_line(event.text)}")
        elif isinstance(event, Notice):
            self.note(f"{'note' if event.level == 'info' else 'warning'}: {event.text}")
        elif isinstance(event, Finished):
            self._finished(event.result)

    def _finished(self, result: Result) -> None:
        for row in result.enforcement:
            if row.level != "enforced":
                self.note(f"warning: {row.rule} is {row.level}: {row.reason}")
        for line in result.unread_lines:
            self.note(f"could not read: {line}")
        if result.workspace.worktree:
            self.note(f"worktree: {result.workspace.worktree}")
        has_refusals = result.status == "succeeded" and bool(result.refused)
        if has_refusals:
            self.note(f"warning: {refusal_in_words(result.refused, result.would_allow)}")
        if result.is_plan and result.status == "succeeded":
            self.note(
                f'note: this is a plan. To go ahead: agentshell run --resume {result.id} --no-plan "Carry it out"'
            )
        if result.is_rate_limited:
            until = f" until {figures.day_and_time(result.limit_resets_at)}" if result.limit_resets_at else ""
            self.note(f"note: rate-limited{until}. Another can go on: agentshell run --resume {result.id} -a AGENT")
        if result.duration is not None:
            spent = f"{figures.tokens(result.input_tokens)} in, {figures.tokens(result.output_tokens)} out"
            status = f"succeeded, with {len(result.refused)} refused" if has_refusals else result.status
            facts = [status, figures.seconds(result.duration), spent, figures.dollars(result.cost)]
            self.note(" · ".join([*facts, result.model_observed or figures.UNKNOWN, f"session {result.id}"]))


def conclude(result: Result, data: object) -> int:
    if result.status == "succeeded":
        return output.succeed(data)
    return output.fail(result.reason or result.status, data, 2 if result.status == "unparsed" else 1)
