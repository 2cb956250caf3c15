"""The short list of shell commands that count as reading, with their options checked."""

import re

from .shell import Command

# No option of these writes a file or starts a program.
_SILENT = {"pwd", "echo", "true", "false", "cd", "basename", "dirname", "which", "whoami", "uname", "tr"}
_LISTING = {"ls", "stat", "du", "realpath", "readlink"}
_PRINTING = {"cat", "head", "tail", "wc", "nl", "cut", "grep", "egrep", "fgrep", "diff", "cmp"}

# These have options that do, so each option must be a known one.
_OPTIONS = {
    "sort": r"-[bdfghnruVz]+|-[kt].*",
    "uniq": r"-[cdiu]+",
    "tree": r"-[adfFL]+|-I|--gitignore",
    "rg": r"-[cFHiIlLnNoqsSuUvwx]*([ABCegmtT].*)?|--(files|files-with-matches|hidden|no-ignore|no-heading|json|count"
    r"|line-number|ignore-case|smart-case|fixed-strings|(glob|type|color|context|max-count|max-depth)(=.*)?)?",
    "find": r"-(i?name|i?path|i?regex|type|(max|min)depth|size|[mc](time|min)|newer|empty|not|[oa]|or|and|prune"
    r"|print0?|[LP]|\d+\w?)",
}
_GIT_OPTIONS = (
    r"-[abiElnpqrRsuvwzMC]+|-[UnLSGAB]?\d.*|-[SGe].*|--((short|num)?stat|name-only|name-status|cached|staged|oneline"
    r"|graph|all|short|branch|porcelain|patch|no-patch|no-color|no-ext-diff|no-merges|follow|reverse|check|others"
    r"|exclude-standard|show-toplevel|show-current|abbrev-ref|verify|list|(pretty|format|date|decorate|unified|color"
    r"|max-count|since|until|author|grep|diff-filter|porcelain|untracked-files)(=.*)?)?"
)
_GIT_COMMANDS = {"status", "diff", "log", "show", "blame", "grep", "ls-files", "ls-tree", "rev-parse", "branch"}


def is_read_only(command: Command) -> bool:
    if command.assignments or not command.words or any(word.dynamic for word in command.words):
        return False
    program, *arguments = (word.text for word in command.words)
    if program in _SILENT or program in _LISTING or program in _PRINTING:
        return True
    if any(word.glob and word.text[0] in "*?[-" for word in command.words):  # It could expand to an option.
        return False
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if program == "sed":
        prints = len(arguments) > 1 and arguments[0] == "-n" and re.fullmatch(r"\d+(,(\d+|\$))?p", arguments[1])
        return bool(prints) and len(operands) == len(arguments) - 1
    if program == "git":
        name, *arguments = [argument for argument in arguments if argument != "--no-pager"] or [""]
        if name not in _GIT_COMMANDS or (name == "branch" and set(arguments) - {"-a", "-r", "-v", "--show-current"}):
            return False
    elif program not in _OPTIONS or (program == "uniq" and (operands or "--" in arguments)):
        return False
    known = _GIT_OPTIONS if program == "git" else _OPTIONS[program]
    return all(re.fullmatch(known, argument) for argument in arguments if argument.startswith("-"))


def reads_files(command: Command) -> bool:
    return bool(command.words) and command.words[0].text not in _SILENT


def searches_folders(command: Command) -> bool:
    """It can print the content of files that it does not name."""
    program, *arguments = [word.text for word in command.words] or [""]
    if program == "git":
        return bool({"diff", "log", "show", "grep", "blame", "-v"} & set(arguments))
    if program in ("grep", "egrep", "fgrep"):
        return any(re.match(r"-\w*[rRd]|--(rec|der|dir)", argument) for argument in arguments)
    return program in ("rg", "diff")
