"""Describes how a command that ran to its end went."""

from msgspec import Struct


class Completed(Struct, frozen=True):
    """Holds a command's outcome. `exit_code` is None if it timed out or could not start; `error` then says which."""

    exit_code: int | None
    stdout: str = ""
    stderr: str = ""
    duration: float = 0
    error: str | None = None

    @property
    def has_timed_out(self) -> bool:
        """Say whether it was ended for taking too long. One that could not start has no duration."""
        return self.exit_code is None and self.duration > 0

    @property
    def output(self) -> str:
        return "\n".join(part.rstrip("\n") for part in (self.stdout, self.stderr, self.error) if part)
