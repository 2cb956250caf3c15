"""This module makes selections. A selection is a candidate that is put together from parts of other candidates."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from ...checks.taking_tests import with_tests_of
from ...model.by_test import tests_to_take
from ...model.comparison import SELECTION, Candidate
from ...model.diffs import Part
from ...model.errors import UsageError
from ...model.result import Result, Workspace
from ...model.text import fenced, plural, some, well_formed
from ...system.threads import in_thread
from ...workspace.apply import selecting
from ...workspace.git import trees
from ...workspace.git.changes import changes
from ...workspace.worktree.snapshots import Snapshot
from .runner import ComparisonRunner


async def select(runner: ComparisonRunner, parts: Sequence[Part], cwd: str) -> str:
    """Make a candidate of these parts, check it, and return its id."""
    sources = {}
    for part in parts:
        if part.candidate not in sources:
            sources[part.candidate] = await _snapshot_in_worktree(runner, part.candidate, cwd)
    return await _add_selection(runner, parts, sources, _described(parts), cwd)


async def select_with_tests(runner: ComparisonRunner, session_id: str, cwd: str) -> str:
    """Make a candidate of one candidate's work and of its rivals' tests that it passes, check it, and return its id."""
    comparison = runner.comparison
    tests_by_author = tests_to_take(comparison.shown(session_id), comparison.rivals(session_id))
    if not tests_by_author:
        raise UsageError("No rival has a test that this candidate passes and lacks.")

    snapshot = await _snapshot_in_worktree(runner, session_id, cwd)
    tree = snapshot.tree
    for author_id, names in tests_by_author.items():
        author = comparison.candidates[author_id]
        assert author.check is not None
        authors_snapshot = await _snapshot_in_worktree(runner, author_id, cwd)
        change = await runner.checker.read_change(author, authors_snapshot)
        tree = await in_thread(with_tests_of, tree, change, author.check, names)

    changed = await in_thread(changes, snapshot.objects, snapshot.base, tree)
    parts = [Part(session_id, tree, path) for path in changed.files]
    taken = "\n".join(name for names in tests_by_author.values() for name in names)
    description = f"All of one candidate's work, with these tests by its rivals:\n\n{fenced(taken)}"
    return await _add_selection(runner, parts, {session_id: replace(snapshot, tree=tree)}, description, cwd)


async def _snapshot_in_worktree(runner: ComparisonRunner, session_id: str, cwd: str) -> Snapshot:
    candidate = runner.comparison.candidates[session_id]
    if not candidate.result.workspace.worktree:
        raise UsageError("This agent worked in your own files, so its changes are there already.")
    return await in_thread(runner.snapshot_of, candidate, cwd)


async def _add_selection(
    runner: ComparisonRunner, parts: Sequence[Part], sources: dict[str, Snapshot], description: str, cwd: str
) -> str:
    """Build the selection's snapshot, enter it into the comparison, check it, and return its id."""
    snapshot = await in_thread(selecting.select, runner.services.data, parts, sources)
    others = runner.comparison.candidates
    first_source = others[parts[0].candidate]
    workspace = first_source.result.workspace
    folder = os.path.relpath(workspace.cwd, workspace.worktree)

    # A label is made of the agent and the model, so later selections get a number in place of a model.
    earlier_selections = sum(each.is_selection for each in others.values())
    ordinal = str(earlier_selections + 1) if earlier_selections else None
    result = Result(
        id=snapshot.session,
        agent=SELECTION,
        model_requested=ordinal,
        status="succeeded",
        response=description,
        workspace=Workspace(os.path.normpath(os.path.join(snapshot.path, folder)), snapshot.path),
    )
    candidate = Candidate(
        result, prompt_digest=first_source.prompt_digest, number=runner.next_number(), sources=list(sources)
    )
    await runner.assess(candidate, cwd)
    return result.id


def _described(parts: Sequence[Part]) -> str:
    """Return what a selection shows in place of an answer. It names no agent, since the comparison may be blind."""
    lines = []
    for part in parts:
        amount = "whole" if part.hunks is None else plural(len(part.hunks), "hunk")
        lines.append(f"{part.path}: {amount}")
    return "You chose these parts:\n\n" + fenced("\n".join(lines))


def files_named(data: Path, snapshot: Snapshot, cwd: str, paths: list[str]) -> list[str]:
    """Return the candidate's files that these paths name, also those in which it takes back what was applied.

    A path counts from `cwd`, or else from the repository's root, as `diff` prints it. It blocks.
    """
    names_of_file = {}
    for change in changes(snapshot.objects, snapshot.base, snapshot.tree).details:
        names_of_file[change.path] = [change.path, change.old_path or change.path]
    for path in map(well_formed, selecting.paths_taken_back(data, snapshot)):
        names_of_file[path] = [path]

    def files_at(place: str) -> list[str]:
        if place == ".":
            return list(names_of_file)
        return [file for file, names in names_of_file.items() if any(trees.is_under(name, [place]) for name in names)]

    chosen = []
    for given in paths:
        folder = os.path.realpath(os.path.join(cwd, os.path.dirname(given)))
        from_cwd = os.path.relpath(os.path.join(folder, os.path.basename(given)), snapshot.root)
        found = files_at(well_formed(from_cwd)) or files_at(well_formed(os.path.normpath(given)))
        if not found:
            changed = some(list(names_of_file)) or "nothing"
            raise UsageError(f"This candidate did not change {given}. It changed: {changed}.")
        chosen += found
    return list(dict.fromkeys(chosen))
