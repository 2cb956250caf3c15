"""The dialog in which the user edits a commit message, and chooses whether an agent's own commits are kept."""

from collections.abc import Awaitable, Callable, Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.landing import CommitChoice, Draft
from agentshell_core.model.text import inert, one_line, plural

from ..render.rows import Span
from ..widgets.label import Label
from ..widgets.text_box import TextBox
from .dialogs import Dialog

_COMMITS_SHOWN = 4


class CommitMessageDialog(Dialog[CommitChoice]):
    """Opens at once with `message`. What `drafting` returns takes its place, unless the user has begun to type.

    `commits` are the subjects of the agent's own commits. With `is_all_committed`, keeping them needs no message.
    """

    HINT = "Enter commits · Ctrl+J adds a line · Esc closes"
    BINDINGS = [
        Binding("enter", "submit", priority=True),
        Binding("shift+enter,alt+enter,ctrl+j", "newline", priority=True),
        Binding("tab", "keep_or_squash", priority=True),
    ]
    DEFAULT_CSS = "CommitMessageDialog TextArea, CommitMessageDialog TextArea:focus { max-height: 30vh; }"

    def __init__(
        self,
        title: str,
        message: str,
        body: Sequence[Span] = (),
        *,
        drafting: Callable[[], Awaitable[Draft]] | None = None,
        commits: Sequence[str] = (),
        is_all_committed: bool = False,
    ) -> None:
        super().__init__(title, body)
        self._first_message = inert(message)
        self._drafting = drafting
        self._commits = commits
        self._is_all_committed = is_all_committed
        self._keeps_commits = False
        self._state_of_draft = ""
        self._text = TextBox(self._first_message, compact=True, highlight_cursor_line=False)
        self._text.cursor_blink = False
        self._hints = Label()

    def content(self) -> ComposeResult:
        yield self._text
        yield self._hints

    def on_mount(self) -> None:
        self._text.move_cursor(self._text.document.end)
        if self._drafting:
            self._state_of_draft = "The agent is drafting a message…"
            self.run_worker(self._take_draft(self._drafting))  # Closing the dialog cancels it.
        self._show_hints()

    async def _take_draft(self, drafting: Callable[[], Awaitable[Draft]]) -> None:
        try:
            draft = await drafting()
        except AgentShellError as error:
            draft = Draft(self._first_message, note=str(error))
        self._state_of_draft = draft.note
        if draft.is_by_agent and self._text.text == self._first_message:
            self._text.text = inert(draft.message)
            self._text.move_cursor(self._text.document.end)
            self._state_of_draft = "The agent drafted this."
        self._show_hints()

    def _show_hints(self) -> None:
        spans: list[Span] = []
        if self._state_of_draft:
            spans.append((f"{one_line(self._state_of_draft, 220)}\n", "muted"))
        if self._commits:
            spans += self._words_on_commits()
        self._hints.show(spans)

    def _words_on_commits(self) -> list[Span]:
        commits = plural(len(self._commits), "commit")
        if not self._keeps_commits:
            return [(f"This squashes the agent's {commits}.", ""), (" Tab keeps them.\n", "muted")]
        spans: list[Span] = [(f"This keeps the agent's {commits}.", ""), (" Tab squashes them.\n", "muted")]
        spans += [(f"  {one_line(subject, 68)}\n", "") for subject in self._commits[:_COMMITS_SHOWN]]
        if len(self._commits) > _COMMITS_SHOWN:
            spans.append((f"  and {len(self._commits) - _COMMITS_SHOWN} more\n", "muted"))
        if self._is_all_committed:
            spans.append(("They hold all of the work, so the message is not used.\n", "muted"))
        else:
            spans.append(("The message is for what it left uncommitted.\n", "muted"))
        return spans

    def action_keep_or_squash(self) -> None:
        self._keeps_commits = bool(self._commits) and not self._keeps_commits
        self._show_hints()

    def action_newline(self) -> None:
        self._text.insert("\n")

    def action_submit(self) -> None:
        message = self._text.text.strip()
        if message:
            self.dismiss(CommitChoice(message, self._keeps_commits))
        else:
            self.notify("The commit message is empty.", severity="warning")
