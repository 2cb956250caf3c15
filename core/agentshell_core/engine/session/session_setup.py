"""This module works out what a session starts from, whether it is new, resumed, forked or handed over.

Most of its functions read the store, and so they block.
"""

import os
import time
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ...agents import planning
from ...agents.adapter import Agent
from ...model import caller
from ...model.errors import DamagedItem, ProjectGone, StoreError, UsageError
from ...model.events import Event, Started
from ...model.message import Message
from ...model.naming import option
from ...model.options import Options
from ...model.record import SessionRecord, new_id
from ...model.request import Request
from ...model.rules import Access, Policy
from ...policy.options import directory, request_with
from ...policy.saved import named_policy
from ...store.catalog import Catalog
from ...system import places
from ...system.files import project_root

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...workspace.worktree.worktrees import Worktree


class SessionSetup(Struct, frozen=True):
    """A setup holds all that is needed to open a session. The session that is opened takes its record over."""

    agent: Agent
    request: Request
    record: SessionRecord
    stored: list[Event] = []  # These earlier events are in our store.
    unstored: list[Event] = []  # These are not yet, as those of a fork or an outside session.
    warnings: list[str] = []  # The first turn shows them.
    unsent: tuple[Message, ...] = ()  # The session holds these in its queue, and sends them before the next prompt.
    resumes_unknown_id: bool = False  # We have no copy of the session, and only the CLI can know whether it exists.

    def with_policy(self, policy: Policy) -> "SessionSetup":
        return replace(self, request=replace(self.request, policy=policy))

    def with_id(self, session_id: str) -> "SessionSetup":
        return replace(self, record=replace(self.record, id=session_id))

    def with_title(self, title: str) -> "SessionSetup":
        """Return the setup with this title. An empty one leaves the title as it is."""
        return replace(self, record=replace(self.record, title=title or self.record.title))


def setup_for_request(agent: Agent, request: Request) -> SessionSetup:
    """Return the setup of a new session whose request is already known."""
    project = project_root(request.cwd)
    record = SessionRecord(id=new_id(), agent=agent.name, cwd=request.cwd, project=project, updated=time.time())
    return SessionSetup(agent, request, record)


def setup_from_options(
    catalog: Catalog, spec: str | None, cwd: str | None, options: Options, access: Access
) -> SessionSetup:
    """Return the setup of a new session, or of the one that the options say to resume.

    `spec` is `name[:model]`, and `access` is the level to use when nothing else gives one.
    """
    reference = options.resume
    if reference is None:
        return _setup_of_new_session(catalog, spec, cwd, options, access)
    if not spec:
        return setup_from_record(catalog, catalog.get(reference), spec, cwd, options, access)
    try:
        record = catalog.lookup(reference)
    except StoreError:
        record = None  # The agent is named, so its CLI can resume the session without our store.
    if record:
        return setup_from_record(catalog, record, spec, cwd, options, access)

    # Only the CLI knows this id, and it refuses one that it does not have.
    agent, request = planning.new_request(catalog.config, spec, cwd or ".", options, access)
    could_be_an_option_or_path = reference.startswith("-") or "/" in reference
    if options.from_transcript or could_be_an_option_or_path:
        catalog.get(reference)  # This raises the error for a session that does not exist.
    setup = setup_for_request(agent, replace(request, resume=reference.strip()))
    return replace(setup, resumes_unknown_id=True)


def _setup_of_new_session(
    catalog: Catalog, spec: str | None, cwd: str | None, options: Options, access: Access
) -> SessionSetup:
    if spec is None:
        raise UsageError("Name an agent with -a, or set default_agents in the config. See: agentshell agents")
    if options.from_transcript:
        raise UsageError(f"{option('from_transcript')} needs a session: give {option('resume', 'ID')} too.")
    if cwd:
        rebuild_worktree_at(catalog, cwd, ".")  # A reviewer works in the worktree of another session.
    agent, request = planning.new_request(catalog.config, spec, cwd or ".", options, access)
    return setup_for_request(agent, request)


def setup_from_record(
    catalog: Catalog, record: SessionRecord, spec: str | None, cwd: str | None, options: Options, access: Access
) -> SessionSetup:
    """Return the setup that resumes a stored session with its own options, except those that are given again.

    A fork, an ephemeral run and a hand-over to another agent each make a new session with the same history.
    """
    if record.status == "damaged":
        raise DamagedItem(f"session {record.id}")
    record = _with_its_worktree(catalog, record, cwd, options)
    agent, model = catalog.roster.resolve(spec or record.agent)
    is_handed_over = agent.name != record.agent

    earlier = record.request or _request_of_outside_session(catalog, record, access)
    warnings: list[str] = []
    if is_handed_over:
        earlier, warnings = _request_after_hand_over(earlier, agent)
    earlier = replace(earlier, policy=catalog.config.with_its_sandbox(earlier.policy))
    request = request_with(earlier, replace(options, model=model or options.model))
    request = replace(request, policy=_with_earlier_restrictions(request.policy, earlier.policy, options))
    warnings += _warnings_of_dropped_rules(earlier.policy, request.policy)

    new_cwd = _new_directory(record, cwd, options)
    goes_on_by_transcript = new_cwd or is_handed_over or options.from_transcript or not request.resume
    is_new_session = is_handed_over or options.fork or request.ephemeral
    if goes_on_by_transcript:
        request = replace(request, resume=None, fork=False, fork_at=None)

    stored, unstored = catalog.history(record)
    setup = SessionSetup(agent, request, replace(record), stored, unstored, warnings)
    if is_new_session:
        setup = _as_new_session(setup)
    if new_cwd:
        setup = _moved(setup, earlier.cwd, new_cwd)
    return setup


def _with_earlier_restrictions(policy: Policy, earlier: Policy, options: Options) -> Policy:
    """Return a resumed session's policy with its earlier denies and ask rules, to which the given ones only add.

    They go only if the user names a whole policy, or a program gives an empty list.
    """
    if options.policy:
        return policy
    denies = earlier.deny if options.deny else ()
    ask_rules = earlier.ask if options.ask else ()
    return policy.restricted_by(denies, ask_rules)


def _warnings_of_dropped_rules(earlier: Policy, policy: Policy) -> list[str]:
    """Return a warning that names the denies and ask rules which a resumed session no longer has, if there are any."""
    dropped = [f"deny {rule}" for rule in earlier.deny if rule not in policy.deny]
    dropped += [f"ask {rule}" for rule in earlier.ask if rule not in policy.ask]
    if not dropped:
        return []
    return [f"These rules of its earlier turns no longer hold: {', '.join(dropped)}."]


def rebuild_worktree_at(catalog: Catalog, folder: str, cwd: str) -> "Worktree | None":
    """If `folder` is in one of our worktrees, make sure that it exists. `cwd` is where to look for a moved project."""
    if places.own_folder_around(catalog.store.folder, folder) is None:
        return None
    from ...workspace.worktree import rebuilding  # A session without a worktree starts faster without it.

    return rebuilding.ensure_folder(catalog.store.folder, folder, catalog.config, caller.absolute(cwd))


def _with_its_worktree(catalog: Catalog, record: SessionRecord, cwd: str | None, options: Options) -> SessionRecord:
    """Rebuild the session's worktree if that was put away. Return its record, adjusted if its project has moved."""
    try:
        worktree = rebuild_worktree_at(catalog, record.cwd, cwd or ".")
    except ProjectGone:
        if cwd is None and not options.from_transcript:
            raise
        return record  # The session goes on in another directory.
    if worktree is None or record.home is None or os.path.isdir(record.home):
        return record
    subfolder = os.path.relpath(record.cwd, worktree.path)
    home = os.path.normpath(os.path.join(worktree.root, subfolder))
    return replace(record, home=home, project=worktree.root)


def _request_after_hand_over(request: Request, agent: Agent) -> tuple[Request, list[str]]:
    """Return a session's request for the agent that takes it over, and a warning for each option that it loses."""
    request = replace(request.after("hand-over"), resume=None, fork_at=None, writable=())
    lost = planning.options_beyond(agent, request)
    warnings = [f"{agent.name} cannot honour {option(name)}, so that no longer holds." for name in lost]
    return replace(request.without(*lost), model=agent.model), warnings


def _request_of_outside_session(catalog: Catalog, record: SessionRecord, access: Access) -> Request:
    """Return a request for a session that was begun in the CLI itself, and so has none of ours."""
    policy = Policy(access)
    if catalog.config.policy:
        policy = named_policy(catalog.config.policy)
    return Request(cwd=record.cwd, model=record.model, policy=policy, resume=record.session_id)


def _new_directory(record: SessionRecord, cwd: str | None, options: Options) -> str | None:
    """Return the directory to which a resumed session moves, or None if it stays where it was."""
    has_lost_its_checkout = record.worktree and not os.path.lexists(os.path.join(record.worktree, ".git"))
    if os.path.isdir(record.cwd) and not has_lost_its_checkout:
        own_folders = {os.path.realpath(record.cwd), os.path.realpath(record.home or record.cwd)}
        if cwd is None or os.path.realpath(cwd) in own_folders:
            return None
        return directory(cwd)
    if cwd is None and not options.from_transcript:
        raise UsageError(
            f"This session's folder, {record.cwd}, is gone. "
            f"{option('from_transcript')} continues it here from our copy of the conversation."
        )
    return directory(cwd or ".")


def _as_new_session(setup: SessionSetup) -> SessionSetup:
    """Return the setup with a new record, under which its whole history is still to be stored."""
    parent = setup.record
    origin = f"Forked from session {parent.id}"
    if setup.agent.name != parent.agent:
        origin = f"Handed over from {parent.agent} session {parent.id}"
    record = SessionRecord(
        id=new_id(),
        agent=setup.agent.name,
        title=parent.title,
        cwd=parent.cwd,
        project=project_root(parent.home or parent.cwd),
        updated=time.time(),
        worktree=parent.worktree,
        home=parent.home,
        origin=origin,
    )
    # `Started` names the parent's session of the CLI, which is not the new session's.
    history: list[Event] = [event for event in setup.stored + setup.unstored if not isinstance(event, Started)]
    return replace(setup, record=record, stored=[], unstored=history)


def _moved(setup: SessionSetup, old_cwd: str, new_cwd: str) -> SessionSetup:
    """Return the setup for another directory, with a warning that says so."""
    return replace(
        setup,
        request=replace(setup.request, cwd=new_cwd, check=None),
        record=replace(setup.record, cwd=new_cwd, worktree=None, home=None, project=project_root(new_cwd)),
        warnings=[*setup.warnings, f"The session moves from {old_cwd} to {new_cwd}."],
    )
