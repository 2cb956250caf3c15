"""The diff that a request for an edit shows."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentshell_core.agents.edits import unified
from agentshell_core.agents.tools import describe, labelled_questions
from agentshell_core.engine.session.edit_preview import preview
from agentshell_tui.render.numbered_diff import numbered

TWENTY_LINES = "".join(f"line {number}\n" for number in range(1, 21))
AT_LINE_10 = "7   line 7|8   line 8|9   line 9|10 - line 10|10 + ten|11   line 11|12   line 12|13   line 13"
PATCH = "*** Begin Patch\n*** Update File: a\n@@ line 8\n line 9\n-line 10\n+ten\n*** End Patch"


def shown(folder, content, /, *, may_read=True, **arguments):
    """Return the lines that the user sees for an edit of the file `a`, with bars between them."""
    if content is not None:
        (folder / "a").write_bytes(content.encode())
    tool = describe({"edit": "edit"}, "edit", arguments)
    diff = preview(tool.replacements, str(folder), lambda path: may_read)
    return "|".join(line.strip() for line in numbered(diff, "edit: a").split("\n"))


@pytest.mark.parametrize("content", [TWENTY_LINES, "\ufeff" + TWENTY_LINES.replace("\n", "\r\n")], ids=["LF", "CRLF"])
@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "a", "old_string": "line 10\nline 11", "new_string": "ten\nline 11"},
        {"filePath": "a", "oldString": "line 10\r\n", "newString": "ten\r\n"},
        {"path": "a", "old_str": "line 10", "new_str": "ten"},
        {"path": "a", "edits": [{"oldText": "line 10", "newText": "x"}, {"oldText": "x", "newText": "ten"}]},
        {"path": "a", "content": TWENTY_LINES.replace("line 10", "ten")},
        {"patchText": PATCH},
    ],
)
def test_every_form_of_edit_gets_the_files_numbers_and_context(tmp_path, content, arguments):
    assert shown(tmp_path, content, **arguments) == AT_LINE_10


def test_text_that_occurs_twice_gets_no_guessed_number(tmp_path):
    edit = {"path": "a", "old_string": "x", "new_string": "y"}
    assert (
        shown(tmp_path, "x\nb\nx\n", **edit) == "This text occurs 2 times, first at line 1 and last at line 3.|- x|+ y"
    )
    assert shown(tmp_path, "x\nb\nx\n", **edit, replace_all=True) == "1 - x|1 + y|2   b|3 - x|3 + y"
    assert shown(tmp_path, "b\n", **edit) == "The file does not have this exact text.|- x|+ y"


def test_a_new_file_counts_from_one_and_an_overwritten_one_shows_what_is_lost(tmp_path):
    assert shown(tmp_path, None, path="a", content="x\ny\n") == "1 + x|2 + y"
    assert shown(tmp_path, "old\n", path="a", content="") == "1 - old"


def test_a_notebooks_cell_is_not_taken_for_the_whole_file(tmp_path):
    words = "The agent does not say which lines it replaces.|+ x"
    assert shown(tmp_path, "{}", notebook_path="a", new_source="x") == words


def test_nothing_of_a_hidden_file_shows(tmp_path):
    words = "All of the file is replaced. The rules hide this file's other lines.|+ x"
    assert shown(tmp_path, "KEY=hush\n", may_read=False, path="a", content="x") == words


def test_a_small_edit_of_a_large_file_stays_small(tmp_path):
    content = "a form feed \f is no line end\n" * 20_000 + "x\n"
    assert shown(tmp_path, content, path="a", old_string="x", new_string="y").endswith("|20001 - x|20001 + y")


def test_a_patch_names_each_of_its_files(tmp_path):
    patch = "*** Begin Patch\n*** Delete File: a\n*** Add File: b\n+new\n*** End Patch\n"
    assert shown(tmp_path, "-- old\n", input=patch) == "▸ a|1 - -- old|▸ b|1 + new"


@given(*[st.lists(st.sampled_from(["a", "b", "c", "", "-- d", "++ e"]), max_size=25)] * 2)
def test_each_number_leads_to_its_line(before, after):
    diff = unified("f", *("".join(f"{line}\n" for line in lines) for lines in (before, after)))
    assert bool(diff) == any(difflib.unified_diff(before, after))
    for line in numbered(diff, "edit: f").splitlines():
        number, _, rest = line.lstrip().partition(" ")
        if number != "⋮":
            side = before if rest[0] == "-" else after
            assert side[int(number) - 1] == rest[2:]


def test_a_question_keeps_its_options_descriptions():
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue"}]
    assert labelled_questions([{"question": "Which?", "options": options}]) == [
        ("Which?", ["Red", "Blue"], ["Warm", ""])
    ]
