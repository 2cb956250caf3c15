"""This module holds the task: one goal, and the sessions that work on it.

A task alone changes which sessions it has, the rules that a new one gets, and the comparison of their work.
"""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup, TaskStatus
from msgspec.structs import replace

from ..agents import planning
from ..agents.trust.project_config import with_project_settings
from ..execution.command import StickyShell
from ..model.commands.live import OpenTask, Send
from ..model.comparison import Candidate, Comparison, require_retries
from ..model.config import Config
from ..model.errors import AgentShellError, ComparisonBusy, UsageError
from ..model.naming import option
from ..model.options import Options
from ..model.record import new_id
from ..model.rules import DEFAULT_POLICY, Policy
from ..model.state import Isolation, Role, TaskState
from ..model.text import one_line
from ..model.updates import ComparisonChanged, SessionClosed, TaskChanged, TaskClosed
from ..model.views import SessionView, TaskView
from ..policy.options import directory, policy_with
from ..policy.saved import saved_policies
from ..system.files import is_repository, project_root
from ..system.threads import in_thread, task_group
from .services import Services
from .session.owner import Candidacy, Placement
from .session.session import TITLE_LENGTH, Session, read_only
from .session.session_setup import SessionSetup, setup_for_request, setup_from_options
from .session.warmer import Warmer

if TYPE_CHECKING:  # A task whose one session works in the user's own files need not load worktrees and checks.
    from ..workspace.worktree.seal import Seal
    from ..workspace.worktree.worktrees import Worktree
    from .comparison.runner import ComparisonRunner


def _first_state(config: Config, command: OpenTask, task_id: str) -> TaskState:
    """Return the state in which a task opens, or raise UsageError if its options do not go together."""
    options = command.options
    cwd = directory(command.cwd or ".")
    if options.base and command.isolation != "always" and not command.attended:
        raise UsageError(f"{option('base')} says where a worktree starts: give {option('worktree')} too.")

    policy_name = options.policy or config.policy or None
    if policy_name is None and command.uses_saved_rules and DEFAULT_POLICY in saved_policies():
        policy_name = DEFAULT_POLICY
    policy = policy_with(config.with_its_sandbox(Policy(command.access)), replace(options, policy=policy_name))
    return TaskState(
        id=task_id,
        cwd=cwd,
        in_git=is_repository(Path(project_root(cwd))),
        attended=command.attended,
        isolation=command.isolation,
        detached=command.detached,
        waits_at_ask=command.waits_at_ask,
        policy=policy.restricted_by(command.more_denies, command.more_ask_rules),
        policy_name=policy_name,
    )


def _first_comparison(config: Config, command: OpenTask, state: TaskState) -> Comparison:
    """Return the comparison with which a task opens. It has no candidates yet."""
    if command.check is not None:
        check = command.check.strip() or None
    elif command.cwd is None:
        check = config.check
    else:
        check = with_project_settings(config, state.cwd).check
    # `--detach` prints only the task's id. That also names the session of a `run`, and otherwise the comparison.
    comparison_id = new_id() if command.detached == "run" else state.id
    retries = require_retries(command.retries)
    return Comparison(id=comparison_id, created=time.time(), cwd=state.cwd, check=check, retries=retries)


class Task:
    """A task is one open goal, with its sessions. It does nothing until `run` is started."""

    _group: TaskGroup  # The sessions and the checks run in it. It exists once `run` has begun.

    def __init__(self, services: Services, command: OpenTask, task_id: str | None = None) -> None:
        """Give a `task_id` for a task that is being opened again. A new task gets a new id."""
        is_new = task_id is None
        if command.judge is not None and is_new:
            from .comparison.judging import hearing  # Every other task starts faster without it.

            hearing.require_agent(services, command.judge, command.options)
        if command.options.trust_workspace:
            # Stored trust is looked up wherever a setting is used. This trust is the task's alone.
            config = with_project_settings(services.config, directory(command.cwd or "."), trust_workspace=True)
            services = services.for_caller(services.caller, config)
        self.services = services
        self.opened_with = command
        self._issue_to_quote = command.options.issue  # It goes into the first prompt only.
        self.state = _first_state(services.config, command, task_id or new_id())
        self.keeps_processes = command.keeps_processes
        self.uses_saved_rules = command.uses_saved_rules
        self.agent_slots = anyio.CapacityLimiter(command.jobs or math.inf)
        self.shell = StickyShell(services.executor)

        self.sessions: dict[str, Session] = {}
        self._closing_sessions: list[Session] = []  # They have left the task, and their agents are being ended.

        self._first_comparison = _first_comparison(services.config, command, self.state)
        self._runner: ComparisonRunner | None = None
        self._base: str | None = command.options.base
        self.seal: Seal | None = None  # A bench sets this before the task runs, and its worktrees get it.
        self.judge_to_ask = command.judge  # It is None again once the judge has been asked.
        self._checks: list[anyio.CancelScope] = []  # These belong to no session, as that of the base or a selection.

        self._is_closing = anyio.Event()
        self._closed = anyio.Event()

    @property
    def id(self) -> str:
        return self.state.id

    @property
    def view(self) -> TaskView:
        return self.services.updates.view.tasks[self.id]

    def _change(self, **changes: object) -> None:
        """Change fields of the task's state, and publish it."""
        self.state = replace(self.state, **changes)
        self.services.updates.publish(TaskChanged(self.state))

    # Opening and closing.

    async def run(self, *, task_status: TaskStatus[None]) -> None:
        """Open the task, and return once it has closed along with all its sessions."""
        updates = self.services.updates
        try:
            async with task_group() as self._group:
                updates.publish(TaskChanged(self.state))
                updates.publish(ComparisonChanged(self.id, self._first_comparison.copy()))
                task_status.started()
                await self._is_closing.wait()
                self.stop_checking()
                await self.remove_all()
                self._group.cancel_scope.cancel()
        finally:
            if self._runner:
                await self._runner.close()
            updates.publish(TaskClosed(self.id))
            # Sessions are left here only after a cancellation or a bug.
            for session in [*self.sessions.values(), *self._closing_sessions]:
                updates.publish(SessionClosed(session.id))
            self._closed.set()

    async def close(self) -> None:
        """End the task's agents and checks, and return once its sessions are stored and free."""
        self._is_closing.set()
        await self._closed.wait()

    async def restore(self, setups: list[SessionSetup], comparison: Comparison | None) -> list[Session]:
        """Put stored sessions that ran together in place of the open ones, and return them.

        Each keeps its own rules. The task's become no looser, since they are what the next new session gets.
        """
        await self.remove_all()
        if comparison is None:
            comparison_id = setups[0].record.comparison or new_id()
            comparison = replace(self._next_comparison(), id=comparison_id)
        await self._resume_comparison(comparison)

        policy = self.state.policy
        for setup in setups:
            policy = policy.narrowed_by(setup.request.policy)
        self._change(policy=policy)
        sessions = [await self.add(setup, "candidate") for setup in setups]
        for session in sessions:
            if session.has_work_missing_from(self.comparison_runner.comparison):
                self._confine_checks()
                await self.comparison_runner.adopt(session.view)
                await session.store_candidacy(self._candidacy_of(session.id))
        return sessions

    async def take_up(self, state: TaskState, comparison: Comparison) -> None:
        """Go on with the rules and the comparison that this task had when it was last open."""
        self._change(
            attended=state.attended, isolation=state.isolation, policy=state.policy, policy_name=state.policy_name
        )
        await self._resume_comparison(comparison)

    def attend(self) -> None:
        """Note that from now on somebody answers the agents' requests."""
        self._change(attended=True)

    # Its sessions.

    async def open_session(self, spec: str | None, role: Role, cwd: str | None = None, title: str = "") -> Session:
        """Add a new session with the task's rules, or the stored one that the task's options say to resume."""
        command = self.opened_with
        options = command.options
        is_resuming = options.resume is not None
        folder = cwd or command.cwd
        setup = await in_thread(setup_from_options, self.services.catalog, spec, folder, options, command.access)

        policy = setup.request.policy if is_resuming else self.state.policy
        if role == "reviewer":
            policy = read_only(policy)
        setup = setup.with_policy(policy).with_title(one_line(title, TITLE_LENGTH))
        if command.detached == "run" and role == "solo" and not is_resuming:
            setup = setup.with_id(self.id)
            if command.isolation == "always":
                role = "candidate"  # So the list of tasks and a window can show its work, and land it.

        is_placed = None
        if role == "reviewer":
            is_placed = True
        elif is_resuming:  # It keeps a worktree that it has, unless it is a fork.
            is_placed = bool(setup.record.worktree) and not options.fork
        return await self.add(setup, role, is_placed=is_placed)

    async def add(
        self, setup: SessionSetup, role: Role, *, is_placed: bool | None = None, at: int | None = None
    ) -> Session:
        """Open a session, and put it last among the task's or `at` that position. `is_placed` is as for `Session`."""
        if self._is_closing.is_set():
            raise UsageError(f"The task {self.id} is closing.")
        if setup.record.id in self.services.updates.view.sessions:
            raise UsageError(f"Session {setup.record.id} is in use by another run or pane. Close that, or fork it.")
        session = Session(self.services, self, setup, role, is_placed=is_placed)
        with anyio.CancelScope(shield=True):
            await self._group.start(session.run)
        self.sessions[session.id] = session

        order = list(self.state.sessions)
        if at is None:
            order.append(session.id)
        else:
            order.insert(at, session.id)
        self._change(sessions=tuple(order))
        return session

    def remove(self, session_id: str) -> None:
        """Take a session out of the task at once. Its agent is ended in the background."""
        session = self.sessions.pop(session_id)
        self._closing_sessions.append(session)
        remaining = tuple(other for other in self.state.sessions if other != session_id)
        self._change(sessions=remaining)
        session.close()
        self._group.start_soon(self._publish_when_closed, session)

    async def _publish_when_closed(self, session: Session) -> None:
        await session.closed.wait()
        self._closing_sessions.remove(session)
        self.services.updates.publish(SessionClosed(session.id))

    async def remove_all(self) -> None:
        """Remove every session, and return once their locks are free."""
        for session_id in list(self.sessions):
            self.remove(session_id)
        await self.wait_for_closing_sessions()

    async def wait_for_closing_sessions(self) -> None:
        """Return once the sessions that were removed are stored and free."""
        await self.services.updates.until(lambda: not self._closing_sessions)

    async def restart(self, session_id: str) -> Session:
        """Put a new session of the same agent, with the same role and options, in the place of this one."""
        old = self.sessions[session_id].view
        is_reviewer = old.state.role == "reviewer"
        # A reviewer reads another agent's worktree. Anybody else starts again from the user's own folder.
        cwd = directory(old.request.cwd if is_reviewer else self.state.cwd)
        request = replace(old.request.after("restart"), cwd=cwd, resume=None, fork_at=None, check=None)
        request = replace(request, env=self.opened_with.options.env)  # A view holds no environment.
        setup = setup_for_request(self.services.roster.agent(old.agent.name), request)
        position = self.state.sessions.index(session_id)
        self.remove(session_id)
        return await self.add(setup, old.state.role, at=position, is_placed=is_reviewer)

    async def send(self, sessions: list[Session], command: Send) -> None:
        """Queue a message for these sessions of the task."""
        if self._issue_to_quote and not command.message.is_compaction:
            from .quoting_issues import with_issue  # Every other run starts faster without the forges.

            views = [session.view for session in sessions]
            message = await with_issue(command.message, self._issue_to_quote, self.state.cwd, views)
            command = replace(command, message=message)
        all_or_none = command.all_or_none or command.steer
        if all_or_none:
            self._require_that_all_take(sessions, command)
        if any(self.will_isolate(session.view) for session in sessions):
            self.read_files_anew()  # The sessions that get this prompt share one reading of the user's files.
            if all_or_none:
                await self.comparison_runner.start()
        if not command.message.is_compaction:
            self._issue_to_quote = None
        is_shared = len(sessions) > 1
        for session in sessions:
            session.send(
                command.message, is_shared=is_shared, from_transcript=command.from_transcript, steer=command.steer
            )
        candidates = [session.view for session in sessions if session.role == "candidate"]
        if candidates:
            await self.comparison_runner.begin(candidates)

    def warm_up(self, session_ids: Collection[str]) -> None:
        """Get these sessions ready for a prompt that the user is typing. The others give up what they have ready."""
        room = self.agent_slots.available_tokens
        for session in self.sessions.values():
            if session.id in session_ids and room > 0:
                room -= 1
                session.warm_up(self._base, self.view.comparison.check)
            elif not session.view.is_busy:
                session.warmer.begin_cooling()

    def _require_that_all_take(self, sessions: list[Session], command: Send) -> None:
        """Raise the UsageError for which any of these sessions would refuse the message."""
        for session in sessions:
            try:
                session.check_message(command.message, steer=command.steer)
            except UsageError:
                raise
            except AgentShellError:
                pass  # A CLI that is missing fails alone, and the others still run.

    # Its rules.

    def change_rules(self, change: Callable[[Policy], Policy], *, is_for_now: bool = False) -> None:
        """Make one change to the task's rules and to each session's, which keeps whatever else it has of its own.

        The user must then agree anew to any rule that an agent cannot enforce.
        """
        has_unsaved_rules = self.state.has_unsaved_rules or not is_for_now
        self._change(policy=change(self.state.policy), has_unsaved_rules=has_unsaved_rules)
        best_effort = self.opened_with.options.best_effort
        for session in self.sessions.values():
            session.set_policy(change(session.request.policy), best_effort=best_effort)

    def name_policy(self, name: str) -> None:
        """Note that the task's rules are now those that are saved under this name."""
        self._change(policy_name=name, has_unsaved_rules=False)

    def set_isolation(self, isolation: Isolation) -> None:
        """Change which sessions get a worktree, from their next prompt on."""
        self._change(isolation=isolation)
        if isolation == "always":
            for session in self.sessions.values():
                session.leave_own_files()

    # Its comparison.

    @property
    def comparison_runner(self) -> "ComparisonRunner":
        """Return the runner of the task's present comparison. The first is made only when it is needed."""
        return self._runner or self._start_comparison(self._first_comparison)

    def _start_comparison(self, comparison: Comparison) -> "ComparisonRunner":
        """Make a new comparison the task's, in place of the one that it has."""
        from .comparison.runner import ComparisonRunner  # A task with no comparison starts faster without it.

        return self._use_runner(ComparisonRunner(self.services, comparison, self._base, self._publish_comparison))

    async def _resume_comparison(self, comparison: Comparison) -> None:
        """Make an earlier comparison the task's. That takes its lock, so that no other process changes it."""
        from .comparison.runner import ComparisonRunner  # A task with no comparison starts faster without it.

        if self._runner and self._runner.comparison.id == comparison.id:
            return
        runner = await ComparisonRunner.resume(self.services, comparison, self._base, self._publish_comparison)
        if self._is_closing.is_set():
            await runner.close()
            raise UsageError(f"The task {self.id} is closing.")
        self._use_runner(runner)

    def _use_runner(self, runner: "ComparisonRunner") -> "ComparisonRunner":
        if self._runner:
            self.stop_checking()
            self._group.start_soon(self._runner.close)
        self._runner = runner
        self._publish_comparison(runner)
        return runner

    def _publish_comparison(self, runner: "ComparisonRunner") -> None:
        """Publish a runner's comparison, unless the task has gone on to another or has closed."""
        if runner is self._runner and not self._closed.is_set():
            self.services.updates.publish(ComparisonChanged(self.id, runner.comparison.copy()))

    def _next_comparison(self) -> Comparison:
        """Return a comparison with the settings of the present one, and no candidates."""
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
        """Change the check command, and check the idle candidates and the selections again."""
        runner = self.comparison_runner
        runner.set_check(check)
        candidates = runner.comparison.candidates
        for session in self.sessions.values():
            if session.id in candidates:
                session.check_again()
        for candidate in candidates.values():
            if candidate.is_selection:
                self._check_in_background(partial(runner.check_latest, candidate.result.id, self.state.cwd))

    def check_candidate(self, candidate: Candidate) -> None:
        """Check a candidate as it is given, in the background. Its session stays free meanwhile."""
        runner = self.comparison_runner

        async def check_and_weigh() -> None:
            await runner.assess(replace(candidate, check=None), self.state.cwd)
            self.before_idle(candidate.result.id)

        self._check_in_background(check_and_weigh)

    def start_judge(self, agent: str) -> None:
        """Have an agent judge the comparison in the background, once the candidates have been weighed."""
        from .comparison.judging import hearing  # It opens a task of its own, and so imports this module.

        runner = self.comparison_runner
        options = Options(env=self.opened_with.options.env)

        async def weigh_and_judge() -> None:
            await runner.weigh(self.state.cwd)
            await hearing.judge_or_say_why_not(runner, agent, options, self.state.cwd)

        self._check_in_background(weigh_and_judge)

    async def count_new_commits(self) -> None:
        """Count anew how many commits the targets of its worktrees have gained."""
        if self._runner:
            await self._runner.count_new_commits()

    def next_round(self, winner: str | None) -> None:
        """Start a new comparison from the user's files, with the winner alone or else with every candidate."""
        if self.view.is_busy:
            raise UsageError("An agent is still working. Stop it, or let it finish, before a new round.")
        self._base = None
        self._start_comparison(self._next_comparison())
        for session in list(self.sessions.values()):
            if session.role == "candidate" and winner in (None, session.id):
                session.go_home(stays=winner is not None)
            else:
                self.remove(session.id)

    # Checks that belong to no session.

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Count the task as checking within the block. If its checks are stopped, end the block with an error."""
        if not self._is_closing.is_set():
            scope = self._begin_check()
            try:
                with scope:
                    yield
                    return
            finally:
                self._end_check(scope)
        if self._is_closing.is_set():
            raise ComparisonBusy(f"The task {self.id} is closing.")
        raise UsageError("The check was stopped.")

    def stop_checking(self) -> None:
        """Stop the checks that belong to no session."""
        for scope in self._checks:
            scope.cancel()

    def _check_in_background(self, check: Callable[[], Awaitable[None]]) -> None:
        """Start a check. The task counts as checking from this moment, and not only once the check has begun."""
        scope = self._begin_check()

        async def run() -> None:
            try:
                with scope:
                    await check()
            finally:
                self._end_check(scope)

        self._group.start_soon(run)

    def _begin_check(self) -> anyio.CancelScope:
        scope = anyio.CancelScope()
        self._checks.append(scope)
        self._change(is_checking=True)
        return scope

    def _end_check(self, scope: anyio.CancelScope) -> None:
        self._checks.remove(scope)
        if not self._closed.is_set():
            self._change(is_checking=bool(self._checks))

    # What its sessions call.

    def enter(self, session: SessionView, prompt: str) -> Candidacy:
        """Enter a session into the comparison, before its turn with this prompt."""
        self.comparison_runner.enter(session, prompt)
        self._confine_checks()
        return self._candidacy_of(session.id)

    def _confine_checks(self) -> None:
        """Give the comparison's checks the sandbox and the denies of the task's sessions."""
        with contextlib.suppress(UsageError):  # The next turn meets the same error, and is refused with it.
            self.comparison_runner.set_sandbox([member.request.policy for member in self.view.sessions])

    def _candidacy_of(self, session_id: str) -> Candidacy:
        position = self.state.sessions.index(session_id)
        return Candidacy(self.comparison_runner.comparison.id, position)

    def check_command(self) -> str | None:
        """Return the command that will judge the sessions' work, if there is one."""
        return self.view.comparison.check

    def will_isolate(self, session: SessionView) -> bool:
        """Say whether this session's next prompt gives it a worktree."""
        return self.view.will_isolate(session)

    def read_files_anew(self) -> None:
        """Have the next worktree start from the user's files as they are then."""
        self.comparison_runner.forget_start()

    async def make_worktree(self, session: SessionView, warmer: Warmer) -> Placement:
        """Make a worktree for a session, or take the one that its warmer has. It is set up by `finish_worktree`."""
        from .session.placing import make_placement, new_worktree_id  # A plain run starts faster without it.

        home = session.record.home or session.request.cwd
        runner = self.comparison_runner
        start = (await runner.begin_at_start(home))._replace(seal=self.seal)
        check = runner.comparison.check
        placement = await warmer.take_worktree(start, home, check)
        if placement:
            return placement
        return await in_thread(make_placement, self.services, new_worktree_id(session.id), start, home, check)

    async def finish_worktree(self, session: SessionView, worktree: "Worktree") -> None:
        """Set a session's new worktree up. For a candidate, also begin to check the files that it starts from."""
        home = session.record.home or session.request.cwd
        policy, _ = planning.with_repository(session.request.policy, home)
        await self.comparison_runner.finish_worktree(worktree, policy)
        if session.state.role == "candidate":
            self._check_in_background(partial(self.comparison_runner.check_base, worktree, session.request.cwd))

    def note(self, text: str) -> None:
        """Add a note for the user to the comparison."""
        self.comparison_runner.note(text)

    async def score(self, session: SessionView, *, even_if_failed: bool = False) -> None:
        """Measure and check a candidate's work."""
        shares_files = self._shares_files(session)
        await self.comparison_runner.score(session, shares_files=shares_files, even_if_failed=even_if_failed)

    def _shares_files(self, session: SessionView) -> bool:
        """Say whether the user has let another agent of this task edit in their own files too."""
        if self.state.isolation != "off":
            return False
        for other in self.view.sessions:
            has_begun = other.state.is_placed or other.is_busy
            edits_own_files = other.request.policy.may_edit and not other.record.worktree
            if other is not session and has_begun and edits_own_files:
                return True
        return False

    def retry_prompt(self, session: SessionView, retries_so_far: int) -> str | None:
        """Return the prompt that gives a failed check back to a candidate, or None if no retry is due."""
        runner = self.comparison_runner
        if retries_so_far >= runner.comparison.retries or session.id not in runner.comparison.candidates:
            return None
        return runner.retry_prompt(session.id)

    def before_idle(self, session_id: str) -> None:
        """Begin to weigh the candidates against each other, if this session is the last of them to come to rest."""
        runner = self._runner
        if runner is None or self._is_closing.is_set():
            return
        candidates = [session for session in self.view.sessions if session.state.role == "candidate"]
        another_is_busy = any(session.is_busy for session in candidates if session.id != session_id)
        if another_is_busy:
            return
        if self.judge_to_ask:
            self.start_judge(self.judge_to_ask)
            self.judge_to_ask = None
        elif runner.comparison.needs_weighing:
            self._check_in_background(partial(runner.weigh, self.state.cwd))
