"""This module knows where agentshell keeps its files, and reads and writes the user's files safely."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from ..model import caller
from ..model.errors import UsageError
from ..model.text import well_formed

MAX_INPUT_BYTES = 16 * 2**20
APPLYING_FOLDER = "applying"  # This is in the data folder, and has a file for each apply that has not ended.
APPLYING_PREFIX = ".agentshell-apply-"  # That file and the apply's staging folder have one name, which starts so.


def config_path() -> Path:
    """Return the path of config.toml. A host that acts for a client uses the client's."""
    client = caller.current()
    if client:
        return Path(client.config_path)
    given = caller.variables().get("AGENTSHELL_CONFIG")
    if given:
        return Path(caller.expand_user(given))
    return platformdirs.user_config_path("agentshell") / "config.toml"


def data_dir() -> Path:
    """Return the data folder, which holds the sessions, the worktrees and the log."""
    given = os.environ.get("AGENTSHELL_DATA")  # noqa: TID251 (A host has one data folder, whoever it acts for.)
    if given:
        folder = Path(caller.expand_user(given)).resolve()
    else:
        folder = platformdirs.user_data_path("agentshell")
    storable = well_formed(str(folder))
    if storable != str(folder):
        raise UsageError(f"The data folder's path is not UTF-8: {storable}. Set AGENTSHELL_DATA to another.")
    return folder


def decode(data: bytes, source: object) -> str:
    """Decode what the user wrote, whichever BOM and line endings their editor chose. `source` names it in an error."""
    if len(data) > MAX_INPUT_BYTES:
        raise UsageError(f"{source} is larger than the limit of {MAX_INPUT_BYTES >> 20} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UsageError(f"{source} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    if "\0" in text:
        raise UsageError(f"{source} is not UTF-8 text (it holds NUL bytes). Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Read a text file of the user's. Any failure raises a UsageError that names the file."""
    try:
        with path.open("rb") as file:
            return decode(file.read(MAX_INPUT_BYTES + 1), path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file. One that does not exist counts as empty."""
    if not os.path.exists(path):
        return {}
    import tomllib  # Many users have no TOML file, and importing this would slow the start of their every run.

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None


def write_toml(path: Path, tables: dict[str, Any]) -> None:
    """Replace a TOML file all at once."""
    import tomli_w  # Few commands need it, and importing it would slow the start of every run.

    write_atomic(path, tomli_w.dumps(tables))


@contextmanager
def _draft_beside(target: Path, data: bytes, new_mode: int) -> Iterator[Path]:
    """Write the data to a temporary file beside the target, for the caller to rename.

    The file gets the target's mode, or `new_mode` if there is no target yet.
    """
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}")
    try:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, new_mode)
        with open(descriptor, "wb") as file:
            if target.exists():
                os.fchmod(file.fileno(), target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write_atomic(path: Path, text: str) -> None:
    """Replace a file all at once, keeping its mode and any symlink to it. A new file is private."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _draft_beside(target, text.encode(), 0o600) as draft:
            draft.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def write_output(path: Path, data: bytes, *, overwrite: bool = False) -> None:
    """Write an export or a patch, whole or not at all, and never over an existing file unless told to."""
    given = Path(caller.absolute(path))
    if os.path.lexists(given) and not overwrite:
        raise UsageError(f"{path} already exists. Choose another name, or overwrite it with --force.")
    try:
        if given.exists() and not given.is_file():  # A device such as /dev/stdout cannot be replaced.
            given.write_bytes(data)
        else:
            target = given.resolve()
            with _draft_beside(target, data, 0o666) as draft:
                draft.replace(target)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def free_path(path: Path) -> Path:
    """Return this path if nothing is there, and else the first free one with a number after its stem."""
    candidate = path
    number = 1
    while os.path.lexists(candidate):
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate


def is_repository(folder: Path) -> bool:
    """Say whether the folder is a git checkout. An empty .git, which Codex's sandbox leaves behind, does not count."""
    return os.path.isfile(folder / ".git") or os.path.exists(folder / ".git" / "HEAD")


def is_bare_repository(folder: Path) -> bool:
    """Say whether git would take the plain files in this folder for a repository."""
    has_objects = os.path.lexists(folder / "objects") or os.path.lexists(folder / "commondir")
    return has_objects and os.path.lexists(folder / "HEAD") and folder.name != ".git"


def is_in_a_bare_repository(folder: str) -> bool:
    """Say whether git, run in this folder, would find a bare repository first, and so run what its `config` names.

    An agent can lay such files out. git's own guard against them, `safe.bareRepository`, came only with 2.38.
    """
    start = Path(os.path.realpath(folder))
    for each in (start, *start.parents):
        if is_repository(each):
            return False
        if is_bare_repository(each):
            return True
    return False


def project_root(cwd: str) -> str:
    """Return the git checkout that holds a directory, or the directory itself if none does."""
    start = Path(os.path.realpath(cwd))
    for folder in (start, *start.parents):
        if is_repository(folder):
            return str(folder)
    return str(start)


def checkout_folder(data: Path, root: str) -> Path:
    """Return the folder, in the data folder, where processes tell each other what they do in a checkout.

    It goes by the identity of the folder, since a disk that ignores letter case has many names for one.
    """
    status = os.stat(root)
    return data / "checkouts" / f"{status.st_dev}-{status.st_ino}"
