"""Takes a shell command apart into the programs that it runs and the files that it redirects."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_LENGTH = 100_000
PIPED = "< pipe"
_MAX_WORDS = 200
SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "ash"}
WRAPPERS = {
    *("env", "sudo", "doas", "command", "builtin", "exec", "nohup", "nice", "ionice", "time", "timeout", "xargs"),
    *("stdbuf", "setsid", "find", "busybox", "chroot", "flock", "strace", "unshare", "caffeinate", "coproc", "!"),
}
_EVALUATORS = {"eval", "watch", "trap", "su", "env", "flock"}
_KEYWORDS = {"for", "select", "case", "if", "then", "else", "elif", "while", "until", "do", "function", "{", "}"}
_UNDERSTOOD = {
    *("program", "list", "pipeline", "command", "command_name", "redirected_statement", "subshell", "comment"),
    *("compound_statement", "negated_command", "command_substitution", "process_substitution", "file_redirect"),
    *("heredoc_redirect", "heredoc_start", "heredoc_body", "heredoc_end", "heredoc_content", "herestring_redirect"),
    *("word", "number", "string", "string_content", "raw_string", "concatenation", "file_descriptor"),
    *("simple_expansion", "variable_name", "special_variable_name", "if_statement", "else_clause", "elif_clause"),
    *("while_statement", "do_group"),
}
# Where the parser and a real shell are known to disagree: control characters, and a line joined mid-word.
_TREACHEROUS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]|\S\\\n|\n\\|(?:^|\s)\\[ \t]")
_KNOWN_FOLDER = re.compile(r"^\$(?:(?:HOME|PWD)\b|\{(?:HOME|PWD)\})")
_PATH_IN_KNOWN_FOLDER = re.compile(r'"?\$(?:HOME|PWD|\{HOME\}|\{PWD\})"?(?:/[\w./ "-]*)?')
_JOINING = ("pipeline", "list", "redirected_statement")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


class Word(NamedTuple):
    text: str
    dynamic: bool = False  # Its value is known only when it runs.
    glob: bool = False

    @property
    def outline(self) -> str:
        """Unquoted, with `$HOME` and `$PWD` at its start as `~` and `.`. Any other expansion stays as written."""
        if not self.dynamic:
            return self.text
        unquoted = re.sub(r"\$?['\"]|\\", "", self.text)
        return _KNOWN_FOLDER.sub(lambda match: "~" if "HOME" in match[0] else ".", unquoted)

    @property
    def is_unknown(self) -> bool:
        """Its outline is not all that it may come to."""
        return self.dynamic and not _PATH_IN_KNOWN_FOLDER.fullmatch(self.text)


class Command(NamedTuple):
    words: tuple[Word, ...]
    assignments: tuple[str, ...] = ()
    input: str = ""  # What it is given to read: `<< TEXT`, `< FILE` or `PIPED`.

    @property
    def text(self) -> str:
        return " ".join([*self.assignments, *(word.text for word in self.words)])


@dataclass
class Script:
    """`commands` are as written. `hidden` are those behind `sudo`, `sh -c` and the like."""

    commands: list[Command] = field(default_factory=list)
    hidden: list[Command] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    joined: list[str] = field(default_factory=list)  # The pipelines, lists and redirections, as written.
    understood: bool = True

    def absorb(self, inner: "Script") -> None:
        """Add a script that one of these commands runs."""
        self.hidden += inner.commands + inner.hidden
        self.writes += inner.writes
        self.reads += inner.reads
        self.joined += inner.joined
        self.understood &= inner.understood


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _word(node: "Node") -> Word:
    source = _source(node)
    expanding = _QUOTED.sub(lambda m: re.sub(r"\\.", "", m[0]) if m[0][0] == '"' else "", source)
    bare = _QUOTED.sub("", source)
    if re.search(r"`|\$(?!\"|$)", expanding) or re.search(r"\$|[<>]\(|\{.*(,|\.\.).*\}", bare):
        return Word(source, dynamic=True)
    try:
        (value,) = shlex.split(source)
    except ValueError:
        return Word(source, dynamic=True)
    return Word(value, glob=bool(re.search(r"[*?\[]", bare)))


def _command(node: "Node") -> Command:
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    assignments = tuple(_source(child) for child in node.children if child.type == "variable_assignment")
    return Command(tuple(map(_word, parts)), assignments, _input(node))


def _given_by(redirects: "Iterable[Node]") -> str:
    given = []
    for node in redirects:
        parts = {child.type: child for child in node.children}
        if node.type == "heredoc_redirect":
            body = _source(parts["heredoc_body"]) if "heredoc_body" in parts else ""
            given.append(f"<< {_escaped_layout(body)}")
        elif node.type == "herestring_redirect" or parts.keys() & {"<", "<&"}:
            given.append(_escaped_layout(_source(node)))
    return " ".join(given)


def _escaped_layout(text: str) -> str:
    """One line, in which line ends and indentation still count."""
    return re.sub(r"\n *", lambda match: "⏎" + "·" * (len(match[0]) - 1), text.rstrip("\n")).replace("\t", "⇥")


def _input(command: "Node") -> str:
    """From the nearest redirection or pipe around it. The parser hangs a list's last redirection on the whole list."""
    node, is_last = command, True
    given = _given_by(command.children_by_field_name("redirect"))
    while not given and (parent := node.parent):
        if parent.type == "pipeline" and node.prev_sibling:
            return PIPED
        if parent.type in ("pipeline", "list"):
            is_last &= node.next_named_sibling is None
        elif parent.type != "redirected_statement":
            is_last = True
        elif is_last and node == parent.child_by_field_name("body"):
            given = _given_by(parent.named_children[1:])
        node = parent
    return given


def _redirect(node: "Node", script: Script) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    targets = [_word(child) for child in node.children_by_field_name("destination")]
    if len(targets) > 1:  # In `git >log push`, the parser takes `push` for a second file.
        script.understood = False
    for target in targets[:1]:
        is_descriptor = operator in (">&", "<&") and re.fullmatch(r"\d+|-", target.text)
        if not is_descriptor and target.text not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            is_file = operator == "<" and not target.text.startswith(("/dev/tcp", "/dev/udp"))
            (script.reads if is_file else script.writes).append(target)


def _visit(node: "Node", script: Script) -> None:
    if node.type in _JOINING and len(script.joined) < _MAX_WORDS:
        script.joined.append(_source(node))
    if node.type == "command":
        script.commands.append(_command(node))
    elif node.type == "file_redirect":
        _redirect(node, script)
    elif node.type == "heredoc_redirect":
        parts = {child.type: _source(child) for child in node.children}
        expands = not re.search(r"['\"\\]", parts.get("heredoc_start", ""))
        if node.children_by_field_name("argument") or (expands and re.search("[$`]", parts.get("heredoc_body", ""))):
            script.understood = False
    elif node.type == "command_substitution" and re.match(r"`.*\\", _source(node), re.DOTALL):
        script.understood = False
    is_prefix = node.type == "variable_assignment" and node.parent is not None and node.parent.type == "command"
    is_variable = node.type == "expansion" and re.fullmatch(r"\$\{\w+\}", _source(node))
    if node.is_named and node.type not in _UNDERSTOOD and not is_prefix and not is_variable:
        script.understood = False


def unwrap(command: Command, script: Script, depth: int) -> None:
    """Wrappers' options differ too much to skip exactly, so every tail of their arguments counts as a command."""
    words = command.words
    if not words or words[0].dynamic or words[0].glob:
        script.understood = False
        return
    if any(word.text in _KEYWORDS for word in words[: 3 if words[0].text in ("time", "coproc") else 1]):
        script.understood = False  # The parser has taken `! for …` or `time { …` for a simple command.
    wraps = os.path.basename(words[0].text) in WRAPPERS
    if wraps and (len(words) > _MAX_WORDS or any(word.dynamic for word in words)):
        script.understood = False
    for start in range(min(len(words), _MAX_WORDS) if wraps else 1):
        program, arguments = os.path.basename(words[start].text), words[start + 1 :]
        if start:
            script.hidden.append(Command(words[start:], input=command.input))
        if program in SHELLS and not any(re.fullmatch(r"-\w*c\w*", word.text) for word in arguments):
            runs_file = any(word.text[:1] not in "-/" and not word.dynamic for word in arguments[:1])
            script.understood &= runs_file
        elif program in SHELLS or program in _EVALUATORS:
            sources = [word.text for word in arguments if program in SHELLS or " " in word.text]
            if program in ("eval", "watch"):
                sources = [" ".join(word.text for word in arguments if program == "eval" or word.text[:1] != "-")]
            script.understood &= not any(word.dynamic for word in arguments)
            for source in sources:
                script.absorb(parse(re.sub(r"^(-S|--split-string=)", "", source), depth + 1))


def parse(source: str, depth: int = 0) -> Script:
    if len(source) > MAX_LENGTH or depth > 4:
        return Script(understood=False)
    root = _parser().parse(source.encode(errors="replace")).root_node
    script = Script(understood=not root.has_error and not _TREACHEROUS.search(source))
    nodes = [root]
    while nodes:
        node = nodes.pop()
        _visit(node, script)
        nodes += reversed(node.children)
    for command in script.commands:
        unwrap(command, script, depth)
    return script
