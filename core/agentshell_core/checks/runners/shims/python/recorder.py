"""Knows the settings of this run of the check, and records events for `shim_events.py` to read."""

from __future__ import annotations

import contextlib
import json
import os
from json import dumps  # Tests may replace these functions in their modules, or fake the whole file system.
from os import write
from typing import Any


class Recorder:
    """Shared by the patches of all runners in one process."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "settings.json"), "rb") as file:
            self.settings: dict[str, Any] = json.load(file)
        self.folder = folder
        self.nesting_variable: str = self.settings["nesting_variable"]
        focus = self.settings["focus"] or {}
        self.is_focused = bool(focus)
        self.chosen_names = set(focus.get("names", ()))
        self.whole_files = set(focus.get("whole_files", ()))
        self.files_to_load: list[str] | None = focus.get("files_to_load")
        self._is_running = False
        self._log: int | None = None

    def is_inside_tests(self) -> bool:
        """Return whether a runner is already at work, in this process or one that started it."""
        return self._is_running or self.nesting_variable in os.environ

    def start(self, runner: str) -> None:
        """Record that the outermost runner starts."""
        self._is_running = True
        os.environ[self.nesting_variable] = "1"
        path = os.path.join(self.folder, "events", f"{os.urandom(8).hex()}.jsonl")
        with contextlib.suppress(OSError):
            self._log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.record("runner_started", runner, is_focused=self.is_focused)

    def stop(self) -> None:
        """Note that the outermost runner has ended, so that another may start."""
        self._is_running = False
        os.environ.pop(self.nesting_variable, None)
        if self._log is not None:
            with contextlib.suppress(OSError):
                os.close(self._log)
        self._log = None

    def record(self, kind: str, runner: str, **details: Any) -> None:
        """Append one event to the log."""
        if self._log is not None:
            line = dumps({"kind": kind, "runner": runner, **details}) + "\n"
            with contextlib.suppress(OSError):
                write(self._log, line.encode())

    def is_chosen(self, name: str, file: str | None) -> bool:
        """Return whether a test is inside the focus."""
        for root in self.settings["roots"]:
            name = name.replace(f"{root}/", "").replace(root, ".")
        name = name.replace(self.settings["scratch"] + "/", "")
        return name in self.chosen_names or (file is not None and os.path.realpath(file) in self.whole_files)

    def must_load(self, path: str) -> bool:
        """Return whether a file or folder may hold a test that is inside the focus."""
        if self.files_to_load is None:
            return True
        path = os.path.realpath(path)
        return any(file == path or file.startswith(path + os.sep) for file in self.files_to_load)
