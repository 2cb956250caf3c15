import asyncio
import inspect
import os
import time
from contextlib import asynccontextmanager

from agentshell_core.client.local import read_options
from agentshell_core.config import load_config
from agentshell_tui.app import AgentShellApp
from agentshell_tui.startup import Startup

_running_apps = []


async def until(condition, seconds=180, what=None):
    """Wait until `condition()` is true, and return its value. A timeout names the condition and shows the screen."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value:
            return value
        if time.monotonic() > deadline:
            screens = "".join(f"\n{shown(app)}" for app in _running_apps)
            raise AssertionError(f"Waited {seconds} s for: {what or inspect.getsource(condition).strip()}{screens}")
        await asyncio.sleep(0.01)


def shown(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips())


class Driver:
    """The app under a pilot, driven by what is on its screen."""

    def __init__(self, app, pilot):
        self.app, self.pilot, self.press = app, pilot, pilot.press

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
        await until(lambda: all(text in self.screen for text in texts), 30, f"{texts} to show")

    async def see_times(self, text, count):
        await until(lambda: self.screen.count(text) == count, 30, f"{text!r} to show {count} times")

    async def send(self, text, *, wait=True):
        self.prompt.value = text
        await self.press("enter")
        await self.pilot.pause()
        if wait:
            await self.rest()

    async def rest(self):
        await until(lambda: not self.bench.task.is_at_work, 180, "the task to stop working")
        await self.pilot.pause()

    async def click(self, text):
        await self.see(text)
        await self.pilot.click(offset=self.where(text))

    def where(self, text):
        return next((line.index(text), y) for y, line in enumerate(self.screen.split("\n")) if text in line)


@asynccontextmanager
async def running(*agents, size=(120, 36), startup=None, options=None, shared=None, in_process=True, **more):
    """A host in this process starts sooner, and speaks the same JSON as one in the background."""
    given = read_options({"shared": shared, **(options or {})})
    startup = startup or Startup(load_config(), os.getcwd(), list(agents), given, **more)
    startup.in_process = in_process
    app = AgentShellApp(startup)
    async with app.run_test(size=size, notifications=True) as pilot:
        await pilot.pause()
        _running_apps.append(app)
        try:
            yield Driver(app, pilot)
        finally:
            _running_apps.remove(app)
