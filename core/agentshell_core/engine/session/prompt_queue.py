"""This module holds a session's one queue of messages that its agent has not taken yet.

Steers stand at the front, since they are meant for the turn that is running. Behind them stand the prompts, each of
which gets a turn of its own. A message stays in the queue until the agent has it or it goes back to the user.
"""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from ...model.events import Steered
from ...model.message import Message, QueuedPrompt


class QueueEntry(Struct, eq=False):
    """An entry is one message in the queue, with what decides its fate."""

    message: Message
    # We write a retry ourselves, after a failed check, so it never goes back to the user.
    kind: Literal["prompt", "steer", "retry"] = "prompt"
    # Other sessions got the same prompt, so it need not go back to the user if this session refuses it.
    is_shared: bool = False


class PromptQueue:
    """The queue holds whole messages, in the order in which the agent is to get them.

    `unsent` are messages that were left over when the session was last open. Opening a session must not start its
    agent, so the queue holds them back until the next prompt is added, and then they go first.
    """

    def __init__(self, unsent: Iterable[Message] = ()) -> None:
        self._entries = [QueueEntry(message) for message in unsent]
        self._is_held_back = bool(self._entries)

    @property
    def is_held_back(self) -> bool:
        """Say whether the messages are left over from earlier, and wait for the user's next prompt."""
        return self._is_held_back

    @property
    def first(self) -> QueueEntry | None:
        """Return the entry whose turn comes next, or None if there is nothing to send."""
        if not self._entries or (self._is_held_back and self._entries[0].kind != "retry"):
            return None
        return self._entries[0]

    @property
    def user_messages(self) -> list[Message]:
        """List the prompts and steers that the user has written."""
        return [entry.message for entry in self._entries if entry.kind != "retry"]

    @property
    def steers(self) -> list[Message]:
        """List the steers that the agent has not taken yet."""
        return [entry.message for entry in self._of_kind("steer")]

    @property
    def last_prompt(self) -> Message | None:
        """Return the user's latest prompt, which is the one that they can withdraw."""
        prompts = self._of_kind("prompt")
        if not prompts:
            return None
        return prompts[-1].message

    def summary(self) -> tuple[QueuedPrompt, ...]:
        """Return what clients are told of the queue."""
        return tuple(
            QueuedPrompt(entry.message.text, entry.message.image_paths, is_steer=entry.kind == "steer")
            for entry in self._entries
        )

    def add_prompt(self, message: Message, *, is_shared: bool) -> None:
        self._entries.append(QueueEntry(message, "prompt", is_shared))
        self._is_held_back = False

    def add_retry(self, message: Message) -> None:
        self._entries.append(QueueEntry(message, "retry", is_shared=True))

    def add_first(self, message: Message) -> QueueEntry:
        """Put a prompt of our own ahead of the user's, also of those that are held back."""
        entry = QueueEntry(message, "retry", is_shared=True)
        self._entries.insert(0, entry)
        return entry

    def add_steer(self, message: Message) -> QueueEntry:
        """Put a steer behind the earlier steers, and ahead of all prompts."""
        entry = QueueEntry(message, "steer")
        self._entries.insert(len(self.steers), entry)
        return entry

    def remove(self, entry: QueueEntry) -> None:
        """Remove an entry, unless the user has taken it back meanwhile."""
        if entry in self._entries:
            self._entries.remove(entry)

    def remove_taken_steer(self, taken: Steered) -> None:
        """Remove the steer that the agent has just taken into its turn."""
        for entry in self._of_kind("steer"):
            image_notes = [image.note for image in entry.message.images]
            if entry.message.text == taken.text and image_notes == taken.images:
                self._entries.remove(entry)
                return

    def turn_steers_into_prompts(self) -> None:
        """Give each steer a turn of its own, since the turn for which it was meant has ended without it."""
        for entry in self._of_kind("steer"):
            entry.kind = "prompt"

    def withdraw(self, message: Message) -> None:
        """Remove the user's latest prompt, if it is this message."""
        if self.last_prompt == message:
            self._entries.remove(self._of_kind("prompt")[-1])

    def take_prompts(self) -> list[Message]:
        """Remove everything but the steers, which the agent may still take. Return the user's prompts."""
        prompts = [entry.message for entry in self._of_kind("prompt")]
        self._entries = self._of_kind("steer")
        return prompts

    def _of_kind(self, kind: str) -> list[QueueEntry]:
        return [entry for entry in self._entries if entry.kind == kind]
