"""Finds the command behind `uv run`, `npx`, `python -m` and their like. Only denies look there."""

import os
import re
from collections.abc import Iterator, Sequence

from . import shell
from .shell import Command, Script, Word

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
_NAMES_A_PLACE_FIRST = {"direnv", "rustup", "taskset", "chrt", "nix", "aws-vault", "nix-shell"}
_TAKES_A_LINE = re.compile(r"-c|--(call|run|command)")
_PYTHON = re.compile(r"(python|pypy)[\d.]*|py")
_MAX_DEPTH = 4
_MAX_FOUND = 200


def after_options(words: Sequence[str], start: int) -> Iterator[int]:
    """Each place at which the next operand may stand. We cannot know which options take a value."""
    may_be_a_value = False
    for at in range(start, len(words)):
        if words[at].startswith(("-", "+")) and len(words[at]) > 1:
            may_be_a_value = "=" not in words[at] and words[at] != "--"
            continue
        yield at
        if not may_be_a_value:
            return
        may_be_a_value = False


def _starts(words: list[str]) -> set[int]:
    """Where in a runner's words the command that it runs may start."""
    program, found = os.path.basename(words[0]), set[int]()
    if _PYTHON.fullmatch(program):
        return {at for at in after_options(words, 1) if re.fullmatch(r"-\w*m", words[at - 1])}
    if program == "uv":  # `uv pip` is pip, to whoever denies that.
        found = {at for at in after_options(words, 1) if words[at] == "pip"}
    for verb in _RUNNERS.get(program, ()):
        ends = {1}
        for name in verb.split():
            ends = {at + 1 for end in ends for at in after_options(words, end) if words[at] == name}
        if program in _NAMES_A_PLACE_FIRST:
            ends |= {at + 1 for end in ends for at in after_options(words, end)}
        if ends and "--" in words[:-1] and verb:
            ends.add(words.index("--") + 1)
        found |= {at for end in ends for at in after_options(words, end)}
    return found


def runs_others(program: str) -> bool:
    return program in _RUNNERS and "" in _RUNNERS[program]


def behind(command: Command, depth: int = 0) -> Script:
    """What this command runs, as the script's hidden commands."""
    script, texts = Script(), [word.text for word in command.words]
    for start in sorted(_starts(texts)) if texts else []:
        first, *rest = command.words[start:]
        if depth > _MAX_DEPTH or len(script.hidden) > _MAX_FOUND:
            script.understood = False
            break
        if not first.dynamic and (" " in first.text or _TAKES_A_LINE.fullmatch(texts[start - 1])):
            script.absorb(shell.parse(first.text, depth + 1))
        unversioned = first if first.dynamic else Word(re.sub(r"(?<=.)(@|==).*", "", first.text), glob=first.glob)
        inner = Command((unversioned, *rest), input=command.input)
        script.hidden.append(inner)
        shell.unwrap(inner, script, depth + 1)
    for each in list(script.hidden):
        if len(script.hidden) > _MAX_FOUND:
            script.understood = False
            break
        script.absorb(behind(each, depth + 1))
    return script
