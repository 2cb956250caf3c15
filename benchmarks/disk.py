"""The disk that finished tasks leave behind."""

import subprocess
from pathlib import Path

from . import rig
from .rig import Figure
from .scale import commit_all, make_files

TASKS = 300
SOURCE_FILES = 200
DEPENDENCY_FILES = 1000


def _megabytes(*folders):
    listing = subprocess.run(["du", "-skc", *folders], check=True, capture_output=True, text=True).stdout
    return int(listing.splitlines()[-1].split()[0]) / 1024


def cleaning():
    with rig.new_home() as home:
        root = home["cwd"]
        data = rig.data_of(home)
        make_files(root, "src", SOURCE_FILES)
        commit_all(root)
        make_files(root, "node_modules", DEPENDENCY_FILES)
        repository_before = _megabytes(Path(root, ".git"))
        for number in range(TASKS):
            Path(root, f"src/d0/f{number % 100}.py").write_text(f"the user's edit {number}\n")
            rig.run([rig.AGENTSHELL, "run", "-ademo", "--worktree", "--access", "edit", f"Task {number}"], **home)
        taken = _megabytes(data / "worktrees")
        rig.run([rig.AGENTSHELL, "clean"], **home)
        assert len(list(data.glob("snapshots/*.json"))) == TASKS
        left = _megabytes(data, Path(root, ".git")) - repository_before
        yield Figure(f"Disk left by {TASKS} finished tasks, after `clean`", left, "their worktrees", taken, "MB", 0.05)
