"""Commands about the work that agents have done: reading, checking, applying and clearing it away."""

from ..comparison import Comparison
from ..work import Cleaned, DeliveryReport, PortableWork, Wins
from . import Command


class Apply(Command[DeliveryReport], frozen=True):
    """Apply a candidate's work to the user's files.

    `reference` is a session's id, or a comparison's for its winner. A conflict raises `Conflict`.
    If the merged result newly fails the check, nothing is written, and the report says that it was stopped.
    """

    reference: str
    cwd: str
    commit_message: str | None = None
    discard_mine: bool = False  # Also remove the user's uncommitted work where the candidate has discarded it.
    force: bool = False  # Do not check the merged result.
    keeps_commits: bool = False  # The agent's own commits come first, and the message is for the rest.
    client_commits: bool = False  # The client will make the commit itself, where the user's terminal is.
    tree: str | None = None  # The snapshot that the user has looked at. It is refused if there is a later one.

    @property
    def commits(self) -> bool:
        return self.commit_message is not None


class Save(Command[DeliveryReport], frozen=True):
    """Save a candidate's work as a branch, a patch or both."""

    reference: str
    cwd: str
    branch: str | None = None
    patch: str | None = None
    overwrite: bool = False
    message: str | None = None  # For the branch's commit. None takes the task's title.
    keeps_commits: bool = False


class PackWork(Command[PortableWork], frozen=True):
    """Pack a candidate's work for a clone on another machine. `reference` is as for `Apply`."""

    reference: str


class ApplyPacked(Command[DeliveryReport], frozen=True):
    """Apply packed work to the clone at `cwd`, as `Apply` would."""

    work: PortableWork
    cwd: str
    commit_message: str | None = None
    client_commits: bool = False


class NoteTaken(Command[None], frozen=True):
    """This snapshot was applied on another machine. That picks it, and lets `clean` remove its worktree."""

    session: str
    tree: str


class ReadDiff(Command[tuple[str, str]], frozen=True):
    """Reply with a session's id and its patch.

    The patch starts from its base, from the candidate `against`, or from its last turn's start.
    """

    reference: str
    cwd: str
    against: str | None = None
    last_turn: bool = False


class ListMissingFolders(Command[list[str]], frozen=True):
    """List those of these folders that the engine's machine does not have."""

    folders: list[str]


class UndoApply(Command[DeliveryReport], frozen=True):
    cwd: str


class WithdrawPick(Command[None], frozen=True):
    """Take a comparison's pick back, if it is this candidate's. It is a step of `UndoApply`."""

    comparison: str
    candidate: str


class ForgetCandidate(Command[None], frozen=True):
    """Erase a candidate from a comparison, which goes with its last one. It is a step of deleting or cleaning."""

    comparison: str
    candidate: str


class CopyOverwritten(Command[list[str]], frozen=True):
    """Write the files that applies and their undos have overwritten into a new folder. The reply lists them."""

    cwd: str
    folder: str


class RecoverApplies(Command[dict[str, str]], frozen=True):
    """Deal with the applies that were cut short. The reply has a note for each repository."""


class CheckAgain(Command[Comparison], frozen=True):
    reference: str
    cwd: str
    check: str | None = None
    sandbox: bool | None = None  # None: if its agents had one, or the config asks for one.


class SuggestCheck(Command[str | None], frozen=True):
    cwd: str


class Clean(Command[list[Cleaned]], frozen=True):
    """Remove the worktrees of these sessions and comparisons, or else of the repository at `cwd`, or else all."""

    cwd: str | None
    references: list[str] = []
    paths: list[str] = []
    force: bool = False
    older_than_days: float = 0


class ListWins(Command[list[Wins]], frozen=True):
    pass


class DiffToReview(Command[tuple[str, str]], frozen=True):
    """Reply with the directory in which to review, and the diff.

    The diff is that of a session, a commit, a branch, or what is uncommitted.
    """

    cwd: str
    base: str | None = None
    commit: str | None = None
    session: str | None = None


class ListProjectFiles(Command[list[str] | None], frozen=True):
    """List the project's files that git does not ignore. Outside git, the reply is None."""

    cwd: str
    limit: int


class CreateSample(Command[str], frozen=True):
    """Make the demo's repository in this folder, and reply with its path."""

    folder: str
