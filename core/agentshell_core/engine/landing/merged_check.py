"""This module runs a task's check on a merged result, and decides whether that newly fails.

A failure is new if neither the candidate's own check nor the project without the work has it. So a test that a
colleague has broken stops nothing, and neither does one that the user saw fail before they chose to apply.
"""

from collections.abc import Collection

from msgspec.structs import replace

from ...checks.reading.change import sort_change
from ...checks.run import Run
from ...checks.runner import CheckRunner, CodeUnderTest, RunRequest
from ...checks.verdict import check_of_base
from ...model.checks import Check, Tests
from ...model.comparison import Candidate
from ...model.errors import AgentShellError
from ...model.landing import MergedCheck
from ...model.landing_prompts import merged_failure_prompt
from ...system.threads import in_thread
from ...workspace.git import git
from ...workspace.git.changes import patch
from ...workspace.worktree.snapshots import Snapshot
from ..comparison.chosen_work import ChosenWork
from ..comparison.runner import ComparisonRunner
from ..engine import Engine
from . import authors, further_failures
from .authors import Author

_COMMITS_NAMED = 30


async def check(
    engine: Engine, runner: ComparisonRunner, work: ChosenWork, merged: Snapshot, *, lacks_only_uncommitted_work: bool
) -> MergedCheck:
    """Check a merged result, whose base is the project as it is now. That base is run only after a failure."""
    candidate = work.candidate
    assert candidate is not None
    async with runner.checker.fresh_runner(candidate.result.workspace.cwd, merged) as checks:
        try:
            found = await _run(checks, candidate, merged, runner.comparison.flaky)
        except AgentShellError as error:
            return MergedCheck(command=checks.command, check=Check(None, None, str(error)), stops=True)
    if found.stops and lacks_only_uncommitted_work:
        return replace(found, needs_uncommitted_work=True)  # That is nothing for the agent to correct.
    author = await authors.author_of(engine, work)
    if found.stops and found.check.passed is False and author and not candidate.is_selection:
        return replace(found, prompt=await in_thread(_prompt_for, author, found, work.snapshot, merged))
    return found


async def _run(checks: CheckRunner, candidate: Candidate, merged: Snapshot, flaky: Collection[str]) -> MergedCheck:
    change = await in_thread(sort_change, merged.objects, merged.base, merged.tree, checks.scripts)
    code = CodeUnderTest(merged, change, candidate.result.id, candidate.number)
    together = await checks.run(RunRequest("own", code, merged.tree))
    result = replace(check_of_base(together), by_test={})
    if together.passed is not False:
        return MergedCheck(command=checks.command, check=result, stops=together.passed is None)

    await checks.remove_own_worktrees()
    project = await checks.run(RunRequest("base", code.base, merged.base))
    own = candidate.check or Check(None, None, "")
    failing = together.named("failed")
    new_failures = sorted(failing - _known_failures(own, project) - set(flaky))
    stops = bool(new_failures) or _newly_fails_outside_tests(together, own, project)
    if failing:
        result = replace(result, tests=Tests(broke=new_failures, failing=new_failures))
    return MergedCheck(command=checks.command, check=result, stops=stops, new_failures=new_failures)


def _known_failures(own: Check, project: Run) -> set[str]:
    """Return the tests that fail anyway. One that the candidate had fixed must stay fixed."""
    if own.tests is None:
        return project.named("failed")
    return (project.named("failed") - set(own.tests.fixed)) | set(own.tests.failing)


def _newly_fails_outside_tests(together: Run, own: Check, project: Run) -> bool:
    """Judge a failure that no named test accounts for: a linter's, a compiler's, a timeout, or a plain exit code."""
    has_timed_out = together.done.exit_code is None
    if has_timed_out:
        return project.done.exit_code is not None and not (own.passed is False and own.exit_code is None)
    if together.named("failed"):
        return False
    work_fails_alike = own.passed is False and not (own.tests and own.tests.failing)
    project_fails_alike = project.passed is False and not project.named("failed")
    had_fixed_it = bool(own.passed and own.standing and own.standing.base_failed)
    if had_fixed_it or not (work_fails_alike or project_fails_alike):
        return True
    return further_failures.says_more(together.done.output, [project.done.output, own.output])


def _prompt_for(author: Author, found: MergedCheck, own: Snapshot, merged: Snapshot) -> str:
    """Return the prompt that sends the failure back, without what the author may not read."""
    listing = ("log", "--no-show-signature", f"--max-count={_COMMITS_NAMED}", "--format=%h %s", "--ignore-missing")
    new_commits = git.run(own.root, *listing, merged.start or "HEAD", "--not", own.start or "HEAD", "--").stdout
    projects_diff = patch(own.objects, own.before_setup, merged.before_setup)
    texts = [new_commits.decode(errors="replace"), projects_diff.decode(errors="replace"), found.check.output]
    screened = authors.screened_for(author, own.root, texts)
    commits, diff, output = screened.texts
    prompt = merged_failure_prompt(found.command, replace(found.check, output=output), commits.splitlines(), diff)
    return screened.with_note(prompt)
