"""A task: one goal, with its sessions, their rules and the contest between them. Nothing else changes these."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from ..agents import planning
from ..execution.command import StickyShell
from ..model.commands.live import OpenTask, Send
from ..model.comparison import Comparison, require_retries
from ..model.diffs import Part
from ..model.errors import AgentShellError, UsageError
from ..model.naming import option
from ..model.record import new_id
from ..model.rules import Policy
from ..model.state import Isolation, Role, TaskState
from ..model.text import one_line
from ..model.updates import ComparisonChanged, SessionClosed, TaskChanged, TaskClosed
from ..model.views import SessionView, TaskView
from ..policy.options import directory, policy_with
from ..policy.saved import saved_policies
from ..system.files import is_repository, project_root
from ..system.threads import in_thread, task_group
from .services import Services
from .session.session import Candidacy, Placement, Session, read_only
from .session.session_setup import SessionSetup, setup_for_request, setup_from_options

if TYPE_CHECKING:  # A task whose one session works in the user's own files need not load worktrees and checks.
    from ..workspace.worktree.worktrees import Worktree
    from .comparison.runner import ComparisonRunner

DEFAULT_POLICY = "default"


class Task:
    _group: TaskGroup

    def __init__(self, services: Services, command: OpenTask, task_id: str | None = None) -> None:
        """`task_id` is that of a task that is opened again."""
        self.services, self.opened_with = services, command
        options, config, cwd = command.options, services.config, directory(command.cwd or ".")
        if options.base and command.isolation != "always" and not command.attended:
            raise UsageError(f"{option('base')} says where a worktree starts: give {option('worktree')} too.")
        has_default = command.uses_saved_rules and DEFAULT_POLICY in saved_policies()
        policy_name = options.policy or config.policy or (DEFAULT_POLICY if has_default else None)
        policy = policy_with(Policy(command.access, sandbox=config.sandbox), replace(options, policy=policy_name))
        self.state = TaskState(
            id=task_id or new_id(),
            cwd=cwd,
            in_git=is_repository(Path(project_root(cwd))),
            attended=command.attended,
            isolation=command.isolation,
            detached=command.detached,
            waits_at_ask=command.waits_at_ask,
            policy=replace(policy, deny=tuple(dict.fromkeys(policy.deny + command.more_denies))),
            policy_name=policy_name,
        )
        self.keeps_processes = command.keeps_processes
        self.uses_saved_rules = command.uses_saved_rules
        self.agent_slots = anyio.CapacityLimiter(command.jobs or math.inf)
        self.sessions: dict[str, Session] = {}
        self.shell = StickyShell(services.executor)
        self._leaving: list[Session] = []
        self._contest: ComparisonRunner | None = None
        self._base: str | None = options.base
        check = config.check if command.check is None else command.check.strip() or None
        # The one id that `--detach` prints also names the session of a `run`, or else the comparison.
        comparison_id = new_id() if command.detached == "run" else self.id
        self._checks: list[anyio.CancelScope] = []  # Of the base and of selections, which have no session.
        self._first_comparison = Comparison(
            id=comparison_id, created=time.time(), cwd=cwd, check=check, retries=require_retries(command.retries)
        )
        self._is_closing, self._closed = anyio.Event(), anyio.Event()

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def view(self) -> TaskView:
        return self.services.updates.view.tasks[self.id]

    def _change(self, **changes: object) -> None:
        self.state = replace(self.state, **changes)
        self.services.updates.publish(TaskChanged(self.state))

    # Its life.

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        try:
            async with task_group() as self._group:
                self._change()
                self.services.updates.publish(ComparisonChanged(self.id, self._first_comparison.copy()))
                task_status.started()
                await self._is_closing.wait()
                self.stop_checking()
                for session_id in list(self.sessions):
                    self.remove(session_id)
                await self.services.updates.until(lambda: not self._leaving)
                self._group.cancel_scope.cancel()
        finally:
            if self._contest:
                await self._contest.close()
            self.services.updates.publish(TaskClosed(self.id))
            for session in [*self.sessions.values(), *self._leaving]:  # Only after a cancellation or a bug.
                self.services.updates.publish(SessionClosed(session.id))
            self._closed.set()

    async def close(self) -> None:
        self._is_closing.set()
        await self._closed.wait()

    # Its sessions.

    async def open_session(self, spec: str | None, role: Role, cwd: str | None = None, title: str = "") -> Session:
        """A new one with the task's rules, or the one that the task's options say to resume."""
        command, options = self.opened_with, self.opened_with.options
        is_resuming = options.resume is not None
        catalog, folder = self.services.catalog, cwd or command.cwd
        opening = await in_thread(setup_from_options, catalog, spec, folder, options, command.access)
        if not is_resuming:
            opening.request = replace(opening.request, policy=self.state.policy)
        if role == "reviewer":
            opening.request = replace(opening.request, policy=read_only(opening.request.policy))
        if command.detached == "run" and role == "solo" and not is_resuming:
            opening.record.id = self.id
        opening.record.title = one_line(title, 80) or opening.record.title
        if role == "reviewer":
            return await self.add(opening, role, is_placed=True)
        if is_resuming:  # It keeps a worktree that it has, unless it is a fork.
            return await self.add(opening, role, is_placed=bool(opening.record.worktree) and not options.fork)
        return await self.add(opening, role)

    async def add(
        self, opening: SessionSetup, role: Role, *, is_placed: bool | None = None, at: int | None = None
    ) -> Session:
        if self._is_closing.is_set():
            raise UsageError(f"The task {self.id} is closing.")
        if opening.record.id in self.services.updates.view.sessions:
            raise UsageError(f"Session {opening.record.id} is in use by another run or pane. Close that, or fork it.")
        session = Session(self.services, self, opening, role, is_placed=is_placed)
        with anyio.CancelScope(shield=True):
            await self._group.start(session.run)
        self.sessions[session.id], order = session, list(self.state.sessions)
        order.insert(len(order) if at is None else at, session.id)
        self._change(sessions=tuple(order))
        return session

    def remove(self, session_id: str) -> None:
        """It leaves the task at once, and its agent is ended in the background."""
        session = self.sessions.pop(session_id)
        self._leaving.append(session)
        self._change(sessions=tuple(each for each in self.state.sessions if each != session_id))
        session.close()
        self._group.start_soon(self._see_off, session)

    async def _see_off(self, session: Session) -> None:
        await session.closed.wait()
        self._leaving.remove(session)
        self.services.updates.publish(SessionClosed(session.id))

    async def restart(self, session_id: str) -> Session:
        """Put a new session of the same agent, with the same role and options, in the place of this one."""
        old = self.sessions[session_id].view
        role = old.state.role
        # A reviewer reads another agent's worktree. Anybody else starts again from the user's own folder.
        cwd = directory(old.request.cwd if role == "reviewer" else self.state.cwd)
        request = replace(old.request.after("restart"), cwd=cwd, resume=None, fork_at=None, check=None)
        request = replace(request, env=self.opened_with.options.env)  # A view holds no environment.
        opening = setup_for_request(self.services.roster.agent(old.agent.name), request)
        position = self.state.sessions.index(session_id)
        self.remove(session_id)
        return await self.add(opening, role, at=position, is_placed=role == "reviewer")

    async def remove_all(self) -> None:
        """Returns once their locks are free."""
        for session_id in list(self.sessions):
            self.remove(session_id)
        await self.settled()

    async def settled(self) -> None:
        await self.services.updates.until(lambda: not self._leaving)

    async def restore(self, openings: list[SessionSetup], comparison: Comparison | None) -> list[Session]:
        """Put sessions that ran together in place of the open ones.

        Each keeps its own rules. The task's become no looser, since they are what the next new session gets.
        """
        await self.remove_all()
        comparison_id = openings[0].record.comparison or new_id()
        self._begin_contest(comparison or replace(self._next_comparison(), id=comparison_id))
        policy = self.state.policy
        for opening in openings:
            policy = policy.narrowed_by(opening.request.policy)
        self._change(policy=policy)
        return [await self.add(opening, "candidate") for opening in openings]

    def take_up(self, state: TaskState, comparison: Comparison) -> None:
        """Go on with the rules and the comparison that this task had when it was last open."""
        kept = ("attended", "isolation", "policy", "policy_name")
        self._change(**{name: getattr(state, name) for name in kept})
        self._begin_contest(comparison)

    def attend(self) -> None:
        self._change(attended=True)

    async def send(self, sessions: list[Session], command: Send) -> None:
        message = command.message
        all_or_none = command.all_or_none or command.steer
        for session in sessions if all_or_none else []:
            try:
                session.check_message(message, steer=command.steer)
            except UsageError:
                raise
            except AgentShellError:
                pass  # A CLI that is missing fails alone.
        if any(self.will_isolate(session.view) for session in sessions):
            self.read_files_anew()  # Those that get this prompt share one reading of the user's files.
            if all_or_none:
                await self.comparison_runner.start()
        for session in sessions:
            session.send(
                message, is_shared=len(sessions) > 1, from_transcript=command.from_transcript, steer=command.steer
            )

    # Its rules.

    def change_rules(self, change: Callable[[Policy], Policy]) -> None:
        """Each session keeps whatever else it has of its own. The user agrees anew to what cannot be enforced."""
        self._change(policy=change(self.state.policy), has_unsaved_rules=True)
        best_effort = self.opened_with.options.best_effort
        for session in self.sessions.values():
            session.set_policy(change(session.view.request.policy), best_effort=best_effort)

    def name_policy(self, name: str) -> None:
        """Its rules are now those that are saved under this name."""
        self._change(policy_name=name, has_unsaved_rules=False)

    def set_isolation(self, isolation: Isolation) -> None:
        self._change(isolation=isolation)
        if isolation == "always":
            for session in self.sessions.values():
                session.leave_own_files()

    # Its contest.

    @property
    def comparison_runner(self) -> "ComparisonRunner":
        return self._contest or self._begin_contest(self._first_comparison)

    def _begin_contest(self, comparison: Comparison) -> "ComparisonRunner":
        from .comparison.runner import ComparisonRunner

        def publish(contest: ComparisonRunner) -> None:
            if contest is self._contest and not self._closed.is_set():
                self.services.updates.publish(ComparisonChanged(self.id, contest.comparison.copy()))

        if self._contest:
            self.stop_checking()
            self._group.start_soon(self._contest.close)
        self._contest = ComparisonRunner(self.services, comparison, self._base, publish)
        publish(self._contest)
        return self._contest

    def _next_comparison(self) -> Comparison:
        previous = self.view.comparison
        return Comparison(
            id=new_id(),
            created=time.time(),
            cwd=previous.cwd,
            check=previous.check,
            retries=previous.retries,
            sandbox=previous.sandbox,
        )

    def set_check(self, check: str | None) -> None:
        self.comparison_runner.set_check(check)
        for session in self.sessions.values():
            if session.id in self.comparison_runner.comparison.candidates:
                session.check_again()
        for selection in [each for each in self.comparison_runner.comparison.candidates.values() if each.is_selection]:
            self._check_beside(partial(self.comparison_runner.check_latest, selection.result.id, self.state.cwd))

    def next_round(self, winner: str | None) -> None:
        if self.view.is_busy:
            raise UsageError("An agent is still working. Stop it, or let it finish, before a new round.")
        self._base = None
        self._begin_contest(self._next_comparison())
        for session in list(self.sessions.values()):
            if session.role == "candidate" and winner in (None, session.id):
                session.go_home(stays=winner is not None)
            else:
                self.remove(session.id)

    # What its sessions call.

    def enter(self, session: SessionView, prompt: str) -> Candidacy:
        comparison = self.comparison_runner.comparison
        self.comparison_runner.enter(session, prompt)
        with contextlib.suppress(UsageError):  # The turn is refused, with the cause.
            self.comparison_runner.set_sandbox([each.request.policy for each in self.view.sessions])
        return Candidacy(comparison.id, self.state.sessions.index(session.id), comparison.check)

    def will_isolate(self, session: SessionView) -> bool:
        return self.view.will_isolate(session)

    def read_files_anew(self) -> None:
        """Have the next worktree start from the user's files as they are then."""
        self.comparison_runner.forget_start()

    async def make_worktree(self, session: SessionView) -> Placement:
        home = session.record.home or session.request.cwd
        worktree, cwd, notes = await self.comparison_runner.make_worktree(session.id, home)
        return Placement(worktree, cwd, home, notes)

    async def finish_worktree(self, session: SessionView, worktree: "Worktree") -> None:
        policy, _ = planning.with_repository(session.request.policy, session.record.home or session.request.cwd)
        await self.comparison_runner.finish_worktree(worktree, policy)
        if session.state.role == "candidate":
            self._check_beside(partial(self.comparison_runner.check_base, worktree, session.request.cwd))

    def before_idle(self, session_id: str) -> None:
        """Set the candidates against each other, if this session is the last of them to come to rest."""
        others = [each for each in self.view.sessions if each.id != session_id and each.state.role == "candidate"]
        is_last = not any(each.is_busy for each in others) and not self._is_closing.is_set()
        if is_last and self._contest and self._contest.comparison.needs_weighing:
            self._check_beside(partial(self._contest.weigh, self.state.cwd))

    def _check_beside(self, check: Callable[[], Awaitable[None]]) -> None:
        """The task counts as checking from this moment, and not only once the check has begun."""
        scope = self._begin_check()

        async def run() -> None:
            try:
                with scope:
                    await check()
            finally:
                self._end_check(scope)

        self._group.start_soon(run)

    async def select(self, parts: list[Part]) -> str:
        scope = self._begin_check()
        try:
            with scope:
                return await self.comparison_runner.select(parts, self.state.cwd)
        finally:
            self._end_check(scope)
        raise UsageError("The check of the selection was stopped.")

    def _begin_check(self) -> anyio.CancelScope:
        self._checks.append(scope := anyio.CancelScope())
        self._change(is_checking=True)
        return scope

    def _end_check(self, scope: anyio.CancelScope) -> None:
        self._checks.remove(scope)
        if not self._closed.is_set():
            self._change(is_checking=bool(self._checks))

    def stop_checking(self) -> None:
        for scope in self._checks:
            scope.cancel()

    def note(self, text: str) -> None:
        self.comparison_runner.note(text)

    async def score(self, session: SessionView, *, even_if_failed: bool = False) -> None:
        await self.comparison_runner.score(
            session, shares_files=self._shares_files(session), even_if_failed=even_if_failed
        )

    def _shares_files(self, session: SessionView) -> bool:
        """Say whether the user has let another agent of this task edit in their own files too."""
        if self.state.isolation != "off":
            return False
        others = [each for each in self.view.sessions if each is not session and each.request.policy.may_edit]
        return any((each.state.is_placed or each.is_busy) and not each.record.worktree for each in others)

    def retry_prompt(self, session: SessionView, retries_so_far: int) -> str | None:
        contest = self.comparison_runner
        may_retry = retries_so_far < contest.comparison.retries and session.id in contest.comparison.candidates
        return contest.retry_prompt(session.id) if may_retry else None
