"""The changes to apply or to save, in one form for a whole candidate, a selection and another machine's work."""

from msgspec import Struct

from ..git import trees
from ..git.trees import Difference
from ..worktree import snapshots
from ..worktree.origins import Origin
from ..worktree.snapshots import Snapshot


class ChangeSet(Struct, kw_only=True):
    id: str  # The id of its snapshot.
    tree: str  # The snapshot's tree. For work from another machine it is only a name.
    root: str  # The checkout that it goes into.
    objects: str
    changes: dict[str, Difference]
    origins: list[Origin] = []  # For a selection. A whole candidate has none.
    # The rest matters only for a branch or a commit.
    submodules: list[str] = []
    made_by_setup: set[str] = set()  # Changed files that neither the user nor the agent made.
    borrowed: dict[str, str] = {}  # Changed files that hold a copy of an uncommitted file, each with that file.

    @property
    def session(self) -> str:
        return self.id.partition("-")[0]


def of_snapshot(snapshot: Snapshot) -> ChangeSet:
    snapshots.require_objects(snapshot)
    changes = trees.differences(snapshot.objects, snapshot.base, snapshot.tree)
    by_setup = trees.differences(snapshot.objects, snapshot.before_setup, snapshot.base)
    origins = snapshot.origins
    if snapshot.taken_from and not origins:
        # An earlier release made this selection, and noted only the folder that each file came from.
        origins = [Origin(snapshot.id, path) for path in changes]
    return ChangeSet(
        id=snapshot.id,
        tree=snapshot.tree,
        root=snapshot.root,
        objects=snapshot.objects,
        changes=changes,
        origins=origins,
        submodules=snapshot.submodules,
        made_by_setup={path for path, (old, _) in by_setup.items() if old is None and path in changes},
    )
