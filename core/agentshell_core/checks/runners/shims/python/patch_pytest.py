"""Adds our plugins to pytest. Unlike `-p`, this cannot fail, and it works where plugins are not loaded by default."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Generator

    from .recorder import Recorder

hook = pluggy.HookimplMarker("pytest")

# Up to these sizes of a focus, starting xdist's workers is likely to take longer than running the tests.
FEW_TESTS = 20
FEW_FILES = 2


def patch(module: Any, recorder: Recorder) -> None:
    """Make `_pytest.config` register our plugins with each configuration that it creates."""
    create_config = module.get_config

    def create_config_with_plugins(*args: Any, **kwargs: Any) -> Any:
        remove_fallback_option(recorder)
        config = create_config(*args, **kwargs)
        with contextlib.suppress(Exception):
            is_outermost = not recorder.is_inside_tests()
            if is_outermost:
                config.pluginmanager.register(ResultsPlugin(config, recorder), recorder.nesting_variable)
                config.add_cleanup(recorder.stop)
                recorder.start("pytest")
            if recorder.is_focused:
                config.pluginmanager.register(FocusPlugin(config, recorder, is_outermost))
        return config

    module.get_config = create_config_with_plugins


def remove_fallback_option(recorder: Recorder) -> None:
    """Give `PYTEST_ADDOPTS` back the value that the user gave it."""
    option = recorder.settings["fallback_option"]
    options = os.environ.get("PYTEST_ADDOPTS", "")
    if option and option in options:
        own_options = options.replace(option, "").strip()
        if own_options:
            os.environ["PYTEST_ADDOPTS"] = own_options
        else:
            del os.environ["PYTEST_ADDOPTS"]


class Names:
    """Names tests as pytest's JUnit report does, as in `tests.test_cart.TestTotal::test_empty[eur]`."""

    def __init__(self, config: Any, recorder: Recorder) -> None:
        self._root = os.path.realpath(str(getattr(config, "rootpath", None) or config.rootdir))
        # One check may test several projects, each of which has a `tests/test_api.py`.
        self._project = ""
        if self._root.startswith(recorder.settings["cwd"] + os.sep):
            self._project = os.path.relpath(self._root, recorder.settings["cwd"]) + "/"

    def name_of(self, node_id: str) -> str:
        address, bracket, parameters = without_group(node_id).partition("[")
        path, *inner_names = address.split("::")
        if path.endswith(".py"):
            path = path[: -len(".py")]
        *groups, title = [(self._project + path).replace("/", "."), *inner_names]
        if not groups:
            return title + bracket + parameters
        return f"{'.'.join(groups)}::{title}{bracket}{parameters}"

    def file_of(self, node_id: str) -> str:
        return os.path.join(self._root, node_id.partition("::")[0])


class ResultsPlugin:
    """Records each test's result. Under xdist it runs in the controller, which gets the workers' reports."""

    def __init__(self, config: Any, recorder: Recorder) -> None:
        self._config = config
        self._recorder = recorder

    @hook(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Generator[None, Any, None]:
        outcome = yield
        with contextlib.suppress(Exception):
            if outcome.excinfo is not None:
                error = outcome.excinfo[1]
                cause = error.__cause__ or error
                output = "".join(traceback.format_exception_only(type(cause), cause))
                # A conftest that cannot be imported stops every test in its folder.
                folder = os.path.dirname(str(error.path))
                self._recorder.record("load_failed", "pytest", name="conftest.py", file=folder, output=output)

    def pytest_sessionstart(self) -> None:
        self._names = Names(self._config, self._recorder)
        # The run fails either way, but this way the other files have results.
        self._config.option.continue_on_collection_errors = True

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._record("load_failed", report.nodeid, output=str(report.longrepr))

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self._record("test_ended", report.nodeid, outcome="failed", output=str(report.longrepr))
        elif is_subtest:
            return
        elif report.skipped:
            self._record("test_ended", report.nodeid, outcome="skipped")
        elif report.passed and report.when == "setup":
            self._record("test_started", report.nodeid)
        elif report.passed and report.when == "call":
            self._record("test_ended", report.nodeid, outcome="passed")

    def _record(self, kind: str, node_id: str, **details: str) -> None:
        with contextlib.suppress(Exception):
            name = self._names.name_of(node_id)
            self._recorder.record(kind, "pytest", name=name, file=self._names.file_of(node_id), **details)


def without_group(node_id: str) -> str:
    """Remove the `@group` that xdist appends to an id, so that a test has one name with and without xdist."""
    if node_id.rfind("@") > max(node_id.rfind("]"), node_id.rfind("::")):
        return node_id.rpartition("@")[0]
    return node_id


class FocusPlugin:
    """Runs only the chosen tests. It acts in the outermost pytest and in its xdist workers."""

    def __init__(self, config: Any, recorder: Recorder, is_outermost: bool) -> None:
        self._config = config
        self._recorder = recorder
        self._is_outermost = is_outermost

    @property
    def _is_active(self) -> bool:
        return self._is_outermost or self._recorder.nesting_variable in getattr(self._config, "workerinput", {})

    def pytest_load_initial_conftests(self, args: list[str]) -> None:
        is_small = len(self._recorder.chosen_names) <= FEW_TESTS and len(self._recorder.whole_files) <= FEW_FILES
        if self._is_outermost and is_small and self._config.pluginmanager.hasplugin("xdist") and "--" not in args:
            args.append("--numprocesses=0")

    @hook(tryfirst=True)
    def pytest_configure(self) -> None:
        if self._is_active:
            self._config.option.maxfail = 0
            self._config.option.stepwise = False
            # For its own tracebacks pytest parses the test's whole file again at each failure, and many fail here.
            self._config.option.tbstyle = "native"
        if self._is_active and not self._recorder.settings["needs_details"]:
            # Rewriting the assertions of a large file takes seconds, and only makes their messages better.
            with contextlib.suppress(AttributeError, ValueError):
                sys.meta_path.remove(self._config.pluginmanager.rewrite_hook)

    @hook(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self._is_outermost:
            node.workerinput[self._recorder.nesting_variable] = True

    @hook(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self._is_active:
            names = Names(self._config, self._recorder)
            items[:] = [item for item in items if self._is_chosen(item, names)]

    def _is_chosen(self, item: Any, names: Names) -> bool:
        file = getattr(item, "path", None) or item.fspath
        return self._recorder.is_chosen(names.name_of(item.nodeid), str(file))

    def pytest_sessionstart(self) -> None:
        if not self._is_active:
            return
        if "collection_path" in self._config.hook.pytest_ignore_collect.spec.argnames:
            self._config.pluginmanager.register(FileFilter(self._recorder))

    @hook(trylast=True)
    def pytest_sessionfinish(self, session: Any) -> None:
        if self._is_outermost:
            session.exitstatus = 0  # The check must go on to its next runner.


class FileFilter:
    """Keeps pytest 7 and later from importing the files that hold no chosen test."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def pytest_ignore_collect(self, collection_path: Any) -> bool | None:
        if collection_path.name == "__init__.py" or self._recorder.must_load(str(collection_path)):
            return None
        return True
