"""Which files git itself has changed or committed between two positions of HEAD."""

from typing import NamedTuple

from . import git, trees

_REFLOG_ENTRIES = 200


class HeadMoves(NamedTuple):
    """`brought` are the paths that a branch switch, pull, rebase or reset has written. A commit writes none."""

    brought: set[str]
    committed: set[str]


def between(root: str, old: str | None, new: str | None) -> HeadMoves:
    """Tell commits from other moves by the reflog. Without one, every path that differs counts as brought."""
    moves = HeadMoves(set(), set())
    if old is None or new is None or old == new:
        return moves
    reflog = git.run(root, "reflog", f"-{_REFLOG_ENTRIES}", "--no-show-signature", "--format=%H %gs", "HEAD", "--")
    entries = [line.partition(" ") for line in reflog.stdout.decode(errors="replace").split("\n")]
    commits = [commit for commit, _, _ in entries]  # The latest comes first.
    if old not in commits:
        moves.brought.update(_differing(root, old, new))
        return moves
    for index in range(commits.index(old)):
        commit, _, action = entries[index]
        paths = _differing(root, commits[index + 1], commit)
        if action.startswith("commit"):
            moves.committed.update(paths)
        else:
            moves.brought.update(paths)
    return moves


def _differing(root: str, old: str, new: str) -> list[str]:
    try:
        return list(trees.differences(root, old, new))
    except git.GitError:
        return []  # The user has pruned that commit since.
