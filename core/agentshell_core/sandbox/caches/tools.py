"""This module lists the caches of package managers and compilers, and how each can be borrowed."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "tox.ini", "uv.lock")
_NODE = ("package.json",)
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_CARGO_VARIABLES = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR")
_ANY_ENTRY = r"[^/]+"


class ToolCache(NamedTuple):
    """This describes one cache of one tool. The patterns are matched against whole paths, relative to the cache."""

    name: str  # This is the folder of our copy, within the project's caches.
    source: str  # This is the user's own cache.
    variables: tuple[str, ...] = ()  # These tell the tool where the cache is.
    # Only a project with a file of such a name gets the user's entries. None means that every project does.
    telltales: tuple[str, ...] | None = None
    linked: str = ""  # These folders never change once they are made, so one link stands for each.
    # Each of these folders is an unpacked wheel. uv follows no link to a folder there, so each file needs its own.
    wheels: str = ""
    copied: str = ""  # The tool writes into these files, where it replaces all others.
    left_out: str = ""


def tool_caches(env: Mapping[str, str]) -> list[ToolCache]:
    """List the caches, with the places that they have for a user with this environment."""
    places = _Places(env)
    return [*_of_python(places), *_of_node(places), *_of_compilers(places), *_of_other_tools(places)]


def shared_cargo_folders(project: str, env: Mapping[str, str]) -> list[str]:
    """If cargo would build outside the project, return the variables that can overrule that.

    It does where the user has one folder for all their projects, and where the project is a member of a workspace.
    """
    places = _Places(env)
    folders = [Path(places.named("CARGO_HOME", f"{places.home}/.cargo"))]
    folders += [parent / ".cargo" for parent in Path(project, "Cargo.toml").parents]
    config = b""
    for folder in folders:
        for name in ("config.toml", "config"):
            with contextlib.suppress(OSError):
                config += (folder / name).read_bytes()
    shared = [name for name in _CARGO_VARIABLES if os.path.isabs(env.get(name, ""))]
    is_in_workspace = any(os.path.exists(parent / "Cargo.toml") for parent in Path(project).parents)
    if is_in_workspace or re.search(rb"target-dir\s*=", config):
        shared.append("CARGO_TARGET_DIR")
    if re.search(rb"build-dir\s*=", config):
        shared.append("CARGO_BUILD_BUILD_DIR")
    return shared


class _Places:
    """This class finds the user's folders by the variables that name them, or else at their usual places."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.home = env.get("HOME", "/nonexistent")
        self.xdg_cache = self.named("XDG_CACHE_HOME", f"{self.home}/.cache")
        self.xdg_data = self.named("XDG_DATA_HOME", f"{self.home}/.local/share")
        self.system_cache = self.xdg_cache
        self.system_data = self.xdg_data
        if sys.platform == "darwin":
            self.system_cache = f"{self.home}/Library/Caches"
            self.system_data = f"{self.home}/Library"

    def named(self, variables: str, usual: str) -> str:
        """Return the first absolute path in any of these variables, which are split by spaces, or else `usual`."""
        for variable in variables.split():
            path = self._env.get(variable, "").partition(os.pathsep)[0]
            if os.path.isabs(path):
                return path
        return usual


def _of_python(places: _Places) -> list[ToolCache]:
    return [
        ToolCache(
            "uv",
            places.named("UV_CACHE_DIR", f"{places.xdg_cache}/uv"),
            ("UV_CACHE_DIR",),
            _PYTHON,
            linked=r"sdists-v\d+/.*/src",
            wheels=r"archive-v\d+/[^/]+",
            copied=r"CACHEDIR\.TAG|\.gitignore|[^/]+/\.git",
            left_out=r"(builds|environments|git)-v\d+|\.tmp.*",
        ),
        ToolCache(
            "uv-tools", places.named("UV_TOOL_DIR", f"{places.xdg_data}/uv/tools"), ("UV_TOOL_DIR",), linked=_ANY_ENTRY
        ),
        ToolCache("pip", places.named("PIP_CACHE_DIR", f"{places.system_cache}/pip"), ("PIP_CACHE_DIR",), _PYTHON),
        # tox makes its environments with virtualenv, which fills this from the wheels that it comes with.
        ToolCache("virtualenv", f"{places.system_cache}/virtualenv", ("VIRTUALENV_OVERRIDE_APP_DATA",), ()),
    ]


def _of_node(places: _Places) -> list[ToolCache]:
    pnpm_home = places.named("PNPM_HOME", f"{places.system_data}/pnpm")
    return [
        ToolCache(
            "npm",
            places.named("npm_config_cache NPM_CONFIG_CACHE", f"{places.home}/.npm"),
            ("npm_config_cache", "NPM_CONFIG_CACHE"),
            _NODE,
            copied=r"_cacache/index-v\d+/.*",
            left_out=r"_logs|_npx|_cacache/tmp",
        ),
        ToolCache(
            "pnpm-store",
            places.named("pnpm_config_store_dir npm_config_store_dir", f"{pnpm_home}/store"),
            ("pnpm_config_store_dir", "npm_config_store_dir"),
            ("pnpm-lock.yaml", "pnpm-workspace.yaml"),
            copied=r"v\d+/index\.db.*",
            left_out=r"v\d+/(projects|tmp|links)",
        ),
        ToolCache("xdg/pnpm", f"{places.system_cache}/pnpm", (), ("pnpm-lock.yaml",), left_out="dlx"),
        ToolCache(
            "corepack",
            places.named("COREPACK_HOME", f"{places.xdg_cache}/node/corepack"),
            ("COREPACK_HOME",),
            _NODE,
            linked=r"v\d+/[^/]+/[^/]+",
            copied=r"[^/]+\.json",
        ),
        ToolCache(
            "yarn",
            places.named("YARN_GLOBAL_FOLDER", f"{places.home}/.yarn/berry"),
            ("YARN_GLOBAL_FOLDER",),
            (".yarnrc.yml",),
            left_out=r"index|telemetry\.json",
        ),
        ToolCache("bun", f"{places.home}/.bun/install/cache", ("BUN_INSTALL_CACHE_DIR",), ()),
    ]


def _of_compilers(places: _Places) -> list[ToolCache]:
    go_path = places.named("GOPATH", f"{places.home}/go")
    return [
        ToolCache(
            "cargo",
            places.named("CARGO_HOME", f"{places.home}/.cargo"),
            ("CARGO_HOME",),
            linked=r"bin|registry/src/[^/]+/[^/]+|git/checkouts/[^/]+/[^/]+",
            copied=r"registry/index/[^/]+/(config\.json|\.cache/.*)|git/db/[^/]+/FETCH_HEAD|.*CACHEDIR\.TAG",
            left_out=r"\.global-cache.*",
        ),
        ToolCache(
            "go/pkg/mod",
            places.named("GOMODCACHE", f"{go_path}/pkg/mod"),
            ("GOMODCACHE",),
            ("go.mod",),
            linked=r"(?!cache/).*@.*",
            copied=r"cache/download/.*/list",
            left_out="cache/vcs",
        ),
        ToolCache(
            "go-build",
            places.named("GOCACHE", f"{places.system_cache}/go-build"),
            ("GOCACHE",),
            ("go.mod",),
            copied=r"trim\.txt|testexpire\.txt",
        ),
        ToolCache(
            "gradle",
            places.named("GRADLE_USER_HOME", f"{places.home}/.gradle"),
            ("GRADLE_USER_HOME",),
            _GRADLE,
            linked=r"init\.d|jdks/[^/]+|wrapper/dists/[^/]+/[^/]+/[^/]+",
            left_out=r"(?!init\.|jdks|wrapper|gradle\.properties).*",
        ),
        ToolCache(
            "maven",
            f"{places.home}/.m2/repository",
            (),
            ("pom.xml",),
            copied=r".*(\.repositories|\.lastUpdated|\.properties|maven-metadata[^/]*)",
        ),
    ]


def _of_other_tools(places: _Places) -> list[ToolCache]:
    """List the folder in which all other tools start with an empty cache, and the downloads that they need there."""
    caches = [ToolCache("xdg", places.xdg_cache, ("XDG_CACHE_HOME",), ())]
    hooks = places.named("PRE_COMMIT_HOME", f"{places.xdg_cache}/pre-commit")
    telltales = (".pre-commit-config.yaml",)
    caches.append(ToolCache("pre-commit", hooks, ("PRE_COMMIT_HOME",), telltales, linked="repo.*", copied=r"db\.db"))
    # Before it runs a command, mise notes the project's folder here, and stops if it cannot.
    mise_state = places.named("MISE_STATE_DIR", places.named("XDG_STATE_HOME", f"{places.home}/.local/state") + "/mise")
    caches.append(ToolCache("mise-state", mise_state, ("MISE_STATE_DIR",), left_out="tracked-configs"))
    for name in ("ms-playwright", "Cypress", "node-gyp", "prisma", "huggingface/hub", "torch/hub/checkpoints"):
        source = f"{places.xdg_cache}/{name}"
        caches.append(ToolCache(f"xdg/{name}", source, linked=_ANY_ENTRY, left_out=r"\.locks|\.links"))
    return caches
