"""This module holds the updates that one client has not been sent yet."""

from collections.abc import Iterable, Iterator

from ..model.events import Text, Thinking, Tool
from ..model.updates import SessionEvent, Update

MAX_WAITING_BYTES = 32 * 2**20
_BYTES_PER_UPDATE = 500  # This is an estimate for all of an update but its text.


class Outbox:
    """Collects one client's updates. Adding never waits, so no client holds up an agent.

    Past its limit it forgets them all and sets `has_overflowed`. The client must then be sent the present state.
    """

    def __init__(self) -> None:
        self.has_overflowed = False
        self._updates: list[Update] = []
        self._size = 0

    def __bool__(self) -> bool:
        return self.has_overflowed or bool(self._updates)

    def add(self, update: Update) -> None:
        self._size += _BYTES_PER_UPDATE + _text_length(update)
        if self._size > MAX_WAITING_BYTES:
            self.has_overflowed = True
            self._updates = []
        else:
            self._updates.append(update)

    def take(self) -> list[Update]:
        """Empty the outbox, and return what it held."""
        updates = self._updates
        self._updates = []
        self._size = 0
        self.has_overflowed = False
        return list(_with_text_joined(updates))


def _text_length(update: Update) -> int:
    if type(update) is not SessionEvent:
        return 0
    event = update.event
    if type(event) is Text or type(event) is Thinking:
        return len(event.text)
    if type(event) is Tool:
        return len(event.output or "") + len(event.more_output or "") + len(event.diff or "")
    return 0


def _with_text_joined(updates: Iterable[Update]) -> Iterator[Update]:
    """Yield the updates with each session's text deltas joined, also where another session's lie between them."""
    deltas: dict[str, list[str]] = {}

    def take_text_of(sessions: list[str]) -> Iterator[Update]:
        for session in sessions:
            if session in deltas:
                yield SessionEvent(session, Text("".join(deltas.pop(session))))

    for update in updates:
        if type(update) is not SessionEvent:
            yield from take_text_of(list(deltas))
            yield update
        elif type(update.event) is Text:
            deltas.setdefault(update.session, []).append(update.event.text)
        else:
            yield from take_text_of([update.session])
            yield update
    yield from take_text_of(list(deltas))
