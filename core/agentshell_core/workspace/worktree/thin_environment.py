"""Giving a worktree a thin Python environment over one that the user shares between projects.

`pip install -e .` would point the shared one into the worktree, and leave it broken once that is gone. The thin one is
an empty virtual environment that imports all that the shared one has, and takes whatever is installed.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ...model import caller
from ...policy.secret_files import start_of_file

_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
_SECONDS_TO_ANSWER = 20
_INTERPRETER = re.compile(r"python[\d.]*")
# A script names its interpreter in its first line. If that path is long or has a space, a shell starts it.
_SCRIPT_HEADER = re.compile(rb"#!/\S*/python[\d.]*\n|#!/bin/sh\n'''exec' .*python.*\n' '''\n")
_DESCRIBE = """
import json, os, site, sys, sysconfig
is_virtual = sys.prefix != sys.base_prefix
print(json.dumps({
    "prefix": sys.prefix,
    "interpreter": os.path.realpath(sys.executable),
    "version": "%d.%d.%d" % sys.version_info[:3],
    "packages": os.path.relpath(sysconfig.get_path("purelib", "posix_prefix"), sys.prefix),
    "scripts": [sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin")],
    "own_packages": site.getsitepackages([sys.prefix]) if is_virtual else [],
    "sees_system": sys.base_prefix in site.PREFIXES,
    "is_managed": not is_virtual and os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")),
}))
"""


class _SharedPython(msgspec.Struct):
    """Describes the Python that the user's `python` command starts in their checkout."""

    prefix: str
    interpreter: str
    version: str
    packages: str  # Where an environment of this Python keeps its packages, relative to its top.
    scripts: list[str]  # The folders of the commands that it has installed.
    own_packages: list[str]  # For a virtual environment: its folders of packages.
    sees_system: bool  # It imports the packages of the installation itself.
    is_managed: bool  # It belongs to the system, and pip refuses to install there.


def make(root: str, target: Path) -> str | None:
    """Make a thin environment at `target` if the project at `root` uses a shared one, and return the shared one."""
    if not any(os.path.exists(os.path.join(root, name)) for name in _PYTHON_PROJECT):
        return None
    search_path = caller.search_path(caller.variables())
    command = shutil.which("python", path=search_path) or shutil.which("python3", path=search_path)
    if command is None or Path(os.path.realpath(os.path.dirname(command))).is_relative_to(root):
        return None
    shared = _describe(command, root)
    if shared is None or shared.is_managed or Path(os.path.realpath(shared.prefix)).is_relative_to(root):
        return None

    (target / "bin").mkdir(parents=True)
    (target / shared.packages).mkdir(parents=True)
    settings = {
        "home": os.path.dirname(shared.interpreter),
        "include-system-site-packages": str(shared.sees_system).lower(),
        "version": shared.version,
    }
    (target / "pyvenv.cfg").write_bytes(os.fsencode("".join(f"{key} = {value}\n" for key, value in settings.items())))
    # Python reads such files in the order of their names, and what is installed here has to come first.
    lines = [f"import site; site.addsitedir({folder!a})\n" for folder in shared.own_packages]
    (target / shared.packages / "~shared.pth").write_text("".join(lines))
    (target / "bin/python").symlink_to(shared.interpreter)
    _add_commands(target, shared, os.path.dirname(command), search_path)
    return shared.prefix


def _describe(command: str, root: str) -> _SharedPython | None:
    """Ask a Python about itself, in the checkout, where pyenv and its like choose the project's version."""
    try:
        done = subprocess.run(
            [command, "-I", "-c", _DESCRIBE],
            cwd=root,
            env=caller.variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
        )
        return msgspec.json.decode(done.stdout.strip().rpartition(b"\n")[2], type=_SharedPython)
    except (OSError, subprocess.TimeoutExpired, msgspec.DecodeError):
        return None  # A Python that cannot start installs nothing either.


def _add_commands(target: Path, shared: _SharedPython, shims: str, search_path: str) -> None:
    """Give the thin environment the shared one's commands, such as pip and pytest, unless PATH leads to others."""
    for folder in filter(os.path.isdir, shared.scripts):
        for name in os.listdir(folder):
            source = os.path.realpath(os.path.join(folder, name))
            is_interpreter = bool(_INTERPRETER.fullmatch(name)) and source == shared.interpreter
            header = _SCRIPT_HEADER.match(start_of_file(source, 1024))
            is_own_script = header is not None and os.fsencode(f"{shared.prefix}/") in header[0]
            command = target / "bin" / name
            if not (is_interpreter or is_own_script) or os.path.lexists(command):
                continue
            if os.path.dirname(shutil.which(name, path=search_path) or "") not in (folder, shims):
                continue
            if is_interpreter:
                command.symlink_to("python")
            else:
                command.write_bytes(os.fsencode(f'#!/bin/sh\nexec "${{0%/*}}/python" {shlex.quote(source)} "$@"\n'))
                command.chmod(0o755)


def variables(thin: str, shared: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Return the changes to an environment that put the thin environment in the shared one's place."""
    changed = {
        "PATH": os.pathsep.join([os.path.join(thin, "bin"), caller.search_path(environment)]),
        "PIP_REQUIRE_VIRTUALENV": "1",  # This stops the shared one's pip, where a command names that by its path.
    }
    activated = [os.path.realpath(environment[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if name in environment]
    is_condas_base = "VIRTUAL_ENV" not in environment and environment.get("CONDA_DEFAULT_ENV") == "base"
    if os.path.realpath(shared) in activated and not is_condas_base:  # uv and Poetry install into an activated one.
        changed["VIRTUAL_ENV"] = thin
    return changed


def has_installs(thin: str) -> bool:
    """Say whether anything has been installed into a thin environment."""
    return any(path.name != "~shared.pth" for path in Path(thin).glob("lib*/*/site-packages/*"))
