"""A conversation with one agent: its turns, its transcript and its process."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from .. import planning
from ..agents.adapter import Agent, Plan
from ..agents.driver import Ending
from ..config import Config
from ..errors import AgentShellError
from ..events import Answered, Asked, Event, Finished, Notice, Prompt, Started, Text, Tool, Usage
from ..files import project_root
from ..policy.calls import Call, Decision
from ..policy.judge import PolicyJudge
from ..policy.rules import Rule
from ..process.supervisor import Supervisor
from ..request import Request
from ..result import Result, Workspace
from ..text import one_line, well_formed
from ..transcript import Transcript
from . import outcome
from .database import StoreError
from .handover import retell
from .record import SessionRecord, new_id
from .recorder import Recorder
from .store import Store
from .timings import Timing, add_timing

if TYPE_CHECKING:
    from ..workspace.worktrees import Worktree
    from .workplace import Workplace

_STOPPED = Ending("cancelled", "Stopped before it finished.")
_HEAD_START = 0.5  # For the dependencies of an agent that may run a command without asking. Most are copied by then.


class Session:
    """Change `request` freely: it applies from the next turn. Unless `interactive`, what would ask is refused."""

    def __init__(
        self,
        agent: Agent,
        request: Request,
        store: Store,
        config: Config,
        record: SessionRecord | None = None,
        stored: Sequence[Event] = (),
        unstored: Sequence[Event] = (),
        *,
        saved: bool = True,
    ) -> None:
        self.agent, self.request, self.store = agent, request, store
        self.record = record or SessionRecord(
            id=new_id(), agent=agent.name, cwd=request.cwd, project=project_root(request.cwd), updated=time.time()
        )
        self.transcript = Transcript.of([*stored, *unstored])
        self.interactive = False
        self.on_event: Callable[[Event], None] = lambda _: None
        self.running = False
        self._config = config
        self._workplace: Workplace | None = None
        self._lock = store.lock(self.record.id)
        self._recorder = (
            Recorder(store, self.record, list(unstored), self.warn) if saved and not request.ephemeral else None
        )
        self._supervisor: Supervisor | None = None
        self._launched: Request | None = None
        self.granted: tuple[Rule, ...] = ()  # Allow rules that hold at once, and are not stored.
        self._queued_notices: list[Notice] = []
        self._warnings: list[str] = []
        self._began = 0.0
        self._took: float | None = None
        self._in_supervisor = False
        self._first_text: float | None = None
        self._stop_asked = False

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def label(self) -> str:
        return ":".join(filter(None, [self.agent.name, self.request.model]))

    @property
    def silence(self) -> float:
        """Seconds since a running agent last said anything."""
        return self._supervisor.silence if self._supervisor and self.running else 0.0

    def claim(self) -> None:
        """Take the session's lock until `close`."""
        with contextlib.suppress(OSError):  # Then the store is unwritable too, and the recorder says so.
            self._lock.acquire()

    def check(self, prompt: str) -> Plan:
        """Raise what a turn with this prompt would be refused for."""
        planning.check_prompt(self.agent, prompt)
        workplace = self.workplace
        return planning.plan(
            self.agent, self.request, self.record.home, workplace.worktree.variables if workplace else None
        )

    @property
    def workplace(self) -> "Workplace | None":
        if self._workplace is None and self.record.worktree:
            from ..workspace import worktrees

            if worktree := worktrees.find(self.record.worktree):
                self._use(worktree, lambda _: None)
        return self._workplace

    def _use(self, worktree: "Worktree", on_note: Callable[[str], None]) -> "Workplace":
        from .workplace import Workplace

        def tell(note: str) -> None:
            on_note(note)
            self.warn(note)

        self._workplace = Workplace(self.store.folder, self._config, worktree, tell)
        return self._workplace

    def move_into(self, worktree: "Worktree", cwd: str, home: str, on_note: Callable[[str], None]) -> "Workplace":
        self.move(cwd, worktree.path, home)
        return self._use(worktree, on_note)

    async def turn(self, prompt: str) -> Result:
        """Send a prompt, and emit exactly one `Finished`, also when the task is cancelled."""
        if self.running:
            raise AgentShellError("This session is in the middle of a turn.")
        prompt = well_formed(prompt)
        try:
            plan = self.check(prompt)
            self.claim()
        except AgentShellError as error:
            return self.refuse(str(error))
        try:
            self.running, self._stop_asked = True, False
            try:
                ending = await self._run(plan, prompt)
            finally:
                await self._take_snapshot()
        except AgentShellError as error:
            ending = Ending("failed", str(error))
        except BaseException as error:
            if self._supervisor:
                self._supervisor.kill()
            cancelled = isinstance(error, asyncio.CancelledError | KeyboardInterrupt)
            self._finish(plan, _STOPPED if cancelled else Ending("failed", f"agentshell failed: {error!r}"))
            raise
        result = self._finish(plan, ending)
        if self._recorder:
            await self._recorder.flush()
        return result

    async def _take_snapshot(self) -> None:
        """Before `Finished`, so that whoever sees that event finds the turn's work."""
        self._took = self._took or self._agent_time()
        if self._workplace:
            try:
                await self._workplace.end_turn(self.agent.name, ephemeral=self.request.ephemeral)
            except AgentShellError as error:
                raise AgentShellError(f"This turn's work could not be recorded. {error}") from None

    def _agent_time(self) -> float:
        """Seconds so far, without its waits for the user, for its dependencies and for its turn at the check."""
        return (
            time.monotonic()
            - self._began
            - (self._supervisor.waited if self._in_supervisor and self._supervisor else 0)
        )

    def refuse(self, reason: str) -> Result:
        """End a turn that never started. It is shown, but not stored."""
        result = replace(self._blank_result(), reason=reason)
        self.transcript.apply(Finished(result))
        self.on_event(Finished(result))
        return result

    def answer(self, answer: Answered) -> None:
        if self._supervisor:
            self._supervisor.answer(answer)

    def stop(self) -> None:
        self._stop_asked = True
        if self._supervisor and self.running:
            self._supervisor.stop(_STOPPED)

    def warn(self, text: str) -> None:
        """Say something in this turn, or else at the start of the next."""
        if self.running:
            self._emit(Notice(text))
        else:
            self._queued_notices.append(Notice(text))

    def forget_cli_session(self) -> None:
        """Go on from our transcript, in a new session of the CLI."""
        self.request = replace(self.request, resume=None, fork=False)
        if self._supervisor:
            self._supervisor.kill()

    def move(self, cwd: str, worktree: str | None = None, home: str | None = None) -> None:
        """The CLIs tie a session to its directory, so the conversation moves by its transcript."""
        self.forget_cli_session()
        self.request, self._workplace = replace(self.request, cwd=cwd, check=None), None
        record = self.record
        record.cwd, record.worktree, record.home, record.project = cwd, worktree, home, project_root(home or cwd)

    async def rest(self) -> None:
        """End the process, but keep the lock."""
        supervisor, self._supervisor = self._supervisor, None
        if supervisor:
            await supervisor.close()

    async def close(self) -> None:
        try:
            await self.rest()
        finally:
            self._lock.release()

    async def _run(self, plan: Plan, prompt: str) -> Ending:
        record, old = self.record, self._supervisor
        launch = replace(plan.request, resume=None, fork=False, timeout=None, idle_timeout=None)
        reusable = old is not None and old.usable and launch == self._launched
        seed = "" if reusable or self.request.resume else retell(self.transcript)
        record.title = record.title or one_line(prompt, 80)
        record.created, record.status, record.source = record.created or time.time(), "running", None
        self._began, self._first_text, self._warnings = time.monotonic(), None, []
        self._took, self._in_supervisor = None, False
        self.transcript.usage = Usage(model=self.transcript.usage.model if reusable else None)
        self._emit(Prompt(prompt, time.time()))
        self._save()
        notices, self._queued_notices = self._queued_notices, []
        for notice in notices + [Notice(text) for text in plan.warnings if not reusable]:
            self._emit(notice)
        if seed:
            planning.check_prompt(self.agent, seed + prompt)
            self._emit(Notice(f"{record.origin or 'Continued'}: {self.agent.name} gets the transcript so far.", "info"))
        if old and not reusable:
            await old.close()
        if workplace := self._workplace:
            workplace.start_copying()
            adapter = self.agent.adapter
            if adapter.tested_version is None or not self.request.policy.may_edit:
                await workplace.copied(_HEAD_START if adapter.prompt_via == "protocol" else None)
                self._began = time.monotonic()
        if self._stop_asked:
            return _STOPPED
        if old is None or not reusable:
            limits, check = self._config.limits, plan.request.policy.check
            old = self._supervisor = Supervisor(plan, self._judge, limits, self._emit, may_proceed=self._may_proceed)
            self._launched = launch
            prompt += planning.check_instruction(check) if check else ""
        self._in_supervisor = True
        ending = await old.turn(seed + prompt, self.request.timeout, self.request.idle_timeout)
        self._took = self._agent_time()
        if workplace and ending.status != "cancelled":
            await workplace.copied()
        await self._remark(ending, old.version)
        return ending

    def _may_proceed(self) -> bool:
        return self._workplace is None or self._workplace.may_proceed(self.request.check)

    def _judge(self, call: Call) -> Decision:
        request = self._supervisor.plan.request if self._supervisor else self.request
        policy = replace(request.policy, allow=request.policy.allow + self.granted)
        decision = PolicyJudge(policy, request.cwd, request.add_dirs)(call)
        if decision.verdict != "deny" and call.kind == "bash" and self._workplace:
            named = [rule.pattern for rule in policy.allow if rule.kind == "bash" and rule.pattern]
            if objection := self._workplace.guard.objection(call.target, call.cwd or request.cwd, named):
                return Decision("deny", f"the guard on shared git state ({objection})")
        if decision.verdict == "ask" and not self.interactive:
            return Decision("deny", f"{decision.rule}, with nobody here to ask")
        return decision

    def _emit(self, event: Event) -> None:
        self.transcript.apply(event)
        if type(event) is Text:
            if self._first_text is None:
                self._first_text = self._agent_time()
        elif self._workplace and isinstance(event, Tool):
            self._workplace.notice(event)
        elif isinstance(event, Notice) and event.level != "info":
            self._warnings.append(event.text)
        elif isinstance(event, Asked) and not self.interactive:
            self._warnings.append(f"Nobody was here to answer the agent's {event.kind}: {one_line(event.title)}")
            asyncio.get_running_loop().call_soon(self.answer, Answered(event.id, False, "Nobody is here to answer."))
        elif isinstance(event, Started):
            self.record.session_id = event.session_id
            if not self.request.ephemeral:
                self.request = replace(self.request, resume=event.session_id, fork=False)
            self.record.request = replace(self.request, env={}, trace=None)
        elif isinstance(event, Asked) and self._workplace:
            self._workplace.notice(event)
        if self._recorder:
            self._recorder.add(event)
        self.on_event(event)

    def _save(self) -> None:
        record, transcript = self.record, self.transcript
        record.updated, record.turns, record.cost = time.time(), transcript.turns, transcript.total("cost")
        record.model = transcript.usage.model or self.request.model or record.model
        record.request = replace(self.request, env={}, trace=None)  # An environment can hold secrets.
        if self._recorder:
            self._recorder.flush()

    async def _remark(self, ending: Ending, version: str) -> None:
        """Note what the turn has shown about the CLI."""
        usage, name = self.transcript.usage, self.agent.name
        if outcome.is_other_model(self.request.model, usage.model):
            self.warn(f"{self.request.model} was requested, but {usage.model} answered.")
        if self._recorder:
            await self._recorder.flush()  # If the store fails, the notice belongs in this turn.
        took = self._took
        timing = Timing(time.time(), ending.status == "succeeded", self._first_text, took, usage.rate_limits)
        with contextlib.suppress(StoreError):
            if ending.status != "cancelled":
                await asyncio.to_thread(add_timing, self.store, name, timing)
            untested = outcome.version_note(self.agent, version or None)
            if untested is None:
                return
            if await asyncio.to_thread(self.store.first_mention, f"{name} {version}"):
                self.warn(untested)

    def _blank_result(self) -> Result:
        return Result(
            id=self.id,
            agent=self.agent.name,
            session_id=self.record.session_id,
            status="failed",
            model_requested=self.request.model,
            workspace=Workspace(self.request.cwd, self.record.worktree),
        )

    def _finish(self, plan: Plan, ending: Ending) -> Result:
        usage, tools = self.transcript.usage, outcome.tool_summaries(self.transcript)
        if ending.status == "succeeded" and self.request.schema is not None and ending.structured_output is None:
            ending = Ending("failed", "The agent gave no value for the schema.")
        refusals = [
            f"Refused {t.kind} ({one_line(t.title)}) by {t.rule}" for t in tools if t.status == "denied" and t.rule
        ]
        unread = self._supervisor.unread if self._supervisor and ending.status != "succeeded" else []
        result = replace(
            self._blank_result(),
            status=ending.status,
            reason=outcome.explain(self.agent, ending),
            response=self.transcript.response(),
            structured_output=ending.structured_output,
            model_observed=usage.model,
            helper_models=[model for model in usage.helper_models if model != usage.model],
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
            duration=round(self._took or self._agent_time(), 3),
            time_to_first_text=self._first_text and round(self._first_text, 3),
            tools=tools,
            enforcement=plan.enforcement,
            warnings=self._warnings + refusals,
            unread_lines=unread,
            session_lost=ending.session_lost,
        )
        self.running, self.record.status = False, result.status
        try:
            self._emit(Finished(result))
        finally:
            self._save()
        return result
