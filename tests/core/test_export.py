import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agentshell_core.model.events import Answered, Asked, Prompt, Text, Thinking, Tool
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.secrets import Masker
from agentshell_core.model.transcript import Transcript
from agentshell_core.store import report
from agentshell_core.store.export import Exporter

RECORD = SessionRecord(id="abc", agent="claude", title="A | title", cwd="/project", project="/project", updated=0)
PARTS = [
    "```",
    "````",
    "~~~",
    "\n",
    "\n\n",
    "<!--",
    "<script>",
    "</details>",
    "<details>",
    "`",
    "- ",
    "> ",
    "    ",
    "|",
    "a",
    "\r",
    "\\",
    "|-|-|",
    "![a](http://x.test/i)",
    "![r]",
    "[r]: http://x.test/r",
    "!",
]


def document(*events, **options):
    return report.markdown(Exporter(**options), [(RECORD, Transcript.of(events))])


@given(st.randoms(use_true_random=True))
def test_no_message_swallows_the_rest(rng):
    for _ in range(10):
        text = "".join(rng.choices(PARTS, k=rng.randint(1, 14)))
        tool = Tool("1", "bash", "Bash", text, "failed", output=text, diff=text)
        html = (
            MarkdownIt("commonmark")
            .enable("table")
            .render(document(Prompt(text), Thinking(text), Text(text), tool, Prompt("END")))
        )
        assert "<h2>Prompt</h2>\n<p>END</p>" in html, text
        assert (html.count("<details>"), html.count("</details>"), "<!--" in html, "<script>" in html) == (
            2,
            2,
            False,
            False,
        ), text
        assert "<img" not in html, text


def test_code_is_kept_as_written_and_unknown_is_a_dash():
    text = document(Prompt("go"), Text("Use `<b>`:\n\n```html\n<b>\n```"))
    assert "Use `<b>`:\n\n```html\n<b>\n```" in text
    assert "**Date:** 1970-01-01T00:00:00Z · **Tokens:** – in, – out · **Cost:** – · **Status:** –" in text


def test_thinking_and_output_can_be_left_out():
    events = Prompt("go"), Thinking("PRIVATE"), Tool("1", "bash", "Bash", "ls", "completed", output="LISTING")
    assert "PRIVATE" in document(*events) and "LISTING" in document(*events)
    lean = document(*events, thinking=False, tool_output=False)
    assert "PRIVATE" not in lean and "LISTING" not in lean and "bash: ls" in lean


@pytest.mark.parametrize(
    "secret",
    [
        "sk-ant-" + "a1" * 12,
        "ghp_" + "A" * 36,
        "AKIA" + "B" * 16,
        "Bearer abc123def456ghi",
        "API_KEY=abcd1234efgh",
        '"password": "hunter2hunter2"',
        "postgres://me:hunter2@db",
    ],
)
def test_secrets_are_masked_and_counted(secret):
    text = document(Prompt(f"use {secret}"))
    assert secret not in text and "*1 secret masked.*" in text
    assert secret in document(Prompt(f"use {secret}"), mask=False)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ('DB_PASSWORD="p@ssw0rd!2024" next', 'DB_PASSWORD="*" next'),
        ("API_KEY=abcdefghijklmnop make", "API_KEY=* make"),
        ("redis://:hunter2hunter2@h", "redis://:*@h"),
        ("postgres://me:p@ss@db/x", "postgres://me:*@db/x"),
        ("TOKEN=abcd1234$ef!gh", "TOKEN=*"),
        ("export SECRET_KEY_BASE='two words'\nPORT=1", "export SECRET_KEY_BASE='*'\nPORT=1"),
        ("db:\n  password: correct horse\n  user: me", "db:\n  password: *\n  user: me"),
        ('{\\"apiKey\\": \\"a b\\", \\"n\\": 1}', '{\\"apiKey\\": \\"*\\", \\"n\\": 1}'),
        ('+STRIPE_KEY = "a\\"b"', '+STRIPE_KEY = "*"'),
        ("DB_PASS=my_pass_word", "DB_PASS=*"),
        ("mysql --password swordfish db", "mysql --password * db"),
        ("GH_TOKEN=ghp_" + "A" * 36, "GH_TOKEN=*"),
    ],
)
def test_a_value_is_masked_whole_by_its_name(text, masked):
    masker = Masker()
    assert (masker(text), masker.count) == (masked.replace("*", "[masked]"), 1)


def test_a_tools_arguments_are_masked_by_their_names():
    data = {"password": "a b", "input_tokens": 5, "key": "F5"}
    assert Masker().everywhere(data) == data | {"password": "[masked]"}


def test_an_image_becomes_a_link_but_not_in_code():
    text = document(Prompt("![r]"), Text("![chart](https://x.test/a.png) `![b](c)`\n\n[r]: https://x.test/r"))
    html = MarkdownIt("commonmark").render(text)
    assert "<img" not in html and '<a href="https://x.test/a.png">chart</a> <code>![b](c)</code>' in html


@pytest.mark.parametrize(
    "text",
    [
        "def f(password: str, token=None):",
        "call(token=token)",
        "API_KEY=${API_KEY}",
        "if token == other:",
        "secret = os.environ['S']",
        "self.token = user.token",
        "token = next_token(stream)",
        "max_tokens: 100000000",
        "the bearer responsibilities",
        "task-0123456789abcdef01",
    ],
)
def test_ordinary_text_is_not_masked(text):
    assert Masker()(text) == text


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answered("1", True), "allowed once"),
        (Answered("1", True, scope="project", rules=["bash:make"]), "always in this project, with the rule bash:make"),
        (Answered("1", False, by_rule="deny bash"), "refused by the rule deny bash"),
    ],
)
def test_an_export_says_how_a_request_was_granted(answer, words):
    assert words in document(Prompt("go"), Asked("1", "permission", "Run a command", "make"), answer)


def test_the_agents_headings_come_below_ours_and_a_pasted_log_is_fenced():
    text = document(Prompt("Why?\n\nline one\nline two"), Text("# Cause\n\n## Detail\n\n```sh\n# a comment\n```"))
    assert "\n## claude\n\n### Cause\n\n#### Detail\n" in text and "\n# a comment\n" in text
    assert "Why?\n\n```text\nline one\nline two\n```" in text
