"""This module decides whether an agent or a command is confined, and by which method.

`--sandbox` confines everything, or nothing runs. `--no-sandbox` confines nothing. With neither, checks, set-up and
agents in worktrees are confined if this machine can do that. If it cannot, a check needs the user's consent.
"""

import os
import sys
from pathlib import Path

from msgspec.structs import replace

from ..model.config import Config
from ..model.errors import CannotConfine, UsageError
from ..model.naming import switched_off
from ..model.rules import Policy, SandboxMethod
from ..policy import verified
from . import canary

_CONSENT = "sandbox/checks-may-run-unconfined"  # This is an empty file in the data folder.


def _methods_to_try(config: Config) -> list[SandboxMethod]:
    """List this system's methods that the config allows, strongest first."""
    of_this_system: list[SandboxMethod] = ["bubblewrap", "landlock"]
    if sys.platform == "darwin":
        of_this_system = ["seatbelt"]
    return [method for method in of_this_system if method in config.in_sandbox.methods]


def best_method(config: Config, data: Path) -> SandboxMethod | None:
    """Return the strongest method whose canary has passed on this machine, or None."""
    for method in _methods_to_try(config):
        if canary.problem_with(method, data) is None:
            return method
    return None


def why_none_works(config: Config, data: Path) -> str:
    problems = [canary.problem_with(method, data) for method in _methods_to_try(config)]
    sentences = [f"{problem[0].upper()}{problem[1:].rstrip('.')}." for problem in problems if problem]
    return " ".join(sentences) or "in_sandbox.methods in the config lists no method of this system."


def require_method(config: Config, data: Path) -> SandboxMethod:
    """Return the best method for a sandbox that the user has asked for. Raise UsageError if there is none."""
    method = best_method(config, data)
    if method is None:
        raise UsageError(f"Nothing was run: the sandbox cannot start. {why_none_works(config, data)}")
    return method


def for_agent(policy: Policy, agent: str, config: Config, data: Path, *, in_worktree: bool) -> Policy:
    """Return the policy that an agent is launched with. Its `confined_by` says what confines it, if anything does."""
    if policy.sandbox:
        return replace(policy, confined_by=policy.confined_by or require_method(config, data))
    if not in_worktree or policy.no_sandbox:
        return policy
    method = best_method(config, data)
    if method is None or (method == "seatbelt" and not _has_passed_verification(agent)):
        return policy
    return replace(policy, sandbox=True, confined_by=method)


def _has_passed_verification(agent: str) -> bool:
    """Say whether `policy verify --sandbox` has seen this agent work in the sandbox, and its rules on files hold."""
    about_files = ("access ", "deny read", "deny edit")
    findings = [each for each in verified.read() if each.agent == agent and each.sandbox]
    outcomes = {each.outcome for each in findings if each.rule.startswith(about_files)}
    return outcomes == {"held"}


def for_command(policy: Policy, config: Config, data: Path, *, needs_consent: bool) -> SandboxMethod | None:
    """Return the method that confines a check or a set-up, or None if it is to run unconfined.

    A command that runs an agent's code `needs_consent` for that, and raises `CannotConfine` without it.
    """
    if policy.no_sandbox:
        return None
    if policy.sandbox:
        return require_method(config, data)
    method = best_method(config, data)
    if method is None and needs_consent and not os.path.exists(data / _CONSENT):
        raise CannotConfine(
            "The check runs code that an agent wrote, and nothing on this machine can confine it. "
            f"{why_none_works(config, data)} To run it with all your rights, give {switched_off('sandbox')}."
        )
    return method


def consent_to_unconfined_checks(data: Path) -> None:
    """Remember that the user lets checks run unconfined, for as long as nothing on this machine can confine them."""
    path = data / _CONSENT
    try:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        path.touch()
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
