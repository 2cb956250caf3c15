"""`!command`: runs in the targeted panes' directories, and shows what it printed."""

from textual.app import ComposeResult
from textual.binding import Binding

from agentshell_core.model import figures
from agentshell_core.model.commands.live import RunShellCommand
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
        self._request, self._command = request, request.command
        self._transcript = Transcript()
        self._view = TranscriptView(self._transcript)
        self._hint = Label(("● running. Esc stops it.", "primary"))
        self._said: list[str] = []
        self._done = False

    def content(self) -> ComposeResult:
        yield from (self._view, self._hint)

    def on_mount(self) -> None:
        self.run_worker(self._run())

    async def _run(self) -> None:
        app = app_of(self)
        try:
            results = await app.bench.client.call(self._request)
        except AgentShellError as error:
            results = []
            app.complain(error)
        for folder, done in results:
            ending = done.error or f"exit code {done.exit_code}"
            self._transcript.apply(
                Notice(
                    f"{folder}: {ending}, {figures.seconds(done.duration)}",
                    "warning" if done.exit_code != 0 else "info",
                )
            )
            self._transcript.apply(Text(fenced(done.output or "(no output)")))
            self._said.append(f"$ {self._command}\n{done.output}\n({ending}, in {folder})")
            self._view.redraw()
        self._done = True
        self._hint.show([("a", "key!screen.attach"), (" Attach the output to the next prompt", "!screen.attach")])

    def action_attach(self) -> None:
        if self._done and self.is_active:
            bench = app_of(self).bench
            bench.attachments.append((f"!{one_line(self._command, 30)}", "\n\n".join(self._said)))
            bench.changed()
            self.dismiss(None)
