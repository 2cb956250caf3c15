"""A project installed as its users have it, in which the benchmark runs the check by itself, without agentshell."""

import hashlib
import json
import os
import shutil
import subprocess

from .registries import CACHE, shell
from .versions import read_version

COMMIT = "git add -A && git -c user.name=b -c user.email=b@example.invalid commit -q --allow-empty -m project"
IGNORED = [".venv/", ".tox/", ".coverage", "__pycache__/", "*.egg-info/", "node_modules/", "/target/", "/build/"]
OUR_OWN_SETTINGS = ("VIRTUAL_ENV", "UV_FROZEN")


class Checkout:
    """A checkout is installed once and kept in the cache, as are the results of its check."""

    def __init__(self, project):
        self.project = project
        self.old = read_version(project, project.old)
        self.new = read_version(project, project.new)
        self._home = CACHE / "projects" / "-".join(project.name.replace(",", "").split())
        self.root = self._home / "project"
        self._results = self._home / "results"
        if not self._results.exists():
            self._install()
        if project.bug:
            text = shell(f"git show installed:{project.bug.path}", self.root)
            self.old.code[project.bug.path] = text
            self.new.code[project.bug.path] = text

    def _install(self):
        shutil.rmtree(self._home, ignore_errors=True)
        shutil.copytree(self.project.download(self.project.old), self.root / self.project.folder)
        with (self.root / ".gitignore").open("a") as ignored:
            ignored.write("\n" + "\n".join(IGNORED) + "\n")
        shell(f"git init -q && {COMMIT}", self.root)
        if self.project.install:
            self.project.install(self.root)
        shell(f"{COMMIT} && git branch installed", self.root)
        self._results.mkdir()

    def environment(self):
        """Return the variables of the user's shell."""
        variables = {name: value for name, value in os.environ.items() if name not in OUR_OWN_SETTINGS}
        if self.project.activates:
            variables["VIRTUAL_ENV"] = f"{self.root}/.venv"
            variables["PATH"] = f"{self.root}/.venv/bin:{variables['PATH']}"
        return variables

    def passes(self, version):
        """Return whether the check passes on a version."""
        key = json.dumps([self.project.check, version.files()])
        result = self._results / hashlib.sha256(key.encode()).hexdigest()
        if not result.exists():
            self._write(version)
            result.write_text(json.dumps(self.run_check()))
        return json.loads(result.read_text())

    def run_check(self):
        """Run the check on the files as they are, and return whether it passed."""
        check = self.project.check
        return (
            subprocess.run(check, shell=True, cwd=self.root, env=self.environment(), capture_output=True).returncode
            == 0
        )

    def start_from(self, version):
        """Commit a version and build it, as a user who has just run the tests. Return whether they passed."""
        self._write(version)
        shell(f"git worktree prune && git reset -q --soft installed && {COMMIT}", self.root)
        return self.run_check()

    def _write(self, version):
        files = version.files()
        for name in {*self.old.files(), *self.new.files()}:
            path = self.root / name
            if name not in files:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_text() != files[name]:
                path.write_text(files[name])
                # Python takes a file of the same size, written in the same second, to be unchanged.
                shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
