"""Keeps an Esc that was meant to go back from stopping the agents."""

import time
from typing import Literal

CONFIRM_SECONDS = 3  # The second Esc must follow the first within this time.
OVERSHOOT_SECONDS = 1  # For this long after an Esc that went back, further ones are taken as slips.

Intent = Literal["stop", "unconfirmed", "slip"]


class EscapeGuard:
    """Follows the user's input, to tell whether they mean a stop. With Esc, that takes two presses in a row."""

    def __init__(self) -> None:
        self._pressed_at: float | None = None  # It is None unless the latest input is an Esc.
        self._has_reached_stop = False  # If the latest Esc has not, it has closed something.
        self._went_back_at: float | None = None
        self._asked_at: float | None = None

    def note_escape(self) -> None:
        """Note an Esc, before anything acts on it."""
        if self._pressed_at is not None and not self._has_reached_stop:
            self._went_back_at = self._pressed_at
            self._asked_at = None
        self._pressed_at = time.monotonic()
        self._has_reached_stop = False

    def note_other_input(self) -> None:
        """Note another key or a click, which ends a row of Esc presses."""
        self._pressed_at = None
        self._went_back_at = None
        self._asked_at = None

    def judge_stop(self) -> Intent:
        """Say what the user means by the input that has just asked for a stop."""
        pressed_at = self._pressed_at
        if pressed_at is None:
            return "stop"
        self._has_reached_stop = True
        if self._went_back_at is not None and pressed_at - self._went_back_at < OVERSHOOT_SECONDS:
            return "slip"
        if self._asked_at is not None and pressed_at - self._asked_at < CONFIRM_SECONDS:
            self._asked_at = None
            return "stop"
        self._asked_at = pressed_at
        return "unconfirmed"
