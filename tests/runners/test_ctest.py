"""Results by test from CTest, and errors of the build before it."""

import pytest

from .project import require

pytestmark = pytest.mark.full
HEADER = "cmake_minimum_required(VERSION 3.16)\nproject(shop %s)\n"
TESTS = """
enable_testing()
add_test(NAME fails.a+b COMMAND sh -c "echo wrong total; echo 'ok 1'; echo 1..1; exit 1")
add_test(NAME passes COMMAND true)
add_test(NAME disabled COMMAND true)
add_test(NAME skipped COMMAND false)
add_test(NAME unbuilt COMMAND ./missing)
set_tests_properties(disabled PROPERTIES DISABLED ON)
set_tests_properties(skipped PROPERTIES SKIP_RETURN_CODE 1)
"""
CHECK = "cmake -B build && cmake --build build && cd build && ctest"


@pytest.fixture(autouse=True)
def cmake():
    require("cmake", "make", "cc")


def test_each_test_has_a_result_and_a_focus_runs_only_some(project):
    project.write({"CMakeLists.txt": HEADER % "NONE" + TESTS})
    checked = project.check(f"{CHECK} -j2")
    assert checked.outcomes == {"fails.a+b": "failed", "passes": "passed", "disabled": "skipped", "skipped": "skipped"}
    assert "wrong total" in checked.report.tests["fails.a+b"].output

    focused = project.check(f"{CHECK} --stop-on-failure", checked.focus("fails.a+b", "passes"))
    assert focused.outcomes == {"fails.a+b": "failed", "passes": "passed"}
    assert focused.report.is_focused
    assert focused.exit_code == 0


def test_a_project_without_tests_has_a_report_without_tests(project):
    project.write({"CMakeLists.txt": HEADER % "NONE"})
    checked = project.check(CHECK)
    assert checked.outcomes == {}
    assert checked.report.runners == {"ctest"}


def test_a_compile_error_is_a_load_failure(project):
    project.write({"CMakeLists.txt": HEADER % "C" + "add_executable(shop shop.c)", "shop.c": "int a = missing;"})
    checked = project.check(CHECK)
    assert checked.unloaded_paths == {"shop.c"}
    assert "missing" in checked.report.load_failures["shop.c"].output
