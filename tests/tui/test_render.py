import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from agentshell_core.model.events import Prompt, Text, Thinking, Tool
from agentshell_core.model.transcript import Rope, Transcript
from agentshell_tui.render import pieces
from agentshell_tui.render.document import END, Document, Position
from agentshell_tui.widgets.pane_grid import columns_for

PARTS = [
    "word ",
    "**b** ",
    "`c` ",
    "\n",
    "\n\n",
    "\n```py\n",
    "\n```\n",
    "\n~~~\n",
    "\n- ",
    "\n> ",
    "\n# ",
    "\n| a | 界 |\n|-|-:|\n",
]
PARTS += [
    "界",
    "👩‍💻",
    "e\u0301",
    "\t",
    "\x1b[2J",
    "\x1b]8;;u\x07",
    "\r\n",
    "[b]",
    "&#27;",
    "&#9;",
    "x" * 70,
    "\u202e",
    "\0",
]


def lines(*events, width=40):
    return [line.row.text.rstrip() for line in Document(Transcript.of(events), width).lines(Position())]


@given(st.randoms(use_true_random=True), st.integers(12, 90))
def test_streamed_rendering_equals_rendering_the_whole_text(rng, width):
    text = "".join(rng.choices(PARTS, k=rng.randint(1, 900)))
    streamed, at = Document(Transcript(), width), 0
    while at < len(text):
        streamed.transcript.apply(Text(text[at : (at := at + rng.randint(1, 300))]))
        next(streamed.lines(END, -1), None)
    whole = list(Document(Transcript.of([Text(text)]), width).lines(Position()))
    assert list(streamed.lines(Position())) == whole == list(streamed.lines(END, -1))[::-1]
    for line in whole:
        printed = "".join(part for part, _ in (*line.row.margin, *line.row.spans))
        assert cell_len(printed.rstrip()) <= width and printed.replace("\u200d", "").isprintable(), printed


@given(st.lists(st.text(max_size=3000), max_size=8), st.integers(0, 9000), st.integers(0, 9000))
def test_a_rope_slices_as_a_string(parts, start, length):
    rope = Rope()
    for part in parts:
        rope.append(part * 50)
    assert rope.slice(start, start + length) == "".join(part * 50 for part in parts)[start : start + length]


def test_markdown():
    text = "# Title\n\n- **one** two three four five six seven eight\n1. [x](http://a.test)\n> <b>q</b>\n\n"
    text += "| a | 界 |\n|--|--:|\n| long | 1 |"
    assert lines(Text(text)) == [
        *("Title", "", "• one two three four five six seven", "eight", "1. x (http://a.test)", "<b>q</b>", ""),
        *("a    │ 界", "─────┼───", "long │  1"),
    ]


def test_code_is_highlighted_across_pieces_and_not_read_as_markdown():
    document = Document(Transcript.of([Text("```python\n" + "if **x**: pass\n" * 1000)]))
    last = next(document.lines(END, -1)).row
    assert (last.text, last.spans[0], last.fill) == ("if **x**: pass", ("if ", "keyword"), "block")


@pytest.mark.parametrize(
    "text", ["word " * 400_000, "```\n" + "code\n" * 400_000, "x" * 2_000_000], ids=["prose", "fence", "word"]
)
def test_only_the_tail_of_a_long_text_is_laid_out(text):
    pieces._rows.cache_clear()
    rows = Document(Transcript.of([Text(text)])).lines(END, -1)
    assert len([next(rows) for _ in range(50)]) == 50 and pieces._rows.cache_info().misses <= 4


def test_a_subagents_calls_nest():
    events = [
        Tool("1", "agent", "Agent", "Agent: look", "running"),
        Text("meanwhile"),
        Tool("2", "bash", "Bash", "ls", "denied", "1", rule="deny bash"),
    ]
    rows = [line.row for line in Document(Transcript.of(events)).lines(Position())]
    assert [(row.margin[0][0] if row.margin else "") + row.text for row in rows][:4] == [
        "▸ ● Agent: look",
        "│ 1 call, 1 refused",
        "│ ▸ ⊘ bash ls",
        "│ refused by deny bash",
    ]


def test_search_unfolds_and_crosses_wrapped_rows():
    document = Document(Transcript.of([Prompt("go"), Thinking("filler " * 9 + "hidden Needle here"), Text("end")]), 24)
    found = document.find("needle HERE", END, -1)
    assert "Needle" in next(document.lines(found)).row.text
    assert document.find("absent", END, -1) is None


def test_side_by_side_then_a_grid_then_tabs():
    assert [columns_for(count, 120, 31) for count in (1, 3, 4, 5, 7)] == [1, 3, 2, 3, None]
    assert [columns_for(2, 80, 19), columns_for(3, 80, 19), columns_for(8, 200, 45)] == [2, None, 4]
