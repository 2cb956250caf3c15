"""Code, diffs and plain output as rows."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token, _TokenType

from .numbered_diff import NUMBERED_LINE
from .rows import Row, Span, wrap

_STYLES: dict[_TokenType, str] = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Tag: "keyword",
    Token.Name.Function: "name",
    Token.Name.Class: "name",
    Token.Name.Builtin: "name",
    Token.Name.Decorator: "name",
    Token.Literal.String: "string",
    Token.Literal.Number: "number",
    Token.Comment: "muted italic",
    Token.Generic.Inserted: "success",
    Token.Generic.Deleted: "error",
}
# These win where several languages claim an extension.
_COMMON_LANGUAGES = ("c", "cpp", "html", "xml", "sql", "perl", "splus", "objective-c", "typescript", "php", "csharp")


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    for _, aliases, _, _ in get_all_lexers(plugins=False):
        if language in aliases:
            return get_lexer_by_name(language, stripnl=False, ensurenl=True)
    return None


@lru_cache(maxsize=256)
def _style(token: _TokenType) -> str:
    for kind, style in _STYLES.items():
        if token[: len(kind)] == kind:
            return style
    return ""


@lru_cache(maxsize=1)
def _file_patterns() -> list[tuple[str, str]]:
    """List each file pattern with its language. Whole names such as CMakeLists.txt come before extensions."""
    found = [(glob, aliases[0]) for _, aliases, globs, _ in get_all_lexers(plugins=False) if aliases for glob in globs]
    return sorted(found, key=lambda each: (each[0].startswith("*"), each[1] not in _COMMON_LANGUAGES, -len(each[0])))


def lexer_for_file(path: str) -> Lexer | None:
    """Return the lexer that the file's name calls for, if there is one."""
    name = path.rpartition("/")[2]
    for glob, language in _file_patterns():
        if name == glob or (glob.startswith("*") and name.endswith(glob[1:])):
            return _lexer(language)
    return None


def styled_lines(lines: Sequence[str], lexer: Lexer | None) -> Iterator[list[Span]]:
    """Yield the spans of each line. A line is lexed only when it is asked for."""
    source = "\n".join(lines) + "\n"
    spans = list[Span]()
    tokens = lexer.get_tokens(source) if lexer else [(Token, source)]
    for token, text in tokens:
        style = _style(token)
        for number, part in enumerate(text.split("\n")):
            if number:
                yield spans
                spans = []
            if spans and (spans[-1][1] == style or not part.strip()):
                spans[-1] = (spans[-1][0] + part, spans[-1][1])
            elif part:
                spans.append((part, style))


@lru_cache(maxsize=256)
def code_rows(lines: tuple[str, ...], language: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out the lines of a code block in the colours of their language."""
    lexer = None
    if language:
        lexer = _lexer(language.lower())
    styled = islice(styled_lines(lines, lexer), len(lines))
    return [row for line in styled for row in wrap(line, width, margin, fill="block")]


def _diff_style(line: str) -> str:
    if line.startswith(("+++ ", "--- ", "diff ", "index ", "Index: ", "=====")):
        return "muted"
    return {"+": "success", "-": "error", "@": "name", "*": "name"}.get(line[:1], "")


def _numbered_rows(line: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out a line of `numbered_diff.numbered`. Code that wraps stays clear of the numbers."""
    parts = NUMBERED_LINE.fullmatch(line)
    if parts is None:
        return wrap([(line, "bold" if line.startswith("▸ ") else "muted")], width, margin)
    number, sign, code = parts.groups()
    spans = [(number, "muted"), (sign + code, _diff_style(sign))]
    fill = {"+": "added", "-": "removed"}.get(sign, "block")
    return wrap(spans, width, margin, len(number) + 2, fill=fill)


def plain_rows(text: str, mode: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """Lay out text that is not Markdown. `mode` is `diff`, `numbered`, `output`, or a style for prose."""
    lines = text.split("\n")
    if mode == "diff":
        return [row for line in lines for row in wrap([(line, _diff_style(line))], width, margin, 1, fill="block")]
    if mode == "numbered":
        return [row for line in lines for row in _numbered_rows(line, width, margin)]
    if mode == "output":
        return [row for line in lines for row in wrap([(line, "muted")], width, margin, words=False)]
    return [row for line in lines for row in wrap([(line, mode)], width, margin)]
