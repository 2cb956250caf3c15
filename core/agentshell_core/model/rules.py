"""Access levels and rules as data."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import replace

from .errors import UsageError, unknown
from .result import ToolKind

Access = Literal["answer", "inspect", "ask", "edit", "full"]
ACCESS_LEVELS: tuple[Access, ...] = get_args(Access)
KINDS: tuple[ToolKind, ...] = ("bash", "edit", "read", "web_search", "web_fetch", "mcp")
_SPELLINGS: dict[str, str] = {kind.replace("_", ""): kind for kind in (*KINDS, "tool")}
_OTHER_NAMES = dict.fromkeys(("shell", "runshellcommand", "command"), "bash")
_OTHER_NAMES |= dict.fromkeys(("write", "writefile", "multiedit"), "edit")
_OTHER_NAMES |= dict.fromkeys(("readfile", "view", "grep", "glob"), "read")
_OTHER_NAMES |= dict.fromkeys(("url", "fetch"), "web_fetch")
Verb = Literal["allow", "deny", "except"]
_LISTS: dict[Verb, str] = {"allow": "allow", "deny": "deny", "except": "exceptions"}
VERBS = tuple(_LISTS)


class Rule(NamedTuple):
    kind: str
    pattern: str | None = None

    def __str__(self) -> str:
        return self.kind if self.pattern is None else f"{self.kind}:{self.pattern}"


Scope = Literal["session", "project", "everywhere"]


class Grant(NamedTuple):
    """An allow that was given in answer to a request."""

    rule: Rule
    scope: Scope


def mcp_pattern(name: str) -> str:
    """`server/tool`, from a CLI's way to write it."""
    return re.sub("__|:", "/", name.removeprefix("mcp__"), count=1)


def _from_a_clis_settings(text: str) -> str | None:
    """Our spelling of an entry such as `Bash(git push:*)`, `Write` or `mcp__github__create_issue`."""
    match = re.fullmatch(r"([\w*-]+)\s*(?:\((.*)\)|:(.*))?", text.strip())
    if not match:
        return None
    name, pattern = match[1], (match[2] or match[3] or "").strip()
    if name.startswith("mcp__"):
        return f"mcp:{mcp_pattern(name)}"
    kind = _kind_named(name, _SPELLINGS | _OTHER_NAMES)
    if kind is None or (match[2] is None and _kind_named(name, _SPELLINGS)):
        return None
    if kind == "bash":
        pattern = pattern.replace(":*", "*")
    elif kind == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    elif kind in ("read", "edit") and pattern.startswith("/") and match[2]:  # `//x` is absolute, `/x` in the project.
        pattern = pattern[1:] if pattern.startswith("//") else f".{pattern}"
    return f"{kind}:{pattern}" if pattern else kind


def _kind_named(name: str, spellings: dict[str, str]) -> str | None:
    return spellings.get(re.sub(r"[-_ ]", "", name.lower()))


def parse_rule(text: str) -> Rule:
    """Read `KIND` or `KIND:GLOB`, or refuse it with the nearest valid spelling."""
    if meant := _from_a_clis_settings(text):
        raise UsageError(f"Malformed rule {text!r}. Did you mean {meant!r}?")
    head, colon, pattern = (part.strip() for part in text.partition(":"))
    kind = _kind_named(head, _SPELLINGS)
    if kind is None:
        word, _, pattern = text.strip().partition(" ")
        if pattern and word.lower() in KINDS:
            raise UsageError(f"Malformed rule {text!r}. Did you mean '{word.lower()}:{pattern.strip()}'?")
        raise unknown("kind of rule", head, (*KINDS, "tool"))
    if kind == "tool" and not pattern:
        raise UsageError(f"Malformed rule {text!r}. Name the CLI's tool, as in 'tool:NotebookEdit'.")
    if colon and not pattern:
        raise UsageError(f"Malformed rule {text!r}: nothing follows the colon. Did you mean {kind!r}?")
    if not pattern.replace("\t", " ").isprintable():
        raise UsageError(f"Malformed rule {text!r}: a pattern is one line of printable text.")
    if kind == "bash":
        if pattern.endswith(":*"):
            raise UsageError(
                f"Ambiguous rule {text!r}. Did you mean 'bash:{pattern[:-2]}*'? For a colon, end in ':**'."
            )
        pattern = " ".join(pattern.split())
    return Rule(kind, pattern or None)


def parse_rules(texts: str | Iterable[str]) -> tuple[Rule, ...]:
    return tuple(dict.fromkeys(map(parse_rule, [texts] if isinstance(texts, str) else texts)))


def parse_access(text: str) -> Access:
    level = text.strip().lower()
    if level not in ACCESS_LEVELS:
        raise unknown("access level", text, ACCESS_LEVELS)
    return level


class Policy(Struct, frozen=True):
    """`required` are the repository's denies, in which no exception cuts a hole.

    `check` is one command line that runs unasked, because it will judge the agent's work.
    """

    access: Access = "inspect"
    allow: tuple[Rule, ...] = ()
    deny: tuple[Rule, ...] = ()
    exceptions: tuple[Rule, ...] = ()
    required: tuple[Rule, ...] = ()
    check: str | None = None
    sandbox: bool = False  # The agent, its checks and its set-up run in one.

    def narrowed_by(self, other: "Policy") -> "Policy":
        """What both allow: the lower access level, every deny, and the allows and exceptions that they share."""
        return Policy(
            min(self.access, other.access, key=ACCESS_LEVELS.index),
            tuple(rule for rule in self.allow if rule in other.allow),
            tuple(dict.fromkeys(self.deny + other.deny)),
            tuple(rule for rule in self.exceptions if rule in other.exceptions),
            sandbox=self.sandbox or other.sandbox,
        )

    def while_planning(self) -> "Policy":
        """Without all that could change anything."""
        web = [Rule(kind) for kind in ("web_search", "web_fetch") if self.access == "full"]
        reading = [rule for rule in self.allow if rule.kind in ("read", "web_search", "web_fetch")]
        access: Access = "answer" if self.access == "answer" else "inspect"
        return replace(self, access=access, allow=tuple(dict.fromkeys([*reading, *web])), check=None)

    def lines(self) -> list[tuple[Verb, Rule]]:
        lists = {"allow": self.allow, "deny": self.denies, "except": self.exceptions}
        return [(verb, rule) for verb in VERBS for rule in lists[verb]]

    def edited(self, verb: Verb, rule: Rule, *, remove: bool = False) -> "Policy":
        others = tuple(each for each in getattr(self, _LISTS[verb]) if each != rule)
        return replace(self, **{_LISTS[verb]: others if remove else (*others, rule)})

    @property
    def denies(self) -> tuple[Rule, ...]:
        return tuple(dict.fromkeys(self.deny + self.required))

    def bans(self, kind: str) -> bool:
        """No call of this kind can run."""
        excepted = any(rule.kind in (kind, "tool") for rule in self.exceptions)
        return Rule(kind) in self.required or (Rule(kind) in self.deny and not excepted)

    def grants(self, kind: str) -> bool:
        """Some calls of this kind run unasked, beyond reading."""
        by_level = self.access == "full" or (self.access == "edit" and kind == "edit")
        return not self.bans(kind) and (by_level or any(rule.kind in (kind, "tool") for rule in self.allow))

    def grants_all(self, kind: str) -> bool:
        """Every call of this kind runs unasked."""
        return (self.access == "full" or Rule(kind) in self.allow) and all(r.kind != kind for r in self.denies)

    def permits(self, kind: str) -> bool:
        """Some calls of this kind run, unasked or after asking."""
        return self.grants(kind) or (self.asks and not self.bans(kind))

    @property
    def asks(self) -> bool:
        return self.access in ("ask", "edit", "full")

    @property
    def toolless(self) -> bool:
        return self.access == "answer" and not self.allow

    @property
    def may_edit(self) -> bool:
        return self.permits("edit") or self.permits("bash")


PRESETS = {
    "read-only": Policy("inspect"),
    "careful": Policy("ask", deny=parse_rules(["read:.env*", "bash:git push*", "bash:sudo *"])),
    "offline-edits": Policy("edit", deny=parse_rules(["bash", "web_search", "web_fetch", "mcp"])),
    "hands-off": Policy("full", deny=parse_rules(["bash:git push*", "bash:sudo *"])),
}
