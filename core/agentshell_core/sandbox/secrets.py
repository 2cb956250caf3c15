"""The credentials and sockets that the sandbox hides unless the user allows them."""

import contextlib
import os
import stat
from collections.abc import Mapping
from pathlib import Path

_IN_HOME = """
    .ssh .gnupg .netrc .git-credentials .config/git/credentials .password-store .local/share/keyrings .vault-token
    .aws .azure .config/gcloud .oci .config/doctl .kube .terraform.d/credentials.tfrc.json .pgpass
    .docker .config/containers/auth.json .config/gh .config/glab-cli .config/op .1password
    .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .cache/huggingface/token
"""
_NAMED_BY = (
    "SSH_AUTH_SOCK",
    "KUBECONFIG",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GNUPGHOME",
)
_SOCKETS = ("/run/docker.sock", "/run/podman", "/run/containerd", "/run/dbus", "/run/systemd/private")
_FOR_NAMES = ("/run/nscd/", "/run/systemd/resolve/", "/run/systemd/userdb/", "/var/lib/sss/")  # Of hosts and users.


def credentials(env: Mapping[str, str]) -> list[str]:
    home = Path(env.get("HOME", "/nonexistent"))
    found = [str(home / name) for name in _IN_HOME.split()]
    with contextlib.suppress(OSError):
        if b"_auth" in (home / ".npmrc").read_bytes():  # Otherwise it only names a registry, which installs need.
            found.append(str(home / ".npmrc"))
    return found + [env[name] for name in _NAMED_BY if os.path.isabs(env.get(name, ""))]


def sockets(env: Mapping[str, str]) -> list[str]:
    """A read-only mount does not stop a connection, and whoever listens would act outside the sandbox."""
    found = {env.get("DOCKER_HOST", "").removeprefix("unix://")}
    with contextlib.suppress(OSError):
        lines = os.fsdecode(Path("/proc/net/unix").read_bytes()).split("\n")
        found |= {line[line.index(" /") + 1 :] for line in lines if " /" in line}
    listening = [path for path in found if _is_socket(path) and not os.path.realpath(path).startswith(_FOR_NAMES)]
    return [*_SOCKETS, *listening]


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False
