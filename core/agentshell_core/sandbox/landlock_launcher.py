"""This script confines itself with Landlock, and then becomes the program that its arguments name.

    landlock_launcher.py [read=PATH | hide=PATH | write=PATH | connect=PATH]... -- PROGRAM [ARGUMENT]...

It starts before every confined command, so it imports nothing of ours. The numbers are those of <linux/landlock.h>.
"""

import contextlib
import ctypes
import os
import stat
import struct
import sys

# These system calls have the same numbers on all usual processors.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_VERSION = 1
_RULE_PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_SIGNALS_THAT_PYTHON_IGNORES = (13, 25)  # These are SIGPIPE and SIGXFSZ.

_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_REMOVE = 1 << 4 | 1 << 5
_MAKE_DEVICE = 1 << 6 | 1 << 11
_MAKE_OTHER = 1 << 7 | 1 << 8 | 1 << 9 | 1 << 10 | 1 << 12
_MOVE_BETWEEN_FOLDERS = 1 << 13
_TRUNCATE = 1 << 14
_CONNECT = 1 << 16
_WRITING = _READ_FILE | _WRITE_FILE | _REMOVE | _MAKE_OTHER | _MOVE_BETWEEN_FOLDERS | _TRUNCATE
_RIGHTS_ON_FILES = _READ_FILE | _WRITE_FILE | _TRUNCATE | _CONNECT
_SCOPE_SIGNALS = 1 << 1

# These are the versions of Landlock that brought each feature. Version 1 refuses every move between two folders.
_OLDEST_VERSION = 2
_VERSION_WITH_TRUNCATE = 3
_VERSION_WITH_SCOPES = 6
_VERSION_WITH_CONNECT = 9

_libc = ctypes.CDLL(None, use_errno=True)


def _system_call(*arguments: int | bytes | None) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _libc.syscall(*words)
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


class _Ruleset:
    """A ruleset refuses all the rights that this kernel knows of, except where they are granted."""

    def __init__(self) -> None:
        version = _system_call(_CREATE_RULESET, None, 0, _ASK_FOR_VERSION)
        if version < _OLDEST_VERSION:
            raise OSError(f"its version {version} is too old")
        self._known_rights = _WRITING | _MAKE_DEVICE
        if version < _VERSION_WITH_TRUNCATE:
            self._known_rights &= ~_TRUNCATE
        if version >= _VERSION_WITH_CONNECT:
            self._known_rights |= _CONNECT
        scopes = 0
        if version >= _VERSION_WITH_SCOPES:
            scopes = _SCOPE_SIGNALS
        attributes = struct.pack("=QQQ", self._known_rights, 0, scopes)
        self._descriptor = _system_call(_CREATE_RULESET, attributes, len(attributes), 0)

    def grant(self, rights: int, path: str) -> None:
        """Grant rights at and below a path. A symlink gets none, since the rights of its target count."""
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        mode = os.fstat(descriptor).st_mode
        rights &= self._known_rights
        if not stat.S_ISDIR(mode):
            rights &= _RIGHTS_ON_FILES
        if rights and not stat.S_ISLNK(mode):
            with contextlib.suppress(OSError):  # The kernel's own files, such as a namespace, take no rule.
                _system_call(_ADD_RULE, self._descriptor, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)

    def grant_reading(self, path: str, hidden: list[str]) -> None:
        """Grant reading of all but the hidden paths. A folder that holds one is granted entry by entry."""
        if path in hidden:
            return
        prefix = path.rstrip("/") + "/"
        hidden_below = [each for each in hidden if each.startswith(prefix)]
        if not hidden_below:
            self.grant(_READ_FILE, path)
            return
        # A folder such as /home may let us pass and not list it, so the way down is taken from the hidden paths too.
        names = {each.removeprefix(prefix).partition("/")[0] for each in hidden_below}
        with contextlib.suppress(OSError):
            names.update(os.listdir(path))
        for name in names:
            self.grant_reading(prefix + name, hidden_below)

    def enforce(self) -> None:
        """Hold this process, and all that it starts, to the rules."""
        _libc.prctl(*map(ctypes.c_ulong, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
        _system_call(_RESTRICT_SELF, self._descriptor, 0)


def _confine(rules: list[str]) -> None:
    paths: dict[str, list[str]] = {"read": [], "hide": [], "write": [], "connect": []}
    for rule in rules:
        kind, _, path = rule.partition("=")
        paths[kind].append(path)
    ruleset = _Ruleset()
    for path in paths["read"]:
        ruleset.grant_reading(path, paths["hide"])
    for path in paths["write"]:
        ruleset.grant(_WRITING, path)
    for path in paths["connect"]:
        ruleset.grant(_CONNECT, path)
    ruleset.enforce()


def _given_environment() -> dict[bytes, bytes]:
    """Return the environment that we were started with. Python may have changed the locale in its own copy."""
    with open("/proc/self/environ", "rb") as file:
        assignments = file.read().split(b"\0")
    environment = {}
    for assignment in assignments:
        name, _, value = assignment.partition(b"=")
        if name:
            environment[name] = value
    return environment


def _main() -> None:
    end_of_rules = sys.argv.index("--")
    command = sys.argv[end_of_rules + 1 :]
    try:
        environment = _given_environment()
        _confine(sys.argv[1:end_of_rules])
    except OSError as error:
        sys.stderr.write(f"Landlock cannot start: {error.strerror or error}\n")
        sys.exit(126)
    for number in _SIGNALS_THAT_PYTHON_IGNORES:
        _libc.signal(number, None)
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        sys.stderr.write(f"Could not start {command[0]}: {error.strerror}\n")
        sys.exit(127)


if __name__ == "__main__":
    _main()
