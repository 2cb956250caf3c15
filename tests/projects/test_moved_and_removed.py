"""Commands on work whose project has moved, whose worktree was removed, or which an earlier release stored."""

import shutil

import pytest

from agentshell_core.model.comparison import Candidate, Comparison
from agentshell_core.model.result import Result, Workspace
from agentshell_core.store import comparisons
from agentshell_core.workspace.git import checkouts, object_store
from agentshell_core.workspace.git.changes import changes, patch

from ..acting import ACTOR
from ..helpers import catalog, cli_json, configure, git
from .candidates import data_folder
from .samples import commit_files, write_files


@pytest.fixture
def project(work):
    configure({"p": ACTOR})
    return commit_files(work, {"f": "first\n", ".gitignore": ".env\n"})


def test_undo_acts_on_the_moved_project_and_never_on_a_clone_at_its_old_path(project, tmp_path):
    session = cli_json("run", "-a", "p", "--access", "edit", "DO edit('b', 'agent')")["id"]
    moved = project.rename(tmp_path / "moved")
    git(tmp_path, "clone", "-q", moved, project)
    write_files(project, {"b": "agent"})

    message = cli_json("undo", session, cwd=project, code=1)["error"]["message"]
    assert f"no longer at {project}, where another one is now" in message
    assert cli_json("undo", session, cwd=moved)["files"] == {"b": "removed"}
    assert not (moved / "b").exists()
    assert cli_json("undo", session, "--redo", cwd=moved)["files"] == {"b": "brought back"}
    assert (moved / "b").exists()
    assert (project / "b").exists()


def test_undo_still_works_in_a_folder_whose_repository_was_made_anew(project):
    session = cli_json("run", "-a", "p", "--access", "edit", "DO edit('b', 'agent')")["id"]
    shutil.rmtree(project / ".git")
    git(project, "init", "-q")
    assert cli_json("undo", session)["files"] == {"b": "removed"}


def test_apply_says_what_a_forced_clean_has_removed(project):
    session = cli_json("run", "-a", "p", "--worktree", "--access", "edit", "DO edit('b', 'agent')")["id"]
    cli_json("clean", "--force")
    message = cli_json("apply", session, code=1)["error"]["message"]
    assert "clean --force" in message
    assert f"agentshell sessions show {session}" in message


@pytest.mark.parametrize("has_its_trees", [True, False])
def test_an_old_comparison_loses_the_ignored_file_that_an_agent_had_uncovered(project, tmp_path, has_its_trees):
    root = str(project)
    write_files(project, {".env": "TOKEN=walrus\n"})
    objects = object_store.of_checkout(data_folder() if has_its_trees else tmp_path / "elsewhere", root)
    base = checkouts.committable_tree(root, objects)
    write_files(project, {".gitignore": "dist\n", "f": "second\n"})
    tree = checkouts.committable_tree(root, objects)
    result = Result(id="a" * 12, agent="p", status="succeeded", workspace=Workspace(root, None))
    diff = patch(objects, base, tree).decode()
    assert "walrus" in diff
    stored = Comparison(id="b" * 12, created=0, cwd=root, prompt="go")
    stored.candidates[result.id] = Candidate(result, None, changes(objects, base, tree), diff, tree, base)
    store = catalog().store
    comparisons.save_comparison(store, stored)

    cli_json("wins")
    candidate = comparisons.find_comparison(store, stored.id).candidates[result.id]
    assert "walrus" not in candidate.patch
    assert "+second" in candidate.patch
    if has_its_trees:
        assert candidate.changes.files == [".gitignore", "f"]
