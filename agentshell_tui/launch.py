"""Makes the main screen, and starts what the command line has asked of the window.

This module imports the main screen and the actions. A thread loads it while the host opens the first task.
"""

from agentshell_core.model.errors import AgentShellError

from .actions.flows import benches, first_run, pull_requests, resuming, submitting
from .base_app import BaseApp
from .first_task import FirstTask
from .following import UpdateFollower
from .screens.main.screen import MainScreen


class Launch:
    """Holds the main screen, and the follower that keeps it up to date."""

    def __init__(self, ui: BaseApp, first_task: FirstTask) -> None:
        self._ui = ui
        self._first_task = first_task
        ui.keymap.bind(ui, "app")
        self.main = MainScreen(ui.remembered.history, submitting.handle_entered_text)
        self.follower = UpdateFollower(ui, self.main)

    async def begin(self) -> None:
        """Fill the prompt and start what was asked for, once the main screen is up."""
        ui = self._ui
        prompt = self.main.prompt
        prompt.value = ui.startup.draft or ui.remembered.drafts.get(ui.bench.cwd, "")
        if ui.bench.draft:
            prompt.take_back([ui.bench.draft])
            ui.bench.draft = ""
        for warning in ui.tasks.warnings:
            ui.notify(warning, severity="warning", timeout=15)
        ui.set_interval(pull_requests.SECONDS_BETWEEN_LOOKS, self._follow_pull_requests)
        if self._first_task.bench_to_show:
            await benches.show_bench(ui, ui.bench.client, self._first_task.bench_to_show.id)
        elif ui.startup.browse:
            await ui.perform("app.sessions")
        else:
            ui.attempt(self._resume_and_send_first_prompt())

    def _follow_pull_requests(self) -> None:
        """Look at the pull requests, unless the last look is still waiting for a slow forge."""
        is_looking = any(worker.group == "pull requests" and not worker.is_finished for worker in self._ui.workers)
        if not is_looking:
            self._ui.run_worker(pull_requests.follow(self._ui), group="pull requests")

    async def _resume_and_send_first_prompt(self) -> None:
        startup = self._ui.startup
        if self._first_task.to_resume:
            other_agent = next(iter(startup.agents), None)
            try:
                await resuming.resume(self.main, self._first_task.to_resume, startup.options, other_agent)
            except AgentShellError:
                self.main.prompt.take_back([startup.prompt or ""])
                raise
        if startup.prompt:
            submitting.submit(self.main, startup.prompt)
        else:
            await first_run.get_ready(self.main)
