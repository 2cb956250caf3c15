"""Reports that a check writes to `$AGENTSHELL_JUNIT`."""

import pytest

from agentshell_core.checks.runners.collector import can_focus

COPY = 'cp report.xml "$AGENTSHELL_JUNIT"'


def test_every_dialect_can_say_that_a_test_did_not_run_or_failed(project):
    cases = {
        "><skipped/></testcase>": "skipped",
        'status="notrun"/>': "skipped",
        'status="disabled"/>': "skipped",
        'status="SKIPPED"/>': "skipped",
        'status="ignored"/>': "skipped",
        'status="run" result="suppressed"/>': "skipped",
        'status="run" result="skipped"/>': "skipped",
        'ignored="true"/>': "skipped",
        '><skipped type="todo"/><failure/></testcase>': "skipped",
        'status="fail"/>': "failed",
        '><error message="broke"/></testcase>': "failed",
        'status="run" result="completed"/>': "passed",
        "><flakyFailure/></testcase>": "passed",
    }
    elements = [f'<testcase classname="c" name="{number}" {rest}' for number, rest in enumerate(cases)]
    project.write({"report.xml": f"<testsuite>{''.join(elements)}</testsuite>"})
    checked = project.check(COPY)
    assert checked.outcomes == {f"c::{number}": outcome for number, outcome in enumerate(cases.values())}
    assert not can_focus(checked.report.runners)


def test_a_folder_of_reports_is_merged_and_a_repeated_test_keeps_its_worst_outcome(project):
    case = f'<testsuite><testcase classname="c" name="t" file="{project.root}/t.rb">%s</testcase></testsuite>'
    project.write(
        {"t.rb": "", "out/1.xml": case % f"<failure>at {project.root}/t.rb</failure>", "out/2.xml": case % ""}
    )
    test = project.check('cp -r out "$AGENTSHELL_JUNIT"').report.tests["c::t"]
    assert (test.outcome, test.file, test.output) == ("failed", "t.rb", "at t.rb")


@pytest.mark.parametrize("text", ["", "<testsuite><testcase", "<html/>", '<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>'])
def test_what_is_not_a_whole_report_is_not_read(project, text):
    project.write({"report.xml": text})
    assert project.check(COPY).report is None


def test_another_runners_test_with_the_same_title_is_kept(project):
    report = '<testsuite><testcase classname="native" name="test_it"><failure/></testcase></testsuite>'
    project.write({"report.xml": report, "test_it.py": "def test_it(): ..."})
    checked = project.check(f"pytest && {COPY}")
    assert checked.outcomes == {"test_it::test_it": "passed", "native::test_it": "failed"}
