"""The reports that Maven and Gradle leave, and their compilers' errors. The tools themselves do not run here."""

import pytest

REPORT = '<testsuite><testcase classname="com.shop.%s" name="total">%s</testcase></testsuite>'
SOURCE = "api/src/test/java/com/shop/CartTest.java"


@pytest.mark.parametrize(
    ("runner", "build_file", "folder"),
    [
        ("maven", "pom.xml", "api/target/surefire-reports"),
        ("gradle", "settings.gradle.kts", "api/build/test-results/test"),
    ],
)
def test_only_the_reports_of_this_run_are_read(project, runner, build_file, folder):
    project.write({build_file: "", SOURCE: "", "new.xml": REPORT % ("CartTest$Empty", "<failure>wrong</failure>")})
    project.write({f"{folder}/TEST-{name}.xml": REPORT % (name, "") for name in ("CartTest", "RemovedTest")})
    assert project.check("true").report is None

    report = project.check(f"cp new.xml {folder}/TEST-CartTest.xml").report
    assert list(report.tests) == ["api/com.shop.CartTest$Empty::total"]
    [test] = report.tests.values()
    assert (test.runner, test.outcome, test.file, test.output) == (runner, "failed", SOURCE, "wrong")


@pytest.mark.parametrize(
    ("build_file", "log"),
    [
        ("pom.xml", "[\x1b[1;31mERROR\x1b[m] COMPILATION ERROR : \n[ERROR] {file}:[3,9] cannot find symbol"),
        ("build.gradle", "{file}:3: error: cannot find symbol\nExecution failed for task ':api:compileTestJava'."),
    ],
    ids=["maven", "gradle"],
)
def test_a_compile_error_is_a_load_failure(project, build_file, log):
    project.write({build_file: "", SOURCE: "", "build.log": log.format(file=project.root / SOURCE)})
    checked = project.check("cat build.log")
    assert checked.unloaded_paths == {SOURCE}
    assert "cannot find symbol" in checked.report.load_failures[SOURCE].output
