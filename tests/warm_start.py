"""Run `agentshell` in a fork of a process that has imported it already.

Importing is most of a short command's time. A fork is still a process of its own, with its own pipes, environment,
directory and exit code. But it cannot show a mistake in the order of imports, so `--cold` starts
a new Python for every command.

The tests call `run`. Run as a script, this file is the server that forks.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time

# Python reads the variables that begin like this when it starts, so a fork cannot be given other values.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "LD_")
_SERVER_ENVIRONMENT = {"LANG": "C.UTF-8"}
_PRELOADED_PACKAGES = ("agentshell_core", "agentshell_tui.cli")
_PRELOADED_MODULES = ("anyio._backends._asyncio", "importlib.metadata", "tree_sitter", "tree_sitter_bash", "wcwidth")
# On import, this module draws the number by which an agentshell knows its own processes. Each fork draws again.
_RELOADED_MODULE = "agentshell_core.execution.marks"


def can_run(stdin, env):
    """Say whether a fork would behave as a new process does with this input and environment."""
    read_at_start = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    fits_in_a_pipe = len(stdin) <= select.PIPE_BUF
    return fits_in_a_pipe and read_at_start == _SERVER_ENVIRONMENT


def run(arguments, stdin, cwd, env, timeout):
    """Run the command to its end, and return what `subprocess.run` would with `capture_output`."""
    stdin_reader, stdin_writer = os.pipe()
    stdout_reader, stdout_writer = os.pipe()
    stderr_reader, stderr_writer = os.pipe()
    os.write(stdin_writer, stdin)
    os.close(stdin_writer)

    channel, servers_channel = socket.socketpair()
    handed_over = [servers_channel.detach(), stdin_reader, stdout_writer, stderr_writer]
    socket.send_fds(_server(), [b"."], handed_over)
    for descriptor in handed_over:
        os.close(descriptor)

    request = {"arguments": arguments, "cwd": os.path.abspath(cwd or "."), "env": dict(env)}
    outputs = {stdout_reader: bytearray(), stderr_reader: bytearray(), channel.fileno(): bytearray()}
    try:
        channel.sendall(json.dumps(request).encode() + b"\n")
        has_ended = _read_to_the_end(outputs, timeout)
        stdout, stderr, report = map(bytes, outputs.values())
    finally:
        os.close(stdout_reader)
        os.close(stderr_reader)
        channel.close()  # If the command is still running, this ends it.
    if not has_ended:
        raise subprocess.TimeoutExpired(arguments, timeout, stdout, stderr)
    assert report, f"The server could not run the command. Try --full, which does without it. {stderr.decode()}"
    return subprocess.CompletedProcess(arguments, int(report), stdout, stderr)


def _read_to_the_end(outputs, timeout):
    """Fill each descriptor's buffer, and say whether all of them ended in time."""
    deadline = time.monotonic() + timeout
    still_open = set(outputs)
    while still_open:
        seconds_left = max(0, deadline - time.monotonic())
        readable, _, _ = select.select(still_open, [], [], seconds_left)
        if not readable:
            return False
        for descriptor in readable:
            data = os.read(descriptor, 1 << 16)
            outputs[descriptor] += data
            if not data:
                still_open.remove(descriptor)
    return True


@functools.cache
def _server():
    """Start the server, and return the socket that takes its requests. It ends when that socket closes."""
    requests, servers_end = socket.socketpair()
    # The last word tells `helpers.processes` that the forks are agentshell, and not agents.
    command = [sys.executable, "-P", __file__, str(servers_end.fileno()), "agentshell_tui"]
    with servers_end:
        # It gets pipes, so that `sys.stdin` and the others are of the kind that each fork needs.
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env=_SERVER_ENVIRONMENT,
            pass_fds=[servers_end.fileno()],
        )
    assert requests.recv(1), f"The server could not import agentshell:\n{server.communicate()[1].decode()}"

    @atexit.register
    def stop():
        server.kill()
        server.communicate()

    return requests


def import_agentshell():
    """Import all that a headless command may need, so that no fork has to."""
    for name in _PRELOADED_MODULES:
        importlib.import_module(name)
    for package_name in _PRELOADED_PACKAGES:
        package = importlib.import_module(package_name)
        for module in pkgutil.walk_packages(package.__path__, f"{package_name}."):
            is_a_program = module.name.endswith(("__main__", ".program", ".mcp_server", ".scripted_model"))
            if not is_a_program and ".shims" not in module.name:
                importlib.import_module(module.name)


# The rest runs in the server and its forks.

_exit_codes = []  # In a fork, this gets the code with which the command asks to exit.


def _reap_ended_forks(_signal_number, _frame):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG) != (0, 0):
            pass


def _fork_for_each_request(requests):
    """Serve until the tests end. This returns only in a fork, with the descriptors of its request."""
    signal.signal(signal.SIGCHLD, _reap_ended_forks)
    requests.sendall(b".")
    while True:
        _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
        if not descriptors:
            os._exit(0)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            requests.close()
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)


def _report_exit_code(pid, channel):
    """Wait for the command and send its exit code. Kill it if the test stops waiting first."""

    def kill_when_abandoned():
        channel.recv(1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_abandoned, daemon=True).start()
    _, status = os.waitpid(pid, 0)
    channel.sendall(b"%d" % os.waitstatus_to_exitcode(status))


def _become_the_command(request):
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    importlib.reload(sys.modules[_RELOADED_MODULE])
    sys.argv[1:] = request["arguments"]
    try:
        runpy.run_module("agentshell_tui", run_name="__main__", alter_sys=True)
    except SystemExit as exit_request:
        _exit_codes.append(exit_request.code)
        raise


def _exit_without_freeing_memory():
    """Run as the last exit handler. To free the server's objects, a fork would first have to copy them all."""
    if _exit_codes and isinstance(_exit_codes[0], int):
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(_exit_codes[0])


def _serve():
    atexit.register(_exit_without_freeing_memory)  # Handlers run in reverse order.
    import_agentshell()
    assert threading.active_count() == 1, "An import has started a thread, which a fork would not have."
    gc.freeze()  # Or each fork would copy the memory of all these objects when it collects garbage.
    channel_descriptor, *pipes = _fork_for_each_request(socket.socket(fileno=int(sys.argv[1])))
    for standard_descriptor, pipe in enumerate(pipes):
        os.dup2(pipe, standard_descriptor)
        os.close(pipe)
    channel = socket.socket(fileno=channel_descriptor)
    with channel.makefile() as lines:
        request = json.loads(lines.readline())

    pid = os.fork()
    if pid == 0:
        channel.close()
        _become_the_command(request)
    else:
        try:
            _report_exit_code(pid, channel)
        finally:
            os._exit(0)


if __name__ == "__main__":
    _serve()
