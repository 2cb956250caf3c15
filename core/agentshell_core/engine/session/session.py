"""This module holds the session: one conversation with one agent, for as long as it is open.

A session alone changes its request, its record, its grants, its agent's process and its queue of prompts. It takes
the prompts from the queue one by one, and has a `Turn` run each. Its task gives it a worktree and checks its work.
"""

import contextlib
import copy
import logging
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from ...agents import planning
from ...agents.adapter import LaunchPlan
from ...agents.trust.project_config import worktree_settings
from ...execution.supervisor import Hooks
from ...model.calls import NEVER_WRITING, Call, CallNews, Decision
from ...model.commands.live import Configure, Undo
from ...model.comparison import Comparison
from ...model.errors import AgentShellError, UsageError
from ...model.events import Answered, Asked, Event, Finished, Notice, Prompt, Started, Steered, Text, Tool, Usage
from ...model.message import Message, as_command
from ...model.naming import option
from ...model.record import SessionRecord
from ...model.request import Request
from ...model.result import Enforcement, Result, Workspace
from ...model.rules import Policy, Rule
from ...model.state import Phase, Role, SessionState
from ...model.text import one_line, tilde, well_formed
from ...model.transcript import Transcript
from ...model.undoing import Undoing
from ...model.updates import SessionChanged, SessionEvent, SessionIdle, SessionOpened
from ...model.views import SessionView
from ...policy.grants import saved_grants
from ...store.editors import EditorSeat
from ...system.files import is_repository, project_root
from ...system.threads import Wakeup, in_thread, task_group
from ..services import Services
from .agent_process import AgentProcess
from .between_turns import BetweenTurns
from .call_gate import CallGate
from .change_tracker import only_reads
from .errand import Errand
from .launch_planner import LaunchPlanner
from .owner import Candidacy, SessionOwner
from .prompt_queue import PromptQueue, QueueEntry
from .recorder import SessionRecorder
from .session_setup import SessionSetup
from .turn import Turn
from .warmer import Forecast, Warmer

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...workspace.worktree.worktrees import Worktree
    from .undoing import UndoOutcome
    from .workplace import Workplace

# This table says where each phase can lead. Any phase can also lead to `idle`, when the work is done or is stopped.
NEXT_PHASES: dict[Phase, tuple[Phase, ...]] = {
    "idle": ("waiting",),
    "waiting": ("preparing", "running", "checking"),  # It goes straight to `checking` after a refusal, or to recheck.
    "preparing": ("running", "checking", "waiting"),  # It goes back to `waiting` if its prompt is withdrawn.
    "running": ("checking", "waiting"),  # It goes back to `waiting` while prompts are queued.
    "checking": ("waiting",),
}
TITLE_LENGTH = 80
_log = logging.getLogger(__name__)


class Session:
    """A session is one open conversation with an agent. It does nothing until `run` is started.

    A change to its request applies from the next turn, and a change to its rules at once.
    """

    # These exist from the moment when `run` opens the session.
    _group: TaskGroup  # The process, the recorder and the copy of the dependencies run in it.
    _process: AgentProcess
    warmer: Warmer

    def __init__(
        self, services: Services, owner: SessionOwner, setup: SessionSetup, role: Role, *, is_placed: bool | None
    ) -> None:
        """`is_placed` says that the session gets no worktree. With None, that holds if it has had a turn before."""
        self.id = setup.record.id
        self.role = role
        self.answering = anyio.Lock()  # The first answer to a request holds this while its grants are saved.
        self.closed = anyio.Event()  # This is set when the session is stored and its lock is free.
        self._services = services
        self._owner = owner

        # The conversation.
        self._agent = setup.agent
        self._agent_info = planning.describe(setup.agent)
        self._request = setup.request
        self._record = setup.record
        self._resumes_unknown_id = setup.resumes_unknown_id
        self._history = setup.stored + setup.unstored  # It is handed to the views when the session opens.
        self._between_turns = BetweenTurns(setup.warnings)
        self._recorder: SessionRecorder | None = None
        if role != "probe" and not setup.request.ephemeral:
            self._recorder = SessionRecorder(
                services.store, setup.record, setup.unstored, self._warn, is_on_hold=setup.resumes_unknown_id
            )

        # Its rules.
        self._grants: tuple[Rule, ...] = ()
        self._planner = LaunchPlanner(services, setup.agent, self._all_grants)

        # Where it works.
        if is_placed is None:
            is_placed = any(isinstance(event, Prompt) for event in self._history)
        self._is_placed = is_placed
        self._workplace: Workplace | None = None
        self._has_unused_worktree = False
        self._seat = EditorSeat(services.data, self.id)
        self._lock = services.store.lock(self.id)
        self._is_locked_elsewhere = False

        # What it is doing.
        self._queue = PromptQueue(setup.unsent)
        self._turn: Turn | None = None
        self._prompt_under_way: Message | None = None  # It has left the queue, but the agent does not have it yet.
        self._phase: Phase = "idle"
        self._phase_began = time.time()
        self._wants_check = False
        self._errand: Errand | None = None
        self._is_closing = False
        self._retries_since_prompt = 0
        self._lost_prompt: Message | None = None
        self._work = anyio.CancelScope()  # Cancelling it stops what the session is doing, and leaves the session open.
        self._has_work = Wakeup()
        self._undo_lock = anyio.Lock()  # A prompt that arrives during an undo waits for it.

    # What others may read.

    @property
    def view(self) -> SessionView:
        return self._services.updates.view.sessions[self.id]

    @property
    def transcript(self) -> Transcript:
        return self.view.transcript

    @property
    def request(self) -> Request:
        return self._request

    @property
    def record(self) -> SessionRecord:
        return self._record

    @property
    def unsent_messages(self) -> tuple[Message, ...]:
        """Return the user's prompts and steers that the agent has not taken yet, whole and in order."""
        messages = self._queue.user_messages
        if self._prompt_under_way:
            messages.insert(0, self._prompt_under_way)
        return tuple(messages)

    @property
    def pending_steers(self) -> list[Message]:
        return self._queue.steers

    @property
    def last_queued_prompt(self) -> Message | None:
        return self._queue.last_prompt

    @property
    def resumes_unknown_id(self) -> bool:
        """Say whether the session resumes an id of which we have no copy, and which the CLI has not confirmed yet."""
        return self._resumes_unknown_id

    @property
    def has_unused_worktree(self) -> bool:
        """Say whether the session has a new worktree, in which no turn has ended yet."""
        return self._has_unused_worktree

    @property
    def is_attended(self) -> bool:
        """Say whether somebody answers the agent's requests."""
        task = self._owner.state
        return task.attended or (task.waits_at_ask and self._request.policy.access == "ask")

    # Opening and closing.

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Open the session, do its work whenever it has some, and return once it has closed."""
        try:
            async with task_group() as self._group:
                self._open()
                task_status.started()
                while not self._is_closing:
                    await self._has_work.until(lambda: self._phase != "idle" or self._is_closing)
                    with self._work:
                        await self._work_until_idle()
                    self._become_idle()
                await self.warmer.cool()
                await self._process.end()
                await self._forget_if_ephemeral()
                self._group.cancel_scope.cancel()
        finally:
            self._end_errand()
            self._seat.leave()
            self._lock.release()
            self.closed.set()

    def _open(self) -> None:
        hooks = Hooks(self.emit, self._judge, self._may_proceed, self._on_call, self._on_prompt_sent)
        self._process = AgentProcess(self._services, self._group, hooks)
        self.warmer = Warmer(self._services, self._group, self.id, self._process, self._planner)
        if self._recorder:
            self._group.start_soon(self._recorder.run)
        if self._history:
            # A session that exists already is locked from now on, so that no second writer and no `clean` gets in.
            with contextlib.suppress(UsageError):
                self._take_lock()
        self._services.updates.publish(SessionOpened(self._state(), self._history))
        self._history = []  # These events can be many, and the view has them now.

    def close(self) -> None:
        """Begin to close the session. A turn that is running ends at once. `closed` is set when all is done."""
        if self._phase == "idle":
            # A session that takes this one's place may get a prompt before this one has closed.
            self._seat.leave()
        self._is_closing = True
        self._work.cancel()
        self._has_work.notify()

    def _take_lock(self) -> None:
        """Become the only writer of the stored session, or raise UsageError."""
        if self._is_locked_elsewhere:
            # What we have read of it may be out of date, also after the other process has let go.
            raise UsageError(f"Session {self.id} is in use by another run or pane. Resume it after that, or fork it.")
        try:
            self._lock.acquire()
        except UsageError:
            self._is_locked_elsewhere = True
            raise
        except OSError:
            pass  # The store is then unwritable too, and the recorder says so.

    async def _forget_if_ephemeral(self) -> None:
        """Drop the records of an ephemeral session's turns, since nothing can undo them once it has closed."""
        if self._request.ephemeral and any(result.trees for result in self.transcript.results):
            from ...workspace.turns import turn_records  # A session that only reads starts faster without it.

            await in_thread(turn_records.forget_session, self._services.data, self.id)

    # The queue of prompts.

    def check_message(self, message: Message, *, steer: bool) -> None:
        """Raise the error for which this message would be refused, if there is one."""
        if steer:
            planning.require_ability(self._agent, "steer")
        self.plan_launch(message)

    def send(
        self, message: Message, *, is_shared: bool = False, from_transcript: bool = False, steer: bool = False
    ) -> None:
        """Queue a message for a turn of its own, or with `steer` for the turn that is running.

        A steer that finds no turn running gets its own. So does a `/command`, which no CLI takes within a turn.
        """
        message = replace(message, text=well_formed(message.text))
        if steer and not as_command(message.text) and self._steer(message):
            self._publish()
            return
        if from_transcript:
            self.forget_cli_session()
        self._queue.add_prompt(message, is_shared=is_shared)
        self._retries_since_prompt = 0
        self._wake()

    def _steer(self, message: Message) -> bool:
        """Queue a message for the running turn. Return False if there is no turn that could take it."""
        if self._turn is None or not self._turn.takes_steers:
            return False
        entry = self._queue.add_steer(message)  # This comes first, since the agent may take the steer at once.
        if not self._turn.pass_on_steer(message):
            self._queue.remove(entry)
            return False
        self._group.start_soon(self.store_images, message)
        return True

    def withdraw(self, message: Message) -> None:
        """Take the last queued prompt out of the queue, if it is this message."""
        self._queue.withdraw(message)
        self._publish()

    def stop(self) -> list[Message]:
        """Stop what the session is doing, and return the prompts that were still queued.

        The agent may yet take a pending steer. One that it does not take comes back in `SessionIdle`.
        """
        unsent = self._queue.take_prompts()
        if self._phase != "idle":
            was_interrupted = self._turn is not None and self._turn.interrupt()
            if not was_interrupted:
                self._work.cancel()
        self._publish()
        return unsent

    def check_again(self) -> None:
        """Have the session's work checked again. A busy session is checked after its turn anyway."""
        if self._phase == "idle":
            self._wants_check = True
            self._wake()

    def _wake(self) -> None:
        if self._phase == "idle":
            self._enter("waiting")
        else:
            self._publish()
        self._has_work.notify()

    def warm_up(self, base: str | None, check: str | None) -> None:
        """Get ready for a prompt that the user is typing, if the session has nothing else to do."""
        is_free = self._phase == "idle" and not (self._is_closing or self._undo_lock.locked())
        if not is_free or self._is_locked_elsewhere:
            return
        moves = self._owner.will_isolate(self.view) or self._would_meet_another_editor()
        check = check if self.role == "candidate" else None
        self.warmer.warm(Forecast(self._request, self._record.home, self.worktree, moves, base, check))

    # Errands.

    async def run_errand(self, work: Callable[[], Awaitable[None]]) -> bool:
        """Have the idle session do this work, and return once it has ended. Return False if it was stopped."""
        if self._phase != "idle" or self._undo_lock.locked() or self._is_closing:
            raise UsageError(f"Session {self.id} is still at work. Let it finish, or stop it.")
        self._take_lock()
        errand = Errand(work)
        self._errand = errand
        self._wake()
        try:
            await errand.ended.wait()
        finally:
            if not errand.ended.is_set():  # Whoever asked has been cancelled.
                self._work.cancel()
                with anyio.CancelScope(shield=True):
                    await errand.ended.wait()
        if errand.error:
            raise errand.error
        return errand.is_complete

    async def take_errands_turn(self, message: Message) -> Result | None:
        """Run a turn for an errand, ahead of any prompt that the user has queued meanwhile."""
        entry = self._queue.add_first(message)
        self._enter("waiting")
        try:
            async with self._owner.agent_slots, self.warmer.agent_slot():
                return await self._take_next_turn()
        finally:
            self._queue.remove(entry)

    def show_checking(self) -> None:
        self._enter("checking")

    async def end_process(self) -> None:
        """End the agent's process. Its next turn resumes the conversation."""
        await self._process.end()

    async def forget_last_turn(self) -> None:
        """Take an errand's turn out of the conversation, once the errand has put the files back itself."""
        from .undoing import undo_or_redo  # It loads the workspace, which a plain run starts faster without.

        command = Undo(self.id, keep_files=True)
        outcome = await in_thread(undo_or_redo, self._services.data, self.view, self._agent, command)
        await self._rewind_conversation(outcome)

    def _end_errand(self) -> None:
        if self._errand:
            self._errand.ended.set()
            self._errand = None

    # Working through the queue.

    async def _work_until_idle(self) -> None:
        if self._errand:
            self._enter("preparing")
            await self.warmer.cool()
            await self._process.end()  # It must not write meanwhile, and its sandbox was made for the present files.
            await self._errand.run()
            self._end_errand()
        if self._wants_check:
            self._enter("checking")
            await self._owner.score(self.view, even_if_failed=True)
        while self._queue.first and not self._is_closing:
            is_checked = self.role == "candidate" and not self._queue.first.message.is_compaction
            self._enter("waiting")
            async with self._undo_lock, self._owner.agent_slots, self.warmer.agent_slot():
                result = await self._take_next_turn()
                if not self._owner.keeps_processes:
                    await self._process.end()
            if result is None:
                continue  # The prompt was withdrawn, and another may have taken its place.
            if is_checked:
                self._enter("checking")
                await self._owner.score(self.view)
            if result.status != "succeeded":
                return  # What is still queued was written for an answer that did not come.
            if is_checked and self._queue.first is None:
                await self._queue_retry()

    async def _queue_retry(self) -> None:
        """Queue a prompt that gives a failed check back to the agent, if the task wants that."""
        prompt = self._owner.retry_prompt(self.view, self._retries_since_prompt)
        if not prompt:
            return
        prompt = await in_thread(self._screened, prompt)
        if self._queue.first is None:  # The user may have sent something meanwhile.
            self._queue.add_retry(Message(prompt))
            self._retries_since_prompt += 1

    def _screened(self, prompt: str) -> str:
        """Return a prompt of ours without what the rules do not let the agent read."""
        from ...policy.disclosure import screen_prompt  # Importing it would slow the start of every run.

        cwd = self._request.cwd
        policy, _ = planning.with_repository(self._request.policy, self.record.home or cwd, cwd)
        return screen_prompt(prompt, policy, cwd)

    def _become_idle(self) -> None:
        """End a spell of work, and give the prompts that are left back to the user."""
        self._end_errand()
        unsent = []
        if not self._queue.is_held_back:
            unsent = self._queue.take_prompts()
        lost_prompt = self._lost_prompt
        self._lost_prompt = None
        self._wants_check = False
        self._work = anyio.CancelScope()
        self._leave_seat_if_read_only()
        if self._phase != "idle":
            self._owner.before_idle(self.id)
            self._enter("idle")
            self._services.updates.publish(SessionIdle(self.id, unsent, lost_prompt))

    async def _take_next_turn(self) -> Result | None:
        """Run a turn for the first prompt in the queue. Return None if the user has withdrawn it meanwhile."""
        entry = self._queue.first
        if entry is None:
            return None
        try:
            plan = await self._prepare_for(entry.message)
        except AgentShellError as error:
            return self._refuse(entry, str(error))
        if self._queue.first is not entry:
            return None

        message = entry.message
        self._queue.remove(entry)
        if entry.kind != "retry":
            self._prompt_under_way = message
        if not message.is_compaction:
            self._is_placed = True
        self._enter("running")
        self._turn = Turn(self._services, self, self._process, self._group, plan, message)
        result = await self._turn.run()
        if result.session_lost:
            self._lost_prompt = message
        return result

    async def _prepare_for(self, message: Message) -> LaunchPlan:
        """Enter the comparison, take the lock and move into a worktree, as far as needed. Return the turn's plan."""
        candidacy = None
        if self.role == "candidate":
            candidacy = self._owner.enter(self.view, message.text)
        self._take_part(candidacy)
        plan = self.plan_launch(message)  # A message that would be refused must not cost a worktree.
        self._take_lock()
        if self._needs_worktree(message):
            await self._move_into_worktree()
            self._take_part(candidacy)
            plan = self.plan_launch(message)
        if await self.warmer.cool_unless_fit(plan):
            plan = self.plan_launch(message)  # A plan notes which of the CLI's caches exist, and those have gone.
        return plan

    def has_work_missing_from(self, comparison: Comparison) -> bool:
        """Say whether it has worked in a worktree, belongs to no other comparison, and is no candidate of this one.

        That is so after `run --worktree`, and after a first turn that was cut short.
        """
        record = self._record
        if record.comparison not in (None, comparison.id) or record.bench or self._is_locked_elsewhere:
            return False
        return bool(record.worktree and self.transcript.results) and self.id not in comparison.candidates

    async def store_candidacy(self, candidacy: Candidacy) -> None:
        """Note the session's place in a comparison that it has entered between turns."""
        self._take_part(candidacy)
        await self.store_events()

    def _take_part(self, candidacy: Candidacy | None) -> None:
        """Note the session's place in its comparison, and the check that the agent is to run."""
        if candidacy:
            self._record.comparison = candidacy.comparison
            self._record.position = candidacy.position
        elif not self._record.bench:
            return
        command = self._owner.check_command()
        check = None  # An agent in the user's own files is not told of the check.
        if command is not None and self.worktree:
            check = self.worktree.own_command(command)
        self._request = replace(self._request, check=check)
        self._publish()

    def _refuse(self, entry: QueueEntry, reason: str) -> Result:
        """End a turn that could not start. Its result is shown, but not stored."""
        if entry.is_shared:
            # The other sessions have this prompt, so it does not go back to the user.
            self._queue.remove(entry)
        result = replace(self.blank_result(), reason=reason)
        self._services.updates.publish(SessionEvent(self.id, Finished(result)))
        return result

    # What a turn calls.

    def plan_launch(self, message: Message) -> LaunchPlan:
        """Return how the agent would be launched for this message, or raise the reason why it would be refused."""
        request = self._request
        planning.check_message(self._agent, message, request, self._record.home)
        has_a_conversation = bool(request.resume) or self._process.is_started
        if message.is_compaction and not has_a_conversation:
            raise UsageError(f"{self._agent.name} has no conversation to compact yet.")
        return self._planner.plan(request, self._record.home, self.worktree)

    def forget_cli_session(self) -> None:
        """Have the conversation go on from our transcript, in a new session of the CLI."""
        self._request = replace(self._request, resume=None, fork=False, fork_at=None)
        self._process.kill()

    def blank_result(self) -> Result:
        """Return a failed result that holds only what is known of a turn before it runs."""
        return Result(
            id=self.id,
            agent=self._agent.name,
            session_id=self._record.session_id,
            status="failed",
            model_requested=self._request.model,
            workspace=Workspace(self._request.cwd, self._record.worktree),
        )

    def record_turn_start(self, prompt: Prompt, *, keeps_process: bool) -> None:
        """Open a turn in the record and the transcript, and show in it what the agent has done since the last one."""
        record = self._record
        record.title = record.title or one_line(prompt.text, TITLE_LENGTH)
        record.created = record.created or time.time()
        record.status = "running"
        record.source = None
        last_model = self.transcript.usage.model
        late_events = self._between_turns.take()

        self.emit(replace(prompt, is_for_update=self._errand is not None))
        if keeps_process and last_model:  # A process that goes on may not name its model again.
            self.emit(Usage(model=last_model))
        self._update_record()
        _log.info("Session %s: a turn of %s begins in %s", self.id, self._agent.name, record.cwd)
        for event in late_events:
            self.emit(event)

    def record_turn_end(self, result: Result) -> None:
        """Close the running turn in the record and the transcript."""
        self._record.status = result.status
        self.emit(Finished(result))
        self._turn = None
        self._prompt_under_way = None
        self._has_unused_worktree = False
        self._queue.turn_steers_into_prompts()
        self._update_record()
        _log.info("Session %s: the turn ended as %s after %s s", self.id, result.status, result.duration)

    async def store_images(self, message: Message) -> None:
        if self._recorder and message.images:
            await self._recorder.save_images(message.images)

    async def store_events(self) -> None:
        """Write the record and the events so far to the store, unless the session is not stored."""
        if self._recorder:
            await self._recorder.flush()

    # Events.

    def emit(self, event: Event) -> None:
        """Record and publish an event of the running turn. One that comes between turns is kept for the next."""
        if self._turn is None:
            self._between_turns.keep(event)
            if isinstance(event, Text | Tool):
                self._publish()
            return
        if self._recorder:
            self._recorder.add(event)
        self._services.updates.publish(SessionEvent(self.id, event))
        self._turn.observe(event)
        if type(event) is Text:  # Most events are text, so they take the shortest way.
            return
        if isinstance(event, Asked) and not self.is_attended:
            self._group.start_soon(self._decline, event.id)
        elif isinstance(event, Steered):
            self._queue.remove_taken_steer(event)
            self._publish()
        elif isinstance(event, Started):
            self._note_cli_session(event.session_id)

    def _on_prompt_sent(self) -> None:
        self._prompt_under_way = None
        self._publish()

    def _warn(self, text: str) -> None:
        self.emit(Notice(text))

    def _note_cli_session(self, session_id: str) -> None:
        """Note the CLI's own id for this conversation, by which a later process resumes it."""
        self._record.session_id = session_id
        self._resumes_unknown_id = False
        if self._recorder:
            self._recorder.end_hold()
        if not self._request.ephemeral:
            self._request = replace(self._request, resume=session_id, fork=False, fork_at=None)
        self._update_record()

    def _update_record(self) -> None:
        """Bring the record up to date with the transcript and the request."""
        record = self._record
        transcript = self.transcript
        record.updated = time.time()
        record.turns = transcript.turns
        record.set_spending(transcript.spending())
        record.model = transcript.usage.model or self._request.model or record.model
        record.request = self._request.after("resume")
        self._publish()

    # The agent's calls and requests.

    async def _judge(self, call: Call) -> Decision:
        """Decide on one of the agent's calls. A call that may write also waits until its changes can be tracked."""
        gate = self._call_gate()
        decision = await in_thread(gate.decide, call)
        turn = self._turn
        if turn is None:
            return decision
        if decision.verdict == "deny":
            remedy = await in_thread(gate.remedy, call)
            if remedy:
                turn.note_remedy(remedy)
            return decision
        if call.kind in NEVER_WRITING:
            return decision
        # The user may have raised the session's access in the middle of this turn.
        other_editors = self._become_editor()
        if other_editors and not await in_thread(only_reads, call):
            return Decision("deny", f"no shared files (session {other_editors[0]} can edit this folder)")
        if self._turn:  # The turn may have ended while the call was being judged.
            await self._turn.before_writing()
        return decision

    def _call_gate(self) -> CallGate:
        """Return a gate with the session's rules as they are now, and what the launch has added to them."""
        launched = self._process.launched_with or self._request
        policy = self._request.policy
        check = launched.policy.check if policy.access == "edit" else None
        policy = replace(policy.with_standing_rules_of(launched.policy), check=check)

        # In the sandbox on Linux, a worktree has a repository of its own and so shares no git state.
        has_own_repository = launched.policy.confined_by == "bubblewrap"
        objection = None
        if self._workplace and not has_own_repository:
            objection = self._workplace.guard.objection
        return CallGate(self._services, replace(launched, policy=policy), self._all_grants, self.is_attended, objection)

    def _on_call(self, news: CallNews) -> None:
        if self._turn:
            self._turn.note_call(news)

    def _may_proceed(self) -> bool:
        """Say whether the calls that the agent has begun can run yet."""
        if self._turn and self._turn.is_reading_files:
            return False
        return self._workplace is None or self._workplace.may_proceed(self._request.check)

    def waiting_request(self, request_id: str) -> Asked | None:
        """Return the agent's request with this id, if it still waits for an answer."""
        exchange = self.transcript.waiting.get(request_id)
        return exchange.asked if exchange else None

    def answer(self, answer: Answered) -> None:
        """Pass an answer to one of the agent's requests on to it."""
        self._process.answer(answer)

    async def _decline(self, request_id: str) -> None:
        self.answer(Answered(request_id, False, "Nobody is here to answer."))

    # Settings and rules.

    def configure(self, wanted: Configure) -> None:
        """Change the settings for the next turn, or raise UsageError if the agent cannot honour them."""
        request = self._request
        if wanted.model is not None:
            request = replace(request, model=wanted.model or None)
        if wanted.best_effort is not None:
            request = replace(request, best_effort=wanted.best_effort)
        if wanted.effort is not None:
            request = replace(request, effort=wanted.effort.lower() or None)
        if wanted.plan is not None:
            request = replace(request, plan=wanted.plan)
        if wanted.instructions is not None:
            request = replace(request, instructions=well_formed(wanted.instructions).strip() or None)
        planning.check_options(self._agent, request)
        self._request = request
        self._publish()

    def set_title(self, title: str) -> None:
        """Take the title that the user has given the session in the store."""
        self._record.title = title
        self._publish()

    def set_policy(self, policy: Policy, *, best_effort: bool) -> None:
        """Replace the session's rules. A reviewer stays read-only whatever they allow."""
        if self.role == "reviewer":
            policy = read_only(policy)
        self._request = replace(self._request, policy=policy, best_effort=best_effort)
        if self._phase == "idle":
            self._leave_seat_if_read_only()
        self._publish()

    def set_grants(self, rules: tuple[Rule, ...]) -> None:
        """Replace the grants that hold for this session alone."""
        self._grants = tuple(dict.fromkeys(rules))
        self._publish()

    def _all_grants(self) -> tuple[Rule, ...]:
        """Return the session's own grants and the saved ones.

        The saved ones are read each time, so that one which another window has revoked is gone here too.
        """
        if not self._owner.uses_saved_rules:
            return self._grants
        try:
            saved = tuple(grant.rule for grant in saved_grants(self._home))
        except UsageError:
            return self._grants  # The agent then asks, and the rules screen names the cause.
        return self._grants + saved

    async def follow_rules(self, *, leaves_requests: bool = False) -> None:
        """Rate the rules again after they or the grants have changed, and settle the requests that they now decide."""
        self._planner.forget_ratings()
        self._publish()
        if not leaves_requests:
            await self._process.reconsider()

    async def store_rules(self) -> None:
        """Store the session's rules now, so that a resume has them even if the session takes no further turn."""
        record = self._record
        if self._is_locked_elsewhere or self._recorder is None or record.request is None or record.source:
            return
        record.request = replace(record.request, policy=self._request.policy, best_effort=self._request.best_effort)
        await self._recorder.save_record()

    def _weak_rules(self) -> tuple[Enforcement, ...]:
        """Return the ratings of the rules that are not fully enforced for this agent."""
        ratings = self._planner.ratings(self._request, self._home, lambda: self.worktree, self._workplace is not None)
        if self._process.sandbox and not self._request.policy.no_sandbox:
            ratings = self._process.sandbox.rated(list(ratings))
        return tuple(row for row in ratings if row.level != "enforced")

    # Where it works.

    @property
    def _home(self) -> str:
        """Return the user's own folder, in which the session works or for which its worktree stands."""
        return self._record.home or self._request.cwd

    @property
    def workplace(self) -> "Workplace | None":
        """Return the session's side of its worktree, or None if it has none. After a resume it is looked up once."""
        if self._workplace is None and self._record.worktree:
            from ...workspace.worktree import worktrees  # A session without a worktree starts faster without it.

            worktree = worktrees.find(self._record.worktree)
            if worktree:
                self._use_worktree(worktree, self._warn)
        return self._workplace

    @property
    def worktree(self) -> "Worktree | None":
        workplace = self.workplace
        return workplace.worktree if workplace else None

    async def make_ready_for_commands(self) -> None:
        """Return once the user can run a command in the session's worktree, if it has one."""
        workplace = self.workplace
        if workplace:
            await workplace.make_ready_for_commands(self._request.policy)

    def go_home(self, *, stays: bool) -> None:
        """Move back into the user's own files. Unless the session `stays`, its next prompt may give it a worktree."""
        self._move(self._home)
        self._seat.leave()
        self._is_placed = stays
        self._publish()

    def leave_own_files(self) -> None:
        """Have the next prompt give the session a worktree, if it works in the user's own files."""
        if self.role != "reviewer" and not self._record.worktree:
            self._is_placed = False
            self._publish()

    def _needs_worktree(self, message: Message) -> bool:
        """Say whether the session must move before this turn. Raise UsageError if it can neither move nor stay."""
        if message.is_compaction:
            return False  # It writes nothing, and a move would leave it no conversation to compact.
        if self._owner.will_isolate(self.view):
            return True
        other_editors = self._become_editor()
        if not other_editors:
            return False
        if self._record.worktree:
            to_share = "switch worktrees off" if self._owner.state.attended else f"give {option('shared')}"
            raise UsageError(f"Session {other_editors[0]} can edit the same worktree. Close that, or {to_share}.")
        self._owner.read_files_anew()
        self._warn(self._why_it_moves(other_editors[0]))
        return True

    def _why_it_moves(self, other: str) -> str:
        folder = tilde(project_root(self._request.cwd))
        reason = f"Session {other} can edit {folder}, so this one works in a worktree, and your files stay as they are."
        if self._owner.state.attended:
            return reason
        return f"{reason} To take its changes, run: agentshell apply {self.id}. To share, give {option('shared')}."

    def _become_editor(self) -> list[str]:
        """Become an editor of the checkout if the session may edit. If other sessions prevent that, return them."""
        request = self._request
        if request.plan or not request.policy.may_edit:
            return []
        root = project_root(request.cwd)
        has_chosen_to_share = self._owner.state.isolation == "off"
        is_in_git = is_repository(Path(root))
        others = self._seat.take(root, shares=has_chosen_to_share or not is_in_git)
        if has_chosen_to_share:
            return []
        if others and not is_in_git:
            self._warn(f"Session {others[0]} can edit {tilde(root)} too. Outside git there are no worktrees.")
            return []
        return others

    def _would_meet_another_editor(self) -> bool:
        """Say whether another session's seat would send this one from the user's own files into a worktree."""
        request = self._request
        task = self._owner.state
        minds_others = task.in_git and task.isolation != "off" and request.policy.may_edit and not request.plan
        return minds_others and not self._record.worktree and self._seat.is_taken(project_root(request.cwd))

    def _leave_seat_if_read_only(self) -> None:
        if not self._request.policy.may_edit:
            self._seat.leave()

    async def _move_into_worktree(self) -> None:
        """Have the task make a worktree, move there, and return once the worktree is set up."""

        def tell(note: str) -> None:
            self._owner.note(note)
            self._warn(note)

        self._enter("preparing")
        placement = await self._owner.make_worktree(self.view, self.warmer)
        worktree = placement.worktree
        self._move(placement.cwd, worktree.path, placement.home)
        self._seat.take(worktree.path, shares=True)
        workplace = self._use_worktree(worktree, tell)
        self._publish()
        for note in placement.notes:
            tell(note)
        # A set-up may need the dependencies. And until their copy is complete, it may hold what a seal keeps out.
        if worktree_settings(self._services.config, worktree.root).setup or worktree.seal:
            await workplace.get_dependencies()
        await self._owner.finish_worktree(self.view, worktree)

    def _use_worktree(self, worktree: "Worktree", tell: Callable[[str], None]) -> "Workplace":
        from .workplace import Workplace  # A session without a worktree starts faster without it.

        self._workplace = Workplace(self._services, worktree, self._group, tell)
        return self._workplace

    def _move(self, cwd: str, worktree: str | None = None, home: str | None = None) -> None:
        """Change the session's folder. The CLIs tie a session to its folder, so ours goes on by its transcript."""
        self.forget_cli_session()
        self._request = replace(self._request, cwd=cwd, check=None)
        self._workplace = None
        self._has_unused_worktree = worktree is not None
        record = self._record
        record.cwd = cwd
        record.worktree = worktree
        record.home = home
        record.project = project_root(home or cwd)

    # Undoing turns.

    async def undo(self, command: Undo) -> Undoing:
        """Take turns back, or bring them back, in the files and in the conversation."""
        from .undoing import undo_or_redo  # It loads the workspace, which a plain run starts faster without.

        if self._phase != "idle" or self._undo_lock.locked():
            raise UsageError("The agent is still at work. Stop it, or let it finish, before an undo.")
        async with self._undo_lock:
            self._take_lock()
            await self.warmer.cool()
            with anyio.CancelScope(shield=True):  # The files must not go back without the conversation.
                outcome = await in_thread(undo_or_redo, self._services.data, self.view, self._agent, command)
                if not command.dry_run:
                    await self._rewind_conversation(outcome)
        return outcome.undoing

    async def _rewind_conversation(self, outcome: "UndoOutcome") -> None:
        """Record an undo whose files are already changed, and have the next turn go on from the right place."""
        await self._process.end()
        session_id, mark = outcome.resumption or (None, None)
        self._request = replace(self._request, resume=session_id, fork=mark is not None, fork_at=mark)
        self._services.updates.publish(SessionEvent(self.id, outcome.event))
        self._record.source = None
        self._update_record()
        if self._recorder:
            self._recorder.add(outcome.event)
            await self._recorder.flush()
        workplace = self.workplace
        if workplace:
            await workplace.end_turn(self._agent.name, ephemeral=self._request.ephemeral, after_undo=True)

    # Publishing its state.

    def _enter(self, phase: Phase) -> None:
        """Go into a phase, and publish the state."""
        if phase != self._phase:
            if phase != "idle" and phase not in NEXT_PHASES[self._phase]:
                raise RuntimeError(f"A session cannot go from {self._phase} to {phase}")
            self._phase = phase
            self._phase_began = time.time()
        self._publish()

    def _publish(self) -> None:
        """Tell the clients of the session's state, if that has changed."""
        state = self._state()
        if state != self.view.state:
            self._services.updates.publish(SessionChanged(state))

    def _state(self) -> SessionState:
        rules_not_yet_in_force: tuple[str, ...] = ()
        if self._turn:
            rules_not_yet_in_force = self._turn.rules_not_yet_in_force()
        return SessionState(
            id=self.id,
            task=self._owner.state.id,
            role=self.role,
            agent=self._agent_info,
            record=copy.copy(self._record),
            request=replace(self._request, env={}),
            phase=self._phase,
            phase_began=self._phase_began,
            queue=self._queue.summary(),
            has_prompt_under_way=self._prompt_under_way is not None,
            grants=self._grants,
            is_placed=self._is_placed,
            is_locked_elsewhere=self._is_locked_elsewhere,
            since_last_turn=self._between_turns.latest,
            rules_not_yet_in_force=rules_not_yet_in_force,
            weak_rules=self._weak_rules(),
        )


def read_only(policy: Policy) -> Policy:
    """Return the rules for a reviewer, which may only inspect whatever its task allows."""
    return replace(policy, access="inspect", allow=tuple(rule for rule in policy.allow if rule.kind == "read"))
