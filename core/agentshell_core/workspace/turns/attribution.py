"""Watching a checkout during a turn, and deciding for each change whose it is.

The files are looked at just before each call that may write, while the call waits, and again when it has ended. What
changes between those two looks is the agent's: anywhere for a command, and at the named paths for an edit. What
changes at other times is doubtful, unless it is known to be the work of an apply, of another session or of git.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ...model import caller
from ...model.text import some
from ...system.file_locks import is_locked
from ...system.files import project_root
from ..git import git, head_moves, ignore_rules, object_store, trees
from ..git.head_moves import HeadMoves
from ..worktree import submodules
from . import activity, turn_records
from .activity import Others, Spell
from .file_watch import FileWatch
from .turn_records import ChangeOwner, RecordedChange, TurnRecord, WritingCall

HEARTBEAT_SECONDS = 0.1
_MISSED_HEARTBEATS = 3  # For so long after the last one, a killed turn's calls count as still running.

OUTSIDE_ITS_CALLS = "changed outside the agent's calls"
_AFTER_THE_KILL = "changed after the turn was cut short"
_AFTER_THE_CALL = "changed again just after the agent's call"
_SHARED = "another session was writing at the same time"
_BY_GIT = "came with a branch switch, pull or reset"
_COMMITTED = "committed while the agent's command ran"


class TurnWatch:
    """Fills in a turn's record, which must have its `before` tree. Its calls block, and must come one at a time."""

    def __init__(self, data: Path, record: TurnRecord) -> None:
        assert record.before is not None
        self.record = record
        self._data = data
        self._before = record.before
        entries = trees.entries(record.objects, record.before)
        for change in record.changes:
            if change.new:
                entries[change.path] = change.new
            else:
                entries.pop(change.path, None)
        self._files = FileWatch(record.root, record.objects, record.rules, entries, record.looked)
        self._running: dict[str, WritingCall] = {}
        self._spells: dict[str, Spell] = {}
        self._looked_at: dict[str, float] = {}  # For the paths that were looked at since the whole checkout was.
        self._moves = HeadMoves(set(), set())  # Likewise since then.
        self._was_killed = False
        self._changes_kept = len(record.changes)
        self._alive: int | None = None

    # A turn that is running.

    def take_stock(self) -> None:
        """Add to the `before` tree whatever is on disk and not in it, so that it cannot pass for new later."""
        record = self.record
        record.looked = time.time()
        record.head = git.resolve(record.root, "HEAD")
        found = {path: new for path, (_, new) in self._files.look().items()}
        self._before = trees.edited(record.objects, self._before, found)
        record.before = self._before
        record.private_files = self._files.private_files()
        activity.forget_old(self._data, record.root)

    def store(self) -> None:
        """Store the record, so that the turn can be undone after a kill. It must come before the first write."""
        path = _alive_path(self._data, self.record.id)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._alive = os.open(path, os.O_CREAT | os.O_WRONLY, 0o600)
        fcntl.flock(self._alive, fcntl.LOCK_EX)
        turn_records.keep_content(self.record, [])
        self._save()

    def heartbeat(self) -> None:
        """Note that the turn still runs. After a kill, the last of these tells when it ended."""
        with contextlib.suppress(OSError):
            if self._alive is not None:
                os.utime(self._alive)

    def call_begins(self, call_id: str, call: WritingCall) -> None:
        """The call is waiting for this."""
        self.record.reports_no_calls = False
        self._look(self._paths_of(call))
        self._running[call_id] = call
        self._spells[call_id] = Spell(self._data, self.record.root, self.record.id, self._paths_of(call))
        self._save()

    def call_ran_unasked(self, call_id: str, call: WritingCall) -> None:
        """The agent has told us of a call only once it had begun, and that call has now ended."""
        self.record.reports_no_calls = False
        self._running[call_id] = call
        Spell(self._data, self.record.root, self.record.id, self._paths_of(call)).end()
        self.call_ended(call_id, None)

    def call_ended(self, call_id: str, ended: float | None) -> None:
        call = self._running.get(call_id)
        if call is None:
            return
        call.ended = ended
        if call_id in self._spells:
            self._spells.pop(call_id).end()
        self._look(self._paths_of(call))
        del self._running[call_id]
        self._save()

    def finish(self) -> None:
        """Look for the last time, and store the finished record."""
        record = self.record
        self._look(None)
        if record.is_in_worktree and record.reports_no_calls and not self._was_killed:
            # The folder is the agent's own, and nothing speaks for anybody else.
            record.changes = [_as_the_agents(change) for change in record.changes]
        if self._files.left_out:
            left_out = some(sorted(self._files.left_out), 3)
            record.notes = [f"Some new files were too large or too many to record, and are not undone: {left_out}."]
        final_entries = {change.path: change.new for change in record.changes}
        record.after = trees.edited(record.objects, self._before, final_entries)
        record.private_files = {path: mode for path, mode in record.private_files.items() if path in final_entries}
        self._running.clear()
        turn_records.keep_content(record, [])
        self._save()
        _alive_path(self._data, record.id).unlink(missing_ok=True)

    def close(self) -> None:
        """Let go of all locks. A record that was not finished then looks like that of a killed turn."""
        for spell in self._spells.values():
            spell.end()
        if self._alive is not None:
            os.close(self._alive)
            self._alive = None

    # A turn that was killed.

    def finish_after_kill(self, last_heartbeat: float) -> None:
        self._was_killed = True
        ended = last_heartbeat + _MISSED_HEARTBEATS * HEARTBEAT_SECONDS
        for number, call in enumerate(self.record.running):
            self._running[str(number)] = replace(call, ended=ended)
        self.finish()

    # Looking.

    def _paths_of(self, call: WritingCall) -> list[str] | None:
        """Return the paths that an edit names, both as given and as the disk spells them now."""
        if call.paths is None:
            return None
        return sorted({*call.paths, *map(self._files.spelling_on_disk, call.paths)})

    def _look(self, within: list[str] | None) -> None:
        record = self.record
        if within == []:
            return
        began = time.time()
        found = self._files.look(within)
        if found or within is None:
            self._follow_head()
        if found:
            others = activity.of_others(self._data, record.root, record.id, record.looked)
            named = [(call, self._paths_of(call)) for call in self._running.values()]
            for path, (old, new) in sorted(found.items()):
                calls = [call for call, paths in named if paths is None or trees.is_under(path, paths)]
                owner, doubt = self._owner_of(path, calls, others)
                record.changes.append(RecordedChange(path, old, new, owner, doubt))
        if within is None:
            record.looked = began
            self._looked_at = {}
            self._moves = HeadMoves(set(), set())
        else:
            self._looked_at |= dict.fromkeys(within, began)

    def _follow_head(self) -> None:
        head = git.resolve(self.record.root, "HEAD")
        moves = head_moves.between(self.record.root, self.record.head, head)
        self._moves.brought.update(moves.brought)
        self._moves.committed.update(moves.committed)
        self.record.head = head

    def _owner_of(self, path: str, calls: list[WritingCall], others: Others) -> tuple[ChangeOwner, str]:
        """Decide whose a change is, and say why if that is in doubt. `calls` are those that could have made it."""
        since = self._looked_at.get(path, self.record.looked)
        is_named = any(call.paths is not None for call in calls)
        runs_git = any(call.runs_git for call in calls)
        was_written_by_others = others.wrote.get(path, 0.0) >= since
        was_brought_by_git = path in self._moves.brought and path not in self._looked_at
        if was_written_by_others and is_named:
            return "doubtful", _SHARED
        if was_brought_by_git and (is_named or runs_git):
            return "doubtful", _BY_GIT
        if was_written_by_others or was_brought_by_git:
            return "other", ""
        if not calls:
            return "doubtful", OUTSIDE_ITS_CALLS
        doubts = [self._doubt_by_time(path, call) for call in calls]
        if all(doubts):
            return "doubtful", doubts[0]
        if is_named:
            return "agent", ""
        if others.ran_a_command >= since:
            return "doubtful", _SHARED
        if path in self._moves.committed and not runs_git:
            return "doubtful", _COMMITTED
        return "agent", ""

    def _doubt_by_time(self, path: str, call: WritingCall) -> str:
        """Say how the file's time speaks against this call, or nothing if it does not."""
        full = os.path.join(self.record.root, path)
        if not os.path.lexists(full) and call.began is None and not self._was_killed:
            return ""  # Only its folder has a time, which any neighbour changes too.
        while not os.path.lexists(full):
            full = os.path.dirname(full)
        changed = os.lstat(full).st_ctime
        if changed > time.time():
            return ""  # The disk has a clock of its own.
        if call.began is not None and changed < call.began:
            return OUTSIDE_ITS_CALLS
        if call.ended is not None and changed > call.ended:
            if self._was_killed:
                return _AFTER_THE_KILL
            return _AFTER_THE_CALL
        return ""

    def _save(self) -> None:
        record = self.record
        record.running = list(self._running.values())
        record.rules = self._files.rules
        if record.after:
            record.rules = {}  # Only an unfinished record needs them.
        if len(record.changes) > self._changes_kept:
            turn_records.keep_content(record, record.changes[self._changes_kept :])
            self._changes_kept = len(record.changes)
        turn_records.save(self._data, record)
        self.heartbeat()


def new_record(data: Path, record_id: str, cwd: str) -> TurnRecord:
    """Return the empty record of a turn that works in `cwd`."""
    root = project_root(cwd)
    return TurnRecord(id=record_id, root=root, objects=object_store.of_checkout(data, root), looked=time.time())


def begin(data: Path, record: TurnRecord, read_tree: Callable[[], str], left_out: Sequence[str] = ()) -> TurnWatch:
    """Read the ignore rules and the files at the start of a turn. Nothing is stored until `TurnWatch.store`.

    The paths in `left_out` count as ignored.
    """
    root = record.root
    if not record.is_in_worktree:
        turn_records.note_project(record)
    record.rules[""] = ignore_rules.read(root) + "".join(map(ignore_rules.rule_for, left_out))
    for submodule in submodules.checked_out(root):
        record.rules[f"{submodule}/"] = ignore_rules.read(os.path.join(root, submodule))
    record.before = read_tree()
    watch = TurnWatch(data, record)
    watch.take_stock()
    return watch


def finished_record(data: Path, record_id: str) -> TurnRecord | None:
    """Return a turn's record, and finish it first if the turn was killed. None if it has none, or is still running."""
    record = turn_records.find(data, record_id)
    if record is None or record.after is not None:
        return record
    alive = _alive_path(data, record_id)
    if is_locked(alive):
        return None
    if record.project:
        turn_records.follow_project(record, caller.absolute("."))
    if not os.path.isdir(record.root):
        return None
    try:
        last_heartbeat = alive.stat().st_mtime
    except OSError:
        last_heartbeat = record.looked
    TurnWatch(data, record).finish_after_kill(last_heartbeat)
    return record


def _alive_path(data: Path, record_id: str) -> Path:
    return turn_records.path_of(data, record_id).with_suffix(".alive")


def _as_the_agents(change: RecordedChange) -> RecordedChange:
    if change.doubt == OUTSIDE_ITS_CALLS:
        return replace(change, owner="agent", doubt="")
    return change
