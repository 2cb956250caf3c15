"""This module finds the command behind a runner, such as `uv run`, `npx` or `python -m`.

A deny covers that command too. An allow does not: it has to name the runner.
"""

import os
import re
from collections.abc import Iterator, Sequence

from . import shell
from .shell import Script, ShellCommand, Word

# Each runner is mapped to the subcommands after which a command follows. An empty one means that it follows at once.
_RUNNERS = {
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "rye", "pipx", "pixi"), ("run", "tool run")),
    **dict.fromkeys(("conda", "mamba", "micromamba", "op", "doppler", "rustup", "devbox"), ("run",)),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("exec", "x", "dlx")),
    **dict.fromkeys(("bundle", "asdf", "pyenv", "rbenv", "direnv", "mise", "composer", "aws-vault"), ("exec", "x")),
    **dict.fromkeys(("uvx", "npx", "pnpx", "bunx", "corepack", "parallel", "xvfb-run", "taskset", "chrt"), ("",)),
    **dict.fromkeys(("pkexec", "runuser", "ltrace", "valgrind", "script", "nix-shell"), ("",)),
    "yarn": ("", "run", "exec", "dlx"),
    "pnpm": ("", "exec", "dlx"),
    "dotenv": ("", "run"),
    "nix": ("develop", "shell"),
    "git": ("submodule foreach", "bisect run"),
}
# These runners may take one operand of their own, such as a folder or a toolchain, before the command.
_NAMES_A_PLACE_FIRST = {"direnv", "rustup", "taskset", "chrt", "nix", "aws-vault", "nix-shell"}
_TAKES_A_LINE = re.compile(r"-c|--(call|run|command)")
_VERSION_SUFFIX = re.compile(r"(?<=.)(@|==).*")
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_MAX_DEPTH = 4
_MAX_FOUND = 200


def behind(command: ShellCommand, depth: int = 0) -> Script:
    """Return a script whose hidden commands are those that this command runs. It is empty unless that is a runner."""
    script = Script()
    if not command.words:
        return script
    for start in sorted(_command_starts([word.text for word in command.words])):
        if depth > _MAX_DEPTH or len(script.hidden) > _MAX_FOUND:
            script.understood = False
            break
        _add_command_at(start, command, script, depth)

    # What a runner runs may be a runner in turn.
    for inner in list(script.hidden):
        if len(script.hidden) > _MAX_FOUND:
            script.understood = False
            break
        script.absorb(behind(inner, depth + 1))
    return script


def runs_others(program: str) -> bool:
    """Say whether the program runs its first operand, with no subcommand before that."""
    return "" in _RUNNERS.get(program, ())


def after_options(words: Sequence[str], start: int) -> Iterator[int]:
    """Yield each index, from `start` on, at which the next operand may stand.

    There may be several, because we cannot know which options take a value.
    """
    may_be_a_value = False
    for index in range(start, len(words)):
        word = words[index]
        if word.startswith(("-", "+")) and len(word) > 1:
            may_be_a_value = "=" not in word and word != "--"
            continue
        yield index
        if not may_be_a_value:
            return
        may_be_a_value = False


def _add_command_at(start: int, runner: ShellCommand, script: Script, depth: int) -> None:
    """Add to the script the command that begins at this index of the runner's words."""
    program, *arguments = runner.words[start:]
    if not program.dynamic:
        word_before = runner.words[start - 1].text
        is_a_whole_line = " " in program.text or _TAKES_A_LINE.fullmatch(word_before)
        if is_a_whole_line:
            script.absorb(shell.parse(program.text, depth + 1))
        program = Word(_VERSION_SUFFIX.sub("", program.text), glob=program.glob)
    inner = ShellCommand((program, *arguments), input=runner.input)
    script.hidden.append(inner)
    shell.unwrap(inner, script, depth + 1)


def _command_starts(words: list[str]) -> set[int]:
    """Return each index of a runner's words at which the command that it runs may start."""
    program = os.path.basename(words[0])
    if _PYTHON.fullmatch(program):
        return {index for index in after_options(words, 1) if re.fullmatch(r"-\w*m", words[index - 1])}

    starts: set[int] = set()
    if program == "uv":  # To whoever denies pip, `uv pip` is pip.
        starts = {index for index in after_options(words, 1) if words[index] == "pip"}
    for subcommand in _RUNNERS.get(program, ()):
        ends = _ends_of_subcommand(words, subcommand)
        if program in _NAMES_A_PLACE_FIRST:
            ends |= {index + 1 for index in _next_operands(words, ends)}
        if subcommand and ends and "--" in words[:-1]:
            ends.add(words.index("--") + 1)
        starts |= _next_operands(words, ends)
    return starts


def _ends_of_subcommand(words: list[str], subcommand: str) -> set[int]:
    """Return each index that may follow the subcommand. There is none if the words do not hold it."""
    ends = {1}
    for name in subcommand.split():
        ends = {index + 1 for index in _next_operands(words, ends) if words[index] == name}
    return ends


def _next_operands(words: list[str], starts: set[int]) -> set[int]:
    return {index for start in starts for index in after_options(words, start)}
