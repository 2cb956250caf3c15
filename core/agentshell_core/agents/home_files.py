"""What a CLI keeps in the user's home, as the sandbox must know it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class HomeFiles(NamedTuple):
    writable: Sequence[Path] = ()  # Folders, for its sessions and its sign-in.
    settings_files: Sequence[Path] = ()  # These and the next can make it run a program, so they are read-only.
    settings_folders: Sequence[Path] = ()
    private: Sequence[Path] = ()  # Folders that it gets empty, since other processes would run what it left there.
    sign_ins: Sequence[Path] = ()  # Other agents cannot read these.
    blanks: Mapping[str, str] = {}  # By its name, what a missing settings file holds, if not `{}` or nothing.


def within(home: Path, *, files: str, folders: str, sign_ins: str, private: str = "") -> HomeFiles:
    """For a CLI with one folder. Each argument lists names in it."""

    def paths(names: str) -> list[Path]:
        return [home / name for name in names.split()]

    return HomeFiles([home], paths(files), paths(folders), paths(private), paths(sign_ins))
