"""Candidates whose turns a test plays itself, which is much quicker than starting an agent."""

import os
from pathlib import Path

from agentshell_core.model.config import Config
from agentshell_core.model.diffs import Part, changes_in
from agentshell_core.model.record import new_id
from agentshell_core.workspace.apply import applying, portable, saving, selecting
from agentshell_core.workspace.git.file_diffs import file_diffs
from agentshell_core.workspace.worktree import preparing, snapshots
from agentshell_core.workspace.worktree.start import read_start

from ..helpers import git
from .samples import write_files


def data_folder():
    return Path(os.environ["AGENTSHELL_DATA"])


def numbered(**changed):
    """Return twelve lines, with others in place of some: `numbered(l3="new")`. None removes a line."""
    lines = [changed.get(f"l{number}", f"line {number}") for number in range(1, 13)]
    return "".join(f"{line}\n" for line in lines if line is not None)


def objects_of(repo):
    """Return the id of every object in a repository, whether or not anything leads to it."""
    return set(git(repo, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def objects_in_history(repo):
    return set(git(repo, "rev-list", "--objects", "--no-object-names", "--branches").split())


class Candidate:
    def __init__(self, repo):
        start = read_start(data_folder(), str(repo))
        self.worktree, _ = preparing.create(data_folder(), f"{new_id()}-p", start, str(repo), Config(), None)
        snapshots.hold_base(self.worktree)
        self.folder = Path(self.worktree.path)
        self.snapshot = None

    def turn(self, files=None):
        """Write these files, delete those that are None, and take the snapshot."""
        for name, content in (files or {}).items():
            if content is None:
                (self.folder / name).unlink()
            else:
                write_files(self.folder, {name: content})
        self.snapshot = snapshots.take(data_folder(), self.worktree, "p")
        return self

    def part(self, path, *hunk_numbers):
        """Return a whole file, or some of its hunks, counted from 0."""
        hunks = None
        if hunk_numbers:
            diffs = file_diffs(self.snapshot.objects, self.snapshot.base, self.snapshot.tree)
            changes = changes_in(next(diff for diff in diffs if diff.path == path))
            hunks = tuple(changes[number].hunk for number in hunk_numbers)
        return self, Part(self.snapshot.session, self.snapshot.tree, path, hunks)

    def apply(self, commit_message=None, discard_mine=False):
        return applying.apply(data_folder(), self.snapshot, commit_message, discard_mine=discard_mine)

    def branch(self, name="fix"):
        return saving.save_branch(data_folder(), self.snapshot, name, "Fix")


def select(*chosen):
    """Return the snapshot of some results of `Candidate.part`."""
    sources = {part.candidate: candidate.snapshot for candidate, part in chosen}
    return selecting.select(data_folder(), [part for _, part in chosen], sources)


def apply_to_clone(snapshot, clone, commit_message=None):
    """Do what `apply --host` does, with a data folder of its own for the clone's machine."""
    packed = portable.pack(snapshot, [])
    outcome = portable.apply(data_folder().with_name("clone-data"), str(clone), packed, commit_message)
    portable.note_taken(data_folder(), snapshot)
    return outcome
