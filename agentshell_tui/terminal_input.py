"""Reads what the terminal sends, so that typed and pasted text arrives as it is.

The parser here works around faults in Textual's. tests/tui/test_terminal_input.py has a test for each fault, which
fails once Textual has mended it, and names what can then be deleted.
"""

import codecs
import os
import re
import select
import time
import unicodedata
from collections.abc import Iterator
from typing import Any

from textual import constants, events
from textual._xterm_parser import BRACKETED_PASTE_END, BRACKETED_PASTE_START, XTermParser
from textual.drivers import linux_driver
from textual.message import Message

# The kitty protocol sends a key as `ESC [ key:shifted:base ; modifiers ; text u`. Each character of it is a number.
_KITTY_KEY = r"\x1b\[(?P<codes>[0-9][0-9:]*)(?:;(?P<modifiers>[0-9]*)[0-9:]*)?(?:;(?P<text>[0-9:]*))?u"
# Other terminals send Alt as an Esc before the key. Textual reads `b` and `f` well, and `O` starts a function key.
_ALT_KEY = r"\x1b(?P<with_alt>[\r\x7fac-eg-zA-NP-Z])"
_OUR_SEQUENCE = re.compile("|".join([re.escape(BRACKETED_PASTE_START), _KITTY_KEY, _ALT_KEY]))
_UNFINISHED_SEQUENCE = re.compile(r"\x1b(\[[0-9:;]*)?\Z")
_MAY_BE_TYPED = ("\x1b", "\x1b[")  # These are also Esc and Alt+[, so the rest of a sequence may never come.

_ALT = 2
_CTRL = 4
_SUPER = 8
_KITTY_FUNCTION_KEYS = range(0xE000, 0xF900)
_KITTY_FLAGS = (
    linux_driver.KITTY_DISAMBIGUATE_ESCAPE_CODES
    | linux_driver.KITTY_REPORT_ALL_KEYS
    | linux_driver.KITTY_REPORT_ASSOCIATED_TEXT
    | linux_driver.KITTY_REPORT_ALTERNATE_KEYS
)
# The reader looks often for a while after any input, since a sequence may be waiting for its end. Then it rests.
_POLL_SECONDS = 0.05
_ALERT_SECONDS = 2.0
_REST_SECONDS = 2.0


class InputDriver(linux_driver.LinuxDriver):
    """This is Textual's driver, with our parser in place of its own."""

    has_kitty_keys = False  # The terminal has sent a key by the kitty protocol, so it tells Shift+Enter from Enter.

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._alert_until = 0.0
        self._bell, self._bell_push = os.pipe()  # A byte through it wakes the reader from its rest.

    def start_application_mode(self) -> None:
        """Take over the terminal, and also ask it where each key would be on a US keyboard."""
        self._end_earlier_reader()
        super().start_application_mode()  # type: ignore[no-untyped-call]
        # There is no writer if the program was continued in the background, where it may not use the terminal.
        if self._writer_thread and not constants.DISABLE_KITTY_KEY:
            self.write(f"\x1b[<u\x1b[>{_KITTY_FLAGS}u")  # This takes back Textual's request, and makes ours.
            self.flush()

    def resume_application_mode(self) -> None:
        """Take the terminal back, as after `fg`, and paint all of it. Textual would paint only what changes."""
        super().resume_application_mode()
        self._loop.call_soon_threadsafe(self._app.refresh)

    def _end_earlier_reader(self) -> None:
        """End the thread that reads the terminal, if there is one.

        Textual starts another at every SIGCONT, which a hang-up sends too. The first would keep the program alive.
        """
        if self._key_thread and self._key_thread.is_alive():
            self.exit_event.set()
            self._wake_reader()
            self._key_thread.join()
            self.exit_event.clear()

    def disable_input(self) -> None:
        self._wake_reader()  # Textual waits for it to end.
        super().disable_input()

    def _wake_reader(self) -> None:
        os.write(self._bell_push, b"!")

    def run_input_thread(self) -> None:
        """Pass the terminal's input on as events, until the driver stops."""
        parser = InputParser()
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        while not self.exit_event.is_set():
            for message in parser.events_of(self._read_text(decoder)):
                self.has_kitty_keys = parser.has_read_kitty_key
                self.process_message(message)
        self._read_text(decoder)  # The last reports of the mouse would otherwise be typed into the user's shell.

    def _read_text(self, decoder: codecs.IncrementalDecoder) -> str:
        """Return what the terminal has sent, after waiting a while for it."""
        seconds = _REST_SECONDS
        if time.monotonic() < self._alert_until:
            seconds = _POLL_SECONDS
        readable, _, _ = select.select([self.fileno, self._bell], [], [], seconds)
        if readable:
            self._alert_until = time.monotonic() + _ALERT_SECONDS
        if self._bell in readable:
            os.read(self._bell, 64)
        if self.fileno not in readable:
            return ""
        data = os.read(self.fileno, 1 << 16)
        if not data:  # The terminal has closed, so `select` no longer waits.
            self.exit_event.wait(_POLL_SECONDS)
        return decoder.decode(data)


class InputParser(XTermParser):
    """Takes pastes, kitty keys and Alt keys out of the input, and leaves the rest to Textual."""

    def __init__(self) -> None:
        super().__init__()
        self.has_read_kitty_key = False
        self._unread = ""
        self._last_input_at = 0.0
        self._paste: list[str] | None = None  # The pieces so far, while a paste is arriving.

    def events_of(self, text: str) -> Iterator[Message]:
        """Return the events that more input completes. With no input, return those whose wait has ended."""
        if text:
            messages = self._read(text)
        else:
            messages = self._end_waiting()
        return map(_mend_key, messages)

    def _read(self, text: str) -> Iterator[Message]:
        self._last_input_at = time.monotonic()
        self._unread += text
        while True:
            if self._paste is not None:
                yield from self._read_paste(self._paste)
            if self._paste is not None:
                return
            sequence = _OUR_SEQUENCE.search(self._unread)
            if sequence is None:
                break
            yield from self._pass_on_whole(self._unread[: sequence.start()])
            self._unread = self._unread[sequence.end() :]
            yield from self._read_sequence(sequence)

        unfinished = _UNFINISHED_SEQUENCE.search(self._unread)
        end = len(self._unread)
        if unfinished:
            end = unfinished.start()
        finished = self._unread[:end]
        self._unread = self._unread[end:]
        yield from self._pass_on(finished)

    def _read_sequence(self, sequence: re.Match[str]) -> Iterator[Message]:
        if sequence["codes"]:
            self.has_read_kitty_key = True
            yield from self._pass_on_whole(_simplify_kitty_key(sequence))
        elif sequence["with_alt"]:
            yield _alt_key(sequence["with_alt"])
        else:
            self._paste = []

    def _read_paste(self, pieces: list[str]) -> Iterator[Message]:
        """Collect a paste up to its end mark, however long that takes. Nothing inside it is a key."""
        text, end_mark, rest = self._unread.partition(BRACKETED_PASTE_END)
        if end_mark:
            self._paste = None
            self._unread = rest
            pasted = "".join(pieces) + text
            yield events.Paste(pasted.replace("\0", ""))  # No command line can hold a NUL, and Textual drops it too.
        else:
            # The last characters stay unread, since they may be the start of the end mark.
            pieces.append(text[: -len(BRACKETED_PASTE_END)])
            self._unread = text[-len(BRACKETED_PASTE_END) :]

    def _end_waiting(self) -> Iterator[Message]:
        has_waited = time.monotonic() - self._last_input_at >= constants.ESCAPE_DELAY
        if has_waited and self._paste is None and self._unread in _MAY_BE_TYPED:
            typed = self._unread
            self._unread = ""
            yield from self._pass_on_whole(typed)
        yield from self.tick()

    def _pass_on(self, text: str) -> Iterator[Message]:
        if text:  # Textual takes an empty text for the end of the input.
            yield from self.feed(text)

    def _pass_on_whole(self, text: str) -> Iterator[Message]:
        """Have Textual read a text without waiting for more, so that its keys come before those that follow it."""
        yield from self._pass_on(text)
        if self._timeout_time is not None:
            self._timeout_time = 0
            yield from self.tick()


def _simplify_kitty_key(sequence: re.Match[str]) -> str:
    """Return the text that a kitty key types, or else the key in the short form that Textual can read."""
    try:
        key, *alternates = _characters(sequence["codes"])
        text = "".join(_characters(sequence["text"] or ""))
        modifiers = int(sequence["modifiers"] or 1)
    except (ValueError, OverflowError):  # A number is no character, so there is nothing to type.
        return ""
    held = modifiers - 1
    is_shortcut = held & (_CTRL | _SUPER) and not held & _ALT  # Ctrl with Alt may be AltGr, which types.
    if text and not is_shortcut and all(map(_is_text, text)):
        return text

    is_foreign_letter = not key.isascii() and ord(key) not in _KITTY_FUNCTION_KEYS
    has_us_key = len(alternates) == 2 and alternates[1]
    if is_foreign_letter and has_us_key and held & (_ALT | _CTRL | _SUPER):
        key = alternates[1]
    if modifiers == 1:
        return f"\x1b[{ord(key)}u"
    return f"\x1b[{ord(key)};{modifiers}u"


def _characters(numbers: str) -> list[str]:
    """Return the character of each number between colons. One that is left out gives an empty string."""
    return [chr(int(number)) if number else "" for number in numbers.split(":")]


def _alt_key(character: str) -> events.Key:
    """Return the key that a character after an Esc stands for. It types nothing."""
    if character == "\r":
        return events.Key("alt+enter", None)
    if character == "\x7f":
        return events.Key("alt+backspace", None)
    if character.isupper():
        return events.Key(f"alt+shift+{character.lower()}", None)
    return events.Key(f"alt+{character}", None)


def _is_text(character: str) -> bool:
    """Say whether a character is part of writing, as opposed to a control character or half of a surrogate pair."""
    return unicodedata.category(character) not in ("Cc", "Cs")


class _InvisibleCharacter(events.Key):
    """This key types a character that Python calls unprintable, such as a joiner or an ideographic space."""

    @property
    def is_printable(self) -> bool:
        return True


_InvisibleCharacter.handler_name = events.Key.handler_name  # Textual names the handler after the class.


def _mend_key(message: Message) -> Message:
    """Replace a key that Textual's text fields would ignore with one that they take."""
    if not isinstance(message, events.Key):
        return message
    if message.key == "shift+backspace":  # Shift is often still down from the capital that is to be deleted.
        return events.Key("backspace", None)
    character = message.character
    if character and not message.is_printable and all(map(_is_text, character)):
        return _InvisibleCharacter(message.key, character)
    return message
