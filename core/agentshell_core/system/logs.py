"""This module keeps the log, a small rotating file in the data folder.

The log holds no prompts or answers, and its secrets are masked.
"""

import io
import logging
import os
from collections.abc import Mapping
from logging.handlers import RotatingFileHandler
from pathlib import Path

from ..model.secrets import Masker, secret_values, without_values

MAX_BYTES = 2**20
OLDER_FILES = 2
_logger = logging.getLogger("agentshell_core")


def log_path(data: Path) -> Path:
    return data / "agentshell.log"


class _MaskedFile(RotatingFileHandler):
    """This handler masks each record, and writes it to a file that only the user can read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, maxBytes=MAX_BYTES, backupCount=OLDER_FILES, delay=True)
        self.secrets: set[str] = set()
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))

    def format(self, record: logging.LogRecord) -> str:
        text = without_values(super().format(record), self.secrets)
        mask = Masker()
        return mask(text)

    def _open(self) -> io.TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return open(descriptor, "a", encoding="utf-8", errors="replace")

    def handleError(self, record: logging.LogRecord) -> None:
        """Do nothing. A log that cannot be written must not print over the UI or into a command's output."""


def start_logging(data: Path) -> None:
    """Log to this data folder from now on. A process has one log, that of the engine which started last."""
    path = log_path(data)
    for handler in _log_files():
        if handler.baseFilename == os.path.abspath(path):
            return
        _logger.removeHandler(handler)
        handler.close()
    _logger.addHandler(_MaskedFile(path))
    _logger.setLevel(logging.INFO)
    _logger.propagate = False


def keep_out_of_log(environment: Mapping[str, str]) -> None:
    """Mask the values of this environment's secret-looking variables, whatever their shape."""
    for handler in _log_files():
        handler.secrets |= secret_values(environment)


def _log_files() -> list[_MaskedFile]:
    return [handler for handler in _logger.handlers if isinstance(handler, _MaskedFile)]
