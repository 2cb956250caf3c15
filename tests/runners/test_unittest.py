"""Results by test from unittest and Django, and from Python's runners under tox."""

import pytest

from .project import require

SUITE = {
    "tests/__init__.py": "",
    "tests/test_broken.py": "import missing_module",
    "tests/test_cart.py": """
        import subprocess, sys, unittest

        class Cart(unittest.TestCase):
            def test_passes(self):
                inner = subprocess.run([sys.executable, "-m", "unittest", "inner"], capture_output=True)
                self.assertEqual(inner.returncode, 1)

            def test_fails(self):
                self.assertEqual(1, 2)

            def test_subtests(self):
                for number in (1, 2):
                    with self.subTest(number=number):
                        self.assertEqual(number, 1)

            @unittest.skip("later")
            def test_skipped(self): ...

        class Unprepared(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                raise OSError("no database")

            def test_it(self): ...
    """,
    "inner.py": "import unittest\nclass Inner(unittest.TestCase):\n    def test_it(self): self.fail()",
}
OUTCOMES = {
    "tests.test_cart.Cart::test_passes": "passed",
    "tests.test_cart.Cart::test_fails": "failed",
    "tests.test_cart.Cart::test_subtests": "failed",
    "tests.test_cart.Cart::test_skipped": "skipped",
    "tests.test_cart.Unprepared::test_it": "failed",
}
DJANGO = {"settings.py": "SECRET_KEY = 'test'"}
DJANGO_TEST = "python -m django test --settings=settings"
thorough = pytest.mark.thorough


@pytest.mark.parametrize(
    "command",
    [
        "python -W error -m unittest",
        "PYTHONPATH=src python -m unittest discover -s tests",
        DJANGO_TEST,
        pytest.param("python -m unittest -b tests.test_cart tests/test_broken.py", marks=thorough),
        pytest.param("pytest", marks=thorough),
    ],
)
def test_each_test_counts_once_and_an_import_error_is_a_load_failure(project, command):
    require("django-admin")
    project.write(SUITE | DJANGO)
    checked = project.check(command)
    assert checked.exit_code == 1
    assert checked.outcomes == OUTCOMES
    assert checked.unloaded_paths == {"tests/test_broken.py"}
    assert len(checked.report.runners) == 1
    failure = checked.report.tests["tests.test_cart.Cart::test_subtests"]
    assert failure.file == "tests/test_cart.py"
    assert "2 != 1" in failure.output


@pytest.mark.parametrize("command", ["python -m unittest -f", f"{DJANGO_TEST} --failfast"])
def test_a_focus_runs_only_the_chosen_tests_and_succeeds(project, command):
    require("django-admin")
    project.write(SUITE | DJANGO)
    names = ["tests.test_cart.Cart::test_fails", "tests.test_cart.Cart::test_subtests"]
    focus = project.check("python -m unittest").focus(*names)
    project.write({"tests/test_other.py": "print('was imported')"})
    checked = project.check(command, focus)
    assert "was imported" not in checked.output
    assert checked.outcomes == dict.fromkeys(names, "failed")
    assert checked.report.load_failures == {}
    assert checked.report.is_focused
    assert checked.exit_code == 0


@thorough
def test_djangos_parallel_workers_are_counted_once(project):
    require("django-admin")
    classes = [f"class {name}(unittest.TestCase):\n    def test_it(self): ..." for name in "AB"]
    project.write(DJANGO | {"test_it.py": "\n".join(["import unittest", *classes])})
    checked = project.check(f"{DJANGO_TEST} --parallel 2")
    assert checked.outcomes == {"test_it.A::test_it": "passed", "test_it.B::test_it": "passed"}
    focused = project.check(f"{DJANGO_TEST} --parallel 2", checked.focus("test_it.B::test_it"))
    assert focused.outcomes == {"test_it.B::test_it": "passed"}


def test_a_makefiles_default_for_pythonpath_still_applies(project):
    require("make")
    project.write({"Makefile": "export PYTHONPATH ?= src\ntest:\n\tpython -m unittest\n", "src/shop.py": ""})
    project.write({"test_it.py": "import shop, unittest\nclass A(unittest.TestCase):\n    def test_it(self): ..."})
    checked = project.check("make test")
    assert checked.exit_code == 0
    assert checked.outcomes == {"test_it.A::test_it": "passed"}


@pytest.mark.parametrize(
    ("command", "setting"),
    [
        ("tox", "setenv = PYTHONPATH = src"),
        pytest.param("python -E -m tox", "", marks=thorough),
        pytest.param("python -E -m tox", "setenv = PYTHONPATH = src", marks=thorough),
    ],
)
def test_tox_environments_merge_to_the_worst_outcome(project, command, setting):
    require("tox")
    settings = f"""
        [tox]
        envlist = old, new
        skipsdist = true
        [testenv]
        passenv = OWN
        allowlist_externals = pytest
        commands = pytest
        {setting}
    """
    tests = """
        import os
        def test_own_variable(): assert os.environ["OWN"]
        def test_new(): assert os.environ["TOX_ENV_NAME"] == "new"
    """
    project.write({"tox.ini": settings, "test_it.py": tests})
    checked = project.check(command, OWN="1", VIRTUALENV_NO_SEED="1")
    assert checked.outcomes == {"test_it::test_own_variable": "passed", "test_it::test_new": "failed"}
