"""The part of a session that talks to its agent: the turns that it takes, and what is recorded of them."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from ...agents import planning, rating
from ...agents.adapter import LaunchPlan
from ...agents.turn import Ending
from ...execution.supervisor import Hooks
from ...model.calls import NEVER_WRITING, Call, CallNews, Decision
from ...model.errors import AgentShellError, UsageError
from ...model.events import (
    NEARLY_FULL,
    Answered,
    Asked,
    Event,
    Finished,
    Notice,
    Prompt,
    Rewound,
    Started,
    Steered,
    Text,
    Tool,
    Usage,
)
from ...model.message import COMPACT, Message
from ...model.record import new_id
from ...model.result import Enforcement, Result, Workspace
from ...model.rules import Rule
from ...model.text import one_line
from ...model.transcript import Transcript
from ...model.updates import SessionEvent
from ...policy.grants import saved_grants
from ...system.files import is_repository, project_root
from ...system.logs import keep_out_of_log, log_path
from ...system.threads import in_thread
from ..services import Services
from . import cli_notes
from .agent_process import AgentProcess
from .between_turns import BetweenTurns
from .checkpoint import Checkpoint, only_reads
from .gate import Gate
from .handover import retell
from .prompting import worded
from .recorder import Recorder
from .session_setup import SessionSetup
from .turn_account import STOPPED, TurnAccount

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...sandbox.agent_sandbox import AgentSandbox
    from ...workspace.turns.attribution import TurnWatch
    from ...workspace.worktree.worktrees import Worktree
    from .undoing import Resumption
    from .workplace import Workplace

_HEAD_START = 0.5  # For the dependencies of an agent that may run a command without asking. Most are copied by then.
_log = logging.getLogger(__name__)


class Dialogue:
    """Only its session calls it. A change to `request` applies from the next turn, and one to its policy at once.

    The process, the recorder and the copy of the dependencies run in `group`. `editors_in_the_way` makes the session
    an editor of its checkout, or else returns the other sessions that prevent it.
    """

    def __init__(
        self,
        services: Services,
        opening: SessionSetup,
        group: TaskGroup,
        *,
        is_attended: Callable[[], bool],
        stored: bool,
        uses_saved_grants: bool,
        on_change: Callable[[], None],
        editors_in_the_way: Callable[[], list[str]],
    ) -> None:
        self.agent, self.request, self.record = opening.agent, opening.request, opening.record
        self.grants: tuple[Rule, ...] = ()
        self._uses_saved_grants = uses_saved_grants
        self._services, self._group, self._is_attended, self._on_change = services, group, is_attended, on_change
        self._recorder = Recorder(services.store, self.record, opening.unstored, self.warn) if stored else None
        self._is_unconfirmed = opening.is_unconfirmed
        self._workplace: Workplace | None = None
        self._has_unused_worktree = False
        self._editors_in_the_way = editors_in_the_way
        hooks = Hooks(self._on_event, self._judge, self._may_proceed, self._on_call)
        self._process = AgentProcess(services, group, hooks)
        self._turn: TurnAccount | None = None
        self.between_turns = BetweenTurns(opening.warnings)
        if self._recorder:
            self._recorder.is_on_hold = opening.is_unconfirmed
            group.start_soon(self._recorder.run)

    @property
    def transcript(self) -> Transcript:
        return self._services.updates.view.sessions[self.record.id].transcript

    # Where it works.

    @property
    def workplace(self) -> "Workplace | None":
        if self._workplace is None and self.record.worktree:
            from ...workspace.worktree import worktrees

            if worktree := worktrees.find(self.record.worktree):
                self.use_worktree(worktree, self.warn)
        return self._workplace

    def use_worktree(self, worktree: "Worktree", tell: Callable[[str], None]) -> "Workplace":
        from .workplace import Workplace

        self._workplace = Workplace(self._services, worktree, self._group, tell)
        return self._workplace

    def move(self, cwd: str, worktree: str | None = None, home: str | None = None) -> None:
        """The CLIs tie a session to its directory, so the conversation moves by its transcript."""
        self.forget_cli_session()
        self.request, self._workplace, record = replace(self.request, cwd=cwd, check=None), None, self.record
        record.cwd, record.worktree, record.home, record.project = cwd, worktree, home, project_root(home or cwd)
        self._has_unused_worktree = worktree is not None

    def forget_cli_session(self) -> None:
        """Go on from our transcript, in a new session of the CLI."""
        self.request = replace(self.request, resume=None, fork=False, fork_at=None)
        if self._process.supervisor:
            self._process.supervisor.kill()

    # Its rules.

    def all_grants(self) -> tuple[Rule, ...]:
        """The saved ones are read each time, so that one which another window has revoked is gone here too."""
        with contextlib.suppress(UsageError):  # Then it asks, and the rules screen names the cause.
            if self._uses_saved_grants:
                return (*self.grants, *(each.rule for each in saved_grants(self.record.home or self.request.cwd)))
        return self.grants

    @property
    def rules_not_yet_in_force(self) -> tuple[str, ...]:
        launched, policy = self._turn.plan.request if self._turn else None, self.request.policy
        if launched is None:
            return ()
        return rating.not_yet_in_force(
            self.agent, launched.policy, policy.while_planning() if launched.plan else policy
        )

    async def reconsider(self) -> None:
        if self._process.supervisor:
            await self._process.supervisor.reconsider()

    async def store_rules(self) -> None:
        """So that a resume has them, even if the session takes no further turn."""
        if self._recorder and self.record.request and not self.record.source:
            self.record.request = replace(
                self.record.request, policy=self.request.policy, best_effort=self.request.best_effort
            )
            await self._recorder.save_record()

    # Turns.

    def plan(self, message: Message) -> LaunchPlan:
        """Raises what a turn with this message would be refused for."""
        planning.check_message(self.agent, message, self.request, self.record.home)
        if message.is_compaction and not (self.request.resume or self._process.supervisor):
            raise UsageError(f"{self.agent.name} has no conversation to compact yet.")
        request, worktree = self.request, self.workplace.worktree if self.workplace else None
        if request.policy.sandbox:
            from ...sandbox.agent_sandbox import ready_for_sandbox

            request = ready_for_sandbox(request, self._services.config, worktree)
        relocated = worktree.variables if worktree else None
        return planning.plan(self.agent, request, self.record.home, relocated, self.all_grants())

    def refuse(self, reason: str) -> Result:
        """End a turn that never started. It is shown, but not stored."""
        result = replace(self._blank_result(), reason=reason)
        self._services.updates.publish(SessionEvent(self.record.id, Finished(result)))
        return result

    async def take_turn(self, plan: LaunchPlan, message: Message) -> Result:
        """Emits `Prompt`, and exactly one `Finished`, also when it is cancelled or meets a bug of ours."""
        turn = TurnAccount(plan, message, self._is_attended(), f"{self.record.id}-turn-{new_id()}")
        self._turn = turn
        keep_out_of_log(plan.request.env)
        try:
            await self._talk(turn)
        except AgentShellError as error:
            turn.ending = Ending("failed", str(error))
        except Exception as error:
            _log.exception("A turn of session %s failed in agentshell itself", self.record.id)
            turn.ending = Ending("failed", f"agentshell failed: {error!r}. See {log_path(self._services.data)}")
        finally:
            with anyio.CancelScope(shield=True):
                result = await self._finish(turn)
        return result

    def steer(self, message: Message) -> bool:
        """False unless a turn is running. If that ends without it, `take_unsent_steers` has it."""
        turn = self._turn
        if turn is None or turn.message.is_compaction or not self._process.steer(message):
            return False
        if self._recorder and message.images:
            self._group.start_soon(self._recorder.save_images, message.images)
        return True

    @property
    def steering(self) -> list[Message]:
        return self._process.untaken_steers

    def take_unsent_steers(self) -> list[Message]:
        return self._process.take_unsent_steers()

    async def rewound(self, event: Rewound, resumption: "Resumption | None") -> None:
        """The files are as they should be. The conversation follows, from the next turn."""
        await self.end_process()
        session_id, mark = resumption or (None, None)
        self.request = replace(self.request, resume=session_id, fork=mark is not None, fork_at=mark)
        self._services.updates.publish(SessionEvent(self.record.id, event))
        self.record.source = None
        self._update_record()
        if self._recorder:
            self._recorder.add(event)
            await self._recorder.flush()
        if self.workplace:
            await self.workplace.end_turn(self.agent.name, ephemeral=self.request.ephemeral)

    def answer(self, answer: Answered) -> None:
        if self._process.supervisor:
            self._process.supervisor.answer(answer)

    def interrupt(self) -> bool:
        """False unless the agent has the prompt, so that there is something to interrupt."""
        if self._process.supervisor and self._turn and self._turn.clock:
            self._process.supervisor.stop(STOPPED)
            return True
        return False

    def warn(self, text: str) -> None:
        self._on_event(Notice(text))

    async def end_process(self) -> None:
        await self._process.end()

    async def forget_if_ephemeral(self) -> None:
        """Drop the records of an ephemeral session's turns, since nothing can undo them once it has closed."""
        if self.request.ephemeral and any(result.trees for result in self.transcript.results):
            from ...workspace.turns import turn_records

            await in_thread(turn_records.forget_session, self._services.data, self.record.id)

    def as_sandboxed(self, rows: list[Enforcement]) -> list[Enforcement]:
        sandboxing = self._process.sandboxing
        return sandboxing.rated(rows) if sandboxing and self.request.policy.sandbox else rows

    async def _talk(self, turn: TurnAccount) -> None:
        earlier_turns, same_process = list(self.transcript.standing), self._process.can_take(turn.plan)
        self._open_turn(turn, same_process=same_process)
        if self._recorder and turn.message.images:
            await self._recorder.save_images(turn.message.images)
        for warning in [] if same_process else turn.plan.warnings:
            self.warn(warning)
        await self._send(turn, earlier_turns)
        has_failed_to_rewind = self.request.fork_at and turn.ending.status in ("failed", "unparsed")
        if has_failed_to_rewind:  # A compaction, for one, leaves a CLI unable to go back.
            self.forget_cli_session()
        if has_failed_to_rewind or turn.ending.needs_restart:
            turn.plan = self.plan(turn.message)
            await self._send(turn, earlier_turns)
        turn.resumes_unknown_id = self._is_unconfirmed
        if turn.ending.status in ("failed", "unparsed") and not (turn.has_shaken_hands or turn.version):
            await cli_notes.blame_version_if_too_old(self._services, turn, self.request)
        for warning in await cli_notes.note_what_it_showed(self._services, turn, self.transcript):
            self.warn(warning)
        if self._workplace and turn.ending.status != "cancelled":
            await self._workplace.copied()

    async def _send(self, turn: TurnAccount, earlier_turns: list[int]) -> None:
        await self._process.end_if_unfit(turn, self._workplace.worktree if self._workplace else None)
        is_new_process, request = self._process.supervisor is None, turn.plan.request
        previous = self.transcript.result_of(earlier_turns[-1]) if earlier_turns else None
        follows_a_plan = bool(previous and previous.is_plan)
        prompt = worded(turn.message, request, is_new_process=is_new_process, follows_a_plan=follows_a_plan)
        if is_new_process and not request.resume and (story_so_far := retell(self.transcript, earlier_turns)):
            planning.check_prompt(self.agent, prompt := story_so_far + prompt)
            origin = self.record.origin or "Continued"
            self._on_event(Notice(f"{origin}: {self.agent.name} gets the transcript so far.", "info"))
        await self._start_dependencies()
        await self._start_checkpoint(turn)
        await self._process.talk(turn, prompt)

    def _open_turn(self, turn: TurnAccount, *, same_process: bool) -> None:
        message = turn.message
        record, model, prompt = self.record, self.transcript.usage.model, message.text
        record.title = record.title or one_line(prompt, 80)
        late_events = self.between_turns.take()
        record.created, record.status, record.source = record.created or time.time(), "running", None
        self._on_event(Prompt(prompt, time.time(), [image.note for image in message.images], turn.record_id))
        if same_process and model:
            self._on_event(Usage(model=model))
        self._update_record()
        _log.info("Session %s: a turn of %s begins in %s", record.id, self.agent.name, record.cwd)
        for event in late_events:
            self._on_event(event)

    async def _start_dependencies(self) -> None:
        """An agent that shows us its commands starts at once, and its first command waits instead."""
        if workplace := self._workplace:
            await workplace.make_ready(self.request.policy)
            workplace.start_copying()
            adapter = self.agent.adapter
            if adapter.prompt_via != "protocol":
                await workplace.copied()
            elif adapter.tested_version is None or not self.request.policy.may_edit:
                await workplace.copied(_HEAD_START)

    async def _start_checkpoint(self, turn: TurnAccount) -> None:
        """An agent that shows us its calls starts at once, and its first write waits instead."""
        checkpoint = self._checkpoint(turn)
        if checkpoint and not self._asks_before_each_call:
            await checkpoint.before_writing()

    @property
    def _asks_before_each_call(self) -> bool:
        adapter = self.agent.adapter
        return adapter.prompt_via == "protocol" and adapter.tested_version is not None

    def _checkpoint(self, turn: TurnAccount) -> Checkpoint | None:
        """None where the turn cannot write, or is outside git. The rules may let it write only from its middle."""
        may_write = self.request.policy.may_edit and not turn.plan.request.plan
        if turn.checkpoint is None and may_write and is_repository(Path(project_root(self.request.cwd))):
            begin = partial(self._begin_watching, turn.record_id, self._record_of_killed_turn())
            turn.checkpoint = Checkpoint(begin, self._store_prompt, self.request.cwd, self._group)
        return turn.checkpoint

    def _record_of_killed_turn(self) -> str | None:
        """Return the id of the previous turn's record, if that turn never ended."""
        previous = self.transcript.turns - 1
        if previous and self.transcript.result_of(previous) is None:
            return self.transcript.prompt_of(previous).record
        return None

    def _begin_watching(self, record_id: str, killed_record_id: str | None) -> "TurnWatch":
        """Read the files at the start of a turn. It blocks."""
        from ...workspace.turns import attribution, own_files  # A session that only reads need not load them.
        from ...workspace.worktree import manifest  # A session that only reads need not load them.

        data = self._services.data
        cwd = self.request.cwd
        if killed_record_id:
            with contextlib.suppress(AgentShellError):  # An undo of that turn meets the same error, and reports it.
                attribution.finished_record(data, killed_record_id)
        record = attribution.new_record(data, record_id, cwd)
        record.reports_no_calls = not self._asks_before_each_call  # Until it reports one.
        if self._workplace is None:
            return attribution.begin(data, record, partial(own_files.read, data, cwd))
        record.is_in_worktree = True
        worktree = self._workplace.worktree
        supplies = [*worktree.included, *worktree.relative_dependencies()]
        if self._has_unused_worktree:
            return attribution.begin(data, record, lambda: worktree.base, supplies)
        return attribution.begin(data, record, lambda: manifest.read(worktree, naming_the_rest=False).tree, supplies)

    async def _store_prompt(self) -> None:
        if self._recorder:
            await self._recorder.flush()

    async def _record_work(self, turn: TurnAccount) -> None:
        """A failure to record a worktree fails the turn. In the user's own files the work is safe without it."""
        if turn.checkpoint:
            turn.trees = await turn.checkpoint.finish()
            for notice in turn.checkpoint.notices():
                self._on_event(notice)
        self._has_unused_worktree = False
        if self._workplace:
            await self._workplace.end_turn(self.agent.name, ephemeral=self.request.ephemeral)

    async def _finish(self, turn: TurnAccount) -> Result:
        """The snapshot comes before `Finished`, so that whoever sees that event finds the turn's work."""
        turn.stop_clock()
        sandboxing = self._process.sandboxing
        for warning in await in_thread(sandboxing.end_turn) if sandboxing else ():
            self.warn(warning)
        try:
            await self._record_work(turn)
        except AgentShellError as error:
            turn.ending = Ending("failed", f"This turn's work could not be recorded. {error}")
        if self._recorder:
            await self._recorder.flush()  # If the store fails, the notice belongs in this turn.
        result = turn.result(self._blank_result(), self.transcript)
        self.record.status = result.status
        self._on_event(Finished(result))
        self._turn = None
        self._update_record()
        _log.info("Session %s: the turn ended as %s after %s s", self.record.id, result.status, result.duration)
        if self._recorder:
            await self._recorder.flush()
        return result

    def _blank_result(self) -> Result:
        return Result(
            id=self.record.id,
            agent=self.agent.name,
            session_id=self.record.session_id,
            status="failed",
            model_requested=self.request.model,
            workspace=Workspace(self.request.cwd, self.record.worktree),
        )

    def _update_record(self) -> None:
        record, transcript = self.record, self.transcript
        record.updated, record.turns, record.cost = time.time(), transcript.turns, transcript.total("cost")
        record.model = transcript.usage.model or self.request.model or record.model
        record.request = self.request.after("resume")
        self._on_change()

    # What the supervisor calls.

    async def _judge(self, call: Call) -> Decision:
        launched, policy = self._process.launched_with or self.request, self.request.policy
        check = launched.policy.check if policy.access == "edit" else None
        request = replace(launched, policy=replace(policy, required=launched.policy.required, check=check))
        shares_git = not (launched.policy.sandbox and sys.platform == "linux")  # There it has a repository of its own.
        objection = self._workplace.guard.objection if self._workplace and shares_git else None
        gate = Gate(self._services, request, self.all_grants, self._is_attended(), objection)
        decision = await in_thread(gate.decide, call)
        if decision.verdict == "deny" and (turn := self._turn) and (remedy := await in_thread(gate.remedy, call)):
            turn.remedies.append(remedy)
        may_write = decision.verdict != "deny" and call.kind not in NEVER_WRITING
        if not (may_write and self._turn):
            return decision
        # The user may have raised its access in the middle of this turn.
        others = self._editors_in_the_way()
        if others and not await in_thread(only_reads, call):
            return Decision("deny", f"no shared files (session {others[0]} can edit this folder)")
        checkpoint = self._checkpoint(self._turn)
        if checkpoint:
            await checkpoint.before_writing()
        return decision

    def _on_call(self, news: CallNews) -> None:
        checkpoint = self._checkpoint(self._turn) if self._turn else None
        if checkpoint:
            checkpoint.note(news)

    def _may_proceed(self) -> bool:
        if self._turn and self._turn.checkpoint and self._turn.checkpoint.is_busy:
            return False
        return self._workplace is None or self._workplace.may_proceed(self.request.check)

    def _on_event(self, event: Event) -> None:
        if self._turn is None:
            self.between_turns.keep(event)
            if isinstance(event, Text | Tool):
                self._on_change()
            return
        self._turn.note(event)
        if self._recorder:
            self._recorder.add(event)
        self._services.updates.publish(SessionEvent(self.record.id, event))
        if type(event) is Text:
            return
        if self._workplace and isinstance(event, Tool | Asked):
            self._workplace.notice(event)
        if self._process.sandboxing and isinstance(event, Tool) and event.status in ("completed", "failed"):
            self._tell_of_sandbox_refusal(self._process.sandboxing, event)
        if isinstance(event, Asked) and not self._is_attended():
            self._group.start_soon(self._decline, event.id)
        elif isinstance(event, Steered):
            self._on_change()
        elif isinstance(event, Usage):
            self._warn_if_nearly_full(self._turn, event.context_share or 0)
        elif isinstance(event, Started):
            self.record.session_id, self._is_unconfirmed = event.session_id, False
            if self._recorder:
                self._recorder.is_on_hold = False
            if not self.request.ephemeral:
                self.request = replace(self.request, resume=event.session_id, fork=False, fork_at=None)
            self._update_record()

    def _tell_of_sandbox_refusal(self, sandboxing: "AgentSandbox", ended: Tool) -> None:
        may_show_one = ended.kind == "bash" or ended.status == "failed"
        for call in (each for each in self.transcript.tools() if each.id == ended.id and may_show_one):
            if refusal := sandboxing.refusal_in(call.output.slice(max(0, len(call.output) - 20_000), len(call.output))):
                self.warn(refusal)

    def _warn_if_nearly_full(self, turn: TurnAccount, share: float) -> None:
        if share >= NEARLY_FULL and not (turn.has_warned_of_context or turn.message.is_compaction):
            turn.has_warned_of_context = True
            remedy = f" {COMPACT} makes room." if "compact" in self.agent.adapter.abilities else ""
            self.warn(f"The context is {share:.0%} full.{remedy}")

    async def _decline(self, request_id: str) -> None:
        self.answer(Answered(request_id, False, "Nobody is here to answer."))
