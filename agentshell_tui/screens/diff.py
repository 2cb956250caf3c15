"""One candidate's diff on the whole screen: to read, to comment on, and to choose parts from."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace
from textual.app import ComposeResult

from agentshell_core.model.commands.reviewing import AddComments, ReadBlob, RemoveComments
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import FileDiff, Gap
from agentshell_core.model.errors import UsageError
from agentshell_core.model.feedback import Comment
from agentshell_core.model.record import new_id
from agentshell_core.model.text import one_line, plural

from ..keys import bindings
from ..render.diff.document import Place
from ..render.diff.items import Code, Heading, Item, Remark
from ..render.rows import Span, width_of
from ..render.status import verdict_of
from ..widgets.diff_panel import DiffPanel
from ..widgets.label import KeyBar, Label
from . import correcting, keeping
from .base import Page
from .dialogs import Choose, Enter, Write, ask

_FILES_LISTED_WIDTH = 70
_LINES_QUOTED = 4


class DiffScreen(Page):
    SCOPES = ("diff",)
    BINDINGS = bindings("diff", priority=True)
    DEFAULT_CSS = "DiffScreen #state { height: 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self) -> None:
        super().__init__()
        self._title, self._state = Label(classes="title"), Label(id="state", classes="note")
        self.panel = DiffPanel()
        self.view = self.panel.view

    def compose(self) -> ComposeResult:
        yield from (self._title, self._state, self.panel, KeyBar("diff"))

    def on_mount(self) -> None:
        if candidate := self.bench.reading.current(self.bench.comparison):
            self.bench.reading.candidate = candidate.result.id  # A new ranking must not change what is being read.
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    # What it shows.

    def redraw(self) -> None:
        bench = self.bench
        if bench.reading.drop_outdated_choices(bench.comparison):
            self.notify("A candidate has changed, so what you chose from it is no longer chosen.", severity="warning")
        self._title.show(self._candidates())
        self._state.show(self._facts())
        self.panel.sync()

    def _candidates(self) -> list[Span]:
        """Where they do not all fit, the others keep only their number and their verdict."""
        bench, tabs = self.bench, list[Span]()
        current = bench.reading.current(bench.comparison)
        for are_named in (True, False):
            tabs = [("Diff ", "bold")]
            for place, each in enumerate(bench.comparison.ranked(), 1):
                (name, style), click = bench.candidate_name(each), f"!screen.show({place - 1})"
                is_current = current is not None and each.result.id == current.result.id
                words, verdict_style = verdict_of(each, bench.session(each.result.id))
                label = f" #{place} {name} " if is_current or are_named else f" #{place} "
                tabs += [(label, f"{style}{' reverse' * is_current}{click}")]
                tabs += [(f" {words} " if is_current else f"{words[0]} ", verdict_style + click)]
            if width_of(tabs) <= self.size.width - 2:
                break
        return tabs

    def _facts(self) -> list[Span]:
        bench, reading = self.bench, self.bench.reading
        if (candidate := reading.current(bench.comparison)) is None:
            return []
        rival = reading.rival(bench.comparison, candidate)
        if reading.is_last_turn:
            spans = [("Last turn only", "warning")]
        else:
            spans = [(f"Against {bench.candidate_name(rival)[0]}", "warning") if rival else ("All changes", "muted")]
        spans += [(", whitespace ignored" * reading.ignores_whitespace, "warning")]

        def offer(state: str, style: str, action: str, outcome: str) -> list[Span]:
            return [(f" · {state}: ", style), (self.key(f"diff.{action}"), "key"), (f" {outcome}", "muted")]

        if self.view.range_start:
            return spans + offer("Move to the end of the range", "primary", "comment", "to comment")
        if comments := correcting.comments_on(bench.comparison, candidate):
            spans += offer(plural(len(comments), "comment"), "warning", "send", "to send")
        if parts := reading.parts:
            count = sum(len(part.hunks or [None]) for part in parts)
            spans += offer(f"{plural(count, 'part')} chosen", "primary", "apply", "to check and apply")
        return spans

    @property
    def _file(self) -> FileDiff | None:
        files = self.view.document.files
        return files[self.view.cursor.file] if files else None

    @property
    def _item(self) -> Item | None:
        return self.view.document.item_at(self.view.cursor) if self._file else None

    def _with_candidate(self, flow: Callable[[Page, Candidate], Awaitable[object]]) -> None:
        if candidate := self.bench.reading.current(self.bench.comparison):
            self.attempt(flow(self, candidate))

    # Moving.

    def action_back(self) -> None:
        """Esc first ends a range or a search."""
        if self.view.range_start or self.view.sought:
            self.view.range_start, self.view.sought = None, ""
            self.redraw()
        else:
            super().action_back()

    def action_up(self) -> None:
        self.view.move(-1)

    def action_down(self) -> None:
        self.view.move(1)

    def action_page_up(self) -> None:
        self.view.scroll_rows(2 - max(3, self.view.size.height))

    def action_page_down(self) -> None:
        self.view.scroll_rows(max(3, self.view.size.height) - 2)

    def action_top(self) -> None:
        self.panel.go_to_file(0)

    def action_bottom(self) -> None:
        if files := self.view.document.files:
            self.view.go_to(Place(len(files) - 1, len(self.view.document.items(len(files) - 1)) - 1))

    def action_next_hunk(self, step: int = 1) -> None:
        if self._file and (place := self.view.document.next_stop(self.view.cursor, step)):
            self.view.go_to(place, near_top=not self.view.shows_well(place))

    def action_previous_hunk(self) -> None:
        self.action_next_hunk(-1)

    def action_next_file(self) -> None:
        if self.view.cursor.file + 1 < len(self.view.document.files):
            self.panel.go_to_file(self.view.cursor.file + 1)

    def action_previous_file(self) -> None:
        if self._file:
            self.panel.go_to_file(max(0, self.view.cursor.file - (self.view.cursor.item == 0)))

    def action_files(self) -> None:
        async def choose() -> None:
            count = len(self.view.document.files) + len(self.panel.paths_of_others)
            choices = [(self.panel.describe(row, _FILES_LISTED_WIDTH), row) for row in range(count)]
            if choices and (row := await ask(self, Choose("Files", choices, start=self.view.cursor.file))) is not None:
                self.panel.go_to_file(row)

        self.attempt(choose())

    def action_show(self, number: int) -> None:
        if ranked := self.bench.comparison.ranked():
            self.bench.reading.candidate = ranked[number % len(ranked)].result.id
            self.bench.changed()

    def action_next_candidate(self, step: int = 1) -> None:
        comparison = self.bench.comparison
        if current := self.bench.reading.current(comparison):
            self.action_show([each.result.id for each in comparison.ranked()].index(current.result.id) + step)

    def action_previous_candidate(self) -> None:
        self.action_next_candidate(-1)

    def action_find(self) -> None:
        async def search() -> None:
            if text := await ask(self, Enter("Search in the diff", self.view.sought)):
                self.view.sought = text
                self.action_next_match()

        self.attempt(search())

    def action_next_match(self, step: int = 1) -> None:
        if not self.view.sought:
            self.notify(f"{self.key('diff.find')} starts a search.")
        elif self._file and (place := self.view.document.find(self.view.sought, self.view.cursor, step)):
            self.view.go_to(place, near_top=not self.view.shows_well(place))
        else:
            self.notify(f"{self.view.sought!r} is not in this diff.")

    def action_previous_match(self) -> None:
        self.action_next_match(-1)

    # How it is shown.

    def on_diff_view_activated(self) -> None:
        if isinstance(self._item, Heading | Gap):
            self.action_open()

    def action_open(self) -> None:
        view, item = self.view, self._item
        if isinstance(item, Heading):
            view.document.fold(view.cursor.file, not item.is_folded)
            view.redraw()
        elif isinstance(item, Gap):
            self.load("context", partial(self._unfold, view.cursor.file, item))
        elif item:
            self.action_comment()

    async def _unfold(self, number: int, gap: Gap) -> None:
        document = self.view.document
        if not document.has_context(number):
            blob = document.files[number].new_blob or ""
            document.set_context(number, await self.call(ReadBlob(self.bench.comparison.cwd, blob)))
        document.unfold(number, gap)
        self.view.redraw()

    def action_mark_read(self) -> None:
        if file := self._file:
            self.bench.reading.read ^= {file.identity}
            number, is_read = self.view.cursor.file, file.identity in self.bench.reading.read
            self.view.document.fold(number, is_read)
            self.view.redraw()
            self.panel.go_to_file(min(number + is_read, len(self.view.document.files) - 1))
            self.redraw()

    def action_whitespace(self) -> None:
        self.bench.reading.ignores_whitespace ^= True
        self.bench.changed()

    def action_layout(self) -> None:
        self.bench.reading.is_side_by_side = not self.view.is_side_by_side
        self.bench.changed()

    def action_last_turn(self) -> None:
        self.bench.reading.is_last_turn ^= True
        self.bench.changed()

    def action_against(self) -> None:
        self._with_candidate(correcting.choose_rival)

    # Correcting.

    def action_range(self) -> None:
        self.view.range_start = None if self.view.range_start or not self._file else self.view.cursor
        self.redraw()

    def action_comment(self) -> None:
        file, item, candidate = self._file, self._item, self.panel.candidate
        if file and candidate:
            is_rewritten = isinstance(item, Comment) and not self.view.range_start
            comment = (
                item if isinstance(item, Comment) and is_rewritten else _blank(candidate, file, self.view.selected)
            )
            self.attempt(self._write(comment))

    async def _write(self, comment: Comment) -> None:
        lines = [item.new or item.old for item in self.view.selected if isinstance(item, Code)]
        quote = "\n".join(one_line(line.text, 70) for line in lines[:_LINES_QUOTED] if line)
        body = [(quote, "muted")] if quote else []
        if text := await ask(self, Write(f"Comment on {comment.place}", comment.text, body)):
            self.view.range_start = None
            await self.call(AddComments(self.bench.task.id, [replace(comment, text=text)]))

    def action_dismiss_comment(self) -> None:
        if isinstance(item := self._item, Comment):
            self.attempt(self.call(RemoveComments(self.bench.task.id, [item.id])))
        else:
            self.notify(f"Move to a comment first. {self.key('diff.next_hunk')} stops at each.")

    def action_send(self) -> None:
        self._with_candidate(correcting.send_comments)

    def action_reply(self) -> None:
        self._with_candidate(correcting.reply)

    def action_failure(self) -> None:
        self._with_candidate(correcting.send_failure)

    def action_review(self) -> None:
        self._with_candidate(correcting.cross_review)

    def action_edit(self) -> None:
        if (file := self._file) and (candidate := self.panel.candidate):
            self.attempt(
                correcting.edit(self, candidate, file.path, self.view.document.line_near(self.view.cursor) or 1)
            )

    def action_copy(self) -> None:
        lines = [item.new or item.old for item in self.view.selected if isinstance(item, Code)] if self._file else []
        if text := "\n".join(line.text for line in lines if line) or (self._file.path if self._file else ""):
            self.view.range_start = None
            self.ui.copy(text, plural(len(lines), "line") if lines else "the path")
            self.redraw()

    # Choosing.

    def action_choose(self) -> None:
        item = self._item
        if isinstance(item, Code | Remark) and item.change is None and self._file and self._file.has_hunks_to_pick:
            self.notify(f"Move to a changed line, or choose the file with {self.key('diff.choose_file')}.")
        elif isinstance(item, Code | Remark | Heading):
            self._toggle(item)

    def action_choose_file(self) -> None:
        self._toggle(None)

    def _toggle(self, item: Item | None) -> None:
        bench, file, candidate = self.bench, self._file, self.panel.candidate
        if file is None or candidate is None:
            return
        change = item.change if isinstance(item, Code | Remark) and file.has_hunks_to_pick else None
        if not bench.reading.is_against_base(bench.comparison, candidate):
            self.ui.complain(UsageError("Parts are chosen from all of a candidate's changes. Show those first."))
        elif change and bench.reading.ignores_whitespace:
            self.ui.complain(
                UsageError(f"This hunk hides changes of whitespace. {self.key('diff.whitespace')} shows them.")
            )
        elif candidate.result.workspace.worktree is None:
            self.ui.complain(UsageError("This agent worked in your own files, so its changes are there already."))
        else:
            bench.reading.toggle(candidate, file, change.hunk if change else None)
            bench.changed()

    def action_drop_choices(self) -> None:
        self.bench.reading.drop_choices()
        self.bench.changed()

    def action_apply(self) -> None:
        self._with_candidate(keeping.apply_chosen)


def _blank(candidate: Candidate, file: FileDiff, items: list[Item]) -> Comment:
    """On the new lines among these, or else the removed ones, or else the file."""
    comment = Comment(id=new_id(), candidate=candidate.result.id, text="", path=file.path)
    codes = [item for item in items if isinstance(item, Code)]
    if new := [code.new.new for code in codes if code.new and code.new.new]:
        return replace(comment, first=new[0], last=new[-1], blob=file.new_blob)
    if old := [code.old.old for code in codes if code.old and code.old.old]:
        return replace(comment, side="old", first=old[0], last=old[-1], blob=file.old_blob)
    return comment
