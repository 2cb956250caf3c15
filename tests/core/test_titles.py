"""A task's title and branch name, as they are made from its prompt."""

import pytest

from agentshell_core.model.titles import branch_name, short_title


@pytest.mark.parametrize(
    ("prompt", "title", "branch"),
    [
        ("The test for slugify fails. Find out why.", "The test for slugify fails", "test-for-slugify-fails-3fa9"),
        ("\ufeff\r\n## Don't crash on Café\r\nMore", "Don't crash on Café", "dont-crash-on-cafe-3fa9"),
        ("--force ../x.lock @{u} $(rm)", "--force ../x.lock @{u} $(rm)", "force-x-lock-u-rm-3fa9"),
        ("修复解析器", "修复解析器", "task-3fa9"),
        ("Log in with ghp_" + "a1" * 15, "Log in with [masked]", "log-in-with-3fa9"),
        ("word " * 40, "word " * 11 + "word…", "word-" * 8 + "3fa9"),
        ("", "", "task-3fa9"),
    ],
)
def test_a_title_is_short_and_its_branch_name_is_safe(prompt, title, branch):
    assert short_title(prompt) == title
    assert branch_name(title, "3fa9c0ffee00") == branch
