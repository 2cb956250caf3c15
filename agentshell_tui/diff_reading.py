"""How far the user is in reading one task's diffs: which candidate, which files are read, and what is chosen."""

from dataclasses import dataclass, field
from typing import Final, NamedTuple

from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.diffs import FileDiff, Hunk, Part, changes_in

_WHOLE_FILE: Final = None
_NO_HUNKS: frozenset[Hunk] = frozenset()


class _FileVersion(NamedTuple):
    """A file in one snapshot of one candidate."""

    candidate: str
    tree: str
    path: str

    @classmethod
    def of(cls, candidate: Candidate, file: FileDiff) -> "_FileVersion":
        return cls(candidate.result.id, candidate.tree or "", file.path)


@dataclass
class DiffReading:
    """The state that the compare screen and the diff screen share. It lasts as long as the window has the task."""

    candidate: str | None = None  # The id of the candidate that is shown. None follows whoever leads.
    against: str | None = None  # The id of a candidate to compare with, in place of the base.
    is_last_turn: bool = False
    ignores_whitespace: bool = False
    is_side_by_side: bool | None = None  # None lets the width decide.
    # The identities of the files that are marked as read. So the same change is read in every candidate that has it.
    read: set[tuple[str | None, ...]] = field(default_factory=set)
    commit_messages: dict[str, str] = field(default_factory=dict)  # By candidate: those that have not landed yet.
    _chosen: dict[_FileVersion, frozenset[Hunk] | None] = field(default_factory=dict)  # Hunks, or _WHOLE_FILE.

    def current(self, comparison: Comparison) -> Candidate | None:
        """Return the candidate that the user has moved to, or else the one that leads."""
        ranked = comparison.ranked()
        for candidate in ranked:
            if candidate.result.id == self.candidate:
                return candidate
        return ranked[0] if ranked else None

    def rival(self, comparison: Comparison, candidate: Candidate) -> Candidate | None:
        """Return the other candidate that this one's diff is shown against, if there is one."""
        if self.against is None or self.against == candidate.result.id:
            return None
        rival = comparison.candidates.get(self.against)
        if rival and rival.tree:
            return rival
        return None

    def trees(self, comparison: Comparison, candidate: Candidate) -> tuple[str, str] | None:
        """Return the old and the new tree of a candidate's diff, or None if they are not known."""
        if not candidate.tree:
            return None
        if self.is_last_turn:
            turn = candidate.result.trees
            return (turn.before, turn.after) if turn else None
        rival = self.rival(comparison, candidate)
        old = rival.tree if rival else candidate.base
        if not old:
            return None
        return old, candidate.tree

    def is_against_base(self, comparison: Comparison, candidate: Candidate) -> bool:
        return not self.is_last_turn and self.rival(comparison, candidate) is None

    # Choosing parts to apply.

    def is_chosen(self, candidate: Candidate, file: FileDiff, hunk: Hunk | None = None) -> bool:
        """Say whether a hunk is chosen. Without a hunk, say whether any of the file is."""
        hunks = self._chosen.get(_FileVersion.of(candidate, file), _NO_HUNKS)
        if hunks is _WHOLE_FILE:
            return True
        if hunk is None:
            return bool(hunks)
        return hunk in hunks

    def is_chosen_whole(self, candidate: Candidate, file: FileDiff) -> bool:
        return self._chosen.get(_FileVersion.of(candidate, file), _NO_HUNKS) is _WHOLE_FILE

    def toggle(self, candidate: Candidate, file: FileDiff, hunk: Hunk | None = None) -> None:
        """Choose a hunk, or without one the whole file. If it was chosen already, take that back."""
        version = _FileVersion.of(candidate, file)
        hunks = self._chosen.pop(version, _NO_HUNKS)
        if hunk is None:
            if hunks is not _WHOLE_FILE:
                self._chosen[version] = _WHOLE_FILE
            return
        if hunks is _WHOLE_FILE:
            hunks = frozenset(change.hunk for change in changes_in(file))
        hunks ^= {hunk}
        if hunks:
            self._chosen[version] = hunks

    @property
    def parts(self) -> list[Part]:
        """All that is chosen, in the form that the engine takes."""
        parts = []
        for version, hunks in self._chosen.items():
            in_order = None if hunks is _WHOLE_FILE else tuple(sorted(hunks))
            parts.append(Part(version.candidate, version.tree, version.path, in_order))
        return parts

    def restore_choices(self, parts: list[Part]) -> None:
        for part in parts:
            version = _FileVersion(part.candidate, part.tree, part.path)
            self._chosen[version] = _WHOLE_FILE if part.hunks is None else frozenset(part.hunks)

    def drop_choices(self) -> None:
        self._chosen.clear()

    def drop_outdated_choices(self, comparison: Comparison) -> bool:
        """Forget what was chosen from a snapshot that a later turn has replaced. Return whether there was any."""
        present = {(candidate_id, candidate.tree) for candidate_id, candidate in comparison.candidates.items()}
        outdated = [version for version in self._chosen if (version.candidate, version.tree) not in present]
        for version in outdated:
            del self._chosen[version]
        return bool(outdated)
