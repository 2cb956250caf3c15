"""A confinement as bubblewrap's command line, for Linux."""

import os

from .confinement import Confinement

PROGRAM = "bwrap"
INSTALL = "Install bubblewrap, for example with: sudo apt install bubblewrap"
SWITCH_ON = (
    "It needs user namespaces. On Debian, set the sysctl kernel.unprivileged_userns_clone to 1. On Ubuntu, give bwrap"
    " an AppArmor profile, or set kernel.apparmor_restrict_unprivileged_userns to 0. A container must allow them too."
)


def arguments(confinement: Confinement) -> list[str]:
    """The program follows them."""
    words = ["--die-with-parent", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"]
    if os.getuid() == 0:  # A CLI's own sandbox cannot map root without it.
        words += ["--cap-add", "CAP_SETFCAP"]
    if not confinement.has_network:
        words.append("--unshare-net")
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys"]
    emptied = []
    for path, treatment in confinement.outermost_first():
        if treatment in ("writable", "read-only"):
            words += ["--bind" if treatment == "writable" else "--ro-bind-try", path, path]
        elif os.path.isdir(path):
            words += ["--tmpfs", path]
            emptied += [path] if treatment == "hidden" else []
        elif os.path.exists(path):
            words += ["--ro-bind", os.devnull, path]  # A device cannot be opened through such a mount.
    for path, source in confinement.stand_ins.items():
        words += ["--ro-bind", source, path]
    for path in emptied:  # Last, since the places within them need their mount points.
        words += ["--remount-ro", path]
    return [*words, "--"]
