"""The states of a driver, the moves that are allowed between them, and the data that one turn collects."""

from collections import deque
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec import Struct, field

from ..model.calls import Call
from ..model.events import Tool
from ..model.images import Image
from ..model.result import Status
from .prices import Bill
from .steers import Steers

Reply = Callable[[bool, str], None]
"""Answers a request of the CLI's. It takes whether the CLI may go on, and the user's answer or the reason why not."""


class DriverState(Enum):
    """The point that an agent process has reached in its protocol."""

    SHAKING_HANDS = auto()  # The process has started, and there is no prompt yet.
    PROMPT_WAITING = auto()  # The handshake goes on, and a prompt waits to be sent after it.
    IDLE = auto()  # It can take a prompt.
    RUNNING = auto()  # A prompt has been sent.
    INTERRUPTED = auto()  # We have asked it to end the turn, and it has not said that it has.
    SAYING_GOODBYE = auto()  # We have sent our last message, and wait for its reply.
    OVER = auto()  # It takes no more prompts.


class Move(Enum):
    """Something that happens, and changes a driver's state."""

    BEGIN = auto()  # We have a prompt.
    READY = auto()  # The CLI has finished the handshake.
    INTERRUPT = auto()  # We stop the turn.
    END = auto()  # The CLI has reported an ending.
    GOODBYE = auto()  # We send a last message that gets a reply.
    GOODBYE_HEARD = auto()  # The CLI has replied to it.


# READY and END come from the CLI, which may send anything at any time, so every state has them. A move of ours that
# is missing here is a bug, and raises.
MOVES: dict[DriverState, dict[Move, DriverState]] = {
    DriverState.SHAKING_HANDS: {
        Move.BEGIN: DriverState.PROMPT_WAITING,
        Move.READY: DriverState.IDLE,
        Move.INTERRUPT: DriverState.OVER,
        Move.END: DriverState.OVER,  # The handshake has failed.
    },
    DriverState.PROMPT_WAITING: {
        Move.READY: DriverState.RUNNING,  # The prompt goes out with this move.
        Move.INTERRUPT: DriverState.OVER,  # No protocol can take a handshake back, so the process must go.
        Move.END: DriverState.OVER,
    },
    DriverState.IDLE: {
        Move.BEGIN: DriverState.RUNNING,
        Move.READY: DriverState.IDLE,
        Move.INTERRUPT: DriverState.IDLE,  # The turn ended just as the user stopped it.
        Move.END: DriverState.IDLE,  # The last ending decides, so a second one replaces the first.
        Move.GOODBYE: DriverState.SAYING_GOODBYE,
    },
    DriverState.RUNNING: {
        Move.READY: DriverState.RUNNING,
        Move.INTERRUPT: DriverState.INTERRUPTED,
        Move.END: DriverState.IDLE,
        Move.GOODBYE: DriverState.SAYING_GOODBYE,  # An ephemeral session must be deleted, however its turn went.
    },
    DriverState.INTERRUPTED: {
        Move.READY: DriverState.INTERRUPTED,
        Move.END: DriverState.IDLE,
        Move.GOODBYE: DriverState.SAYING_GOODBYE,
    },
    DriverState.SAYING_GOODBYE: {
        Move.READY: DriverState.SAYING_GOODBYE,
        Move.END: DriverState.SAYING_GOODBYE,
        Move.GOODBYE_HEARD: DriverState.OVER,
    },
    DriverState.OVER: {Move.READY: DriverState.OVER, Move.INTERRUPT: DriverState.OVER, Move.END: DriverState.OVER},
}


class IllegalMove(RuntimeError):
    """A move was made that the state does not allow. This is a bug of ours."""


def after(state: DriverState, move: Move) -> DriverState:
    """Return the state that follows a move."""
    if move not in MOVES[state]:
        raise IllegalMove(f"{move.name} is not possible in the state {state.name}")
    return MOVES[state][move]


class Ending(NamedTuple):
    """How a turn has ended."""

    status: Status
    reason: str | None = None
    structured_output: Any = None
    session_lost: bool = False
    runaway: bool = False  # The CLI would go on by itself, so its process must end.
    needs_restart: bool = False  # The prompt was not sent, and a new process can take it.
    # The CLI's totals leave the cost, or whether the answer is whole, in doubt. Its stored session has each request.
    needs_stored_figures: bool = False
    cannot_reopen: bool = False  # The session counts as lost only because the CLI has no way to resume or fork one.


class OpenRequest(NamedTuple):
    """A permission request, question or plan that waits for the user's answer."""

    reply: Reply
    cli_id: object  # The id by which the CLI may withdraw it.
    call: Call | None = None  # Only a permission request has a call and a tool id.
    tool_id: str = ""


class DriverTurn(Struct):
    """The data that a driver keeps about the present turn."""

    prompt: str = ""
    images: tuple[Image, ...] = ()  # They go with the prompt that is being sent.
    steers: Steers = field(default_factory=Steers)
    ending_before_steer: Ending | None = None  # The answer has ended, but the CLI still has a prompt of ours.
    is_switching: bool = False  # The prompt waits for a change of model or effort.
    is_compaction: bool = False
    mark: str | None = None  # The CLI's id for this turn, at which an undo forks the session.
    ending: Ending | None = None
    held_ending: Ending | None = None  # The agent has ended its answer, but its subagents are still at work.
    bill: Bill = field(default_factory=Bill)
    tools: dict[str, Tool] = {}
    open_requests: dict[str, OpenRequest] = {}
    calls: dict[str, Call] = {}  # Under the same ids as `tools`.
    gated: set[str] = field(default_factory=set)  # The calls that the CLI showed us before it ran them.
    skipped_lines: int = 0
    last_skipped: deque[str] = field(default_factory=lambda: deque(maxlen=5))
    speaking_in: object = None  # The id of the message that the last text belonged to, until another event comes.
    half_character: str = ""  # A character's two UTF-16 halves can come in different deltas.
