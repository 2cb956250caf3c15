"""This module decides about one tool call: allow it, ask the user, or refuse it.

The steps come in this order:

1. A call that a deny covers is refused, unless an exception spares it.
2. A call that a deny might cover, but that shows too little to tell, is not allowed.
3. The access level, or one rule, may allow the call as a whole.
4. Otherwise the call is allowed only if each of its acts is. Reading a secret, or outside the workspace, is an act.
5. A call that would now run still asks, if an `ask` rule covers it or might cover it.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import PurePath

from ..model.calls import CONVERSATION, HARMLESS, Call, Decision
from ..model.rules import DEFAULT_POLICY, REPOSITORY_FILE, Policy, Rule
from ..model.text import well_formed
from ..system.files import project_root
from . import commands, globs, paths, remote, shell
from .acts import MAX_SEARCHED, Act, Acts, FileRead
from .deny_patterns import meant_patterns
from .guard import Concern, ReadGuard
from .offers import offers
from .reading import programs, searches

_MAX_CONCERNS = 20  # One is enough to ask. The others are looked for only to offer rules.
_ALWAYS_PROTECTED = (".git", REPOSITORY_FILE)
# HOME or PWD without a `$` before it. The command may be setting it, so we no longer know where it points.
_SETS_A_FOLDER = re.compile(r"(?<![$\w{])(HOME|PWD)\b")


class PolicyJudge:
    """A judge applies one policy in one working directory. Call it with a tool call to get the decision.

    `protected` are the names of files and folders where an edit would run code or loosen rules later. The access
    level `edit` still asks before editing those.

    `grants` are the user's lasting answers. They count only at a level that asks, their paths start at the
    project's root, and a wildcard in one covers no protected path and no secret.
    """

    def __init__(
        self,
        policy: Policy,
        cwd: str,
        add_dirs: Iterable[str] = (),
        protected: Iterable[str] = (),
        grants: Iterable[Rule] = (),
    ) -> None:
        self._protected = [f"/{name.lower()}/" for name in (*_ALWAYS_PROTECTED, *protected)]
        self._policy = policy
        self._grants: tuple[Rule, ...] = ()
        if policy.asks:
            self._grants = tuple(grants)
        self._root = os.path.realpath(cwd)
        self._workspace = [self._root, *map(os.path.realpath, add_dirs)]
        self._path_denies = paths.PathDenies(cwd)
        self._guard = ReadGuard(cwd, self._workspace[1:])
        self._guards_reading = _names_files_to_read(policy.limits)
        self._level = f"access {policy.access}"  # This is the reason of a decision that no rule has made.

    def __call__(self, call: Call) -> Decision:
        acts = Acts(call, self._root, guards_reading=self._guards_reading)
        refusal = self._refusal(acts)
        if refusal:
            return Decision("deny", refusal)

        decision = self._decide_by_level_and_allows(call, acts)
        if decision.verdict == "deny":
            return decision
        # No rule is offered with such a question, since no grant would keep it from coming again.
        reason_to_ask = self._reason_to_ask(acts)
        if reason_to_ask:
            return Decision("ask", reason_to_ask)
        return decision

    def _decide_by_level_and_allows(self, call: Call, acts: Acts) -> Decision:
        if self._is_unsure(self._policy.denies, acts):
            return self._not_allowed(f"{self._level}: the deny rules cannot be checked on this call")
        reason = self._why_wholly_allowed(call, acts)
        if reason:
            return Decision("allow", reason)
        return self._decide_act_by_act(call, acts)

    def _not_allowed(self, reason: str, exact: tuple[str, ...] = (), wider: tuple[str, ...] = ()) -> Decision:
        """Ask the user, offering these rules, or refuse at an access level that never asks."""
        if self._policy.asks:
            return Decision("ask", reason, exact, wider)
        return Decision("deny", reason, exact, wider)

    # Step 1: the denies.

    def _refusal(self, acts: Acts) -> str | None:
        """Name the deny that refuses the call, if one does."""
        policy = self._policy
        rule = self._first_covering(policy.required, (), acts)
        if rule:
            return f"deny {rule} ({REPOSITORY_FILE})"
        rule = self._first_covering(policy.deny, policy.exceptions, acts)
        if rule:
            return f"deny {rule}"
        rule = self._first_covering(policy.default.deny, policy.default.exceptions + policy.exceptions, acts)
        if rule:
            return f"deny {rule} (the saved policy {DEFAULT_POLICY})"
        return None

    def _first_covering(self, rules: tuple[Rule, ...], exceptions: tuple[Rule, ...], acts: Acts) -> Rule | None:
        """Return the first rule that, read widely, covers an act which no exception spares."""
        call = acts.call
        tool_use = Act("tool", (call.name,))
        if self._any_allows(exceptions, tool_use, call):
            return None
        for rule in rules:
            denied = [act for act in (*acts.direct, *acts.searched, tool_use) if self._denies(rule, act)]
            # Where the rule covers the runner too, an exception for the runner is one for what it runs.
            denied = [act for act in denied if not (act.runner and self._denies(rule, act.runner))]
            if rule.kind == "tool" and denied and exceptions:
                # The tool is denied by name, but exceptions may spare all that this call does with it.
                own_acts = [act for act in acts.direct if act.kind == call.kind and not act.runner]
                denied = own_acts or denied
            are_all_spared = all(self._any_allows(exceptions, act, call) for act in denied)
            if not are_all_spared or self._denies_the_line(rule, acts):
                return rule
        return None

    def _denies(self, rule: Rule, act: Act) -> bool:
        """Say whether a deny covers one act."""
        if rule.kind == "tool" and act.kind == "mcp" and (rule.pattern or "").startswith("mcp__"):
            rule = Rule("mcp", rule.pattern)  # Claude's name for an MCP tool means the same tool on every agent.
        if rule.kind != act.kind:
            return False
        if rule.pattern is None:
            return True
        if act.kind in ("read", "edit"):
            return any(self._path_denies.covers(rule, path) for path in dict.fromkeys(act.subjects))
        if act.command:
            return any(commands.denies(pattern, act.command) for pattern in meant_patterns(rule))

        matches: Callable[[str, str], bool] = _matches_in_any_case
        if act.kind == "web_fetch":
            matches = remote.denies_url
        elif act.kind == "mcp":
            matches = remote.denies_tool
        return any(matches(pattern, subject) for pattern in meant_patterns(rule) for subject in act.subjects)

    def _denies_the_line(self, rule: Rule, acts: Acts) -> bool:
        """Say whether a deny that spans several commands, such as `curl * | sh`, covers the call."""
        if rule.kind != "bash" or not rule.pattern:
            return False
        lines = acts.everything_run.joined
        return any(commands.denies_joined(pattern, line) for line in lines for pattern in meant_patterns(rule))

    # Step 2: the calls that show too little.

    def _is_unsure(self, rules: tuple[Rule, ...], acts: Acts) -> bool:
        """Say whether one of these rules might apply, though the call does not show enough to tell."""
        call = acts.call
        names_files = _names_files_to_read(rules)
        if names_files and len(acts.searched) > MAX_SEARCHED:
            return True
        if acts.script is None:
            names_nothing = not call.paths and not call.target
            return names_nothing and any(rule.kind == call.kind and rule.pattern for rule in rules)

        if not any(rule.kind in ("bash", "read", "edit") for rule in rules):
            return False
        run = acts.everything_run
        if not run.understood or run.redirects_to_unknown_files:
            return True
        for command in run.hidden:
            has_dynamic_word = any(word.dynamic for word in command.words)
            if not has_dynamic_word:
                continue
            if self._is_named_by(rules, command) or (names_files and self._may_read_any_file(command, call)):
                return True
        return False

    def _is_named_by(self, rules: tuple[Rule, ...], command: shell.ShellCommand) -> bool:
        """Say whether some `bash` rule is about this command's program, whatever the arguments."""
        program = os.path.basename(command.words[0].text)
        for rule in rules:
            if rule.kind != "bash" or not rule.pattern:
                continue
            for pattern in meant_patterns(rule):
                denied_program = os.path.basename(pattern.split()[0])
                if _matches_in_any_case(denied_program, program):
                    return True
        return False

    def _may_read_any_file(self, command: shell.ShellCommand, call: Call) -> bool:
        if not programs.reads_files(command):
            return False
        return any(word.is_unknown for word in command.words) or bool(_SETS_A_FOLDER.search(call.target))

    # Step 3: allowing a call as a whole.

    def _why_wholly_allowed(self, call: Call, acts: Acts) -> str | None:
        """Give the reason for which the call may run, whatever its acts are. None if there is no such reason."""
        policy = self._policy
        if policy.access == "full" or call.kind in CONVERSATION:
            return self._level
        if call.kind in HARMLESS and not policy.toolless:
            return self._level
        is_the_check = acts.script is not None and call.target.strip() == policy.check
        if is_the_check and self._in_workspace([acts.start_folder]):
            return f"{self._level}, which may run the check"

        tool_use = Act("tool", (call.name,))
        for rule in (*policy.allow, *self._grants):
            allows_the_kind = rule == Rule(call.kind) and call.kind not in ("edit", "read")
            if allows_the_kind or self._allows(rule, tool_use, call):
                return f"allow {rule}"
        return None

    # Step 4: allowing each act.

    def _decide_act_by_act(self, call: Call, acts: Acts) -> Decision:
        needed = self._acts_needing_permission(acts)
        if needed is None:
            return self._not_allowed(self._level)

        reasons: list[str] = []
        missing: list[Act] = []
        for act in needed:
            if self._level_allows(act):
                continue
            reason = self._rule_allowing(act, call)
            if reason is None:
                missing.append(act)
            elif reason not in reasons:
                reasons.append(reason)
        concerns = dict(islice(self._guarded_reads(acts), _MAX_CONCERNS))
        if not missing and not concerns:
            return Decision("allow", ", ".join(reasons) or self._level)

        exact, wider = offers([*missing, *concerns], call, self._root)
        if concerns or any(self._is_protected_edit(act) for act in missing):
            wider = ()
        return self._not_allowed(self._explained(concerns), exact, wider)

    def _acts_needing_permission(self, acts: Acts) -> list[Act] | None:
        """List the acts that each have to be allowed. Return None if no narrow rule could cover the call."""
        script = acts.script
        if script is None:
            return acts.direct
        if not script.understood or not script.commands or script.redirects_to_unknown_files:
            return None

        may_read = self._policy.access != "answer" or Rule("read") in self._policy.allow
        needed = []
        for command in script.commands:
            is_allowed_reading = may_read and acts.reads_of(command) is not None
            if not is_allowed_reading and not self._is_check(command, acts.folders):
                needed.append(Act("bash", command=command))
        needed += acts.files("edit", script.writes)
        needed += acts.files("read", script.reads)
        return needed

    def _guarded_reads(self, acts: Acts) -> Iterator[tuple[Act, Concern]]:
        """Yield the secrets, and the paths outside the workspace, that the call reads without a rule to allow it."""
        if acts.call.kind == "read":
            yield from self._concerns_about(acts.reads_of_tool(), acts, command=None)
        if acts.script is None:
            return
        redirected = [FileRead(act) for act in acts.files("read", acts.script.reads)]
        yield from self._concerns_about(redirected, acts, command=None)
        for command in acts.script.commands:
            yield from self._concerns_about(acts.reads_of(command) or [], acts, command)

    def _concerns_about(
        self, reads: list[FileRead], acts: Acts, command: shell.ShellCommand | None
    ) -> Iterator[tuple[Act, Concern]]:
        for read in reads:
            concern = self._guard.concern(read.act.subjects, reads_content=read.reads_content)
            if concern and not self._is_lifted(concern, read.act, acts.call, command):
                yield read.act, concern
                continue
            for path in acts.files_below(read):
                concern = self._guard.concern_in_search(path)
                if concern is None:
                    continue
                act = Act("read", (path, os.path.realpath(path)))
                is_lifted = self._is_lifted(concern, act, acts.call, command)
                if not is_lifted and read.search and searches.would_print_from(read.search, path):
                    yield act, concern

    def _is_lifted(self, concern: Concern, act: Act, call: Call, command: shell.ShellCommand | None) -> bool:
        """Say whether a rule allows a guarded read, by its file or by the command that makes it.

        Whoever allows `cat *` or is granted `read:*` has not thought of secrets, so those wildcards do not cover one.
        """
        is_secret = concern == "may hold secrets"
        ways = [act, Act("edit", act.subjects)]  # Most CLIs edit only a file that they have read.
        if command:
            ways.append(Act("bash", command=command))
        for way in ways:
            for rule in self._policy.allow:
                is_too_wide = is_secret and way is not act and _has_wildcard(rule)
                if not is_too_wide and self._allows(rule, way, call):
                    return True
            for rule in self._grants:
                is_too_wide = is_secret and _has_wildcard(rule)
                if not is_too_wide and self._allows(rule, way, call, project_root(self._root)):
                    return True
        return False

    def _explained(self, concerns: dict[Act, Concern]) -> str:
        """Name the access level and the first guarded path, so that the model can try again without it."""
        if not concerns:
            return self._level
        act, concern = next(iter(concerns.items()))
        name = act.subjects[0].removeprefix(f"{self._root}/")
        return f"{self._level}: {well_formed(name)} {concern}"

    def _is_check(self, command: shell.ShellCommand, folders: list[str]) -> bool:
        """Say whether one command of a longer line is the check. Agents like to pipe its output into `tail`."""
        if not self._policy.check:
            return False
        check = shell.parse(self._policy.check)
        return check.understood and check.commands == [command] and self._in_workspace(folders)

    def _level_allows(self, act: Act) -> bool:
        access = self._policy.access
        if act.kind == "read":
            return access != "answer"
        if act.kind != "edit" or access != "edit" or not act.subjects:
            return False
        return self._in_workspace([act.subjects[-1]]) and not self._is_protected_edit(act)

    def _rule_allowing(self, act: Act, call: Call) -> str | None:
        """Name the allow or the grant that covers an act, if one does."""
        for rule in self._policy.allow:
            if self._allows(rule, act, call):
                return f"allow {rule}"
        is_protected = self._is_protected_edit(act)
        for rule in self._grants:
            if is_protected and _has_wildcard(rule):
                continue
            if self._allows(rule, act, call, project_root(self._root)):
                return f"allow {rule} (your answer to a request)"
        return None

    # Step 5: the rules that ask.

    def _reason_to_ask(self, acts: Acts) -> str | None:
        """Name the `ask` rule that covers the call. It is read as widely as a deny, and has no exceptions."""
        rules = self._policy.ask_rules
        if acts.call.kind in CONVERSATION:
            return None
        rule = self._first_covering(rules, (), acts)
        if rule:
            return f"ask {rule}"
        if self._is_unsure(rules, acts):
            return f"{self._level}: the ask rules cannot be checked on this call"
        return None

    # What several steps need.

    def _in_workspace(self, paths_to_test: list[str]) -> bool:
        """Say whether all these paths lie in the working directory or in an added folder."""
        for path in paths_to_test:
            real = PurePath(os.path.realpath(path))
            if not any(real.is_relative_to(folder) for folder in self._workspace):
                return False
        return True

    def _is_protected_edit(self, act: Act) -> bool:
        """Say whether the act edits a path that has a protected name, from each workspace folder that holds it."""
        if act.kind != "edit" or not act.subjects:
            return False
        path = PurePath(act.subjects[-1])
        relative_paths = [path.relative_to(folder) for folder in self._workspace if path.is_relative_to(folder)]
        return all(self._has_protected_name(each) for each in relative_paths or [path])

    def _has_protected_name(self, path: PurePath) -> bool:
        text = f"/{path}/".lower()
        return any(name in text for name in self._protected)

    def _any_allows(self, rules: tuple[Rule, ...], act: Act, call: Call) -> bool:
        return any(self._allows(rule, act, call) for rule in rules)

    def _allows(self, rule: Rule, act: Act, call: Call, root: str | None = None) -> bool:
        """Say whether an allow, a grant or an exception covers an act.

        A relative path in the rule starts at `root`, which is by default the working directory.
        """
        if rule.kind != act.kind:
            return False
        if rule.pattern is None:
            return True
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


def _matches_in_any_case(pattern: str, subject: str) -> bool:
    return globs.matches_command(globs.composed(pattern), globs.composed(subject))


def _names_files_to_read(rules: Iterable[Rule]) -> bool:
    return any(rule.kind == "read" and rule.pattern for rule in rules)


def _has_wildcard(rule: Rule) -> bool:
    return rule.pattern is None or "*" in rule.pattern
