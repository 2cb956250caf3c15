"""This module decides on one tool call of a running session. It may read the disk, so it is called in a thread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...model.calls import Call, Decision
from ...model.naming import option
from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.judge import PolicyJudge
from ..services import Services
from .edit_preview import preview

Objection = Callable[[str, str, Sequence[str]], str | None]
"""This is the type of `SharedStateGuard.objection`. It takes a command, its folder and the allowed patterns."""


class CallGate(NamedTuple):
    """A gate applies a session's rules to a call, along with planning, the guard on git and the user's absence.

    `request` has the session's rules as they are now, the repository's denies included.
    """

    services: Services
    request: Request
    grants: Callable[[], tuple[Rule, ...]]
    attended: bool
    shared_state_objection: Objection | None

    def decide(self, call: Call) -> Decision:
        """Return whether the call may run, is refused, or must be put to the user. An edit that asks gets its diff."""
        decision = self._decide_with_planning(call)
        if decision.verdict != "ask" or not call.replacements:
            return decision
        return decision._replace(diff=preview(call.replacements, self.request.cwd, self._may_read))

    def _may_read(self, path: str) -> bool:
        """Say whether a file is neither a secret nor hidden by a rule. One outside the workspace may be shown."""
        judge = PolicyJudge(self.request.policy, self.request.cwd, add_dirs=["/"], grants=self.grants())
        return judge(Call("read", paths=(path,))).verdict == "allow"

    def _decide_with_planning(self, call: Call) -> Decision:
        policy = self.request.policy
        decision = self._decide_under(policy, call)
        if not self.request.plan or decision.verdict == "deny":
            return decision
        while_planning = self._decide_under(policy.while_planning(), call)
        if while_planning.verdict == "deny" or call.kind == "plan":
            return Decision("deny", "plan first, so answer with your plan")
        return while_planning

    def remedy(self, call: Call) -> str | None:
        """Return the narrowest option under which a refused call would have run, or None if a deny forbids it."""
        policy = self.request.policy
        if self.request.plan or not self._allows(replace(policy, access="full"), call):
            return None
        for access in ("inspect", "edit"):
            if self._allows(replace(policy, access=access), call):
                return option("access", access)
        suggested = self._decide_under(policy, call).suggested
        if len(suggested) == 1:
            return option("allow", suggested[0])
        return option("access", "full")

    def _allows(self, policy: Policy, call: Call) -> bool:
        return self._decide_under(policy, call).verdict == "allow"

    def _decide_under(self, policy: Policy, call: Call) -> Decision:
        request = self.request
        protected = self.services.protected_files if policy.access == "edit" else ()
        judge = PolicyJudge(policy, request.cwd, request.add_dirs, protected, self.grants())
        decision = judge(call)
        if decision.verdict != "deny":
            forbidding_rule = self._cli_rule_that_forbids(call)
            if forbidding_rule:
                return Decision("deny", f"{forbidding_rule} in the repository's settings for this agent")
            objection = self._objection_to(call, policy)
            if objection:
                return Decision("deny", f"the guard on shared git state ({objection})")
        if self.attended:
            return decision
        if call.kind == "plan":  # The agent would enter plan mode, and never be let out.
            return Decision("deny", "no plan mode, with nobody here to approve a plan")
        if decision.verdict == "ask":
            return decision._replace(verdict="deny", rule=f"{decision.rule}, with nobody here to ask")
        return decision

    def _cli_rule_that_forbids(self, call: Call) -> str | None:
        """Return the rule against a command in those settings of the repository that the CLI has not loaded."""
        patterns = self.request.trust.forbidden_commands
        if call.kind != "bash" or not patterns:
            return None
        denies = tuple(Rule("bash", pattern) for pattern in patterns)
        decision = PolicyJudge(Policy("full", deny=denies), self.request.cwd)(call)
        if decision.verdict == "deny":
            return decision.rule
        return None

    def _objection_to(self, call: Call, policy: Policy) -> str | None:
        """Return how a command in a worktree would change the git state that it shares with the user, if it would."""
        if call.kind != "bash" or self.shared_state_objection is None:
            return None
        allowed_patterns = [rule.pattern for rule in policy.allow if rule.kind == "bash" and rule.pattern]
        return self.shared_state_objection(call.target, call.cwd or self.request.cwd, allowed_patterns)
