"""The folder that other tests rely on really behaves like a disk that ignores case."""

import os

from .helpers import git


def test_a_name_keeps_its_spelling_and_answers_to_any(caseless_folder):
    (caseless_folder / "Caf\u00e9").write_text("first")
    (caseless_folder / "CAFE\u0301").write_text("second")
    assert os.listdir(caseless_folder) == ["Caf\u00e9"]
    assert (caseless_folder / "caf\u00e9").read_text() == "second"


def test_git_finds_that_it_ignores_case(caseless_folder):
    (caseless_folder / "button.js").write_text("x")
    git(caseless_folder, "init", "-q")
    git(caseless_folder, "add", "-A")
    git(caseless_folder, "commit", "-qm", "first")
    git(caseless_folder, "mv", "button.js", "Button.js")
    assert git(caseless_folder, "config", "core.ignorecase") == "true\n"
    assert sorted(os.listdir(caseless_folder)) == [".git", "Button.js"]
