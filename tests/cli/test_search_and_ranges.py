"""Searching sessions by words in any order, and exporting a range of turns."""

import pytest

from agentshell_core.model.comparison import Comparison
from agentshell_core.model.errors import UsageError
from agentshell_core.model.events import Finished, Prompt, Text, Tool
from agentshell_core.model.exports import ExportSettings, TurnRange, file_name, parse_turns
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.result import Result, Workspace
from agentshell_core.model.search import matching_line, places_in
from agentshell_core.model.transcript import Transcript
from agentshell_core.store import report
from agentshell_core.store.store import Store

from ..helpers import catalog, cli, cli_json
from .test_sessions import claude_session, listed

SECRET = "hunter2hunter2walrus"


@pytest.fixture
def record(work):
    record = SessionRecord(id="abc", agent="demo", title="Fix the parser", cwd=str(work), project=str(work), updated=1)
    reading = Tool("t", "read", "Read", ".env", "completed", input={"path": ".env"}, output=f"API_TOKEN={SECRET}")
    turns = [[Prompt("one"), reading], [Prompt("two"), Text(f"Use {SECRET}.")], [Prompt("three"), Text("A\nSlow café")]]
    for cost, events in enumerate(turns, 1):
        result = Result(id="abc", agent="demo", status="succeeded", cost=cost, workspace=Workspace(str(work)))
        Store().save(record, [*events, Finished(result)])
    return record


def test_words_match_in_any_order_and_in_different_parts(record, home, work):
    claude_session(home / ".claude", "theirs", work, "About herons", "And a slow pelican")
    expected = {
        "CAFÉ parser two": ["abc"],
        "parser absent": [],
        '"slow café"': ["abc"],
        '"café slow"': [],
        "größe herons pelican": ["theirs"],
        "herons parser": [],
        " ".join(map(str, range(3000))): [],
    }
    found = {words: [each.session_id or each.id for each in catalog().sessions(search=words)] for words in expected}
    assert found == expected
    assert [each["match"] for each in listed("--search", "slow")] == ["And a slow pelican", "Slow café"]
    assert [each["match"] for each in listed("--search", "parser fix")] == [None]
    assert "> Slow café" in cli("sessions", "list", "--search", "café fix").stdout


def test_the_matching_line_has_the_most_words_and_starts_near_them():
    text = f"a walrus\n{'filler ' * 100}the \x1b[31mheron\x1b[0m and the Walrus\nheron"
    assert matching_line([text], ["walrus", "heron"]) == "…filler filler the heron and the Walrus"
    assert places_in("Größe X", ["x", "grösse"]) == [(0, 5), (6, 7)]


def test_a_range_has_its_own_turns_and_cost_and_masks_a_secret_from_another(record):
    markdown = cli_json("export", "abc", "--turns", "2-3")["content"]
    assert "Turns 2 to 3 of 3." in markdown and "$5.00" in markdown
    assert "Use " in markdown and ".env" not in markdown and SECRET not in markdown
    data = cli_json("export", "abc", "--turns", "3-9", "--format", "json")["content"]
    assert data["exported_turns"] == [3] and data["transcript"][0]["text"] == "three"
    with pytest.raises(UsageError, match=r"no turn 4\. The session has 3 turns"):
        report.export([(record, Transcript.of(Store().events("abc")))], None, ExportSettings(turns=TurnRange(4)))


def test_a_comparisons_verdict_goes_only_with_its_last_turn(record):
    sessions = [(record, Transcript.of(Store().events("abc")))] * 2
    comparison = Comparison(id="c0ffee", created=1, cwd=record.cwd)
    for turns, has_it in (("1-2", False), ("3", True)):
        exported = report.export(sessions, comparison, ExportSettings("json", turns=parse_turns(turns)))
        assert ("c0ffee" in exported.text) is has_it


def test_ranges_as_they_are_typed():
    assert [parse_turns(text) for text in ("3", " 2 – 5 ", "4-")] == [TurnRange(3, 3), TurnRange(2, 5), TurnRange(4)]
    for text in ("", "0", "5-2", "-3", "two", "1,2", "²", "9" * 30):
        with pytest.raises(UsageError):
            parse_turns(text)


def test_an_export_into_a_folder_is_named_after_the_title_and_replaces_nothing(record, tmp_path):
    paths = [cli_json("export", "abc", "-o", tmp_path)["path"] for _ in range(2)]
    assert paths == [str(tmp_path / "fix-the-parser.md"), str(tmp_path / "fix-the-parser-2.md")]
    names = [file_name(title, ExportSettings()) for title in ("../..", "修复 Größe", "word " * 99, "𠀀" * 200)]
    assert names[:2] == ["session.md", "修复-größe.md"] and all(len(name.encode()) < 240 for name in names)


def test_a_secret_in_the_title_stays_out_of_the_files_name(record):
    Store().rename("abc", f"Try {SECRET}")
    assert SECRET not in cli_json("export", "abc", "-o", ".")["path"]
