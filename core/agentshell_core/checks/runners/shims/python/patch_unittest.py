"""Records what the outermost unittest suite tells its result object. Django's runner works this way too."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recorder import Recorder

# The methods of `TestResult` that give a test's outcome.
OUTCOMES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "failed",
    "addSubTest": "failed",
}


def patch(module: Any, recorder: Recorder) -> None:
    """Make `unittest.suite` record the results of a suite that no other suite or runner has started."""
    run_suite = module.BaseTestSuite.__call__

    def run_and_record(suite: Any, *args: Any, **kwargs: Any) -> Any:
        if recorder.is_inside_tests() or not args:
            return run_suite(suite, *args, **kwargs)
        recorder.start("unittest")
        try:
            with contextlib.suppress(Exception):
                watcher = SuiteWatcher(recorder)
                if recorder.is_focused:
                    watcher.focus(suite, args[0])
                watcher.watch(suite, args[0])
            return run_suite(suite, *args, **kwargs)
        finally:
            recorder.stop()

    module.BaseTestSuite.__call__ = run_and_record


def is_suite(test: Any) -> bool:
    return hasattr(test, "_tests")


def is_import_failure(test: Any) -> bool:
    return type(test).__name__ == "_FailedTest"


def tests_in(suite: Any) -> list[Any]:
    """Return the tests in a suite and the suites within it. Django's parallel suite keeps those as `subsuites`."""
    if not is_suite(suite):
        return [suite]
    return [test for child in getattr(suite, "subsuites", suite._tests) for test in tests_in(child)]


class SuiteWatcher:
    """Follows one run of a suite."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tests: list[tuple[str, str, str | None]] = []
        self._started: set[str] = set()

    def focus(self, suite: Any, result: Any) -> None:
        """Remove the tests that were not chosen, and make the run go on to its end and succeed."""
        self._remove_others(suite)
        result.failfast = False
        result.wasSuccessful = lambda: True
        if hasattr(suite, "subsuites"):
            suite.failfast = False
        django_runner = sys.modules.get("django.test.runner")
        if django_runner is not None:
            django_runner.DiscoverRunner.suite_result = lambda *args, **kwargs: 0
        # Since Python 3.12, a run of no tests has an exit code of its own.
        with contextlib.suppress(KeyError):
            vars(sys.modules["unittest.main"])["_NO_TESTS_EXITCODE"] = 0

    def _remove_others(self, suite: Any) -> None:
        children = getattr(suite, "subsuites", suite._tests)
        for child in children:
            if is_suite(child):
                self._remove_others(child)
        children[:] = [child for child in children if is_suite(child) or self._is_chosen(child)]

    def _is_chosen(self, test: Any) -> bool:
        if is_import_failure(test):
            path = self._find_module(test._testMethodName)
            return path is None or self._recorder.must_load(path)
        return self._recorder.is_chosen(*self._identify(test))

    def watch(self, suite: Any, result: Any) -> None:
        """Make the result object tell us all that it is told."""
        # The tests themselves are not kept, since unittest frees each one once it has run.
        self._tests = [(test.id(), *self._identify(test)) for test in tests_in(suite)]
        for method in ("startTest", *OUTCOMES):
            if hasattr(result, method):
                self._listen_to(result, method)

    def _listen_to(self, result: Any, method: str) -> None:
        original = getattr(result, method)

        def record_and_call(test: Any, *args: Any, **kwargs: Any) -> Any:
            with contextlib.suppress(Exception):
                self._record(method, test, args)
            return original(test, *args, **kwargs)

        setattr(result, method, record_and_call)

    def _record(self, method: str, test: Any, details: tuple[Any, ...]) -> None:
        if method == "addSubTest" and details[1] is None:
            return  # A test with subtests has one result, which `addSuccess` gives if they all pass.
        if type(test).__name__ == "ModuleSkipped":
            return
        if is_import_failure(test):
            if method == "addError":
                module = test._testMethodName
                path = self._find_module(module)
                self._recorder.record("load_failed", "unittest", name=module, file=path, output=describe(details))
        elif method == "startTest":
            name, file = self._identify(test)
            self._started.add(name)
            self._recorder.record("test_started", "unittest", name=name, file=file)
        else:
            outcome = OUTCOMES[method]
            output = describe(details)
            for name, file in self._tests_meant_by(test):
                self._recorder.record("test_ended", "unittest", name=name, file=file, outcome=outcome, output=output)

    def _tests_meant_by(self, test: Any) -> list[tuple[str, str | None]]:
        """Return a test's name and file, or those of all tests that a fixture such as `setUpClass (a.B)` serves."""
        if type(test).__name__ != "_ErrorHolder":
            return [self._identify(getattr(test, "test_case", test))]
        prefix = test.description.partition("(")[2].rstrip(")") + "."
        return [(name, file) for test_id, name, file in self._tests if test_id.startswith(prefix)]

    def _identify(self, test: Any) -> tuple[str, str | None]:
        """Return a test's name, in the form that it would have under pytest, and its file."""
        if hasattr(test, "_dt_test"):
            return f"doctest::{test.id()}", test._dt_test.filename
        module = type(test).__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        if file is None or not test.id().startswith(f"{module}."):
            return test.id(), None
        file = os.path.realpath(file)
        group, _, title = test.id()[len(module) + 1 :].partition(".")
        # A module's own name depends on where discovery starts, so two files may have the same one.
        cwd = self._recorder.settings["cwd"] + os.sep
        if file.startswith(cwd):
            module = os.path.splitext(file[len(cwd) :])[0].replace(os.sep, ".")
        return f"{module}.{group}::{title}", file

    def _find_module(self, name: str) -> str | None:
        """Return the file or folder of a module that could not be imported."""
        folders = list(sys.path)
        # Discovery takes its folder off `sys.path` again, and `unittest a.b` names only the `b` that failed.
        for argument in sys.argv[1:]:
            folders += [argument, os.path.dirname(argument), os.path.dirname(argument.replace(".", os.sep))]
        for folder in folders:
            path = os.path.abspath(os.path.join(folder, *name.split(".")))
            if os.path.isfile(f"{path}.py"):
                return f"{path}.py"
            if os.path.isfile(os.path.join(path, "__init__.py")):
                return path
        return None


def describe(details: tuple[Any, ...]) -> str:
    """Return the traceback among the arguments of a result's method, without unittest's own frames."""
    if not details or not isinstance(details[-1], tuple):
        return ""
    error = traceback.TracebackException(*details[-1])
    own_folder = os.path.dirname(sys.modules["unittest"].__file__ or "")
    error.stack[:] = [frame for frame in error.stack if os.path.dirname(frame.filename) != own_folder]
    subtests = [f"{subtest}\n" for subtest in details[:-1]]
    return "".join([*subtests, *error.format()])
