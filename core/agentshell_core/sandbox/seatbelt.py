"""This module turns a confinement into a Seatbelt profile, for macOS.

It has never run there. So checks rely on it only once the canary has passed, and agents once `policy verify` has.

Of two rules on the same operation the later one wins, but a rule on one operation beats any rule on a wildcard. So
all rules about reading name `file-read-data`, and all rules about writing name both `file-write*` and
`file-write-unlink`.
"""

import os

from .confinement import Confinement, Treatment

IF_MISSING = "It is part of macOS, as /usr/bin/sandbox-exec."
IF_FAILING = "Seatbelt cannot start within another sandbox."
_PROGRAM = "/usr/bin/sandbox-exec"

# Whatever is not listed is refused. That includes Unix sockets, Apple events, launchd's jobs and opening applications,
# each of which would have a process outside the sandbox act for the program.
_START = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow file-read* file-map-executable)
(allow file-read-data)
(allow sysctl-read user-preference-read iokit-get-properties ipc-posix-sem ipc-posix-shm pseudo-tty system-socket)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx") (literal "/dev/dtracehelper")
  (subpath "/dev/fd") (regex #"^/dev/ttys[0-9]+$"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.cfprefsd.agent")
  (global-name "com.apple.cfprefsd.daemon")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.logd")
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "localhost:*"))"""
# These reach other machines, look their names up and check their certificates.
_NETWORK = """(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
_KEYCHAIN = '(allow mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))'

# In a rule, {below} stands for a path with all below it, and {itself} for the path alone.
_CONNECT = "(allow network-outbound (remote unix-socket {below}))"
_WRITABLE = f"""(allow file-read-data file-write* file-write-unlink {{below}})
(deny file-write-unlink {{itself}})
(allow network-bind network-inbound (local unix-socket {{below}}))
{_CONNECT}"""
_RULES: dict[Treatment, str] = {
    "writable": _WRITABLE,
    "private": _WRITABLE,
    "read-only": "(allow file-read-data {below})\n(deny file-write* file-write-unlink {below})",
    "hidden": (
        "(deny file-read-data file-write* file-write-unlink {below})\n"
        "(deny network-outbound (remote unix-socket {below}))"
    ),
}
# Finding the current directory can mean listing the folders above it, which may be hidden.
_LISTABLE = "(allow file-read-data {itself})"


def program() -> str | None:
    """Return the path of sandbox-exec, or None if this system has none."""
    if os.access(_PROGRAM, os.X_OK):
        return _PROGRAM
    return None


def arguments(confinement: Confinement) -> list[str]:
    """Return the arguments for sandbox-exec. The program to confine follows them.

    Paths are passed as parameters, so that none is ever read as part of the profile.
    """
    rules = [_START]
    if confinement.has_network:
        rules.append(_NETWORK)
    if confinement.has_keychain:
        rules.append(_KEYCHAIN)
    parameters: list[str] = []

    def add(rule: str, path: str) -> None:
        name = f"P{len(parameters)}"
        parameters.append(f"-D{name}={path}")
        rules.append(rule.format(below=f'(subpath (param "{name}"))', itself=f'(literal (param "{name}"))'))

    for path, treatment in confinement.outermost_first():
        add(_RULES[treatment], path)
    for path in _hidden_folders_on_the_way(confinement):
        add(_LISTABLE, path)
    for path in confinement.sockets:
        add(_CONNECT, path)
    return [*parameters, "-p", "\n".join(rules), "--"]


def _hidden_folders_on_the_way(confinement: Confinement) -> list[str]:
    """List the hidden folders that lie above a writable one, as our data folder lies above a worktree."""
    found = set()
    for path, treatment in confinement.places.items():
        folder = os.path.dirname(path)
        while treatment == "writable" and folder != "/":
            if confinement.treatment_of(folder) == "hidden":
                found.add(folder)
            folder = os.path.dirname(folder)
    return sorted(found)
