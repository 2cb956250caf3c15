"""Sorting a checkout's ignored paths by what they are for."""

import os
from collections.abc import Iterable, Sequence
from enum import Enum
from fnmatch import fnmatchcase

from ..git import git, trees


class Kind(Enum):
    """Says what an ignored path is for, which decides whether a worktree gets it."""

    DEPENDENCY = "dependency"  # The project needs it to run, so a worktree gets a copy.
    GENERATED = "generated"  # Left among the sources by an installation, and needed like a dependency.
    CACHE = "cache"  # Made again when needed, and never worth a word.
    BUILD_OUTPUT = "build output"  # Made again by a build. It would be stale in a worktree.
    SECRET = "secret"  # Untracked and not ignored, but it looks like a secret, so it is treated as ignored.
    OTHER = "other"  # Somebody's own: secrets, data, notes or work.


_DEPENDENCY_FOLDERS = {
    *("node_modules", "bower_components", "jspm_packages", ".yarn", ".pnp"),
    *("vendor", "vendor-bin", ".bundle", "deps", "Pods", "Carthage", "lua_modules", ".luarocks"),
    *("__pypackages__", ".pixi", ".eggs", ".dart_tool", "elm-stuff"),
}
_GENERATED = (
    *("*.egg-info", "_version.py", "version.py", "_version_meson.py", "*.so", "*.pyd", "*.dylib", "*.node"),
    *(".pnp.*", "*.lock", "package-lock.json", "pnpm-lock.yaml", "bun.lockb", "go.work", "go.work.sum"),
    *(".python-version", ".pdm-python", ".node-version", ".nvmrc", ".ruby-version", ".tool-versions"),
)
_CERTAIN_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"}
_CACHES = (
    *_CERTAIN_CACHES,
    *("*.py[cod]", ".*cache", ".hypothesis", ".tox", ".nox", ".direnv", ".turbo", ".gradle", ".ipynb_checkpoints"),
    *(".coverage", ".coverage.*", ".nyc_output", "*.tsbuildinfo", "*.log", "*.sw[op]", "*~", ".idea", ".vscode"),
)
_BUILD_OUTPUT = (
    *("build", "_build", ".build", "dist", "target", "obj", "cmake-build-*", ".next", ".nuxt", ".svelte-kit"),
    *("coverage", "htmlcov", "coverage.xml", "*.o", "*.a", "*.class", "a.out"),
)
_NEVER_SETTINGS = ("worktrees", "node_modules", ".git", ".env", ".env.*", "auth.json", ".credentials.json", "*.jsonl")
_PATHSPECS_AT_ONCE = 500


def _any_is_named(parts: Iterable[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(part, pattern) for part in parts for pattern in patterns)


def is_python_environment(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def is_certain_cache(path: str) -> bool:
    """Say whether nobody means to keep this path, also where no ignore rule says so."""
    return not _CERTAIN_CACHES.isdisjoint(path.split("/"))


def is_made_by_tools(name: str) -> bool:
    """Say whether this is a usual name of a cache or of a build's output."""
    return _any_is_named([name], (*_CACHES, *_BUILD_OUTPUT))


def kind_of(folder: str, path: str) -> Kind:
    """Tell the kind of an ignored path in the checkout `folder`, mostly by its name."""
    parts = path.split("/")
    full = os.path.join(folder, path)
    if is_certain_cache(path):
        return Kind.CACHE
    if os.path.isdir(full) and (not _DEPENDENCY_FOLDERS.isdisjoint(parts) or is_python_environment(full)):
        return Kind.DEPENDENCY
    if _any_is_named(parts, _CACHES):
        return Kind.CACHE
    if _any_is_named(parts, _BUILD_OUTPUT):
        return Kind.BUILD_OUTPUT
    if _any_is_named(parts[-1:], _GENERATED):
        return Kind.GENERATED
    return Kind.OTHER


def list_ignored(folder: str, submodules: Sequence[str] = ()) -> dict[str, Kind]:
    """Return every ignored path, in submodules too.

    A folder that is ignored as a whole stands for all that it holds.
    """
    found = {}
    for prefix in ("", *(f"{each}/" for each in submodules)):
        repository = os.path.join(folder, prefix)
        if not os.path.exists(os.path.join(repository, ".git")):
            continue
        options = ("--porcelain", "-z", "--no-renames", "--ignored=matching", "-unormal", "--ignore-submodules=all")
        for line in git.fields(repository, "status", *options):
            if line.startswith("!!"):
                path = _whole_environment(folder, prefix + line[3:].rstrip("/"))
                found[path] = kind_of(folder, path)
                if found[path] is not Kind.DEPENDENCY and not trees.is_under(path, (".tox", ".nox")):
                    found |= dict.fromkeys(_environments_in(folder, path), Kind.DEPENDENCY)
    return found


def _whole_environment(folder: str, path: str) -> str:
    """Return the virtual environment that directly holds this path, or else the path.

    An environment can ignore its own contents, and git then lists those one by one.
    """
    parent = os.path.dirname(path)
    ignores_itself = parent and os.path.exists(os.path.join(folder, parent, ".gitignore"))
    if ignores_itself and is_python_environment(os.path.join(folder, parent)):
        return parent
    return path


def _environments_in(folder: str, path: str) -> list[str]:
    """Return the Python environments directly in a folder, such as .direnv/python-3.12 or .venvs/test."""
    full = os.path.join(folder, path)
    if "env" not in os.path.basename(path).lower() or not trees.is_real_folder(full):
        return []
    return [f"{path}/{name}" for name in os.listdir(full) if is_python_environment(os.path.join(full, name))]


def agent_settings(folder: str, ignored: Iterable[str], names: Sequence[str]) -> list[str]:
    """Return the ignored files that are, or are inside, one of `names` at any level. Sign-ins and logs are left out."""
    candidates = list(ignored)
    candidates += [name for name in names if trees.is_under(name, candidates)]
    tops = [path for path in candidates if any(f"/{name}/" in f"/{path}/" for name in names)]
    found = []
    while tops:
        path = tops.pop()
        full = os.path.join(folder, path)
        if _any_is_named(path.split("/"), _NEVER_SETTINGS) or is_certain_cache(path):
            continue
        if trees.is_real_folder(full):
            tops += [f"{path}/{name}" for name in os.listdir(full)]
        elif os.path.lexists(full):
            found.append(path)
    return sorted(set(found))


def matching(folder: str, ignored: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """Return the paths at or under the ignored ones that match these lines of .gitignore syntax."""
    if not patterns:
        return []
    options = ["-z", "--others", "--ignored", "--directory", *(f"--exclude={pattern}" for pattern in patterns)]
    found: list[str] = []
    for start in range(0, len(ignored), _PATHSPECS_AT_ONCE):
        found += git.fields(folder, "ls-files", *options, "--", *ignored[start : start + _PATHSPECS_AT_ONCE])
    paths = [path.rstrip("/") for path in found]
    return [path for path in paths if trees.is_under(path, ignored)]
