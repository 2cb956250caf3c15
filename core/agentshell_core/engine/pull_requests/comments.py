"""This module puts a forge's review comments on the lines of a candidate's diff. Its functions block.

A forge counts lines in what was pushed. The candidate's files can differ from that, by its later turns, by the user's
uncommitted work and by what others have pushed.
"""

import contextlib
from difflib import SequenceMatcher

from msgspec.structs import replace

from ...forges.forge import ReviewComment
from ...model.errors import AgentShellError
from ...model.feedback import Comment
from ...model.text import inert, one_line
from ...store.pull_requests import PushRecord
from ...workspace.git import file_diffs
from ...workspace.worktree.snapshots import Snapshot

_MAX_TEXT = 10_000
_MAX_QUOTED_LINES = 60
_MAX_QUOTED_WIDTH = 400
_MAX_COMPARED_LINES = 20_000


def id_of(comment: ReviewComment) -> str:
    return f"forge-{comment.id}"


def placed(comment: ReviewComment, record: PushRecord, head: str, snapshot: Snapshot | None) -> Comment:
    """Return a comment with its lines in the candidate. Where those cannot be found, it is about the whole file."""
    unplaced = Comment(
        id=id_of(comment),
        candidate=record.session,
        text=inert(comment.text[:_MAX_TEXT]).strip(),
        path=one_line(comment.path, 300) if comment.path else None,
        side=comment.side,
        reviewer=one_line(comment.author, 60),
        is_from_forge=True,
    )
    if not (snapshot and comment.path and comment.first and comment.last) or "\0" in comment.path:
        return unplaced
    commit = head if comment.side == "new" else record.base_commit
    tree = snapshot.tree if comment.side == "new" else snapshot.base
    with contextlib.suppress(AgentShellError):
        entry = file_diffs.entry_at(snapshot.objects, tree, comment.path)
        if entry is None:
            return unplaced
        on_the_forge = file_diffs.text_of(snapshot.root, f"{commit}:{comment.path}").split("\n")
        in_the_candidate = file_diffs.text_of(snapshot.objects, entry.blob).split("\n")
        numbers = _same_lines(on_the_forge, in_the_candidate, comment.first, comment.last)
        if numbers:
            quoted = in_the_candidate[numbers[0] - 1 : numbers[-1]][:_MAX_QUOTED_LINES]
            quote = "\n".join(line.removesuffix("\r")[:_MAX_QUOTED_WIDTH] for line in quoted)
            return replace(
                unplaced, path=comment.path, first=numbers[0], last=numbers[-1], blob=entry.blob, quote=quote
            )
    return unplaced


def _same_lines(old: list[str], new: list[str], first: int, last: int) -> list[int]:
    """Return the numbers in `new` of those lines from `first` to `last` of `old` that are still there."""
    # git may have converted the line endings of what was pushed.
    old = [line.removesuffix("\r") for line in old]
    new = [line.removesuffix("\r") for line in new]
    wanted = range(max(first, 1), min(last, len(old)) + 1)
    if old == new:
        return list(wanted)
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return []
    numbers = []
    for old_start, new_start, size in SequenceMatcher(None, old, new).get_matching_blocks():
        numbers += [number - old_start + new_start for number in wanted if old_start < number <= old_start + size]
    return numbers
