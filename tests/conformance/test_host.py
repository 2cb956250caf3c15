"""Three comparisons of real CLIs outlive their terminal, on this machine and through ssh."""

import contextlib
import os
import signal

import pytest

from ..helpers import AGENTSHELL, cli_json, configure, git, until
from ..host.sshd import Sshd
from ..lab import calls
from ..tui.terminal import Terminal

AGENTS = ("claude", "codex")
SIZE = (140, 50)  # On a wider screen the sidebar would list the other tasks instead of counting them.
CTRL_S, CTRL_Y = "\x13", "\x19"


def script_three_tasks(lab):
    """Each turn first waits for the file `go`, in a command that a rule allows. The third then has to ask."""
    wait = lab.write("wait", f"#!/bin/sh\nuntil test -f {lab.home}/go; do sleep 0.1; done\n")
    wait.chmod(0o755)
    waiting = {"any": [calls.bash(agent, str(wait)) for agent in AGENTS]}
    fixing = {"any": [calls.edit(agent, "fix.txt", "fixed") for agent in AGENTS]}
    asking = {"any": [calls.bash("claude", "cp tracked asked.txt"), calls.edit("codex", "other.txt")]}
    lab.script(first=[waiting, fixing], second=[waiting, fixing], third=[waiting, asking])
    configure(check="test -f fix.txt -o -f asked.txt")
    return ["--allow", f"bash:{wait}", "--access", "edit"]


def submit(terminal, prompt):
    terminal.drain(0.1)
    terminal.type(f"{prompt}\r")
    terminal.expect("/wait", 90)


@pytest.mark.parametrize(
    "where", [pytest.param([], marks=pytest.mark.thorough), ["--host", "box"]], ids=["here", "ssh"]
)
async def test_a_new_terminal_shows_two_finished_and_one_waiting(lab, home, where):
    (lab.work / "tracked").write_text("old")
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "first"]):
        git(lab.work, *command)
    git(lab.home, "clone", "-q", lab.work, clone := lab.home / "clone")
    folder = clone if where else lab.work
    far = lab.env | {"AGENTSHELL_DATA": str(home / "far"), "AGENTSHELL_CONFIG": os.environ["AGENTSHELL_CONFIG"]}
    command = [*AGENTSHELL, "open", *where, "--cwd", lab.work, *(f"-a{agent}" for agent in AGENTS)]

    def states():
        return sorted(task["state"] for task in cli_json("ps", *where)["tasks"])

    def allow_the_request(terminal):
        """Press the key, and say whether all is done. A request ignores keys for its first moments on the screen."""
        if "waiting" in states():
            terminal.type("y")
        terminal.drain(1)
        return states() == ["done"] * 3

    with Sshd(home / "ssh", lab.home / "bin", far, lab.work) if where else contextlib.nullcontext() as box:
        with Terminal([*command, *script_three_tasks(lab)], SIZE, cwd=folder) as terminal:
            terminal.expect("for anything")
            submit(terminal, "[[first]]")
            for number, prompt in enumerate(("[[second]]", "[[third]]"), 1):
                terminal.type("/new\r")
                terminal.expect(f"● {number} running")
                submit(terminal, prompt)
            if box:
                box.cut()
                terminal.expect("Not connected")
                box.start()
            terminal.process.send_signal(signal.SIGKILL)
        (lab.home / "go").touch()
        await until(lambda: states() == ["done", "done", "waiting"])

        # The killed window remembered no agents, so without -a this one would first ask for them.
        with Terminal([*AGENTSHELL, "open", *where, "-aclaude"], SIZE, cwd=folder) as terminal:
            terminal.expect("? 1 needs you")
            terminal.expect("✓ 2 done")
            terminal.type(CTRL_Y)
            terminal.expect("cp tracked asked.txt")
            await until(lambda: allow_the_request(terminal))
            terminal.type(CTRL_S)
            terminal.expect("Check: test")
            terminal.expect("claude wins")
            terminal.type("a")
            for question in ("Apply this?", *(("Apply it where?", "Apply to the clone in") if box else ())):
                terminal.expect(question)
                terminal.type("\r")
            terminal.expect("Applied claude")
    assert git(folder, "status", "--short") == "?? asked.txt\n"
