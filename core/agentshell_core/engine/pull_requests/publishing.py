"""This module carries out a plan that the user has agreed to: it pushes, and opens or updates the pull request."""

import time
from pathlib import Path

import anyio
from msgspec.structs import replace

from ...forges import branch_content, remotes
from ...forges.choosing import FORGES
from ...forges.forge import Forge, Proposal
from ...forges.remotes import Remote
from ...forges.transport import Transport
from ...model.commands.pull_requests import PublishPullRequest
from ...model.errors import AgentShellError, UsageError
from ...model.pull_requests import Published, PullRequestPlan
from ...policy.options import directory
from ...store.pull_requests import PushRecord
from ...system.threads import even_if_cancelled, in_thread
from ...workspace.apply import saving
from ...workspace.git import checkouts, object_store
from ...workspace.worktree.snapshots import Snapshot
from ..comparison.changing import read_work, resolve_id
from ..engine import Engine
from . import records
from .planning import has_terminal, proposal_of


async def publish(engine: Engine, command: PublishPullRequest) -> Published:
    """Push, and then tell the forge. Each step is recorded, so that a second run goes on where this one failed."""
    data = engine.services.data
    plan = command.plan
    referent = await resolve_id(engine, plan.session)
    work = await read_work(engine, referent, directory(command.cwd))
    snapshot = work.snapshot
    if snapshot.tree != plan.snapshot:
        raise UsageError("Nothing was pushed, because this work has changed meanwhile. Look at it again.")
    remote, base_remote = await in_thread(_remotes_as_shown, snapshot.root, plan)

    known = await in_thread(records.record_of, data, referent)
    record_id = work.comparison.id if work.comparison else snapshot.id
    if known:
        record_id = known.id
    async with records.changing(data, record_id) as earlier:
        commit = plan.remote_tip or ""
        if plan.parents:
            on_terminal = has_terminal(command.may_prompt)
            commit = command.commit or await in_thread(branch_content.make_commit, plan, data, on_terminal)
            transport = Transport(snapshot.root, on_terminal=on_terminal)
            await transport.push(remote, plan.destination.branch, commit, plan.remote_tip)
        record = _record_of_push(record_id, earlier, plan, snapshot.root, commit)
        await even_if_cancelled(_note_push, data, record, plan, snapshot)

        url = None
        if plan.forge and base_remote.repository:
            forge = FORGES[plan.forge](base_remote.repository, snapshot.root)
            proposal = proposal_of(remote, plan.destination, forge)
            url = forge.page_for_opening(proposal)
            if plan.action != "only_push":
                await _tell_forge(data, forge, proposal, plan, record)

    pull_request = record.pull_request
    if pull_request and pull_request.state != "open":
        pull_request = None
    return Published(
        session=plan.session,
        remote=remote.name,
        branch=plan.destination.branch,
        commit=commit,
        was_pushed=bool(plan.parents),
        was_opened=plan.action == "open",
        url=pull_request.url if pull_request else url,
        pull_request=pull_request,
        warnings=plan.warnings,
    )


def _remotes_as_shown(root: str, plan: PullRequestPlan) -> tuple[Remote, Remote]:
    """Return the remote to push to and the one with the base, unless they lead elsewhere than the user has seen."""
    remote = remotes.read(root, plan.destination.remote, for_pushing=True)
    base_remote = remotes.read(root, plan.destination.base_remote, for_pushing=False)
    if remote.shown_urls != plan.push_urls or base_remote.place != plan.base_url:
        raise UsageError("Nothing was pushed, because a remote's address has changed meanwhile. Look at it again.")
    return remote, base_remote


def _record_of_push(
    record_id: str, earlier: PushRecord | None, plan: PullRequestPlan, root: str, commit: str
) -> PushRecord:
    """Return the record after a push. It keeps what is known of the pull request, if that is the same one."""
    record = PushRecord(
        id=record_id,
        session=plan.session,
        root=root,
        destination=plan.destination,
        commit=commit,
        own_tree=plan.own_tree,
        base_commit=plan.base_commit,
    )
    if earlier and earlier.destination == plan.destination and plan.action != "open":
        record.forge = earlier.forge
        record.repository = earlier.repository
        record.pull_request = earlier.pull_request
        record.body_digest = earlier.body_digest
        record.shown_comments = earlier.shown_comments
        record.sent_comments = earlier.sent_comments
    if earlier and earlier.own_tree == plan.own_tree:
        record.tree_after_hooks = earlier.tree_after_hooks
    if record.pull_request and plan.parents:
        # What the checks said was about the commit before this one.
        record.pull_request = replace(record.pull_request, checks=None, failing=(), asked=0)
    return record


def _note_push(data: Path, record: PushRecord, plan: PullRequestPlan, snapshot: Snapshot) -> None:
    """Store the record, and keep the trees from which the next push starts."""
    if plan.parents and plan.tree == plan.own_tree:
        pushed_tree = checkouts.tree_of_commit(snapshot.root, snapshot.objects, record.commit)
        if pushed_tree != plan.tree:
            record.tree_after_hooks = pushed_tree
    record.save(data)
    object_store.keep(snapshot.objects, snapshot.id, record.own_tree, record.tree_after_hooks or record.own_tree)
    saving.mark_saved(data, snapshot)


async def _tell_forge(data: Path, forge: Forge, proposal: Proposal, plan: PullRequestPlan, record: PushRecord) -> None:
    """Open the pull request or edit it, and record that. It is never cut short, so we know of every one we open."""
    with anyio.CancelScope(shield=True):
        try:
            await _open_or_edit(forge, proposal, plan, record)
        except AgentShellError as error:
            raise AgentShellError(
                f"The work is on {proposal.branch}, but the pull request was not written. {error}\n"
                f"Try again, or do it at {forge.page_for_opening(proposal)}"
            ) from None
        record.forge = forge.NAME
        record.repository = forge.repository
        if plan.is_body_edited:
            record.body_digest = ""
        elif plan.body is not None:
            record.body_digest = records.digest_of(plan.body)
        await in_thread(record.save, data)


async def _open_or_edit(forge: Forge, proposal: Proposal, plan: PullRequestPlan, record: PushRecord) -> None:
    if plan.number is None:
        opened = await forge.open(proposal, plan.title or "", plan.body or "", is_draft=plan.is_draft)
        record.pull_request = replace(opened, asked=time.time())
        return
    pull_request = record.pull_request
    is_known = pull_request is not None and pull_request.number == plan.number and pull_request.state == "open"
    # A new title must keep a draft a draft, and that may have changed.
    if pull_request is None or not is_known or plan.title is not None:
        report = await forge.report(plan.number)
        pull_request = report.pull_request
    record.pull_request = pull_request
    if plan.title is not None or plan.body is not None:
        await forge.edit(pull_request, plan.title, plan.body)
