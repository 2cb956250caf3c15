"""This module describes the state of a task and of a session, as their owners publish it."""

from typing import Literal

from msgspec import Struct

from .agents import AgentInfo
from .message import QueuedPrompt
from .record import SessionRecord
from .request import Request
from .result import Enforcement
from .rules import Policy, Rule

# A session is always in one of these phases.
# idle       It has nothing to do.
# waiting    It has work, and waits for the task to let another agent run.
# preparing  Its worktree is being made.
# running    The agent is in a turn.
# checking   The turn's work is being measured and checked.
Phase = Literal["idle", "waiting", "preparing", "running", "checking"]

# A task's isolation says which of its sessions get a worktree.
# off     Every session works in the user's own files.
# auto    A session that may edit gets a worktree when another may edit too, in this task or in any other.
# always  Every session gets one.
Isolation = Literal["off", "auto", "always"]

# A session has one of these roles in its task.
# candidate  It is measured, checked and ranked after each turn.
# solo       It stands alone.
# reviewer   It stands alone, and stays read-only whatever the task allows.
# probe      It stands alone, and is not stored.
Role = Literal["candidate", "solo", "reviewer", "probe"]

# This names the command that left a task to a host. `wait` prints what that command would have printed.
Headless = Literal["run", "compare"]


class TaskState(Struct, frozen=True, kw_only=True):
    """Describes one goal, with the rules and the place for the sessions that work on it."""

    id: str
    cwd: str
    in_git: bool
    attended: bool  # Somebody answers its requests. Otherwise what would ask is refused.
    detached: Headless | None = None
    waits_at_ask: bool = False  # Even unattended, a session whose access is `ask` waits for answers.
    is_checking: bool = False  # It checks its base, a selection, or the candidates against each other.
    isolation: Isolation
    policy: Policy
    policy_name: str | None = None
    has_unsaved_rules: bool = False  # They were changed here, and a new task would not start with them.
    sessions: tuple[str, ...] = ()


class SessionState(Struct, frozen=True, kw_only=True):
    """Holds everything about a session but its transcript."""

    id: str
    task: str
    role: Role
    agent: AgentInfo
    record: SessionRecord
    request: Request  # Its environment is left out, since that can hold secrets.
    phase: Phase = "idle"
    phase_began: float = 0.0
    queue: tuple[QueuedPrompt, ...] = ()  # They are in the order in which the agent gets them, so steers come first.
    has_prompt_under_way: bool = False  # Its turn has opened, but its agent does not have the user's prompt yet.
    grants: tuple[Rule, ...] = ()  # These hold for this session alone, and are not stored.
    is_placed: bool = False  # It has a place of work, and moves only if another session can edit that too.
    is_locked_elsewhere: bool = False
    since_last_turn: str = ""  # This is the last thing that its agent did by itself. The next turn shows it all.
    rules_not_yet_in_force: tuple[str, ...] = ()  # These rules hold only from its next turn.
    weak_rules: tuple[Enforcement, ...] = ()  # These are the ratings of the rules that are not `enforced`.
