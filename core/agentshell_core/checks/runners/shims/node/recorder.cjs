// Knows the settings of this run of the check, and records events for `shim_events.py` to read.
"use strict";

// Tests may replace these functions in their modules, or fake the whole file system.
const { openSync, realpathSync, writeSync } = require("fs");
const path = require("path");
const settings = require("./settings.json");

const focus = settings.focus;
const chosenNames = new Set(focus ? focus.names : []);
let log = null;
let runner = null;

// Returns what a function returns, or undefined if it throws. No fault of ours may end the run.
function attempt(action) {
  try {
    return action();
  } catch (error) {
    return undefined;
  }
}

function realPath(file) {
  const fullPath = path.resolve(file.startsWith("file:") ? require("url").fileURLToPath(file) : file);
  return attempt(() => realpathSync(fullPath)) || fullPath;
}

function withoutOwnPaths(text) {
  for (const root of settings.roots) {
    text = text.split(`${root}/`).join("").split(root).join(".");
  }
  return text;
}

// Returns whether a runner is already at work, in this process or one that started it.
function isInsideTests() {
  return runner !== null || settings.nesting_variable in process.env;
}

// Records that the outermost runner starts.
function start(name) {
  runner = name;
  process.env[settings.nesting_variable] = "1";
  const file = path.join(__dirname, "events", `${process.pid}-${Math.random()}.jsonl`);
  log = attempt(() => openSync(file, "a"));
  record({ kind: "runner_started", is_focused: Boolean(focus) });
  succeedIfFocused();
}

function record(event) {
  attempt(() => writeSync(log, JSON.stringify({ runner, ...event }) + "\n"));
}

// Records a test's outcome. `titles` are those of its suites, and then its own.
function recordTest(file, titles, outcome, output) {
  file = realPath(file);
  const name = withoutOwnPaths(`${file}::${titles.join(" > ")}`);
  if (focus && outcome === "skipped" && !chosenNames.has(name) && !focus.whole_files.includes(file)) {
    return; // The runner calls it skipped only because it is outside the focus.
  }
  record({ kind: "test_ended", name, file, outcome, output: output || "" });
}

function recordLoadFailure(file, output) {
  record({ kind: "load_failed", file: file ? realPath(file) : null, output });
}

function describeError(error) {
  const message = String((error && error.message) || error);
  const stack = String((error && error.stack) || "");
  return stack.includes(message) ? stack : `${message}\n${stack}`;
}

// Returns whether a file may hold a test that is inside the focus.
function mustLoad(file) {
  return !focus || !focus.files_to_load || focus.files_to_load.includes(realPath(file));
}

function escapeRegExp(text) {
  return text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
}

// Returns a pattern that matches the full titles of the chosen tests, or null if titles must not limit the run.
function chosenTitlesPattern() {
  if (!focus || focus.whole_files.some((file) => /\.([cm]?[jt]sx?|coffee|vue|svelte)$/.test(file))) {
    return null;
  }
  const optionalRoot = `(?:(?:${settings.roots.map(escapeRegExp).join("|")})/)?`;
  const patterns = focus.names.map((name) => {
    const titles = name.slice(name.indexOf("::") + 2).split(" > ");
    const pattern = titles.map(escapeRegExp).join("(?: > | )");
    // A title that holds a path has lost the worktree's part of it.
    return pattern.replace(/[\w-]+(?=\/|\\\.\w)/g, (word) => optionalRoot + word);
  });
  return `(?:${patterns.join("|")})\\s*$`;
}

// Calls a function with the exit code when the process ends, after every listener that may still change that code.
function afterExitListeners(action) {
  const emit = process.emit;
  process.emit = function (event, exitCode) {
    const result = emit.apply(this, arguments);
    if (event === "exit") {
      attempt(() => action(exitCode));
    }
    return result;
  };
}

// With a focus the exit code gives no verdict, and the check must go on to its next runner.
function succeedIfFocused() {
  if (focus) {
    afterExitListeners(() => {
      process.exitCode = 0;
    });
  }
}

module.exports = {
  afterExitListeners,
  attempt,
  chosenTitlesPattern,
  describeError,
  escapeRegExp,
  focus,
  isInsideTests,
  mustLoad,
  realPath,
  recordLoadFailure,
  recordTest,
  settings,
  start,
  succeedIfFocused,
};
