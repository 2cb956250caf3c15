"""`!command`: runs in the targeted panes' directories, and shows what it printed."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from agentshell_core import figures, planning
from agentshell_core.errors import UsageError
from agentshell_core.events import Notice, Text
from agentshell_core.policy.calls import Call
from agentshell_core.policy.judge import PolicyJudge
from agentshell_core.policy.rules import Policy
from agentshell_core.text import fenced, one_line
from agentshell_core.transcript import Transcript

from ..seat import Seat
from ..widgets.label import Label, app_of
from ..widgets.transcript_view import TranscriptView
from ..workbench import Workbench
from .dialogs import Dialog


def places(bench: Workbench, command: str, seats: Sequence[Seat]) -> list[str]:
    """Where a command runs. The user typed it, so only the bash denies can stop it."""
    found = [(s.session.request.cwd, s.session.record.home, s.session.request.policy) for s in seats]
    for cwd, home, own in found or [(bench.cwd, None, bench.policy)]:
        policy, _ = planning.with_repository(own, home or cwd)
        deny, required = (
            tuple(rule for rule in rules if rule.kind == "bash") for rules in (policy.deny, policy.required)
        )
        decision = PolicyJudge(Policy("full", (), deny, policy.exceptions, required), cwd)(Call("bash", target=command))
        if decision.verdict != "allow":
            raise UsageError(f"Refused by {decision.rule.removeprefix('access full: ')}.")
    return list(dict.fromkeys(cwd for cwd, _, _ in found)) or [bench.cwd]


class CommandDialog(Dialog[None]):
    BINDINGS = [Binding("a", "attach")]
    DEFAULT_CSS = "CommandDialog > Vertical { width: 110; height: 80%; }"

    def __init__(self, command: str, folders: list[str]) -> None:
        super().__init__(f"! {command}")
        self._command, self._folders = command, folders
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
        bench = app_of(self).bench
        async for folder, done in bench.shell.run(
            self._command,
            {each: bench.variables_in(each) for each in self._folders},
            bench.catalog.config.limits.command_seconds,
        ):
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
        if self._done:
            bench = app_of(self).bench
            bench.attachments.append((f"!{one_line(self._command, 30)}", "\n\n".join(self._said)))
            bench.changed()
            self.dismiss(None)
