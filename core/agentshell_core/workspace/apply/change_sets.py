"""The changes to apply or to save, in one form for a whole candidate, a selection and another machine's work."""

from msgspec import Struct

from ...model.text import some, well_formed
from ..git import object_store, trees
from ..git.trees import Difference
from ..worktree import snapshots
from ..worktree.origins import Origin
from ..worktree.snapshots import Snapshot
from . import discarded_work


class ChangeSet(Struct, kw_only=True):
    """Holds the changes to bring into one checkout, by path."""

    id: str  # The id of its snapshot.
    tree: str  # The snapshot's tree. For work from another machine it is only a name.
    root: str  # The checkout that it goes into.
    objects: str
    changes: dict[str, Difference]
    origins: list[Origin] = []  # For a selection. A whole candidate has none.
    spared: list[str] = []  # The paths at which the discarding of the user's uncommitted work was left out.
    start: str | None = None  # The commit that it stands on. Work from another machine has none.
    target: str = ""  # The branch that it is meant for.
    # The rest matters only for a branch or a commit.
    submodules: list[str] = []
    made_by_setup: set[str] = set()  # Changed files that neither the user nor the agent made.
    borrowed: dict[str, str] = {}  # Changed files that hold a copy of an uncommitted file, each with that file.

    @property
    def session(self) -> str:
        return self.id.partition("-")[0]

    def spared_note(self) -> list[str]:
        """Return the note that names the user's work which stays, if there is any."""
        if not self.spared:
            return []
        paths = some([well_formed(path) for path in self.spared], 20)
        return [
            f"The candidate had discarded your uncommitted work in {paths}. That was left out, so your work stays. "
            f"If it should go, run: agentshell apply {self.session} --discard-mine"
        ]


def of_snapshot(snapshot: Snapshot, *, discard_mine: bool = False) -> ChangeSet:
    """Return a snapshot's changes. Those that discard the user's uncommitted work come only with `discard_mine`."""
    snapshots.require_objects(snapshot)
    changes = trees.differences(snapshot.objects, snapshot.base, snapshot.tree)
    spared: list[str] = []
    if not discard_mine:
        with object_store.writing(snapshot.objects):
            changes, spared = discarded_work.spare(snapshot, changes)
    by_setup = trees.differences(snapshot.objects, snapshot.before_setup, snapshot.base)
    return ChangeSet(
        id=snapshot.id,
        tree=snapshot.tree,
        root=snapshot.root,
        objects=snapshot.objects,
        changes=changes,
        origins=snapshot.origins,
        spared=spared,
        start=snapshot.start,
        target=snapshot.target,
        submodules=snapshot.submodules,
        made_by_setup={path for path, (old, _) in by_setup.items() if old is None and path in changes},
    )
