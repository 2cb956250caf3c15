"""How long the first word takes after Enter, when the prompt was typed over ten seconds. It uses the real CLIs."""

import contextlib
import os
import subprocess
import time

import psutil

from tests.helpers import host_process, stop_host
from tests.lab import AGENTS, Lab, absence
from tests.tui.terminal import Terminal

from . import rig
from .rig import Bound, Figure

TYPING_SECONDS = 10
FIRST_PROMPT = "Please greet me, in as few words as you can. [[first]]"
SCRIPTS = {"first": [{"text": "Bonjour"}], "second": [{"text": "Willkommen"}]}
MOST_EXTRA_SECONDS = 1.0


def _type_slowly(terminal, text, seconds):
    for character in text:
        terminal.type(character)
        terminal.drain(seconds / len(text))


def _seconds_from_enter_to(terminal, word):
    entered = time.perf_counter()
    terminal.type("\r")
    return terminal.expect(word, rig.GIVE_UP) - entered


def _processes_of(agent, data):
    """Return the ids of the processes that the host has started for this CLI."""
    found = set()
    for child in host_process(data).children():
        with contextlib.suppress(psutil.Error):
            if any(os.path.basename(word.strip()) == agent for word in child.cmdline()):
                found.add(child.pid)
    return found


def _first_and_second_answer(lab, agent):
    """Return the seconds to the first word of a new pane, and to that of a follow-up, which boots nothing.

    Also say whether the process that answered was running before Enter.
    """
    data = lab.home / f"data-{agent}"
    env = lab.env | {"AGENTSHELL_DATA": str(data)}
    try:
        with Terminal([rig.AGENTSHELL, "open", "-a", agent], rig.SIZE, env=env, cwd=lab.work) as terminal:
            terminal.expect(rig.READY, rig.GIVE_UP)
            _type_slowly(terminal, FIRST_PROMPT, TYPING_SECONDS)
            waiting = _processes_of(agent, data)
            first = _seconds_from_enter_to(terminal, "Bonjour")
            was_warm = bool(waiting) and waiting == _processes_of(agent, data)
            _type_slowly(terminal, "[[second]]", 1)
            return first, _seconds_from_enter_to(terminal, "Willkommen"), was_warm
    finally:
        stop_host(data)


def _first_word_of_bare_opencode(lab):
    started = time.perf_counter()
    command = ["opencode", "run", "[[first]]"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=lab.env | {"PWD": str(lab.work)}, cwd=lab.work, **pipes) as process:
        first_line = process.stdout.readline()
        seconds = time.perf_counter() - started
        process.communicate()
    assert b"Bonjour" in first_line, first_line
    return seconds


def warming():
    if absence():
        return
    with Lab() as lab:
        lab.script(**SCRIPTS)
        lab.write("work/README.md", "A project.\n")
        rig.run("git init && git add . && git commit -m first", shell=True, env=lab.env, cwd=lab.work)
        _first_word_of_bare_opencode(lab)  # OpenCode makes its database on its first start.
        (bare,) = rig.medians(lambda: _first_word_of_bare_opencode(lab), times=3)
        cold = []
        for agent in AGENTS:
            first, second, was_warm = _first_and_second_answer(lab, agent)
            if not was_warm:
                cold.append(agent)
            measure = f"Enter to first word on `{agent}`, beyond a follow-up's"
            yield Bound(measure, first - second, "s", MOST_EXTRA_SECONDS, f"follow-up: {second:.2f} s")
            if agent == "opencode":
                yield Figure("Enter to first word on `opencode`", first, "`opencode run`", bare, "s", 0.2)
        yield Bound("CLIs that booted after Enter, of seven", len(cold), "", 0, ", ".join(cold))
