"""What goes back to an agent: comments on its diff, and a check that has failed."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from .checks import Check
from .review import Severity
from .text import fenced, plural, uncoloured

_MAX_TESTS = 20
_MAX_OUTPUT = 6000


class Comment(Struct, frozen=True, kw_only=True):
    """On the lines `first` to `last` of one side of a candidate's diff. A reviewer's may lack a file or a line."""

    id: str
    candidate: str
    text: str
    path: str | None = None
    side: Literal["old", "new"] = "new"
    first: int | None = None
    last: int | None = None
    blob: str | None = None  # The version of the file in which its lines are counted.
    quote: str = ""
    reviewer: str | None = None  # None for the user's own.
    severity: Severity | None = None

    @property
    def lines(self) -> str:
        if self.first is None:
            return ""
        numbers = f"line {self.first}" if self.last in (None, self.first) else f"lines {self.first}-{self.last}"
        return numbers if self.side == "new" else f"removed {numbers}"

    @property
    def place(self) -> str:
        return ", ".join(filter(None, [self.path, self.lines])) or "The change as a whole"


def comments_prompt(comments: Sequence[Comment], *, on_own_work: bool) -> str:
    if on_own_work:
        parts = ["I have reviewed your changes. Deal with each of these comments."]
    else:
        parts = ["These comments are on another agent's solution to your task. Deal with those that fit yours too."]
    for number, comment in enumerate(sorted(comments, key=lambda each: (each.path or "", each.first or 0)), 1):
        severity = f", {comment.severity}" if comment.severity else ""
        parts.append(f"{number}. {comment.place}" + (f" (from a reviewer{severity})" if comment.reviewer else ""))
        parts += [fenced(comment.quote)] if comment.quote else []
        parts.append(comment.text)
    return "\n\n".join(parts)


def failure_prompt(command: str, check: Check) -> str:
    how = "did not finish" if check.exit_code is None else f"exited with {check.exit_code}"
    parts = [f"The check failed on your work. This command {how}:", fenced(command, "sh")]
    if check.tests and (failing := list(dict.fromkeys(check.tests.broke + check.tests.failing))):
        broke = set(check.tests.broke)
        names = [f"- {name}{' (passed before your change)' * (name in broke)}" for name in failing[:_MAX_TESTS]]
        names += [f"- and {len(failing) - _MAX_TESTS} more"] * (len(failing) > _MAX_TESTS)
        parts += [f"It has {plural(len(failing), 'failing test')}:", "\n".join(names)]
    if output := uncoloured(check.output).strip():
        parts += ["The end of its output:" if len(output) > _MAX_OUTPUT else "Its output:"]
        parts += [fenced(output[-_MAX_OUTPUT:])]
    return "\n\n".join([*parts, "Fix the cause. Do not skip, remove or weaken tests."])
