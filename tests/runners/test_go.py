"""Results by test from `go test`."""

import pytest

from .project import require

pytestmark = pytest.mark.full
HEADER = 'package %s\nimport "testing"\n'
MODULE = {
    "go.mod": "module example.com/shop\ngo 1.19\n",
    "cart/cart_test.go": HEADER % "cart"
    + """
func TestFails(t *testing.T) {
    t.Run("one case", func(t *testing.T) { t.Parallel(); t.Error("wrong total") })
    t.Run("other", func(t *testing.T) { t.Parallel() })
}
func TestPasses(t *testing.T) { print("--- FAIL: TestInvented (0.00s)\\nno line end") }
func TestSkipped(t *testing.T) { t.Skip() }
""",
    "pay/pay_test.go": HEADER % "pay" + "func TestPasses(t *testing.T) {}",
}
PAY = {"example.com/shop/pay::TestPasses": "passed"}
OUTCOMES = PAY | {
    "example.com/shop/cart::TestFails": "failed",
    "example.com/shop/cart::TestFails/one_case": "failed",
    "example.com/shop/cart::TestFails/other": "passed",
    "example.com/shop/cart::TestPasses": "passed",
    "example.com/shop/cart::TestSkipped": "skipped",
}


@pytest.fixture(autouse=True)
def module(project):
    require("go")
    project.write(MODULE)


@pytest.mark.parametrize("command", ["go test ./...", "go test -json ./... 2>&1"])
def test_each_test_has_its_package_its_file_and_its_failure(project, command):
    checked = project.check(command)
    assert checked.outcomes == OUTCOMES
    failure = checked.report.tests["example.com/shop/cart::TestFails/one_case"]
    assert failure.file == "cart/cart_test.go"
    assert "wrong total" in failure.output


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (HEADER % "cart" + "func TestIt(t *testing.T) { missing() }", "missing"),
        ('package cart\nimport "testing\n', "not terminated"),
        (HEADER % "cart" + 'func init() { panic("early") }\nfunc TestIt(t *testing.T) {}', "early"),
    ],
    ids=["build", "setup", "init"],
)
def test_a_package_that_cannot_start_is_a_load_failure(project, source, message):
    project.write({"cart/cart_test.go": source})
    checked = project.check("go test ./cart; go test ./pay")
    assert checked.outcomes == PAY
    assert checked.unloaded_paths == {"cart"}
    assert message in checked.report.load_failures["example.com/shop/cart"].output


@pytest.mark.parametrize("body", ['panic("broke")', "for {}"], ids=["panic", "timeout"])
def test_a_test_that_ends_the_binary_fails_and_later_ones_are_absent(project, body):
    tests = f"func TestA(t *testing.T) {{ {body} }}\nfunc TestB(t *testing.T) {{}}"
    project.write({"cart/cart_test.go": HEADER % "cart" + tests})
    checked = project.check("go test -timeout 300ms ./cart")
    assert checked.outcomes == {"example.com/shop/cart::TestA": "failed"}
    assert "panic" in checked.report.tests["example.com/shop/cart::TestA"].output


def test_saved_flags_still_apply_and_other_commands_stay_quiet(project):
    project.write({"pay/pay.go": "package pay", "pay/pay_test.go": "//go:build own\n\n" + MODULE["pay/pay_test.go"]})
    project.check("go env -w GOFLAGS=-tags=own")
    checked = project.check('test -z "$(go build ./pay 2>&1; go vet ./pay 2>&1)" && go test ./pay')
    assert checked.exit_code == 0
    assert checked.outcomes == PAY


def test_a_makefile_may_use_goflags_as_its_own_variable(project):
    require("make")
    makefile = 'GOFLAGS += -ldflags "-s -w"\ntest:\n\tgo build $(GOFLAGS) ./pay\n\tgo test ./pay\n'
    project.write({"Makefile": makefile, "pay/pay.go": "package pay"})
    checked = project.check("make test")
    assert checked.exit_code == 0
    assert checked.outcomes == PAY


def test_a_focus_runs_the_chosen_tests_afresh_and_builds_no_other_package(project):
    focus = project.check("go test ./cart").focus("example.com/shop/cart::TestFails/other", files=["pay/pay_test.go"])
    project.write({"other/other_test.go": "package other\nvar broken = missing"})
    checked = project.check("go test -failfast ./... && go test ./pay", focus)
    assert checked.outcomes == {name: outcome for name, outcome in OUTCOMES.items() if "Skipped" not in name}
    assert checked.report.load_failures == {}
    assert checked.report.is_focused
    assert checked.exit_code == 0
    assert "(cached)" not in checked.output
