"""Results by test from programs that print TAP."""

import pytest

from .project import require


def read(project, text):
    project.write({"output.txt": text})
    return project.check("cat output.txt")


def test_directives_subtests_and_diagnostics(project):
    text = """
        TAP version 14
        # Subtest: cart
            ok 1 - adds
            not ok 2 - totals
              ---
              message: |
                ok 3 - invented
              ...
            1..2
        not ok 1 - cart # time=3.1ms
        ok 2 - pays # SKIP no network
        not ok 3 - refunds # TODO later
        ok 4 - issue \\# 7
        1..4
    """
    checked = read(project, text)
    assert checked.outcomes == {
        "cart > adds": "passed",
        "cart > totals": "failed",
        "cart": "failed",
        "pays": "skipped",
        "refunds": "skipped",
        "issue # 7": "passed",
    }
    assert "message" in checked.report.tests["cart > totals"].output


def test_several_programs_merge_and_one_may_end_early(project):
    checked = read(project, "ok 1 first\n1..1\n1..3\nok 1 same\nnot ok 2 same\nBail out!\n1..1\nok 1 last")
    assert checked.outcomes == {"first": "passed", "same": "passed", "same (2)": "failed", "last": "passed"}


def test_tapes_assertions_are_named_after_their_test(project):
    text = "TAP version 13\n# adds\nok 1 is equal\n# pays\nnot ok 2 is equal\n\n1..2\n# tests 2\n# pass  1\n# fail  1"
    assert read(project, text).outcomes == {"adds > is equal": "passed", "pays > is equal": "failed"}


@pytest.mark.parametrize("text", ["ok 1 - no plan", "ok\nok\nok\n1..2", "1..5", "okay 1\n1..1"])
def test_output_that_only_looks_like_tap_is_no_report(project, text):
    assert read(project, text).report is None


@pytest.mark.parametrize("command", ["prove", "prove -v"])
def test_prove_has_results_by_file(project, command):
    require("prove")
    test = "use Test::More; ok(%d, 'works'); done_testing;"
    project.write({"t/a.t": test % 1, "t/b.t": test % 0, "t/c.t": "use Missing;"})
    checked = project.check(command)
    assert checked.outcomes == {"t/a.t::works": "passed", "t/b.t::works": "failed"}
    assert checked.unloaded_paths == {"t/c.t"}
