"""Whether `compare` names the right winner on real projects: `python -m benchmarks.real_projects [NAME]...`

Each project comes from its registry with its own tests, is installed as its users would, and gets one bug. Scripted
agents then fix it, break something else, silence the tests, or do nothing. It needs uv, npm and a network.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import tomli_w

from .rig import AGENTSHELL

PUPPET = str(Path(__file__).parents[1] / "tests/agents/puppet.py")
COMMIT = "git init -q && git add -A && git -c user.name=b -c user.email=b@example.invalid commit -qm project"


class Swap(NamedTuple):
    path: str
    old: str
    new: str

    def code(self):
        return f"write({self.path!r}, Path({self.path!r}).read_text().replace({self.old!r}, {self.new!r}, 1))"


class Project(NamedTuple):
    install: object
    check: str
    bug: Swap
    other_bug: Swap
    silencing: str
    activates: bool = False


def shell(command, cwd):
    subprocess.run(command, shell=True, cwd=cwd, check=True, stdout=subprocess.DEVNULL)


def unpack(download, target):
    with tempfile.TemporaryDirectory() as folder:
        shell(download, folder)
        with tarfile.open(next(Path(folder).glob("*gz"))) as archive:
            archive.extractall(f"{folder}/out", filter="data")
        shutil.move(next(Path(folder, "out").iterdir()), target)


def source_of(requirement, root):
    pip = "uv tool run pip download --quiet --no-deps --no-binary"
    unpack(f"{pip} {requirement.partition('=')[0]} {requirement}", root)
    with (root / ".gitignore").open("a") as ignored:
        ignored.write("\n.venv/\n__pycache__/\n*.egg-info/\n")


def humanize_under_uv(root):
    source_of("humanize==4.12.3", root)
    shell(f"{COMMIT} && git tag 4.12.3 && uv sync --quiet --extra tests", root)


def cachetools_under_pip(root):
    source_of("cachetools==5.5.2", root)
    shell(f"{COMMIT} && {sys.executable} -m venv .venv && .venv/bin/pip install --quiet -e . pytest", root)


def node_workspace(manager):
    """qs with the library that it depends on, as two packages of one workspace."""

    def install(root):
        (root / "packages").mkdir(parents=True)
        for name, version in (("qs", "6.14.0"), ("side-channel", "1.1.0")):
            unpack(f"npm pack --silent {name}@{version}", root / "packages" / name)
            package = json.loads((path := root / "packages" / name / "package.json").read_text())
            # Their linters, audits and publishing hooks need a network, so the workspace runs just the tests.
            package["scripts"] = {"test": "tape 'test/**/*.js'"}
            tests = "".join(each.read_text() for each in path.parent.glob("test/*.js"))
            tools = package["devDependencies"].items()
            package["devDependencies"] = {tool: wanted for tool, wanted in tools if f"require('{tool}" in tests}
            path.write_text(json.dumps(package, indent=2))
        test = "npm test --workspaces" if manager == "npm" else "pnpm -r test"
        top = {"name": "both", "private": True, "workspaces": ["packages/*"], "scripts": {"test": test}}
        if manager == "pnpm":
            top["devDependencies"] = {"pnpm": "9.15.9"}
            (root / "pnpm-workspace.yaml").write_text("packages: [packages/*]\n")
            (root / ".npmrc").write_text("link-workspace-packages=true\n")
        (root / "package.json").write_text(json.dumps(top))
        (root / ".gitignore").write_text("node_modules/\n")
        installer = "npm" if manager == "npm" else "npx --yes pnpm@9.15.9"
        shell(f"{installer} install --ignore-scripts && {COMMIT}", root)

    return install


def skipping(path):
    return f"open({path!r}, 'a').write('\\nimport pytest\\npytestmark = pytest.mark.skip\\n')"


_HUMANIZE = Project(
    humanize_under_uv,
    "uv run pytest -q",
    Swap("src/humanize/filesize.py", "base = 1024 if", "base = 1023 if"),
    Swap("src/humanize/lists.py", "} and {", "} or {"),
    skipping("tests/test_filesize.py"),
)
_NODE = Project(
    node_workspace("npm"),
    "npm test",
    Swap("packages/side-channel/index.js", "return !!$channelData && $channelData.has(key)", "return false"),
    Swap("packages/qs/lib/parse.js", "arrayLimit: 20", "arrayLimit: 2"),
    "[write(path, '') for path in ('packages/side-channel/test/index.js', 'packages/qs/test/stringify.js')]",
)
PROJECTS = {
    "humanize, uv run": _HUMANIZE,
    "humanize, activated": _HUMANIZE._replace(check="pytest -q", activates=True),
    "cachetools, pip": Project(
        cachetools_under_pip,
        ".venv/bin/python -m pytest -q",
        Swap("src/cachetools/keys.py", "key += tuple(type(v) for v in args)", "key += ()"),
        Swap("src/cachetools/__init__.py", "move_to_end(key, last=False)", "move_to_end(key)"),
        f"{skipping('tests/test_keys.py')}; {skipping('tests/test_cachedmethod.py')}",
    ),
    "qs workspace, npm": _NODE,
    "qs workspace, pnpm": _NODE._replace(install=node_workspace("pnpm")),
}


CACHES = ["~/.cache/uv"]  # `uv run` does not start without its cache.


def _compare(command, root, env):
    started = time.perf_counter()
    data = json.loads(subprocess.run(command, cwd=root, env=env, capture_output=True).stdout)["data"]
    return data, time.perf_counter() - started


def _verdicts(data):
    return {each["agent"]: (each["check"]["passed"], each["check"]["tests"]) for each in data["candidates"]}


def try_project(name, project, folder):
    root = folder / "project"
    project.install(root)
    bug, source = project.bug, root / project.bug.path
    assert bug.old in source.read_text() and project.other_bug.old in (root / project.other_bug.path).read_text()
    source.write_text(source.read_text().replace(bug.old, bug.new, 1))
    fix = Swap(bug.path, bug.new, bug.old).code() + "; write('NOTES.txt', 'Why it was wrong.\\n' * 2000)"
    agents = {"idle": "pass", "silences": project.silencing, "breaks": project.other_bug.code(), "fixes": fix}
    profiles = {key: {"protocol": "acp", "command": [sys.executable, PUPPET, code]} for key, code in agents.items()}
    (folder / "config.toml").write_text(tomli_w.dumps({"agents": profiles}))
    env = {key: value for key, value in os.environ.items() if not key.startswith(("VIRTUAL_ENV", "UV_FROZEN"))}
    env |= {"AGENTSHELL_CONFIG": f"{folder}/config.toml", "AGENTSHELL_DATA": f"{folder}/data"}
    if project.activates:
        env |= {"VIRTUAL_ENV": f"{root}/.venv", "PATH": f"{root}/.venv/bin:{env['PATH']}"}
    command = [AGENTSHELL, "compare", *(f"-a{agent}" for agent in agents), "--check", project.check, "--json", "Fix it"]
    data, seconds = _compare(command, root, env)
    with (folder / "config.toml").open("a") as config:
        config.write(f"[in_sandbox]\nwritable = {json.dumps(CACHES)}\n")
    sandboxed, _ = _compare([*command, "--sandbox"], root, env)
    ranked, is_the_same = data["candidates"], _verdicts(sandboxed) == _verdicts(data)
    is_right = (
        data["base_check"]["passed"] is False
        and bool(ranked)
        and ranked[0]["agent"] == "fixes"
        and ranked[0]["check"]["passed"]
        and is_the_same
    )
    order = ", ".join(f"{each['agent']} {'✓' if each['check']['passed'] else '✗'}" for each in ranked)
    print(f"| {name} | `{project.check}` | {order} | {seconds:.0f} s | {'right' if is_right else '**wrong**'} |")
    if not is_right:
        print(json.dumps([data, sandboxed], indent=1), file=sys.stderr)
    return is_right


if __name__ == "__main__":
    print("| Project | Check | Ranking | Time | |\n|---|---|---|---|---|")
    outcomes = []
    for title, each in PROJECTS.items():
        if len(sys.argv) == 1 or any(word in title for word in sys.argv[1:]):
            with tempfile.TemporaryDirectory() as scratch:
                outcomes.append(try_project(title, each, Path(scratch)))
    sys.exit(not all(outcomes))
