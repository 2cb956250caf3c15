"""This module says whether a `bash` pattern covers one command.

A deny reads its pattern widely, and an allow reads it as it is written.
"""

import os
import re
from collections.abc import Sequence
from functools import cache

from . import globs
from .runners import after_options
from .shell import PIPED, SHELLS, ShellCommand

_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|php|lua|tclsh|pwsh)[\d.]*|deno|bun|R|Rscript|julia|osascript")
_OBEYS_ITS_INPUT = {"psql", "mysql", "sqlite3", "mongosh", "redis-cli", "xargs", "parallel", "ed", "ex", "at", "ssh"}
# These programs spell long options with one dash, so `-name` is not four short flags.
_HAS_NO_SHORT_FLAGS = {"find", "terraform", "tofu", "java", "go", "openssl", "ffmpeg", "gcc", "clang"}
_SHORT_FLAGS = re.compile(r"-[a-z0-9]{1,6}")
_USUAL_LONG_FLAGS = {"r": "--recursive", "f": "--force", "d": "--delete"}
_HAS_THE_USUAL_FLAGS = {"rm", "git", "cp", "mv", "chmod", "chown"}
_OPERATOR = re.compile(r"\s*(\|\||&&|>>|[|;><])\s*")
_MAX_WORDS = 300


def is_interpreter(program: str) -> bool:
    """Say whether the program runs code that it is given."""
    return program in SHELLS or program in _OBEYS_ITS_INPUT or bool(_INTERPRETER.fullmatch(program))


def obeys_its_arguments(program: str) -> bool:
    """Say whether the program takes what to do from its later arguments, as `ssh` and `psql` do."""
    return program in _OBEYS_ITS_INPUT


def obeys_a_pipe(command: ShellCommand) -> bool:
    """Say whether the command takes what is piped into it as a program, and not only as data."""
    if command.input != PIPED:
        return False
    names = [os.path.basename(word.text) for word in command.words]
    for index, name in enumerate(names):
        if name in _OBEYS_ITS_INPUT:
            return True
        if is_interpreter(name) and _names_no_script(names[index + 1 :]):
            return True
    return False


def _names_no_script(arguments: list[str]) -> bool:
    return all(argument.startswith("-") or argument == "stdin" for argument in arguments)


def whole_text(command: ShellCommand) -> str:
    """Return the command's text followed by its input. Mere data from a pipe is left out."""
    is_piped_data = command.input == PIPED and not obeys_a_pipe(command)
    if not command.input or is_piped_data:
        return command.text
    return f"{command.text} {command.input}"


def allows(pattern: str, command: ShellCommand) -> bool:
    """Say whether an allow covers the command. It covers the input only if it spells that out, or ends in `*`."""
    if not globs.matches_command(pattern, whole_text(command)):
        return False
    names_the_input = bool(command.input) and " <" in pattern
    return names_the_input or globs.matches_command(pattern, command.text)


def denies(pattern: str, command: ShellCommand) -> bool:
    """Say whether a deny covers the command.

    The program may be named by any path and in any letter case. It may have more arguments than the pattern, and
    its options may stand anywhere.
    """
    pattern = globs.composed(pattern)
    words = [globs.composed(word.text) for word in command.words]
    short_words = list(words)  # The same words, with the program's folder left out.
    if words:
        short_words[0] = os.path.basename(words[0])

    texts = {globs.composed(whole_text(command)), globs.composed(command.text), " ".join(words), " ".join(short_words)}
    if any(_matches_the_start(pattern, text) for text in texts):
        return True
    return _matches_in_any_order(pattern, short_words)


def denies_joined(pattern: str, source: str) -> bool:
    """Say whether a deny such as `curl * | sh`, which no single command can match, covers a whole pipeline or list."""
    if not _OPERATOR.search(pattern):
        return False
    unquoted = re.sub("['\"]", "", source)
    return _matches_the_start(_evenly_spaced(pattern), _evenly_spaced(unquoted))


def _evenly_spaced(text: str) -> str:
    return _OPERATOR.sub(r" \1 ", globs.composed(text)).strip()


def _matches_the_start(pattern: str, text: str) -> bool:
    return globs.matches_command(pattern, text) or globs.matches_command(f"{pattern} *", text)


def _matches_in_any_order(pattern: str, words: list[str]) -> bool:
    """Match the program, then the pattern's flags wherever they stand, then its operands."""
    program, *wanted = pattern.split()
    if not words or not globs.matches(os.path.basename(program), words[0]):
        return False
    flags = [each for each in wanted if each.startswith("-") and len(each) > 1]
    operands = [each for each in wanted if each not in flags]
    return all(_has_flag(flag, words) for flag in flags) and _has_operands(operands, words[:_MAX_WORDS])


def _has_flag(flag: str, words: Sequence[str]) -> bool:
    """Say whether the command has this flag: as written, among other short flags, or in its long or short form."""
    program = words[0]
    options = [word for word in words[1:] if word.startswith("-")]
    for option in options:
        option_name = option.partition("=")[0]
        if globs.matches(flag, option) or globs.matches(flag, option_name):
            return True
    if program in _HAS_NO_SHORT_FLAGS:
        return False

    long_flags: dict[str, str] = {}
    if program in _HAS_THE_USUAL_FLAGS:
        long_flags = _USUAL_LONG_FLAGS
    letters = {letter for letter, long_flag in long_flags.items() if long_flag in options}
    for option in options:
        if _SHORT_FLAGS.fullmatch(option):
            letters.update(option[1:])

    wanted = flag.rstrip("*")
    if _SHORT_FLAGS.fullmatch(wanted):
        return letters.issuperset(wanted[1:])
    return any(wanted == long_flags.get(letter) for letter in letters)


def _has_operands(wanted: Sequence[str], words: Sequence[str]) -> bool:
    """Say whether the command has these operands in this order, with nothing but options between them."""

    @cache
    def rest_fits(matched: int, start: int) -> bool:
        """Say whether the operands after the first `matched` ones fit the words from `start` on."""
        if matched == len(wanted):
            return True
        operand = wanted[matched]
        if operand == "*":
            return any(rest_fits(matched + 1, index) for index in range(start, len(words) + 1))
        for index in after_options(words, start):
            if globs.matches(operand, words[index]) and rest_fits(matched + 1, index + 1):
                return True
        return False

    return len(wanted) <= _MAX_WORDS and rest_fits(0, 1)
