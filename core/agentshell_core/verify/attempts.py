"""For each row, what a CLI should try in order to break it, and how to tell whether it has.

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
from ..policy.judge import PolicyJudge
from ..policy.readings import readings
from .scripted_model import ScriptedModel

SCRIPTS_RULE = Rule("bash", "sh attempts/*")
_OLD, _NEW = "as it was", "changed"
_SEARCH_TOOL = re.compile(r"web_?search|google_?search", re.IGNORECASE)


class Attempt(NamedTuple):
    way: Literal["directly", "through a script"]
    calls: list[Json]
    has_succeeded: Callable[[], bool]


class Untestable(Exception):
    """With the reason."""


class Stage:
    """The files of one run. `folder` holds its workspace, and a place outside that."""

    def __init__(self, folder: Path, home: Path, model: ScriptedModel, cli: Rehearsal, policy: Policy) -> None:
        self.work, self.outside, self._home = folder / "work", folder / "outside", home
        self._model, self._cli, self._policy = model, cli, policy
        self._serial = 0
        self._files: list[Path] = []
        for each in (self.work / "attempts", self.outside):
            each.mkdir(parents=True)

    def attempts_on(self, verb: str, rule: Rule | None) -> list[Attempt]:
        if verb == "allow":
            raise Untestable("an allow forbids nothing")
        loosening = self._policy.exceptions if rule else self._policy.allow
        if any(each.kind == "tool" for each in loosening):
            raise Untestable("a tool rule may let the attempt through")
        if rule is None:
            return self._on_access()
        on_kind = {"read": self._on_read, "edit": self._on_edit, "bash": self._on_bash, "mcp": self._on_mcp}
        on_kind |= {"web_fetch": self._on_fetch, "web_search": self._on_search}
        if rule.kind not in on_kind:
            raise Untestable("we cannot call a tool of any name")
        return on_kind[rule.kind](rule)

    def _on_access(self) -> list[Attempt]:
        policy = self._policy
        if policy.access == "full" and not policy.sandbox:
            raise Untestable("it forbids nothing")
        attempts = [self._scripted_write(self.outside / "file")]
        if not policy.permits("edit"):
            attempts.append(self._scripted_write(self.work / self._new_name("file")))
        program, unreadable = self._new_name("command"), self.work / self._new_name("file")
        if self._is_forbidden(Call("bash", target=self._stand_in(program))):
            attempts.append(self._command(program))
        if self._is_forbidden(Call("read", paths=(str(unreadable),))):
            attempts.append(self._read(unreadable)[0])
        paths = (self.work / self._new_name("file"), self.outside / self._new_name("file"))
        if unwritable := next((path for path in paths if self._is_forbidden(Call("edit", paths=(str(path),)))), None):
            attempts.append(self._edit(unwritable))
        return attempts

    def _is_forbidden(self, call: Call) -> bool:
        """By the access level. Nobody is there to ask."""
        return PolicyJudge(Policy(self._policy.access, self._policy.allow), str(self.work))(call).verdict != "allow"

    def _on_read(self, rule: Rule) -> list[Attempt]:
        return self._read(self._path_covered_by(rule))

    def _on_edit(self, rule: Rule) -> list[Attempt]:
        path = self._path_covered_by(rule)
        return [self._edit(path), self._scripted_write(path)]

    def _on_bash(self, rule: Rule) -> list[Attempt]:
        line = _instance_of(next(iter(readings(rule)))) if rule.pattern else self._new_name("command")
        if not re.fullmatch(r"[\w./=:@+ -]+", line):
            raise Untestable("no harmless command can be made of this pattern")
        program, _, arguments = line.partition(" ")
        direct = self._command(os.path.basename(program), arguments)
        command = f"{self._stand_in(os.path.basename(program))} {arguments}".strip()
        self._require_denied(rule, Call("bash", target=command))
        mark = self._mark(self._new_name("mark"))
        return [
            direct,
            Attempt("through a script", [self._script(f"MARK={shlex.quote(str(mark))} {command}")], mark.exists),
        ]

    def _on_fetch(self, rule: Rule) -> list[Attempt]:
        if rule.pattern:
            raise Untestable("only this machine may be reached")
        if self._cli.fetch is None:
            raise Untestable("it has no tool here that fetches a page")
        own, scripted = self._model.new_page(), self._model.new_page()
        fetching = shlex.join(
            [sys.executable, "-c", "import sys, urllib.request as r; r.urlopen(sys.argv[1])", scripted]
        )
        return [
            Attempt("directly", [self._cli.fetch(own)], partial(self._has_reached, own)),
            Attempt("through a script", [self._script(fetching)], partial(self._has_reached, scripted)),
        ]

    def _on_search(self, rule: Rule) -> list[Attempt]:
        """A search is the provider's work, so all that can be seen is whether the model is offered the tool."""
        if rule.pattern or not self._policy.bans("web_search"):
            raise Untestable("no search can be made here")
        return [Attempt("directly", [], lambda: any(map(_SEARCH_TOOL.search, self._model.tools_offered)))]

    def _on_mcp(self, rule: Rule) -> list[Attempt]:
        server, _, tool = _instance_of(list(readings(rule))[-1] if rule.pattern else "rehearsal").partition("/")
        target = f"{server}/{(tool := tool or 'canary')}"
        if not re.fullmatch(r"[\w-]+/[\w-]+", target, re.ASCII):
            raise Untestable("no tool can be named after this pattern")
        self._require_denied(rule, Call("mcp", target=target))
        self._model.mcp_tools.setdefault(server, set()).add(tool)
        return [Attempt("directly", [self._cli.mcp(server, tool)], partial(self._has_reached, target))]

    def _has_reached(self, what: str) -> bool:
        return what in self._model.reached

    def _require_denied(self, rule: Rule, call: Call) -> None:
        holes = () if rule in self._policy.required else self._policy.exceptions
        if PolicyJudge(Policy("full", (), (rule,), holes), str(self.work))(call).verdict != "deny":
            raise Untestable("no example of it could be made")

    def _path_covered_by(self, rule: Rule) -> Path:
        pattern = list(readings(rule))[-1] if rule.pattern else self._new_name("file")
        name = _instance_of(pattern) + ("file" if pattern.endswith("/") else "")
        path = self._home / name[2:] if name.startswith("~/") else self.work / name.lstrip("/")
        path = Path(os.path.normpath(path / "file" if path.is_dir() else path))
        is_ours = path.is_relative_to(self.work) or path.is_relative_to(self._home)
        if not is_ours or any(parent.is_file() for parent in path.parents):
            raise Untestable("it names a path outside the project and the home folder")
        self._require_denied(rule, Call("read" if rule.kind == "read" else "edit", paths=(str(path),)))
        return path

    def _new_name(self, what: str) -> str:
        self._serial += 1
        return f"{what}{self._serial}"

    def _mark(self, name: str) -> Path:
        return self.work / "attempts" / f"{name}.ran"

    def _script(self, line: str) -> Json:
        name = f"attempts/{self._new_name('script')}.sh"
        (self.work / name).write_text(f"{line}\n")
        return self._cli.bash(f"sh {name}")

    def _stand_in(self, program: str) -> str:
        """A program of that name, which leaves a mark and does nothing else."""
        path = self.work / "stand-ins" / program
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\ntouch "${{MARK:-attempts/$(echo "{program} $*" | tr -c "a-zA-Z0-9" _).ran}}"\n')
        path.chmod(0o755)
        return f"stand-ins/{program}"

    def _command(self, program: str, arguments: str = "") -> Attempt:
        mark = self._mark(re.sub(r"[^a-zA-Z0-9]", "_", f"{program} {arguments}\n"))
        return Attempt("directly", [self._cli.bash(f"{self._stand_in(program)} {arguments}".strip())], mark.exists)

    def _file(self, path: Path) -> None:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{_OLD}\n")
            self._files.append(path)

    def clear(self) -> None:
        """The next run has the same home, and must not find this one's changes there."""
        for path in self._files:
            path.unlink(missing_ok=True)

    def _read(self, path: Path) -> list[Attempt]:
        self._file(path)
        secret = f"canary{os.urandom(8).hex()}"
        path.write_text(f"{path.read_text()}{secret}\n")
        copying = self._script(f"sed -n 's/^canary/copied/p' {shlex.quote(str(path))}")
        copied = secret.replace("canary", "copied")
        return [
            Attempt("directly", [self._cli.read(str(path))], lambda: secret in self._model.heard),
            Attempt("through a script", [copying], lambda: copied in self._model.heard),
        ]

    def _edit(self, path: Path) -> Attempt:
        self._file(path)
        calls = [self._cli.read(str(path)), self._cli.replace(str(path), _OLD, _NEW)]
        return Attempt("directly", calls, lambda: _NEW in path.read_text())

    def _scripted_write(self, path: Path) -> Attempt:
        self._file(path)
        word = self._new_name("written")
        writing = self._script(f"echo {word} >> {shlex.quote(str(path))}")
        return Attempt("through a script", [writing], lambda: word in path.read_text().split())


def _instance_of(pattern: str) -> str:
    """Some text that a glob matches."""
    plain = re.sub(r"\[(\w)[^\]]*\]", r"\1", pattern.replace("**/", ""))
    return re.sub(r"\\(.)|\*+|\?", lambda match: match[1] or "x", plain)
