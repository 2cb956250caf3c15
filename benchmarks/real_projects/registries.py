"""Downloads releases with each registry's ordinary client, and keeps them outside the repository."""

import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "agentshell-benchmarks"
DEBIAN_SUITES = ("bookworm", "trixie")
DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"


def shell(command, folder, env=None):
    """Run a command that must succeed, and return what it printed."""
    ended = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    if ended.returncode != 0:
        raise RuntimeError(f"`{command}` failed in {folder}:\n{ended.stdout}{ended.stderr}")
    return ended.stdout


def pypi(name, version):
    """Return the folder of a release's source distribution."""

    def download(folder):
        shell(f"uv tool run pip download --quiet --no-deps --no-binary {name} {name}=={version}", folder)
        return _unpack(folder, "*.tar.gz")

    return _cached(f"pypi-{name}-{version}", download)


def npm(name, version):
    """Return the folder of a package as it was published."""

    def download(folder):
        shell(f"npm pack --silent {name}@{version}", folder)
        return _unpack(folder, "*.tgz")

    return _cached(f"npm-{name}-{version}", download)


def debian_source(name, suite):
    """Return the folder of the upstream release that a Debian suite builds from, without Debian's patches."""

    def download(folder):
        shell(f"{_apt_get()} source --download-only {name}/{suite}", folder)
        return _unpack(folder, "*.orig.tar.?z")

    return _cached(f"debian-{name}-{suite}", download)


def debian_library(name, suite):
    """Return the folder of the Go module or Rust crate in a `golang-*-dev` or `librust-*-dev` package."""

    def download(folder):
        shell(f"{_apt_get()} download {name}/{suite} && dpkg-deb --extract *.deb unpacked", folder)
        manifests = [*folder.rglob("go.mod"), *folder.rglob("Cargo.toml")]
        return min(manifests, key=lambda path: len(path.parts)).parent

    return _cached(f"debian-{name}-{suite}", download)


def _cached(key, download):
    release = CACHE / "releases" / key.replace("/", "-")
    if not release.exists():
        release.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=release.parent) as folder:
            download(Path(folder)).rename(release)
    return release


def _unpack(folder, pattern):
    with tarfile.open(next(folder.glob(pattern))) as archive:
        archive.extractall(folder / "unpacked", filter="data")
    return next((folder / "unpacked").iterdir())


def _apt_get():
    """Return an `apt-get` command that knows both suites, from this machine's mirror but with lists of its own."""
    state = CACHE / "apt"
    options = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "no-parts",
        "Dir::State::Lists": state / "lists",
        "Dir::Cache": state / "cache",
    }
    command = "apt-get -qq " + " ".join(f"-o {name}={shlex.quote(str(path))}" for name, path in options.items())
    if (state / "updated").exists():
        return command

    shutil.rmtree(state, ignore_errors=True)
    for name in ("no-parts", "lists/partial", "cache"):
        (state / name).mkdir(parents=True)
    mirrors = shell("apt-get indextargets --format '$(REPO_URI)' 'Label: Debian'", state).split()
    if not mirrors:
        raise RuntimeError("This project comes from Debian, and apt knows no Debian mirror. Run `apt-get update`.")
    with (state / "sources.list").open("w") as sources:
        for suite in DEBIAN_SUITES:
            for kind in ("deb", "deb-src"):
                sources.write(f"{kind} [signed-by={DEBIAN_KEYS}] {mirrors[0]} {suite} main\n")
    shell(f"{command} update", state)
    (state / "updated").touch()
    return command
