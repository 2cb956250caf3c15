"""Stores which content the user has trusted, or declined to trust, in each repository."""

import contextlib
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ...model.trust import ActiveFile, TrustStatus
from ...system.file_locks import file_lock
from ...system.files import data_dir, project_root
from ...system.stored_json import DamagedRecord, JsonFormat
from .finding import main_checkout


class RepositoryAnswers(Struct):
    """Holds the digests that the user has answered for, by the file's path.

    Earlier content stays trusted, so going back to a branch does not ask again.
    """

    trusted: dict[str, list[str]] = {}
    declined: dict[str, list[str]] = {}

    def status_of(self, file: ActiveFile) -> TrustStatus:
        if file.digest in self.trusted.get(file.path, []):
            return "trusted"
        if file.digest in self.declined.get(file.path, []):
            return "declined"
        if file.path in self.trusted:
            return "changed"
        return "new"


class StoredTrust(Struct):
    """The contents of `trust.json`. A repository's key is the path of its main checkout."""

    repositories: dict[str, RepositoryAnswers] = {}


FORMAT = JsonFormat("trust", "trust.json", StoredTrust)


def repository_of(cwd: str) -> str:
    """Return the key of the repository that holds a folder. All its worktrees share it."""
    return main_checkout(project_root(cwd))


def with_statuses(cwd: str, files: Sequence[ActiveFile]) -> list[ActiveFile]:
    """Return the files, each with the user's answer for it in the repository that holds `cwd`."""
    if not files:
        return []
    answers = _read().repositories.get(repository_of(cwd), RepositoryAnswers())
    return [replace(file, status=answers.status_of(file)) for file in files]


def record_answer(cwd: str, files: Sequence[ActiveFile], *, trusts: bool) -> None:
    """Record that the user trusts this content, or declines to."""
    with _changing() as stored:
        answers = stored.repositories.setdefault(repository_of(cwd), RepositoryAnswers())
        digests_by_path = answers.trusted if trusts else answers.declined
        for file in files:
            digests = digests_by_path.setdefault(file.path, [])
            if file.digest not in digests:
                digests.append(file.digest)


def revoke(cwd: str) -> None:
    """Forget every answer for a repository."""
    with _changing() as stored:
        stored.repositories.pop(repository_of(cwd), None)


def _read() -> StoredTrust:
    try:
        return FORMAT.read(data_dir() / "trust.json") or StoredTrust()
    except DamagedRecord:
        return StoredTrust()  # Then nothing is trusted, and the user is asked again.


@contextlib.contextmanager
def _changing() -> Iterator[StoredTrust]:
    folder = data_dir()
    with file_lock(folder / "trust.lock"):
        stored = _read()
        yield stored
        FORMAT.write(folder / "trust.json", stored)
