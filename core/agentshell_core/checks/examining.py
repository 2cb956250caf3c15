"""Checking one candidate by itself: on its own tests, on the base's, and its tests on the base."""

import dataclasses
from collections.abc import Collection

from msgspec.structs import replace

from ..model.checks import Check
from ..system.threads import in_thread
from .reading.change import SortedChange
from .reading.edited_tests import EditedTests, find_edited_tests, hides_tests
from .reading.special_cases import find_special_cases
from .run import Run
from .runner import CheckRunner, CodeUnderTest, RunRequest
from .runners.collector import can_focus
from .runners.report import Focus
from .verdict import CandidateRuns, judge


async def examine(runner: CheckRunner, code: CodeUnderTest, change: SortedChange) -> Check:
    """Run the check on a candidate, and as often again as its changes to the tests call for."""
    own_request = RunRequest("own", code, code.tree)
    with runner.expecting([own_request]):
        base = await runner.run_base(code.snapshot)
        if base.is_sandbox_at_fault:
            return Check(None, None, base.done.output)
        own = await runner.run(own_request)
    edited = await in_thread(find_edited_tests, change, base.tests, own.tests)

    base_tests_request = None
    on_base_request = None
    if own.passed is not None and change.changes_behaviour:
        if _needs_run_with_base_tests(change, edited, base, own):
            tree = await in_thread(change.with_base_tests)
            focus = _focus_with_base_tests(change, edited, base, own)
            base_tests_request = RunRequest("base tests", code, tree, focus)
        if _may_have_evidence(change, edited, own):
            tree = await in_thread(change.tests_on_base)
            focus = _focus_on_base(edited, own)
            on_base_request = RunRequest("on base", code.base, tree, focus, tests_by=code.candidate)

    with_base_tests = None
    on_base = None
    with runner.expecting([request for request in (base_tests_request, on_base_request) if request]):
        if base_tests_request:
            with_base_tests = await _run_with_base_tests(runner, base_tests_request, change)
        if on_base_request:
            on_base = await runner.run(on_base_request)
    if not change.changes_behaviour and (change.changes_tests or change.changes_settings):
        with_base_tests = base  # Its code is the base's.

    check = judge(
        CandidateRuns(base, own, with_base_tests, on_base),
        edited,
        changes_tests=change.changes_tests,
        changes_settings=change.changes_settings,
        hides_tests=hides_tests(change),
    )
    return await in_thread(_with_special_cases, check, change, runner.scripts)


async def _run_with_base_tests(runner: CheckRunner, request: RunRequest, change: SortedChange) -> Run:
    run = await runner.run(request)
    if change.changes_settings and run.is_focused and not run.passed:
        # Perhaps a linter has failed without the candidate's suppressions. Only a whole run has a verdict on that.
        return await runner.run(dataclasses.replace(request, focus=None))
    return run


def _needs_run_with_base_tests(change: SortedChange, edited: EditedTests, base: Run, own: Run) -> bool:
    """Return whether the base's tests could say something else about its code than its own version of them."""
    if change.changes_settings or edited.changes_support or edited.files & _files_of(base):
        return True
    if not change.changes_tests:
        return False
    if base.report is None or own.report is None:
        return True
    touches_old_tests = not (edited.written | edited.removed | edited.affected).isdisjoint(base.tests)
    return touches_old_tests or bool(_changed_outcomes(base, own))


def _may_have_evidence(change: SortedChange, edited: EditedTests, own: Run) -> bool:
    if not change.changes_tests:
        return False
    if own.report is None:
        return bool(own.passed)
    has_wider_changes = bool(edited.files) or edited.adds_support or edited.changes_support
    return has_wider_changes or not (edited.written | edited.affected).isdisjoint(own.named("passed"))


def _files_of(run: Run) -> set[str | None]:
    return {case.file for case in run.tests.values()}


def _changed_outcomes(base: Run, own: Run) -> set[str]:
    """Return the base's tests that now pass, are skipped or are gone, where before they did otherwise."""
    changed = {name for name, outcome in base.outcomes.items() if own.outcomes.get(name) not in (outcome, "failed")}
    return changed - base.named("skipped")


def _focus_with_base_tests(change: SortedChange, edited: EditedTests, base: Run, own: Run) -> Focus | None:
    is_base_whole = base.passed or (bool(base.named("failed")) and not base.load_failures)
    if change.changes_runner_settings or edited.changes_support or not is_base_whole:
        return None
    concerned = edited.written | edited.removed | edited.affected | _changed_outcomes(base, own)
    return focus_on(base, concerned, edited.files)


def _focus_on_base(edited: EditedTests, own: Run) -> Focus | None:
    if edited.adds_support or edited.changes_support:
        return None
    return focus_on(own, edited.written | edited.affected, edited.files)


def focus_on(run: Run, tests: Collection[str], files: Collection[str] = ()) -> Focus | None:
    """Return what makes a run leave out all but these tests and files of an earlier run, if its runners allow that."""
    if run.report is None or not can_focus(run.report.runners):
        return None
    return Focus({name: run.tests[name] for name in tests if name in run.tests}, frozenset(files))


def _with_special_cases(check: Check, change: SortedChange, scripts: set[str]) -> Check:
    standing = check.standing
    fixed = {name: check.by_test[name].file for name in check.tests.fixed} if check.tests else {}
    if standing is None or not (fixed or (standing.base_failed and check.passed)):
        return check
    return replace(check, standing=replace(standing, special_cases=find_special_cases(change, fixed, scripts)))
