"""Another machine: a real sshd on loopback, whose logins get a home and an environment of their own."""

import contextlib
import getpass
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from ..helpers import block_until, stop_host

_SYSTEM_PATH = "/usr/sbin:/usr/bin:/bin"


class Sshd:
    """`ssh box` in the folder `programs` reaches it. A login runs with `env` alone, in `cwd`."""

    def __init__(self, folder, programs, env, cwd):
        sshd, ssh, keygen = (shutil.which(name, path=_SYSTEM_PATH) for name in ("sshd", "ssh", "ssh-keygen"))
        if not (sshd and ssh and keygen):
            assert not os.environ.get("AGENT_LAB_REQUIRED"), "openssh-server is not installed"
            pytest.skip("needs openssh-server")
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        folder.mkdir(exist_ok=True)
        self.data = Path(env["AGENTSHELL_DATA"])
        for key in ("host_key", "user_key"):
            subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        variables = shlex.join(f"{name}={value}" for name, value in env.items())
        login = f'cd {shlex.quote(str(cwd))} && exec /usr/bin/env -i {variables} /bin/sh -c "$SSH_ORIGINAL_COMMAND"'
        (folder / "login").write_text(login)
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nAuthorizedKeysFile {folder}/user_key.pub\n"
            f"PidFile none\nStrictModes no\nPermitUserRC no\nPasswordAuthentication no\nSetEnv HOME={folder}\n"
            f"KexAlgorithms curve25519-sha256\nForceCommand exec /bin/sh {folder}/login\n"
        )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host_key.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"Host box\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user_key\n"
            f"UserKnownHostsFile {folder}/known_hosts\nBatchMode yes\n"
        )
        (programs / "ssh").write_text(f'#!/bin/sh\nexec {ssh} -F {folder}/ssh_config "$@"\n')  # It ignores $HOME.
        (programs / "ssh").chmod(0o755)
        self._port, self._command = port, [sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "log"]
        self.start()

    def start(self):
        self._server = subprocess.Popen(self._command, cwd="/", env={})
        block_until(self._is_listening, what="sshd to listen")

    def _is_listening(self):
        assert self._server.poll() is None, f"sshd did not start: {self._command[-1].read_text()}"
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
            return True
        return False

    def cut(self):
        """End every connection without a word, and take no new one until `start`."""
        if self._server.poll() is None:
            for process in (server := psutil.Process(self._server.pid), *server.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    if process.name().startswith("sshd"):
                        process.kill()
        self._server.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()
        stop_host(self.data)
