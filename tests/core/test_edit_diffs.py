"""The diff that is made from an edit's arguments claims only the line numbers that it knows."""

import pytest

from agentshell_core.agents.edits import diff_of
from agentshell_core.model.calls import Replacement


@pytest.mark.parametrize("place", ["only match", "every match", "next lines"])
def test_a_replaced_part_has_no_line_numbers(place):
    diff = diff_of(Replacement("calc.py", "@@ old", "new", place))
    assert diff == "--- calc.py\n+++ calc.py\n@@ The agent gave no line numbers. @@\n-@@ old\n+new"


def test_a_whole_file_has_its_line_numbers():
    assert diff_of(Replacement("a", "", "one\ntwo\n", "whole file")) == "--- a\n+++ a\n@@ -0,0 +1,2 @@\n+one\n+two"
