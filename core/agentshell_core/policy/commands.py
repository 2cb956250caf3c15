"""Whether a `bash` pattern covers one command. A deny reads it widely, and an allow as it is written."""

import os
import re
from collections.abc import Sequence
from functools import cache

from . import globs
from .runners import after_options
from .shell import PIPED, SHELLS, Command

_INTERPRETER = re.compile(r"(python|pypy|node|ruby|perl|php|lua|tclsh|pwsh)[\d.]*|deno|bun|R|Rscript|julia|osascript")
_OBEYS_ITS_INPUT = {"psql", "mysql", "sqlite3", "mongosh", "redis-cli", "xargs", "parallel", "ed", "ex", "at", "ssh"}
_HAS_NO_SHORT_FLAGS = {"find", "terraform", "tofu", "java", "go", "openssl", "ffmpeg", "gcc", "clang"}
_SHORT_FLAGS = re.compile(r"-[a-z0-9]{1,6}")
_LONG_FOR = {"r": "--recursive", "f": "--force", "d": "--delete"}
_HAS_THE_USUAL_FLAGS = {"rm", "git", "cp", "mv", "chmod", "chown"}
_OPERATOR = re.compile(r"\s*(\|\||&&|>>|[|;><])\s*")
_MAX_WORDS = 300


def is_interpreter(program: str) -> bool:
    return program in SHELLS or program in _OBEYS_ITS_INPUT or bool(_INTERPRETER.fullmatch(program))


def obeys_a_pipe(command: Command) -> bool:
    """What is piped into it is a program, and not only data."""
    if command.input != PIPED:
        return False
    names = [os.path.basename(word.text) for word in command.words]
    return any(
        name in _OBEYS_ITS_INPUT
        or (is_interpreter(name) and all(each.startswith("-") or each == "stdin" for each in names[at + 1 :]))
        for at, name in enumerate(names)
    )


def whole_text(command: Command) -> str:
    """With what it reads from its input, unless that is data from a pipe."""
    has_input = command.input and (command.input != PIPED or obeys_a_pipe(command))
    return f"{command.text} {command.input}" if has_input else command.text


def allows(pattern: str, command: Command) -> bool:
    """A pattern covers a command's input only if it spells that out, or ends in `*`."""
    names_the_input = bool(command.input) and " <" in pattern
    return globs.matches_command(pattern, whole_text(command)) and (
        names_the_input or globs.matches_command(pattern, command.text)
    )


def denies(pattern: str, command: Command) -> bool:
    """By any path, in any letter case, with more arguments, and with its options anywhere."""
    pattern, words = pattern.lower(), [word.text.lower() for word in command.words]
    named = [os.path.basename(words[0]), *words[1:]] if words else []
    texts = {whole_text(command).lower(), command.text.lower(), " ".join(words), " ".join(named)}
    if any(globs.matches_command(each, text) for each in (pattern, f"{pattern} *") for text in texts):
        return True
    program, *wanted = pattern.split()
    if not (named and globs.matches(os.path.basename(program), named[0])):
        return False
    flags = [each for each in wanted if each.startswith("-") and len(each) > 1]
    operands = [each for each in wanted if each not in flags]
    return all(_has_flag(flag, named) for flag in flags) and _has_operands(operands, named[:_MAX_WORDS])


def denies_joined(pattern: str, source: str) -> bool:
    """For a pattern such as `curl * | sh`, which no single command can match."""
    if not _OPERATOR.search(pattern):
        return False
    spaced, line = (_OPERATOR.sub(r" \1 ", text.lower()).strip() for text in (pattern, re.sub("['\"]", "", source)))
    return any(globs.matches_command(each, line) for each in (spaced, f"{spaced} *"))


def _has_flag(flag: str, words: Sequence[str]) -> bool:
    given = [word for word in words[1:] if word.startswith("-")]
    if any(globs.matches(flag, word) or globs.matches(flag, word.partition("=")[0]) for word in given):
        return True
    if words[0] in _HAS_NO_SHORT_FLAGS:
        return False
    letters = {letter for word in given if _SHORT_FLAGS.fullmatch(word) for letter in word[1:]}
    long_for = _LONG_FOR if words[0] in _HAS_THE_USUAL_FLAGS else {}
    letters |= {short for short, long in long_for.items() if long in given}
    plain = flag.rstrip("*")
    if _SHORT_FLAGS.fullmatch(plain):
        return letters.issuperset(plain[1:])
    return any(plain == long_for.get(letter) for letter in letters)


def _has_operands(wanted: Sequence[str], words: Sequence[str]) -> bool:
    """In their order, with nothing but options between them."""

    @cache
    def fits(number: int, start: int) -> bool:
        if number == len(wanted):
            return True
        if wanted[number] == "*":
            return any(fits(number + 1, at) for at in range(start, len(words) + 1))
        places = after_options(words, start)
        return any(globs.matches(wanted[number], words[at]) and fits(number + 1, at + 1) for at in places)

    return len(wanted) <= _MAX_WORDS and fits(0, 1)
