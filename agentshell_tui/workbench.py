"""The open panes and the comparison between them, without any widget."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from agentshell_core.compare.comparison import Comparison
from agentshell_core.compare.round import Round
from agentshell_core.compare.storage import abridged, record_pick
from agentshell_core.errors import AgentShellError
from agentshell_core.events import Answered, Asked, Event, Finished
from agentshell_core.files import is_repository, project_root
from agentshell_core.options import Options, policy_with
from agentshell_core.policy.rules import Policy, Rule
from agentshell_core.policy.saved import named_policy, save_policy, saved_policies
from agentshell_core.process.command import StickyShell
from agentshell_core.sessions.opening import open_session
from agentshell_core.sessions.session import Session

from .seat import Phase, Seat
from .startup import Startup

DEFAULT_POLICY = "default"
_MILESTONES = (Asked, Answered, Finished)


class Observer(Protocol):
    def bench_changed(self) -> None: ...
    def seat_asks(self, seat: Seat) -> None: ...
    def seat_rests(self, seat: Seat, unsent: list[str]) -> None: ...
    def crashed(self, error: BaseException) -> None: ...


class Workbench:
    def __init__(self, startup: Startup, observer: Observer) -> None:
        self.catalog, self.cwd, self._observer = startup.catalog, startup.cwd, observer
        self._demo = startup.demo
        self._options: Options = startup.options | {"resume": None, "fork": None, "from_transcript": None}
        saved = not startup.demo and DEFAULT_POLICY in saved_policies()
        self.policy_name = (
            self._options.get("policy") or self.catalog.config.policy or (DEFAULT_POLICY if saved else None)
        )
        self.policy = policy_with(Policy("ask"), self._options | {"policy": self.policy_name})
        self.in_git = is_repository(Path(project_root(self.cwd)))
        self.isolation = not startup.shared
        self.seats: list[Seat] = []
        self.attachments: list[tuple[str, str]] = []
        self.shell = StickyShell()
        self.blind = False
        self.round = self._new_round(None)
        self._chores: set[asyncio.Task[None]] = set()
        self._leaving: list[Seat] = []

    def _new_round(self, comparison: Comparison | None, *, first: bool = True) -> Round:
        base = self._options.get("base") if first else None
        return Round(self.catalog.store, self.catalog.config, self.cwd, base, comparison)

    @property
    def targets(self) -> list[Seat]:
        return [seat for seat in self.seats if seat.targeted]

    @property
    def busy(self) -> bool:
        return any(seat.busy for seat in self.seats)

    def seat_of(self, session: str) -> Seat | None:
        return next((seat for seat in self.seats if seat.session.id == session), None)

    def variables_in(self, cwd: str) -> Callable[[Mapping[str, str]], dict[str, str]]:
        """What must change in an environment for it to point into the worktree at `cwd`, if that is one."""
        places = (seat.session.workplace for seat in self.seats if seat.session.request.cwd == cwd)
        return next((place.worktree.variables for place in places if place), lambda _: {})

    def changed(self) -> None:
        self._observer.bench_changed()

    # Panes.

    def new_session(self, spec: str, cwd: str | None = None) -> Session:
        session = open_session(self.catalog, spec, cwd or self.cwd, self._options, "ask")
        session.request = replace(session.request, policy=self.policy)
        return session

    def add(self, session: Session, at: int | None = None) -> Seat:
        seat = Seat(session)
        seat.targeted = all(each.targeted for each in self.seats)
        session.on_event = lambda event: self._on_event(seat, event)
        self.seats.insert(len(self.seats) if at is None else at, seat)
        self._name_seats()
        return seat

    def remove(self, seat: Seat) -> None:
        """The pane goes at once, and its agent is ended in the background."""
        self.seats.remove(seat)
        if not self.targets:
            for each in self.seats:
                each.targeted = True
        self._leaving.append(seat)
        self._chore(asyncio.create_task(self._end(seat)))
        self.changed()

    def restart(self, seat: Seat) -> Seat:
        old, at = seat.session, self.seats.index(seat)
        session = self.new_session(old.label)
        session.request = replace(session.request, effort=old.request.effort, policy=old.request.policy)
        new = self.add(session, at)
        new.targeted = seat.targeted
        self.remove(seat)
        return new

    def restore(self, sessions: Sequence[Session], comparison: Comparison | None) -> None:
        """Put sessions that ran together in place of the open panes."""
        for seat in list(self.seats):
            self.remove(seat)
        self.round = self._new_round(comparison)
        self.round.comparison.id = sessions[0].record.comparison or self.round.comparison.id
        self.policy = sessions[0].request.policy
        for session in sessions:
            self.add(session)

    async def _end(self, seat: Seat) -> None:
        if task := seat.task:
            task.cancel()
            await asyncio.wait([task])
        await seat.session.close()
        self._leaving.remove(seat)

    async def settled(self) -> None:
        """Wait until the panes that were closed have let go of their sessions."""
        while self._leaving:
            await asyncio.wait(self._chores, return_when=asyncio.FIRST_COMPLETED)

    async def close(self) -> None:
        for chore in self._chores:
            if chore.get_name() == "base":
                chore.cancel()
        for seat in list(self.seats):
            self.remove(seat)
        await asyncio.gather(*self._chores, return_exceptions=True)

    def _chore(self, task: "asyncio.Task[None]") -> None:
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        task.add_done_callback(self._report_crash)

    def _report_crash(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()):
            self._observer.crashed(error)

    # Rules.

    def set_policy(self, policy: Policy) -> None:
        removed, self.policy = set(self.policy.allow) - set(policy.allow), policy
        for seat in self.seats:
            seat.session.granted = tuple(rule for rule in seat.session.granted if rule not in removed)
            own = policy if seat.competes else replace(policy, access="inspect", allow=())
            seat.session.request = replace(
                seat.session.request, policy=own, best_effort=bool(self._options.get("best_effort"))
            )
            seat.rate_rules()
        self.changed()

    def always_allow(self, rules: tuple[Rule, ...]) -> str:
        """Save allow rules into the policy that is in use, and return its name."""
        name = self.policy_name or DEFAULT_POLICY
        if not self._demo:
            stored = named_policy(name) if self.policy_name else saved_policies().get(name, Policy("ask"))
            save_policy(name, replace(stored, allow=tuple(dict.fromkeys(stored.allow + rules))))
        self.policy = replace(self.policy, allow=tuple(dict.fromkeys(self.policy.allow + rules)))
        for seat in self.seats:
            seat.session.granted += rules if seat.competes else ()
        return name

    # Turns.

    def _editors(self) -> list[Seat]:
        return [seat for seat in self.seats if seat.session.request.policy.may_edit]

    def will_isolate(self, seat: Seat) -> bool:
        editors = self._editors()
        wanted = self._options.get("worktree") or (seat in editors and len(editors) > 1)
        return bool(seat.fresh and self.isolation and self.in_git and wanted)

    def would_share(self, seats: Sequence[Seat]) -> bool:
        """Sending to these would let two agents edit one directory, though the user has not turned isolation off."""
        staying = [
            each for each in self._editors() if (each in seats or not each.fresh) and not self.will_isolate(each)
        ]
        places = [each.session.request.cwd for each in staying]
        return self.isolation and any(places.count(each.session.request.cwd) > 1 for each in staying if each in seats)

    def send(self, prompt: str, seats: Sequence[Seat]) -> None:
        for seat in seats:
            seat.queue.append(prompt)
            if seat.task is None:
                self._start(seat, asyncio.create_task(self._work(seat)))
        self.changed()

    def stop(self, seats: Sequence[Seat]) -> list[str]:
        """Returns the prompts that were waiting."""
        unsent = [prompt for seat in seats for prompt in seat.queue]
        for seat in seats:
            seat.queue.clear()
            if seat.phase == "running":
                seat.session.stop()
            elif seat.task:
                seat.task.cancel()
        self.changed()
        return list(dict.fromkeys(unsent))

    def recheck(self, check: str | None) -> None:
        self.round.set_check(check)
        for seat in self.seats:
            if not seat.busy and seat.session.id in self.round.comparison.candidates:
                self._start(seat, asyncio.create_task(self._work(seat, recheck=True)))

    def _start(self, seat: Seat, task: "asyncio.Task[None]") -> None:
        def rest(_: object) -> None:
            seat.task, seat.phase = None, "idle"
            unsent, seat.queue = seat.queue, []
            if seat in self.seats:
                self._observer.seat_rests(seat, unsent)

        seat.task = task
        task.add_done_callback(rest)
        task.add_done_callback(self._report_crash)

    def _enter(self, seat: Seat, phase: Phase) -> None:
        seat.phase, seat.since = phase, time.monotonic()
        self.changed()

    async def _work(self, seat: Seat, *, recheck: bool = False) -> None:
        session = seat.session
        if recheck:
            await self._score(seat, even_if_failed=True)
        while seat.queue:
            prompt = seat.queue[0]
            session.record.position = self.seats.index(seat)
            if seat.competes:
                self.round.enter(session, prompt)
            try:
                session.check(prompt)
                if self.will_isolate(seat):
                    self._enter(seat, "preparing")
                    worktree = await self.round.isolate(session, await self.round.start(afresh=True))
                    self._chore(asyncio.create_task(self.round.check_base(worktree, session.request.cwd), name="base"))
                    seat.rate_rules()
            except AgentShellError as error:
                result = session.refuse(str(error))
                seat.queue[:1] = [] if len(self.targets) > 1 else seat.queue[:1]  # The others have it already.
            else:
                if not seat.queue:  # Withdrawn meanwhile.
                    return
                seat.fresh = False
                self._enter(seat, "running")
                result = await session.turn(seat.queue.pop(0))
                seat.retry = prompt if result.session_lost else None
            if seat.competes:
                await self._score(seat)
            if result.status != "succeeded":
                return  # What is queued was written for an answer that did not come.

    async def _score(self, seat: Seat, *, even_if_failed: bool = False) -> None:
        round_ = self.round
        if seat.session.record.worktree:
            self._enter(seat, "checking")
        candidate = await round_.score(seat.session, even_if_failed=even_if_failed)
        round_.comparison.candidates[seat.session.id] = abridged(candidate)  # The pane holds the whole answer.

    def _on_event(self, seat: Seat, event: Event) -> None:
        seat.on_output()
        if isinstance(event, _MILESTONES):
            self.changed()
            if isinstance(event, Asked):
                self._observer.seat_asks(seat)

    # Choosing.

    def set_blind(self, blind: bool) -> None:
        self.blind = blind
        if blind:
            random.shuffle(self.seats)
        self._name_seats()

    def _name_seats(self) -> None:
        for number, seat in enumerate(self.seats):
            seat.alias = f"Agent {chr(ord('A') + number % 26)}" if self.blind else None
        self.changed()

    def pick(self, session: str) -> None:
        self.set_blind(False)
        record_pick(self.catalog.store, self.round.comparison, session)

    def next_round(self, winner: Seat | None) -> None:
        """Start again from the user's tree: the winner alone in it, or else every pane in a new worktree."""
        previous, self.round = self.round.comparison, self._new_round(None, first=False)
        self.round.comparison.cwd, self.round.comparison.check = previous.cwd, previous.check
        for seat in list(self.seats):
            if winner not in (None, seat) or not seat.competes:
                self.remove(seat)
            else:
                seat.session.move(seat.session.record.home or seat.session.request.cwd)
                seat.fresh = winner is None
        self.changed()
