"""What only a real terminal shows: signals, restoring it, colours and the editor."""

import re
import signal
import sys

import pytest

from ..helpers import AGENTSHELL, STUBBORN, catalog, configure, executable, processes
from .harness import until
from .terminal import Terminal

pytestmark = pytest.mark.usefixtures("work")
RESTORED = b"\x1b[?1049l"
# It sleeps in short steps. Python acts on a signal that arrives just as a sleep begins only when that sleep has ended.
WAITING_EDITOR = "print('editing', flush=True)\nfor _ in range(6000): time.sleep(0.1)"


@pytest.mark.full
@pytest.mark.parametrize(
    ("ending", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9), ("hang up", 129)]
)
async def test_however_it_ends_its_work_goes_on(home, ending, code):
    configure({"p": "say('UPNOW '); until_file('go'); say('FINISHED')"})
    with Terminal([*AGENTSHELL, "open", "-a", "p", "go"]) as terminal:
        terminal.expect("UPNOW")
        terminal.hang_up() if ending == "hang up" else terminal.process.send_signal(ending)
        assert terminal.wait() == code
        assert (RESTORED in terminal.output) is (code in (130, 143))
    (home / "go").touch()
    await until(lambda: [record.status for record in catalog().sessions(search="FINISHED")] == ["succeeded"])
    await until(lambda: not processes())


@pytest.mark.full
async def test_a_bug_restores_the_terminal_and_the_next_one_can_stop_the_work():
    configure({"p": STUBBORN})
    buggy = "import agentshell_tui.screens.help as h, agentshell_tui.cli as c; "
    buggy += "h.HelpDialog.__init__ = lambda *_: 1 / 0; c.main()"
    with Terminal([sys.executable, "-c", buggy, "open", "-a", "p", "go"]) as terminal:
        terminal.expect("UPNOW")
        terminal.type("\x1bOP")
        assert terminal.wait() == 1
        assert RESTORED in terminal.output and b"ZeroDivisionError" in terminal.output
    with Terminal([*AGENTSHELL, "attach"]) as terminal:
        terminal.expect("UPNOW")
        terminal.type("\x11")
        terminal.expect("Stop it and quit")
        terminal.type("\x1b[B\r")
        assert terminal.wait() == 0
    await until(lambda: not processes(), 10)
    assert [record.status for record in catalog().sessions(search="UPNOW")] == ["cancelled"]


@pytest.mark.full
def test_no_color_the_editor_and_the_bell(home, monkeypatch):
    configure({"p": "say(prompt.upper() + '\\x1b]52;c;AAAA\\x07')"}, notify="desktop")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setenv("EDITOR", str(executable(home / "editor", "open(sys.argv[1], 'a').write('edited\\n')")))
    with Terminal([*AGENTSHELL, "-a", "p"]) as terminal:
        terminal.expect("Help")
        terminal.type("\x07")
        terminal.expect("edited")
        terminal.type("\r")
        terminal.expect("EDITED")
        terminal.expect("\x1b]9;agentshell: all agents have finished\x07")
        terminal.type("\x11")
        assert terminal.wait() == 0
        assert b"\x1b]52" not in terminal.output
        codes = {int(code) for style in re.findall(rb"\x1b\[([\d;]+)m", terminal.output) for code in style.split(b";")}
        assert {code for code in codes if code >= 30} <= {39, 49}  # The terminal's default colours.


@pytest.mark.full
def test_keys_that_arrive_in_one_burst_keep_their_order():
    configure({"p": "say(prompt.encode().hex())"})
    with Terminal([*AGENTSHELL, "-a", "p"]) as terminal:
        terminal.expect("Help")
        terminal.type("first linx\x7fe\nsecond\rnext\r")
        terminal.expect(b"next".hex())
        assert b"first line\nsecond".hex().encode() in terminal.output


@pytest.mark.full
def test_ctrl_c_in_a_program_that_has_the_terminal_leaves_the_window_open(home, monkeypatch):
    configure({"p": "say(prompt.upper())"})
    editor = executable(home / "bin/editor", WAITING_EDITOR)
    monkeypatch.setenv("EDITOR", str(editor))
    with Terminal([*AGENTSHELL, "-a", "p"]) as terminal:
        terminal.expect("Help")
        terminal.type("/editor\r")
        terminal.expect("editing")
        terminal.type("\x03")
        terminal.expect("interrupted")
        terminal.type("still here\r")
        terminal.expect("STILL HERE")


@pytest.mark.full
def test_closing_the_terminal_while_an_editor_has_it_ends_the_window(home, monkeypatch):
    configure({"p": "say('ok')"})
    editor = executable(home / "bin/editor", WAITING_EDITOR)
    monkeypatch.setenv("EDITOR", str(editor))
    with Terminal([*AGENTSHELL, "-a", "p"]) as terminal:
        terminal.expect("Help")
        terminal.type("/editor\r")
        terminal.expect("editing")
        terminal.hang_up()
        assert terminal.wait() == -signal.SIGHUP


_WITH_AN_ENDLESS_REST = """
from agentshell_tui import cli, terminal_input
terminal_input._REST_SECONDS = 3600
cli.main()
"""


@pytest.mark.full
@pytest.mark.parametrize("presses_escape", [False, True])
def test_a_reader_at_rest_takes_a_lone_escape_and_ends_with_the_window(presses_escape):
    configure({"p": "say('x')"})
    with Terminal([sys.executable, "-c", _WITH_AN_ENDLESS_REST, "resume"]) as terminal:
        terminal.expect("No sessions yet")
        if presses_escape:
            terminal.output.clear()
            terminal.type("\x1b")
            terminal.expect("for anything")
        terminal.process.terminate()
        assert terminal.wait() == 128 + signal.SIGTERM


@pytest.mark.full
def test_a_window_that_was_stopped_is_painted_whole_when_it_goes_on():
    configure({"p": "say('STILL' + 'HERE')"})
    with Terminal([*AGENTSHELL, "open", "-a", "p", "go"]) as terminal:
        terminal.expect("STILLHERE")
        terminal.expect("✓ done")
        terminal.type("Ж")
        terminal.expect("Ж")
        terminal.drain(0.5)  # A paint that is still due would show the answer too.
        terminal.process.send_signal(signal.SIGSTOP)
        terminal.drain(0.1)
        terminal.process.send_signal(signal.SIGCONT)
        terminal.expect("STILLHERE", 20)
