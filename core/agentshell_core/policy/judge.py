"""Decides about one tool call: allow it, ask the user, or refuse it."""

import os
import re
from collections.abc import Iterable
from pathlib import PurePath

from ..model.calls import CONVERSATION, HARMLESS, Call, Decision
from ..model.rules import Policy, Rule
from ..system.files import project_root
from . import commands, globs, paths, readonly, remote, shell
from .acts import MAX_SEARCHED, Act, Acts
from .offers import offers
from .readings import readings

REPOSITORY_FILE = ".agentshell.toml"
_ALWAYS_PROTECTED = (".git", REPOSITORY_FILE)
_SETS_A_FOLDER = re.compile(r"(?<![$\w{])(HOME|PWD)\b")


class PolicyJudge:
    def __init__(
        self,
        policy: Policy,
        cwd: str,
        add_dirs: Iterable[str] = (),
        protected: Iterable[str] = (),
        grants: Iterable[Rule] = (),
    ) -> None:
        """Editing a `protected` path runs code or loosens rules later, so `edit` still asks for it.

        `grants` are the user's lasting answers. They count only at a level that asks, their paths start at the
        project's root, and a wildcard in one covers no protected path.
        """
        self._protected = [f"/{name.lower()}/" for name in (*_ALWAYS_PROTECTED, *protected)]
        self._policy = policy
        self._grants = tuple(grants) if policy.asks else ()
        self._root = os.path.realpath(cwd)
        self._workspace = [self._root, *map(os.path.realpath, add_dirs)]
        self._path_denies = paths.PathDenies(cwd)
        self._guards_reading = any(rule.kind == "read" and rule.pattern for rule in policy.denies)

    def __call__(self, call: Call) -> Decision:
        policy, acts = self._policy, Acts(call, self._root, guards_reading=self._guards_reading)
        searched, level = acts.searched(), f"access {policy.access}"
        if refusal := self._refusal(acts, searched):
            return Decision("deny", refusal)
        if len(searched) > MAX_SEARCHED or self._is_unsure(acts):
            return Decision("ask" if policy.asks else "deny", f"{level}: the deny rules cannot be checked on this call")
        if policy.access == "full" or call.kind in CONVERSATION or (call.kind in HARMLESS and not policy.toolless):
            return Decision("allow", level)
        if acts.script and call.target.strip() == policy.check and self._in_workspace(acts.folders[:1]):
            return Decision("allow", f"{level}, which may run the check")
        for rule in (*policy.allow, *self._grants):
            is_whole_kind = rule == Rule(call.kind) and call.kind not in ("edit", "read")
            if is_whole_kind or self._allows(rule, Act("tool", (call.name,)), call):
                return Decision("allow", f"allow {rule}")
        needed = self._needed(acts)
        if needed is None:
            return Decision("ask" if policy.asks else "deny", level)
        reasons = [self._why_allowed(act, call) for act in needed]
        if missing := [act for act, reason in zip(needed, reasons, strict=True) if reason is None]:
            exact, wider = offers(missing, call, self._root)
            is_protected = any(act.kind == "edit" and self._is_protected(act) for act in missing)
            return Decision("ask" if policy.asks else "deny", level, exact, () if is_protected else wider)
        return Decision("allow", ", ".join(dict.fromkeys(filter(None, reasons))) or level)

    # Denies.

    def _refusal(self, acts: Acts, searched: list[Act]) -> str | None:
        policy, call = self._policy, acts.call
        if not policy.denies:
            return None
        named, direct = Act("tool", (call.name,)), acts.direct()
        for rules, holes in ((policy.required, ()), (policy.deny, policy.exceptions)):
            if any(self._allows(hole, named, call) for hole in holes):
                continue
            for rule in rules:
                hits = [act for act in (*direct, *searched, named) if self._denies(rule, act)]
                # Where the rule covers the runner too, an exception for the runner is one for what it runs.
                hits = [act for act in hits if not (act.runner and self._denies(rule, act.runner))]
                if rule.kind == "tool" and hits and holes:
                    hits = [act for act in direct if act.kind == call.kind and not act.runner] or hits
                is_hit = any(not any(self._allows(hole, act, call) for hole in holes) for act in hits)
                if is_hit or self._denies_the_line(rule, acts):
                    return f"deny {rule}" + (f" ({REPOSITORY_FILE})" if rules is policy.required else "")
        return None

    def _denies(self, rule: Rule, act: Act) -> bool:
        if rule.kind == "tool" and act.kind == "mcp" and (rule.pattern or "").startswith("mcp__"):
            rule = Rule("mcp", rule.pattern)  # Claude's name for it means the same tool on every agent.
        if rule.kind != act.kind or rule.pattern is None:
            return rule.kind == act.kind
        if act.kind in ("read", "edit"):
            return any(self._path_denies.covers(rule, path) for path in dict.fromkeys(act.subjects))
        if act.command:
            return any(commands.denies(pattern, act.command) for pattern in readings(rule))
        matches = {"web_fetch": remote.denies_url, "mcp": remote.denies_tool}.get(act.kind, _matches_in_any_case)
        return any(matches(pattern, subject) for pattern in readings(rule) for subject in act.subjects)

    def _denies_the_line(self, rule: Rule, acts: Acts) -> bool:
        lines = acts.everything_run.joined if rule.kind == "bash" and rule.pattern else []
        return any(commands.denies_joined(pattern, line) for line in lines for pattern in readings(rule))

    def _is_unsure(self, acts: Acts) -> bool:
        """A deny might apply, but the call does not show enough to tell."""
        denies, call = self._policy.denies, acts.call
        if acts.script is None:
            return not (call.paths or call.target) and any(rule.kind == call.kind and rule.pattern for rule in denies)
        guarded = [rule for rule in denies if rule.kind in ("bash", "read", "edit")]
        if not guarded:
            return False
        run = acts.everything_run
        if not run.understood or any(word.dynamic for word in run.writes + run.reads):
            return True
        patterns = [each for rule in guarded if rule.kind == "bash" and rule.pattern for each in readings(rule)]
        programs = [os.path.basename(pattern.split()[0]) for pattern in patterns]
        for command in (each for each in run.hidden if any(word.dynamic for word in each.words)):
            if any(_matches_in_any_case(each, os.path.basename(command.words[0].text)) for each in programs):
                return True
            may_name_any_file = any(word.is_unknown for word in command.words) or _SETS_A_FOLDER.search(call.target)
            if may_name_any_file and self._guards_reading and readonly.reads_files(command):
                return True
        return False

    # Allows.

    def _in_workspace(self, folders: list[str]) -> bool:
        real = [PurePath(os.path.realpath(folder)) for folder in folders]
        return all(any(folder.is_relative_to(own) for own in self._workspace) for folder in real)

    def _is_check(self, command: shell.Command, folders: list[str]) -> bool:
        """A check that is one command may also have its output piped into a reading command, as agents like to."""
        check = shell.parse(self._policy.check) if self._policy.check else None
        return bool(check and check.understood and check.commands == [command] and self._in_workspace(folders))

    def _needed(self, acts: Acts) -> list[Act] | None:
        """The acts that each need leave. None if no narrow rule could cover the call."""
        script = acts.script
        if script is None:
            return acts.direct()
        if not script.understood or not script.commands or any(w.dynamic for w in script.writes + script.reads):
            return None
        may_read = self._policy.access != "answer" or Rule("read") in self._policy.allow
        acting = [each for each in script.commands if not (may_read and readonly.is_read_only(each))]
        needed = [Act("bash", command=each) for each in acting if not self._is_check(each, acts.folders)]
        return [*needed, *acts.files("edit", script.writes), *acts.files("read", script.reads)]

    def _is_protected(self, act: Act) -> bool:
        """In every folder of the workspace that holds it."""
        path = PurePath(act.subjects[-1] if act.subjects else "")
        inside = [path.relative_to(folder) for folder in self._workspace if path.is_relative_to(folder)] or [path]
        return all(any(name in f"/{each}/".lower() for name in self._protected) for each in inside)

    def _why_allowed(self, act: Act, call: Call) -> str | None:
        """The rule that allows it. Empty if the access level does, and None if nothing does."""
        access = self._policy.access
        if act.kind == "read" and access != "answer":
            return ""
        is_protected = act.kind == "edit" and self._is_protected(act)
        in_workspace = act.kind == "edit" and act.subjects and self._in_workspace([act.subjects[-1]])
        if access == "edit" and in_workspace and not is_protected:
            return ""
        for rule in self._policy.allow:
            if self._allows(rule, act, call):
                return f"allow {rule}"
        for rule in self._grants:
            is_too_wide = is_protected and (rule.pattern is None or "*" in rule.pattern)
            if not is_too_wide and self._allows(rule, act, call, project_root(self._root)):
                return f"the grant {rule}"
        return None

    def _allows(self, rule: Rule, act: Act, call: Call, root: str | None = None) -> bool:
        """For an allow, a grant or an exception."""
        if rule.kind != act.kind or rule.pattern is None:
            return rule.kind == act.kind
        if act.command:
            return commands.allows(rule.pattern, act.command)
        if not act.subjects:
            return False
        if act.kind in ("read", "edit"):
            return paths.allows(rule.pattern, act.subjects[-1], root or self._root)
        if act.kind == "web_fetch":
            return remote.allows_url(rule.pattern, act.subjects[0])
        if act.kind == "mcp":
            return remote.allows_tool(rule.pattern, act.subjects[0], has_folded_names=call.has_folded_names)
        return _matches_in_any_case(rule.pattern, act.subjects[0])


def _matches_in_any_case(pattern: str, text: str) -> bool:
    return globs.matches_command(pattern.lower(), text.lower())
