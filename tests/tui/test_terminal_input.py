"""From the terminal's bytes to keys and pastes, and the faults of Textual that make us read them ourselves."""

import inspect
import random

import pytest
from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver
from textual.widgets import Input, TextArea

from agentshell_tui.terminal_input import InputParser

LOG = "\x1b[31mFAILED\x1b[0m a.py::test_one\rassert 1 == 2\r\x1b[1m2 failed\x1b[0m in 0.1s\rthe end of the run\r"
INVISIBLE = "\u200c\u200d\u200f\u00a0\u202f\u3000\u00ad"
CTRL_C_IN_CYRILLIC = "\x1b[1089::99;5u"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def from_input_method(text, key=0):
    numbers = ":".join(str(ord(character)) for character in text)
    return f"\x1b[{key};;{numbers}u"


def describe(message):
    """Return what a paste holds, what a key types, or else the name of the key or the event."""
    if isinstance(message, events.Paste):
        return ("paste", message.text)
    if not isinstance(message, events.Key):
        return type(message).__name__
    if message.is_printable:
        return message.character
    return message.key


def read(*pieces):
    """Parse input that arrives in pieces. An empty piece is a pause."""
    parser = InputParser()
    return [describe(message) for piece in [*pieces, ""] for message in parser.events_of(piece)]


def read_by_textual(text):
    parser = XTermParser()
    return [describe(message) for message in [*parser.feed(text), *parser.tick()]]


@pytest.fixture(autouse=True)
def every_pause_is_long(monkeypatch):
    monkeypatch.setattr(constants, "ESCAPE_DELAY", 0)


CASES = [
    (pasted(LOG), [("paste", LOG)]),
    (pasted("\x1b[200~\x1b\x1b[I\x1b[13u\x1b"), [("paste", "\x1b[200~\x1b\x1b[I\x1b[13u\x1b")]),
    ("a" + pasted("b") + pasted("c") + "\r", ["a", ("paste", "b"), ("paste", "c"), "enter"]),
    ("\x1b" + pasted("b"), ["escape", ("paste", "b")]),
    (from_input_method("今天天气很好" * 9), list("今天天气很好" * 9)),
    (from_input_method("你好", key=13), ["你", "好"]),
    (from_input_method(INVISIBLE), list(INVISIBLE)),
    (INVISIBLE, list(INVISIBLE)),
    ("\x1b[97:65;2;65u\x1b[1092:1060:97;2;1060u\x1b[32;2;32u", ["A", "Ф", " "]),
    ("\x1b[115;3;223u\x1b[113;7;64u", ["ß", "@"]),
    ("\x1b[13u\x1b[13;129u\x1b[13;;13u\x1b[27u", ["enter", "enter", "enter", "escape"]),
    ("\x1b\r\x1b[13;3u\x1b[13;2u", ["alt+enter", "alt+enter", "shift+enter"]),
    ("\x1b[127;2u\x1b\x7f", ["backspace", "alt+backspace"]),
    ("\x1bd\x1bd\x1bDx", ["alt+d", "alt+d", "alt+shift+d", "x"]),
    (CTRL_C_IN_CYRILLIC + "\x1b[1074:1042:100;4u", ["ctrl+c", "alt+shift+d"]),
    ("\x1b[106::99;5u", ["ctrl+j"]),  # On Dvorak, a key goes by its letter and not by its place.
    ("\x1b[99;5:1u\x1b[99;5;99u", ["ctrl+c", "ctrl+c"]),
    ("\x1b[0;;99999999u\x1b[99999999999999999999ux", ["x"]),
    (
        "\x1b[A\x1bOP\x1bb\x1b[6;5~\x1b[<0;3;4M\x1b[I",
        ["up", "f1", "ctrl+left", "ctrl+pagedown", "MouseDown", "AppFocus"],
    ),
    ("\x1b\x1b", ["escape", "escape"]),
]


@pytest.mark.parametrize(("sent", "expected"), CASES, ids=range(len(CASES)))
def test_input_arrives_as_it_is_wherever_a_read_ends(sent, expected):
    assert read(sent) == expected
    assert read(*sent) == expected
    for cut in range(1, len(sent)):
        assert read(sent[:cut], sent[cut:]) == expected


def test_a_paste_survives_a_pause_anywhere_after_its_first_three_bytes():
    sent = pasted(LOG)
    for cut in range(3, len(sent)):
        assert read(sent[:cut], "", sent[cut:]) == [("paste", LOG)]


def test_nothing_inside_a_paste_is_a_key():
    rng = random.Random(1)
    parts = ["\x1b", "[", "20", "0~", "\r", "\x03", "13u", "31m", "\x1b[201", "漢", "\x1b[48;1;1;1;1t"]
    for _ in range(300):
        text = "".join(rng.choices(parts, k=rng.randrange(1, 30)))
        assert read(*pasted(text)) == [("paste", text)]


# Each test below fails once Textual has mended a fault. Its message names what can then go from terminal_input.py.


def test_textual_still_takes_keys_from_a_paste():
    assert "enter" in read_by_textual(pasted(LOG)), "_read_paste can go."


def test_textual_still_garbles_long_text_from_an_input_method():
    text = "今天天气很好"
    assert read_by_textual(from_input_method(text)) != list(text), "_simplify_kitty_key need not return text."


def test_textual_still_cannot_read_a_keys_place():
    assert "ALTERNATE_KEYS" not in inspect.getsource(LinuxDriver), "_KITTY_FLAGS can go."
    with pytest.raises(ValueError, match="1089::99"):  # Once it can, _simplify_kitty_key need not choose the key.
        read_by_textual(CTRL_C_IN_CYRILLIC)


def test_textual_still_misreads_alt_keys():
    assert read_by_textual("\x1b\r") == ["enter"], "_alt_key need not read Enter."
    assert read_by_textual("\x1bd\x1bd") != ["alt+d", "alt+d"], "_alt_key need not read letters."


def test_textual_still_types_no_invisible_character():
    assert not events.Key("zero_width_non_joiner", "\u200c").is_printable, "_InvisibleCharacter can go."


def test_textual_still_ignores_shift_backspace():
    keys = ",".join(binding.key for binding in [*Input.BINDINGS, *TextArea.BINDINGS]).split(",")
    assert "shift+backspace" not in keys, "_mend_key need not replace Shift+Backspace."
