"""Worktrees share the user's stash, branches, tags and config. This finds the git commands that would change those.

It is a guard rail against habits such as `git stash pop`, not a sandbox: a script can run the same commands.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...model import caller
from ...policy import globs, shell
from ..git import git
from .worktrees import Worktree, stash_list

_OPTIONS_WITH_A_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_ALWAYS_SHARED = {"gc", "prune", "repack", "maintenance", "filter-branch", "filter-repo"}
_SHARED_SUBCOMMANDS = {
    "reflog": {"expire", "delete", "drop"},
    "remote": {"add", "remove", "rm", "rename", "set-url", "set-head", "set-branches", "prune"},
    "worktree": {"remove", "prune", "move", "repair", "unlock"},
    "submodule": {"init", "deinit", "sync", "set-url"},
    "notes": {"add", "append", "copy", "edit", "merge", "remove", "prune"},
    "config": {"set", "unset", "edit", "rename-section", "remove-section"},
}
_CHANGES_A_REF = re.compile(r"-[a-z]*[dDmMCfu][a-z]*|--(delete|move|force|set-upstream-to.*|unset-upstream)")
_CHANGES_CONFIG = re.compile(r"-e|--(add|edit|unset|unset-all|replace-all|rename-section|remove-section)")
_READS_OR_OWN_CONFIG = re.compile(r"-[lf]|--(get.*|list|file.*|worktree)|get|list")


class SharedStateGuard:
    """One for each agent, since it remembers which stash entries that agent has made."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree
        self._own_stashes: set[str] = set()
        self._stashes_before_push: list[str] | None = None

    def objection(self, command_line: str, cwd: str, allowed: Sequence[str] = ()) -> str | None:
        """What the line would change that the agent did not make, if anything.

        `allowed` are the user's allow patterns. One lifts the guard if it names the subcommand, as `git stash*` does.
        """
        if "git" not in command_line:
            return None
        script, pushes_so_far = shell.parse(command_line), 0
        folder = os.path.join(self._worktree.path, cwd)
        for command in script.commands + script.hidden:
            program, *words = [word.text for word in command.words] or [""]
            if program == "cd" and words and not command.words[-1].dynamic:
                folder = os.path.join(folder, caller.expand_user(words[-1]))
            if os.path.basename(program) != "git":
                continue
            where, (name, *arguments) = _split_global_options(folder, words)
            lifting = (pattern for pattern in allowed if pattern.startswith(f"git {name}"))
            if not self._is_shared(where) or any(globs.matches_command(each, command.text) for each in lifting):
                continue
            if name == "stash":
                problem, pushes_so_far = self._stash(arguments, pushes_so_far)
            else:
                problem = self._other(name, arguments)
            if problem:
                return problem
        return None

    def _is_shared(self, folder: str) -> bool:
        real = Path(os.path.realpath(folder))
        return any(real.is_relative_to(os.path.realpath(each)) for each in (self._worktree.path, self._worktree.root))

    def _stash(self, arguments: list[str], pushes_so_far: int) -> tuple[str | None, int]:
        """The objection, and how many entries this command line has on top of the stash afterwards."""
        action = arguments[0] if arguments and not arguments[0].startswith("-") else "push"
        if action in ("list", "show", "create"):
            return None, pushes_so_far
        stashes = self._current_stashes()
        if action in ("push", "save", "store"):
            if stashes and stashes[0] not in (*self._worktree.stashes, *self._own_stashes):
                return "somebody else is using the shared stash now; commit instead", pushes_so_far
            self._stashes_before_push = stashes
            has_changes = git.run(self._worktree.path, "diff", "--quiet", "--ignore-submodules", "HEAD").returncode == 1
            has_paths = "--" in arguments or any(os.path.lexists(Path(self._worktree.path, w)) for w in arguments[1:])
            return None, 1 if has_changes and not has_paths else pushes_so_far
        named = [word for word in arguments[1:] if not word.startswith("-")][action == "branch" :]
        if action == "apply" and named and not named[0].startswith("stash") and not named[0].isdecimal():
            return None, pushes_so_far
        if action != "clear" and named in ([], ["stash@{0}"], ["0"]):
            if pushes_so_far:
                return None, pushes_so_far - (action != "apply")
            if stashes and stashes[0] in self._own_stashes:
                return None, 0
        if stashes and self._own_stashes.issuperset(stashes):
            return None, 0
        return "the stash is shared with the user, and that entry may not be the agent's own", 0

    def _current_stashes(self) -> list[str]:
        """An entry is the agent's own if it is the only one that has appeared since the agent was let push."""
        stashes, before = stash_list(self._worktree.root), self._stashes_before_push
        if before is not None and stashes and stashes[1:] == before:
            made_on = git.resolve(self._worktree.root, f"{stashes[0]}^")
            if made_on == git.resolve(self._worktree.path, "HEAD"):
                self._own_stashes.add(stashes[0])
        self._stashes_before_push = None
        return stashes

    def _other(self, name: str, arguments: list[str]) -> str | None:
        operands = [word for word in arguments if not word.startswith("-")]
        if name in _ALWAYS_SHARED or (operands and operands[0] in _SHARED_SUBCOMMANDS.get(name, ())):
            return f"git {name} would change the repository that the worktree shares with the user"
        if name == "config" and not any(map(_READS_OR_OWN_CONFIG.fullmatch, arguments)):
            writes = len(operands) > 1 or any(map(_CHANGES_CONFIG.fullmatch, arguments))
            return "git's config is shared with the user; use git -c instead" if writes else None
        for ref in _refs_changed(name, arguments, operands):
            is_users = any(f"{prefix}{ref}" in self._worktree.shared_refs for prefix in ("", "refs/heads/"))
            is_users_tag = f"refs/tags/{ref}" in self._worktree.shared_refs and name == "tag"
            if is_users or is_users_tag or ref.startswith(("refs/stash", "refs/remotes/")):
                return f"{ref} is the user's; work on a new branch, or use --detach"
        return None


def _split_global_options(folder: str, words: list[str]) -> tuple[str, list[str]]:
    """The folder in which git works, and its words from the subcommand on."""
    while words and words[0].startswith("-"):
        if words[0] == "-C" and len(words) > 1:
            folder = os.path.join(folder, caller.expand_user(words[1]))
        words = words[2 if words[0] in _OPTIONS_WITH_A_VALUE else 1 :]
    return folder, words or [""]


def _refs_changed(name: str, arguments: list[str], operands: list[str]) -> list[str]:
    """Checking a branch out counts, since the next commit would move it."""
    if name in ("branch", "tag") and any(map(_CHANGES_A_REF.fullmatch, arguments)):
        only_first = {"-f", "--force"} & set(arguments) and not {"-d", "-D", "-m", "--delete"} & set(arguments)
        return operands[:1] if only_first else operands
    if name in ("checkout", "switch") and not {"--detach", "-d", "-b", "-c", "--"} & set(arguments):
        return operands[:1] if len(operands) == 1 or {"-B", "-C"} & set(arguments) else []
    if name == "update-ref":
        return operands[:1]
    if name == "rebase" and "--onto" not in arguments:
        return operands[1:2]
    if name in ("fetch", "pull") or (name == "push" and operands[:1] == ["."]):
        return [word.partition(":")[2] for word in operands[1:] if ":" in word and "refs/remotes/" not in word]
    return []
