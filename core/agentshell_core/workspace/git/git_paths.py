"""Finding git's own files for a checkout, and the paths through which git can be made to run a program."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from ...model import caller
from ...model.result import Enforcement
from ...model.rules import Policy
from ...model.text import some
from ...policy.paths import PathDenies
from . import git, trees, true_pointer

_NAMES_A_PROGRAM = re.compile(r"filter\..*|diff\.external|diff\..*\.(textconv|command)|merge\..*\.driver")


def git_folders(root: str) -> tuple[Path, Path]:
    """Return the checkout's own git folder, and the one that it shares with the repository's other checkouts."""
    own = true_pointer.beside(root) or Path(root, ".git")
    if own.is_file():
        own = Path(root, os.fsdecode(own.read_bytes()).removeprefix("gitdir: ").strip())
    common = own / "commondir"
    shared = own
    if common.is_file():
        shared = own / os.fsdecode(common.read_bytes()).strip()
    return own.resolve(), shared.resolve()


def is_known_to_git(checkout: str) -> bool:
    """Say whether the git folder that a linked worktree names is still its own.

    A repository that was cloned anew has no such folder, or has since given that name to another worktree.
    """
    own, _ = git_folders(checkout)
    way_back = own / "gitdir"
    if not way_back.is_file():
        return own.exists()
    owner = (own / os.fsdecode(way_back.read_bytes()).strip()).parent
    return not owner.exists() or owner.samefile(checkout)


def of_submodules(root: str) -> list[str]:
    """Return each submodule's `.git`, or its whole folder if it has none. git looks into them by itself."""
    found = []
    listed = git.output(root, "ls-files", "--stage", "-z")
    if trees.SUBMODULE.encode() + b" " not in listed:
        return []
    for line in os.fsdecode(listed).split("\0"):
        if line.startswith(trees.SUBMODULE):
            folder = os.path.join(root, line.partition("\t")[2])
            if os.path.exists(os.path.join(folder, ".git")):
                found += [os.path.join(folder, ".git"), *of_submodules(folder)]
            else:
                found.append(folder)
    return found


def named_by_config(root: str, *, with_hooks: bool) -> list[str]:
    """Return the config's own files, its folder of hooks, and its filters' scripts. They need not exist."""
    fields = git.fields(root, "config", "--list", "--show-origin", "-z")
    found = []
    for origin, setting in zip(fields[::2], fields[1::2], strict=True):
        name, _, value = setting.partition("\n")
        if origin.startswith("file:"):
            found.append(origin.removeprefix("file:"))
        if name == "core.hookspath" and with_hooks:
            found.append(value)
        elif name.startswith("include") and origin.startswith("file:"):
            found.append(os.path.join(os.path.dirname(origin.removeprefix("file:")), caller.expand_user(value)))
        elif _NAMES_A_PROGRAM.fullmatch(name):
            words = (word.strip("\"'") for word in value.split())
            found += [word for word in words if os.path.isfile(os.path.join(root, word))]
    return [os.path.normpath(os.path.join(root, caller.expand_user(path))) for path in dict.fromkeys(found) if path]


def included_for_its_place(root: str) -> list[Path]:
    """Return the config files that git reads for a checkout by an `includeIf "gitdir:…"`, and for no other place."""
    fields = git.fields(root, "config", "--list", "--show-origin", "-z")
    origins = [os.path.join(root, origin.removeprefix("file:")) for origin in fields[::2]]
    files_read = set(map(os.path.realpath, set(origins)))
    found = []
    for origin, setting in zip(origins, fields[1::2], strict=True):
        name, _, value = setting.partition("\n")
        if name.startswith("includeif.gitdir"):
            path = os.path.join(os.path.dirname(origin), caller.expand_user(value))
            if os.path.realpath(path) in files_read:
                found.append(Path(path))
    return found


def held_by_git(root: str, paths: Sequence[str]) -> list[str]:
    """Return the files at or under these paths of which the repository has a copy: in its index, or in any commit."""
    inside = [os.path.relpath(path, root) for path in paths if path.startswith(f"{root}/")]
    if not inside:
        return []
    tracked = git.fields(root, "ls-files", "-z", "--cached", "--", *inside)
    committed = _ever_committed(root, git.git(root, "rev-parse", "--all"), tuple(inside))
    return [os.path.join(root, path) for path in dict.fromkeys([*tracked, *committed])]


@lru_cache(maxsize=8)
def _ever_committed(root: str, refs: str, paths: tuple[str, ...]) -> list[str]:
    """List the files that some commit has added. That walks the whole history, so it is kept until `refs` change."""
    options = ["--all", "--full-history", "--no-renames", "--no-follow", "--no-show-signature", "--diff-filter=A"]
    return git.fields(root, "log", *options, "--root", "--format=", "--name-only", "-z", "--", *paths)


def with_copies_in_git(rows: list[Enforcement], policy: Policy, cwd: str, copies: Sequence[str]) -> list[Enforcement]:
    """Lower the rating of each read deny that covers one of `copies`, since the sandbox cannot hide git's objects."""
    denies = PathDenies(cwd)
    reasons = {}
    for rule in policy.denies:
        if rule.kind != "read" or not rule.pattern:
            continue
        names = [os.path.relpath(path, cwd) for path in copies if denies.covers(rule, path)]
        if names:
            reasons[f"deny {rule}"] = f"git can show its copy of {some(names, 3)}, which was committed or staged"
    rated = []
    for row in rows:
        if row.rule in reasons and row.sandbox_closes and row.level == "enforced":
            row = replace(row, level="partial", reason=reasons[row.rule], fix="bash", sandbox_closes=False)
        rated.append(row)
    return rated
