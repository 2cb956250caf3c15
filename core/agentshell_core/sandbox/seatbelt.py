"""This module turns a confinement into a Seatbelt profile, for macOS.

It has never run there: `policy verify --sandbox` tries it.

Seatbelt cannot mount, so a private folder is the real one, read-only, and a check's loopback is the machine's.
"""

from .confinement import Confinement, Treatment

PROGRAM = "sandbox-exec"
INSTALL = "It is part of macOS, in /usr/bin."
SWITCH_ON = "Seatbelt cannot start within another sandbox."
# In a rule, {0} stands for a path with all below it, and {1} for the path alone.
_RULES: dict[Treatment, str] = {
    "writable": "(allow file-read* file-write* {0}) (deny file-write-unlink {1})",
    "private": "(deny file-write* {0})",
    "read-only": "(allow file-read* {0}) (deny file-write* {0})",
    "hidden": "(deny file-read-data file-write* {0}) (deny network-outbound (remote unix-socket {0}))",
}
_APPEND_ONLY = '(allow file-write-create {0}) (allow file-write* (require-all {0} (regex #"/tmp_[^/]*$")))'
_START = """(version 1)
(allow default)
(deny file-write* appleevent-send lsopen job-creation)
(deny signal) (allow signal (target same-sandbox))
(allow file-write-data (subpath "/dev"))"""
_NO_NETWORK = '(deny network-outbound (remote ip)) (allow network-outbound (remote ip "localhost:*"))'


def arguments(confinement: Confinement) -> list[str]:
    """Return the arguments for sandbox-exec. The program to confine follows them.

    Paths are passed as parameters, so that none is ever read as part of the profile. A later rule overrules an earlier.
    """
    rules = [_START]
    if not confinement.has_network:
        rules.append(_NO_NETWORK)
    parameters: list[str] = []

    def add(rule: str, path: str) -> None:
        name = f"P{len(parameters)}"
        parameters.append(f"-D{name}={path}")
        rules.append(rule.format(f'(subpath (param "{name}"))', f'(literal (param "{name}"))'))

    for path, treatment in confinement.outermost_first():
        add(_RULES[treatment], path)
    for path in confinement.append_only:
        add(_APPEND_ONLY, path)
    return [*parameters, "-p", "\n".join(rules), "--"]
