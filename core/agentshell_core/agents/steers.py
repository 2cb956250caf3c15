"""A steer is a prompt that the user sends into a running turn. Each reaches the model once, or goes back to the user.

    held ──→ sent ──→ taken by the CLI
      │        └────→ declined, since its turn had just ended
      └─ One that is held or declined when the answer ends is sent as a prompt, within the same turn of ours.

If the turn fails or is stopped, the steers that were not taken go back to the user. A process that still holds one
is ended, since it would go on with it.
"""

import random
from typing import Literal

from msgspec import Struct, field

from ..model.message import Message

SteerState = Literal["held", "sent", "declined"]


def new_uuid() -> str:
    """Return a random UUID, without the `uuid` module, whose import would add to the start of every run."""
    digits = random.SystemRandom().randbytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


class Steer(Struct):
    """A prompt for the running turn, and how far it has come."""

    message: Message
    id: str = field(default_factory=new_uuid)
    state: SteerState = "held"


class Steers(Struct):
    """The steers of one turn that have not reached the model yet, oldest first."""

    untaken: list[Steer] = []
    is_open: bool = False  # The CLI has begun on the turn's prompt, and so can take another.

    def in_state(self, state: SteerState) -> list[Steer]:
        return [steer for steer in self.untaken if steer.state == state]

    def sent_with(self, steer_id: str) -> Steer | None:
        """Return the sent steer that has this id."""
        return next((steer for steer in self.in_state("sent") if steer.id == steer_id), None)

    def oldest_sent(self) -> Steer | None:
        """Return the steer that was sent first, for a CLI that takes them in order and does not say which."""
        return next(iter(self.in_state("sent")), None)
