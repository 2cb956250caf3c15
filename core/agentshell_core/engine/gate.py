"""The decision on one tool call of a running session. It may read the disk, so it runs in a thread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..model.calls import Call, Decision
from ..model.request import Request
from ..model.rules import Rule
from ..policy.judge import PolicyJudge
from .services import Services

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
        request, policy = self.request, self.request.policy
        protected = self.services.protected_files if policy.access == "edit" else ()
        decision = PolicyJudge(policy, request.cwd, request.add_dirs, protected, self.grants())(call)
        if decision.verdict != "deny" and call.kind == "bash" and self.shared_state_objection:
            allowed = [rule.pattern for rule in policy.allow if rule.kind == "bash" and rule.pattern]
            if objection := self.shared_state_objection(call.target, call.cwd or request.cwd, allowed):
                return Decision("deny", f"the guard on shared git state ({objection})")
        if call.kind == "plan" and not self.attended:  # Or it would enter plan mode, and never be let out.
            return Decision("deny", "no plan mode, with nobody here to approve a plan")
        if decision.verdict == "ask" and not self.attended:
            return Decision("deny", f"{decision.rule}, with nobody here to ask")
        return decision
