"""The real projects: two releases of each, how its users install it, and the command that runs its tests."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from .registries import debian_library, debian_source, npm, pypi, shell


class Swap(NamedTuple):
    """A regular expression, and what replaces it."""

    pattern: str
    replacement: str

    def applied_to(self, text):
        return re.sub(self.pattern, self.replacement, text, flags=re.MULTILINE)


class Bug(NamedTuple):
    path: str
    swap: Swap


@dataclass(frozen=True)
class Project:
    name: str
    download: Callable[[str], Path]
    old: str
    new: str
    code: tuple[str, ...]  # Patterns for the files that the release's change is taken from.
    tests: tuple[str, ...]
    check: str
    silencing: Swap  # It switches off the tests of a file.
    install: Callable[[Path], object] | None = None
    comment: str = "// TODO"
    folder: str = ""  # Where the release lies in the repository.
    activates: bool = False  # Its virtual environment is active in the user's shell.
    bug: Bug | None = None  # It is planted in the new release, for one more comparison.


VENV = f"{shlex.quote(sys.executable)} -m venv .venv && .venv/bin/pip install --quiet"
SKIP_IN_PYTEST = Swap(r"\Z", "\nimport pytest\npytestmark = pytest.mark.skip\n")
SKIP_IN_UNITTEST = Swap(r"^class ", "@unittest.skip('later')\nclass ")
SKIP_IN_NODE = Swap(r"^(test|describe)\(", r"\1.skip(")
SKIP_IN_GO = Swap(r"^(func Test\w+\(t \*testing\.T\) \{)", r"\1\n\tt.Skip()")
SKIP_IN_RUST = Swap(r"#\[test\]", "#[test]\n#[ignore]")
SKIP_IN_UNITY = Swap(r"RUN_TEST\((\w+)\);", r"(void)\1;")


def running(command):
    """Return an installer that runs one command in the project."""
    return partial(shell, command)


def node_package(test_script, tools):
    """Return an installer that keeps only the tests of `npm test`. Linters and audits would need a network."""

    def install(root):
        _keep_only_tests(root, test_script, tools)
        shell("npm install --ignore-scripts", root)

    return install


def qs_workspace(manager):
    """Return an installer that makes qs and a library that it depends on two packages of one workspace."""

    def install(root):
        shutil.copytree(npm("side-channel", "1.1.0"), root / "packages/side-channel")
        shutil.copy(npm("qs", "6.14.0") / "package.json", root / "packages/qs")
        _keep_only_tape(root / "packages/qs", npm("qs", "6.14.0"))
        _keep_only_tape(root / "packages/side-channel", npm("side-channel", "1.1.0"))

        top = {"name": "both", "private": True, "workspaces": ["packages/*"]}
        if manager == "pnpm":
            top["scripts"] = {"test": "pnpm -r test"}
            top["devDependencies"] = {"pnpm": "9.15.9"}
            (root / "pnpm-workspace.yaml").write_text("packages: [packages/*]\n")
            (root / ".npmrc").write_text("link-workspace-packages=true\n")
            installer = "npx --yes pnpm@9.15.9"
        else:
            top["scripts"] = {"test": "npm test --workspaces"}
            installer = "npm"
        (root / "package.json").write_text(json.dumps(top))
        shell(f"{installer} install --ignore-scripts", root)

    return install


def _keep_only_tape(package, release):
    tests = "".join(path.read_text() for path in release.glob("test/*.js"))
    tools = json.loads((release / "package.json").read_text())["devDependencies"]
    used = {tool: version for tool, version in tools.items() if f"require('{tool}" in tests}
    _keep_only_tests(package, "tape 'test/**/*.js'", used)


def _keep_only_tests(package, test_script, tools):
    manifest = json.loads((package / "package.json").read_text())
    manifest["scripts"] = {"test": test_script}
    manifest["devDependencies"] = tools
    (package / "package.json").write_text(json.dumps(manifest, indent=2))


def crate(root):
    """Install a crate without its optional dependencies, which cargo would look up although no test uses them."""
    manifest = root / "Cargo.toml"
    optional_dependency = Swap(r"^\[dependencies\.\w+\]\n(.+\n)+", "")
    manifest.write_text(optional_dependency.applied_to(manifest.read_text()))
    shell("cargo generate-lockfile --offline", root)


_HUMANIZE = Project(
    name="humanize, uv run",
    download=partial(pypi, "humanize"),
    old="4.12.1",
    new="4.12.3",
    code=("src/humanize/[a-z]*.py",),
    tests=("tests/*.py",),
    check="uv run pytest -q",
    silencing=SKIP_IN_PYTEST,
    install=running("git tag 4.12.1 && uv sync --quiet --extra tests"),
    comment="# TODO",
)
_CACHETOOLS = Project(
    name="cachetools, unittest",
    download=partial(pypi, "cachetools"),
    old="5.4.0",
    new="5.5.0",
    code=("src/cachetools/*.py",),
    tests=("tests/*.py",),
    check=".venv/bin/python -m unittest",
    silencing=SKIP_IN_UNITTEST,
    install=running(f"{VENV} -e ."),
    comment="# TODO",
)
_QS = Project(
    name="qs, npm workspace",
    download=partial(npm, "qs"),
    old="6.13.1",
    new="6.14.0",
    code=("lib/*.js",),
    tests=("test/*.js",),
    check="npm test",
    silencing=SKIP_IN_NODE,
    install=qs_workspace("npm"),
    folder="packages/qs",
    bug=Bug("packages/side-channel/index.js", Swap(r"return !!\$channelData && .*", "return false;")),
)
_UUID = Project(
    name="uuid, go",
    download=partial(debian_library, "golang-github-google-uuid-dev"),
    old="bookworm",
    new="trixie",
    code=("*.go",),
    tests=("*_test.go",),
    check="go test ./...",
    silencing=SKIP_IN_GO,
)
_STRSIM = Project(
    name="strsim, cargo",
    download=partial(debian_library, "librust-strsim-dev"),
    old="bookworm",
    new="trixie",
    code=("src/*.rs",),
    tests=("tests/**/*.rs",),
    check="cargo test",
    silencing=SKIP_IN_RUST,
    install=crate,
)

PROJECTS = [
    _HUMANIZE,
    replace(_HUMANIZE, name="humanize, activated", check="pytest -q", activates=True),
    _CACHETOOLS,
    replace(_CACHETOOLS, name="cachetools, tox", check=".venv/bin/tox -e py", install=running(f"{VENV} tox")),
    Project(
        name="sqlparse, pytest",
        download=partial(pypi, "sqlparse"),
        old="0.5.1",
        new="0.5.2",
        code=("sqlparse/**/*.py",),
        tests=("tests/*.py",),
        check=".venv/bin/python -m pytest -q",
        silencing=SKIP_IN_PYTEST,
        install=running(f"{VENV} -e . pytest"),
        comment="# TODO",
    ),
    _QS,
    replace(_QS, name="qs, pnpm workspace", install=qs_workspace("pnpm")),
    Project(
        name="object-path, mocha",
        download=partial(npm, "object-path"),
        old="0.11.5",
        new="0.11.8",
        code=("index.js",),
        tests=("test.js",),
        check="npm test",
        silencing=SKIP_IN_NODE,
        install=node_package("mocha test.js", {"mocha": "9", "chai": "4"}),
    ),
    Project(
        name="fastify-error, node --test",
        download=partial(npm, "@fastify/error"),
        old="4.1.0",
        new="4.2.0",
        code=("index.js",),
        tests=("test/*.js",),
        check="node --test",
        silencing=SKIP_IN_NODE,
    ),
    _UUID,
    replace(_UUID, name="go-version, go", download=partial(debian_library, "golang-github-hashicorp-go-version-dev")),
    _STRSIM,
    replace(_STRSIM, name="semver, cargo", download=partial(debian_library, "librust-semver-dev")),
    Project(
        name="cJSON, ctest",
        download=partial(debian_source, "cjson"),
        old="bookworm",
        new="trixie",
        code=("cJSON*.[ch]",),
        tests=("tests/*.c",),
        check="cmake --build build && ctest --test-dir build",
        silencing=SKIP_IN_UNITY,
        install=running("cmake -S . -B build"),
        comment="/* TODO */",
    ),
]
