"""This module handles the commands that prepare a candidate's commit."""

from pathlib import Path

from msgspec.structs import replace

from ...model.commands.landing import DescribeWork, DraftMessage
from ...model.landing import Draft, WorkToLand
from ...model.text import one_line, well_formed
from ...policy.options import directory
from ...system.threads import in_thread
from ...workspace.apply import applying, change_sets, kept_commits
from ...workspace.worktree import targets
from ..comparison.changing import find_work
from ..comparison.chosen_work import ChosenWork, cautions
from ..comparison.rechecking import has_a_check_from_elsewhere
from ..engine import Engine
from ..landing import authors
from . import handler


@handler
async def describe_work(engine: Engine, command: DescribeWork) -> WorkToLand:
    work = await find_work(engine, command.reference, directory(command.cwd))
    described = await in_thread(_described, engine.services.data, work)
    awaits_check = work.is_unchecked or await in_thread(has_a_check_from_elsewhere, engine, work)
    return replace(described, awaits_check=awaits_check)


def _described(data: Path, work: ChosenWork) -> WorkToLand:
    snapshot = work.snapshot
    changes = change_sets.of_snapshot(snapshot)
    commits = kept_commits.read(snapshot).commits
    return WorkToLand(
        session=work.session,
        agent=work.agent,
        root=snapshot.root,
        snapshot_id=snapshot.id,
        tree=snapshot.tree,
        title=authors.plain_message(work),
        present_branch=well_formed(targets.present_branch(snapshot.root)),
        is_fit=work.is_fit,
        is_finished=work.is_finished,
        commits=[one_line(commit.subject) for commit in commits],
        is_all_committed=bool(commits) and kept_commits.hold_all(data, snapshot, changes),
        spared=[well_formed(path) for path in changes.spared],
        warnings=applying.not_held_note(snapshot) + cautions(work),
    )


@handler
async def draft_message(engine: Engine, command: DraftMessage) -> Draft:
    from ..landing import drafting  # It loads all that runs an agent, which the other command does not need.

    work = await find_work(engine, command.reference, directory(command.cwd))
    return await drafting.draft_message(engine, work)
