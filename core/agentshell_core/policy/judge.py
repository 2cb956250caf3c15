"""Decides about one tool call: allow it, ask the user, or refuse it."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import urlsplit

from ..model.calls import CONVERSATION, HARMLESS, Call, Decision
from ..model.rules import Policy, Rule
from . import globs, readonly, shell

REPOSITORY_FILE = ".agentshell.toml"
_ALWAYS_PROTECTED = (".git", REPOSITORY_FILE)
MAX_SEARCHED = 20_000


class _Act(NamedTuple):
    """One thing that a call does. A path is spelt as given and, last, with symlinks resolved."""

    kind: str
    spellings: tuple[str, ...]
    has_folded_names: bool = False


class PolicyJudge:
    def __init__(self, policy: Policy, cwd: str, add_dirs: Iterable[str] = (), protected: Iterable[str] = ()) -> None:
        """Editing a `protected` path, at any level, runs code or loosens rules later, so `edit` still asks for it."""
        self._protected = [f"/{name.lower()}/" for name in (*_ALWAYS_PROTECTED, *protected)]
        self._policy = policy
        self._root = os.path.realpath(cwd)
        self._workspace = [self._root, *map(os.path.realpath, add_dirs)]
        self._guards_reading = any(rule.kind == "read" and rule.pattern for rule in policy.denies)

    def __call__(self, call: Call) -> Decision:
        policy = self._policy
        call = call._replace(paths=tuple(path.replace("\0", "") for path in call.paths))
        script = shell.parse(call.target.replace("\0", "\1")) if call.kind == "bash" else None
        folders = self._folders(call, script)
        acts = list(self._command_acts(script, folders) if script else self._tool_acts(call, folders))
        searched = list(islice(self._searched(call, script, folders), MAX_SEARCHED + 1))
        named = _Act("tool", (call.name,))
        for rules, holes in ((policy.required, ()), (policy.deny, policy.exceptions)):
            if any(self._covers(hole, named) for hole in holes):
                continue
            for rule in rules:
                hits = [act for act in (*acts, *searched, named) if self._covers(rule, act, denying=True)]
                if rule.kind == "tool" and hits and holes:
                    hits = [act for act in acts if act.kind == call.kind] or hits
                if any(not any(self._covers(hole, act) for hole in holes) for act in hits):
                    return Decision(
                        "deny", f"deny {rule}" + (f" ({REPOSITORY_FILE})" if rules is policy.required else "")
                    )
        level = f"access {policy.access}"
        if len(searched) > MAX_SEARCHED or self._unsure(call, script):
            return Decision("ask" if policy.asks else "deny", f"{level}: the deny rules cannot be checked on this call")
        if policy.access == "full" or call.kind in CONVERSATION or (call.kind in HARMLESS and not policy.toolless):
            return Decision("allow", level)
        if script and call.target.strip() == policy.check and self._in_workspace(folders[:1]):
            return Decision("allow", f"{level}, which may run the check")
        for rule in policy.allow:
            if self._covers(rule, named) or (rule == Rule(call.kind) and call.kind not in ("edit", "read")):
                return Decision("allow", f"allow {rule}")
        missing = self._uncovered(call, script, folders, acts)
        if missing == []:
            return Decision("allow", f"{level} and its allow rules" if policy.allow else level)
        return Decision("ask" if policy.asks else "deny", level, tuple(dict.fromkeys(missing or ())))

    def _in_workspace(self, folders: list[str]) -> bool:
        real = [PurePath(os.path.realpath(folder)) for folder in folders]
        return all(any(folder.is_relative_to(own) for own in self._workspace) for folder in real)

    def _is_check(self, command: shell.Command, folders: list[str]) -> bool:
        """A check that is one command may also have its output piped into a reading command, as agents like to."""
        check = shell.parse(self._policy.check) if self._policy.check else None
        return bool(check and check.understood and check.commands == [command] and self._in_workspace(folders))

    def _folders(self, call: Call, script: shell.Script | None) -> list[str]:
        """Every directory in which a relative path might be resolved."""
        folders = [os.path.join(self._root, call.cwd)]
        for command in script.commands + script.hidden if script else []:
            if command.words and command.words[0].text in ("cd", "pushd"):
                target = command.words[-1] if len(command.words) > 1 else shell.Word("~")
                if script and (target.dynamic or target.glob or target.text[:1] == "-" or len(folders) > 16):
                    script.understood = False
                else:
                    folders += [os.path.join(folder, os.path.expanduser(target.text)) for folder in folders]
        return folders

    def _files(self, kind: str, words: Iterable[shell.Word], folders: list[str]) -> Iterator[_Act]:
        for word in words:
            for folder in folders:
                name = os.path.expanduser(word.text)
                expanded = glob.glob(name, root_dir=folder) if word.glob else []
                for path in (os.path.join(folder, each) for each in expanded or [name]):
                    yield _Act(kind, (os.path.normpath(path), os.path.realpath(path)))

    def _tool_acts(self, call: Call, folders: list[str]) -> Iterator[_Act]:
        if call.kind in ("read", "edit") and call.paths:
            yield from self._files(call.kind, map(shell.Word, call.paths), folders)
        elif call.kind == "web_fetch":
            yield _Act(call.kind, (call.target, *_host(call.target)))
        elif call.kind == "mcp":
            yield _Act(call.kind, (call.target, call.target.partition("/")[0]), call.has_folded_names)
        else:
            yield _Act(call.kind, (call.target,) if call.kind == "web_search" else ())

    def _command_acts(self, script: shell.Script, folders: list[str]) -> Iterator[_Act]:
        if not script.understood or not script.commands:
            yield _Act("bash", ())
        for command in script.commands + script.hidden:
            yield _Act("bash", (*shell.spellings(command), command.text))
            if self._guards_reading and readonly.reads_files(command):
                # `HEAD:.env` and `--file=.env` name a file too.
                tails = [word._replace(text=re.split("[:=]", word.text)[-1]) for word in command.words[1:]]
                yield from self._files("read", {*command.words[1:], *tails}, folders)
            elif readonly.reads_files(command) and readonly.is_read_only(command):
                yield _Act("read", ())
        yield from self._files("edit", script.writes, folders)
        yield from self._files("read", script.reads, folders)

    def _searched(self, call: Call, script: shell.Script | None, folders: list[str]) -> Iterator[_Act]:
        """The files that a search would read without naming them."""
        if not self._guards_reading:
            return
        words = list(map(shell.Word, call.paths)) if call.searches else []
        for command in script.commands + script.hidden if script else []:
            if readonly.searches_folders(command):
                # The first operand is a pattern or a subcommand, unless options moved it.
                operands = [word for word in command.words[1:] if not word.text.startswith("-")]
                last = self._files("read", operands[1:][-1:], folders)
                narrowed = command.words[0].text != "git" and any(os.path.exists(act.spellings[-1]) for act in last)
                narrowed &= not command.words[-2:][0].text.startswith("-")
                words += operands if narrowed else [*operands, shell.Word(".")]
        for act in self._files("read", words, folders):
            for folder, subfolders, names in os.walk(act.spellings[-1]):
                subfolders[:] = [name for name in subfolders if name != ".git"]
                for path in (os.path.join(folder, name) for name in names):
                    yield _Act("read", (path, os.path.realpath(path)) if os.path.islink(path) else (path,))

    def _covers(self, rule: Rule, act: _Act, *, denying: bool = False) -> bool:
        if rule.kind != act.kind or rule.pattern is None:
            return rule.kind == act.kind
        pattern = rule.pattern
        if act.kind in ("read", "edit"):
            paths = act.spellings if denying else act.spellings[-1:]
            return any(globs.matches_path(pattern, path, self._root, denying=denying) for path in paths)
        if act.kind == "bash" and not denying:
            return any(globs.matches_command(pattern, text) for text in act.spellings[-1:])
        if act.kind == "mcp" and (denying or act.has_folded_names):
            return any(globs.matches(_folded(pattern), _folded(text)) for text in act.spellings)
        # Otherwise `*.example.com` would allow https://elsewhere.test/?.example.com
        by_host = act.kind == "web_fetch" and not denying and "/" not in pattern
        return any(globs.matches_command(pattern.lower(), text.lower()) for text in act.spellings[by_host:])

    def _unsure(self, call: Call, script: shell.Script | None) -> bool:
        """A deny might apply, but the call does not show enough to tell."""
        denies = self._policy.denies
        if script is None:
            return not (call.paths or call.target) and any(rule.kind == call.kind and rule.pattern for rule in denies)
        guarded = [rule for rule in denies if rule.kind in ("bash", "read", "edit")]
        if guarded and (not script.understood or any(word.dynamic for word in script.writes + script.reads)):
            return True
        programs = [rule.pattern.split()[0] for rule in guarded if rule.kind == "bash" and rule.pattern]
        return any(
            globs.matches(program, os.path.basename(command.words[0].text))
            for command in script.commands + script.hidden
            if any(word.dynamic for word in command.words)
            for program in programs
        )

    def _uncovered(
        self, call: Call, script: shell.Script | None, folders: list[str], acts: list[_Act]
    ) -> list[str] | None:
        """The allow rules that this call still lacks, or None if no narrow rule could cover it."""
        missing: list[str] = []
        if script:
            if not script.understood or not script.commands or any(w.dynamic for w in script.writes + script.reads):
                return None
            may_read = self._policy.access != "answer" or Rule("read") in self._policy.allow
            commands = [command for command in script.commands if not self._is_check(command, folders)]
            acts = [_Act("bash", (c.text,)) for c in commands if not (may_read and readonly.is_read_only(c))]
            acts += [*self._files("edit", script.writes, folders), *self._files("read", script.reads, folders)]
        for act in acts:
            if self._allowed(act):
                continue
            if act.kind in ("read", "edit") and act.spellings:
                path = PurePath(act.spellings[-1])
                target = f"./{path.relative_to(self._root)}" if path.is_relative_to(self._root) else str(path)
            elif act.spellings:
                target = act.spellings[0 if act.kind == "mcp" else -1]
            elif act.kind == "other" and call.name:
                act, target = _Act("tool", ()), call.name
            else:
                return None
            if not target.strip() or not target.isprintable():
                return None
            missing.append("web_search" if act.kind == "web_search" else f"{act.kind}:{globs.escape(target)}")
        return missing

    def _is_protected(self, relative: PurePath) -> bool:
        return any(name in f"/{relative}/".lower() for name in self._protected)

    def _allowed(self, act: _Act) -> bool:
        access = self._policy.access
        if act.kind == "read" and access != "answer":
            return True
        if act.kind == "edit" and access == "edit" and act.spellings:
            path = PurePath(act.spellings[-1])
            inside = [path.relative_to(folder) for folder in self._workspace if path.is_relative_to(folder)]
            if any(not self._is_protected(each) for each in inside):
                return True
        return any(self._covers(rule, act) for rule in self._policy.allow)


def _folded(name: str) -> str:
    """An MCP name as the CLIs give it to the model, with `_` for any other sign."""
    return re.sub(r"[^a-z0-9/*?\\]", "_", name.lower())


def _host(url: str) -> list[str]:
    try:
        host = urlsplit(url.replace("\\", "/") if "//" in url else f"//{url}").hostname
    except ValueError:
        return []
    return [host.rstrip(".")] if host else []
