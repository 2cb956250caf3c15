"""A real CLI resolves the conflicts of an update with no more than `edit` access."""

import pytest

from ..helpers import cli_json, git
from ..lab import calls
from ..projects.samples import commit_files


@pytest.mark.one_cli
def test_the_candidates_own_agent_resolves_a_conflict(lab, agent):
    project = commit_files(lab.work / "project", {"other": "other\n"})
    git(project, "branch", "-M", "main")
    resolution = calls.edit(agent, "fix.txt", "both")
    if agent == "copilot":  # Its tool for whole files only makes new ones.
        conflict = "<<<<<<< your work\nown\n||||||| before either change\n=======\ntheirs\n>>>>>>> main"
        resolution = calls.replace(agent, "fix.txt", conflict, "both")
    resolving = [calls.read(agent, "fix.txt"), resolution]
    lab.script(fix=[calls.edit(agent, "fix.txt", "own")], resolve=resolving)
    done = cli_json("compare", "-a", agent, "--check", "grep -q o fix.txt", "[[fix]]", cwd=project)
    (project / "fix.txt").write_text("theirs\n")
    git(project, "add", "fix.txt")
    git(project, "commit", "-qm", "Add the fix [[resolve]]")  # The prompt quotes this, which starts the script.
    (updated,) = cli_json("update", done["id"], cwd=project)["candidates"]
    assert (updated["changes"]["files"], updated["check"]["passed"]) == (["fix.txt"], True)
    cli_json("apply", done["id"], cwd=project)
    assert (project / "fix.txt").read_text() == "both\n"
