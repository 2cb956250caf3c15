"""Making a session: new, resumed, forked or handed over."""

import os
import time

from msgspec.structs import replace

from ..errors import UsageError
from ..events import Started
from ..files import project_root
from ..options import Options, StrPath, directory, request_with
from ..policy.rules import Access, Policy
from ..policy.saved import named_policy
from ..request import Request
from .catalog import Catalog
from .database import DamagedItem, StoreError
from .record import SessionRecord, new_id
from .session import Session


def default_policy(catalog: Catalog, access: Access) -> Policy:
    return named_policy(catalog.config.policy) if catalog.config.policy else Policy(access)


def _new(catalog: Catalog, spec: str, cwd: StrPath | None, options: Options, access: Access) -> Session:
    agent, model = catalog.config.agent(spec)
    options = options | {"policy": options.get("policy") or catalog.config.policy}
    request = request_with(Request(cwd=directory(cwd or "."), model=agent.model, policy=Policy(access)), options)
    return Session(agent, replace(request, model=model or request.model), catalog.store, catalog.config)


def open_session(catalog: Catalog, spec: str | None, cwd: StrPath | None, options: Options, access: Access) -> Session:
    """`spec` is `name[:model]`, and `access` the level to use when nothing else gives one."""
    reference = options.get("session_id") if options.get("resume") is None else options.get("resume")
    if reference is None:
        if spec is None:
            raise UsageError("Name an agent with -a, or set default_agents in the config. See: agentshell agents")
        if options.get("from_transcript"):
            raise UsageError("--from-transcript needs a session: give --resume ID too.")
        return _new(catalog, spec, cwd, options, access)
    try:
        record = catalog.lookup(reference) if spec else catalog.get(reference)
    except StoreError:
        if spec is None:
            raise
        record = None
    if record:
        return reopen(catalog, record, spec, cwd, options, access)
    # An id that only the CLI knows. It refuses one that it does not have.
    session = _new(catalog, spec or "", cwd, options, access)
    if options.get("from_transcript") or reference.startswith("-") or "/" in reference:
        catalog.get(reference)
    session.request = replace(session.request, resume=reference.strip())
    return session


def reopen(
    catalog: Catalog, record: SessionRecord, spec: str | None, cwd: StrPath | None, options: Options, access: Access
) -> Session:
    """Resume a session with its own options, except those given again. Another agent takes it over as a new one."""
    if record.status == "damaged":
        raise DamagedItem(f"session {record.id}")
    agent, model = catalog.config.agent(spec or record.agent)
    base = record.request or Request(
        cwd=record.cwd, model=record.model, policy=default_policy(catalog, access), resume=record.session_id
    )
    handed_over = agent.name != record.agent
    if handed_over:
        base = Request(cwd=base.cwd, model=agent.model, policy=base.policy, timeout=base.timeout)
    request = request_with(base, options | {"model": model or options.get("model")})
    own = {os.path.realpath(each) for each in (record.cwd, record.home or record.cwd) if os.path.isdir(record.cwd)}
    moved = directory(cwd) if cwd is not None and os.path.realpath(cwd) not in own else None
    if moved is None and not os.path.isdir(record.cwd):
        if not options.get("from_transcript"):
            raise UsageError(
                f"This session's directory, {record.cwd}, is gone. "
                "--from-transcript continues it here from our copy of the conversation."
            )
        moved = directory(".")
    stored, unstored = catalog.history(record)
    if handed_over or options.get("fork") or request.ephemeral:
        origin = f"Handed over from {record.agent}" if handed_over else "Forked from"
        record = SessionRecord(
            id=new_id(),
            agent=agent.name,
            title=record.title,
            cwd=record.cwd,
            project=project_root(record.home or record.cwd),
            updated=time.time(),
            worktree=record.worktree,
            home=record.home,
            origin=f"{origin} session {record.id}",
        )
        stored, unstored = [], [event for event in stored + unstored if not isinstance(event, Started)]
    session = Session(agent, request, catalog.store, catalog.config, replace(record), stored, unstored)
    if moved:
        session.move(moved)
        session.warn(f"The session moves from {base.cwd} to {moved}.")
    elif handed_over or options.get("from_transcript") or not request.resume:
        session.forget_cli_session()
    return session
