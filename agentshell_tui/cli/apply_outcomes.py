"""This module words what came of applying one candidate or several, for `apply` and `land`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agentshell_core.model.comparison import SELECTION
from agentshell_core.model.errors import AgentShellError, Conflict
from agentshell_core.model.landing import MergedCheck
from agentshell_core.model.text import plural, uncoloured
from agentshell_core.model.work import DeliveryReport

from . import output

_LINES_OF_OUTPUT = 30


class Outcome(NamedTuple):
    """This holds one candidate's result as JSON and as text. It is a failure if it has an `error`."""

    data: dict[str, object]
    lines: list[str]
    warnings: list[str] = []
    error: str | None = None

    @property
    def text(self) -> str:
        return "\n".join([*self.lines, *(f"warning: {warning}" for warning in self.warnings)])

    def show(self) -> int:
        """Print it as the command's result, and return the exit code."""
        if self.error is None:
            return output.succeed(self.data | {"warnings": self.warnings}, self.text)
        return output.fail(self.error, self.data, text=self.text)


def _data_of(report: DeliveryReport) -> dict[str, object]:
    """Return the JSON of an apply. Saving has the same keys, and fills in the branch and the patch."""
    return {
        "id": report.session,
        "snapshot": report.snapshot,
        "files": report.files,
        "branch": None,
        "commit": report.commit,
        "commits": report.commits,
        "patch": None,
        "merged_check": report.merged_check and report.merged_check.data(),
        "warnings": report.warnings,
    }


def _whose_changes(report: DeliveryReport, article: str = "the") -> str:
    if report.agent == SELECTION:
        return f"{article} selected changes"
    return f"{report.agent}'s changes"


def of_saved(report: DeliveryReport, branch: str | None, patch: str | None = None) -> Outcome:
    data = _data_of(report)
    lines = []
    if branch:
        data["branch"] = branch
        lines.append(f"Saved {_whose_changes(report)} as the branch {branch}.")
    if patch:
        data["patch"] = patch
        lines.append(f"Saved {_whose_changes(report)} as {patch}.")
    return Outcome(data, lines, report.warnings)


def of_conflict(conflict: Conflict) -> Outcome:
    return Outcome({"id": conflict.session, "conflicts": conflict.files}, [], error=str(conflict))


def of_applied(report: DeliveryReport, *, wanted_commit: bool) -> Outcome:
    """Say what was applied. It is a failure if the check has stopped it, or if a commit was wanted and not made."""
    if report.merged_check and report.was_stopped:
        return _of_stopped(report, report.merged_check)
    lines = []
    if report.merged_check and report.merged_check.check.passed:
        lines.append("The merged result passes the check.")
    if report.files:
        lines.append(f"Applied {_whose_changes(report)} to {plural(len(report.files), 'file')} in {report.root}.")
        lines += report.files
    elif report.warnings:  # One may say that the user has rewritten some of the work.
        lines.append(f"Nothing more of {_whose_changes(report)} is to be applied in {report.root}.")
    else:
        lines.append(f"{_whose_changes(report, article='The')} are already applied in {report.root}.")

    if report.commits:
        lines.append(f"Committed as {', '.join(report.commits)}.")
    elif report.was_committed_before:
        lines.append("They are already committed.")
    elif wanted_commit:
        return Outcome(_data_of(report), lines, error=" ".join(report.warnings))
    return Outcome(_data_of(report), lines, report.warnings)


def _of_stopped(report: DeliveryReport, merged: MergedCheck) -> Outcome:
    error = f"Nothing was changed. {merged.finding}"
    if merged.prompt:
        error += f" To have its agent correct that, run `agentshell update {report.session}` and send it the failure."
    error += " --force applies it anyway."
    lines = []
    if merged.check.passed is False:
        lines = uncoloured(merged.check.output).splitlines()[-_LINES_OF_OUTPUT:]
    return Outcome(_data_of(report), lines, error=error)


def show_in_order(references: Sequence[str], land: Callable[[str], Outcome]) -> int:
    """Land each candidate on what the earlier ones have left, until one fails. Return the exit code."""
    landed: list[dict[str, object]] = []
    for position, reference in enumerate(references):
        try:
            outcome = land(reference)
        except Conflict as conflict:
            outcome = of_conflict(conflict)
        except AgentShellError as error:
            outcome = Outcome({"id": reference}, [], error=str(error))
        if outcome.error is not None:
            not_tried = list(references[position + 1 :])
            message = outcome.error
            if len(references) > 1:
                message = f"Stopped at {reference}, after {len(landed)} of {len(references)}. {message}"
            data = {"landed": landed, "stopped": outcome.data, "not_tried": not_tried}
            return output.fail(message, data, text=outcome.text)
        landed.append(outcome.data)
        if output.mode == "plain":
            output.say(outcome.text)
    return output.succeed({"landed": landed, "stopped": None, "not_tried": []})
