"""What an agent does between turns. No event may follow `Finished`, so it is shown at the start of the next."""

from collections import deque
from collections.abc import Iterable

from ...model.events import Event, Notice, Started, Text, Tool
from ...model.text import one_line

_MAX_EVENTS = 1000
_MAX_TEXT = 10_000


class BetweenTurns:
    def __init__(self, warnings: Iterable[str]) -> None:
        self.latest = ""  # In one line.
        self._events: deque[Event] = deque(map(Notice, warnings), _MAX_EVENTS)
        self._text = ""

    def keep(self, event: Event) -> None:
        if isinstance(event, Text):
            self._text = (self._text + event.text)[-_MAX_TEXT:]
            self.latest = one_line(self._text, 200)
        elif isinstance(event, Notice | Tool | Started):
            self._events.append(event)
        if isinstance(event, Tool):
            self.latest = one_line(f"{event.kind} {event.title} ({event.status})", 200)

    def take(self) -> list[Event]:
        """Its text is no part of the next answer, so that becomes a notice."""
        said = [Notice(f"After its last turn it said: {self._text}", "info")] if self._text else []
        events, self._text, self.latest = [*said, *self._events], "", ""
        self._events.clear()
        return events
