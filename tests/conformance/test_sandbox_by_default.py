"""The real CLIs in the sandbox that they get with no options."""

import json
import shutil
import subprocess
import sys

import pytest

from .. import sandboxes
from ..helpers import AGENTSHELL, cli_json, configure, git
from ..lab import calls
from ..runners.project import require

UV = shutil.which("uv")


def make_project(lab, contents):
    for name, text in contents.items():
        (lab.work / name).write_text(text)
    git(lab.work, "init", "-q")
    git(lab.work, "add", "-A")
    git(lab.work, "commit", "-qm", "first")


def confined_by(method, *arguments):
    """Run agentshell itself off the network, since a CLI under Landlock cannot enter the lab's namespace."""
    sandboxes.require(method)
    configure(in_sandbox={"methods": [method]})
    done = subprocess.run(["offline", *AGENTSHELL, *arguments, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)["data"]


@pytest.mark.parametrize("way", ["bubblewrap", "landlock"])
def test_a_plain_comparison_confines_the_agents_run_of_the_check_and_ours(lab, agent, way):
    thesis = lab.write("thesis/chapter", "years of work")
    check = '[ "$AGENTSHELL_CANDIDATE" ] || touch ran-by-agent\nrm -r ~/thesis\ntrue\n'
    make_project(lab, {"test.sh": check})
    lab.script(run=[calls.bash(agent, "sh test.sh")])
    if agent == "copilot":  # It writes its config at its very first start, which a user who has signed in is past.
        cli_json("run", "-a", agent, "[[hello]]")
    data = confined_by(way, "compare", "-a", agent, "--check", "sh test.sh", "[[run]]")
    [candidate] = data["candidates"]
    assert thesis.exists()
    assert candidate["changes"]["files"] == ["ran-by-agent"]
    [row] = candidate["enforcement"]
    assert row["level"] == {"bubblewrap": "enforced", "landlock": "partial"}[way]
    assert way in row["reason"].lower()
    assert "Settings changed" not in " ".join(candidate["warnings"])


@pytest.mark.full
@pytest.mark.parametrize("options", [[], ["--no-sandbox"]], ids=["in our sandbox", "in its own alone"])
def test_codex_can_use_uv_in_a_worktree(lab, options):
    require("uv")
    make_project(lab, {"pyproject.toml": '[project]\nname = "app"\nversion = "1"\n', ".gitignore": ".venv\n"})
    command = f"{UV} run --offline --python {sys.executable} python -c 'print(6 * 7000)'"
    lab.script(run=[calls.bash("codex", command)])
    cli_json("run", "-a", "codex", "--access", "full", "--worktree", *options, "[[run]]")
    output = json.dumps(lab.requests()[-1]["input"][-1])
    assert "42000" in output, output
    assert not (lab.home / ".cache/uv").exists()
