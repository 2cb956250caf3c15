"""Describes what a repository's own settings would run, and how far the user trusts them."""

from typing import Literal

from msgspec import Struct

from .text import inert

# A file is `changed` if the user has trusted other content under its name, and `declined` if they refused this content.
TrustStatus = Literal["trusted", "new", "changed", "declined"]


class ActiveFile(Struct, frozen=True):
    """A file of a repository that can start a program or redirect a CLI."""

    path: str  # It is relative to the checkout's root.
    digest: str  # Of the part that matters, so that a change to a harmless key keeps the trust.
    effects: tuple[str, ...]  # What it would do, as lines for the user. Secrets are masked.
    readers: tuple[str, ...] = ()  # The CLIs that load it, or `agentshell` itself.
    status: TrustStatus = "new"

    @property
    def heading(self) -> str:
        """The path, the status and who loads the file, on one line."""
        return f"{_on_one_line(self.path)} ({self.status}; for {', '.join(self.readers)})"

    @property
    def effect_lines(self) -> list[str]:
        """Each effect on one line. None is cut short, since the harm could be at its end."""
        return [_on_one_line(effect) for effect in self.effects]


def _on_one_line(text: str) -> str:
    return inert(" ".join(text.replace("\n", " ↵ ").split()))


class TrustReport(Struct, frozen=True):
    """Lists the active files that apply in one folder."""

    root: str
    files: list[ActiveFile]
    needs_question: bool = False  # The user has not answered for a file that an installed agent, or we, would load.
    check: str | None = None  # The check that a new task in this folder gets, from the project or the config.

    @property
    def is_trusted(self) -> bool:
        return all(file.status == "trusted" for file in self.files)


class LaunchTrust(Struct, frozen=True):
    """Says what one launch of a CLI may take from the repository. If it changes, the process is replaced."""

    withholds_settings: bool = False  # The CLI would load untrusted files, and must be told not to.
    loads_dotenv: bool = False  # The repository's `.env` files are trusted.
    forbidden_commands: tuple[str, ...] = ()  # These `bash` patterns come from settings that the CLI may not load.
    stamps: tuple[str, ...] = ()  # They change when one of the CLI's files in the repository does, active or not.
