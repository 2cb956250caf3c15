"""Probing one agent. Only the live probe sends a prompt."""

import asyncio
import contextlib
import re
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from .. import planning
from ..agents.adapter import Agent
from ..agents.driver import Greeting
from ..config import Config
from ..errors import AgentExecutionError, AgentShellError
from ..events import RateLimit
from ..policy.calls import Decision
from ..policy.rules import Policy
from ..process.command import run_program
from ..process.supervisor import Supervisor
from ..request import Limits, Request
from ..result import Result
from ..sessions.catalog import PROBE_PROMPT
from ..sessions.database import StoreError
from ..sessions.outcome import is_other_model, says_signed_out, version_note
from ..sessions.session import Session
from ..sessions.store import Store
from ..sessions.timings import timings
from ..text import one_line, uncoloured
from . import mcp

DEADLINE = 20.0
LIVE_DEADLINE = 60.0
State = Literal["healthy", "unverified", "missing", "unusable", "signed_out", "failing"]


class Health(Struct, kw_only=True):
    """`history` is the seconds to first text of earlier probes and runs, oldest first."""

    agent: str
    state: State = "unverified"
    version: str | None = None
    path: str | None = None
    reason: str | None = None
    fix: str | None = None
    signed_in: bool | None = None
    handshake: bool | None = None
    features: list[str] = []
    mcp_servers: list[str] | None = None
    notes: list[str] = []
    probe: Result | None = None
    rate_limits: list[RateLimit] = []
    history: list[float] = []

    @property
    def healthy(self) -> bool:
        return self.state == "healthy"

    @property
    def exception(self) -> AgentShellError | None:
        if self.state in ("healthy", "unverified"):
            return None
        failed = self.probe is not None and self.probe.status != "succeeded"
        return AgentExecutionError(self.probe) if self.probe and failed else AgentShellError(self.reason)

    def fail(self, state: State, reason: str, fix: str) -> None:
        self.state, self.reason, self.fix = state, one_line(reason, 500), fix


def _request(agent: Agent, cwd: str, env: Mapping[str, str]) -> Request:
    ephemeral = "ephemeral" in agent.adapter.options
    return Request(cwd=cwd, policy=Policy("answer"), ephemeral=ephemeral, best_effort=True, env=dict(env))


async def handshake(agent: Agent, cwd: str, env: Mapping[str, str] = {}, timeout: float = DEADLINE) -> Greeting:
    plan = planning.plan(agent, _request(agent, cwd, env))
    return await Supervisor(plan, lambda _: Decision("deny", "probe"), Limits(), lambda _: None, probing=True).greet(
        timeout
    )


async def _ask(agent: Agent, cwd: str, env: Mapping[str, str], timeout: float, *args: str) -> str:
    """What one of the CLI's own commands prints."""
    full = planning.environment(agent, env)
    program = planning.require(agent, full)
    done = await run_program([*program, *args], cwd, full, timeout, limit=2**20)
    if done.exit_code != 0:
        how = f"exited with code {done.exit_code}: " if done.exit_code is not None else "did not finish: "
        raise AgentShellError(f"`{agent.name} {' '.join(args)}` {how}{uncoloured(done.output)}".rstrip(": "))
    return uncoloured(done.stdout or done.stderr)


async def version(agent: Agent, cwd: str, env: Mapping[str, str] = {}, timeout: float = DEADLINE) -> str | None:
    if agent.adapter.protocol in ("acp", "demo"):  # Their command is a whole launch, and takes no --version.
        return None
    match = re.search(r"\d+(\.\d+)+(-\w+)?", await _ask(agent, cwd, env, timeout, "--version"))
    return match[0] if match else None


async def list_models(agent: Agent, cwd: str, env: Mapping[str, str] = {}) -> list[str]:
    if not agent.adapter.lists_models:
        return (await handshake(agent, cwd, env)).models
    lines = (await _ask(agent, cwd, env, DEADLINE, "models")).splitlines()
    return [match[1] for line in lines if (match := re.fullmatch(r"([^\s]*[^\s:])(\t.*| +- .*)?", line.strip()))]


async def _greet(agent: Agent, cwd: str, env: Mapping[str, str], timeout: float) -> Greeting | None:
    if agent.adapter.prompt_via == "protocol":
        return await handshake(agent, cwd, env, timeout)
    if agent.adapter.protocol == "cursor" and says_signed_out(status := await _ask(agent, cwd, env, timeout, "status")):
        raise AgentShellError(status)
    return None


async def inspect(
    agent: Agent, cwd: str, store: Store, env: Mapping[str, str] = {}, timeout: float = DEADLINE
) -> Health:
    """Everything that costs no tokens."""
    adapter, full = agent.adapter, planning.environment(agent, env)
    health = Health(agent=agent.name, features=[planning.flag_name(option)[2:] for option in adapter.options])
    if adapter.tested_version is None:
        health.notes.append("This adapter is unverified: it has not been tested against the real CLI.")
    program = planning.locate(agent, full)
    if program is None:
        health.fail("missing", *planning.absence(agent, full))
        return health
    health.path = program[0]
    found, greeting = await asyncio.gather(
        version(agent, cwd, env, timeout), _greet(agent, cwd, env, timeout), return_exceptions=True
    )
    for outcome in (found, greeting):
        if isinstance(outcome, BaseException) and not isinstance(outcome, AgentShellError):
            raise outcome
    health.version = found if isinstance(found, str) else None
    if isinstance(greeting, Greeting):
        health.handshake, health.signed_in = True, greeting.signed_in
        health.version = health.version or greeting.version or None
    elif greeting is not None:
        health.handshake = False if adapter.prompt_via == "protocol" else None
    problem = greeting if isinstance(greeting, AgentShellError) else found if greeting is None else None
    if health.signed_in is False or (isinstance(problem, AgentShellError) and says_signed_out(str(problem))):
        health.signed_in = False
        health.fail(
            "signed_out",
            str(problem or f"{agent.name} is not signed in."),
            adapter.sign_in or f"sign in to {agent.name}",
        )
    elif isinstance(problem, AgentShellError):
        reinstall = f", or reinstall: {adapter.install}" if adapter.install else ""
        health.fail("unusable", str(problem), f"run {program[0]} yourself to see why{reinstall}")
    else:
        health.reason, health.fix = (
            "It starts, but has not been sent a prompt.",
            f"agentshell doctor -a {agent.name} --live",
        )
    health.notes += filter(None, [version_note(agent, health.version)])
    try:
        health.mcp_servers = [server.name for server in mcp.list_servers(agent, full)] if mcp.supports(agent) else None
    except AgentShellError as error:
        health.notes.append(str(error))
    await _add_history(health, store)
    return health


async def _add_history(health: Health, store: Store) -> None:
    with contextlib.suppress(StoreError):
        earlier = await asyncio.to_thread(timings, store, health.agent)
        health.history = [each.time_to_first_text for each in earlier if each.time_to_first_text is not None]
        health.rate_limits = next((each.rate_limits for each in reversed(earlier) if each.rate_limits), [])


async def probe_live(
    health: Health,
    agent: Agent,
    model: str | None,
    cwd: str,
    store: Store,
    env: Mapping[str, str] = {},
    timeout: float = LIVE_DEADLINE,
) -> None:
    """Send a trivial prompt with no tools, and judge it as any run."""
    if health.state in ("missing", "unusable"):
        return
    request = replace(_request(agent, cwd, env), model=model or agent.model, timeout=timeout)
    session = Session(agent, request, store, Config(), saved=False)
    try:
        result = health.probe = await session.turn(PROBE_PROMPT)
    finally:
        await session.close()
    choose = f"choose a model from: agentshell models {agent.name}"
    reason = result.reason or ""
    if result.status == "succeeded" and is_other_model(request.model, result.model_observed):
        health.fail("failing", f"{request.model} was requested, but {result.model_observed} answered.", choose)
    elif result.status == "succeeded":
        health.state, health.reason, health.fix, health.signed_in = "healthy", None, None, True
    elif health.state == "signed_out":
        pass  # The cause is known already.
    elif says_signed_out(reason):
        health.signed_in = False
        health.fail("signed_out", reason, agent.adapter.sign_in or f"sign in to {agent.name}")
    elif "model" in reason.lower():
        health.fail("failing", reason, choose)
    else:
        health.fail("failing", reason, f"see what it says: agentshell run -a {agent.name} --trace trace.jsonl hello")
    await _add_history(health, store)
