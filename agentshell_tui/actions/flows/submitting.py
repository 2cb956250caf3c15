"""This module acts on Enter in the prompt: it runs a `/action` or a `!command`, or sends the text to the agents."""

import asyncio

from msgspec.structs import replace

from agentshell_core.model.commands.live import RunShellCommand
from agentshell_core.model.errors import AgentShellError

from ... import memory
from ...screens.command import CommandDialog
from ...screens.main.screen import MainScreen
from . import first_run, sending


async def handle_entered_text(screen: MainScreen, text: str, steers: bool) -> None:
    """Act on what the user has entered, and add it to the history."""
    bench = screen.bench
    if not text and not steers and screen.requests.takes_enter():
        return
    if not text.strip():
        if bench.sessions:
            screen.notify("The prompt is empty.")
        elif bench.installed:
            screen.ui.attempt(first_run.choose_agents(screen))
        else:
            await screen.ui.run_action("demo")
        return
    if screen.requests.holds_back(text):
        return
    await _dispatch(screen, text, steers)
    for_history = "" if bench.is_ephemeral else text
    draft = (bench.cwd, screen.prompt.value)
    await asyncio.to_thread(memory.remember, bench.startup.data, sent=for_history, draft=draft)


async def _dispatch(screen: MainScreen, text: str, steers: bool) -> None:
    """Run the action or the command that the text begins with, or else send it. A doubled `/` or `!` is plain text."""
    keymap = screen.ui.keymap
    first_word = text.split(maxsplit=1)[0]
    other_words = text.strip().removeprefix(first_word).strip()

    if text.startswith("/"):
        action_id = keymap.slash_commands.get(first_word[1:].lower())
        if action_id and (not other_words or keymap.action(action_id).takes_words):
            await screen.ui.perform(action_id, other_words)
            return

    is_escaped_action = text.startswith("//") and first_word[2:] in keymap.slash_commands
    if is_escaped_action or text.startswith("!!"):
        submit(screen, text[1:], is_literal=True)
    elif text.startswith("!"):
        screen.ui.attempt(_run_shell_command(screen, text))
    else:
        submit(screen, text, steers=steers)


def submit(screen: MainScreen, text: str, *, steers: bool = False, is_literal: bool = False) -> None:
    """Send text to the targeted panes, in the background. What cannot be sent goes back into the prompt."""

    async def send() -> None:
        try:
            if screen.bench.installed and not screen.bench.sessions:
                await first_run.choose_agents(screen)
            unsent = await sending.send(screen, text, screen.sources, steer=steers, is_literal=is_literal)
        except AgentShellError as error:
            screen.ui.complain(error)
            unsent = text
        if unsent:
            screen.prompt.take_back([unsent])

    screen.ui.attempt(send())


async def _run_shell_command(screen: MainScreen, text: str) -> None:
    """Open the dialog that runs a `!command`. A command that the rules refuse goes back into the prompt."""
    bench = screen.bench
    request = RunShellCommand(bench.task.id, [session.id for session in bench.targets], text.removeprefix("!"))
    try:
        await screen.call(replace(request, dry_run=True))
    except AgentShellError:
        screen.prompt.take_back([text])
        raise
    screen.ui.push_screen(CommandDialog(request))
