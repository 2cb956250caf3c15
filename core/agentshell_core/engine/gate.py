"""The decision on one tool call of a running session. It may read the disk, so it runs in a thread."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..model.calls import Call, Decision
from ..model.request import Request
from ..model.rules import Rule
from ..policy.judge import PolicyJudge
from .services import Services

Objection = Callable[[str, str, Sequence[str]], str | None]
"""`SharedStateGuard.objection`."""


class Gate(NamedTuple):
    """`request` is the one with which the process was launched, the repository's denies included."""

    services: Services
    request: Request
    grants: tuple[Rule, ...]
    attended: bool
    shared_state_objection: Objection | None

    def decide(self, call: Call) -> Decision:
        request = self.request
        policy = replace(request.policy, allow=request.policy.allow + self.grants)
        protected = self.services.protected_files if policy.access == "edit" else ()
        decision = PolicyJudge(policy, request.cwd, request.add_dirs, protected)(call)
        if decision.verdict != "deny" and call.kind == "bash" and self.shared_state_objection:
            allowed = [rule.pattern for rule in policy.allow if rule.kind == "bash" and rule.pattern]
            if objection := self.shared_state_objection(call.target, call.cwd or request.cwd, allowed):
                return Decision("deny", f"the guard on shared git state ({objection})")
        if call.kind == "plan" and not self.attended:  # Or it would enter plan mode, and never be let out.
            return Decision("deny", "no plan mode, with nobody here to approve a plan")
        if decision.verdict == "ask" and not self.attended:
            return Decision("deny", f"{decision.rule}, with nobody here to ask")
        return decision
