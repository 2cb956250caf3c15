"""This module defines access levels, rules and policies as plain data, and parses them."""

import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from .errors import UsageError, unknown
from .result import ToolKind
from .text import is_printable

SandboxMethod = Literal["bubblewrap", "landlock", "seatbelt"]
Access = Literal["answer", "inspect", "ask", "edit", "full"]
ACCESS_LEVELS: tuple[Access, ...] = get_args(Access)
REPOSITORY_FILE = ".agentshell.toml"  # It holds a repository's own rules.
DEFAULT_POLICY = "default"  # The saved policy of this name applies unasked.
KINDS: tuple[ToolKind, ...] = ("bash", "edit", "read", "web_search", "web_fetch", "mcp")
Verb = Literal["allow", "ask", "deny", "except"]
VERBS: tuple[Verb, ...] = get_args(Verb)
Scope = Literal["session", "project", "everywhere"]

_FIELD_OF_VERB: dict[Verb, str] = {"allow": "allow", "ask": "ask", "deny": "deny", "except": "exceptions"}
# Both tables map a name, in lower case and without separators, to a kind of rule.
_OUR_NAMES: dict[str, str] = {kind.replace("_", ""): kind for kind in (*KINDS, "tool")}
_CLI_NAMES = {
    "shell": "bash",
    "runshellcommand": "bash",
    "command": "bash",
    "write": "edit",
    "writefile": "edit",
    "multiedit": "edit",
    "readfile": "read",
    "view": "read",
    "grep": "read",
    "glob": "read",
    "url": "web_fetch",
    "fetch": "web_fetch",
}
_CLI_ENTRY = re.compile(r"(?P<name>[\w*-]+)\s*(?:\((?P<in_brackets>.*)\)|:(?P<after_colon>.*))?")


class Rule(NamedTuple):
    """A rule covers the tool calls of one kind that match its pattern. Without a pattern it covers them all."""

    kind: str
    pattern: str | None = None

    def __str__(self) -> str:
        if self.pattern is None:
            return self.kind
        return f"{self.kind}:{self.pattern}"


class Grant(NamedTuple):
    """A grant is an allow that the user gave in answer to a request."""

    rule: Rule
    scope: Scope


def parse_rule(text: str) -> Rule:
    """Read `KIND` or `KIND:GLOB`. Anything else raises a UsageError that suggests the nearest valid spelling."""
    meant = _from_cli_settings(text)
    if meant:
        raise UsageError(f"Malformed rule {text!r}. Did you mean {meant!r}?")

    name, colon, pattern = text.partition(":")
    pattern = pattern.strip()
    kind = _OUR_NAMES.get(_plain_name(name.strip()))
    if kind is None:
        raise _unknown_kind(text, name.strip())
    if kind == "tool" and not pattern:
        raise UsageError(f"Malformed rule {text!r}. Name the CLI's tool, as in 'tool:NotebookEdit'.")
    if colon and not pattern:
        raise UsageError(f"Malformed rule {text!r}: nothing follows the colon. Did you mean {kind!r}?")
    if not is_printable(pattern.replace("\t", " ")):
        raise UsageError(f"Malformed rule {text!r}: a pattern is one line of printable text.")

    if kind == "bash" and pattern.endswith(":*"):
        prefix = pattern.removesuffix(":*")
        raise UsageError(f"Ambiguous rule {text!r}. Did you mean 'bash:{prefix}*'? For a colon, end in ':**'.")
    if kind == "bash":
        pattern = " ".join(pattern.split())
    return Rule(kind, pattern or None)


def parse_rules(texts: str | Iterable[str]) -> tuple[Rule, ...]:
    """Parse one rule or several, and drop repeats."""
    if isinstance(texts, str):
        texts = [texts]
    return _without_repeats(map(parse_rule, texts))


def mcp_pattern(name: str) -> str:
    """Turn a CLI's name for an MCP tool, such as `mcp__server__tool`, into `server/tool`."""
    return re.sub("__|:", "/", name.removeprefix("mcp__"), count=1)


def path_from_claude(pattern: str) -> str:
    """Translate a path from Claude Code's settings, where `//x` is absolute and `/x` is in the project."""
    if pattern.startswith("//"):
        return pattern[1:]
    if pattern.startswith("/"):
        return f".{pattern}"
    return pattern


def _from_cli_settings(text: str) -> str | None:
    """Return our spelling of an entry such as `Bash(git push:*)`, `Write` or `mcp__github__create_issue`.

    Return None if the text is no such entry.
    """
    entry = _CLI_ENTRY.fullmatch(text.strip())
    if not entry:
        return None
    if entry["name"].startswith("mcp__"):
        return f"mcp:{mcp_pattern(entry['name'])}"
    name = _plain_name(entry["name"])
    kind = _OUR_NAMES.get(name) or _CLI_NAMES.get(name)
    is_our_spelling = name in _OUR_NAMES and entry["in_brackets"] is None
    if kind is None or is_our_spelling:
        return None

    pattern = (entry["in_brackets"] or entry["after_colon"] or "").strip()
    if kind == "bash":
        pattern = pattern.replace(":*", "*")
    elif kind == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    elif kind in ("read", "edit") and entry["in_brackets"]:
        pattern = path_from_claude(pattern)
    return str(Rule(kind, pattern or None))


def _plain_name(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _unknown_kind(text: str, name: str) -> UsageError:
    first_word, _, rest = text.strip().partition(" ")
    lacks_its_colon = rest and first_word.lower() in KINDS
    if lacks_its_colon:
        return UsageError(f"Malformed rule {text!r}. Did you mean '{first_word.lower()}:{rest.strip()}'?")
    return unknown("kind of rule", name, (*KINDS, "tool"))


def _without_repeats(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(dict.fromkeys(rules))


def parse_access(text: str) -> Access:
    level = text.strip().lower()
    if level not in ACCESS_LEVELS:
        raise unknown("access level", text, ACCESS_LEVELS)
    return level


class DefaultRules(Struct, frozen=True):
    """These restrictions of the saved policy `default` hold in every session. The exceptions cut only these denies."""

    deny: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    exceptions: tuple[Rule, ...] = ()


class Policy(Struct, frozen=True):
    """A policy says what an agent may do. It is an access level, and the rules that widen and narrow that."""

    access: Access = "inspect"
    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    exceptions: tuple[Rule, ...] = ()  # These spare calls from `deny`, and allow nothing by themselves.
    required: tuple[Rule, ...] = ()  # These are the repository's denies, from which no exception spares a call.
    check: str | None = None  # This command line runs unasked, because it will judge the agent's work.
    # With neither of the next two, the sandbox confines checks, set-up and agents in worktrees.
    sandbox: bool = False  # It confines an agent in the user's own files too, or nothing runs.
    no_sandbox: bool = False  # It confines nothing.
    confined_by: SandboxMethod | None = None  # This is settled for each launch, which then has `sandbox` too.
    ask: tuple[Rule, ...] = ()  # The calls that these cover are put to the user, whatever allows them.
    required_ask: tuple[Rule, ...] = ()  # These are the repository's rules of that kind.
    default: DefaultRules = DefaultRules()

    @property
    def sandbox_choice(self) -> bool | None:
        """Return True for `--sandbox`, False for `--no-sandbox`, and None if the user has chosen neither."""
        if self.sandbox or self.no_sandbox:
            return self.sandbox
        return None

    def with_sandbox(self, choice: bool | None) -> "Policy":
        """Return this policy with the given `sandbox_choice`."""
        return replace(self, sandbox=choice is True, no_sandbox=choice is False)

    def with_standing_rules_of(self, other: "Policy") -> "Policy":
        """Return this policy with the other's rules from the repository and from the saved policy `default`."""
        return replace(self, required=other.required, required_ask=other.required_ask, default=other.default)

    def restricted_by(self, denies: tuple[Rule, ...], ask_rules: tuple[Rule, ...]) -> "Policy":
        """Return this policy with these further rules."""
        return replace(self, deny=_without_repeats(self.deny + denies), ask=_without_repeats(self.ask + ask_rules))

    def keeping_denies(self, is_kept: Callable[[Rule], object]) -> "Policy":
        """Return this policy with only the denies that pass a test, wherever they come from."""
        return replace(
            self,
            deny=tuple(filter(is_kept, self.deny)),
            required=tuple(filter(is_kept, self.required)),
            default=replace(self.default, deny=tuple(filter(is_kept, self.default.deny))),
        )

    def denies_alone(self) -> "Policy":
        """Return a policy that allows all that this one does not deny."""
        default = replace(self.default, ask=())
        return Policy("full", deny=self.deny, exceptions=self.exceptions, required=self.required, default=default)

    def narrowed_by(self, other: "Policy") -> "Policy":
        """Return what both policies allow: the lower access level, every deny, and the shared allows and exceptions."""
        return Policy(
            access=min(self.access, other.access, key=ACCESS_LEVELS.index),
            allow=tuple(rule for rule in self.allow if rule in other.allow),
            deny=_without_repeats(self.deny + other.deny),
            exceptions=tuple(rule for rule in self.exceptions if rule in other.exceptions),
            sandbox=self.sandbox or other.sandbox,
            no_sandbox=self.no_sandbox and other.no_sandbox,
            ask=_without_repeats(self.ask + other.ask),
        )

    def while_planning(self) -> "Policy":
        """Return this policy without all that could change anything."""
        allow = [rule for rule in self.allow if rule.kind in ("read", "web_search", "web_fetch")]
        if self.access == "full":
            allow += [Rule("web_search"), Rule("web_fetch")]
        access: Access = "inspect"
        if self.access == "answer":
            access = "answer"
        return replace(self, access=access, allow=_without_repeats(allow), check=None)

    def lines(self) -> list[tuple[Verb, Rule]]:
        """List every rule after its verb: the allows, the asks, the denies and then the exceptions."""
        rules_by_verb = {"allow": self.allow, "ask": self.ask_rules, "deny": self.denies, "except": self.exceptions}
        return [(verb, rule) for verb in VERBS for rule in rules_by_verb[verb]]

    def edited(self, verb: Verb, rule: Rule, *, remove: bool = False) -> "Policy":
        """Return this policy with the rule at the end of the verb's list, or with `remove` without it."""
        field = _FIELD_OF_VERB[verb]
        rules = [other for other in getattr(self, field) if other != rule]
        if not remove:
            rules.append(rule)
        return replace(self, **{field: tuple(rules)})

    @property
    def denies(self) -> tuple[Rule, ...]:
        """Return the session's own denies, the repository's, and those of the saved policy `default`."""
        return _without_repeats(self.deny + self.required + self.default.deny)

    @property
    def ask_rules(self) -> tuple[Rule, ...]:
        """Return the rules that make a call ask, from the same three sources."""
        return _without_repeats(self.ask + self.required_ask + self.default.ask)

    @property
    def limits(self) -> tuple[Rule, ...]:
        """Return every rule that keeps some call from running unasked. A CLI must show us the calls that they cover."""
        return _without_repeats(self.denies + self.ask_rules)

    def bans(self, kind: str) -> bool:
        """Say whether no call of this kind can run."""
        if Rule(kind) in self.required:
            return True
        if any(rule.kind in (kind, "tool") for rule in self.exceptions):
            return False
        default_has_exception = any(rule.kind in (kind, "tool") for rule in self.default.exceptions)
        return Rule(kind) in self.deny or (Rule(kind) in self.default.deny and not default_has_exception)

    def grants(self, kind: str) -> bool:
        """Say whether some calls of this kind run unasked, beyond reading."""
        if self.bans(kind) or Rule(kind) in self.ask_rules:
            return False
        if self.access == "full" or (self.access == "edit" and kind == "edit"):
            return True
        return any(rule.kind in (kind, "tool") for rule in self.allow)

    def grants_all(self, kind: str) -> bool:
        """Say whether every call of this kind runs unasked."""
        if any(rule.kind == kind for rule in self.limits):
            return False
        return self.access == "full" or Rule(kind) in self.allow

    def permits(self, kind: str) -> bool:
        """Say whether some calls of this kind run, either unasked or after asking."""
        if self.bans(kind):
            return False
        return self.asks or any(rule.kind in (kind, "tool") for rule in self.allow)

    @property
    def asks(self) -> bool:
        """Say whether a call that nothing allows or denies is put to the user. Otherwise it is refused."""
        return self.access in ("ask", "edit", "full")

    @property
    def toolless(self) -> bool:
        """Say whether the agent may use no tool at all."""
        return self.access == "answer" and not self.allow

    @property
    def may_edit(self) -> bool:
        """Say whether the agent may change files, with an editing tool or with a command."""
        return self.permits("edit") or self.permits("bash")


PRESETS = {
    "read-only": Policy("inspect"),
    "careful": Policy("ask", deny=parse_rules(["read:.env*", "bash:git push*", "bash:sudo *"])),
    "offline-edits": Policy("edit", deny=parse_rules(["bash", "web_search", "web_fetch", "mcp"])),
    "hands-off": Policy("full", deny=parse_rules(["bash:git push*", "bash:sudo *"])),
}
