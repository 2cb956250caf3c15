"""This module tracks which changes to files are a turn's own work, so that they can be shown and taken back.

The files are read at the start of the turn, and before and after each of its calls that may write.
"""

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
from ...policy import shell
from ...policy.reading import programs
from ...system.threads import Wakeup, in_thread

if TYPE_CHECKING:  # These are loaded in a thread, while the model is first called.
    from ...workspace.turns.attribution import TurnWatch
    from ...workspace.turns.turn_records import WritingCall

_REPORTING_DELAY = 0.5  # An agent that does not ask may tell us of a command this long after it has begun.
_MENTIONS_GIT = re.compile(r"\b(git|gh|glab|jj)\b")
_log = logging.getLogger(__name__)


class ChangeTracker:
    """A tracker builds one turn's record of changes. The agent's calls must wait while it `is_busy`.

    It takes its steps one after another, in `group`. It reads the files at once, while the model is first called, but
    stores nothing until a call may write.

    `begin` reads the files as they are when the turn starts. `store_prompt` puts the turn's prompt on disk, since the
    record is found by the id in that.
    """

    def __init__(
        self, begin: "Callable[[], TurnWatch]", store_prompt: Callable[[], Awaitable[None]], cwd: str, group: TaskGroup
    ) -> None:
        self._problem: str | None = None  # After a failure, this says why. No more is recorded then.
        self._begin = begin
        self._store_prompt = store_prompt
        self._cwd = cwd
        self._watch: TurnWatch | None = None
        self._is_needed = False  # This is true once a call that may write has come.
        self._trees: TurnTrees | None = None
        self._is_over = False
        self._steps: list[Callable[[], Awaitable[None]]] = [partial(in_thread, self._read_the_start)]
        self._changed = Wakeup()
        self._announced_at: dict[str, float] = {}  # This is when we first heard of each call that has not ended.
        self._asked: set[str] = set()  # The agent has asked us before it ran these calls.
        group.start_soon(self._take_steps)

    @property
    def is_busy(self) -> bool:
        return self._is_needed and bool(self._steps) and not self._is_over

    async def before_writing(self) -> None:
        """Return once the files as they were before the turn are stored."""
        self._mark_as_needed()
        await self._wait_until_steps_are_taken()

    def note(self, news: CallNews) -> None:
        """Follow one of the agent's calls."""
        call_id, call, stage = news
        if call.kind in NEVER_WRITING:
            return
        if stage == "announced":
            self._announced_at.setdefault(call_id, time.time())
        elif stage == "asked":
            self._asked.add(call_id)
        elif stage == "allowed":
            self._add_watch_step(partial(self._call_begins, call_id, call))
        else:
            self._note_end(news)

    async def finish(self) -> TurnTrees | None:
        """Finish the record and return the turn's own changes, or None if nothing could write or a step has failed."""
        if self._is_needed:
            self._add_watch_step(self._finish_record)
            await self._wait_until_steps_are_taken()
        self._is_over = True
        self._changed.notify()
        return self._trees

    def notices(self) -> list[Notice]:
        """Return what the user should know about the finished record."""
        if not self._is_needed:
            return []
        if self._problem or self._watch is None:
            warning = "This turn's changes were not recorded, so they cannot be shown or undone."
            return [Notice(f"{warning} {self._problem}")]
        record = self._watch.record
        notices = [Notice(note) for note in record.notes]
        doubtful = {change.path for change in record.changes if change.owner == "doubtful"}
        not_shown = sorted(doubtful - {change.path for change in record.shown_changes})
        if not_shown:
            notices.append(Notice(f"Changed meanwhile, and not counted as its work: {some(not_shown)}.", "info"))
        return notices

    def _note_end(self, news: CallNews) -> None:
        """Have the files read after a call has ended, if it may have written."""
        call_id, call, stage = news
        ended = time.time()
        announced = self._announced_at.pop(call_id, None)
        if call_id in self._asked:
            if self._is_needed:
                self._add_watch_step(lambda watch: watch.call_ended(call_id, ended))
            return
        may_have_written = stage == "completed" or (stage == "failed" and call.kind != "edit")
        if announced is not None and may_have_written and self._is_needed:
            self._add_watch_step(partial(self._call_ran_unasked, call_id, call, announced - _REPORTING_DELAY))

    # Taking the steps.

    async def _wait_until_steps_are_taken(self) -> None:
        await self._changed.until(lambda: self._is_over or not self._steps)

    def _mark_as_needed(self) -> None:
        """Have the prompt and the first reading stored, now that the turn may write."""
        if not self._is_needed:
            self._is_needed = True
            self._steps.append(self._store_prompt)
            self._add_watch_step(lambda watch: watch.store())

    def _add_watch_step(self, step: "Callable[[TurnWatch], None]") -> None:
        """Add a step that acts on the turn's watch, in a thread. It is skipped if an earlier step has failed."""

        def unless_given_up() -> None:
            if self._watch and not self._problem:
                step(self._watch)

        self._mark_as_needed()
        self._steps.append(partial(in_thread, unless_given_up))
        self._changed.notify()

    async def _take_steps(self) -> None:
        """Take each step as it comes, until the turn is over."""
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
            self._problem = str(error)
        except Exception as error:
            _log.exception("Recording a turn failed in agentshell itself")
            self._problem = f"agentshell failed: {error!r}"
        self._steps.pop(0)
        self._changed.notify()

    async def _wait_for_a_step(self) -> None:
        """Sleep until there may be a step. While a call runs, also wake now and then to show that the turn lives."""
        if self._watch is None or not self._watch.record.running:
            await self._changed.wait()
            return
        from ...workspace.turns.attribution import HEARTBEAT_SECONDS  # It is kept out of the start-up.

        self._watch.heartbeat()
        await self._changed.wait(HEARTBEAT_SECONDS)

    # The steps that run in a thread.

    def _read_the_start(self) -> None:
        self._watch = self._begin()

    def _finish_record(self, watch: "TurnWatch") -> None:
        from ...workspace.turns import own_work  # It is kept out of the start-up.

        watch.finish()
        self._trees = own_work.of_turns([watch.record])

    def _call_begins(self, call_id: str, call: Call, watch: "TurnWatch") -> None:
        if not only_reads(call):
            watch.call_begins(call_id, self._as_writing_call(call, watch.record.root))

    def _call_ran_unasked(self, call_id: str, call: Call, began: float, watch: "TurnWatch") -> None:
        if only_reads(call):
            return
        described = self._as_writing_call(call, watch.record.root)
        if described.paths is None:
            described.began = began
        watch.call_ran_unasked(call_id, described)

    def _as_writing_call(self, call: Call, root: str) -> "WritingCall":
        """Return what the record holds of a call: the paths that an edit names, or whether a command runs git."""
        from ...workspace.turns.turn_records import WritingCall  # It is kept out of the start-up.

        if call.kind != "edit" or not call.paths:
            return WritingCall(runs_git=bool(_MENTIONS_GIT.search(call.target)))
        paths = set()
        for given in call.paths:
            if "\0" in given:
                continue  # No file has such a name.
            # An edit of a symbolic link may change either the link or its target.
            absolute = os.path.join(call.cwd or self._cwd, expand_user(well_formed(given)))
            folder, name = os.path.split(absolute)
            link_itself = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            for full in (link_itself, os.path.realpath(link_itself)):
                paths.add(_path_in(root, full))
        return WritingCall(paths=sorted(filter(None, paths)))


def _path_in(root: str, full: str) -> str | None:
    """Return a path as seen from the root, however the two spell that folder, or None if it is outside."""
    for folder in Path(full).parents:
        with contextlib.suppress(OSError):
            if folder.samefile(root):
                return os.path.relpath(full, folder)
    return None


def only_reads(call: Call) -> bool:
    """Say whether this is a command that surely writes nothing, so that what changes while it runs is not its work."""

    if call.kind != "bash":
        return False
    script = shell.parse(call.target)
    if not script.understood or not script.commands or script.writes:
        return False
    for command in script.commands:
        is_sleep = bool(command.words) and command.words[0].text == "sleep"
        if not (is_sleep or programs.is_read_only(command)):
            return False
    return True
