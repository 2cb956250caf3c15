"""Code, diffs and plain output as rows."""

from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token, _TokenType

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


@lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    known = any(language in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
    return get_lexer_by_name(language, stripnl=False, ensurenl=True) if known else None


@lru_cache(maxsize=256)
def _style(token: _TokenType) -> str:
    return next((style for kind, style in _STYLES.items() if token[: len(kind)] == kind), "")


@lru_cache(maxsize=256)
def code_rows(lines: tuple[str, ...], language: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    lexer = _lexer(language.lower()) if language else None
    source = "\n".join(lines) + "\n"
    spans: list[list[Span]] = [[]]
    for token, text in lexer.get_tokens(source) if lexer else [(Token, source)]:
        style = _style(token)
        for number, part in enumerate(text.split("\n")):
            if number:
                spans.append([])
            if spans[-1] and (spans[-1][-1][1] == style or not part.strip()):
                spans[-1][-1] = (spans[-1][-1][0] + part, spans[-1][-1][1])
            elif part:
                spans[-1].append((part, style))
    return [row for line in spans[: len(lines)] for row in wrap(line, width, margin, fill="block")]


def _diff_style(line: str) -> str:
    if line.startswith(("+++ ", "--- ", "diff ", "index ", "Index: ", "=====")):
        return "muted"
    return {"+": "success", "-": "error", "@": "name", "*": "name"}.get(line[:1], "")


def plain_rows(text: str, mode: str, width: int, margin: tuple[Span, ...]) -> list[Row]:
    """`mode` is `diff`, `output`, or a style for prose."""
    lines = text.split("\n")
    if mode == "diff":
        return [row for line in lines for row in wrap([(line, _diff_style(line))], width, margin, 1, fill="block")]
    if mode == "output":
        return [row for line in lines for row in wrap([(line, "muted")], width, margin, words=False)]
    return [row for line in lines for row in wrap([(line, mode)], width, margin)]
