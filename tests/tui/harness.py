"""Run the UI inside the test's process, and drive it by what is on its screen."""

import asyncio
import os
from contextlib import asynccontextmanager

from agentshell_core.client.local import read_options
from agentshell_core.config import load_config
from agentshell_tui.app import AgentShellApp
from agentshell_tui.startup import Startup

from .. import helpers

_running_apps = []


async def until(condition, seconds=helpers.PATIENCE, what=None):
    """Wait as `helpers.until` does. A failure also shows the screen of each running app."""
    __tracebackhide__ = True
    try:
        return await helpers.until(condition, seconds, what)
    except AssertionError as failure:
        for app in _running_apps:
            failure.add_note(shown(app))
        raise


def shown(app):
    """Return the text on the app's screen."""
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


class Driver:
    """A running app with Textual's pilot. It reads the screen and acts as a user would."""

    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot
        self.press = pilot.press

    @property
    def bench(self):
        return self.app.bench

    @property
    def screen(self):
        return shown(self.app)

    @property
    def prompt(self):
        return self.app.main.prompt

    @property
    def panes(self):
        return self.app.main.panes.panes

    async def see(self, *texts):
        """Wait until all the texts are on the screen at once."""

        def shows_them_all():
            screen = self.screen
            return all(text in screen for text in texts)

        await until(shows_them_all, helpers.PATIENCE, f"{texts} to show")

    async def see_times(self, text, count):
        """Wait until the text is on the screen exactly so many times."""
        await until(lambda: self.screen.count(text) == count, helpers.PATIENCE, f"{text!r} to show {count} times")

    async def send(self, text, *, wait=True):
        """Put the text into the prompt and press Enter. By default, wait for the work that this starts."""
        self.prompt.value = text
        await self.press("enter")
        await self.pilot.pause()
        if wait:
            await self.rest()

    async def run(self, command):
        """Run an action of the present screen by its name, as in `run("/to 1 3")`, whatever its keys are."""
        name, _, words = command.removeprefix("/").partition(" ")
        await self.pilot.pause()
        commands = self.app.keymap.commands_in(self.app.page.scopes_in_reach)
        assert name in commands, f"This screen has no /{name}:\n{self.screen}"
        has_run = asyncio.Event()
        self.app.call_later(self.app.perform, commands[name], words)
        self.app.call_later(has_run.set)
        await has_run.wait()
        await self.pilot.pause()

    async def rest(self):
        """Wait until the task has stopped working, and the screen has caught up."""
        await until(lambda: not self.bench.task.is_at_work, what="the task to stop working")
        await self.pilot.pause()

    async def click(self, text):
        """Wait for the text, and click on its first character."""
        await self.see(text)
        await self.pilot.click(offset=self.where(text))

    def where(self, text):
        """Return the column and the row at which the text first stands."""
        for row, line in enumerate(self.screen.split("\n")):
            if text in line:
                return line.index(text), row
        raise AssertionError(f"{text!r} is not on the screen:\n{self.screen}")


@asynccontextmanager
async def running(*agents, size=(120, 36), startup=None, options=None, shared=None, in_process=True, **more):
    """Open the UI with a pane for each agent, and yield its `Driver`. Further keywords are fields of `Startup`.

    By default its host runs in this process, where it starts sooner and speaks the same JSON as in the background.
    """
    if startup is None:
        given = read_options({"shared": shared, **(options or {})})
        startup = Startup(load_config(), os.getcwd(), list(agents), given, **more)
    startup.in_process = in_process
    app = AgentShellApp(startup)
    async with app.run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        _running_apps.append(app)
        try:
            yield Driver(app, pilot)
        finally:
            _running_apps.remove(app)
