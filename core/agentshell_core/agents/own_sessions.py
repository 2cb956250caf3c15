"""Reads the sessions that a CLI has stored itself. agentshell never writes to them.

The CLIs can list their sessions too, but each would have to be started, which takes seconds and writes to its home.
"""

import contextlib
import glob
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from ..model.events import Prompt, Text, Tool
from ..model.json_values import Json, obj, parse, seconds_at
from .session_items import SessionFacts, SessionItem, UserCommand

HEAD_BYTES = 2 * 2**20
COMPRESSED = ".zst"
_TAIL_BYTES = 64 * 1024
_LAST_LINES_BYTES = 8 * 1024
_MAX_OBJECTS_TO_TRY = 100
_START_OF_OBJECT = re.compile(r'\{"')
_TIMESTAMP = re.compile(rb'"(?:timestamp|lastUpdated)": ?"(\d{4}-[\d:.TZ+-]{10,40})"')

LineTest = Callable[[bytes], bool]  # Says of a stored line whether it is worth parsing.


class FoundSession(NamedTuple):
    """A session that has been found but not read. `key` picks it out of a database."""

    updated: float  # The session has not changed since. Copying its file makes this later than its last use.
    path: str
    key: str = ""
    name: str = ""  # This is set if the CLI keeps names apart from the sessions.
    cwd: str = ""  # Likewise for the project's folder.


class OwnSessions(Hashable, Protocol):
    """A reader of one CLI's session store."""

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        """Yield the stored sessions. Given a session id as `naming`, it may skip those that cannot match."""

    def items(
        self, entry: FoundSession, *, head_only: bool = False, wanted: LineTest | None = None
    ) -> Iterator[SessionItem]:
        """Yield a session's content. With `head_only`, its start is enough.

        `wanted` speeds up a search. With it, the reader may skip the lines that fail it, and may include turns that
        were rewound.
        """

    def name(self, entry: FoundSession) -> str:
        """Return the name that the session was given in the CLI, which its first items may not show."""

    def last_used(self, entry: FoundSession) -> float:
        """Return when the session was last used, by its own content. That is never later than `entry.updated`."""


def _lines_up_to(readline: Callable[[int], bytes], end: int | None) -> Iterator[bytes]:
    position = 0
    while True:
        line = readline(-1 if end is None else end - position)
        if not line:
            return
        position += len(line)
        yield line


def _stored_lines(path: str, end: int | None) -> Iterator[bytes]:
    """Yield the lines in a file's first `end` bytes. Those of a compressed file count once they are unpacked."""
    if not path.endswith(COMPRESSED):
        with open(path, "rb") as file:
            yield from _lines_up_to(file.readline, end)
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    with contextlib.suppress(EOFError, zstd.ZstdError), zstd.ZstdFile(path) as packed:
        yield from _lines_up_to(packed.readline, end)


def json_lines(path: str, end: int | None = None, wanted: LineTest | None = None) -> Iterator[Json]:
    """Yield the parsed lines before a byte offset that are `wanted`, as far as the file can be read."""
    with contextlib.suppress(OSError):
        for line in _stored_lines(path, end):
            if wanted is None or wanted(line):
                yield parse(line) or _record_after_damage(line)


def _record_after_damage(line: bytes) -> Json:
    """Return the record that ends a damaged line, or an empty one.

    A crash leaves half a record or a run of zeros, and the CLI writes its next record straight after that.
    """
    if not line.endswith(b"\n"):
        return {}  # It is only cut off, perhaps just after an object that is part of its record.
    text = line.decode(errors="replace").rstrip()
    decoder = json.JSONDecoder()
    for start in islice(_START_OF_OBJECT.finditer(text), _MAX_OBJECTS_TO_TRY):
        with contextlib.suppress(ValueError, RecursionError):
            record, end = decoder.raw_decode(text, start.start())
            if end == len(text):
                return obj(record)
    return {}


def _tail(path: str, size: int) -> bytes:
    """Return a file's last bytes. A compressed file gives none, since all of it would have to be unpacked."""
    if path.endswith(COMPRESSED):
        return b""
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size)
    except OSError:
        return b""


class TreeLink(NamedTuple):
    """A line's place in a session that is stored as a tree."""

    id: str
    parent: str | None


def _opens_turn(item: SessionItem) -> bool:
    return isinstance(item, Prompt | UserCommand)


def _without_repeats(
    lines: Iterable[tuple[TreeLink | None, list[SessionItem]]],
) -> Iterator[tuple[TreeLink | None, list[SessionItem]]]:
    """Yield each line of a tree once. Around a compaction, a CLI may write old lines again under their old ids.

    The next new line then names the last of those copies as its parent, although nothing was rewound.
    """
    items_of_line: dict[str, list[SessionItem]] = {}
    last_new_id = None
    last_copy_id = None
    for link, items in lines:
        if link is None:
            yield None, items
        elif link.id in items_of_line:
            known = items_of_line[link.id]
            if link.id == last_new_id:  # One message may be written in several pieces.
                added = [item for item in items if item not in known and not _opens_turn(item)]
                known += added
                yield TreeLink("", link.id), added
            last_copy_id = link.id
        else:
            if last_copy_id and link.parent == last_copy_id:
                link = TreeLink(link.id, last_new_id)
            if link.id:
                items_of_line[link.id] = list(items)
                last_new_id = link.id
                last_copy_id = None
            yield link, items


def current_branch(lines: Iterable[tuple[TreeLink | None, list[SessionItem]]]) -> Iterator[SessionItem]:
    """Yield the items of a session that is stored as a tree, without the turns that were rewound.

    A turn was rewound if its prompt is no ancestor of the last line. Parallel tool calls make branches too, so lines
    are kept or dropped by whole turns.
    """
    # Turns are numbered from 1. Turn 0 holds what comes before any prompt, and the lines that are not in the tree.
    turn_of_line: dict[str | None, int] = {None: 0}
    previous_turn = [0]
    items_by_turn = []
    turn = 0
    for link, items in _without_repeats(lines):
        if link is None:
            items_by_turn.append((0, items))
            continue
        turn = turn_of_line.get(link.parent, turn)
        if any(map(_opens_turn, items)):
            previous_turn.append(turn)
            turn = len(previous_turn) - 1
        turn_of_line[link.id] = turn
        items_by_turn.append((turn, items))

    kept_turns = {0}
    while turn:
        kept_turns.add(turn)
        turn = previous_turn[turn]

    for turn, items in items_by_turn:
        if turn in kept_turns:
            yield from items


class JsonLinesSessions(Struct, frozen=True):
    """Reads a store that has one JSON Lines file for each session.

    `where` takes an environment, and returns the store's folder with a glob for the files in it.
    """

    where: Callable[[Mapping[str, str]], tuple[Path, str]]
    read_line: Callable[[Json], Iterator[SessionItem]]
    named_by_id: bool = False  # A file's name is its session's id.
    link: Callable[[Json], TreeLink | None] | None = None  # For a session that is stored as a tree.
    name_marker: bytes = b""  # What a line that names the session holds.

    def entries(self, env: Mapping[str, str], naming: str = "") -> Iterator[FoundSession]:
        folder, pattern = self.where(env)
        for path in glob.iglob(os.path.join(glob.escape(str(folder)), pattern), recursive=True):
            if naming not in path:
                continue
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
                    yield FoundSession(status.st_mtime, path)

    def _items_in(self, line: Json) -> list[SessionItem]:
        try:
            return list(self.read_line(line))
        except (TypeError, RecursionError):
            return []

    def lines(self, entry: FoundSession, end: int | None = None, wanted: LineTest | None = None) -> Iterable[Json]:
        """Return a session's lines as they were written. A store with a format of its own overrides this."""
        return json_lines(entry.path, end, wanted)

    def standing(self, lines: Iterable[Json]) -> Iterable[Json]:
        """Return the lines that no later one takes back. A store in which that can happen overrides this."""
        return lines

    def items(
        self, entry: FoundSession, *, head_only: bool = False, wanted: LineTest | None = None
    ) -> Iterator[SessionItem]:
        if self.named_by_id:
            yield SessionFacts(Path(entry.path).stem)
        if head_only:
            yield from self._first_items(entry)
        elif wanted:
            yield from self._items_of(self.lines(entry, wanted=wanted))
        elif self.link:
            yield from current_branch((self.link(line), self._items_in(line)) for line in self.lines(entry))
        else:
            yield from self._items_of(self.standing(self.lines(entry)))

    def _items_of(self, lines: Iterable[Json]) -> Iterator[SessionItem]:
        for line in lines:
            yield from self._items_in(line)

    def _first_items(self, entry: FoundSession) -> Iterator[SessionItem]:
        """Yield the items in a session's first bytes. If its first message ends beyond those, read on to its end."""
        has_begun = False
        for item in self._items_of(self.lines(entry, HEAD_BYTES)):
            has_begun = has_begun or isinstance(item, Prompt | Text | Tool)
            yield item
        if has_begun:
            return
        for item in self._items_of(self.lines(entry)):
            yield item
            if isinstance(item, Prompt | Text | Tool):
                return

    def name(self, entry: FoundSession) -> str:
        """Look for the name only at the end of the file, so that listing stays quick however long a session is."""
        if not self.name_marker:
            return entry.name
        tail = _tail(entry.path, _TAIL_BYTES)
        if self.name_marker not in tail:
            return entry.name
        lines = [parse(line) for line in tail.splitlines() if self.name_marker in line]
        names = [item.name for item in self._items_of(lines) if isinstance(item, SessionFacts) and item.name]
        return names[-1] if names else entry.name

    def last_used(self, entry: FoundSession) -> float:
        """Take the latest time at the end of the file. If there is none, the file's own time has to do."""
        for size in (_LAST_LINES_BYTES, HEAD_BYTES):
            timestamps = _TIMESTAMP.findall(_tail(entry.path, size))
            if timestamps:
                return min(seconds_at(max(timestamps).decode()) or entry.updated, entry.updated)
        return entry.updated
