"""The decision on one tool call of a running session. It may read the disk, so it runs in a thread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...model.calls import Call, Decision
from ...model.naming import option
from ...model.request import Request
from ...model.rules import Policy, Rule
from ...policy.judge import PolicyJudge
from ..services import Services

Objection = Callable[[str, str, Sequence[str]], str | None]
"""`SharedStateGuard.objection`."""


class Gate(NamedTuple):
    """`request` has the session's rules as they are now, the repository's denies included."""

    services: Services
    request: Request
    grants: Callable[[], tuple[Rule, ...]]
    attended: bool
    shared_state_objection: Objection | None

    def decide(self, call: Call) -> Decision:
        decision = self._decide(call, self.request.policy)
        if self.request.plan and decision.verdict != "deny":
            while_planning = self._decide(call, self.request.policy.while_planning())
            is_refused = while_planning.verdict == "deny" or call.kind == "plan"
            return Decision("deny", "plan first, so answer with your plan") if is_refused else while_planning
        return decision

    def remedy(self, call: Call) -> str | None:
        """The least option under which a refused call would have run. None where a deny stands in its way."""
        policy = self.request.policy
        if self.request.plan or self._decide(call, replace(policy, access="full")).verdict != "allow":
            return None
        for access in ("inspect", "edit"):
            if self._decide(call, replace(policy, access=access)).verdict == "allow":
                return option("access", access)
        suggested = self._decide(call, policy).suggested
        if len(suggested) == 1:
            return option("allow", suggested[0])
        return option("access", "full")

    def _decide(self, call: Call, policy: Policy) -> Decision:
        request = self.request
        protected = self.services.protected_files if policy.access == "edit" else ()
        decision = PolicyJudge(policy, request.cwd, request.add_dirs, protected, self.grants())(call)
        if decision.verdict != "deny" and call.kind == "bash" and self.shared_state_objection:
            allowed = [rule.pattern for rule in policy.allow if rule.kind == "bash" and rule.pattern]
            if objection := self.shared_state_objection(call.target, call.cwd or request.cwd, allowed):
                return Decision("deny", f"the guard on shared git state ({objection})")
        if call.kind == "plan" and not self.attended:  # Or it would enter plan mode, and never be let out.
            return Decision("deny", "no plan mode, with nobody here to approve a plan")
        if decision.verdict == "ask" and not self.attended:
            return decision._replace(verdict="deny", rule=f"{decision.rule}, with nobody here to ask")
        return decision
