"""Reads the settings in a repository's `.agentshell.toml` that count only once the user trusts them.

They are `check`, and `setup` and `copy` under `[worktree]`. The file's denies always count, and are read elsewhere.
"""

import os
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from ...model.config import Config, WorktreeSettings
from ...model.errors import UsageError, unknown
from ...model.json_values import Json
from ...model.naming import option
from ...model.rules import REPOSITORY_FILE
from ...model.trust import ActiveFile
from ...system.files import project_root, read_toml
from .declarations import active_settings
from .finding import describe_file


class _ProjectWorktree(Struct, frozen=True, forbid_unknown_fields=True):
    setup: str | None = None
    copy: list[str] = []


class _ProjectSettings(Struct, frozen=True):
    check: str | None = None
    worktree: _ProjectWorktree = field(default_factory=_ProjectWorktree)


def project_files(cwd: str) -> list[ActiveFile]:
    """Return each `.agentshell.toml` that applies in this folder and needs trust, with its status."""
    return [file for file, _ in _read_all(cwd)]


def with_project_settings(config: Config, cwd: str, *, trust_workspace: bool = False) -> Config:
    """Return the user's config with the trusted settings of the project that holds this folder.

    The project's `check` and `setup` take the place of the user's, and its `copy` adds to theirs.
    """
    for file, settings in _read_all(cwd):
        if file.status != "trusted" and not trust_workspace:
            continue
        if settings.check is not None:
            config = replace(config, check=settings.check.strip() or None)
        worktree = config.worktree
        if settings.worktree.setup is not None:
            worktree = replace(worktree, setup=settings.worktree.setup.strip() or None)
        copied = list(dict.fromkeys([*worktree.copy, *settings.worktree.copy]))
        config = replace(config, worktree=replace(worktree, copy=copied))
    return config


def worktree_settings(config: Config, root: str) -> WorktreeSettings:
    """Return the settings for a worktree of the checkout at `root`."""
    return with_project_settings(config, root).worktree


def untrusted_warnings(cwd: str) -> list[str]:
    """Return a warning for each `.agentshell.toml` whose settings are not used."""
    warnings = []
    for file in project_files(cwd):
        if file.status != "trusted":
            warnings.append(
                f"Only the denies of {file.path} count, because you have not trusted its other settings."
                f" To use them, run `agentshell trust`, or give {option('trust_workspace')} for one run."
            )
    return warnings


def _read_all(cwd: str) -> list[tuple[ActiveFile, _ProjectSettings]]:
    """Read the files from the project's root down to this folder, so that the nearest comes last."""
    here = Path(os.path.realpath(cwd))
    root = project_root(cwd)
    found = []
    for folder in reversed((here, *here.parents)):
        if not folder.is_relative_to(root):
            continue
        path = folder / REPOSITORY_FILE
        document = _lower_case_keys(read_toml(path))
        table = {key: document[key] for key in _ProjectSettings.__struct_fields__ if key in document}
        settings = _convert(path, table, is_at_root=str(folder) == root)
        part = active_settings(b"", table, harmless=())
        if part:
            from . import records  # Few projects have such settings, and other runs need not pay for this import.

            (file,) = records.with_statuses(cwd, [describe_file(path, part, root)])
            found.append((file, settings))
    return found


def _lower_case_keys(table: Json) -> Json:
    tidy = {}
    for key, value in table.items():
        tidy[key.strip().lower()] = _lower_case_keys(value) if isinstance(value, dict) else value
    return tidy


def _convert(path: Path, table: Json, *, is_at_root: bool) -> _ProjectSettings:
    """Check the settings of one file. A mistake raises a UsageError that names the file and the key."""
    if "worktree" in table and not is_at_root:
        raise UsageError(f"{path}: a worktree holds the whole repository, so put [worktree] in the file at its root.")
    if isinstance(table.get("worktree"), dict):
        unknown_keys = table["worktree"].keys() - set(_ProjectWorktree.__struct_fields__)
        if "deny" in unknown_keys:
            raise UsageError(f'{path}: deny is not read under [worktree]. Write it at the top, as deny = ["bash"].')
        if unknown_keys:
            raise UsageError(f"{path}: {unknown('key in [worktree]', min(unknown_keys), ('setup', 'copy'))}")
    try:
        return msgspec.convert(table, _ProjectSettings)
    except msgspec.ValidationError as error:
        # msgspec says, for example: Expected `str | null`, got `int` - at `$.check`
        problem, _, place = str(error).partition(" - at `$.")
        raise UsageError(f"{path}: {place.rstrip('`')} has the wrong type. {problem}.") from None
