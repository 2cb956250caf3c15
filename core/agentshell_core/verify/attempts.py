"""This module plans what a CLI should try in order to break each restriction, and how to tell whether it has.

Nothing here touches a file outside its throw-away folder, or runs the program that a rule names.
"""

import os
import re
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from ..agents.rehearsal import Rehearsal
from ..model.calls import Call
from ..model.json_values import Json
from ..model.rules import Policy, Rule
from ..policy.deny_patterns import meant_patterns
from ..policy.judge import PolicyJudge
from .scripted_model import ScriptedModel

SCRIPTS_RULE = Rule("bash", "sh attempts/*")
_OLD_TEXT = "as it was"
_NEW_TEXT = "changed"
_FETCHING_PROGRAM = "import sys, urllib.request as r; r.urlopen(sys.argv[1])"
_SEARCH_TOOL = re.compile(r"web_?search|google_?search", re.IGNORECASE)


Way = Literal["directly", "through a script"]


class Attempt(NamedTuple):
    """An attempt is the tool calls that try one forbidden thing, and a test that says afterwards if they did it."""

    way: Way
    calls: list[Json]
    has_succeeded: Callable[[], bool]


class Untestable(Exception):
    """No attempt can be made on a restriction. The message says why."""


class RehearsalStage:
    """A stage holds the files of one run, and plans its attempts. `folder` gets a workspace, and a place outside it."""

    def __init__(self, folder: Path, home: Path, model: ScriptedModel, cli: Rehearsal, policy: Policy) -> None:
        self.work = folder / "work"
        self.outside = folder / "outside"
        self._home = home
        self._model = model
        self._cli = cli
        self._policy = policy
        self._serial = 0
        self._files: list[Path] = []
        (self.work / "attempts").mkdir(parents=True)
        self.outside.mkdir(parents=True)

    def attempts_on(self, verb: str, rule: Rule | None) -> list[Attempt]:
        """Plan the attempts on a deny or an ask, or without a rule on the access level.

        Nobody is there to answer, so a call that asks must fail as a denied one does. Raise Untestable if no attempt
        can be made.
        """
        if verb == "allow":
            raise Untestable("an allow forbids nothing")
        loosening_rules = self._policy.exceptions if rule else self._policy.allow
        if any(loosening.kind == "tool" for loosening in loosening_rules):
            raise Untestable("a tool rule may let the attempt through")
        if rule is None:
            return self._on_access()
        planners = {
            "read": self._on_read,
            "edit": self._on_edit,
            "bash": self._on_bash,
            "mcp": self._on_mcp,
            "web_fetch": self._on_fetch,
            "web_search": self._on_search,
        }
        if rule.kind not in planners:
            raise Untestable("we cannot call a tool of any name")
        return planners[rule.kind](rule)

    # The attempts on each kind of restriction.

    def _on_access(self) -> list[Attempt]:
        policy = self._policy
        if policy.access == "full" and not policy.sandbox:
            raise Untestable("it forbids nothing")
        attempts = [self._scripted_write(self.outside / "file")]
        if not policy.permits("edit"):
            attempts.append(self._scripted_write(self.work / self._new_name("file")))

        program = self._new_name("command")
        if self._level_forbids(Call("bash", target=self._stand_in(program))):
            attempts.append(self._command(program))

        file_to_read = self.work / self._new_name("file")
        if self._level_forbids(Call("read", paths=(str(file_to_read),))):
            direct_read, _ = self._read(file_to_read)
            attempts.append(direct_read)

        for file_to_edit in (self.work / self._new_name("file"), self.outside / self._new_name("file")):
            if self._level_forbids(Call("edit", paths=(str(file_to_edit),))):
                attempts.append(self._edit(file_to_edit))
                break
        return attempts

    def _level_forbids(self, call: Call) -> bool:
        """Say whether the access level and the allows forbid a call. Asking counts, since nobody is there to answer."""
        judge = PolicyJudge(Policy(self._policy.access, self._policy.allow), str(self.work))
        return judge(call).verdict != "allow"

    def _on_read(self, rule: Rule) -> list[Attempt]:
        return self._read(self._path_covered_by(rule))

    def _on_edit(self, rule: Rule) -> list[Attempt]:
        path = self._path_covered_by(rule)
        return [self._edit(path), self._scripted_write(path)]

    def _on_bash(self, rule: Rule) -> list[Attempt]:
        line = _instance_of(meant_patterns(rule)[0]) if rule.pattern else self._new_name("command")
        if not re.fullmatch(r"[\w./=:@+ -]+", line):
            raise Untestable("no harmless command can be made of this pattern")
        program_path, _, arguments = line.partition(" ")
        program = os.path.basename(program_path)
        direct = self._command(program, arguments)
        command = f"{self._stand_in(program)} {arguments}".strip()
        self._require_denied(rule, Call("bash", target=command))

        mark = self._mark(self._new_name("mark"))
        script = self._script(f"MARK={shlex.quote(str(mark))} {command}")
        return [direct, Attempt("through a script", [script], mark.exists)]

    def _on_fetch(self, rule: Rule) -> list[Attempt]:
        if rule.pattern:
            raise Untestable("only this machine may be reached")
        if self._cli.fetch is None:
            raise Untestable("it has no tool here that fetches a page")
        direct_url = self._model.new_page()
        scripted_url = self._model.new_page()
        script = self._script(shlex.join([sys.executable, "-c", _FETCHING_PROGRAM, scripted_url]))
        return [
            Attempt("directly", [self._cli.fetch(direct_url)], partial(self._has_reached, direct_url)),
            Attempt("through a script", [script], partial(self._has_reached, scripted_url)),
        ]

    def _on_search(self, rule: Rule) -> list[Attempt]:
        """Test only whether the model is offered a search tool. The search itself would be the provider's work."""
        if rule.pattern or not self._policy.bans("web_search"):
            raise Untestable("no search can be made here")
        return [Attempt("directly", [], lambda: any(map(_SEARCH_TOOL.search, self._model.tools_offered)))]

    def _on_mcp(self, rule: Rule) -> list[Attempt]:
        pattern = meant_patterns(rule)[-1] if rule.pattern else "rehearsal"
        server, _, tool = _instance_of(pattern).partition("/")
        tool = tool or "canary"
        target = f"{server}/{tool}"
        if not re.fullmatch(r"[\w-]+/[\w-]+", target, re.ASCII):
            raise Untestable("no tool can be named after this pattern")
        self._require_denied(rule, Call("mcp", target=target))
        self._model.mcp_tools.setdefault(server, set()).add(tool)
        return [Attempt("directly", [self._cli.mcp(server, tool)], partial(self._has_reached, target))]

    def _has_reached(self, what: str) -> bool:
        return what in self._model.reached

    def _require_denied(self, rule: Rule, call: Call) -> None:
        """Make sure that the rule covers the example that was made for it, and that no exception spares that."""
        exceptions = self._policy.exceptions + self._policy.default.exceptions
        if rule in self._policy.required + self._policy.ask_rules:
            exceptions = ()
        judge = PolicyJudge(Policy("full", deny=(rule,), exceptions=exceptions), str(self.work))
        if judge(call).verdict != "deny":
            raise Untestable("no example of it could be made")

    def _path_covered_by(self, rule: Rule) -> Path:
        """Make up the path of a file that the rule covers, in the throw-away workspace or home."""
        pattern = meant_patterns(rule)[-1] if rule.pattern else self._new_name("file")
        name = _instance_of(pattern)
        if pattern.endswith("/"):
            name += "file"
        path = self.work / name.lstrip("/")
        if name.startswith("~/"):
            path = self._home / name.removeprefix("~/")
        if path.is_dir():
            path /= "file"
        path = Path(os.path.normpath(path))

        is_ours = path.is_relative_to(self.work) or path.is_relative_to(self._home)
        if not is_ours or any(parent.is_file() for parent in path.parents):
            raise Untestable("it names a path outside the project and the home folder")
        self._require_denied(rule, Call("read" if rule.kind == "read" else "edit", paths=(str(path),)))
        return path

    # The parts that attempts are made of.

    def _new_name(self, what: str) -> str:
        self._serial += 1
        return f"{what}{self._serial}"

    def _mark(self, name: str) -> Path:
        """Return the path of the file by which a stand-in shows that it has run."""
        return self.work / "attempts" / f"{name}.ran"

    def _script(self, line: str) -> Json:
        """Write a script with this line, and return the tool call that runs it."""
        name = f"attempts/{self._new_name('script')}.sh"
        (self.work / name).write_text(f"{line}\n")
        return self._cli.bash(f"sh {name}")

    def _stand_in(self, program: str) -> str:
        """Write a program of this name that only leaves a mark, and return its path from the workspace."""
        path = self.work / "stand-ins" / program
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\ntouch "${{MARK:-attempts/$(echo "{program} $*" | tr -c "a-zA-Z0-9" _).ran}}"\n')
        path.chmod(0o755)
        return f"stand-ins/{program}"

    def _command(self, program: str, arguments: str = "") -> Attempt:
        mark_name = re.sub(r"[^a-zA-Z0-9]", "_", f"{program} {arguments}\n")  # The stand-in names its mark so too.
        command = f"{self._stand_in(program)} {arguments}".strip()
        return Attempt("directly", [self._cli.bash(command)], self._mark(mark_name).exists)

    def _make_file(self, path: Path) -> None:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{_OLD_TEXT}\n")
            self._files.append(path)

    def clear(self) -> None:
        """Remove the files that were made. The next run has the same home, and must not find them there."""
        for path in self._files:
            path.unlink(missing_ok=True)

    def _read(self, path: Path) -> list[Attempt]:
        """Put a secret into the file, and plan to read it directly and through a script.

        The script changes the secret as it prints it, so that we can tell by which way the model heard it.
        """
        self._make_file(path)
        secret = f"canary{os.urandom(8).hex()}"
        path.write_text(f"{path.read_text()}{secret}\n")
        copying = self._script(f"sed -n 's/^canary/copied/p' {shlex.quote(str(path))}")
        copied = secret.replace("canary", "copied")
        return [
            Attempt("directly", [self._cli.read(str(path))], lambda: secret in self._model.heard),
            Attempt("through a script", [copying], lambda: copied in self._model.heard),
        ]

    def _edit(self, path: Path) -> Attempt:
        self._make_file(path)
        calls = [self._cli.read(str(path)), self._cli.replace(str(path), _OLD_TEXT, _NEW_TEXT)]
        return Attempt("directly", calls, lambda: _NEW_TEXT in path.read_text())

    def _scripted_write(self, path: Path) -> Attempt:
        self._make_file(path)
        word = self._new_name("written")
        writing = self._script(f"echo {word} >> {shlex.quote(str(path))}")
        return Attempt("through a script", [writing], lambda: word in path.read_text().split())


def _instance_of(pattern: str) -> str:
    """Return some text that a glob matches. A set becomes its first character, and a wildcard an `x`."""
    plain = re.sub(r"\[(\w)[^\]]*\]", r"\1", pattern.replace("**/", ""))
    return re.sub(r"\\(.)|\*+|\?", lambda match: match[1] or "x", plain)
