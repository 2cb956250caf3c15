"""The diff screen: one candidate's diff, to read, to comment on, and to choose parts from."""

from textual.app import ComposeResult

from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import FileDiff, Gap
from agentshell_core.model.text import plural

from ..render.diff.items import Heading, Item
from ..render.rows import Span, width_of
from ..render.status import verdict_of
from ..widgets.diff_panel import DiffPanel
from ..widgets.label import KeyBar, Label
from .base import Page


class DiffScreen(Page):
    SCOPES = ("diff",)
    DEFAULT_CSS = "DiffScreen #state { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self) -> None:
        super().__init__()
        self._title = Label(classes="title")
        self._state = Label(id="state", classes="note")
        self.panel = DiffPanel()
        self.view = self.panel.view

    def compose(self) -> ComposeResult:
        yield self._title
        yield self._state
        yield self.panel
        yield KeyBar("diff")

    def on_mount(self) -> None:
        candidate = self.bench.current_candidate
        if candidate:
            self.bench.reading.candidate = candidate.result.id  # A new ranking must not change what is being read.
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    async def on_diff_view_activated(self) -> None:
        if isinstance(self.item, Heading | Gap):
            await self.ui.perform("diff.open")

    @property
    def file(self) -> FileDiff | None:
        """The file under the cursor."""
        files = self.view.document.files
        if not files:
            return None
        return files[self.view.cursor.file]

    @property
    def item(self) -> Item | None:
        """The line, heading, gap or comment under the cursor."""
        if self.file is None:
            return None
        return self.view.document.item_at(self.view.cursor)

    def action_show(self, index: int) -> None:
        """Show the candidate at an index of the tabs, wrapping around. A click on its tab runs this."""
        candidates = self.bench.candidates
        if candidates:
            self.bench.reading.candidate = candidates[index % len(candidates)].result.id
            self.bench.changed()

    def redraw(self) -> None:
        bench = self.bench
        if bench.reading.drop_outdated_choices(bench.comparison):
            self.notify("A candidate has changed, so what you chose from it is no longer chosen.", severity="warning")
        tabs = self._candidate_tabs(names_all=True)
        if width_of(tabs) > self.size.width - 2:
            tabs = self._candidate_tabs(names_all=False)
        self._title.show(tabs)
        self._state.show(self._state_line())
        self.panel.sync()

    def _candidate_tabs(self, *, names_all: bool) -> list[Span]:
        """Return a tab for each candidate. Unless `names_all`, the others keep only their number and their mark."""
        bench = self.bench
        current = bench.current_candidate
        tabs: list[Span] = [("Diff ", "bold")]
        for index, candidate in enumerate(bench.candidates):
            click = f"!screen.show({index})"
            name, name_style = bench.numbered_name(candidate)
            verdict, verdict_style = verdict_of(candidate, bench.session(candidate.result.id))
            if current and candidate.result.id == current.result.id:
                tabs.append((f" {name} ", f"{name_style} reverse{click}"))
                tabs.append((f" {verdict} ", verdict_style + click))
            else:
                label = name if names_all else bench.short_name(candidate)
                mark = verdict[0]
                tabs.append((f" {label} ", name_style + click))
                tabs.append((f"{mark} ", verdict_style + click))
        return tabs

    def _state_line(self) -> list[Span]:
        """Say what the diff is against, and what waits to be sent or applied."""
        reading = self.bench.reading
        candidate = self.bench.current_candidate
        if candidate is None:
            return []
        spans = [self._what_it_is_against(candidate)]
        if reading.ignores_whitespace:
            spans.append((", whitespace ignored", "warning"))
        if self.view.range_start:
            return spans + self._offer("Move to the end of the range", "primary", "diff.comment", "to comment")
        comments = self.bench.comments_on(candidate)
        if comments:
            spans += self._offer(plural(len(comments), "comment"), "warning", "diff.send", "to send")
        if reading.parts:
            count = sum(len(part.hunks or ()) or 1 for part in reading.parts)  # A whole file counts as one part.
            chosen = f"{plural(count, 'part')} chosen"
            if candidate.result.workspace.worktree:
                spans += self._offer(chosen, "primary", "diff.apply", "to check and apply")
            else:
                spans += self._offer(chosen, "primary", "diff.apply", "to commit")
                spans += [(", ", "muted"), (self.key("diff.discard"), "key"), (" to discard", "muted")]
        elif candidate.tree and not candidate.result.workspace.worktree:
            spans += self._offer("In your files", "muted", "diff.apply", "to commit")
            spans += [(", ", "muted"), (self.key("diff.discard"), "key"), (" to discard a hunk", "muted")]
        return spans

    def _what_it_is_against(self, candidate: Candidate) -> Span:
        bench = self.bench
        if bench.reading.is_last_turn:
            return "Last turn only", "warning"
        rival = bench.reading.rival(bench.comparison, candidate)
        if rival is None:
            return "All changes", "muted"
        name, _ = bench.numbered_name(rival)
        return f"Against {name}", "warning"

    def _offer(self, state: str, style: str, action_id: str, outcome: str) -> list[Span]:
        """Return a hint such as `2 comments: s to send`."""
        return [(f" · {state}: ", style), (self.key(action_id), "key"), (f" {outcome}", "muted")]
