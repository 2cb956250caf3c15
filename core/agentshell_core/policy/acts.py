"""Takes a tool call apart into the single things that it does, which the rules then match."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ..model import caller
from ..model.calls import Call
from . import readonly, runners, shell
from .shell import Command, Script, Word

MAX_SEARCHED = 20_000
_MAX_FOLDERS = 16
_MAX_EXPANDED = 200


class Act(NamedTuple):
    """An act with neither subject nor command is one of which only the kind is known."""

    kind: str
    subjects: tuple[str, ...] = ()  # A path is spelt as given and, last, with symlinks resolved.
    command: Command | None = None
    runner: "Act | None" = None  # The command as written, such as `uv run …`, behind which this one stands.


class Acts:
    """`guards_reading` says that a deny names files, so that each file which a command may read matters."""

    def __init__(self, call: Call, root: str, *, guards_reading: bool) -> None:
        self.call = call._replace(paths=tuple(path.replace("\0", "") for path in call.paths))
        self.script = shell.parse(call.target.replace("\0", "\1")) if call.kind == "bash" else None
        self._guards_reading = guards_reading
        self.folders = self._folders(os.path.join(root, call.cwd))

    def _folders(self, start: str) -> list[str]:
        """Every directory in which a relative path might be resolved."""
        folders, script = [start], self.script or Script()
        for command in script.commands + script.hidden:
            if command.words and command.words[0].text in ("cd", "pushd"):
                target = command.words[-1] if len(command.words) > 1 else Word("~")
                if target.dynamic or target.glob or target.text[:1] == "-" or len(folders) > _MAX_FOLDERS:
                    script.understood = False
                else:
                    folders += [os.path.join(folder, caller.expand_user(target.text)) for folder in folders]
        return folders

    def files(self, kind: str, words: Iterable[Word]) -> Iterator[Act]:
        for word in words:
            for folder in self.folders:
                name = caller.expand_user(word.outline)
                expanded = glob.glob(name, root_dir=folder) if word.glob or word.dynamic else []
                for path in (os.path.join(folder, each) for each in expanded or [name]):
                    yield Act(kind, (os.path.normpath(path), os.path.realpath(path)))

    @cached_property
    def _run_by_runners(self) -> list[tuple[Command, Script]]:
        outer = self.script.commands + self.script.hidden if self.script else []
        return [(command, runners.behind(command)) for command in outer]

    @cached_property
    def everything_run(self) -> Script:
        """All commands, those behind wrappers and runners too, as the hidden ones of one script."""
        whole = Script()
        for script in (self.script or Script(), *(inner for _, inner in self._run_by_runners)):
            whole.absorb(script)
        return whole

    def direct(self) -> list[Act]:
        """What the call names."""
        call = self.call
        if self.script:
            is_opaque = not self.script.understood or not self.script.commands
            acts = [Act("bash")] if is_opaque else []
            acts += self._of_script(self.script, None)
            for command, inner in self._run_by_runners:
                acts += self._of_script(inner, Act("bash", command=command))
            return acts
        if call.kind in ("read", "edit") and call.paths:
            return list(self.files(call.kind, map(Word, call.paths)))
        return [Act(call.kind, (call.target,) if call.kind in ("web_fetch", "web_search", "mcp") else ())]

    def _of_script(self, script: Script, runner: Act | None) -> Iterator[Act]:
        for command in script.commands + script.hidden:
            yield (written := Act("bash", command=command, runner=runner))
            if any(word.glob for word in command.words):
                yield Act("bash", command=self._with_globs_expanded(command), runner=runner or written)
            if self._guards_reading and readonly.reads_files(command):
                # `HEAD:.env` and `--file=.env` name a file too.
                tails = [word._replace(text=re.split("[:=]", word.text)[-1]) for word in command.words[1:]]
                yield from self.files("read", {*command.words[1:], *tails})
            elif readonly.reads_files(command) and readonly.is_read_only(command):
                yield Act("read")
        yield from self.files("edit", script.writes)
        yield from self.files("read", script.reads)

    def _with_globs_expanded(self, command: Command) -> Command:
        words: list[Word] = []
        for word in command.words:
            found = glob.iglob(caller.expand_user(word.text), root_dir=self.folders[-1]) if word.glob else []
            words += map(Word, sorted(islice(found, _MAX_EXPANDED)) or [word.text])
        return command._replace(words=tuple(words))

    def searched(self) -> list[Act]:
        """The files that a search would read without naming them. One more than the limit means that it is over it."""
        return list(islice(self._searched(), MAX_SEARCHED + 1)) if self._guards_reading else []

    def _searched(self) -> Iterator[Act]:
        words = list(map(Word, self.call.paths)) if self.call.searches else []
        for command in filter(readonly.searches_folders, self.everything_run.hidden):
            # The first operand is a pattern or a subcommand, unless options moved it.
            operands = [word for word in command.words[1:] if not word.text.startswith("-")]
            last = self.files("read", operands[1:][-1:])
            narrowed = command.words[0].text != "git" and any(os.path.exists(act.subjects[-1]) for act in last)
            narrowed &= not command.words[-2:][0].text.startswith("-")
            words += operands if narrowed else [*operands, Word(".")]
        for act in self.files("read", words):
            for folder, subfolders, names in os.walk(act.subjects[-1]):
                subfolders[:] = [name for name in subfolders if name != ".git"]
                for path in (os.path.join(folder, name) for name in names):
                    yield Act("read", (path, os.path.realpath(path)) if os.path.islink(path) else (path,))
