"""Results by test from vitest, jest, mocha and `node --test`."""

import json

import pytest

from .project import NODE_MODULES, require

pytestmark = pytest.mark.full
COMMANDS = {"vitest": "vitest run --globals", "jest": "jest", "mocha": "mocha", "node": "node --test"}
BAIL = {"vitest": "--bail=1", "jest": "--bail --coverage", "mocha": "--bail", "node": ""}
CART = """
    describe("cart", () => {
      it("fails (really)", () => { throw new Error("wrong total"); });
      it("passes", () => { console.log("ok 1 - invented\\n1..1"); });
      it.skip("is skipped", () => {});
    });
"""
OUTCOMES = {
    "test/cart.test.js::cart > fails (really)": "failed",
    "test/cart.test.js::cart > passes": "passed",
    "test/cart.test.js::cart > is skipped": "skipped",
    "test/other.test.js::cart > passes": "passed",
}
every_runner = pytest.mark.parametrize("runner", COMMANDS)
thorough = pytest.mark.thorough


def write_suite(project, runner, files=None):
    require("node", runner)
    header = ""
    if runner == "node":
        header = 'const { describe, it, before: beforeAll } = require("node:test");\n'
    else:
        (project.root / "node_modules").symlink_to(NODE_MODULES)
    if runner == "mocha":
        header = "const beforeAll = before;\n"
    files = files or {"cart": CART, "other": 'describe("cart", () => { it("passes", () => {}); });'}
    project.write({f"test/{name}.test.js": header + text for name, text in files.items()} | {"package.json": "{}"})


@every_runner
def test_each_test_has_a_result_and_a_focus_loads_no_other_file(project, runner):
    write_suite(project, runner)
    checked = project.check(COMMANDS[runner])
    assert checked.exit_code == 1
    assert checked.outcomes == OUTCOMES
    assert checked.report.runners == {runner}
    failure = checked.report.tests["test/cart.test.js::cart > fails (really)"]
    assert failure.file == "test/cart.test.js"
    assert "wrong total" in failure.output
    assert str(project.root) not in failure.output

    project.write({"test/other.test.js": 'it("is never loaded", () => {}); throw new Error("loaded");'})
    names = ["test/cart.test.js::cart > fails (really)", "test/cart.test.js::cart > passes"]
    focused = project.check(f"{COMMANDS[runner]} {BAIL[runner]}", checked.focus(*names))
    assert focused.outcomes == {name: OUTCOMES[name] for name in names}
    assert focused.report.load_failures == {}
    assert focused.report.is_focused
    assert focused.exit_code == 0


@every_runner
def test_a_file_that_cannot_load_is_a_load_failure(project, runner):
    write_suite(project, runner, {"broken": 'require("./missing-module");'})
    checked = project.check(COMMANDS[runner])
    assert checked.exit_code == 1
    assert checked.outcomes == {}
    assert checked.unloaded_paths == {"test/broken.test.js"}
    assert "missing-module" in checked.report.load_failures["test/broken.test.js"].output


@thorough
@every_runner
def test_a_focus_on_files_runs_them_whole_even_beside_one_that_cannot_load(project, runner):
    write_suite(project, runner, {"broken": "not javascript", "cart": CART, "other": 'it("passes", () => {});'})
    focus = project.check("true").focus(files=["test/broken.test.js", "test/cart.test.js"])
    checked = project.check(COMMANDS[runner], focus)
    assert checked.outcomes == {name: outcome for name, outcome in OUTCOMES.items() if "cart.test" in name}
    assert checked.unloaded_paths == {"test/broken.test.js"}


@thorough
@every_runner
def test_a_hook_that_fails_fails_its_tests(project, runner):
    suite = 'describe("db", () => { beforeAll(() => { throw new Error("down"); }); it("reads", () => {}); });'
    write_suite(project, runner, {"db": suite})
    assert project.check(COMMANDS[runner]).outcomes == {"test/db.test.js::db > reads": "failed"}


@pytest.mark.parametrize(
    ("runner", "script"),
    [
        ("node", "node --test --test-reporter=tap"),
        ("node", "node test/cart.test.js; node test/other.test.js"),
        ("mocha", "NODE_OPTIONS=--no-warnings mocha --reporter tap"),
        pytest.param("node", 'node --test --test-reporter=junit >"$AGENTSHELL_JUNIT"', marks=thorough),
        pytest.param("mocha", "mocha --parallel --jobs 2", marks=thorough),
        pytest.param("jest", "NODE_OPTIONS=--experimental-vm-modules jest --reporters=default -w 2", marks=thorough),
        pytest.param(
            "vitest", 'vitest run --globals --reporter=junit --outputFile="$AGENTSHELL_JUNIT"', marks=thorough
        ),
    ],
)
def test_a_script_may_name_its_own_reporter_and_options(project, runner, script):
    write_suite(project, runner)
    project.write({"package.json": json.dumps({"scripts": {"test": script}})})
    checked = project.check("npm test")
    assert checked.outcomes == OUTCOMES
    assert checked.report.runners == {runner}


@thorough
def test_the_reporters_in_vitests_config_still_run(project):
    write_suite(project, "vitest", {"cart": 'it("passes", () => {});'})
    project.write({"vitest.config.mjs": 'export default { test: { reporters: ["json"], outputFile: "own.json" } };'})
    checked = project.check("vitest run --globals && cat own.json")
    assert checked.exit_code == 0
    assert checked.outcomes == {"test/cart.test.js::passes": "passed"}


def test_a_runner_that_a_test_starts_is_left_out(project):
    outer = 'it("outer", () => { require("child_process").spawnSync("node", ["--test", "inner.js"]); });'
    write_suite(project, "mocha", {"outer": outer})
    project.write({"inner.js": 'require("node:test")("inner", () => { throw new Error(); });'})
    assert project.check("mocha").outcomes == {"test/outer.test.js::outer": "passed"}


def test_a_plain_script_under_node_test_is_one_test(project):
    require("node")
    project.write({"test/a.js": 'require("assert")(true);', "test/b.js": 'require("assert")(false);'})
    assert project.check("node --test").outcomes == {"test/a.js::runs": "passed", "test/b.js::runs": "failed"}


def test_a_plain_script_is_no_runner(project):
    require("node")
    project.write({"build.js": "console.log('built')"})
    checked = project.check("node build.js")
    assert checked.output == "built\n"
    assert checked.report is None
