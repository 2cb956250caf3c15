"""The diff of the candidate that the user is reading, with its file list. It fetches what it shows."""

import asyncio
from collections.abc import Awaitable, Callable

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import Horizontal

from agentshell_core.model.commands.reviewing import ReadBlob, ReadFileDiffs
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import FileDiff
from agentshell_core.model.errors import AgentShellError
from agentshell_core.model.text import one_line

from ..base_app import app_of
from ..render.code import lexer_for_file
from ..render.diff.colours import lex_whole
from ..render.diff.document import DiffDocument, Place
from ..render.diff.items import CodeLine, Heading, Item, OtherCandidatesFile, Remark
from ..render.diff.painting import counts
from ..render.rows import Span, width_of
from ..workbench import Workbench
from .diff_view import DiffView
from .file_list import FileList
from .label import styled

_LIST_FROM = 110  # Columns.
_REST_SECONDS = 0.25  # The cursor stands still this long before whole files are read for their colours.
_LETTERS = {"added": ("A", "success"), "deleted": ("D", "error"), "renamed": ("R", "warning")}
_CHOSEN: Span = ("■", "primary")


class DiffPanel(Horizontal):
    """This panel holds the file list and the diff, and keeps both in step with what the user is reading."""

    DEFAULT_CSS = "DiffPanel { height: 1fr; border-top: solid $panel; border-title-color: $text-muted; }"

    def __init__(self) -> None:
        super().__init__()
        self.view = DiffView(self._mark)
        self._list = FileList(self.describe)
        self.candidate: Candidate | None = None  # Whose diff it shows, which is not yet so while it loads another's.
        self.paths_of_others: list[str] = []  # Changed by others, and not by this candidate.
        self._is_against_base = True
        self._wanted: object = None
        self._place_shown: object = None
        self._fetched: dict[tuple[str, str, bool], list[FileDiff]] = {}

    def compose(self) -> ComposeResult:
        yield from (self._list, self.view)

    @property
    def _bench(self) -> Workbench:
        return app_of(self).bench

    def on_resize(self) -> None:
        self._list.display = self.size.width >= _LIST_FROM
        self._show_place()

    # Fetching.

    def sync(self) -> None:
        """Bring the panel up to date. The diff is loaded again only if something that it depends on has changed."""
        bench = self._bench
        reading = bench.reading
        comparison = bench.comparison
        candidate = reading.current(comparison)
        trees = candidate and reading.trees(comparison, candidate)
        everyone = [(each.result.id, each.tree, bench.numbered_name(each)) for each in bench.candidates]
        wanted = (candidate and candidate.result.id, trees, reading.ignores_whitespace, everyone)
        if wanted != self._wanted:
            self._wanted = wanted
            self._start("diff", self._load)
        if reading.is_side_by_side != self.view.wants_side_by_side:
            self.view.wants_side_by_side = reading.is_side_by_side
            self.view.keeping_the_place()
        self._show_comments()

    def _start(self, what: str, work: Callable[[], Awaitable[None]]) -> None:
        """Start some work in place of the last of its kind."""
        self.run_worker(work, group=what, exclusive=True)

    async def _files(self, old: str, new: str) -> list[FileDiff]:
        bench = self._bench
        key = (old, new, bench.reading.ignores_whitespace)
        if key not in self._fetched:
            self._fetched[key] = await bench.client.call(ReadFileDiffs(bench.comparison.cwd, *key))
        return self._fetched[key]

    async def _load(self) -> None:
        """Show the candidate's own diff first, and then what the others did to the same files."""
        reading = self._bench.reading
        comparison = self._bench.comparison
        candidate = reading.current(comparison)
        trees = None
        if candidate:
            trees = reading.trees(comparison, candidate)
        self.view.empty = self._why_empty(candidate, has_trees=trees is not None)
        files: list[FileDiff] = []
        if trees:
            try:
                files = await self._files(*trees)
            except AgentShellError as error:
                self.view.empty = one_line(str(error), 1000)
        self._is_against_base = candidate is not None and reading.is_against_base(comparison, candidate)
        self.candidate = candidate
        self.paths_of_others = []
        if files is not self.view.document.files:
            self.view.load(DiffDocument(files, lambda file: file.is_generated or file.identity in reading.read))
        self._show_comments()
        if candidate and self._is_against_base:
            await self._load_others(candidate)

    def _why_empty(self, candidate: Candidate | None, *, has_trees: bool) -> str:
        if candidate is None:
            return "Nothing to show yet. A diff is here once an agent has finished a turn."
        if self._bench.reading.is_last_turn:
            if has_trees or candidate.tree:
                return "Its last turn changed nothing."
            return "No changes are known."
        if has_trees:
            return "No differences."
        return "No changes of its own are known: it wrote nothing, shares its files, or is not in a repository."

    async def _load_others(self, candidate: Candidate) -> None:
        """Fetch the other candidates' diffs, to show who else changed each file."""
        bench = self._bench
        others = dict[str, list[OtherCandidatesFile]]()
        for other in bench.candidates:
            if other.result.id != candidate.result.id and other.base and other.tree and not other.is_selection:
                name, style = bench.numbered_name(other)
                short_name = (bench.short_name(other), style)
                try:
                    files = await self._files(other.base, other.tree)
                except AgentShellError:  # Its own diff says why.
                    continue
                for file in files:
                    others.setdefault(file.path, []).append(OtherCandidatesFile((name, style), short_name, file))
        document = self.view.document
        self.paths_of_others = sorted(others.keys() - {file.path for file in document.files})
        if others != document.others:
            self.view.keeping_the_place(lambda: document.set_others(others))
        self._show_place()

    def _show_comments(self) -> None:
        own_id = self.candidate and self.candidate.result.id
        self.view.document.set_comments([each for each in self._bench.comparison.comments if each.candidate == own_id])
        self.view.redraw()
        self._show_place()

    # What it shows.

    def on_diff_view_moved(self) -> None:
        place = (self.view.document, self.view.cursor.file)
        if place != self._place_shown:
            self._place_shown = place
            self.call_after_refresh(self._show_place)  # The code is painted first, and need not wait for the list.
        self._start("colours", self._colour_visible_files)

    async def _colour_visible_files(self) -> None:
        """Read the visible files whole once the cursor rests, which makes their colours exact."""
        await self.view.prepare_next_page()
        await asyncio.sleep(_REST_SECONDS)
        document = self.view.document
        bench = self._bench
        for number in self.view.visible_files:
            file = document.files[number]
            is_code = file.body and not document.is_folded(number) and lexer_for_file(file.path)
            if not is_code:
                continue
            blobs = [file.new_blob]
            if file.removed:
                blobs.append(file.old_blob)
            for blob in blobs:
                if blob and blob not in document.lexed:
                    try:
                        text = await bench.client.call(ReadBlob(bench.comparison.cwd, blob))
                    except AgentShellError:  # The colours from the hunks alone stay.
                        text = ""
                    document.set_lexed(number, blob, await asyncio.to_thread(lex_whole, file.path, text))
                    self.view.redraw()
        await self.view.prepare_next_page()

    def _show_place(self) -> None:
        """Show the cursor's file in the list and in the title."""
        files = self.view.document.files
        current = -1
        title = ""
        if files:
            current = self.view.cursor.file
            title = f"File {current + 1} of {len(files)}: {files[current].path}"
        self._list.show(len(files) + len(self.paths_of_others), current)
        self.border_title = styled(self, [(one_line(title, 300), "")])

    def on_file_list_chosen(self, event: FileList.Chosen) -> None:
        self.go_to_file(event.row)

    def go_to_file(self, row: int) -> None:
        """Go to the file in a row of the list. A file that only others changed leads to the first of them."""
        document = self.view.document
        bench = self._bench
        if row < len(document.files):
            self.view.go_to(Place(row), near_top=True)
        elif row - len(document.files) < len(self.paths_of_others):
            path = self.paths_of_others[row - len(document.files)]
            owners = (each for each in bench.candidates if each.changes and path in each.changes.files)
            bench.reading.candidate = next((each.result.id for each in owners), bench.reading.candidate)
            self.view.wanted_path = path
            bench.changed()

    def _mark(self, file: FileDiff, item: Item) -> Span | None:
        """Return the symbol that says that a file or a hunk is chosen, or that a file has been read."""
        reading = self._bench.reading
        candidate = self.candidate if self._is_against_base else None
        if isinstance(item, Heading):
            if candidate and reading.is_chosen(candidate, file):
                if reading.is_chosen_whole(candidate, file):
                    return _CHOSEN
                return "◩", "primary"
            if file.identity in reading.read:
                return "✓", "success"
            return None
        if not candidate or not isinstance(item, CodeLine | Remark):
            return None
        if item.change and reading.is_chosen(candidate, file, item.change.hunk):
            return _CHOSEN
        return None

    def describe(self, row: int, width: int) -> list[Span]:
        """Return the spans of a row of the file list."""
        document = self.view.document
        before: list[Span] = [("    ", "")]
        after: list[Span] = []
        file = None
        if row < len(document.files):
            file = document.files[row]
            path = file.path
            name_style = ""
            letter, style = _LETTERS.get(file.status, ("M", "muted"))
            before = [self._mark(file, Heading(False)) or (" ", ""), (f" {letter} ", style)]
            comments = document.comment_count(row)
            if comments:
                after.append((f" ✎{comments}", "warning"))
            after += counts(file)
        else:
            path = self.paths_of_others[row - len(document.files)]
            name_style = "muted"
        after += self._numbers_of_others(path, file)
        room = max(8, width - width_of(before) - width_of(after) - 1)
        name = one_line(path, 1000)
        while cell_len(name) > room:
            name = f"…{name[max(2, len(name) - room + 1) :]}"
        padding = " " * (room - cell_len(name))
        return [*before, (name + padding, name_style), *after]

    def _numbers_of_others(self, path: str, own: FileDiff | None) -> list[Span]:
        """List the panes of the others who changed a file, each after `=` if its change is the same as `own`."""
        spans: list[Span] = []
        lead = " also " if own else " only "
        for other in self.view.document.others.get(path, ()):
            number, style = other.short_name
            if own is not None and other.file.identity == own.identity:
                number = f"={number}"
            spans += [(lead, "muted"), (number, style)]
            lead = " "
        return spans
