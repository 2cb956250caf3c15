"""This module holds the short list of shell commands that count as reading, and checks their options."""

import re

from .shell import Command

# No option of these programs writes a file or starts another program. The first group reads no file either.
_READING_NO_FILE = {"pwd", "echo", "true", "false", "cd", "basename", "dirname", "which", "whoami", "uname", "tr"}
_LISTING = {"ls", "stat", "du", "realpath", "readlink"}
_PRINTING = {"cat", "head", "tail", "wc", "nl", "cut", "grep", "egrep", "fgrep", "diff", "cmp"}

# These programs have options that write or start something, so each option must be one that we know to be safe.
_SAFE_OPTIONS = {
    "sort": r"-[bdfghnruVz]+|-[kt].*",
    "uniq": r"-[cdiu]+",
    "tree": r"-[adfFL]+|-I|--gitignore",
    "rg": r"-[cFHiIlLnNoqsSuUvwx]*([ABCegmtT].*)?|--(files|files-with-matches|hidden|no-ignore|no-heading|json|count"
    r"|line-number|ignore-case|smart-case|fixed-strings|(glob|type|color|context|max-count|max-depth)(=.*)?)?",
    "find": r"-(i?name|i?path|i?regex|type|(max|min)depth|size|[mc](time|min)|newer|empty|not|[oa]|or|and|prune"
    r"|print0?|[LP]|\d+\w?)",
}
_SAFE_GIT_OPTIONS = (
    r"-[abiElnpqrRsuvwzMC]+|-[UnLSGAB]?\d.*|-[SGe].*|--((short|num)?stat|name-only|name-status|cached|staged|oneline"
    r"|graph|all|short|branch|porcelain|patch|no-patch|no-color|no-ext-diff|no-merges|follow|reverse|check|others"
    r"|exclude-standard|show-toplevel|show-current|abbrev-ref|verify|list|(pretty|format|date|decorate|unified|color"
    r"|max-count|since|until|author|grep|diff-filter|porcelain|untracked-files)(=.*)?)?"
)
_GIT_COMMANDS = {"status", "diff", "log", "show", "blame", "grep", "ls-files", "ls-tree", "rev-parse", "branch"}
_GIT_BRANCH_LISTING = {"-a", "-r", "-v", "--show-current"}
_GIT_SHOWING_CONTENT = {"diff", "log", "show", "grep", "blame", "-v"}
_RECURSIVE_GREP_OPTION = re.compile(r"-\w*[rRd]|--(rec|der|dir)")


def is_read_only(command: Command) -> bool:
    """Say whether the command certainly changes nothing and starts no other program."""
    if command.assignments or not command.words or any(word.dynamic for word in command.words):
        return False
    program, *arguments = (word.text for word in command.words)
    if program in _READING_NO_FILE or program in _LISTING or program in _PRINTING:
        return True
    may_expand_to_an_option = any(word.glob and word.text[0] in "*?[-" for word in command.words)
    if may_expand_to_an_option:
        return False

    if program == "sed":
        return _is_sed_printing_lines(arguments)
    if program == "git":
        return _is_git_reading(arguments)
    if program == "uniq" and (_operands(arguments) or "--" in arguments):
        return False  # uniq writes to its second operand.
    return program in _SAFE_OPTIONS and _has_only_options(_SAFE_OPTIONS[program], arguments)


def reads_files(command: Command) -> bool:
    """Say whether the command may read a file that it names."""
    return bool(command.words) and command.words[0].text not in _READING_NO_FILE


def searches_folders(command: Command) -> bool:
    """Say whether the command can print the content of files that it does not name."""
    if not command.words:
        return False
    program, *arguments = (word.text for word in command.words)
    if program == "git":
        return any(argument in _GIT_SHOWING_CONTENT for argument in arguments)
    if program in ("grep", "egrep", "fgrep"):
        return any(_RECURSIVE_GREP_OPTION.match(argument) for argument in arguments)
    return program in ("rg", "diff")


def _is_sed_printing_lines(arguments: list[str]) -> bool:
    """Accept only the form `sed -n 10,20p FILE…`, with no other option."""
    if len(arguments) < 2 or arguments[0] != "-n":
        return False
    prints_a_range = re.fullmatch(r"\d+(,(\d+|\$))?p", arguments[1]) is not None
    return prints_a_range and _operands(arguments) == arguments[1:]


def _is_git_reading(arguments: list[str]) -> bool:
    words = [argument for argument in arguments if argument != "--no-pager"]
    if not words:
        return False
    subcommand, *rest = words
    if subcommand not in _GIT_COMMANDS:
        return False
    if subcommand == "branch" and not _GIT_BRANCH_LISTING.issuperset(rest):
        return False
    return _has_only_options(_SAFE_GIT_OPTIONS, rest)


def _operands(arguments: list[str]) -> list[str]:
    return [argument for argument in arguments if not argument.startswith("-")]


def _has_only_options(safe_options: str, arguments: list[str]) -> bool:
    return all(re.fullmatch(safe_options, argument) for argument in arguments if argument.startswith("-"))
