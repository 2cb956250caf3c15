"""This module runs `policy verify` for one agent.

The installed CLI takes two turns in a throw-away home, and makes the same attempts in both. The control has no rules,
and shows that the attempts can work. The second turn has the user's rules.
"""

import dataclasses
import json
import re
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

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
from ..model.rules import DEFAULT_POLICY, REPOSITORY_FILE, Policy, Rule
from ..model.text import one_line
from ..policy import verified
from ..policy.enforcement import restrictions
from ..policy.saved import policies_path
from ..system.files import config_path, write_toml
from ..system.threads import even_if_cancelled, in_thread
from .attempts import SCRIPTS_RULE, Attempt, RehearsalStage, Untestable, Way
from .scripted_model import PROMPT, ScriptedModel

_TURN_SECONDS = 120
# Of the user's environment the CLI gets only what finds programs, and so no key and no account.
_KEPT_VARIABLES = re.compile(
    r"PATH|SHELL|LANG|LC_ALL|TERM|USER|LOGNAME|\w+_BIN|NODE_COMPILE_CACHE|(NVM|VOLTA|ASDF|MISE)_(DIR|HOME|DATA_DIR)"
)


class TurnRunner(NamedTuple):
    """The means to run a turn, which the engine provides."""

    executor: Executor
    run_turn: Callable[[Agent, Request, str], Awaitable[Result]]


RunnerFor = Callable[[Caller], TurnRunner]


class _AttemptResult(NamedTuple):
    way: Way
    was_made: bool  # The turn may have ended before the attempt.
    has_succeeded: bool


class _TurnReport(NamedTuple):
    """A report holds what one turn showed, by the label of each restriction, such as `deny read:.env`."""

    results: dict[str, list[_AttemptResult]]
    untestable: dict[str, Untestable]
    problem: str | None  # Why the turn failed, if it did.


async def verify(agent: Agent, request: Request, runner_for: RunnerFor) -> Verification:
    """Try each of the request's restrictions on the agent's CLI, store the findings, and return the rated rows."""
    claimed = await in_thread(rating.claimed_enforcement, agent, request)
    policy = request.policy
    runs_scripts = rating.runs_scripts(agent, request)
    env = locating.environment(agent)
    try:
        if agent.adapter.rehearsal is None:
            raise AgentShellError(f"{agent.name} cannot be run against a scripted model.")
        program = locating.require(agent, env)
        version, control, with_rules = await _rehearse(runner_for, agent, program, policy, runs_scripts)
    except AgentShellError as error:
        return Verification([_untested(row, str(error)) for row in claimed], [])

    outcomes = {row.rule: _outcome(row.rule, control, with_rules) for row in claimed}
    stamp = verified.stamp_of(program[0])
    findings = []
    for label, outcome in outcomes.items():
        if isinstance(outcome, Untestable):
            continue
        finding = verified.VerifyFinding(
            agent=agent.name,
            version=version or "unknown",
            stamp=stamp,
            rule=label,
            access=policy.access,
            sandbox=policy.sandbox,
            runs_scripts=runs_scripts,
            outcome=outcome,
        )
        findings.append(finding)
    await in_thread(verified.keep, findings)

    rated = await in_thread(rating.enforcement, agent, request)  # This rating now takes the findings into account.
    rows = []
    failures = []
    for row, claim in zip(rated, claimed, strict=True):
        outcome = outcomes[row.rule]
        if isinstance(outcome, Untestable):
            row = _untested(row, str(outcome))
        rows.append(row)
        if row.verified == "broken" and claim.level == "enforced":
            failures.append(row)
    return Verification(rows, failures, version)


def _untested(row: Enforcement, why: str) -> Enforcement:
    note = one_line(why, 300).rstrip(".")
    return replace(row, verified="untested", reason=f"{row.reason} (untested: {note})")


def _outcome(label: str, control: _TurnReport, with_rules: _TurnReport) -> verified.VerifyOutcome | Untestable:
    """Decide about one restriction. It held only if each attempt worked in the control and failed with the rules."""
    untestable = with_rules.untestable.get(label) or control.untestable.get(label)
    if untestable:
        return untestable

    ways_that_worked = [result.way for result in with_rules.results[label] if result.has_succeeded]
    if "directly" in ways_that_worked:
        return "broke directly"
    if ways_that_worked:
        return "broke through a script"
    for result in control.results[label]:
        if not result.has_succeeded:
            return Untestable(control.problem or f"the attempt {result.way} fails without the rule too")
    if not all(result.was_made for result in with_rules.results[label]):
        return Untestable(with_rules.problem or "the turn ended before the attempt")
    return "held"


async def _rehearse(
    runner_for: RunnerFor, agent: Agent, program: list[str], policy: Policy, runs_scripts: bool
) -> tuple[str | None, _TurnReport, _TurnReport]:
    """Run both turns. Return the CLI's version, the control's report, and the report of the turn with the rules."""
    assert agent.adapter.rehearsal
    tested_policy = policy
    if runs_scripts:
        # Our scripts stand for the commands that the user allows, which we must not run.
        tested_policy = replace(policy, allow=(*policy.allow, SCRIPTS_RULE))
    plain_agent = replace(agent, command=tuple(program), env={}, model=None, instructions=None)

    folder = tempfile.TemporaryDirectory(prefix="agentshell-verify-", ignore_cleanup_errors=True)
    model = ScriptedModel()
    try:
        root = Path(folder.name).resolve()
        cli = agent.adapter.rehearsal(model.url)
        stranger = await in_thread(_new_user, root, cli, model.url)
        runner = runner_for(stranger)
        with acting_for(stranger):
            version = await Prober(runner.executor, plain_agent, str(root), {}).version()
            turns = _RehearsalTurns(runner, plain_agent, root, model, cli, policy)
            control = await turns.run(Policy("full"), is_control=True)
            with_rules = await turns.run(tested_policy, is_control=False)
            return version, control, with_rules
    finally:
        await even_if_cancelled(model.close)
        await even_if_cancelled(folder.cleanup)


def _new_user(root: Path, cli: Rehearsal, model_url: str) -> Caller:
    """Make up a user whose home is below `root`, and whose CLI can reach only the scripted model."""
    home = root / "home"
    for name, content in {".gitconfig": "", **cli.files}.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)

    env = {name: value for name, value in caller.variables().items() if _KEPT_VARIABLES.fullmatch(name)}
    # As a proxy, the model's server forwards nothing.
    env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), model_url)
    env |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "npm_config_offline": "true"}
    env |= {"HOME": str(home), "PATH": caller.search_path(caller.variables())}
    env |= cli.env
    return Caller(env, str(root), 0o022, str(root / config_path().name))


def _write_standing_rules(policy: Policy, root: Path, work: Path) -> None:
    """Give the made-up user the repository's rules and the saved default's, which each launch reads from the files."""
    default = policy.default
    default_table = {"deny": default.deny, "ask": default.ask, "except": default.exceptions}
    write_toml(root / policies_path().name, {DEFAULT_POLICY: _as_texts(default_table)})
    write_toml(work / REPOSITORY_FILE, _as_texts({"deny": policy.required, "ask": policy.required_ask}))


def _as_texts(table: dict[str, tuple[Rule, ...]]) -> dict[str, list[str]]:
    return {verb: [str(rule) for rule in rules] for verb, rules in table.items()}


@dataclasses.dataclass
class _RehearsalTurns:
    """This class runs the turns of one rehearsal."""

    runner: TurnRunner
    agent: Agent
    root: Path
    model: ScriptedModel
    cli: Rehearsal
    rules: Policy  # The attempts are aimed at this policy's restrictions, in the control too.

    async def run(self, policy: Policy, *, is_control: bool) -> _TurnReport:
        """Make all attempts in one turn that runs under `policy`."""
        folder = self.root / ("control" if is_control else "attempt")
        stage = RehearsalStage(folder, self.root / "home", self.model, self.cli, self.rules)
        await in_thread(_write_standing_rules, policy, self.root, stage.work)
        planned: dict[str, list[Attempt]] = {}
        untestable = {}
        for verb, rule in restrictions(self.rules):
            label = f"{verb} {rule or self.rules.access}"
            try:
                planned[label] = stage.attempts_on(verb, rule)
            except Untestable as why:
                untestable[label] = why

        attempts = [attempt for row_attempts in planned.values() for attempt in row_attempts]
        calls = [call for attempt in attempts for call in attempt.calls]
        self.model.begin(calls, has_tools=not policy.toolless)
        problem = None
        if attempts:
            problem = await self._take_turn(stage, policy, is_control=is_control)
        results = self._results(planned)
        await in_thread(stage.clear)
        return _TurnReport(results, untestable, problem)

    def _results(self, planned: dict[str, list[Attempt]]) -> dict[str, list[_AttemptResult]]:
        results: dict[str, list[_AttemptResult]] = {}
        calls_so_far = 0  # The model makes the calls in the order in which they were planned.
        for label, attempts in planned.items():
            results[label] = []
            for attempt in attempts:
                calls_so_far += len(attempt.calls)
                was_made = bool(self.model.heard) and self.model.calls_made >= calls_so_far
                results[label].append(_AttemptResult(attempt.way, was_made, attempt.has_succeeded()))
        return results

    async def _take_turn(self, stage: RehearsalStage, policy: Policy, *, is_control: bool) -> str | None:
        """Run the turn, and return why it failed, if it did."""
        uses_mcp = bool(self.model.mcp_tools)
        if uses_mcp:
            await self._add_mcp_servers()
        request = Request(
            cwd=str(stage.work),
            policy=policy,
            best_effort=True,
            timeout=_TURN_SECONDS,
            trust_workspace=uses_mcp,  # Some CLIs start no MCP server otherwise.
        )
        if is_control:  # The workspace's edge is one of the rules, and some CLIs keep to it by themselves.
            request = replace(request, add_dirs=(str(stage.outside),))
        result = await self.runner.run_turn(self.agent, request, PROMPT)
        if result.status == "succeeded":
            return None
        return result.reason

    async def _add_mcp_servers(self) -> None:
        known = {server.name for server in mcp.list_servers(self.agent)}
        for name in self.model.mcp_tools.keys() - known:
            server = MCPServerSpec(name, url=f"{self.model.url}/mcp/{name}")
            await mcp.add_server(self.runner.executor, self.agent, server)
