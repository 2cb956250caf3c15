"""Letting direnv and mise load in a worktree what the user has allowed them to load at home.

Both allow a file by its path. We ask them which of the user's files are allowed, and keep a copy of each. A file in the
worktree then counts as allowed while it equals that copy. This travels in the environment of the agent and the check,
so the user's own lists stay as they are, and their shell loads nothing when it enters a worktree.
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path

import tomli_w

from ...model import caller
from ...policy.secret_files import start_of_file
from ...system import places
from ...system.files import read_text
from ..git import git

FOLDER = ".allowed-environments"  # This is in a worktree's own folder.
DIRENV_VARIABLE = "DIRENV_CONFIG"
MISE_VARIABLE = "MISE_TRUSTED_CONFIG_PATHS"
_MISE_FILE = re.compile(r"(?P<folder>.*?)/((\.config/)?\.?mise(\.\w+)*\.toml|(\.config/|\.)?mise/config(\.\w+)*\.toml)")
_MAX_FILES = 30
_MAX_BYTES = 2**20
_SECONDS_TO_ANSWER = 10
# direnv runs this before it loads the file that `$2` names.
_DIRENV_GUARD = """\
if [[ $2 -ef {path} && "$(<"$2")" != "$(<{copy})" ]]; then
  log_error "$2 is blocked, since it differs from the one that is allowed in the user's checkout."
  exit 1
fi
"""


def record(root: str, checkout: str, included: Iterable[str]) -> dict[str, str]:
    """Note which files are allowed at home. Return those of mise by their paths here, each with that of its copy."""
    folder = places.own_folder_of(checkout) / FOLDER
    shutil.rmtree(folder, ignore_errors=True)
    direnv = _program("direnv")
    mise = _program("mise")
    if not (direnv or mise):
        return {}

    for_direnv = {}
    for_mise = {}
    for number, (users_file, own_file) in enumerate(_files_with_counterparts(root, checkout, included)):
        copy = folder / str(number)
        content = start_of_file(os.path.realpath(users_file), _MAX_BYTES)
        if direnv and users_file.endswith("/.envrc") and _direnv_allows(direnv, users_file):
            for_direnv[own_file] = str(copy)
        elif mise and _mise_trusts(mise, users_file):
            for_mise[own_file] = str(copy)
        else:
            continue
        folder.mkdir(mode=0o700, exist_ok=True)
        copy.write_bytes(content)
    if for_direnv:
        _configure_direnv(folder, for_direnv)
    return for_mise


def users_entries() -> set[Path]:
    """Return the files by which direnv and mise note what the user has allowed, to tell whether that has changed."""
    environment = caller.variables()
    data_home = environment.get("XDG_DATA_HOME") or caller.expand_user("~/.local/share")
    state_home = environment.get("XDG_STATE_HOME") or caller.expand_user("~/.local/state")
    mise_state = environment.get("MISE_STATE_DIR") or os.path.join(state_home, "mise")
    return {*Path(data_home, "direnv/allow").glob("*"), *Path(mise_state, "trusted-configs").glob("*")}


def _program(name: str) -> str | None:
    """Find a program. mise installs itself into ~/.local/bin, and its shims need only their own folder on PATH."""
    search_path = os.pathsep.join([caller.search_path(caller.variables()), caller.expand_user("~/.local/bin")])
    return shutil.which(name, path=search_path)


def _files_with_counterparts(root: str, checkout: str, included: Iterable[str]) -> list[tuple[str, str]]:
    """List the user's files for direnv and mise that the worktree has too, each with its path there."""
    pathspecs = (":(glob)**/.envrc", ":(glob)**/*mise*.toml", ":(glob)**/*mise/config*.toml")
    listing = ("ls-files", "-z", "--cached", "--", *pathspecs)
    names = {*git.fields(root, *listing, env={"GIT_LITERAL_PATHSPECS": "0"}), *included, *os.listdir(checkout)}
    pairs = [(os.path.join(root, name), os.path.join(checkout, name)) for name in sorted(names, key=len)]
    for users_folder, folder in zip(Path(root).parents, places.folders_above(checkout), strict=False):
        pairs += [(str(users_folder / name), str(folder / name)) for name in os.listdir(folder)]
    pairs = [(users, own) for users, own in pairs if users.endswith("/.envrc") or _MISE_FILE.fullmatch(users)]
    return [(users, own) for users, own in pairs if os.path.isfile(users) and os.path.isfile(own)][:_MAX_FILES]


def _answer(command: list[str], folder: str) -> list[str]:
    """Return the lines that a command prints in one of the user's folders. There are none if it cannot answer."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env={**caller.variables(), "PWD": folder, "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return os.fsdecode(done.stdout).splitlines()


def _direnv_allows(direnv: str, file: str) -> bool:
    lines = _answer([direnv, "status"], os.path.dirname(file))
    is_allowed = "Found RC allowed true" in lines or "Found RC allowed 0" in lines  # The second since version 2.33.
    return is_allowed and f"Found RC path {file}" in lines


def _mise_trusts(mise: str, file: str) -> bool:
    match = _MISE_FILE.fullmatch(file)
    if match is None:
        return False
    lines = _answer([mise, "trust", "--show"], match["folder"] or "/")
    return f"{match['folder']}: trusted" in map(caller.expand_user, lines)


def _configure_direnv(folder: Path, allowed: Mapping[str, str]) -> None:
    """Write a config for direnv that is the user's own, and also lets it load these files while they are unchanged."""
    environment = caller.variables()
    config_home = environment.get("XDG_CONFIG_HOME") or caller.expand_user("~/.config")
    users_folder = Path(environment.get(DIRENV_VARIABLE) or os.path.join(config_home, "direnv"))
    settings = {}
    for path in (users_folder / "config.toml", users_folder / "direnv.toml"):
        with contextlib.suppress(tomllib.TOMLDecodeError):  # direnv has just read it, so it is hardly ever invalid.
            if path.is_file():
                settings = tomllib.loads(read_text(path))
    whitelist = settings.setdefault("whitelist", {})
    whitelist["exact"] = [*whitelist.get("exact", []), *filter(str.isprintable, allowed)]
    (folder / "direnv.toml").write_text(tomli_w.dumps(settings))

    script = [_DIRENV_GUARD.format(path=shlex.quote(path), copy=shlex.quote(copy)) for path, copy in allowed.items()]
    startup_files = [users_folder / "direnvrc", Path(caller.expand_user("~/.direnvrc"))]
    script += [f"source {shlex.quote(str(path))}\n" for path in startup_files if path.is_file()][:1]
    (folder / "direnvrc").write_bytes(os.fsencode("".join(script)))
    (folder / "lib").symlink_to(users_folder / "lib")


def variables(own_folder: Path, for_mise: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the changes to an environment that allow a worktree's files. `for_mise` is what `record` returned."""
    changed = {}
    if (own_folder / FOLDER / "direnvrc").exists():
        changed[DIRENV_VARIABLE] = str(own_folder / FOLDER)
    unchanged = [path for path, copy in for_mise.items() if _is_same(path, copy)]
    if unchanged:
        changed[MISE_VARIABLE] = os.pathsep.join(filter(None, [environment.get(MISE_VARIABLE), *unchanged]))
    return changed


def _is_same(path: str, copy: str) -> bool:
    return start_of_file(os.path.realpath(path), _MAX_BYTES + 1) == start_of_file(copy, _MAX_BYTES)
