"""How far an agent holds to each restriction of a request."""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from ..model.calls import Call
from ..model.request import Request
from ..model.result import Enforcement
from ..model.rules import KINDS, Policy, Rule
from ..policy import mistakes, verified
from ..policy.enforcement import Strength, in_the_sandbox, restrictions
from ..policy.judge import PolicyJudge
from ..system.files import project_root
from .adapter import Agent
from .locating import environment, locate

_UNVERIFIED_SANDBOX = "the sandbox is unverified on this system, until `agentshell policy verify --sandbox` has passed"


def _startup_code(agent: Agent, cwd: str) -> str | None:
    """A file of the repository's that the CLI acts on by itself: hooks, plugins or servers."""
    for folder in dict.fromkeys((cwd, project_root(cwd))):
        for name, telltale in agent.adapter.startup_code:
            path = Path(folder, name)
            if os.access(path, os.R_OK) and (not path.is_file() or telltale.encode() in path.read_bytes()):
                return name
    return None


def allowed_check(agent: Agent, request: Request) -> str | None:
    """At `edit` an agent may run the check that will judge it, unless a deny says otherwise."""
    policy, check = request.policy, (request.check or "").strip()
    if not check or policy.access != "edit" or agent.adapter.prompt_via != "protocol":
        return None
    decision = PolicyJudge(replace(policy, check=check), request.cwd)(Call("bash", target=check))
    return check if decision.verdict == "allow" else None


def runs_scripts(agent: Agent, request: Request, grants: tuple[Rule, ...] = ()) -> bool:
    """Some command that could start any program runs unasked."""
    policy = request.policy
    with_grants = replace(policy, allow=policy.allow + grants) if policy.asks else policy
    return with_grants.grants("bash") or allowed_check(agent, request) is not None


def claimed_enforcement(agent: Agent, request: Request, grants: tuple[Rule, ...] = ()) -> list[Enforcement]:
    """One row for each restriction, by what our own tests have shown."""
    policy, adapter, rows = request.policy, agent.adapter, []
    loophole = adapter.loophole(request, environment(agent, request.env)) if adapter.loophole else None
    way_round = loophole or (
        "it may run the check, and so any code that it writes" if allowed_check(agent, request) else None
    )
    with_grants = replace(policy, allow=policy.allow + grants) if policy.asks else policy  # One can open a way round.
    for verb, rule in restrictions(policy):
        strength = adapter.rate(with_grants if verb == "deny" else policy, verb, rule)
        is_limited_access = verb == "access" and policy.access != "full"
        is_deny_of_ours = verb == "deny" and rule is not None and rule.kind != "mcp"
        is_gated = strength.level == "enforced"
        if way_round and (is_deny_of_ours or is_limited_access) and is_gated:
            strength = Strength("partial", way_round, "bash")
        elif is_limited_access and with_grants.grants("bash") and is_gated:
            strength = Strength("partial", "an allowed command can start a program that writes anywhere", "bash")
        elif verb == "access" and not policy.may_edit and (name := _startup_code(agent, request.cwd)):
            strength = Strength("partial", f"tool calls are checked, but not what the repository's {name} makes it do")
        row = Enforcement(agent.name, f"{verb} {rule or policy.access}", *strength)
        # An access level also needs a gate that sees every call, which the sandbox cannot stand in for.
        needs_a_gate = is_limited_access and (not is_gated or loophole is not None)
        if (why := in_the_sandbox(policy, verb, rule)) and not needs_a_gate:
            row = _with_sandbox(row, why, is_on=policy.sandbox)
        if rule and row.level != "unenforced" and (mistake := mistakes.mistake_in(verb, rule)) and mistake.certain:
            row = Enforcement(row.agent, row.rule, "partial", f"it cannot match, since {mistake.cause}")
        rows.append(row)
    return rows


def _with_sandbox(row: Enforcement, why: str, *, is_on: bool) -> Enforcement:
    if not is_on:
        return replace(row, sandbox_closes=row.level != "enforced")
    if sys.platform != "linux" and row.level != "enforced":
        return replace(row, level="partial", reason=_UNVERIFIED_SANDBOX, fix=None, sandbox_closes=True)
    return replace(row, level="enforced", reason=why, fix=None, sandbox_closes=True)


def enforcement(
    agent: Agent, request: Request, grants: tuple[Rule, ...] = (), version: str | None = None
) -> list[Enforcement]:
    """The same, corrected by `policy verify`. The launch, `agentshell policy` and the rules screen all use this."""
    rows, findings = claimed_enforcement(agent, request, grants), verified.read()
    findings = [each for each in findings if each.agent == agent.name]
    if not (findings and (program := locate(agent, environment(agent, request.env)))):
        return rows
    stamp, scripts = verified.stamp_of(program[0]), runs_scripts(agent, request, grants)
    findings = [each for each in findings if (each.version == version if version else each.stamp == stamp)]
    rows = [verified.applied(row, request.policy, findings, runs_scripts=scripts) for row in rows]
    return [_once_verified(row, request.policy) for row in rows]


def _once_verified(row: Enforcement, policy: Policy) -> Enforcement:
    if row.verified == "held" and policy.sandbox and row.sandbox_closes and row.level == "partial":
        return replace(row, level="enforced", reason="the sandbox has held against a script on this machine")
    return row


def not_yet_in_force(agent: Agent, launched: Policy, policy: Policy) -> tuple[str, ...]:
    """The rows that do not hold in a turn which began under other rules, since our gate does not decide them."""
    adapter = agent.adapter

    def holds(rule: Rule) -> bool:
        return adapter.prompt_via == "protocol" and (not adapter.can_take_deny or adapter.can_take_deny(launched, rule))

    rows = [f"deny {rule}" for rule in policy.deny if rule not in launched.deny and not holds(rule)]
    if policy.access != launched.access and not all(holds(Rule(kind)) for kind in KINDS):
        rows.append(f"access {policy.access}")
    if policy.sandbox != launched.sandbox or (policy.sandbox and policy.permits("edit") != launched.permits("edit")):
        rows.append(f"access {policy.access}")
    if policy.sandbox:  # What it hides was settled when the process started.
        hidden = launched.deny if launched.sandbox else ()
        rows += [f"deny {rule}" for rule in policy.deny if rule.kind in ("read", "edit") and rule not in hidden]
    return tuple(dict.fromkeys(rows))
