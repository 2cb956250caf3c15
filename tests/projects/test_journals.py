"""A journal holds no contents, and one of the release that did is still recovered and undone."""

import base64
import json
import os
import tracemalloc

import pytest

from agentshell_core.workspace.apply import applying

from ..helpers import cli, cli_json, files, git
from .candidates import Candidate, data_folder, numbered
from .samples import commit_files, on_disk, write_files

STAGING = ".agentshell-apply-0123456789ab"


def test_a_large_file_is_neither_held_in_memory_nor_left_in_the_repository(repo):
    size = 12 * 2**20
    old = os.urandom(2**10) * (size >> 10)
    commit_files(repo, {"large": old})
    candidate = Candidate(repo).turn({"large": old[::-1]})
    in_git = sum(map(len, files(repo / ".git").values()))
    tracemalloc.start()
    try:
        assert candidate.apply().files == applying.undo(data_folder(), str(repo)).files == ["large"]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 3 and (repo / "large").read_bytes() == old
    assert sum(map(len, files(repo / ".git").values())) < in_git + 2000


def released_content(text, mode=0o644, is_link=False):
    return {"data": base64.b64encode(text.encode()).decode(), "mode": mode, "is_link": is_link}


@pytest.fixture
def released_journal(work):
    """Give a journal as release 4e19475 wrote them, whose first step has been carried out, and the files before it."""
    commit_files(work, {"f": numbered(), "old/x": "x"})
    before = on_disk(work)
    steps = [
        {"path": "f", "before": released_content(numbered()), "after": released_content(numbered(l2="new"))},
        {"path": "new/link", "before": None, "after": released_content("../f", 0, is_link=True)},
        {"path": "old/x", "before": released_content("x"), "after": None},
    ]
    journal = {
        "snapshot": "0123456789ab-p",
        "tree": git(work, "rev-parse", "HEAD^{tree}").strip(),
        "steps": steps,
        "staging": STAGING,
        "made_folders": {"new": None},
        "removed_folders": {"old": 0o755},
    }
    write_files(work, {"f": numbered(l2="new")})
    (work / "old/x").unlink()
    (work / "old").rmdir()
    (work / "new").mkdir()
    return json.dumps(journal), before


def test_an_apply_of_the_earlier_release_that_was_killed_is_taken_back(work, released_journal):
    journal, before = released_journal
    write_files(work, {".git/agentshell/pending": journal, f"{STAGING}/staged": "", f"{STAGING}/2": "x"})
    (work / STAGING / "1").symlink_to("../f")
    write_files(data_folder(), {f"applying/{STAGING}": json.dumps(str(work))})
    assert "taken back" in cli("wins").stderr
    assert on_disk(work) == before


def test_the_last_apply_of_the_earlier_release_is_undone(work, released_journal):
    journal, before = released_journal
    write_files(work, {".git/agentshell/last": journal, "f": numbered(l2="new", l9="mine")})
    (work / "new/link").symlink_to("../f")
    assert cli_json("apply", "--undo")["files"] == ["f", "new/link", "old/x"]
    assert on_disk(work) == before | {"f": (before["f"][0], numbered(l9="mine").encode())}


def test_a_damaged_journal_gives_a_plain_error(repo):
    write_files(repo, {".git/agentshell/last": '{"steps": [{"before": 3}]}'})
    assert "is damaged" in cli_json("apply", "--undo", code=1)["error"]["message"]
