"""The updates that one client has not been sent yet. Adding never waits, so no client holds up an agent."""

from collections.abc import Iterable, Iterator

from ..model.events import Text, Thinking, Tool
from ..model.updates import SessionEvent, Update

MAX_WAITING_BYTES = 32 * 2**20
_BYTES_PER_UPDATE = 500


class Outbox:
    """Past its limit it forgets them all and `has_overflowed`. The client then gets the present state instead."""

    def __init__(self) -> None:
        self.has_overflowed = False
        self._updates: list[Update] = []
        self._size = 0

    def __bool__(self) -> bool:
        return self.has_overflowed or bool(self._updates)

    def add(self, update: Update) -> None:
        self._size += _BYTES_PER_UPDATE + _text_length(update)
        if self._size > MAX_WAITING_BYTES:
            self.has_overflowed, self._updates = True, []
        else:
            self._updates.append(update)

    def take(self) -> list[Update]:
        updates, self._updates, self._size, self.has_overflowed = self._updates, [], 0, False
        return list(_with_text_joined(updates))


def _text_length(update: Update) -> int:
    event = update.event if type(update) is SessionEvent else None
    if type(event) is Text or type(event) is Thinking:
        return len(event.text)
    if type(event) is Tool:
        return len(event.output or "") + len(event.more_output or "") + len(event.diff or "")
    return 0


def _with_text_joined(updates: Iterable[Update]) -> Iterator[Update]:
    """Each session's deltas become one, also where another session's lie between them."""
    unsent: dict[str, list[str]] = {}

    def joined(sessions: list[str]) -> Iterator[Update]:
        return (SessionEvent(each, Text("".join(unsent.pop(each)))) for each in sessions if each in unsent)

    for update in updates:
        if type(update) is SessionEvent and type(update.event) is Text:
            unsent.setdefault(update.session, []).append(update.event.text)
        else:
            yield from joined([update.session] if type(update) is SessionEvent else list(unsent))
            yield update
    yield from joined(list(unsent))
