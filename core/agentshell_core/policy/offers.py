"""The allow rules that are offered with a request: for the exact call, and wider ones that still make sense."""

import os
import re
from pathlib import PurePath

from ..model.calls import Call
from . import commands, globs, remote, runners
from .acts import Act
from .shell import WRAPPERS, Command

ALL_EDITS = "edit:./**"
_MAX_RULE = 2000
_TOO_SHARP = {*WRAPPERS, "rm", "rmdir", "dd", "mv", "cp", "ln", "tee", "chmod", "chown", "kill", "pkill", "killall"}
_TOO_SHARP |= {"curl", "wget", "scp", "rsync", "nc", "eval", "source", ".", "watch", "su", "sed", "awk", "shred"}
_HAS_SUBCOMMANDS = {"git", "gh", "npm", "pnpm", "yarn", "uv", "pip", "pip3", "poetry", "cargo", "go", "docker", "make"}
_HAS_SUBCOMMANDS |= {"podman", "kubectl", "helm", "terraform", "aws", "gcloud", "az", "dotnet", "mvn", "gradle", "just"}
_HAS_SUBCOMMANDS |= {"brew", "apt", "apt-get", "conda", "bundle", "composer", "ruff", "systemctl", "bun", "deno"}
_HAS_TWO_LEVELS = re.compile(r"(gh|aws|gcloud|az) \S+|(npm|pnpm|yarn|bun|deno) run|(docker|podman) compose|uv pip")
_NAME = re.compile(r"[\w.][\w.:/@-]*")


def _prefix(command: Command) -> list[str] | None:
    """The words that say what it does, such as `git commit` or `uv run pytest`. None if its arguments decide that."""
    words = [word.text for word in command.words]
    if not words or command.assignments or (program := os.path.basename(words[0])) in _TOO_SHARP:
        return None
    if (inner := runners.behind(command).hidden) and not _HAS_TWO_LEVELS.fullmatch(" ".join(words[:2])):
        runner, rest = words[: -len(inner[0].words)], _prefix(inner[0])
        is_plain = not any(word.startswith("-") and word != "-m" for word in runner)
        return words[: len(runner) + len(rest)] if rest and is_plain else None
    length = 1
    if program in _HAS_SUBCOMMANDS or commands.is_interpreter(program) or runners.runs_others(program):
        length = 3 if _HAS_TWO_LEVELS.fullmatch(" ".join([program, *words[1:2]])) else 2
    if words[1:length] in (["run"], ["exec"]) and program not in ("cargo", "go"):
        return None
    is_named = len(words) >= length and all(map(_NAME.fullmatch, words[1:length]))
    return words[:length] if is_named and not command.input else None


def _shown(path: str, root: str) -> str:
    return f"./{os.path.relpath(path, root)}" if PurePath(path).is_relative_to(root) else path


def _exact(act: Act, call: Call, root: str) -> str | None:
    if act.command:
        subject = "" if commands.obeys_a_pipe(act.command) else commands.whole_text(act.command)
    elif act.kind == "web_search":
        return "web_search"
    elif act.kind == "other":
        return f"tool:{globs.escape(call.name)}" if call.name and call.name.isprintable() else None
    elif act.kind == "web_fetch":
        subject = remote.host_of(act.subjects[0])
    else:
        subject = act.subjects[-1] if act.subjects else ""
        subject = _shown(subject, root) if act.kind in ("read", "edit") and subject else subject
    return f"{act.kind}:{globs.escape(subject)}" if subject.strip() else None


def _wider(act: Act, root: str) -> str | None:
    if act.command and (words := _prefix(act.command)):
        return f"bash:{globs.escape(' '.join(words))} *"
    if act.kind == "edit" and act.subjects and PurePath(act.subjects[-1]).is_relative_to(root):
        return ALL_EDITS
    if act.kind == "mcp" and "/" in act.subjects[0]:
        return f"mcp:{globs.escape(act.subjects[0].partition('/')[0])}"
    return None


def _all_or_none(rules: list[str | None]) -> tuple[str, ...]:
    usable = [rule for rule in rules if rule and rule.isprintable() and len(rule) <= _MAX_RULE]
    return tuple(dict.fromkeys(usable)) if len(usable) == len(rules) else ()


def offers(missing: list[Act], call: Call, root: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The exact rules for these acts, and wider ones. Either is empty if it could not cover them all."""
    exact = [_exact(act, call, root) for act in missing]
    wider = [_wider(act, root) or rule for act, rule in zip(missing, exact, strict=True)]
    return _all_or_none(exact), () if wider == exact else _all_or_none(wider)
