"""This module takes a shell command apart into the programs that it runs and the files that it redirects."""

import os
import re
import shlex
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ..model.patterns import lazy_pattern

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_LENGTH = 100_000
PIPED = "< pipe"
_MAX_WORDS = 200
_MAX_DEPTH = 4
SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "ash"}
# These programs run a command that stands among their arguments.
WRAPPERS = {
    *("env", "sudo", "doas", "command", "builtin", "exec", "nohup", "nice", "ionice", "time", "timeout", "xargs"),
    *("stdbuf", "setsid", "find", "busybox", "chroot", "flock", "strace", "unshare", "caffeinate", "coproc", "!"),
}
# These programs may run a whole command line that they are given as text.
_EVALUATORS = {"eval", "watch", "trap", "su", "env", "flock"}
_KEYWORDS = {"for", "select", "case", "if", "then", "else", "elif", "while", "until", "do", "function", "{", "}"}
# A script with any other type of syntax node is not understood.
_UNDERSTOOD = {
    *("program", "list", "pipeline", "command", "command_name", "redirected_statement", "subshell", "comment"),
    *("compound_statement", "negated_command", "command_substitution", "process_substitution", "file_redirect"),
    *("heredoc_redirect", "heredoc_start", "heredoc_body", "heredoc_end", "heredoc_content", "herestring_redirect"),
    *("word", "number", "string", "string_content", "raw_string", "concatenation", "file_descriptor"),
    *("simple_expansion", "variable_name", "special_variable_name", "if_statement", "else_clause", "elif_clause"),
    *("while_statement", "do_group"),
}
# The parser and a real shell are known to disagree on control characters, and on a line that is joined mid-word.
_TREACHEROUS = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f]|\S\\\n|\n\\|(?:^|\s)\\[ \t]")
_KNOWN_FOLDER = lazy_pattern(r"^\$(?:(?:HOME|PWD)\b|\{(?:HOME|PWD)\})")
_PATH_IN_KNOWN_FOLDER = lazy_pattern(r'"?\$(?:HOME|PWD|\{HOME\}|\{PWD\})"?(?:/[\w./ "-]*)?')
_JOINING = ("pipeline", "list", "redirected_statement")
_QUOTED = lazy_pattern(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


class Word(NamedTuple):
    """A word is a program's name, an argument or a redirected file. Its text is unquoted, unless it is dynamic."""

    text: str
    dynamic: bool = False  # Its value is known only when it runs.
    glob: bool = False

    @property
    def outline(self) -> str:
        """Return our best guess at the value.

        That is the unquoted text, with a leading `$HOME` as `~` and a leading `$PWD` as `.`. Any other expansion
        stays as it is written.
        """
        if not self.dynamic:
            return self.text
        unquoted = re.sub(r"\$?['\"]|\\", "", self.text)
        return _KNOWN_FOLDER.sub(lambda match: "~" if "HOME" in match[0] else ".", unquoted)

    @property
    def is_unknown(self) -> bool:
        """Say whether the value may turn out to be something other than the outline."""
        return self.dynamic and not _PATH_IN_KNOWN_FOLDER.fullmatch(self.text)


class ShellCommand(NamedTuple):
    """A command is one program with its arguments, and the variables that are assigned before it."""

    words: tuple[Word, ...]
    assignments: tuple[str, ...] = ()
    input: str = ""  # What it is given to read: `<< TEXT`, `< FILE` or `PIPED`.

    @property
    def text(self) -> str:
        return " ".join([*self.assignments, *(word.text for word in self.words)])


class Script(Struct):
    """A script is all that a shell line runs and redirects. If it is not `understood`, it may do more than that."""

    commands: list[ShellCommand] = []  # The commands as they are written.
    hidden: list[ShellCommand] = []  # The commands behind `sudo`, `sh -c` and the like.
    writes: list[Word] = []
    reads: list[Word] = []
    joined: list[str] = []  # The pipelines, lists and redirections, as they are written.
    understood: bool = True

    @property
    def all_commands(self) -> list[ShellCommand]:
        return self.commands + self.hidden

    @property
    def redirects_to_unknown_files(self) -> bool:
        return any(word.dynamic for word in self.writes + self.reads)

    def absorb(self, inner: "Script") -> None:
        """Add a script that one of these commands runs."""
        self.hidden += inner.all_commands
        self.writes += inner.writes
        self.reads += inner.reads
        self.joined += inner.joined
        self.understood &= inner.understood


def parse(source: str, depth: int = 0) -> Script:
    """Parse a shell line. `depth` counts the commands, such as `sh -c`, inside which it was found."""
    if len(source) > MAX_LENGTH or depth > _MAX_DEPTH:
        return Script(understood=False)
    root = _parser().parse(source.encode(errors="replace")).root_node
    script = Script(understood=not root.has_error and not _TREACHEROUS.search(source))
    unvisited = [root]
    while unvisited:
        node = unvisited.pop()
        _visit(node, script)
        unvisited += reversed(node.children)
    for command in script.commands:
        unwrap(command, script, depth)
    return script


# Looking behind wrappers and shells.


def unwrap(command: ShellCommand, script: Script, depth: int) -> None:
    """Add to the script's hidden commands those that this command runs, if it is a wrapper or a shell."""
    words = command.words
    if not words or words[0].dynamic or words[0].glob:
        script.understood = False
        return
    if _starts_with_a_keyword(words):
        script.understood = False

    _add_evaluated_lines(words, script, depth)
    if os.path.basename(words[0].text) not in WRAPPERS:
        return
    if len(words) > _MAX_WORDS or any(word.dynamic for word in words):
        script.understood = False
    # Wrappers' options differ too much to skip exactly, so every tail of their arguments counts as a command.
    for start in range(1, min(len(words), _MAX_WORDS)):
        tail = words[start:]
        script.hidden.append(ShellCommand(tail, input=command.input))
        _add_evaluated_lines(tail, script, depth)


def _starts_with_a_keyword(words: tuple[Word, ...]) -> bool:
    """Say whether the parser has taken something like `! for …` or `time { …` for a simple command."""
    if words[0].text in ("time", "coproc"):
        return any(word.text in _KEYWORDS for word in words[:3])
    return words[0].text in _KEYWORDS


def _add_evaluated_lines(words: tuple[Word, ...], script: Script, depth: int) -> None:
    """Parse the lines that a command such as `sh -c` or `eval` runs, and add them to the script."""
    program = os.path.basename(words[0].text)
    if program not in SHELLS and program not in _EVALUATORS:
        return
    arguments = words[1:]
    if program in SHELLS and not any(re.fullmatch(r"-\w*c\w*", word.text) for word in arguments):
        # Without -c, a shell runs either a file, as any program might, or an input that we cannot see.
        if not _starts_with_a_script_file(arguments):
            script.understood = False
        return

    if any(word.dynamic for word in arguments):
        script.understood = False
    for line in _evaluated_lines(program, [word.text for word in arguments]):
        without_env_option = re.sub(r"^(-S|--split-string=)", "", line)
        script.absorb(parse(without_env_option, depth + 1))


def _starts_with_a_script_file(arguments: tuple[Word, ...]) -> bool:
    if not arguments or arguments[0].dynamic:
        return False
    first_character = arguments[0].text[:1]
    return first_character not in ("", "-", "/")


def _evaluated_lines(program: str, arguments: list[str]) -> list[str]:
    if program in SHELLS:
        return arguments
    if program == "eval":
        return [" ".join(arguments)]
    if program == "watch":
        return [" ".join(argument for argument in arguments if not argument.startswith("-"))]
    return [argument for argument in arguments if " " in argument]


# Reading the syntax tree.


@cache
def _parser() -> "Parser":
    # A run that judges no command does not need these, and importing them would slow its start.
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))


def _source(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _visit(node: "Node", script: Script) -> None:
    """Add to the script what one node does, leaving its children to the caller."""
    if node.type in _JOINING and len(script.joined) < _MAX_WORDS:
        script.joined.append(_source(node))
    if node.type == "command":
        script.commands.append(_command(node))
    elif node.type == "file_redirect":
        _add_redirection(node, script)
    if not _is_understood(node):
        script.understood = False


def _is_understood(node: "Node") -> bool:
    node_type = node.type
    if node_type == "heredoc_redirect":
        return _is_plain_heredoc(node)
    if node_type == "command_substitution":
        has_backslash_in_backticks = re.match(r"`.*\\", _source(node), re.DOTALL)
        return not has_backslash_in_backticks
    if not node.is_named or node_type in _UNDERSTOOD:
        return True
    if node_type == "variable_assignment":  # We understand only one that is for a single command.
        return node.parent is not None and node.parent.type == "command"
    if node_type == "expansion":  # We understand only a plain `${NAME}`.
        return re.fullmatch(r"\$\{\w+\}", _source(node)) is not None
    return False


def _is_plain_heredoc(node: "Node") -> bool:
    """Say whether a here-document is fixed text, with no arguments of its command after the `<<`."""
    if node.children_by_field_name("argument"):
        return False
    parts = {child.type: _source(child) for child in node.children}
    is_quoted = re.search(r"['\"\\]", parts.get("heredoc_start", ""))
    has_expansions = re.search("[$`]", parts.get("heredoc_body", ""))
    return bool(is_quoted) or not has_expansions


def _add_redirection(node: "Node", script: Script) -> None:
    destinations = node.children_by_field_name("destination")
    if not destinations:
        return
    if len(destinations) > 1:  # In `git >log push`, the parser takes `push` for a second file.
        script.understood = False
    operator = next((child.type for child in node.children if not child.is_named), "")
    target = _word(destinations[0])
    is_descriptor = operator in (">&", "<&") and re.fullmatch(r"\d+|-", target.text)
    if is_descriptor or target.text in ("/dev/null", "/dev/stdout", "/dev/stderr"):
        return
    opens_a_connection = target.text.startswith(("/dev/tcp", "/dev/udp"))
    if operator == "<" and not opens_a_connection:
        script.reads.append(target)
    else:
        script.writes.append(target)


def _command(node: "Node") -> ShellCommand:
    word_nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    assignments = tuple(_source(child) for child in node.children if child.type == "variable_assignment")
    return ShellCommand(tuple(map(_word, word_nodes)), assignments, _input(node))


def _word(node: "Node") -> Word:
    source = _source(node)
    # The shell expands variables and commands inside double quotes too, but braces and globs only outside quotes.
    outside_single_quotes = _QUOTED.sub(_expanded_part, source)
    outside_quotes = _QUOTED.sub("", source)
    has_substitution = re.search(r"`|\$(?!\"|$)", outside_single_quotes)
    if has_substitution or re.search(r"\$|[<>]\(|\{.*(,|\.\.).*\}", outside_quotes):
        return Word(source, dynamic=True)
    try:
        (value,) = shlex.split(source)
    except ValueError:
        return Word(source, dynamic=True)
    return Word(value, glob=bool(re.search(r"[*?\[]", outside_quotes)))


def _expanded_part(quoted: re.Match[str]) -> str:
    """Return the part of a quoted text in which the shell still expands `$` and backticks."""
    if quoted[0].startswith('"'):
        return re.sub(r"\\.", "", quoted[0])
    return ""


def _input(command: "Node") -> str:
    """Describe what a command is given to read, by the nearest redirection or pipe around it."""
    given = _input_from(command.children_by_field_name("redirect"))
    node = command
    # The parser hangs a list's last redirection on the whole list, though only the last command receives it.
    is_last = True
    while not given:
        parent = node.parent
        if parent is None:
            break
        if parent.type == "pipeline" and node.prev_sibling:
            return PIPED
        if parent.type in ("pipeline", "list"):
            is_last = is_last and node.next_named_sibling is None
        elif parent.type != "redirected_statement":
            is_last = True
        elif is_last and node == parent.child_by_field_name("body"):
            given = _input_from(parent.named_children[1:])
        node = parent
    return given


def _input_from(redirections: "Iterable[Node]") -> str:
    inputs = []
    for node in redirections:
        parts = {child.type: child for child in node.children}
        if node.type == "heredoc_redirect":
            body = ""
            if "heredoc_body" in parts:
                body = _source(parts["heredoc_body"])
            inputs.append(f"<< {_on_one_line(body)}")
        elif node.type == "herestring_redirect" or "<" in parts or "<&" in parts:
            inputs.append(_on_one_line(_source(node)))
    return " ".join(inputs)


def _on_one_line(text: str) -> str:
    """Replace line ends, indentation and tabs by visible signs, so that they still count when a rule is matched."""

    def visible(line_end_and_indent: re.Match[str]) -> str:
        return line_end_and_indent[0].replace("\n", "⏎").replace(" ", "·")

    return re.sub(r"\n *", visible, text.rstrip("\n")).replace("\t", "⇥")
