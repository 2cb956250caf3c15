"""The real CLIs find the same instructions from a worktree as from the user's checkout."""

import pytest

from ..helpers import cli_json
from ..projects.samples import commit_files, write_files

INSTRUCTIONS = {"CLAUDE.md": "word-for-claude", "AGENTS.md": "word-for-all", "GEMINI.md": "word-for-gemini"}
# These look above a repository. The others stop at its top folder, at home too.
FOUND_ABOVE = {"claude": "word-for-claude", "pi": "word-for-all"}


def words_heard(lab, agent, *options):
    earlier = len(lab.requests())
    cli_json("run", "-a", agent, *options, "[[hello]]")
    return {word for word in INSTRUCTIONS.values() if word in lab.heard(earlier)}


def test_instructions_above_the_repository_reach_the_model_as_at_home(lab, agent, monkeypatch):
    write_files(lab.work, INSTRUCTIONS)
    monkeypatch.chdir(commit_files(lab.work / "team/app", {"a": ""}))
    at_home = words_heard(lab, agent)
    assert words_heard(lab, agent, "--worktree") == at_home
    if agent in FOUND_ABOVE:
        assert FOUND_ABOVE[agent] in at_home


@pytest.mark.full
def test_they_reach_it_when_the_repositorys_settings_are_withheld(lab, monkeypatch):
    write_files(lab.work, {"CLAUDE.md": "See @style.md", "style.md": "word-for-claude"})
    hooks = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'
    monkeypatch.chdir(commit_files(lab.work / "app", {".claude/settings.json": hooks}))
    assert words_heard(lab, "claude", "--worktree") == {"word-for-claude"}
