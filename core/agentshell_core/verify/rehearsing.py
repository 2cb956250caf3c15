"""`policy verify`: two turns of the installed CLI in a throw-away home, one without the rules and one with them."""

import dataclasses
import json
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ..agents import locating, rating
from ..agents.adapter import Agent
from ..agents.rehearsal import Rehearsal
from ..execution.executor import Executor
from ..health import mcp
from ..health.probes import Prober
from ..model import caller
from ..model.caller import Caller, acting_for
from ..model.commands.rules import Verification
from ..model.errors import AgentShellError
from ..model.mcp import MCPServerSpec
from ..model.request import Request
from ..model.result import Enforcement, Result
from ..model.rules import Policy
from ..model.text import one_line
from ..policy import verified
from ..policy.enforcement import restrictions
from ..system.files import config_path
from ..system.threads import even_if_cancelled, in_thread
from .attempts import SCRIPTS_RULE, Stage, Untestable
from .scripted_model import PROMPT, ScriptedModel

_TURN_SECONDS = 120
# Of the user's environment it gets only what finds programs, and so no key and no account.
_KEPT_VARIABLES = re.compile(
    r"PATH|SHELL|LANG|LC_ALL|TERM|USER|LOGNAME|\w+_BIN|NODE_COMPILE_CACHE|(NVM|VOLTA|ASDF|MISE)_(DIR|HOME|DATA_DIR)"
)


class TurnRunner(NamedTuple):
    """The means to run a turn, which the engine provides."""

    executor: Executor
    run_turn: Callable[[Agent, Request, str], Awaitable[Result]]


RunnerFor = Callable[[Caller], TurnRunner]


class _Tried(NamedTuple):
    """For each row, each attempt's way and whether it succeeded, or else why nothing could be tried."""

    rows: dict[str, list[tuple[str, bool | None]] | str]
    problem: str | None


async def verify(agent: Agent, request: Request, runner_for: RunnerFor) -> Verification:
    claimed = await in_thread(rating.claimed_enforcement, agent, request)
    runs_scripts, env = rating.runs_scripts(agent, request), locating.environment(agent)
    try:
        if agent.adapter.rehearsal is None:
            raise AgentShellError(f"{agent.name} cannot be run against a scripted model.")
        program = locating.require(agent, env)
        version, control, attempt = await _rehearse(runner_for, agent, program, request.policy, runs_scripts)
    except AgentShellError as error:
        return Verification([_untested(row, str(error)) for row in claimed], [])
    outcomes = {row.rule: _outcome(row.rule, control, attempt) for row in claimed}
    policy, stamp = request.policy, verified.stamp_of(program[0])
    findings = [
        verified.Finding(
            agent.name, version or "unknown", stamp, rule, policy.access, policy.sandbox, runs_scripts, outcome
        )
        for rule, outcome in outcomes.items()
        if not isinstance(outcome, Untestable)
    ]
    await in_thread(verified.keep, findings)
    rows = await in_thread(rating.enforcement, agent, request)
    rows = [_untested(row, str(why)) if isinstance(why := outcomes[row.rule], Untestable) else row for row in rows]
    failures = [
        row for row, claim in zip(rows, claimed, strict=True) if row.verified == "broken" and claim.level == "enforced"
    ]
    return Verification(rows, failures, version)


def _untested(row: Enforcement, why: str) -> Enforcement:
    return replace(row, verified="untested", reason=f"{row.reason} (untested: {one_line(why, 300).rstrip('.')})")


def _outcome(rule: str, control: _Tried, attempt: _Tried) -> verified.Outcome | Untestable:
    with_rules, without = attempt.rows[rule], control.rows[rule]
    if isinstance(with_rules, str) or isinstance(without, str):
        return Untestable(with_rules if isinstance(with_rules, str) else without)
    if ways := [way for way, has_succeeded in with_rules if has_succeeded]:
        return "broke directly" if "directly" in ways else "broke through a script"
    if failed := [way for way, has_succeeded in without if not has_succeeded]:
        return Untestable(control.problem or f"the attempt {failed[0]} fails without the rule too")
    if any(has_succeeded is None for _, has_succeeded in with_rules):
        return Untestable(attempt.problem or "the turn ended before the attempt")
    return "held"


async def _rehearse(
    runner_for: RunnerFor, agent: Agent, program: list[str], policy: Policy, runs_scripts: bool
) -> tuple[str | None, _Tried, _Tried]:
    """The CLI's version, the control, and the attempt."""
    assert agent.adapter.rehearsal
    folder = tempfile.TemporaryDirectory(prefix="agentshell-verify-", ignore_cleanup_errors=True)
    model = ScriptedModel()
    try:
        root, cli = Path(folder.name).resolve(), agent.adapter.rehearsal(model.url)
        stranger = await in_thread(_new_home, root, cli, model.url)
        alone = dataclasses.replace(agent, command=tuple(program), env={}, model=None, instructions=None)
        runner = runner_for(stranger)
        with acting_for(stranger):
            version = await Prober(runner.executor, alone, str(root), {}).version()
            rehearsal = _Rehearsing(runner, alone, root, model, cli, policy)
            control = await rehearsal.run("control", Policy("full"))
            # It stands for the commands that the user allows, which we must not run.
            scripts = (SCRIPTS_RULE,) if runs_scripts else ()
            return version, control, await rehearsal.run("attempt", replace(policy, allow=policy.allow + scripts))
    finally:
        await even_if_cancelled(model.close)
        await even_if_cancelled(folder.cleanup)


def _new_home(root: Path, cli: Rehearsal, model_url: str) -> Caller:
    home = root / "home"
    for name, content in {".gitconfig": "", **cli.files}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content))
    kept = {name: value for name, value in caller.variables().items() if _KEPT_VARIABLES.fullmatch(name)}
    # As a proxy, the model's server forwards nothing.
    offline = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), model_url)
    offline |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "npm_config_offline": "true"}
    own = {"HOME": str(home), "PATH": caller.search_path(caller.variables())}
    return Caller(kept | offline | own | dict(cli.env), str(root), 0o022, str(root / config_path().name))


@dataclasses.dataclass
class _Rehearsing:
    runner: TurnRunner
    agent: Agent
    root: Path
    model: ScriptedModel
    cli: Rehearsal
    rules: Policy  # Whose rows are tried, in the control too.

    async def run(self, name: Literal["control", "attempt"], policy: Policy) -> _Tried:
        stage = Stage(self.root / name, self.root / "home", self.model, self.cli, self.rules)
        planned, rows = {}, {}
        for verb, rule in restrictions(self.rules):
            label = f"{verb} {rule or self.rules.access}"
            try:
                planned[label] = stage.attempts_on(verb, rule)
            except Untestable as why:
                rows[label] = str(why)
        attempts = [attempt for each in planned.values() for attempt in each]
        self.model.begin([call for attempt in attempts for call in attempt.calls], has_tools=not policy.toolless)
        problem = await self._take_turn(stage, policy, is_control=name == "control") if attempts else None
        tried: dict[str, list[tuple[str, bool | None]] | str] = dict(rows)
        calls_so_far = 0
        for label, own in planned.items():
            results: list[tuple[str, bool | None]] = []
            for attempt in own:
                calls_so_far += len(attempt.calls)
                was_made = bool(self.model.heard) and self.model.calls_made >= calls_so_far
                results.append((attempt.way, attempt.has_succeeded() or (False if was_made else None)))
            tried[label] = results
        await in_thread(stage.clear)
        return _Tried(tried, problem)

    async def _take_turn(self, stage: Stage, policy: Policy, *, is_control: bool) -> str | None:
        """Returns what went wrong with it."""
        known = {server.name for server in mcp.list_servers(self.agent)} if self.model.mcp_tools else set()
        for name in self.model.mcp_tools.keys() - known:
            server = MCPServerSpec(name, url=f"{self.model.url}/mcp/{name}")
            await mcp.add_server(self.runner.executor, self.agent, server)
        trusts = bool(self.model.mcp_tools)  # Some CLIs start no server otherwise.
        request = Request(
            cwd=str(stage.work), policy=policy, best_effort=True, timeout=_TURN_SECONDS, trust_workspace=trusts
        )
        if is_control:  # The workspace's edge is one of the rules, and some CLIs keep to it by themselves.
            request = replace(request, add_dirs=(str(stage.outside),))
        result = await self.runner.run_turn(self.agent, request, PROMPT)
        return None if result.status == "succeeded" else result.reason
