"""This module proves that a method of confinement works on this machine, before anything relies on it.

The canary is a script that tries what a sandbox must allow and what it must refuse, on files that are made for it.
"""

import contextlib
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from ..model import caller
from ..model.rules import SandboxMethod
from ..model.text import one_line
from .confinement import Confinement
from .executor import BACKENDS, command_prefix

# The workspace lies within a hidden folder, as a worktree lies within our data folder.
_SCRIPT = """
cd "$1" || exit
echo changed > kept
echo made > made
read line < data/secret && echo "$line" > data/workspace/secret
read line < kept && read line < data/workspace/source && echo "$line" > data/workspace/copy
"""
# A change to any of these can switch a method off: they bar user namespaces, or describe a container that we are in.
_SYSTEM_SETTINGS = (
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "/proc/sys/kernel/unprivileged_userns_clone",
    "/proc/sys/user/max_user_namespaces",
    "/proc/self/uid_map",
    "/proc/self/attr/current",
)
_RESTRICTIONS_OF_PROCESS = ("NoNewPrivs:", "Seccomp:", "CapEff:")
_problems: dict[str, str | None] = {}  # This process has tried these already. The key is a fingerprint.


def problem_with(method: SandboxMethod, data: Path) -> str | None:
    """Say why this method cannot confine a program here, with what to do about it. Return None if it can.

    A pass is remembered in the data folder, until the kernel, the method's program or the system's settings change.
    """
    backend = BACKENDS[method]
    program = backend.program()
    if program is None:
        return f"{method} is missing. {backend.IF_MISSING}"
    fingerprint = _fingerprint(method, program)
    proof = data / "sandbox" / f"{method}-passed-{fingerprint}"
    if os.path.exists(proof):
        return None
    if fingerprint not in _problems:
        _problems[fingerprint] = _run_canary(method)
    problem = _problems[fingerprint]
    if problem:
        return f"{method} does not work ({problem}). {backend.IF_FAILING}"
    with contextlib.suppress(OSError):  # Then the next process runs the canary again.
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        proof.parent.mkdir(exist_ok=True)
        proof.touch()
    return None


def _fingerprint(method: SandboxMethod, program: str) -> str:
    """Return a digest of all that decides whether the method works."""
    facts: list[object] = [method, program, tuple(os.uname()), os.getuid(), _SCRIPT]
    with contextlib.suppress(OSError):
        facts.append(os.stat(program).st_mtime_ns)
    for path in _SYSTEM_SETTINGS:
        facts.append(_text_of(path))
    status = _text_of("/proc/self/status").split("\n")
    facts += [line for line in status if line.startswith(_RESTRICTIONS_OF_PROCESS)]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _text_of(path: str) -> str:
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def _run_canary(method: SandboxMethod) -> str | None:
    """Run the script in a sandbox, and return what went wrong, if anything did."""
    try:
        with tempfile.TemporaryDirectory(prefix="agentshell-canary-") as name:
            folder = Path(os.path.realpath(name))
            command = [*command_prefix(method, _lay_out(folder)), "/bin/sh", "-c", _SCRIPT, "canary", str(folder)]
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, cwd="/", env=caller.variables()
            )
            return _what_went_wrong(folder, done.stderr.decode(errors="replace"))
    except (OSError, subprocess.TimeoutExpired) as error:
        return one_line(str(error), 300)


def _lay_out(folder: Path) -> Confinement:
    """Make the files that the script tries, and return the confinement to try them in."""
    workspace = folder / "data" / "workspace"
    workspace.mkdir(parents=True)
    for path in (folder / "kept", folder / "data" / "secret", workspace / "source"):
        path.write_text("original\n")
    confinement = Confinement()
    confinement.add("hidden", folder / "data")
    confinement.add("writable", workspace)
    return confinement


def _what_went_wrong(folder: Path, errors: str) -> str | None:
    workspace = folder / "data" / "workspace"
    if (folder / "made").exists() or (folder / "kept").read_text() != "original\n":
        return "it let a program write outside its workspace"
    if (workspace / "secret").exists():
        return "it let a program read a hidden file"
    if not (workspace / "copy").exists():
        last_line = errors.strip().rpartition("\n")[2]
        return one_line(last_line, 300) or "a program could not work in it"
    return None
