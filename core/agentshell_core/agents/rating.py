"""Rates how firmly an agent holds to each restriction of a request: enforced, partial or unenforced."""

from msgspec.structs import replace

from ..model.calls import Call
from ..model.request import Request
from ..model.result import Enforcement
from ..model.rules import KINDS, Policy, Rule
from ..policy import mistakes, verified
from ..policy.enforcement import Strength, in_the_sandbox, restrictions
from .adapter import Agent
from .locating import environment, locate
from .trust.launching import trusted_startup_file

_ACCESS_UNDER_LANDLOCK = (
    "Landlock keeps every program's writes to the workspace and the CLI's own folder; "
    "only bubblewrap protects the settings within those"
)
_UNVERIFIED_SANDBOX = "the sandbox is unverified on this system, until `agentshell policy verify --sandbox` has passed"


def allowed_check(agent: Agent, request: Request) -> str | None:
    """Return the request's check if the agent may run it unasked.

    It may at `edit`, unless a deny refuses it. The check runs the agent's own code, so the agent must be confined.
    """
    policy = request.policy
    check = (request.check or "").strip()
    if not check or policy.access != "edit" or agent.adapter.prompt_via != "protocol":
        return None
    if policy.confined_by is None:
        return None
    from ..policy.judge import PolicyJudge  # Most runs have no check, and start their CLI sooner without it.

    judge = PolicyJudge(replace(policy, check=check), request.cwd)
    if judge(Call("bash", target=check)).verdict != "allow":
        return None
    return check


def _with_grants(policy: Policy, grants: tuple[Rule, ...]) -> Policy:
    """Add what the user has allowed in answer to requests. That counts only at a level that asks."""
    if not policy.asks:
        return policy
    return replace(policy, allow=policy.allow + grants)


def runs_scripts(agent: Agent, request: Request, grants: tuple[Rule, ...] = ()) -> bool:
    """Return whether the agent may run, unasked, some command that could start any program."""
    return _with_grants(request.policy, grants).grants("bash") or allowed_check(agent, request) is not None


def claimed_enforcement(agent: Agent, request: Request, grants: tuple[Rule, ...] = ()) -> list[Enforcement]:
    """Return one row for each restriction, rated by what our own tests have shown."""
    policy = request.policy
    loophole = None
    if agent.adapter.loophole:
        loophole = agent.adapter.loophole(request, environment(agent, request.env))
    way_round = loophole
    if not way_round and allowed_check(agent, request):
        way_round = "it may run the check, and so any code that it writes"
    granted_policy = _with_grants(policy, grants)

    rows = []
    for verb, rule in restrictions(policy):
        is_limit = verb in ("ask", "deny")
        # A grant can open a way round a deny.
        strength = agent.adapter.rate(granted_policy if is_limit else policy, verb, rule)
        is_gated = strength.level == "enforced"
        is_limited_access = verb == "access" and policy.access != "full"
        is_non_mcp_deny = is_limit and rule is not None and rule.kind != "mcp"

        if is_gated and way_round and (is_non_mcp_deny or is_limited_access):
            strength = Strength("partial", way_round, "bash")
        elif is_gated and is_limited_access and granted_policy.grants("bash"):
            strength = Strength("partial", "an allowed command can start a program that writes anywhere", "bash")
        elif verb == "access" and not policy.may_edit:
            strength = _with_startup_code(strength, agent, request)
        row = Enforcement(agent.name, f"{verb} {rule or policy.access}", *strength)

        # An access level also needs a gate that sees every call, which the sandbox cannot stand in for.
        needs_a_gate = is_limited_access and (not is_gated or loophole is not None)
        sandbox_reason = in_the_sandbox(policy, verb, rule)
        if sandbox_reason and not needs_a_gate:
            row = _with_sandbox(row, sandbox_reason, policy)

        if rule and row.level != "unenforced":
            mistake = mistakes.mistake_in(verb, rule)
            if mistake and mistake.certain:
                row = Enforcement(row.agent, row.rule, "partial", f"it cannot match, since {mistake.cause}")
        rows.append(row)
    return rows


def _with_startup_code(strength: Strength, agent: Agent, request: Request) -> Strength:
    """Lower a read-only level's strength if the repository makes the CLI run code at its start."""
    name = trusted_startup_file(agent, request)
    if not name:
        return strength
    return Strength("partial", f"tool calls are checked, but not what the repository's {name} makes it do")


def _with_sandbox(row: Enforcement, why: str, policy: Policy) -> Enforcement:
    """Rate a row that a sandbox can enforce, and name the method. With no sandbox, note only whether one would help."""
    if policy.confined_by is None:
        return replace(row, sandbox_closes=row.level != "enforced")
    if policy.confined_by == "landlock":
        return _with_landlock(row, why, policy)
    if policy.confined_by == "seatbelt" and row.level != "enforced":
        return replace(row, level="partial", reason=_UNVERIFIED_SANDBOX, fix=None, sandbox_closes=True)
    return replace(row, level="enforced", reason=f"{why} ({policy.confined_by})", fix=None, sandbox_closes=True)


def _with_landlock(row: Enforcement, why: str, policy: Policy) -> Enforcement:
    """Rate such a row for Landlock, which cannot protect a path within a folder that it lets be written."""
    is_access_level = row.rule.startswith("access ")
    if not is_access_level and not policy.permits("edit"):
        return replace(row, level="enforced", reason=f"{why} (Landlock)", fix=None, sandbox_closes=True)
    if row.level == "enforced":
        return row
    if is_access_level:
        return replace(row, reason=_ACCESS_UNDER_LANDLOCK)
    return replace(row, reason=f"{row.reason}; Landlock holds it outside the workspace, and bubblewrap would within")


def enforcement(
    agent: Agent, request: Request, grants: tuple[Rule, ...] = (), version: str | None = None
) -> list[Enforcement]:
    """Return the claimed rows, corrected by what `policy verify` has found for this version of the CLI.

    The launch, `agentshell policy` and the rules screen all use this.
    """
    rows = claimed_enforcement(agent, request, grants)
    findings = [each for each in verified.read() if each.agent == agent.name]
    if not findings:
        return rows
    program = locate(agent, environment(agent, request.env))
    if not program:
        return rows

    if version:
        findings = [each for each in findings if each.version == version]
    else:
        stamp = verified.stamp_of(program[0])
        findings = [each for each in findings if each.stamp == stamp]
    scripts_run = runs_scripts(agent, request, grants)
    rows = [verified.applied(row, request.policy, findings, runs_scripts=scripts_run) for row in rows]
    return [_with_verified_sandbox(row, request.policy) for row in rows]


def _with_verified_sandbox(row: Enforcement, policy: Policy) -> Enforcement:
    """Raise a partial row to enforced if the sandbox has been shown to hold it on this machine."""
    if row.verified == "held" and policy.confined_by == "seatbelt" and row.sandbox_closes and row.level == "partial":
        return replace(row, level="enforced", reason="the sandbox has held against a script on this machine")
    return row


def not_yet_in_force(agent: Agent, launched: Policy, policy: Policy) -> tuple[str, ...]:
    """Return the restrictions of `policy` that a process which was started under `launched` cannot hold.

    Our gate can apply new rules in the middle of a turn. These are the restrictions that it does not decide.
    """
    adapter = agent.adapter

    def gate_decides(rule: Rule) -> bool:
        if adapter.prompt_via != "protocol":
            return False
        return adapter.can_take_deny is None or adapter.can_take_deny(launched, rule)

    rows = [f"deny {rule}" for rule in policy.deny if rule not in launched.deny and not gate_decides(rule)]
    rows += [f"ask {rule}" for rule in policy.ask if rule not in launched.ask and not gate_decides(rule)]

    access_needs_restart = policy.access != launched.access and not all(gate_decides(Rule(kind)) for kind in KINDS)
    sandbox_toggled = policy.sandbox != launched.sandbox
    sandbox_writing_changed = policy.sandbox and policy.permits("edit") != launched.permits("edit")
    if access_needs_restart or sandbox_toggled or sandbox_writing_changed:
        rows.append(f"access {policy.access}")

    if policy.sandbox:
        # What the sandbox hides was settled when the process started.
        hidden = launched.deny if launched.sandbox else ()
        rows += [f"deny {rule}" for rule in policy.deny if rule.kind in ("read", "edit") and rule not in hidden]
    return tuple(dict.fromkeys(rows))
