"""Copying ignored files and folders into a worktree, so that the copy shares nothing with the original."""

import contextlib
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from ...model.errors import AgentShellError
from ..git import trees
from .relocation import Relocation, may_hold_paths

# With either set of options, cp makes copy-on-write clones where the file system offers them.
if sys.platform == "darwin":
    _COPY_OPTIONS = ["-c", "-R", "-P", "-p"]
else:
    _COPY_OPTIONS = ["-a", "--reflink=auto"]
_FILES_PER_BATCH = 2000
_NAMES_PER_BATCH = 200
_LOW_PRIORITY = 10


class CopyStopped(Exception):
    """The copy was stopped on request, and is incomplete."""


@dataclass
class Survey:
    """Holds what one walk over a file or folder has found. Paths are relative to `source`, which itself is ""."""

    source: str
    size: int = 0
    links: list[str] = field(default_factory=list)
    pointing_files: list[str] = field(default_factory=list)
    large_folders: dict[str, dict[str, int]] = field(default_factory=dict)  # Each name in it, with its count of files.


def survey(source: str, limit: float) -> Survey:
    """Walk over a file or folder before it is copied. The walk stops early once the size is past the limit."""
    found = Survey(source)

    def walk(relative: str) -> int:
        """Survey one folder, and return how many files and folders it holds."""
        counts = {}
        folder = os.path.join(source, relative)
        folder_name = os.path.basename(relative)
        with os.scandir(folder) as listing:
            for entry in listing:
                counts[entry.name] = 1
                if found.size > limit:
                    break
                if entry.is_symlink():
                    found.links.append(os.path.join(relative, entry.name))
                elif entry.is_dir():
                    counts[entry.name] += walk(os.path.join(relative, entry.name))
                else:
                    found.size += entry.stat().st_size
                    if may_hold_paths(folder_name, entry.name) and entry.is_file():
                        found.pointing_files.append(os.path.join(relative, entry.name))
        total = sum(counts.values())
        if total > _FILES_PER_BATCH:
            found.large_folders[relative] = counts
        return total

    if os.path.islink(source):
        found.links.append("")
    elif trees.is_real_folder(source):
        walk("")
    else:
        found.size = os.stat(source).st_size
    return found


def _joined(folder: str, relative: str) -> str:
    if not relative:
        return folder
    return os.path.join(folder, relative)


def _batches(found: Survey, target: str, relative: str = "") -> list[list[str]]:
    """Return the arguments of cp commands that can run side by side. Large folders are made here, and split up."""
    source = _joined(found.source, relative)
    destination = _joined(target, relative)
    if relative not in found.large_folders:
        return [[source, destination]]
    os.mkdir(destination)
    batches: list[list[str]] = []
    names: list[str] = []
    files = 0
    for name, count in found.large_folders[relative].items():
        if os.path.join(relative, name) in found.large_folders:
            batches += _batches(found, target, os.path.join(relative, name))
            continue
        names.append(os.path.join(source, name))
        files += count
        if files >= _FILES_PER_BATCH or len(names) >= _NAMES_PER_BATCH:
            batches.append([*names, destination])
            names = []
            files = 0
    if names:
        batches.append([*names, destination])
    return batches


def copy(found: Survey, target: str, relocation: Relocation, stop: threading.Event | None = None) -> None:
    """Copy to `target`, which does not exist yet, and repoint its links and scripts."""
    program = shutil.which("cp", path=os.defpath) or "cp"  # The system's own, which knows these options.

    def run(arguments: list[str]) -> None:
        if stop and stop.is_set():
            raise CopyStopped
        command = [program, *_COPY_OPTIONS, "--", *arguments]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, process_group=0) as process:
            with contextlib.suppress(OSError):  # The agent is starting at the same time, and comes first.
                os.setpriority(os.PRIO_PROCESS, process.pid, _LOW_PRIORITY)
            complaints = process.communicate()[1].decode(errors="replace")
        if process.returncode:
            raise AgentShellError(complaints.strip().partition("\n")[0] or "cp was killed")

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        list(pool.map(run, _batches(found, target)))
    for relative in found.links:
        link = _joined(target, relative)
        old = os.readlink(link)
        new = relocation.link_target(_joined(found.source, relative), old)
        if new != old:
            os.unlink(link)
            os.symlink(new, link)
    for relative in found.pointing_files:
        relocation.rewrite(os.path.join(target, relative))
