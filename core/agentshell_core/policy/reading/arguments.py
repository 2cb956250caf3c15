"""This module sorts a command's arguments into options and operands, as getopt does."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from ..shell import Word


class Arguments(Struct):
    """This class holds a command's arguments. Each option is listed by itself, with its dashes and its value."""

    options: list[tuple[str, Word | None]] = []
    operands: list[Word] = []

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def has_only(self, known_names: Collection[str]) -> bool:
        """Say whether every option is a known one. A digit, as in `head -5`, always is."""
        return all(name in known_names or name[1:].isdigit() for name, _ in self.options)

    def values(self, *names: str) -> list[Word]:
        return [value for name, value in self.options if name in names and value is not None]

    def texts(self, *names: str) -> tuple[str, ...]:
        return tuple(value.text for value in self.values(*names))


def split_arguments(words: Sequence[Word], with_value: Collection[str]) -> Arguments:
    """Sort the words that follow a program's name. `with_value` names the options that take a value."""
    arguments = Arguments()
    remaining = list(words)
    while remaining:
        word = remaining.pop(0)
        if word.text == "--":
            arguments.operands += remaining
            break
        if word.text == "-" or not word.text.startswith("-"):
            arguments.operands.append(word)
            continue

        options = _options_in(word.text, with_value)
        last_name, last_value = options[-1]
        if last_name in with_value and last_value is None and remaining:
            options[-1] = (last_name, remaining.pop(0))
        arguments.options += options
    return arguments


def _options_in(text: str, with_value: Collection[str]) -> list[tuple[str, Word | None]]:
    """Take apart one word such as `--glob=*.py` or `-rnA3`."""
    if text.startswith("--"):
        name, equals, value = text.partition("=")
        if equals:
            return [(name, Word(value))]
        return [(name, None)]

    options: list[tuple[str, Word | None]] = []
    for index in range(1, len(text)):
        name = f"-{text[index]}"
        rest = text[index + 1 :]
        if name in with_value and rest:
            options.append((name, Word(rest)))
            break
        options.append((name, None))
    return options
