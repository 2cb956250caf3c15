"""Results by test from cargo."""

import pytest

from .project import require

pytestmark = pytest.mark.full
MANIFEST = '[package]\nname = "%s"\nversion = "0.1.0"\nedition = "2021"\n'
CRATE = {
    "Cargo.toml": MANIFEST % "my-shop",
    "src/lib.rs": """
        mod cart;
        /// ```
        /// assert_eq!(my_shop::one(), 1);
        /// ```
        /// ```ignore
        /// later
        /// ```
        pub fn one() -> u8 { 1 }
    """,
    "src/cart.rs": r"""
        #[test] fn fails() { println!("running 1 test\ntest invented ... ok"); panic!("wrong total") }
        #[test] #[should_panic] fn panics() { panic!() }
        #[test] #[ignore = "later"] fn ignored() {}
    """,
    "tests/pay.rs": "#[test] fn pays() {}",
}
OUTCOMES = {
    "src/lib.rs::cart::fails": "failed",
    "src/lib.rs::cart::panics": "passed",
    "src/lib.rs::cart::ignored": "skipped",
    "tests/pay.rs::pays": "passed",
    "src/lib.rs - one": "passed",
    "src/lib.rs - one (example 2)": "skipped",
}


@pytest.fixture(autouse=True)
def cargo():
    require("cargo")


def test_every_target_has_results_however_cargo_is_called(project):
    project.write(CRATE)
    for command in (
        "cargo test",
        "cargo test -q --color=always 2>&1",
        "cargo test --test pay; cargo test --doc 2>&1; cargo --offline test --lib",
        "cargo test --verbose --no-fail-fast",
    ):
        checked = project.check(command)
        assert checked.exit_code == 101
        assert checked.outcomes == OUTCOMES, checked.output
    failure = checked.report.tests["src/lib.rs::cart::fails"]
    assert failure.file == "src/cart.rs"
    assert "wrong total" in failure.output

    focused = project.check("cargo test", checked.focus("src/lib.rs::cart::fails", "tests/pay.rs::pays"))
    assert focused.outcomes == {"src/lib.rs::cart::fails": "failed", "tests/pay.rs::pays": "passed"}
    assert focused.report.is_focused
    assert focused.exit_code == 0
    assert "Doc-tests" not in focused.output

    focused = project.check("cargo test -- --test-threads=1", checked.focus("src/lib.rs - one", files=["src/cart.rs"]))
    assert focused.outcomes == {name: outcome for name, outcome in OUTCOMES.items() if "pays" not in name}


@pytest.mark.parametrize(("file", "path"), [("tests/pay.rs", "tests/pay.rs"), ("src/cart.rs", "")])
def test_a_compile_error_is_a_load_failure(project, file, path):
    project.write(CRATE | {file: "fn broken() { missing() }"})
    checked = project.check("cargo test --test pay")
    assert checked.outcomes == {}
    [failure] = checked.report.load_failures.values()
    assert failure.path == path
    assert "missing" in failure.output


def test_a_denied_warning_is_not_a_load_failure(project):
    project.write(CRATE | {"src/cart.rs": "use std::fmt;"})
    checked = project.check("RUSTFLAGS='-D warnings' cargo check && cargo test")
    assert checked.exit_code != 0
    assert checked.report is None


@pytest.mark.thorough
def test_the_same_name_in_two_packages_stays_two_tests(project):
    project.write({"Cargo.toml": '[workspace]\nmembers = ["a", "b"]'})
    for name, value in (("a", "true"), ("b", "false")):
        project.write(
            {
                f"{name}/Cargo.toml": MANIFEST % name + '[[test]]\nname = "custom"\nharness = false',
                f"{name}/src/lib.rs": f"//! ```\n//! assert!({value});\n//! ```",
                f"{name}/tests/custom.rs": "fn main() {}",
                f"{name}/tests/it.rs": f'#[test] fn works() {{ println!("noise"); assert!({value}) }}',
            }
        )
    assert project.check("cargo test -- --nocapture --test-threads=1").outcomes == {
        "a/tests/it.rs::works": "passed",
        "b/tests/it.rs::works": "failed",
        "a/src/lib.rs - (crate)": "passed",
        "b/src/lib.rs - (crate)": "failed",
    }


def test_nextests_status_lines_are_read_and_the_last_try_counts(project):
    log = """
        ────────────
            Starting 3 tests across 2 binaries (1 test skipped)
                PASS [   0.010s] (1/3) my-shop cart::panics
          TRY 1 FAIL [   0.009s] (───) my-shop::pay pays
          TRY 2 PASS [   0.009s] (2/3) my-shop::pay pays
                FAIL [   0.022s] (3/3) my-shop cart::fails
          stderr ───
            wrong total
             Summary [   0.030s] 3 tests run: 2 passed, 1 failed, 1 skipped
    """
    project.write(CRATE | {"nextest.log": log})
    checked = project.check("cat nextest.log >&2")
    assert checked.outcomes == {
        "my-shop::cart::panics": "passed",
        "my-shop::pay::pays": "passed",
        "my-shop::cart::fails": "failed",
    }
    assert "wrong total" in checked.report.tests["my-shop::cart::fails"].output
