"""Records the files around a turn and around each of its calls, so that its own changes can be shown and taken back."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from anyio.abc import TaskGroup

from ...model.caller import expand_user
from ...model.calls import NEVER_WRITING, Call, CallNews
from ...model.errors import AgentShellError
from ...model.events import Notice
from ...model.result import TurnTrees
from ...model.text import some, well_formed
from ...system.threads import Wakeup, in_thread

if TYPE_CHECKING:  # They are loaded in a thread, behind the model's first call.
    from ...workspace.turns.attribution import TurnWatch
    from ...workspace.turns.turn_records import WritingCall

_REPORTING_DELAY = 0.5  # An agent that does not ask may tell us of a command this long after it has begun.
_MENTIONS_GIT = re.compile(r"\b(git|gh|glab|jj)\b")
_log = logging.getLogger(__name__)


class ChangeTracker:
    """Does its work in `group`, one step after another. The agent's calls must wait while it `is_busy`.

    `begin` reads the files as they are when the turn starts. `store_prompt` puts the turn's prompt on disk, since the
    record is found by the id in it.
    """

    def __init__(
        self, begin: "Callable[[], TurnWatch]", store_prompt: Callable[[], Awaitable[None]], cwd: str, group: TaskGroup
    ) -> None:
        self.problem: str | None = None
        self._begin = begin
        self._store_prompt = store_prompt
        self._cwd = cwd
        self._watch: TurnWatch | None = None
        self.was_needed = False  # Something that may write has waited for it.
        self._trees: TurnTrees | None = None
        self._is_over = False
        self._steps: list[Callable[[], Awaitable[None]]] = [partial(in_thread, self._read_the_start)]
        self._changed = Wakeup()
        self._announced: dict[str, float] = {}  # When we first heard of each call that has not ended.
        self._asked: set[str] = set()
        group.start_soon(self._work)

    @property
    def is_busy(self) -> bool:
        return self.was_needed and bool(self._steps) and not self._is_over

    async def before_writing(self) -> None:
        """Return once the files as they were before the turn are stored."""
        self._need()
        await self._steps_taken()

    def note(self, news: CallNews) -> None:
        """Follow one of the agent's calls."""
        call_id, call, stage = news
        if call.kind in NEVER_WRITING:
            return
        if stage == "announced":
            self._announced.setdefault(call_id, time.time())
        elif stage == "asked":
            self._asked.add(call_id)
        elif stage == "allowed":
            self._add_look(partial(self._call_begins, call_id, call))
        else:
            self._note_end(news)

    async def finish(self) -> TurnTrees | None:
        """Finish the turn's record, and return its own changes. None if nothing in it could write, or on a failure."""
        if self.was_needed:
            self._add_look(self._finish_record)
            await self._steps_taken()
        self._is_over = True
        self._changed.notify()
        return self._trees

    def notices(self) -> list[Notice]:
        """Return what the user should know about the finished record."""
        if not self.was_needed:
            return []
        if self.problem or self._watch is None:
            return [Notice(f"This turn's changes were not recorded, so they cannot be shown or undone. {self.problem}")]
        record = self._watch.record
        notices = [Notice(note) for note in record.notes]
        doubtful = {change.path for change in record.changes if change.owner == "doubtful"}
        not_shown = sorted(doubtful - {change.path for change in record.shown_changes})
        if not_shown:
            notices.append(Notice(f"Changed meanwhile, and not counted as its work: {some(not_shown)}.", "info"))
        return notices

    def _note_end(self, news: CallNews) -> None:
        call_id, call, stage = news
        ended = time.time()
        announced = self._announced.pop(call_id, None)
        if call_id in self._asked:
            if self.was_needed:
                self._add_look(lambda watch: watch.call_ended(call_id, ended))
            return
        may_have_written = stage == "completed" or (stage == "failed" and call.kind != "edit")
        if announced is not None and may_have_written and self.was_needed:
            self._add_look(partial(self._call_ran_unasked, call_id, call, announced - _REPORTING_DELAY))

    # Its steps.

    async def _steps_taken(self) -> None:
        await self._changed.until(lambda: self._is_over or not self._steps)

    def _need(self) -> None:
        if not self.was_needed:
            self.was_needed = True
            self._steps.append(self._store_prompt)
            self._add_look(lambda watch: watch.store())

    def _add_look(self, look: "Callable[[TurnWatch], None]") -> None:
        def unless_given_up() -> None:
            if self._watch and not self.problem:
                look(self._watch)

        self._need()
        self._steps.append(partial(in_thread, unless_given_up))
        self._changed.notify()

    async def _work(self) -> None:
        try:
            while self._steps or not self._is_over:
                if self._steps:
                    await self._take_step()
                else:
                    await self._wait_for_a_step()
        finally:
            self._is_over = True
            self._changed.notify()
            if self._watch:
                self._watch.close()

    async def _take_step(self) -> None:
        try:
            await self._steps[0]()
        except (AgentShellError, OSError) as error:
            self.problem = str(error)
        except Exception as error:
            _log.exception("Recording a turn failed in agentshell itself")
            self.problem = f"agentshell failed: {error!r}"
        self._steps.pop(0)
        self._changed.notify()

    async def _wait_for_a_step(self) -> None:
        if self._watch is None or not self._watch.record.running:
            await self._changed.wait()
            return
        from ...workspace.turns.attribution import HEARTBEAT_SECONDS

        self._watch.heartbeat()
        await self._changed.wait(HEARTBEAT_SECONDS)

    # What runs in a thread.

    def _read_the_start(self) -> None:
        self._watch = self._begin()

    def _finish_record(self, watch: "TurnWatch") -> None:
        from ...workspace.turns import own_work

        watch.finish()
        self._trees = own_work.of_turns([watch.record])

    def _call_begins(self, call_id: str, call: Call, watch: "TurnWatch") -> None:
        if not only_reads(call):
            watch.call_begins(call_id, self._described(call, watch.record.root))

    def _call_ran_unasked(self, call_id: str, call: Call, began: float, watch: "TurnWatch") -> None:
        if only_reads(call):
            return
        described = self._described(call, watch.record.root)
        if described.paths is None:
            described.began = began
        watch.call_ran_unasked(call_id, described)

    def _described(self, call: Call, root: str) -> "WritingCall":
        from ...workspace.turns.turn_records import WritingCall

        if call.kind != "edit" or not call.paths:
            return WritingCall(runs_git=bool(_MENTIONS_GIT.search(call.target)))
        paths = set()
        for given in call.paths:
            if "\0" in given:
                continue  # No file has such a name.
            folder, name = os.path.split(os.path.join(call.cwd or self._cwd, expand_user(well_formed(given))))
            link_itself = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            for full in (link_itself, os.path.realpath(link_itself)):
                paths.add(_path_in(root, full))
        return WritingCall(paths=sorted(filter(None, paths)))


def _path_in(root: str, full: str) -> str | None:
    """Return a path as seen from the root, however the two spell that folder. None if it is outside."""
    for folder in Path(full).parents:
        with contextlib.suppress(OSError):
            if folder.samefile(root):
                return os.path.relpath(full, folder)
    return None


def only_reads(call: Call) -> bool:
    """Say whether this is a command that surely writes nothing, so that what changes while it runs is not its work."""
    from ...policy import readonly, shell

    if call.kind != "bash":
        return False
    script = shell.parse(call.target)
    if not script.understood or not script.commands or script.writes:
        return False
    for command in script.commands:
        is_sleep = bool(command.words) and command.words[0].text == "sleep"
        if not (is_sleep or readonly.is_read_only(command)):
            return False
    return True
