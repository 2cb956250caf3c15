"""A session: one agent's queue of prompts, its phase and its lock. Nothing else changes these."""

import contextlib
import copy
import time
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from ...agents import planning, rating
from ...model.commands.live import Configure, Undo
from ...model.errors import AgentShellError, UsageError
from ...model.events import Answered, Asked, Prompt
from ...model.message import Message, as_command
from ...model.naming import option
from ...model.result import Enforcement, Result
from ...model.rules import Policy, Rule
from ...model.state import Phase, Role, SessionState, TaskState
from ...model.text import tilde, well_formed
from ...model.undoing import Undoing
from ...model.updates import SessionChanged, SessionIdle, SessionOpened
from ...model.views import SessionView
from ...store.editors import EditorSeat
from ...system.files import is_repository, project_root
from ...system.threads import Wakeup, in_thread, task_group
from ..services import Services
from .dialogue import Dialogue
from .session_setup import SessionSetup

if TYPE_CHECKING:
    from ...workspace.worktree.worktrees import Worktree

# Where each phase can lead. Any phase can also end in `idle`, when the work is done or is stopped.
NEXT_PHASES: dict[Phase, tuple[Phase, ...]] = {
    "idle": ("waiting",),
    "waiting": ("preparing", "running", "checking"),  # Straight to `checking` after a refusal, or to check again.
    "preparing": ("running", "checking"),
    "running": ("checking", "waiting"),  # Back to `waiting` while prompts are queued.
    "checking": ("waiting",),
}


class Entry(NamedTuple):
    """A session's part in a comparison."""

    comparison: str
    position: int
    check: str | None


class Placement(NamedTuple):
    worktree: "Worktree"
    cwd: str
    home: str
    notes: list[str]


class Owner(Protocol):
    """What a session needs of its task."""

    state: TaskState
    keeps_processes: bool
    uses_saved_rules: bool
    agent_slots: anyio.CapacityLimiter

    def enter(self, session: SessionView, prompt: str) -> Entry: ...
    def will_isolate(self, session: SessionView) -> bool: ...
    def read_files_anew(self) -> None: ...
    async def make_worktree(self, session: SessionView) -> Placement: ...
    async def finish_worktree(self, session: SessionView, worktree: "Worktree") -> None: ...
    def note(self, text: str) -> None: ...
    async def score(self, session: SessionView, *, even_if_failed: bool = False) -> None: ...
    def before_idle(self, session_id: str) -> None: ...
    def retry_prompt(self, session: SessionView, retries_so_far: int) -> str | None: ...


class _Queued(NamedTuple):
    message: Message
    is_shared: bool  # Other sessions got it too, so it need not go back to the user if this one refuses it.
    is_retry: bool = False  # We wrote it, so it never goes back to the user.


class Session:
    _dialogue: Dialogue

    def __init__(
        self, services: Services, owner: Owner, opening: SessionSetup, role: Role, *, is_placed: bool | None
    ) -> None:
        """`is_placed` says that it gets no worktree. None means that this depends on whether it has had a turn."""
        self.id, self.role = opening.record.id, role
        self._services, self._owner, self._opening = services, owner, opening
        self._info = planning.describe(opening.agent)
        has_had_turns = any(isinstance(event, Prompt) for event in opening.stored + opening.unstored)
        self._is_placed = has_had_turns if is_placed is None else is_placed
        self._lock = services.store.lock(self.id)
        self._is_locked_elsewhere = False
        self._seat = EditorSeat(services.data, self.id)
        self._phase: Phase = "idle"
        self._phase_began = time.time()
        self._queue: list[_Queued] = []
        self._wants_check = self._is_closing = False
        self._retries = 0  # Since the user's last prompt.
        self._lost_prompt: str | None = None
        self._rated: tuple[object, tuple[Enforcement, ...]] = (None, ())
        self._work = anyio.CancelScope()  # Cancelling it stops what the session is doing, and leaves the session open.
        self._has_work = Wakeup()
        self.answering = anyio.Lock()  # Held by the first answer to a request, while its grants are saved.
        self._undoing = anyio.Lock()  # A prompt that arrives meanwhile waits for it.
        self.closed = anyio.Event()

    @property
    def view(self) -> SessionView:
        return self._services.updates.view.sessions[self.id]

    @property
    def worktree(self) -> "Worktree | None":
        workplace = self._dialogue.workplace
        return workplace.worktree if workplace else None

    async def make_ready_for_commands(self) -> None:
        """Return once the user can run a command in its worktree, if it has one."""
        workplace = self._dialogue.workplace
        if workplace:
            await workplace.make_ready_for_commands(self._dialogue.request.policy)

    # Its life.

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        try:
            async with task_group() as helpers:
                self._open(helpers)
                task_status.started()
                while not self._is_closing:
                    await self._has_work.until(lambda: self._phase != "idle" or self._is_closing)
                    with self._work:
                        await self._work_until_idle()
                    self._become_idle()
                await self._dialogue.end_process()
                await self._dialogue.forget_if_ephemeral()
                helpers.cancel_scope.cancel()
        finally:
            self._seat.leave()
            self._lock.release()
            self.closed.set()

    def _open(self, helpers: TaskGroup) -> None:
        opening = self._opening
        del self._opening  # Its events can be many.
        self._dialogue = Dialogue(
            self._services,
            opening,
            helpers,
            is_attended=self._is_attended,
            stored=self.role != "probe" and not opening.request.ephemeral,
            uses_saved_grants=self._owner.uses_saved_rules,
            on_change=self._publish,
            editors_in_the_way=self._editors_in_the_way,
        )
        if opening.stored or opening.unstored:  # From now on, so that no second writer and no `clean` gets in.
            with contextlib.suppress(UsageError):
                self._claim()
        self._services.updates.publish(SessionOpened(self._state(), opening.stored + opening.unstored))

    def _is_attended(self) -> bool:
        task = self._owner.state
        return task.attended or (task.waits_at_ask and self._dialogue.request.policy.access == "ask")

    def close(self) -> None:
        """A turn that is running ends at once. `closed` is set when the session is stored and free."""
        if self._phase == "idle":
            self._seat.leave()  # At once, since a session that takes its place may get a prompt before it has closed.
        self._is_closing = True
        self._work.cancel()
        self._has_work.notify()

    def _claim(self) -> None:
        if self._is_locked_elsewhere:  # What we read of it may be out of date, also once the other has let go.
            raise UsageError(f"Session {self.id} is in use by another run or pane. Resume it after that, or fork it.")
        try:
            self._lock.acquire()
        except UsageError:
            self._is_locked_elsewhere = True
            raise
        except OSError:
            pass  # Then the store is unwritable too, and the recorder says so.

    def _become_idle(self) -> None:
        unsent = [each.message.text for each in self._queue if not each.is_retry]
        was_busy, lost_prompt = self._phase != "idle", self._lost_prompt
        self._queue, self._wants_check, self._lost_prompt, self._work = [], False, None, anyio.CancelScope()
        self._leave_seat_if_read_only()
        if was_busy:
            self._owner.before_idle(self.id)
            self._enter("idle")
            self._services.updates.publish(SessionIdle(self.id, unsent, lost_prompt))

    # Its work.

    async def _work_until_idle(self) -> None:
        if self._wants_check:
            self._enter("checking")
            await self._owner.score(self.view, even_if_failed=True)
        while self._queue and not self._is_closing:
            self._enter("waiting")
            is_compaction = self._queue[0].message.is_compaction
            async with self._undoing, self._owner.agent_slots, self._services.agent_slots:
                result = await self._take_next_turn()
                if not self._owner.keeps_processes:
                    await self._dialogue.end_process()
            if result and self.role == "candidate" and not is_compaction:
                self._enter("checking")
                await self._owner.score(self.view)
            if result is None or result.status != "succeeded":
                return  # What is queued was written for an answer that did not come.
            if self.role == "candidate" and not (self._queue or is_compaction):
                self._queue_retry()

    def _queue_retry(self) -> None:
        if prompt := self._owner.retry_prompt(self.view, self._retries):
            self._queue.append(_Queued(Message(prompt), is_shared=True, is_retry=True))
            self._retries += 1

    async def _take_next_turn(self) -> Result | None:
        """None if the prompt was withdrawn before it could be sent."""
        dialogue = self._dialogue
        if not self._queue:
            return None
        message, is_shared, _ = self._queue[0]
        entry = self._owner.enter(self.view, message.text) if self.role == "candidate" else None
        try:
            self._take_part(entry)
            plan = dialogue.plan(message)
            self._claim()
            if self._needs_worktree(message):
                await self._move_into_worktree()
                self._take_part(entry)
                plan = dialogue.plan(message)
        except AgentShellError as error:
            del self._queue[: int(is_shared)]
            return dialogue.refuse(str(error))
        if not self._queue:
            return None
        message = self._queue.pop(0).message
        if not message.is_compaction:
            self._is_placed = True
        self._enter("running")
        try:
            result = await dialogue.take_turn(plan, message)
        finally:
            self._queue[:0] = [_Queued(each, is_shared=False) for each in dialogue.take_unsent_steers()]
        self._lost_prompt = message.text if result.session_lost else None
        return result

    def _needs_worktree(self, message: Message) -> bool:
        """Say whether the session must move before this turn. Raises if it can neither move nor stay."""
        if message.is_compaction:
            return False  # It writes nothing, and a move would leave it no conversation to compact.
        if self._owner.will_isolate(self.view):
            return True
        others = self._editors_in_the_way()
        if not others:
            return False
        if self._dialogue.record.worktree:
            to_share = "turn isolation off" if self._owner.state.attended else f"give {option('shared')}"
            raise UsageError(f"Session {others[0]} can edit the same worktree. Close that, or {to_share}.")
        self._owner.read_files_anew()
        self._dialogue.warn(self._why_it_moves(others[0]))
        return True

    def _why_it_moves(self, other: str) -> str:
        folder = tilde(project_root(self._dialogue.request.cwd))
        said = f"Session {other} can edit {folder}, so this one works in a worktree, and your files stay as they are."
        if self._owner.state.attended:
            return said
        return f"{said} To take its changes, run: agentshell apply {self.id}. To share, give {option('shared')}."

    def _editors_in_the_way(self) -> list[str]:
        """Become an editor of the checkout if the session may edit. If other sessions prevent that, return them."""
        request = self._dialogue.request
        if request.plan or not request.policy.may_edit:
            return []
        root = project_root(request.cwd)
        has_chosen_to_share = self._owner.state.isolation == "off"
        is_in_git = is_repository(Path(root))
        others = self._seat.take(root, shares=has_chosen_to_share or not is_in_git)
        if has_chosen_to_share:
            return []
        if others and not is_in_git:
            self._dialogue.warn(f"Session {others[0]} can edit {tilde(root)} too. Outside git there are no worktrees.")
            return []
        return others

    def _leave_seat_if_read_only(self) -> None:
        if not self._dialogue.request.policy.may_edit:
            self._seat.leave()

    def _take_part(self, entry: Entry | None) -> None:
        if entry:
            dialogue, record = self._dialogue, self._dialogue.record
            record.comparison, record.position = entry.comparison, entry.position
            dialogue.request = replace(dialogue.request, check=self._as_run_here(entry.check))
            self._publish()

    def _as_run_here(self, check: str | None) -> str | None:
        """Return the check as the agent is to run it in its worktree. In the user's own files it is not told of one."""
        if check is None or self.worktree is None:
            return None
        return self.worktree.own_command(check)

    async def _move_into_worktree(self) -> None:
        dialogue = self._dialogue

        def tell(note: str) -> None:
            self._owner.note(note)
            dialogue.warn(note)

        self._enter("preparing")
        worktree, cwd, home, notes = await self._owner.make_worktree(self.view)
        dialogue.move(cwd, worktree.path, home)
        self._seat.take(worktree.path, shares=True)
        workplace = dialogue.use_worktree(worktree, tell)
        self._publish()
        for note in notes:
            tell(note)
        if self._services.config.worktree.setup:
            workplace.start_copying()
            await workplace.copied()
        await self._owner.finish_worktree(self.view, worktree)

    # Commands.

    def check_message(self, message: Message, *, steer: bool) -> None:
        """Raise what it would be refused for."""
        if steer:
            planning.require_ability(self._dialogue.agent, "steer")
        self._dialogue.plan(message)

    def send(
        self, message: Message, *, is_shared: bool = False, from_transcript: bool = False, steer: bool = False
    ) -> None:
        """A steer that finds no turn running is queued. So is a command, which no CLI takes within a turn."""
        message = replace(message, text=well_formed(message.text))
        if steer and not as_command(message.text) and self._dialogue.steer(message):
            self._publish()
            return
        if from_transcript:
            self._dialogue.forget_cli_session()
        self._queue.append(_Queued(message, is_shared))
        self._retries = 0
        self._wake()

    async def undo(self, command: Undo) -> Undoing:
        from .undoing import take_back

        dialogue = self._dialogue
        if self._phase != "idle" or self._undoing.locked():
            raise UsageError("The agent is still at work. Stop it, or let it finish, before an undo.")
        async with self._undoing:
            self._claim()
            with anyio.CancelScope(shield=True):  # The files must not go back without the conversation.
                outcome = await in_thread(take_back, self._services.data, self.view, dialogue.agent, command)
                if not command.dry_run:
                    await dialogue.rewound(outcome.event, outcome.resumption)
        return outcome.undoing

    def check_again(self) -> None:
        if self._phase == "idle":
            self._wants_check = True
            self._wake()

    def _wake(self) -> None:
        self._enter("waiting" if self._phase == "idle" else self._phase)
        self._has_work.notify()

    def withdraw(self, prompt: str) -> None:
        if self._queue and self._queue[-1].message.text == prompt:
            self._queue.pop()
            self._publish()

    def stop(self) -> list[str]:
        """Returns the prompts that were still queued."""
        unsent, self._queue = [each.message.text for each in self._queue if not each.is_retry], []
        if self._phase != "idle" and not self._dialogue.interrupt():
            self._work.cancel()
        self._publish()
        return unsent

    def waiting_request(self, request_id: str) -> Asked | None:
        exchange = self.view.transcript.waiting.get(request_id)
        return exchange.asked if exchange else None

    def answer(self, answer: Answered) -> None:
        self._dialogue.answer(answer)

    def set_grants(self, rules: tuple[Rule, ...]) -> None:
        self._dialogue.grants = tuple(dict.fromkeys(rules))
        self._publish()

    def configure(self, wanted: Configure) -> None:
        request = self._dialogue.request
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
        planning.check_options(self._dialogue.agent, request)
        self._dialogue.request = request
        self._publish()

    def set_policy(self, policy: Policy, *, best_effort: bool) -> None:
        own = read_only(policy) if self.role == "reviewer" else policy
        self._dialogue.request = replace(self._dialogue.request, policy=own, best_effort=best_effort)
        if self._phase == "idle":
            self._leave_seat_if_read_only()
        self._publish()

    async def follow_rules(self) -> None:
        """After a change of rules or grants: settle the requests that they now decide."""
        self._rated = (None, ())
        self._publish()
        await self._dialogue.reconsider()

    async def store_rules(self) -> None:
        if not self._is_locked_elsewhere:
            await self._dialogue.store_rules()

    def go_home(self, *, stays: bool) -> None:
        """Back into the user's own files. Unless it `stays` there, its next prompt may give it a new worktree."""
        self._dialogue.move(self._dialogue.record.home or self._dialogue.request.cwd)
        self._seat.leave()
        self._is_placed = stays
        self._publish()

    def leave_own_files(self) -> None:
        """If it works in the user's own files, its next prompt gives it a worktree."""
        if self.role != "reviewer" and not self._dialogue.record.worktree:
            self._is_placed = False
            self._publish()

    # Its state.

    def _enter(self, phase: Phase) -> None:
        if phase != self._phase:
            if phase != "idle" and phase not in NEXT_PHASES[self._phase]:
                raise RuntimeError(f"A session cannot go from {self._phase} to {phase}")
            self._phase, self._phase_began = phase, time.time()
        self._publish()

    def _publish(self) -> None:
        if (state := self._state()) != self.view.state:
            self._services.updates.publish(SessionChanged(state))

    def _state(self) -> SessionState:
        dialogue = self._dialogue
        return SessionState(
            id=self.id,
            task=self._owner.state.id,
            role=self.role,
            agent=self._info,
            record=copy.copy(dialogue.record),
            request=replace(dialogue.request, env={}),
            phase=self._phase,
            phase_began=self._phase_began,
            queue=tuple(each.message.text for each in self._queue),
            steering=tuple(each.text for each in dialogue.steering),
            grants=dialogue.grants,
            is_placed=self._is_placed,
            is_locked_elsewhere=self._is_locked_elsewhere,
            since_last_turn=dialogue.between_turns.latest,
            rules_not_yet_in_force=dialogue.rules_not_yet_in_force,
            weak_rules=self._weak_rules(),
        )

    def _weak_rules(self) -> tuple[Enforcement, ...]:
        """Rating reads files, so it is done again only when what it depends on has changed."""
        dialogue, request = self._dialogue, self._dialogue.request
        if self._rated[0] != (key := (request.policy, request.cwd, request.check)):
            with contextlib.suppress(AgentShellError):  # The next turn is refused, with the cause.
                policy, _ = planning.with_repository(request.policy, dialogue.record.home or request.cwd)
                request = replace(request, policy=policy)
            rows = rating.enforcement(dialogue.agent, request, dialogue.all_grants())
            self._rated = key, tuple(rows)
        return tuple(row for row in dialogue.as_sandboxed(list(self._rated[1])) if row.level != "enforced")


def read_only(policy: Policy) -> Policy:
    """A reviewer's, whatever the task allows."""
    return replace(policy, access="inspect", allow=())
