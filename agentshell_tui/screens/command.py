"""The dialog for a `!command`: it runs the command in the targeted panes' directories, and shows what it printed."""

from textual.app import ComposeResult
from textual.binding import Binding

from agentshell_core.model import figures
from agentshell_core.model.commands.live import RunShellCommand
from agentshell_core.model.completed import Completed
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.events import Notice, Text
from agentshell_core.model.text import fenced, one_line
from agentshell_core.model.transcript import Transcript

from ..base_app import app_of
from ..widgets.label import Label
from ..widgets.transcript_view import TranscriptView
from .dialogs import Dialog


class CommandDialog(Dialog[None]):
    BINDINGS = [Binding("a", "attach")]
    DEFAULT_CSS = "CommandDialog > Vertical { width: 110; height: 80%; }"

    def __init__(self, request: RunShellCommand) -> None:
        super().__init__(f"! {request.command}")
        self._request = request
        self._transcript = Transcript()
        self._view = TranscriptView(self._transcript)
        self._hint = Label(("● running. Esc stops it.", "primary"))
        self._reports: list[str] = []  # One for each directory, as an agent would be given it.
        self._has_ended = False

    def content(self) -> ComposeResult:
        yield self._view
        yield self._hint

    def on_mount(self) -> None:
        self.run_worker(self._run())

    async def _run(self) -> None:
        app = app_of(self)
        try:
            results = await app.bench.client.call(self._request)
        except AgentShellError as error:
            results = []
            app.complain(error)
        for folder, completed in results:
            self._show_result(folder, completed)
        self._has_ended = True
        self._hint.show([("a", "key!screen.attach"), (" Attach the output to the next prompt", "!screen.attach")])

    def _show_result(self, folder: str, completed: Completed) -> None:
        ending = completed.error or f"exit code {completed.exit_code}"
        summary = f"{folder}: {ending}, {figures.seconds(completed.duration)}"
        self._transcript.apply(Notice(summary, "info" if completed.exit_code == 0 else "warning"))
        self._transcript.apply(Text(fenced(completed.output or "(no output)")))
        self._reports.append(f"$ {self._request.command}\n{completed.output}\n({ending}, in {folder})")
        self._view.redraw()

    def action_attach(self) -> None:
        if not (self._has_ended and self.is_active):
            return
        bench = app_of(self).bench
        label = f"!{one_line(self._request.command, 30)}"
        bench.attachments.append((label, "\n\n".join(self._reports)))
        bench.changed()
        self.dismiss(None)
