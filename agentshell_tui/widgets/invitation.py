"""What a pane shows before its first prompt."""

from textual.app import ComposeResult
from textual.containers import Container

from agentshell_core.model.text import one_line
from agentshell_core.model.views import SessionView

from ..base_app import app_of
from ..render.rows import Span, joined
from .label import Label

_TIPS = (
    ("main.access", "ask, edit or plan"),
    ("main.add", "add an agent, and compare their work"),
    ("app.sessions", "go on with earlier work"),
    ("app.help", "see the keys"),
)


class Invitation(Container):
    """The invitation names the pane's agent, and says what the user should know before sending it a prompt."""

    DEFAULT_CSS = """
    Invitation { height: 100fr; align: center middle; padding-right: 1; overflow: hidden; display: none; }
    Invitation > Label { width: auto; max-width: 100%; }
    """

    def __init__(self, session: SessionView) -> None:
        super().__init__()
        self._session = session
        self._words = Label()

    def compose(self) -> ComposeResult:
        yield self._words

    def sync(self) -> None:
        """Show the invitation while the pane is empty, and else hide it."""
        self.display = not self._session.transcript.blocks and not self._session.is_busy
        if self.display:
            self._words.show(joined([self._greeting(), self._tips(), self._caveat()], ("\n\n", "")))
            self._words.refresh(layout=True)

    def _greeting(self) -> list[Span]:
        session = self._session
        bench = app_of(self).bench
        if bench.blind:
            return [(bench.name_of(session), "primary bold")]
        name = (f"{one_line(session.agent.label)}\n", f"{bench.accent(session)} bold")
        problem = bench.problem_of(session)
        if problem:
            fix = (f"\n{one_line(problem.fix or '')}", "")
            return [name, (one_line(problem.reason or ""), "warning"), fix]
        if session.agent.is_scripted:
            return [name, ("It has no model behind it.", "muted")]
        if len(bench.sessions) > 1:
            return [name, ("Waits for your prompt.", "muted")]
        return [name, ("What shall it do? Type below, and press Enter.", "")]

    def _tips(self) -> list[Span]:
        """List the first things to try. Several panes would only repeat them."""
        app = app_of(self)
        if len(app.bench.sessions) > 1:
            return []
        key_width = max(len(app.keymap.label(action_id)) for action_id, _ in _TIPS) + 2
        lines = []
        for action_id, words in _TIPS:
            key = app.keymap.label(action_id).ljust(key_width)
            lines.append([(key, f"key!{action_id}"), (words, f"muted!{action_id}")])
        return joined(lines, ("\n", ""))

    def _caveat(self) -> list[Span]:
        """Say that some rules hold only in part. It is said here once, since the user need do nothing about it."""
        weak_rules = self._session.state.weak_rules
        if app_of(self).startup.demo or not any(row.level == "partial" for row in weak_rules):
            return []
        key = app_of(self).keymap.label
        spans = [("Some rules hold only in part.\n", "muted"), (f"{key('app.rules')} says which.", "muted!app.rules")]
        if not self._session.request.policy.sandbox and any(row.sandbox_closes for row in weak_rules):
            spans.append((f"\n{key('app.sandbox')} turns the sandbox on.", "muted!app.sandbox"))
        return spans
