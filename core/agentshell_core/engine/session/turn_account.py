"""What is noted during one turn, and the result that it comes to."""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ...agents import outcome, versions
from ...agents.adapter import LaunchPlan
from ...agents.turn import Ending
from ...execution.clock import AgentClock
from ...model.events import Asked, Event, Notice, Text
from ...model.message import Message
from ...model.naming import option
from ...model.result import Result, TurnTrees, refusal_in_words
from ...model.rules import Policy
from ...model.text import one_line
from ...model.transcript import Transcript
from ...store.timings import Timing
from .checkpoint import Checkpoint

if TYPE_CHECKING:
    from ...sandbox.agent_sandbox import AgentSandbox

STOPPED = Ending("cancelled", "Stopped before it finished.")


@dataclass
class TurnAccount:
    plan: LaunchPlan
    message: Message
    attended: bool
    record_id: str  # Under which its changes to files are recorded.
    ending: Ending = STOPPED  # Until something else is known.
    clock: AgentClock | None = None  # While the agent has the prompt.
    version: str = ""  # The CLI's, if it has told us.
    checkpoint: Checkpoint | None = None
    sandboxing: "AgentSandbox | None" = None
    has_shaken_hands: bool = False
    resumes_unknown_id: bool = False  # We have no copy of that session.
    mark: str | None = None
    remedies: list[str] = field(default_factory=list)
    has_warned_of_context: bool = False
    trees: TurnTrees | None = None
    duration: float = 0.0
    first_text: float | None = None
    warnings: list[str] = field(default_factory=list)
    unread_lines: list[str] = field(default_factory=list)

    def note(self, event: Event) -> None:
        if type(event) is Text:
            if self.first_text is None and self.clock:
                self.first_text = self.clock.elapsed
        elif isinstance(event, Notice) and event.level != "info":
            self.warnings.append(event.text)
        elif isinstance(event, Asked) and not self.attended:
            self.warnings.append(f"Nobody was here to answer the agent's {event.kind}: {one_line(event.title)}")

    def stop_clock(self) -> None:
        if self.clock:
            self.duration, self.clock = self.clock.elapsed, None

    def timing(self, transcript: Transcript) -> Timing:
        succeeded = self.ending.status == "succeeded"
        return Timing(time.time(), succeeded, self.first_text, self.duration, transcript.usage.rate_limits)

    def result(self, blank: Result, transcript: Transcript) -> Result:
        ending, usage, tools = self.ending, transcript.usage, outcome.tool_summaries(transcript)
        request, is_compaction = self.plan.request, self.message.is_compaction
        wants_value = request.schema is not None and not is_compaction
        if ending.status == "succeeded" and wants_value and ending.structured_output is None:
            ending = Ending("failed", "The agent gave no value for the schema.")
        refused = [tool for tool in tools if tool.status == "denied" and tool.rule]
        remedies = list(dict.fromkeys(self.remedies))
        only_inspects = request.policy == Policy("inspect", sandbox=request.policy.sandbox) and not request.plan
        if refused and only_inspects and not remedies:
            remedies = [option("access", "edit")]  # The CLI's own sandbox has refused them, and not our gate.
        if ending.status == "succeeded" and refused and request.fail_on_refusal:
            ending = Ending("failed", refusal_in_words(refused, remedies))
        rows = self.sandboxing.rated(self.plan.enforcement) if self.sandboxing else self.plan.enforcement
        is_limited = ending.status == "failed" and outcome.says_rate_limited(ending.reason or "")
        return replace(
            blank,
            final_text=transcript.final_text(),
            is_plan=request.plan and not is_compaction,
            mark=self.mark,
            would_allow=remedies,
            is_rate_limited=is_limited,
            limit_resets_at=outcome.reset_of(usage.rate_limits) if is_limited else None,
            status=ending.status,
            reason=outcome.explain(self.plan.agent, ending, has_a_copy=not self.resumes_unknown_id),
            response=transcript.response(),
            structured_output=ending.structured_output,
            model_observed=usage.model,
            helper_models=[model for model in usage.helper_models if model != usage.model],
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
            duration=round(self.duration, 3),
            time_to_first_text=self.first_text and round(self.first_text, 3),
            tools=tools,
            trees=self.trees,
            enforcement=versions.marked(rows, self.plan.agent, self.version),
            warnings=self.warnings + [f"Refused {t.kind} ({one_line(t.title)}) by {t.rule}" for t in refused],
            unread_lines=[] if ending.status == "succeeded" else self.unread_lines,
            session_lost=ending.session_lost,
        )
