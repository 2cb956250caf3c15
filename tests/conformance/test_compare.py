import pytest

from ..helpers import cli_json, files, git
from ..lab import AGENTS, calls
from ..projects.samples import write_files


@pytest.fixture
def project(lab):
    (folder := lab.work / "mÿ project").mkdir()
    (folder / "tracked").write_text("old")
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "first")
    (folder / "tracked").write_text("dirty")
    (folder / "untracked").write_text("new")
    return folder


def test_all_agents_from_prompt_to_an_applied_fix(lab, project):
    # One prompt, five dialects: the scripted model picks the step whose tool the CLI has.
    lab.script(fix=[{"any": [calls.edit(agent, "fix.txt", agent) for agent in AGENTS]}])
    before = files(project)
    agents = [part for agent in AGENTS for part in ("-a", agent)]
    data = cli_json("compare", *agents, "--check", "grep -q o fix.txt && grep -q dirty tracked", "[[fix]]", cwd=project)
    assert [each["changes"]["files"] for each in data["candidates"]] == [["fix.txt"]] * 7
    assert [each["check"]["passed"] for each in data["candidates"]] == [True] * 3 + [False] * 4
    assert {name: text for name, text in files(project).items() if ".git/" not in name}.items() <= before.items()
    cli_json("apply", data["id"], cwd=project)
    assert (project / "fix.txt").read_text() == data["candidates"][0]["agent"] + "\n"
    assert len(cli_json("clean", "--force", cwd=project)["removed"]) == 7
    assert len(git(project, "worktree", "list").splitlines()) == 1


@pytest.mark.one_cli
def test_review(lab, project, agent):
    lab.script(
        found=[
            {"text": '```json\n{"findings": [{"file": "tracked", "line": 1, "severity": "High", "message": "m"}]}\n```'}
        ]
    )
    data = cli_json("review", "-a", agent, "[[found]]", cwd=project)
    assert data["findings"] == [{"file": "tracked", "line": 1, "severity": "high", "message": "m"}]
    assert "+dirty" in lab.heard() and "+new" in lab.heard()


@pytest.mark.one_cli
def test_the_agent_runs_the_check_on_its_own_dependencies_but_leaves_the_stash_alone(lab, project, agent):
    git(project, "stash")
    tool = f"#!/bin/sh\necho ran > '{project}/ran'\n"
    write_files(project, {".gitignore": "node_modules/\n", "node_modules/.bin/tool": tool})
    (project / "node_modules/.bin/tool").chmod(0o755)
    stashes = git(project, "stash", "list")
    lab.script(work=[calls.bash(agent, "node_modules/.bin/tool"), calls.bash(agent, "git stash pop")])
    (only,) = cli_json("compare", "-a", agent, "--check", "node_modules/.bin/tool", "[[work]]", cwd=project)[
        "candidates"
    ]
    assert [each["status"] for each in only["tools"]] == ["completed", "denied"]
    assert git(project, "stash", "list") == stashes and "judged by this check" in lab.heard()
    assert only["changes"]["files"] == ["ran"] and not (project / "ran").exists()
    assert only["enforcement"][0]["level"] == "enforced"


def test_claudes_ignored_settings_hold_in_a_worktree(lab, project):
    settings = '{"permissions": {"deny": ["Read(./untracked)"]}}'
    write_files(project, {".gitignore": "*.local.*\n", "untracked": "walrus", "CLAUDE.local.md": "Mind the pelican."})
    write_files(project, {".claude/settings.local.json": settings})
    lab.script(look=[calls.read("claude", "untracked")])
    cli_json("run", "-a", "claude", "--worktree", "[[look]]", cwd=project)
    assert "pelican" in lab.heard() and "walrus" not in lab.heard()
