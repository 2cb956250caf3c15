"""This module finds the work of an agent in the user's own files, to discard or to commit some of it."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...model.comparison import Candidate
from ...model.diffs import Part
from ...model.errors import UsageError
from ...model.finishing import OwnWorkToCommit
from ...model.result import TurnTrees
from ...model.text import well_formed
from ...model.titles import short_title
from ...model.transcript import Transcript
from ...store import comparisons
from ...system.threads import in_thread
from ...workspace.apply import selecting
from ...workspace.git import object_store, trees
from ...workspace.git.changes import renames
from ...workspace.turns import own_commits, own_files, turn_records
from ...workspace.turns.turn_records import TurnRecord
from ...workspace.worktree.snapshots import Snapshot
from ..engine import Engine
from ..references import Referent
from ..session import turn_history
from . import selections
from .changing import changing_comparison, resolve_id
from .runner import ComparisonRunner


@dataclass(frozen=True)
class WorkInOwnFiles:
    """This is what a session's diff shows, with the records of the turns that made it."""

    session: str
    agent: str
    title: str
    snapshot: Snapshot
    records: list[TurnRecord]
    turns: int  # How many turns the session has taken, with those that are undone.

    def chosen(self, data: Path, cwd: str, parts: Sequence[Part], paths: list[str]) -> list[Part]:
        """Return these parts, and a part for each changed file at these paths. It blocks."""
        if any((part.candidate, part.tree) != (self.session, self.snapshot.tree) for part in parts):
            raise UsageError("This diff has changed since you chose from it. Choose again.")
        files = selections.files_named(data, self.snapshot, cwd, paths)
        return [*parts, *(Part(self.session, self.snapshot.tree, path) for path in files)]

    def to_commit(self, data: Path, parts: Sequence[Part]) -> OwnWorkToCommit:
        """Describe these parts for a commit, or with none all of the work. It blocks."""
        snapshot = self.snapshot
        objects = snapshot.objects
        earlier = own_commits.earlier_trees(self.records, snapshot.tree)
        tree = snapshot.tree
        if parts:
            with object_store.writing(objects):
                tree = selecting.selected_tree(objects, snapshot.base, parts, {self.session: snapshot.base})
                turn_records.keep_trees(objects, self.session, tree)
            whole_files = {part.path for part in parts if part.hunks is None}
            for old, new in renames(objects, snapshot.base, tree).items():
                if well_formed(new) in whole_files:
                    whole_files.add(well_formed(old))
        else:
            # A later turn may have taken back a change that is committed, so the earlier turns' files count too.
            whole_files = set()
            for each in (tree, *earlier):
                whole_files.update(map(well_formed, trees.differences(objects, snapshot.base, each)))
        if not (parts or whole_files):
            raise UsageError("This agent has no changes left in your files, so there is nothing to commit.")

        users_lines = own_commits.UsersLines(snapshot, self.records)
        turns = len(self.records)
        base = users_lines.taken_out_of(snapshot.base, turns=0)
        tree = users_lines.taken_out_of(tree, turns)
        earlier = [users_lines.taken_out_of(each, turns - age) for age, each in enumerate(earlier, start=1)]
        return OwnWorkToCommit(
            session=self.session,
            agent=self.agent,
            title=short_title(self.title) or f"Changes by {self.agent}",
            data=str(data),
            root=snapshot.root,
            base=base,
            tree=tree,
            earlier=earlier,
            whole_files=sorted(whole_files),
            files=sorted(map(well_formed, trees.differences(objects, base, tree))),
        )


@contextlib.asynccontextmanager
async def changing_own_work(
    engine: Engine, reference: str
) -> AsyncIterator[tuple[WorkInOwnFiles, ComparisonRunner | None]]:
    """Do what `changing.changing_work` does, for a session that has no worktree."""
    referent = await resolve_id(engine, reference)
    if referent.session is None:
        referent = await resolve_id(engine, _only_candidate(referent))
    assert referent.session is not None
    comparison = referent.comparison
    if comparison is None:
        entered = await in_thread(comparisons.comparisons_with, engine.services.store, referent.session)
        comparison = next(iter(entered), None)
    if comparison is None:
        yield await _read(engine, referent, None), None
        return
    async with changing_comparison(engine, comparison.id) as runner:
        candidate = runner.comparison.candidates.get(referent.session)
        if candidate is None or candidate.result.workspace.worktree:
            yield await _read(engine, referent, None), None
        else:
            yield await _read(engine, referent, candidate), runner


def _only_candidate(referent: Referent) -> str:
    assert referent.comparison is not None
    ids = list(referent.comparison.candidates)
    if len(ids) != 1:
        raise UsageError(f"Give the id of one session. This task has: {', '.join(ids) or 'none that has finished'}.")
    return ids[0]


async def _read(engine: Engine, referent: Referent, candidate: Candidate | None) -> WorkInOwnFiles:
    """Read a session's work. In an open pane that is its candidate, which may hold the user's edits by now."""
    services = engine.services
    session = referent.session or ""
    view = services.updates.view.sessions.get(session)
    record = referent.record
    if view:
        record = view.record
    if record is None or record.worktree:
        raise UsageError(f"{session} did not work in your own files. To take its work, run: agentshell apply {session}")
    if session in engine.busy_sessions() or (view is None and record.status == "running"):
        raise UsageError(f"Session {session} is still running.")
    if view:
        transcript = view.transcript
    else:
        transcript = Transcript.of(await in_thread(services.catalog.events, record))

    records = await in_thread(turn_history.standing_records, services.data, transcript, record.cwd)
    work = None
    if view is None or candidate is None:
        work = await in_thread(turn_history.work_in, services.data, transcript, record.cwd)
    elif candidate.base and candidate.tree:  # A pane that shares its folder with another has no diff.
        work = TurnTrees(candidate.base, candidate.tree)
    if work is None or not records:
        raise UsageError("No changes of its own are recorded: it wrote nothing, shares its files, or is not in git.")
    last = list(records.values())[-1]
    if not await in_thread(turn_records.is_where_it_was, last):
        raise UsageError(f"The repository in which this session worked is no longer at {last.root}.")
    snapshot = await in_thread(
        lambda: own_files.as_snapshot(services.data, session, last.root, work, with_later_edits=False)
    )
    return WorkInOwnFiles(session, record.agent, record.title, snapshot, list(records.values()), transcript.turns)
