"""The actions of the diff screen: moving, changing what is shown, commenting, and choosing parts."""

from functools import partial

from msgspec.structs import replace

from agentshell_core.model.commands.reviewing import AddComments, LocateFile, ReadBlob, RemoveComments, TakeInEdits
from agentshell_core.model.comparison import Candidate
from agentshell_core.model.diffs import FileDiff, Gap, Hunk, Part
from agentshell_core.model.feedback import Comment
from agentshell_core.model.record import new_id
from agentshell_core.model.text import one_line, plural

from .. import terminal
from ..action_types import MOVING, Action, ActionGroup
from ..render.diff.document import Place
from ..render.diff.items import CodeLine, Heading, Item, Remark
from ..screens.dialogs import ChoiceDialog, LineDialog, TextDialog, ask
from ..screens.diff import DiffScreen
from .candidate import (
    APPLY,
    CORRECTING,
    DIFF_AGAINST,
    KEEPING,
    LAND,
    PULL_REQUEST,
    REPLY,
    REVIEW,
    SEND_COMMENTS,
    SEND_FAILURE,
    SEND_FEEDBACK,
    SHELL,
    UPDATE,
    in_footer,
)
from .flows import own_files
from .flows.candidates import about_candidate, no_candidate, on_candidate

_FILE_LIST_WIDTH = 70
_LINES_QUOTED = 4

# Why an action may be unavailable.


def no_file(screen: DiffScreen) -> str | None:
    if screen.file is None or screen.panel.candidate is None:
        return "This diff shows no file."
    return None


def no_file_to_list(screen: DiffScreen) -> str | None:
    if screen.panel.paths_of_others:
        return None
    return no_file(screen)


def no_search(screen: DiffScreen) -> str | None:
    if not screen.view.sought:
        return f"{screen.key('diff.find')} starts a search."
    return None


def not_on_a_comment(screen: DiffScreen) -> str | None:
    if not isinstance(screen.item, Comment):
        return f"Move to a comment first. {screen.key('diff.next_hunk')} stops at each."
    return None


def cannot_edit(screen: DiffScreen) -> str | None:
    host = screen.bench.client.host
    if host:
        return f"These files are on {host}, where your editor cannot reach them."
    return no_file(screen)


def cannot_choose_file(screen: DiffScreen) -> str | None:
    bench = screen.bench
    candidate = screen.panel.candidate
    if screen.file is None or candidate is None:
        return no_file(screen)
    if not bench.reading.is_against_base(bench.comparison, candidate):
        return "Parts are chosen from all of a candidate's changes. Show those first."
    return None


def cannot_choose_here(screen: DiffScreen) -> str | None:
    file = screen.file
    item = screen.item
    reason = cannot_choose_file(screen)
    if reason or file is None or isinstance(item, Heading):
        return reason
    not_on_a_change = f"Move to a changed line, or choose the file with {screen.key('diff.choose_file')}."
    if not isinstance(item, CodeLine | Remark):
        return not_on_a_change
    if file.has_hunks_to_pick and item.change is None:
        return not_on_a_change
    if file.has_hunks_to_pick and screen.bench.reading.ignores_whitespace:
        return f"This hunk hides changes of whitespace. {screen.key('diff.whitespace')} shows them."
    return None


def cannot_discard(screen: DiffScreen) -> str | None:
    reason = about_candidate(own_files.why_not_in_own_files)(screen)
    if reason or screen.bench.reading.parts:
        return reason
    return cannot_choose_here(screen)


# Moving.


def go_back(screen: DiffScreen) -> None:
    """End a range or a search. With neither, close the screen."""
    view = screen.view
    if view.range_start or view.sought:
        view.range_start = None
        view.sought = ""
        screen.redraw()
    else:
        screen.go_back()


def move_by_line(screen: DiffScreen, step: int) -> None:
    screen.view.move(step)


def move_by_page(screen: DiffScreen, step: int) -> None:
    rows = max(3, screen.view.size.height) - 2  # Two rows of the last page stay in view.
    screen.view.scroll_rows(step * rows)


def go_to_top(screen: DiffScreen) -> None:
    screen.panel.go_to_file(0)


def go_to_end(screen: DiffScreen) -> None:
    document = screen.view.document
    if document.files:
        last_file = len(document.files) - 1
        last_item = len(document.items(last_file)) - 1
        screen.view.go_to(Place(last_file, last_item))


def _jump_to(screen: DiffScreen, place: Place) -> None:
    screen.view.go_to(place, near_top=not screen.view.shows_well(place))


def move_by_hunk(screen: DiffScreen, step: int) -> None:
    place = screen.view.document.next_stop(screen.view.cursor, step)
    if place:
        _jump_to(screen, place)


def go_to_next_file(screen: DiffScreen) -> None:
    following = screen.view.cursor.file + 1
    if following < len(screen.view.document.files):
        screen.panel.go_to_file(following)


def go_to_previous_file(screen: DiffScreen) -> None:
    """Go to this file's heading, or from there to the previous file's."""
    cursor = screen.view.cursor
    if cursor.item == 0:
        screen.panel.go_to_file(max(0, cursor.file - 1))
    else:
        screen.panel.go_to_file(cursor.file)


async def list_files(screen: DiffScreen) -> None:
    panel = screen.panel
    count = len(screen.view.document.files) + len(panel.paths_of_others)
    choices = [(panel.describe(row, _FILE_LIST_WIDTH), row) for row in range(count)]
    row = await ask(screen, ChoiceDialog("Files", choices, start=screen.view.cursor.file))
    if row is not None:
        panel.go_to_file(row)


def move_by_candidate(screen: DiffScreen, step: int) -> None:
    current = screen.bench.current_candidate
    if current:
        ids = [candidate.result.id for candidate in screen.bench.candidates]
        screen.action_show(ids.index(current.result.id) + step)


async def search(screen: DiffScreen, words: str = "") -> None:
    text = words or await ask(screen, LineDialog("Search in the diff", screen.view.sought))
    if text:
        screen.view.sought = text
        move_by_match(screen, 1)


def move_by_match(screen: DiffScreen, step: int) -> None:
    view = screen.view
    place = None
    if screen.file:
        place = view.document.find(view.sought, view.cursor, step)
    if place:
        _jump_to(screen, place)
    else:
        screen.notify(f"{view.sought!r} is not in this diff.")


# Changing what is shown.


def open_item(screen: DiffScreen) -> None:
    """Fold or unfold a file at its heading, unfold the context at a gap, or else comment."""
    view = screen.view
    item = screen.item
    if isinstance(item, Heading):
        view.document.fold(view.cursor.file, not item.is_folded)
        view.redraw()
    elif isinstance(item, Gap):
        screen.load("context", partial(_unfold_context, screen, view.cursor.file, item))
    elif item:
        comment(screen)


async def _unfold_context(screen: DiffScreen, file_index: int, gap: Gap) -> None:
    document = screen.view.document
    if not document.has_context(file_index):
        blob = document.files[file_index].new_blob or ""
        document.set_context(file_index, await screen.call(ReadBlob(screen.bench.comparison.cwd, blob)))
    document.unfold(file_index, gap)
    screen.view.redraw()


def toggle_read(screen: DiffScreen) -> None:
    """Mark the file as read, fold it and go to the next. If it was marked already, take that back."""
    file = screen.file
    view = screen.view
    if file is None:
        return
    screen.bench.reading.read ^= {file.identity}
    is_read = file.identity in screen.bench.reading.read
    file_index = view.cursor.file
    view.document.fold(file_index, is_read)
    view.redraw()
    if is_read and file_index + 1 < len(view.document.files):
        file_index += 1
    screen.panel.go_to_file(file_index)
    screen.redraw()


def toggle_whitespace(screen: DiffScreen) -> None:
    reading = screen.bench.reading
    reading.ignores_whitespace = not reading.ignores_whitespace
    screen.bench.changed()


def toggle_layout(screen: DiffScreen) -> None:
    screen.bench.reading.is_side_by_side = not screen.view.is_side_by_side
    screen.bench.changed()


def toggle_last_turn(screen: DiffScreen) -> None:
    reading = screen.bench.reading
    reading.is_last_turn = not reading.is_last_turn
    screen.bench.changed()


# Commenting, editing and copying.


def toggle_range(screen: DiffScreen) -> None:
    view = screen.view
    view.range_start = None if view.range_start else view.cursor
    screen.redraw()


def _selected_lines(screen: DiffScreen) -> list[str]:
    """Return the text of each line of code in the range, or of the one under the cursor."""
    lines = [item.new or item.old for item in screen.view.selected if isinstance(item, CodeLine)]
    return [line.text for line in lines if line]


def comment(screen: DiffScreen) -> None:
    """Edit the comment under the cursor, or write a new one on the line or the range."""
    file = screen.file
    item = screen.item
    candidate = screen.panel.candidate
    if file is None or candidate is None:
        return
    if isinstance(item, Comment) and not screen.view.range_start:
        draft = item
    else:
        draft = _blank_comment(candidate, file, screen.view.selected)
    screen.ui.attempt(_write_comment(screen, draft))


def _blank_comment(candidate: Candidate, file: FileDiff, items: list[Item]) -> Comment:
    """Return an empty comment on the new lines among `items`, or else on the removed ones, or else on the file."""
    on_file = Comment(id=new_id(), candidate=candidate.result.id, text="", path=file.path)
    codes = [item for item in items if isinstance(item, CodeLine)]
    new_numbers = [code.new.new for code in codes if code.new and code.new.new]
    if new_numbers:
        return replace(on_file, first=new_numbers[0], last=new_numbers[-1], blob=file.new_blob)
    old_numbers = [code.old.old for code in codes if code.old and code.old.old]
    if old_numbers:
        return replace(on_file, side="old", first=old_numbers[0], last=old_numbers[-1], blob=file.old_blob)
    return on_file


async def _write_comment(screen: DiffScreen, draft: Comment) -> None:
    quote = "\n".join(one_line(line, 70) for line in _selected_lines(screen)[:_LINES_QUOTED])
    body = []
    if quote:
        body.append((quote, "muted"))
    text = await ask(screen, TextDialog(f"Comment on {draft.place}", draft.text, body))
    if text:
        screen.view.range_start = None
        await screen.call(AddComments(screen.bench.task.id, [replace(draft, text=text)]))


def dismiss_comment(screen: DiffScreen) -> None:
    item = screen.item
    if isinstance(item, Comment):
        screen.ui.attempt(screen.call(RemoveComments(screen.bench.task.id, [item.id])))


def edit(screen: DiffScreen) -> None:
    file = screen.file
    candidate = screen.panel.candidate
    if file and candidate:
        line = screen.view.document.line_near(screen.view.cursor) or 1
        screen.ui.attempt(_edit_in_editor(screen, candidate, file.path, line))


async def _edit_in_editor(screen: DiffScreen, candidate: Candidate, path: str, line: int) -> None:
    task_id = screen.bench.task.id
    full_path = await screen.call(LocateFile(task_id, candidate.result.id, path))
    try:
        screen.ui.suspended(partial(terminal.edit_at, full_path, line))
    finally:  # An editor that fails may still have saved.
        await screen.call(TakeInEdits(task_id, candidate.result.id))


def copy(screen: DiffScreen) -> None:
    """Copy the selected lines, or the file's path if no code is selected."""
    file = screen.file
    if file is None:
        return
    lines = _selected_lines(screen)
    screen.view.range_start = None
    if lines:
        screen.ui.copy("\n".join(lines), plural(len(lines), "line"))
    else:
        screen.ui.copy(file.path, "the path")
    screen.redraw()


# Choosing parts.


def choose(screen: DiffScreen, *, whole_file: bool = False) -> None:
    """Choose the hunk under the cursor or the whole file, or take that choice back."""
    file = screen.file
    candidate = screen.panel.candidate
    if file is None or candidate is None:
        return
    hunk = None if whole_file else _hunk_under_cursor(screen, file)
    screen.bench.reading.toggle(candidate, file, hunk)
    screen.bench.changed()


def _hunk_under_cursor(screen: DiffScreen, file: FileDiff) -> Hunk | None:
    """Return the hunk that the cursor is on, or None where it stands for the whole file."""
    item = screen.item
    if file.has_hunks_to_pick and isinstance(item, CodeLine | Remark) and item.change:
        return item.change.hunk
    return None


def discard(screen: DiffScreen) -> None:
    """Take the chosen parts out of the user's files, or with none the hunk or the file under the cursor."""
    file = screen.file
    candidate = screen.panel.candidate
    if file is None or candidate is None:
        return
    hunk = _hunk_under_cursor(screen, file)
    hunks = (hunk,) if hunk else None
    under_cursor = Part(candidate.result.id, candidate.tree or "", file.path, hunks)
    screen.ui.attempt(own_files.discard(screen, candidate, under_cursor))


def drop_choices(screen: DiffScreen) -> None:
    screen.bench.reading.drop_choices()
    screen.bench.changed()


ACTIONS = ActionGroup(
    DiffScreen,
    "Reading the diff",
    [
        Action("back", "escape", "End the range or the search, or go back", go_back, footer="Back", section=MOVING),
        Action(
            "next_hunk",
            "right_square_bracket",
            "Go to the next hunk or comment",
            partial(move_by_hunk, step=1),
            unavailable=no_file,
            footer="Next",
        ),
        Action(
            "previous_hunk",
            "left_square_bracket",
            "Go to the previous hunk or comment",
            partial(move_by_hunk, step=-1),
            unavailable=no_file,
        ),
        Action("next_file", "right_curly_bracket", "Go to the next file", go_to_next_file, unavailable=no_file),
        Action(
            "previous_file", "left_curly_bracket", "Go to the previous file", go_to_previous_file, unavailable=no_file
        ),
        Action(
            "open", "enter", "Unfold the context, fold or unfold the file, or comment", open_item, unavailable=no_file
        ),
        Action(
            "comment",
            "c",
            "Comment on the line or the range, or edit the comment",
            comment,
            unavailable=no_file,
            footer="Comment",
            section=CORRECTING,
        ),
        in_footer(SEND_COMMENTS, "Send"),
        Action(
            "choose",
            "space",
            "Choose the hunk, or on a heading the file",
            choose,
            unavailable=cannot_choose_here,
            footer="Choose",
            section=KEEPING,
        ),
        Action(
            "choose_file",
            "",
            "Choose the whole file",
            partial(choose, whole_file=True),
            unavailable=cannot_choose_file,
            section=KEEPING,
        ),
        Action("drop_choices", "", "Choose nothing", drop_choices, section=KEEPING),
        APPLY,
        LAND,
        Action(
            "files",
            "l",
            "List the files, and who else changed them",
            list_files,
            unavailable=no_file_to_list,
            footer="Files",
        ),
        Action(
            "next_candidate",
            "right,tab",
            "Show the next candidate",
            partial(move_by_candidate, step=1),
            unavailable=no_candidate,
            footer="Candidate",
        ),
        Action(
            "previous_candidate",
            "left",
            "Show the previous candidate",
            partial(move_by_candidate, step=-1),
            unavailable=no_candidate,
        ),
        Action(
            "edit",
            "e",
            "Edit the line in $EDITOR, as part of the candidate",
            edit,
            unavailable=cannot_edit,
            footer="Edit",
            section=CORRECTING,
        ),
        Action(
            "mark_read",
            "m",
            "Mark the file as read, and go to the next",
            toggle_read,
            unavailable=no_file,
            footer="Read",
        ),
        Action("find", "ctrl+f", "Search the diff", search, footer="Search", takes_words=True),
        Action("next_match", "n", "Go to the next match", partial(move_by_match, step=1), unavailable=no_search),
        Action(
            "previous_match", "N", "Go to the previous match", partial(move_by_match, step=-1), unavailable=no_search
        ),
        Action(
            "range",
            "v",
            "Start a range of lines",
            toggle_range,
            unavailable=no_file,
            footer="Range",
            section=CORRECTING,
        ),
        Action(
            "dismiss_comment",
            "x",
            "Dismiss the comment or the finding",
            dismiss_comment,
            unavailable=not_on_a_comment,
            section=CORRECTING,
        ),
        Action(
            "discard",
            "D",
            "Take the hunk, file or chosen parts out of your own files",
            discard,
            unavailable=cannot_discard,
            section=KEEPING,
        ),
        Action(
            "bring_back",
            "",
            "Bring back what you discarded last",
            on_candidate(own_files.bring_back),
            unavailable=about_candidate(own_files.why_not_in_own_files),
            section=KEEPING,
        ),
        Action(
            "last_turn", "t", "Switch between all changes and the last turn's", toggle_last_turn, footer="Last turn"
        ),
        Action("whitespace", "w", "Ignore whitespace, or show it", toggle_whitespace, footer="Whitespace"),
        Action("layout", "u", "Switch between unified and side by side", toggle_layout),
        DIFF_AGAINST,
        REPLY,
        SEND_FAILURE,
        UPDATE,
        PULL_REQUEST,
        SEND_FEEDBACK,
        REVIEW,
        SHELL,
        Action("copy", "y", "Copy the line or the range", copy, unavailable=no_file, section=CORRECTING),
        Action("up", "up,k", "Go up", partial(move_by_line, step=-1), section=MOVING),
        Action("down", "down,j", "Go down", partial(move_by_line, step=1), section=MOVING),
        Action("page_up", "pageup", "Go a page up", partial(move_by_page, step=-1), section=MOVING),
        Action("page_down", "pagedown", "Go a page down", partial(move_by_page, step=1), section=MOVING),
        Action("top", "home,g", "Go to the top", go_to_top, section=MOVING),
        Action("bottom", "end,G", "Go to the end", go_to_end, section=MOVING),
    ],
)
