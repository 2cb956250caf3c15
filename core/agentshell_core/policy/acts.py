"""This module takes a tool call apart into the single things that it does, which the rules then match."""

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
    """An act is one thing that a tool call does, such as running one command or reading one file.

    If it has neither subjects nor a command, only its kind is known.
    """

    kind: str
    # A URL, a query or a tool's name. A path is spelt as it was given and, last, with its symlinks resolved.
    subjects: tuple[str, ...] = ()
    command: Command | None = None
    # The command as it was written, such as `uv run …`, if this one stands behind another.
    runner: "Act | None" = None


class Acts:
    """This class finds the acts of one tool call.

    Set `guards_reading` if a deny names files. Each file that a command may read then becomes an act.
    """

    def __init__(self, call: Call, root: str, *, guards_reading: bool) -> None:
        paths = tuple(path.replace("\0", "") for path in call.paths)
        self.call = call._replace(paths=paths)
        self.script: Script | None = None
        if call.kind == "bash":
            self.script = shell.parse(call.target.replace("\0", "\1"))
        self._guards_reading = guards_reading
        self.folders = self._working_folders(os.path.join(root, call.cwd))

    def _working_folders(self, start: str) -> list[str]:
        """List every folder in which a relative path might be resolved.

        A `cd` that we cannot follow marks the script as not understood.
        """
        folders = [start]
        if self.script is None:
            return folders
        for command in self.script.all_commands:
            if not command.words or command.words[0].text not in ("cd", "pushd"):
                continue
            target = Word("~")
            if len(command.words) > 1:
                target = command.words[-1]
            is_unknown = target.dynamic or target.glob or target.text.startswith("-")
            if is_unknown or len(folders) > _MAX_FOLDERS:
                self.script.understood = False
            else:
                destination = caller.expand_user(target.text)
                folders += [os.path.join(folder, destination) for folder in folders]
        return folders

    def files(self, kind: str, words: Iterable[Word]) -> Iterator[Act]:
        """Yield an act of this kind for each file that one of the words may name, from any working folder."""
        for word in words:
            name = caller.expand_user(word.outline)
            for folder in self.folders:
                names = [name]
                if word.glob or word.dynamic:
                    names = glob.glob(name, root_dir=folder) or [name]
                for each in names:
                    path = os.path.join(folder, each)
                    yield Act(kind, (os.path.normpath(path), os.path.realpath(path)))

    @cached_property
    def _run_by_runners(self) -> list[tuple[Command, Script]]:
        """Pair each command with what it runs, if it is a runner such as `npx`."""
        if self.script is None:
            return []
        return [(command, runners.behind(command)) for command in self.script.all_commands]

    @cached_property
    def everything_run(self) -> Script:
        """Gather all commands, those behind wrappers and runners too, as the hidden commands of one script."""
        whole = Script()
        if self.script is not None:
            whole.absorb(self.script)
        for _, inner in self._run_by_runners:
            whole.absorb(inner)
        return whole

    def direct(self) -> list[Act]:
        """List the acts that the call names itself."""
        call = self.call
        if self.script is not None:
            return self._of_shell_call(self.script)
        if call.kind in ("read", "edit") and call.paths:
            return list(self.files(call.kind, map(Word, call.paths)))
        if call.kind in ("web_fetch", "web_search", "mcp"):
            return [Act(call.kind, (call.target,))]
        return [Act(call.kind)]

    def _of_shell_call(self, script: Script) -> list[Act]:
        acts = []
        if not script.understood or not script.commands:
            acts.append(Act("bash"))  # It runs something that we cannot name.
        acts += self._of_script(script, runner=None)
        for command, inner in self._run_by_runners:
            acts += self._of_script(inner, runner=Act("bash", command=command))
        return acts

    def _of_script(self, script: Script, runner: Act | None) -> Iterator[Act]:
        for command in script.all_commands:
            as_written = Act("bash", command=command, runner=runner)
            yield as_written
            if any(word.glob for word in command.words):
                yield Act("bash", command=self._with_globs_expanded(command), runner=runner or as_written)
            if readonly.reads_files(command):
                yield from self._reads_of(command)
        yield from self.files("edit", script.writes)
        yield from self.files("read", script.reads)

    def _reads_of(self, command: Command) -> Iterator[Act]:
        if self._guards_reading:
            arguments = command.words[1:]
            # `HEAD:.env` and `--file=.env` name a file too.
            tails = [word._replace(text=re.split("[:=]", word.text)[-1]) for word in arguments]
            yield from self.files("read", {*arguments, *tails})
        elif readonly.is_read_only(command):
            yield Act("read")

    def _with_globs_expanded(self, command: Command) -> Command:
        words: list[Word] = []
        for word in command.words:
            texts = [word.text]
            if word.glob:
                found = glob.iglob(caller.expand_user(word.text), root_dir=self.folders[-1])
                texts = sorted(islice(found, _MAX_EXPANDED)) or texts
            words += map(Word, texts)
        return command._replace(words=tuple(words))

    def searched(self) -> list[Act]:
        """List the files that a search would read without naming them.

        The list stops at one more than `MAX_SEARCHED`, which tells the caller that there are too many.
        """
        if not self._guards_reading:
            return []
        return list(islice(self._searched_files(), MAX_SEARCHED + 1))

    def _searched_files(self) -> Iterator[Act]:
        places: list[Word] = []
        if self.call.searches:
            places += map(Word, self.call.paths)
        for command in self.everything_run.hidden:
            if readonly.searches_folders(command):
                places += self._places_searched_by(command)
        for place in self.files("read", places):
            yield from _files_below(place.subjects[-1])

    def _places_searched_by(self, command: Command) -> list[Word]:
        """List the command's operands, and the working folder too unless it clearly names where to search."""
        operands = [word for word in command.words[1:] if not word.text.startswith("-")]
        if self._ends_with_a_place(command, operands):
            return operands
        return [*operands, Word(".")]

    def _ends_with_a_place(self, command: Command, operands: list[Word]) -> bool:
        # The first operand is a pattern or a subcommand, unless options moved it.
        if command.words[0].text == "git" or len(operands) < 2:
            return False
        if command.words[-2].text.startswith("-"):
            return False  # The last word may be the value of that option.
        return any(os.path.exists(act.subjects[-1]) for act in self.files("read", [operands[-1]]))


def _files_below(top: str) -> Iterator[Act]:
    for folder, subfolders, names in os.walk(top):
        if ".git" in subfolders:
            subfolders.remove(".git")
        for name in names:
            path = os.path.join(folder, name)
            if os.path.islink(path):
                yield Act("read", (path, os.path.realpath(path)))
            else:
                yield Act("read", (path,))
