"""A tiny project on which a check really runs, with the real test runners."""

import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from agentshell_core.checks.runners.collector import ReportCollector
from agentshell_core.checks.runners.report import Focus, RunnerReport

# These are read on import, before each test gets a home and a PATH of its own.
INSTALLED = Path(os.environ.get("AGENT_LAB") or Path.home() / ".cache/agent-lab") / "runners"
PYTHON_TOOLS = INSTALLED / "python/bin"
NODE_MODULES = INSTALLED / "node/node_modules"
TOOL_VARIABLES = {
    "PATH": os.pathsep.join(
        [str(PYTHON_TOOLS), str(Path(sys.executable).parent), str(NODE_MODULES / ".bin"), os.environ["PATH"]]
    ),
    "RUSTUP_HOME": os.environ.get("RUSTUP_HOME") or str(Path.home() / ".rustup"),
    "GOCACHE": str(INSTALLED / "go-cache"),
    "GOPROXY": "off",
    "CARGO_NET_OFFLINE": "true",
    "npm_config_update_notifier": "false",
}
if not PYTHON_TOOLS.exists():
    # The checks then find our own pytest. Loading the plugins of our suite would make each run three times as long.
    TOOL_VARIABLES |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "xdist.plugin"}


def require(*tools):
    """Skip the test if a tool is missing, or fail it where every tool must be there."""
    missing = [tool for tool in tools if not shutil.which(tool, path=TOOL_VARIABLES["PATH"])]
    if missing and os.environ.get("AGENT_LAB_REQUIRED") == "1":
        pytest.fail(f"Not installed: {missing}. See tests/lab/install-runners.")
    if missing:
        pytest.skip(f"Not installed: {missing}. See tests/lab/install-runners.")


@dataclass
class Checked:
    exit_code: int
    output: str
    report: RunnerReport | None

    @property
    def outcomes(self):
        assert self.report is not None, self.output
        return {name: test.outcome for name, test in self.report.tests.items()}

    @property
    def unloaded_paths(self):
        assert self.report is not None, self.output
        return {failure.path for failure in self.report.load_failures.values()}

    def focus(self, *names, files=()):
        return Focus({name: self.report.tests[name] for name in names}, frozenset(files))


class Project:
    """Its path, like that of the scratch folder, has a space in it."""

    def __init__(self, parent):
        self.parent = parent
        self.root = parent / "my prøject"
        self.root.mkdir()

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"))

    def check(self, command, focus=None, folder="", **variables):
        scratch = Path(tempfile.mkdtemp(prefix="scratch ", dir=self.parent))
        cwd = self.root / folder
        collector = ReportCollector(str(self.root), str(cwd), scratch, command, focus)
        environment = {"HOME": os.environ["HOME"], "LANG": "C.UTF-8"} | TOOL_VARIABLES | variables
        environment |= collector.variables(environment)
        stdout_path = collector.output_path("stdout")
        stderr_path = collector.output_path("stderr")
        with stdout_path.open("wb") as stdout, stderr_path.open("wb") as stderr:
            done = subprocess.run(
                ["/bin/sh", "-c", command],
                cwd=cwd,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                timeout=120,
            )
        output = stdout_path.read_text(errors="replace") + stderr_path.read_text(errors="replace")
        return Checked(done.returncode, output, collector.read())
