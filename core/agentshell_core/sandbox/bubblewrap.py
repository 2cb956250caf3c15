"""This module turns a confinement into bubblewrap's command line, for Linux."""

import os
import re
import shutil

from ..model import caller
from .confinement import Confinement

IF_MISSING = "Install it, for example with: sudo apt install bubblewrap"
IF_FAILING = (
    "It needs user namespaces. On Debian, set the sysctl kernel.unprivileged_userns_clone to 1. On Ubuntu, give bwrap"
    " an AppArmor profile, or set kernel.apparmor_restrict_unprivileged_userns to 0. A container must allow them too."
)
_FAILED_MOUNT = re.compile(r"(^|: )bwrap: Can't [^\n]*$")


def has_failed_to_mount(errors: str) -> bool:
    """Say whether a program's errors are only bubblewrap's own, from before it started that program.

    That happens when a socket or a file that it was to hide is removed in the moment in which it starts. A sandbox
    that is built anew no longer lists that path.
    """
    return bool(_FAILED_MOUNT.search(errors.strip()))


def program() -> str | None:
    """Return the path of bubblewrap, or None if it is not on the caller's PATH."""
    found = shutil.which("bwrap", path=caller.search_path(caller.variables()))
    if found is None:
        return None
    return os.path.abspath(found)


def arguments(confinement: Confinement) -> list[str]:
    """Return bubblewrap's arguments. The program to confine follows them."""
    words = ["--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    if os.getuid() == 0:  # A CLI's own sandbox cannot map root without this capability.
        words += ["--cap-add", "CAP_SETFCAP"]
    if not confinement.has_network:
        words.append("--unshare-net")
    words += ["--ro-bind", "/", "/"]
    words += ["--dev", "/dev"]
    words += ["--proc", "/proc"]
    words += ["--ro-bind", "/proc/sys", "/proc/sys"]

    hidden_folders = []
    for path, treatment in confinement.outermost_first():
        if treatment == "writable":
            words += ["--bind", path, path]
        elif treatment == "read-only":
            words += ["--ro-bind-try", path, path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
            if treatment == "hidden":
                hidden_folders.append(path)
        elif os.path.exists(path):
            words += ["--ro-bind", os.devnull, path]  # A device cannot be opened through such a mount.
    for path, source in confinement.stand_ins.items():
        words += ["--ro-bind", source, path]
    # These become read-only last, since the places within them need their mount points to be made first.
    for path in hidden_folders:
        words += ["--remount-ro", path]
    return [*words, "--"]
