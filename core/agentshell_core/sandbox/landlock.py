"""This module turns a confinement into a command line for Landlock, which is part of Linux and needs no privilege.

Landlock can only grant rights on a folder with all that it holds. So it keeps writes within the writable folders and
hides what lies outside them, but it can neither protect nor hide a path within a writable folder.
"""

import os
import sys

from .confinement import Confinement, is_within

IF_MISSING = "It is part of Linux."
IF_FAILING = "It needs Linux 5.19 or newer, with Landlock among its security modules."
_LAUNCHER = os.path.join(os.path.dirname(__file__), "landlock_launcher.py")
# Ordinary programs write to these. /dev/shm holds the semaphores of Python's multiprocessing.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm")


def program() -> str | None:
    """Return the path of the Python that runs our launcher."""
    return sys.executable or None


def arguments(confinement: Confinement) -> list[str]:
    """Return the arguments that start our launcher. The program to confine follows them."""
    writable = [path for path, treatment in confinement.places.items() if treatment == "writable"]
    words = ["-I", "-S", _LAUNCHER, "read=/"]
    words += [f"write={path}" for path in (*_DEVICES, *writable)]
    words += [f"connect={path}" for path in confinement.sockets]
    for path, treatment in confinement.outermost_first():
        if any(is_within(path, folder) for folder in writable):
            continue
        if treatment == "hidden":
            words.append(f"hide={path}")
        else:
            words.append(f"read={path}")
    return [*words, "--"]
