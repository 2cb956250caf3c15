"""One word for one thing, in all that users read: the messages in the source, and the manual."""

import ast
import re

from .helpers import ROOT

# A word that is not used, and the word that is. A file's name, a flag or an action's id may keep the old one.
PREFERRED = {
    r"grant(s|ed)?": "allow",
    r"isolation": "worktree",
    r"director(y|ies)": "folder",
    r"F([2-9]|10)": "the action's /name",
    r"Alt\+(?!D\b|Enter)[\w+]+": "the action's /name",
}
NOT_FOR_USERS = (
    "agents/planning.py",
    "session/handover.py",
    "sandbox/seatbelt.py",
    "worktree/surroundings.py",
    "released_actions.py",
)
MANUAL = [ROOT / "README.md", *(path for path in (ROOT / "docs").glob("*.md") if path.stem != "architecture")]


def sentences_in(path):
    """Return a module's strings that have several words, without its docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [text for text in strings if isinstance(text, str) and " " in text and not text.startswith("SELECT")]


def wrong_words(text):
    return [
        f"{found[0]!r} should be {preferred}"
        for word, preferred in PREFERRED.items()
        for found in re.finditer(rf"(?<![\w.#-])({word})(?!\w|\.\w)", text, re.IGNORECASE)
    ]


def test_the_manual_has_one_word_for_one_thing():
    prose = {path.name: re.sub(r"`[^`]*`", "", path.read_text()) for path in MANUAL}
    assert [(name, wrong) for name, text in prose.items() for wrong in wrong_words(text)] == []


def test_the_messages_have_one_word_for_one_thing():
    sources = [*(ROOT / "agentshell_tui").rglob("*.py"), *(ROOT / "core/agentshell_core").rglob("*.py")]
    found = []
    for path in sources:
        if not str(path).endswith(NOT_FOR_USERS) and wrong_words(path.read_text()):
            found += [(path.name, wrong) for text in sentences_in(path) for wrong in wrong_words(text)]
    assert found == []
