"""A folder that keeps names but ignores their letter case and Unicode form, as a Mac's disk does.

Tests take the fixture `caseless_folder`. Where the disk is not like that already, this file is run as a program that
serves such a folder through Linux's FUSE. That needs root and /dev/fuse, and the test is skipped without them.
The layouts of the messages are those of <linux/fuse.h>, version 7.26.
"""

import ctypes
import errno
import itertools
import os
import stat
import subprocess
import sys
import threading
import unicodedata
from contextlib import contextmanager
from struct import pack, unpack_from

import pytest

READY = "ready"
DETACH = 2  # The flag of umount2 that does not wait for open files.
LARGEST_WRITE = 2**17
REQUEST_HEADER_SIZE = 40
REPLY_HEADER_SIZE = 16
ROOT_NODE = 1
NAMES_PER_REPLY = 12  # So many of the longest names fit into one page.

OPERATIONS = {
    1: "lookup",
    3: "get_attributes",
    4: "set_attributes",
    5: "read_link",
    6: "make_symbolic_link",
    9: "make_folder",
    10: "remove_file",
    11: "remove_folder",
    12: "rename",
    13: "make_hard_link",
    14: "open",
    15: "read",
    16: "write",
    17: "describe_disk",
    18: "close",
    26: "start",
    27: "open_folder",
    28: "read_folder",
    29: "close_folder",
    35: "create",
}
OPERATIONS_WITHOUT_REPLY = {2, 36, 42}  # Forget, interrupt, and forget several.


@pytest.fixture
def caseless_folder(tmp_path):
    """Give an empty folder that ignores case. Every process sees it until the test ends."""
    folder = tmp_path / "Caseless"
    folder.mkdir()
    if (tmp_path / "cASELESS").exists():
        yield folder
        return
    storage = tmp_path / "caseless-storage"
    storage.mkdir()
    with mounted(storage, folder):
        yield folder


@contextmanager
def mounted(storage, folder):
    """Show the files of `storage` in `folder`. The server unmounts it when its input ends, so also after a kill."""
    command = [sys.executable, __file__, str(storage), str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # With no environment and in another directory, no test takes it for a process that an agent has left.
    with subprocess.Popen(command, **pipes, text=True, env={}, cwd="/", start_new_session=True) as server:
        answer = server.stdout.readline().strip()
        if answer != READY:
            pytest.skip(f"A folder that ignores case cannot be mounted here: {answer}")
        try:
            yield
        finally:
            # A fork of this process may hold the pipe open, so closing it is not enough.
            server.stdin.write("\n")


def folded(name):
    return unicodedata.normalize("NFD", name).casefold()


def names_in(body, offset=0):
    return [os.fsdecode(name) for name in body[offset:].split(b"\0")]


def packed_attributes(status):
    times = [divmod(time, 10**9) for time in (status.st_atime_ns, status.st_mtime_ns, status.st_ctime_ns)]
    seconds, nanoseconds = zip(*times, strict=True)
    sizes = pack("3Q", status.st_ino, status.st_size, status.st_blocks)
    ownership = pack("4I", status.st_mode, status.st_nlink, status.st_uid, status.st_gid)
    return sizes + pack("3Q3I", *seconds, *nanoseconds) + ownership + pack("3I", 0, 4096, 0)


class CaselessDisk:
    """Answers the kernel's requests from the files in `storage`.

    The kernel names a file by a number, its node. Each operation gets that node and the request's body, and returns
    the reply's body. The kernel is told to cache nothing, since two spellings of one file are two nodes.
    """

    def __init__(self, storage):
        self.storage = storage
        self.path_of_node = {ROOT_NODE: ""}
        self.node_of_path = {"": ROOT_NODE}
        self.node_of_open_file = {}
        self.listings = {}
        self.numbers = itertools.count(ROOT_NODE + 1)

    def stored_path(self, path):
        """Return where a path is in the storage, in the spelling that each existing part has there."""
        found = self.storage
        for part in filter(None, path.split("/")):
            if not os.path.lexists(f"{found}/{part}"):
                spellings = (name for name in os.listdir(found) if folded(name) == folded(part))
                part = next(spellings, part)
            found = f"{found}/{part}"
        return found

    def path(self, node):
        if node not in self.path_of_node:
            raise OSError(errno.ENOENT, "The file has been removed.")
        return self.path_of_node[node]

    def child(self, node, name):
        return f"{self.path(node)}/{name}"

    def stored_file(self, node):
        """Return a descriptor if the file is open, since it may have lost its name, and else its stored path."""
        for descriptor, owner in self.node_of_open_file.items():
            if owner == node:
                return descriptor
        return self.stored_path(self.path(node))

    def entry(self, path):
        attributes = packed_attributes(os.lstat(self.stored_path(path)))
        if path not in self.node_of_path:
            self.remember(next(self.numbers), path)
        return pack("4Q2I", self.node_of_path[path], 0, 0, 0, 0, 0) + attributes

    def remember(self, node, path):
        self.node_of_path[path] = node
        self.path_of_node[node] = path

    def forget(self, path):
        node = self.node_of_path.pop(path, None)
        self.path_of_node.pop(node, None)
        return node

    def start(self, node, body):
        big_writes = 1 << 5
        return pack("4I2H2I", 7, 26, 0, big_writes, 0, 0, LARGEST_WRITE, 1) + bytes(36)

    def describe_disk(self, node, body):
        plenty = [10**7] * 5
        return pack("5Q3I", *plenty, 4096, 255, 4096) + bytes(28)

    def lookup(self, node, body):
        return self.entry(self.child(node, names_in(body)[0]))

    def get_attributes(self, node, body):
        file = self.stored_file(node)
        is_open = isinstance(file, int)
        return bytes(16) + packed_attributes(os.stat(file, follow_symlinks=is_open))

    def set_attributes(self, node, body):
        wanted, size, accessed, modified, accessed_ns, modified_ns, mode = unpack_from("I12xQ8x2Q8x2I4xI", body)
        sets_mode = wanted & 1
        sets_size = wanted & 8
        sets_time = wanted & 32
        file = self.stored_file(node)
        if sets_mode:
            os.chmod(file, stat.S_IMODE(mode))
        if sets_size:
            os.truncate(self.stored_path(self.path(node)), size)
        if sets_time:
            times = (accessed * 10**9 + accessed_ns, modified * 10**9 + modified_ns)
            os.utime(file, ns=times, follow_symlinks=isinstance(file, int))
        return self.get_attributes(node, body)

    def read_link(self, node, body):
        return os.fsencode(os.readlink(self.stored_path(self.path(node))))

    def make_symbolic_link(self, node, body):
        name, target = names_in(body)[:2]
        path = self.child(node, name)
        os.symlink(target, self.stored_path(path))
        return self.entry(path)

    def make_hard_link(self, node, body):
        (source,) = unpack_from("Q", body)
        path = self.child(node, names_in(body, 8)[0])
        os.link(self.stored_path(self.path(source)), self.stored_path(path), follow_symlinks=False)
        return self.entry(path)

    def make_folder(self, node, body):
        (mode,) = unpack_from("I", body)
        path = self.child(node, names_in(body, 8)[0])
        os.mkdir(self.stored_path(path), stat.S_IMODE(mode))
        return self.entry(path)

    def remove_file(self, node, body):
        path = self.child(node, names_in(body)[0])
        os.unlink(self.stored_path(path))
        self.forget(path)

    def remove_folder(self, node, body):
        path = self.child(node, names_in(body)[0])
        os.rmdir(self.stored_path(path))
        self.forget(path)

    def rename(self, node, body):
        (new_parent,) = unpack_from("Q", body)
        old_name, new_name = names_in(body, 8)[:2]
        old_path = self.child(node, old_name)
        new_path = self.child(new_parent, new_name)
        source = self.stored_path(old_path)
        target = self.stored_path(new_path)
        if source == target:
            # Only the spelling changes. A file that replaces another one gets that one's spelling.
            target = f"{os.path.dirname(target)}/{new_name}"
        os.rename(source, target)
        self.forget(new_path)
        for path in list(self.node_of_path):
            if path == old_path or path.startswith(f"{old_path}/"):
                self.remember(self.forget(path), new_path + path.removeprefix(old_path))

    def open(self, node, body):
        (flags,) = unpack_from("I", body)
        descriptor = os.open(self.stored_path(self.path(node)), flags & os.O_ACCMODE)
        self.node_of_open_file[descriptor] = node
        return pack("2Q", descriptor, 0)

    def create(self, node, body):
        _, mode = unpack_from("2I", body)
        path = self.child(node, names_in(body, 16)[0])
        descriptor = os.open(self.stored_path(path), os.O_RDWR | os.O_CREAT, stat.S_IMODE(mode))
        entry = self.entry(path)
        self.node_of_open_file[descriptor] = self.node_of_path[path]
        return entry + pack("2Q", descriptor, 0)

    def read(self, node, body):
        descriptor, offset, size = unpack_from("2QI", body)
        return os.pread(descriptor, size, offset)

    def write(self, node, body):
        descriptor, offset = unpack_from("2Q", body)
        return pack("2I", os.pwrite(descriptor, body[40:], offset), 0)

    def close(self, node, body):
        (descriptor,) = unpack_from("Q", body)
        del self.node_of_open_file[descriptor]
        os.close(descriptor)

    def open_folder(self, node, body):
        handle = next(self.numbers)
        self.listings[handle] = os.listdir(self.stored_path(self.path(node)))
        return pack("2Q", handle, 0)

    def read_folder(self, node, body):
        handle, offset = unpack_from("2Q", body)
        names = self.listings[handle][offset : offset + NAMES_PER_REPLY]
        reply = b""
        for next_offset, name in enumerate(map(os.fsencode, names), start=offset + 1):
            padding = bytes(-len(name) % 8)
            reply += pack("2Q2I", 1, next_offset, len(name), 0) + name + padding
        return reply

    def close_folder(self, node, body):
        (handle,) = unpack_from("Q", body)
        del self.listings[handle]


def answer(disk, request):
    """Return the whole reply to one request of the kernel, or None if it wants none."""
    _, operation, number, node = unpack_from("2I2Q", request)
    if operation in OPERATIONS_WITHOUT_REPLY:
        return None
    error_code = 0
    body = b""
    try:
        if operation not in OPERATIONS:
            raise OSError(errno.ENOSYS, "The kernel does without this operation.")
        body = getattr(disk, OPERATIONS[operation])(node, request[REQUEST_HEADER_SIZE:]) or b""
    except OSError as error:
        error_code = -error.errno
    return pack("IiQ", REPLY_HEADER_SIZE + len(body), error_code, number) + body


def serve(device, disk):
    """Answer requests until the folder is unmounted. Closing the device then fails all that still wait."""
    try:
        while True:
            reply = answer(disk, os.read(device, 2 * LARGEST_WRITE))
            try:
                if reply is not None:
                    os.write(device, reply)
            except FileNotFoundError:
                continue  # The program that asked has been killed.
    except OSError as error:
        if error.errno != errno.ENODEV:
            raise
    finally:
        os.close(device)


def main(storage, folder):
    libc = ctypes.CDLL(None, use_errno=True)
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id={os.getuid()},group_id={os.getgid()},allow_other"
        if libc.mount(b"caseless", os.fsencode(folder), b"fuse", 0, options.encode()):
            raise OSError(os.strerror(ctypes.get_errno()))
    except OSError as error:
        print(error)
        return
    os.umask(0)  # The kernel has applied the umask of the program that asks.
    threading.Thread(target=serve, args=(device, CaselessDisk(storage)), daemon=True).start()
    print(READY, flush=True)
    sys.stdin.readline()
    libc.umount2(os.fsencode(folder), DETACH)


if __name__ == "__main__":
    main(*sys.argv[1:])
