"""What a session starts from: new, resumed, forked or handed over. These functions read the store, and so block."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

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
from ...system.files import project_root

if TYPE_CHECKING:  # A session in the user's own files need not load what makes worktrees.
    from ...workspace.worktree.worktrees import Worktree


@dataclass
class SessionSetup:
    """`stored` are the earlier events that our store holds, and `unstored` those that it does not."""

    agent: Agent
    request: Request
    record: SessionRecord
    stored: list[Event] = field(default_factory=list)
    unstored: list[Event] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unsent: tuple[Message, ...] = ()  # The session holds these in its queue, and sends them before the next prompt.
    resumes_unknown_id: bool = False  # It resumes an id that only the CLI can know.


def setup_for_request(agent: Agent, request: Request) -> SessionSetup:
    project = project_root(request.cwd)
    record = SessionRecord(id=new_id(), agent=agent.name, cwd=request.cwd, project=project, updated=time.time())
    return SessionSetup(agent, request, record)


def setup_from_options(
    catalog: Catalog, spec: str | None, cwd: str | None, options: Options, access: Access
) -> SessionSetup:
    """`spec` is `name[:model]`, and `access` the level to use when nothing else gives one."""
    reference = options.resume
    if reference is None:
        if spec is None:
            raise UsageError("Name an agent with -a, or set default_agents in the config. See: agentshell agents")
        if options.from_transcript:
            raise UsageError(f"{option('from_transcript')} needs a session: give {option('resume', 'ID')} too.")
        if cwd:
            rebuild_worktree_at(catalog, cwd, ".")  # A reviewer works in the worktree of another session.
        return setup_for_request(*planning.new_request(catalog.config, spec, cwd or ".", options, access))
    try:
        record = catalog.lookup(reference) if spec else catalog.get(reference)
    except StoreError:
        if spec is None:
            raise
        record = None
    if record:
        return setup_from_record(catalog, record, spec, cwd, options, access)
    # An id that only the CLI knows. It refuses one that it does not have.
    agent, request = planning.new_request(catalog.config, spec or "", cwd or ".", options, access)
    if options.from_transcript or reference.startswith("-") or "/" in reference:
        catalog.get(reference)
    opening = setup_for_request(agent, replace(request, resume=reference.strip()))
    opening.resumes_unknown_id = True
    return opening


def setup_from_record(
    catalog: Catalog, record: SessionRecord, spec: str | None, cwd: str | None, options: Options, access: Access
) -> SessionSetup:
    """Resume a session with its own options, except those given again. Another agent takes it over as a new one."""
    if record.status == "damaged":
        raise DamagedItem(f"session {record.id}")
    record = _with_its_worktree(catalog, record, cwd, options)
    agent, model = catalog.roster.resolve(spec or record.agent)
    is_handed_over = agent.name != record.agent
    earlier = record.request or _request_of_outside_session(catalog, record, access)
    warnings: list[str] = []
    if is_handed_over:
        earlier, warnings = _handed_over(earlier, agent)
    if catalog.config.sandbox:
        earlier = replace(earlier, policy=replace(earlier.policy, sandbox=True))
    request = request_with(earlier, replace(options, model=model or options.model))
    new_cwd = _new_directory(record, cwd, options)
    opening = SessionSetup(agent, request, replace(record), *catalog.history(record), warnings)
    if is_handed_over or options.fork or request.ephemeral:
        origin = f"Handed over from {record.agent}" if is_handed_over else "Forked from"
        opening.record = _derived(record, agent, f"{origin} session {record.id}")
        events = opening.stored + opening.unstored
        opening.stored, opening.unstored = [], [event for event in events if not isinstance(event, Started)]
    if new_cwd or is_handed_over or options.from_transcript or not request.resume:
        # The conversation goes on by its transcript.
        opening.request = replace(request, resume=None, fork=False, fork_at=None)
    if new_cwd:
        opening.request = replace(opening.request, cwd=new_cwd, check=None)
        opening.record = replace(opening.record, cwd=new_cwd, worktree=None, home=None, project=project_root(new_cwd))
        opening.warnings.append(f"The session moves from {earlier.cwd} to {new_cwd}.")
    return opening


def rebuild_worktree_at(catalog: Catalog, folder: str, cwd: str) -> "Worktree | None":
    """If `folder` is in one of our worktrees, make sure that it exists. `cwd` is where to look for a moved project."""
    if not Path(folder).is_relative_to(catalog.store.folder / "worktrees"):
        return None
    from ...workspace.worktree import rebuilding

    return rebuilding.ensure_folder(catalog.store.folder, folder, catalog.config, caller.absolute(cwd))


def _with_its_worktree(catalog: Catalog, record: SessionRecord, cwd: str | None, options: Options) -> SessionRecord:
    """Rebuild the session's worktree if that was put away. Return its record, adjusted if its project has moved."""
    try:
        worktree = rebuild_worktree_at(catalog, record.cwd, cwd or ".")
    except ProjectGone:
        if cwd is None and not options.from_transcript:
            raise
        return record  # It goes on in another directory.
    if worktree is None or record.home is None or os.path.isdir(record.home):
        return record
    home = os.path.normpath(os.path.join(worktree.root, os.path.relpath(record.cwd, worktree.path)))
    return replace(record, home=home, project=worktree.root)


def _handed_over(request: Request, agent: Agent) -> tuple[Request, list[str]]:
    """Return a session's request for the agent that takes it over, and a warning for each option that it loses."""
    request = replace(request.after("hand-over"), resume=None, fork_at=None, writable=())
    lost = planning.options_beyond(agent, request)
    warnings = [f"{agent.name} cannot honour {option(name)}, so that no longer holds." for name in lost]
    return replace(request.without(*lost), model=agent.model), warnings


def _request_of_outside_session(catalog: Catalog, record: SessionRecord, access: Access) -> Request:
    policy = named_policy(catalog.config.policy) if catalog.config.policy else Policy(access)
    return Request(cwd=record.cwd, model=record.model, policy=policy, resume=record.session_id)


def _new_directory(record: SessionRecord, cwd: str | None, options: Options) -> str | None:
    """None if the session stays where it was."""
    has_lost_its_checkout = record.worktree and not os.path.lexists(os.path.join(record.worktree, ".git"))
    if os.path.isdir(record.cwd) and not has_lost_its_checkout:
        own = {os.path.realpath(record.cwd), os.path.realpath(record.home or record.cwd)}
        return None if cwd is None or os.path.realpath(cwd) in own else directory(cwd)
    if cwd is None and not options.from_transcript:
        raise UsageError(
            f"This session's directory, {record.cwd}, is gone. "
            f"{option('from_transcript')} continues it here from our copy of the conversation."
        )
    return directory(cwd or ".")


def _derived(parent: SessionRecord, agent: Agent, origin: str) -> SessionRecord:
    return SessionRecord(
        id=new_id(),
        agent=agent.name,
        title=parent.title,
        cwd=parent.cwd,
        project=project_root(parent.home or parent.cwd),
        updated=time.time(),
        worktree=parent.worktree,
        home=parent.home,
        origin=origin,
    )
