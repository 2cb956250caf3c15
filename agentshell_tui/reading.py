"""What the window knows of the user's reading of one task: which candidate, what is read, and what is chosen."""

from dataclasses import dataclass, field

from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.diffs import FileDiff, Hunk, Part, changes_in

_PartKey = tuple[str, str, str]  # A candidate's id, its snapshot and a path.


@dataclass
class Reading:
    candidate: str | None = None  # None follows whoever leads.
    against: str | None = None  # Another candidate, in place of the base.
    is_last_turn: bool = False
    ignores_whitespace: bool = False
    is_side_by_side: bool | None = None  # None leaves it to the width.
    read: set[tuple[str | None, ...]] = field(default_factory=set)  # By identity, so also where others did the same.
    _chosen: dict[_PartKey, frozenset[Hunk] | None] = field(default_factory=dict)  # None is the whole file.

    def current(self, comparison: Comparison) -> Candidate | None:
        ranked = comparison.ranked()
        return next((each for each in ranked if each.result.id == self.candidate), ranked[0] if ranked else None)

    def rival(self, comparison: Comparison, candidate: Candidate) -> Candidate | None:
        rival = comparison.candidates.get(self.against or "")
        return rival if rival and rival.tree and self.against != candidate.result.id else None

    def trees(self, comparison: Comparison, candidate: Candidate) -> tuple[str, str] | None:
        """The two between which its diff is shown."""
        if self.is_last_turn:
            turn = candidate.result.trees
            return (turn.before, turn.after) if turn and candidate.tree else None
        rival = self.rival(comparison, candidate)
        old = rival.tree if rival else candidate.base
        return (old, candidate.tree) if old and candidate.tree else None

    def is_against_base(self, comparison: Comparison, candidate: Candidate) -> bool:
        return not self.is_last_turn and self.rival(comparison, candidate) is None

    # Choosing parts.

    def is_chosen(self, candidate: Candidate, file: FileDiff, hunk: Hunk | None = None) -> bool:
        """Without a `hunk`: whether any of the file is."""
        hunks = self._chosen.get(_key(candidate, file), frozenset())
        return hunks is None or (hunk in hunks if hunk else bool(hunks))

    def is_chosen_whole(self, candidate: Candidate, file: FileDiff) -> bool:
        return self._chosen.get(_key(candidate, file), frozenset()) is None

    def toggle(self, candidate: Candidate, file: FileDiff, hunk: Hunk | None = None) -> None:
        key = _key(candidate, file)
        earlier = self._chosen.pop(key, frozenset())
        if hunk is None:
            self._chosen |= {} if earlier is None else {key: None}
            return
        hunks = frozenset(each.hunk for each in changes_in(file)) if earlier is None else earlier
        if hunks := hunks ^ {hunk}:
            self._chosen[key] = hunks

    @property
    def parts(self) -> list[Part]:
        return [Part(*key, None if hunks is None else tuple(sorted(hunks))) for key, hunks in self._chosen.items()]

    def restore_choices(self, parts: list[Part]) -> None:
        for part in parts:
            self._chosen[part.candidate, part.tree, part.path] = None if part.hunks is None else frozenset(part.hunks)

    def drop_choices(self) -> None:
        self._chosen.clear()

    def drop_outdated_choices(self, comparison: Comparison) -> bool:
        """Those from a snapshot that a later turn has replaced. True if there were any."""
        present = {(key, each.tree) for key, each in comparison.candidates.items()}
        outdated = [key for key in self._chosen if key[:2] not in present]
        for key in outdated:
            del self._chosen[key]
        return bool(outdated)


def _key(candidate: Candidate, file: FileDiff) -> _PartKey:
    return candidate.result.id, candidate.tree or "", file.path
