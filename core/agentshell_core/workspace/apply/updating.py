"""Doing the git work of an update: bringing a worktree's files onto a later commit of the user's. It all blocks."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from ...model.errors import AgentShellError, UsageError
from ...model.text import some, well_formed
from ...model.updating import UpdateConflict, UpdateReport
from ..git import checkouts, git, git_paths, object_store, trees
from ..git.merging import Merged, merge_trees
from ..worktree import agent_commits, manifest, moving_base, snapshots, staging_guard, targets, update_journal
from ..worktree.snapshots import Snapshot
from ..worktree.start import read_start
from ..worktree.worktrees import Footing, Worktree
from . import conflicts, discarded_work
from .conflicts import MarkedConflict

_MAX_COMMITS_NAMED = 10
_MAX_QUOTED_OF_A_FILE = 6000
_MAX_FILES_QUOTED = 20


class WorktreeUpdate:
    """This is one update of one worktree. Call `begin` and `merge`, have the conflicts resolved, and call `finish`.

    Always call `close` at the end, which takes an unfinished update back. The commit is chosen once, so whatever the
    user commits meanwhile is left for the next update.
    """

    def __init__(
        self, data: Path, worktree: Worktree, agent: str, onto: str | None, *, with_uncommitted: bool = False
    ) -> None:
        self._data = data
        self._worktree = worktree
        self._agent = agent
        self._onto = onto
        self._with_uncommitted = with_uncommitted
        self._lock: IO[bytes] | None = None
        self._notes: list[str] = []
        self._target = worktree.target
        self._gained: int | None = 0
        self._footing: Footing | None = None  # It stays None if the worktree is up to date.
        self._snapshot: Snapshot | None = None  # The candidate as the update found it.
        self._marked_tree = ""
        self._conflicts: dict[str, MarkedConflict] = {}

    @property
    def branch(self) -> str:
        """Return what the agent and the markers call the other side."""
        return well_formed(self._target) or "HEAD"

    # Merging.

    def begin(self) -> Footing | None:
        """Choose the commit, and return the footing on it. That is None if the worktree is up to date."""
        worktree = self._worktree
        with self._writing():
            self._lock = update_journal.lock(worktree)
            update_journal.take_back(worktree)
            commit = self._choose_commit()
            _require_no_operation(worktree)
            self._snapshot = snapshots.take(self._data, worktree, self._agent)
            self._footing = self._new_footing(commit)
            if self._footing:
                object_store.keep(worktree.objects, worktree.id, self._footing.before_setup, self._footing.base)
        return self._footing

    def use_base(self, tree: str) -> None:
        """Take this tree as the new base. It is what the set-up command has made of the new files."""
        assert self._footing is not None
        object_store.keep(self._worktree.objects, self._worktree.id, tree)
        self._footing = replace(self._footing, base=tree)

    def merge(self) -> list[UpdateConflict]:
        """Merge the new base into the worktree's files, and return the conflicts."""
        if self._footing is None or self._snapshot is None:
            return []
        worktree = self._worktree
        commit = self._footing.start
        with self._writing():
            self._gained = targets.commits_between(worktree.root, worktree.start, commit)
            self._note_moved_submodules(commit)
            merged = self._merged(self._snapshot, self._footing)
            self._marked_tree, self._conflicts = conflicts.mark(worktree.objects, merged, self.branch)
            described = self._describe(merged, commit)
            self._write_files(self._snapshot.tree, commit)
        return described

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with object_store.writing(self._worktree.objects):
                yield
        except OSError as error:
            raise AgentShellError(f"Cannot update the worktree {self._worktree.path}: {error}.") from None

    def _choose_commit(self) -> str:
        """Settle the target, and return its latest commit."""
        root = self._worktree.root
        present = targets.present_branch(root)
        if self._onto is not None:
            named = targets.branch_named(root, self._onto.strip())
            if named is None:
                raise UsageError(f"{self._onto!r} is not a branch in {root}.")
            self._target = named
        elif not self._target:
            self._target = present
        elif self._target != present and not targets.branch_tip(root, self._target):
            self._notes.append(f"The branch {self.branch} is gone, so it follows {present or 'HEAD'} now.")
            self._target = present
        elif present and present != self._target:
            self._notes.append(
                f"You are on {present}, and it follows {self.branch}. To move it there, give --onto {present}."
            )
        commit = targets.tip(root, self._target)
        if commit is None:
            raise UsageError(f"{root} has no commit to update onto.")
        return commit

    def _note_moved_submodules(self, commit: str) -> None:
        worktree = self._worktree
        new_files = checkouts.tree_of_commit(worktree.root, worktree.objects, commit)
        changed = trees.differences(worktree.objects, moving_base.tree_of_start(worktree), new_files)
        moved = [path for path, (_, new) in changed.items() if new and new.mode == trees.SUBMODULE]
        if moved:
            self._notes.append(f"The files of these submodules stay as the candidate had them: {some(moved)}.")

    def _new_footing(self, commit: str) -> Footing | None:
        """Return where the worktree is to stand, or None if it stands there already."""
        worktree = self._worktree
        if commit == worktree.start and not self._with_uncommitted:
            return None
        if self._with_uncommitted:
            present = read_start(self._data, worktree.root)
            if present.commit != commit or present.tree is None:
                raise UsageError(f"Your files are not on {self.branch}, so their uncommitted work cannot come along.")
            staging_guard.add(worktree.own_folder, worktree.root, present.untracked)
            footing = moving_base.footing_with_files(worktree, commit, present.tree)
        else:
            footing = moving_base.footing_on(worktree, commit, dropping=_no_longer_uncommitted(worktree))
        if footing == worktree.footing:
            return None
        return footing

    def _merged(self, snapshot: Snapshot, footing: Footing) -> Merged:
        """Merge the candidate's own changes onto the new base."""
        objects = snapshot.objects

        # Work of the user's that the agent had discarded is committed now, and the candidate must not take it back.
        changes = trees.differences(objects, snapshot.base, snapshot.tree)
        remaining, spared = discarded_work.spare(snapshot, changes)
        old_sides = {}
        new_sides = {}
        for path in _no_longer_uncommitted(self._worktree).intersection(spared):
            untouched = changes[path].old
            change = remaining.get(path, trees.Difference(untouched, untouched))
            old_sides[path] = change.old
            new_sides[path] = change.new
        ancestor = trees.edited(objects, snapshot.base, old_sides)
        own_tree = trees.edited(objects, snapshot.tree, new_sides)
        return merge_trees(objects, ancestor, own_tree, footing.base)

    def _write_files(self, present_tree: str, commit: str) -> None:
        worktree = self._worktree
        changed = trees.differences(worktree.objects, present_tree, self._marked_tree)
        _require_room(worktree, present_tree, [path for path, (old, _) in changed.items() if old is None])
        object_store.keep(worktree.objects, worktree.id, self._marked_tree)
        update_journal.begin(worktree, present_tree)
        manifest.extend(worktree, always_read=changed)  # A new file counts, also if a pattern ignores it.
        git.git(worktree.path, "update-ref", "--no-deref", "HEAD", commit)
        update_journal.change_files(worktree, present_tree, self._marked_tree)

    def _describe(self, merged: Merged, commit: str) -> list[UpdateConflict]:
        """Return the conflicts for the prompt. Past a limit they are only named, and the agent reads the files."""
        described: list[UpdateConflict] = []
        for path, conflict in self._conflicts.items():
            if len(described) >= _MAX_FILES_QUOTED:
                described.append(UpdateConflict(well_formed(path), conflict.kind, "", "", ""))
                continue
            said = os.fsencode("\n".join(merged.messages.get(path, [])))
            cause = conflicts.with_labels(said, merged, self.branch).decode(errors="replace")
            commits = self._commits_that_changed([path, *merged.related_paths(path)], commit)
            sides = _shortened(conflict.marked_places)
            described.append(UpdateConflict(well_formed(path), conflict.kind, cause, sides, commits))
        return described

    def _commits_that_changed(self, paths: list[str], commit: str) -> str:
        root = self._worktree.root
        listing = ["log", f"-{_MAX_COMMITS_NAMED}", "--no-show-signature", "--no-follow", "--format=%h %an: %s%n%b"]
        listing += ["--ignore-missing", commit]
        if self._worktree.start:
            listing.append(f"^{self._worktree.start}")
        log = git.output(root, *listing, "--", *paths).decode(errors="replace")
        return _shortened(log.strip())

    # Ending.

    def finish(self) -> UpdateReport:
        """Make the update the candidate's new state. Raise UsageError if a conflict is left."""
        worktree = self._worktree
        with self._writing():
            self._carry_out_resolutions()
            worktree.target = self._target
            if self._footing:
                worktree.needs_set_up = True  # The new commits may need other dependencies.
                moving_base.move_to(worktree, self._footing)
            else:
                worktree.save()
            update_journal.end(worktree)
            snapshot = snapshots.take(self._data, worktree, self._agent)
        return UpdateReport(
            session=snapshot.session,
            target=well_formed(self._target),
            commit=worktree.start,
            has_moved=self._footing is not None,
            gained=self._gained,
            resolved=[well_formed(path) for path in self._conflicts],
            notes=[well_formed(note) for note in self._notes],
        )

    def _carry_out_resolutions(self) -> None:
        if not self._conflicts:
            return
        worktree = self._worktree
        present = manifest.read(worktree, naming_the_rest=False).tree
        resolution = conflicts.resolve(worktree.objects, self._marked_tree, present, self._conflicts)
        if resolution.unresolved:
            raise UsageError(f"The agent has left conflict markers in {some(resolution.unresolved)}.")
        update_journal.change_files(worktree, present, resolution.tree)

    def close(self) -> None:
        """Take the update back unless it has finished, and free the worktree."""
        if self._lock:
            with self._lock, self._writing():
                update_journal.take_back(self._worktree)


def _require_no_operation(worktree: Worktree) -> None:
    own_git_folder, _ = git_paths.git_folders(worktree.path)
    for git_folder in (own_git_folder, worktree.private_git):
        operation = agent_commits.unfinished_operation(git_folder)
        if operation:
            raise UsageError(f"A {operation} is in progress in {worktree.path}. Have it finished or aborted first.")


def _no_longer_uncommitted(worktree: Worktree) -> set[str]:
    """Return the paths of the user's uncommitted work at the start, where they have committed or dropped it since."""
    root = worktree.root
    at_start = trees.differences(worktree.objects, moving_base.tree_of_start(worktree), worktree.footing.before_setup)
    if not at_start:
        return set()
    status = git.fields(root, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return at_start.keys() - {line[3:] for line in status} - checkouts.unwatched_paths(root)


def _require_room(worktree: Worktree, present_tree: str, new_paths: list[str]) -> None:
    """Refuse to write over a file that no tree holds, such as an ignored one. It could not be brought back."""
    held = trees.entries(worktree.objects, present_tree)
    in_the_way: set[str] = set()
    for path in new_paths:
        in_the_way.update(file for file in _files_at_or_above(worktree.path, path) if file not in held)
    if in_the_way:
        raise UsageError(
            f"The new commits would overwrite {some(sorted(in_the_way))}, which git ignores in {worktree.path}. "
            "Move that away, and update again."
        )


def _files_at_or_above(checkout: str, path: str) -> list[str]:
    """Return the files that writing a new file at this path would remove."""
    for each in [*trees.parents_of(path), path]:
        full = os.path.join(checkout, each)
        if os.path.lexists(full) and not trees.is_real_folder(full):
            return [each]
    found = []
    for folder, _, names in os.walk(os.path.join(checkout, path)):
        found += [os.path.relpath(os.path.join(folder, name), checkout) for name in names]
    return found


def _shortened(text: str) -> str:
    """Return the start of a long text, in whole lines, since screening would not recognise a part of a secret."""
    if len(text) <= _MAX_QUOTED_OF_A_FILE:
        return text
    whole_lines, _, _ = text[:_MAX_QUOTED_OF_A_FILE].rpartition("\n")
    return f"{whole_lines}\n[… the rest is left out …]"
