"""This module works out what `pr` would push and write. It reads from the remote, and changes nothing there."""

from typing import Literal, NamedTuple

from ...forges import branch_content, remotes
from ...forges.branch_content import NextCommit, OwnWork
from ...forges.choosing import forge_of
from ...forges.forge import Forge, Proposal, PullRequestReport
from ...forges.remotes import Remote
from ...forges.transport import Transport
from ...model import caller
from ...model.commands.pull_requests import PlanPullRequest
from ...model.errors import UsageError
from ...model.pull_requests import Destination, PullRequestOptions, PullRequestPlan
from ...model.text import one_line
from ...policy.options import directory
from ...store.pull_requests import PushRecord
from ...system.threads import in_thread
from ...workspace.git import git
from ...workspace.worktree.snapshots import Snapshot
from ..comparison.changing import read_work, resolve_id
from ..comparison.chosen_work import ChosenWork, cautions
from ..engine import Engine
from . import describing, records

_MAX_TITLE = 240  # Both forges refuse one that is a little longer.


class _WantedDestination(NamedTuple):
    """This says where the work is to go, before the remotes have been asked. An empty `base_branch` is the default."""

    remote: Remote
    branch: str
    base_remote: Remote
    base_branch: str
    is_base_required: bool  # If it is not, and the remote lacks it, the default branch takes its place.


class _FoundDestination(NamedTuple):
    """This says where the work goes, and where those two branches are now."""

    destination: Destination
    base_tip: str
    remote_tip: str | None
    notes: list[str]


def has_terminal(may_prompt: bool) -> bool:
    """Say whether git can ask the user. Only a command's own process has their terminal."""
    return may_prompt and caller.current() is None


async def plan(engine: Engine, command: PlanPullRequest) -> PullRequestPlan:
    """Return all that would be published. Raise UsageError where that would overwrite or reveal something."""
    services = engine.services
    options = command.options
    work, record = await _work_and_record(engine, command)
    snapshot = work.snapshot
    story = await in_thread(describing.story_of, services.catalog, work)
    wish = await in_thread(_wish_of, work, record, options, story.branch)
    if record and (record.destination.remote, record.destination.branch) != (wish.remote.name, wish.branch):
        record = None  # This is another branch, and so another pull request.

    forge, obstacle = await forge_of(wish.base_remote.repository, snapshot.root)
    usable_forge = None if obstacle else forge
    # This comes first, because a merge often deletes the branch.
    report = await _report_on_known_pull_request(usable_forge, record)
    place = await _ask_remotes(Transport(snapshot.root, on_terminal=has_terminal(command.may_prompt)), wish)
    if report and record and place.destination != record.destination:
        raise UsageError(f"{report.pull_request.url} is open for {record.destination.base_branch}. Change that there.")
    if usable_forge and report is None and place.remote_tip:
        number = await usable_forge.find_open(proposal_of(wish.remote, place.destination, usable_forge))
        if number:
            report = await usable_forge.report(number)

    own, commit = await in_thread(_content, engine, snapshot, place, record)
    check = work.candidate.check if work.candidate else None
    all_files = (await in_thread(branch_content.first_commit, snapshot, own)).files
    title: str | None = _given_title(options) or story.title
    body: str | None = describing.description(story, all_files, check, wish.base_remote.repository)
    warnings = await in_thread(cautions, work) + place.notes + own.notes + commit.notes
    if obstacle:
        warnings.append(f"No pull request can be opened or updated from here. {obstacle}")
    if report:
        title = _given_title(options)
        body = _new_description(report, record, body or "", warnings)
        if options.is_draft and not report.pull_request.is_draft:
            warnings.append("--draft counts only when a pull request is opened.")

    return PullRequestPlan(
        action=_action(obstacle, report),
        session=work.session,
        snapshot=snapshot.tree,
        root=snapshot.root,
        destination=place.destination,
        push_urls=wish.remote.shown_urls,
        base_url=wish.base_remote.place,
        other_remotes=[name for name in await in_thread(remotes.names, snapshot.root) if name != wish.remote.name],
        forge=forge.NAME if forge else None,
        number=report.pull_request.number if report else None,
        title=title,
        body=body,
        is_draft=options.is_draft,
        files=commit.files,
        warnings=warnings,
        commit_message=_commit_message(options, story.title, place, commit),
        tree=commit.tree,
        own_tree=own.tree,
        base_commit=own.base_commit,
        remote_tip=place.remote_tip,
        parents=commit.parents,
    )


async def _work_and_record(engine: Engine, command: PlanPullRequest) -> tuple[ChosenWork, PushRecord | None]:
    """Return the work to publish. Once a candidate has been pushed, its task's id means that one."""
    referent = await resolve_id(engine, command.reference)
    record = await in_thread(records.record_of, engine.services.data, referent)
    if record and referent.session is None:
        referent = await resolve_id(engine, record.session)
    return await read_work(engine, referent, directory(command.cwd)), record


def _action(obstacle: str | None, report: PullRequestReport | None) -> Literal["open", "update", "only_push"]:
    if obstacle:
        return "only_push"
    if report:
        return "update"
    return "open"


def _given_title(options: PullRequestOptions) -> str | None:
    if options.title is None:
        return None
    if not options.title.strip():
        raise UsageError("The title is empty.")
    return one_line(options.title, _MAX_TITLE)


def _commit_message(options: PullRequestOptions, tasks_title: str, place: _FoundDestination, commit: NextCommit) -> str:
    if options.message and options.message.strip():
        return options.message.strip()
    title = _given_title(options) or tasks_title
    if place.remote_tip is None:
        return title
    if len(commit.parents) > 1:
        return f"Merge {place.destination.base_branch} into {place.destination.branch}"
    return f"Revise: {title}"


# Where it goes.


def _wish_of(
    work: ChosenWork, record: PushRecord | None, options: PullRequestOptions, usual_branch: str
) -> _WantedDestination:
    """Take each choice from the user, or else from the last push, or else from git's settings. It blocks."""
    root = work.snapshot.root
    target = work.snapshot.target
    if record:
        remote_name = options.remote or record.destination.remote
        branch = record.destination.branch
    else:
        remote_name = options.remote or remotes.usual_for_pushing(root, target)
        branch = usual_branch
    if options.branch is not None:
        branch = options.branch.strip()
    _require_branch_name(root, branch)
    remote = remotes.read(root, remote_name.strip(), for_pushing=True)

    if options.into is not None:
        base_name, base_branch = _remote_and_branch(root, options.into.strip())
        _require_branch_name(root, base_branch)
    elif record:
        base_name = record.destination.base_remote
        base_branch = record.destination.base_branch
    else:
        base_name, base_branch = _remote_and_branch(root, remotes.branch_followed_by(root, target))
    base_remote = remotes.read(root, base_name or remotes.usual_base(root, target, remote), for_pushing=False)
    if remotes.host_of(base_remote) != remotes.host_of(remote):
        raise UsageError(
            f"{remote.name} and {base_remote.name} are on different hosts, so no pull request can join them. "
            f"To stay on one, give: --into {remote.name}/{base_branch or 'BRANCH'}"
        )
    return _WantedDestination(remote, branch, base_remote, base_branch, is_base_required=options.into is not None)


def _remote_and_branch(root: str, name: str) -> tuple[str | None, str]:
    """Take `upstream/main` apart. A name such as `release/2` is a branch of no particular remote."""
    for remote in remotes.names(root):
        if name.startswith(f"{remote}/"):
            return remote, name.removeprefix(f"{remote}/")
    return None, name


def _require_branch_name(root: str, name: str) -> None:
    is_special = name.startswith("-") or name == "HEAD" or "\0" in name
    if is_special or git.run(root, "check-ref-format", f"refs/heads/{name}").returncode:
        raise UsageError(f"{name!r} is not a valid branch name.")


async def _ask_remotes(transport: Transport, wish: _WantedDestination) -> _FoundDestination:
    """Find both branches, and fetch the commits that the user's repository lacks."""
    wanted = [name for name in (wish.branch, wish.base_branch) if name]
    at_base = await transport.branches(wish.base_remote, wanted)
    at_remote = at_base
    if wish.remote.urls[0] != wish.base_remote.urls[0]:
        at_remote = await transport.branches(wish.remote, [wish.branch])

    notes = []
    base_branch = wish.base_branch
    if base_branch not in at_base.tips:
        lack = f"{wish.base_remote.name} has no branch {base_branch or 'that is its default'}."
        if wish.is_base_required or at_base.default not in at_base.tips:
            raise UsageError(f"{lack} Push it first, or name another with --into.")
        if base_branch:
            notes.append(f"{lack} Its default branch is taken instead.")
        base_branch = str(at_base.default)
    if wish.branch in (base_branch, at_remote.default):
        raise UsageError(f"A pull request needs a branch of its own, so nothing is pushed to {wish.branch}.")

    remote_tip = at_remote.tips.get(wish.branch)
    await transport.fetch(wish.base_remote, base_branch, at_base.tips[base_branch])
    if remote_tip:
        await transport.fetch(wish.remote, wish.branch, remote_tip)
    destination = Destination(
        remote=wish.remote.name, branch=wish.branch, base_remote=wish.base_remote.name, base_branch=base_branch
    )
    return _FoundDestination(destination, at_base.tips[base_branch], remote_tip, notes)


def proposal_of(remote: Remote, destination: Destination, forge: Forge) -> Proposal:
    return Proposal(remote.repository or forge.repository, destination.branch, destination.base_branch)


# What goes there.


async def _report_on_known_pull_request(forge: Forge | None, record: PushRecord | None) -> PullRequestReport | None:
    """Return the report on the task's pull request while that is open. Raise UsageError once it is merged."""
    if record is None or record.pull_request is None:
        return None
    pull_request = record.pull_request
    report = None
    if forge and forge.repository == record.repository:
        report = await forge.report(pull_request.number)
        pull_request = report.pull_request
    if pull_request.state == "merged":
        raise UsageError(f"{pull_request.url} has been merged. For further work, update it and name a new --branch.")
    if pull_request.state == "closed":
        return None
    return report


def _content(
    engine: Engine, snapshot: Snapshot, place: _FoundDestination, record: PushRecord | None
) -> tuple[OwnWork, NextCommit]:
    """Return the candidate's own work, and the commit that brings it to the branch. It blocks."""
    where = place.destination
    last = None
    if record and place.remote_tip:
        last = OwnWork(record.base_commit, record.own_tree, [])
    base_name = f"{where.base_remote}/{where.base_branch}"
    own = branch_content.own_work(engine.services.data, snapshot, place.base_tip, base_name, last)
    if place.remote_tip is None:
        return own, branch_content.first_commit(snapshot, own)
    if last and record and record.tree_after_hooks and own.tree != last.tree:
        last = last._replace(tree=record.tree_after_hooks)  # What the user's hooks have changed is nobody else's work.
    if last is None and not branch_content.holds_only(snapshot, own, place.remote_tip):
        raise UsageError(f"{where.remote} has another branch named {where.branch}. Choose a name with --branch.")
    return own, branch_content.further_commit(snapshot, own, place.remote_tip, last or own)


def _new_description(
    report: PullRequestReport, record: PushRecord | None, body: str, warnings: list[str]
) -> str | None:
    """Return the description to write, or None if it is up to date or somebody has written their own."""
    on_the_forge = records.digest_of(report.body)
    if on_the_forge == records.digest_of(body):
        return None
    if record is None or on_the_forge != record.body_digest:
        warnings.append("Somebody has edited the description, so it stays as it is.")
        return None
    return body
