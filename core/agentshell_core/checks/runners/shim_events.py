"""Installs a shim, which is code that a runner's own process loads, and reads the events that it records.

A shim finds its settings in `settings.json` beside it. Each process appends JSON lines to a file of its own in
the folder `events`, so the results so far survive a crash.
"""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from .base import CheckRun, ReportBuilder
from .report import TestOutcome

_SHIMS = Path(__file__).parent / "shims"


class _ShimEvent(msgspec.Struct):
    kind: Literal["runner_started", "test_started", "test_ended", "load_failed"]
    runner: str
    name: str = ""
    file: str | None = None
    """A full path."""
    outcome: TestOutcome = "failed"
    output: str = ""
    is_focused: bool = False


def install_shim(run: CheckRun, language: str, folder: Path, runners: tuple[str, ...], **settings: Any) -> None:
    """Copy a language's shim into a folder, with the settings for this run."""
    (folder / "events").mkdir(parents=True, exist_ok=True)
    for source in (_SHIMS / language).iterdir():
        if source.is_file():
            shutil.copyfile(source, folder / source.name)
    settings["roots"] = run.roots
    settings["scratch"] = str(run.scratch)
    settings["cwd"] = os.path.realpath(run.cwd)
    settings["nesting_variable"] = run.nesting_variable
    settings["focus"] = _describe_focus(run, runners)
    (folder / "settings.json").write_text(json.dumps(settings))


def _describe_focus(run: CheckRun, runners: tuple[str, ...]) -> dict[str, Any] | None:
    """Return the chosen tests' names, the files to run whole, and all files to load, which is None if unknown."""
    if run.focus is None:
        return None
    tests = {name: test for name, test in run.focus.tests.items() if test.runner in runners}
    whole_files = {os.path.realpath(os.path.join(run.worktree, file)) for file in run.focus.files}
    test_files = {os.path.realpath(os.path.join(run.worktree, test.file)) for test in tests.values() if test.file}
    files_to_load = None
    if all(test.file for test in tests.values()):
        files_to_load = sorted(whole_files | test_files)
    return {"names": sorted(tests), "whole_files": sorted(whole_files), "files_to_load": files_to_load}


def read_events(run: CheckRun, folder: Path, results: ReportBuilder) -> None:
    """Add all that the shim in this folder has recorded."""
    for log in sorted(folder.glob("events/*.jsonl")):
        unfinished: dict[str, _ShimEvent] = {}
        for event in _events_in(log):
            if event.kind == "runner_started":
                results.add_runner(event.runner, is_focused=event.is_focused)
            elif event.kind == "load_failed":
                path = _file_of(run, event) or ""
                results.add_load_failure(event.runner, path or event.name or event.runner, path, event.output)
            elif event.kind == "test_started":
                unfinished[event.name] = event
            else:
                unfinished.pop(event.name, None)
                results.add_test(event.runner, event.name, event.outcome, _file_of(run, event), event.output)
        for event in unfinished.values():
            output = "The runner ended while this test was running."
            results.add_test(event.runner, event.name, "failed", _file_of(run, event), output)


def _events_in(log: Path) -> Iterator[_ShimEvent]:
    if not log.is_file():
        return
    with log.open("rb") as lines:
        for line in lines:
            try:
                # Python and JavaScript both write lone surrogates, which only the lenient parser reads.
                text = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
                yield msgspec.json.decode(text, type=_ShimEvent)
            except (ValueError, msgspec.DecodeError):
                continue  # The process was killed in the middle of a line.


def _file_of(run: CheckRun, event: _ShimEvent) -> str | None:
    """Return the event's file. pytest's ids, which it comes from, may name none for a test outside pytest's root."""
    if event.file is None or not os.path.exists(event.file):
        return None
    return run.relative_path(event.file)
