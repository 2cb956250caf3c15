"""Finding the git commands by which an agent would leave its worktree and change the user's repository.

In its worktree an agent has a private repository. This is a guard rail against such lines as `git -C ~/project stash
pop`, and no sandbox: a script can run the same commands.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ...model import caller
from ...policy import globs, shell
from ..git import git
from .worktrees import Worktree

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
_STASH_ACTIONS_THAT_ONLY_READ = ("list", "show", "create")
_CHANGES_A_REF = re.compile(r"-[a-z]*[dDmMCfu][a-z]*|--(delete|move|force|set-upstream-to.*|unset-upstream)")
_CHANGES_CONFIG = re.compile(r"-e|--(add|edit|unset|unset-all|replace-all|rename-section|remove-section)")
_READS_OR_OWN_CONFIG = re.compile(r"-[lf]|--(get.*|list|file.*|worktree)|get|list")


class SharedStateGuard:
    """Objects to git commands that change the stash, refs or config in the user's own checkout."""

    def __init__(self, worktree: Worktree) -> None:
        self._worktree = worktree

    def objection(self, command_line: str, cwd: str, allowed: Sequence[str] = ()) -> str | None:
        """Say what of the user's the line would change, or return None if it changes nothing.

        `allowed` are the user's allow patterns. One lifts the guard if it names the subcommand, as `git stash*` does.
        """
        if "git" not in command_line:
            return None
        script = shell.parse(command_line)
        folder = os.path.join(self._worktree.path, cwd)
        for command in script.commands + script.hidden:
            program, *words = [word.text for word in command.words] or [""]
            if program == "cd" and words and not command.words[-1].dynamic:
                folder = os.path.join(folder, caller.expand_user(words[-1]))
            if os.path.basename(program) != "git":
                continue
            where, (name, *arguments) = _split_global_options(folder, words)
            lifting = [pattern for pattern in allowed if pattern.startswith(f"git {name}")]
            is_lifted = any(globs.matches_command(pattern, command.text) for pattern in lifting)
            if is_lifted or not self._is_users_checkout(where):
                continue
            problem = self._problem_with(name, arguments)
            if problem:
                return problem
        return None

    def _is_users_checkout(self, folder: str) -> bool:
        real = Path(os.path.realpath(folder))
        if real.is_relative_to(os.path.realpath(self._worktree.path)):
            return False
        return real.is_relative_to(os.path.realpath(self._worktree.root))

    def _problem_with(self, name: str, arguments: list[str]) -> str | None:
        operands = [word for word in arguments if not word.startswith("-")]
        action = next(iter(operands), "")
        changes_stash = name == "stash" and action not in _STASH_ACTIONS_THAT_ONLY_READ
        if changes_stash or name in _ALWAYS_SHARED or action in _SHARED_SUBCOMMANDS.get(name, ()):
            return f"git {name} would change the user's repository; work in the worktree"
        if name == "config" and _writes_config(arguments, operands):
            return "that config is the user's; work in the worktree"
        for ref in _refs_changed(name, arguments, operands):
            if git.run(self._worktree.root, "show-ref", "--quiet", "--", ref).returncode == 0:
                return f"{ref} is the user's; work in the worktree"
        return None


def _writes_config(arguments: list[str], operands: list[str]) -> bool:
    if any(map(_READS_OR_OWN_CONFIG.fullmatch, arguments)):
        return False
    return len(operands) > 1 or any(map(_CHANGES_CONFIG.fullmatch, arguments))


def _split_global_options(folder: str, words: list[str]) -> tuple[str, list[str]]:
    """Return the folder in which git works, and its words from the subcommand on."""
    while words and words[0].startswith("-"):
        if words[0] == "-C" and len(words) > 1:
            folder = os.path.join(folder, caller.expand_user(words[1]))
        if words[0] in _OPTIONS_WITH_A_VALUE:
            words = words[1:]
        words = words[1:]
    return folder, words or [""]


def _refs_changed(name: str, arguments: list[str], operands: list[str]) -> list[str]:
    """Return the refs that a command would change. Checking a branch out counts, since a commit would move it."""
    if name in ("branch", "tag") and any(map(_CHANGES_A_REF.fullmatch, arguments)):
        only_first = {"-f", "--force"} & set(arguments) and not {"-d", "-D", "-m", "--delete"} & set(arguments)
        if only_first:
            return operands[:1]
        return operands
    if name in ("checkout", "switch") and not {"--detach", "-d", "-b", "-c", "--"} & set(arguments):
        if len(operands) == 1 or {"-B", "-C"} & set(arguments):
            return operands[:1]
        return []
    if name == "update-ref":
        return operands[:1]
    if name == "rebase" and "--onto" not in arguments:
        return operands[1:2]
    if name in ("fetch", "pull") or (name == "push" and operands[:1] == ["."]):
        return [word.partition(":")[2] for word in operands[1:] if ":" in word and "refs/remotes/" not in word]
    return []
