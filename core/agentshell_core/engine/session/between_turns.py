"""This module keeps what an agent does between turns.

No event may follow a turn's `Finished`, so these events are shown at the start of the next turn.
"""

from collections import deque
from collections.abc import Iterable

from ...model.events import Event, Notice, Started, Text, Tool
from ...model.text import one_line

_MAX_EVENTS = 1000
_MAX_TEXT = 10_000
_MAX_SUMMARY = 200


class BetweenTurns:
    """This holds the latest events since a turn ended. `warnings` are those with which the session has opened."""

    def __init__(self, warnings: Iterable[str]) -> None:
        self.latest = ""  # This is the last thing that the agent has said or done, in one line.
        self._events: deque[Event] = deque(map(Notice, warnings), _MAX_EVENTS)
        self._text = ""

    def keep(self, event: Event) -> None:
        """Keep an event for the next turn, if it is of a kind that is worth showing there."""
        if isinstance(event, Text):
            self._text = (self._text + event.text)[-_MAX_TEXT:]
            self.latest = one_line(self._text, _MAX_SUMMARY)
        elif isinstance(event, Tool):
            self._events.append(event)
            self.latest = one_line(f"{event.kind} {event.title} ({event.status})", _MAX_SUMMARY)
        elif isinstance(event, Notice | Started):
            self._events.append(event)

    def take(self) -> list[Event]:
        """Return the events that were kept, and forget them."""
        events: list[Event] = []
        if self._text:
            # The text is no part of the next answer, so it becomes a notice.
            events.append(Notice(f"After its last turn it said: {self._text}", "info"))
        events += self._events
        self._events.clear()
        self._text = ""
        self.latest = ""
        return events
