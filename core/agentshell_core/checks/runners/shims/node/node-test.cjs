// Listens to the events of `node:test` in the process that runs the tests.
//
// It adds no reporter, because Node exits if reporters and their destinations do not pair up with the script's own.
"use strict";

const recorder = require("./recorder.cjs");

function install(script) {
  const options = process.execArgv.join(" ");
  if (process.env.NODE_TEST_CONTEXT) {
    watchTestFile(script);
  } else if (/test-isolation[= ]none/.test(options)) {
    listen(new Listener(null));
  } else if (process.execArgv.includes("--test")) {
    recorder.succeedIfFocused(); // This process only starts another for each file.
  } else if (isProjectFile(script)) {
    listen(new Listener(script)); // As in `node test.js`.
  }
}

function isProjectFile(file) {
  return recorder.settings.roots.some((root) => file.startsWith(`${root}/`)) && !file.includes("/node_modules/");
}

// Follows a process that `node --test` has started for one file.
function watchTestFile(file) {
  recorder.start("node");
  if (!recorder.mustLoad(file)) {
    process.exit(0);
  }
  const listener = new Listener(file);
  listener.hasStarted = true;
  listen(listener);

  let uncaught = "";
  process.on("uncaughtExceptionMonitor", (error) => {
    uncaught = recorder.describeError(error);
  });
  recorder.afterExitListeners((exitCode) => {
    if (listener.testCount > 0) {
      return;
    }
    // A script that does not use `node:test` counts as one test.
    const isPlainScript = !process.moduleLoadList.includes("NativeModule test");
    if (isPlainScript && uncaught.includes("ERR_ASSERTION")) {
      recorder.recordTest(file, ["runs"], "failed", uncaught);
    } else if (exitCode || uncaught) {
      recorder.recordLoadFailure(file, uncaught || `The file exited with code ${exitCode}.`);
    } else if (isPlainScript) {
      recorder.recordTest(file, ["runs"], "passed");
    }
  });
}

// The stream of test events is private, but it is a Readable that emits each event under its type.
function listen(listener) {
  const { Readable, Stream } = require("stream");
  function emit(type, data) {
    if (typeof type === "string" && type.startsWith("test:")) {
      recorder.attempt(() => listener.onEvent(type, data));
    }
    return Stream.prototype.emit.apply(this, arguments);
  }
  Object.defineProperty(Readable.prototype, "emit", { value: emit, writable: true, configurable: true });
}

class Listener {
  constructor(file) {
    this.file = file;
    this.titles = [];
    this.testCount = 0;
    this.hasStarted = false;
    this.startsOtherProcesses = false;
  }

  onEvent(type, test) {
    if (!this.hasStarted && !this.startIfOutermost(test)) {
      return;
    }
    // Node reports in the order of definition, so the latest title at each depth is that of an enclosing suite.
    if (type === "test:start") {
      this.titles = [...this.titles.slice(0, test.nesting), test.name];
    } else if (type === "test:pass" || type === "test:fail") {
      this.record(test, type === "test:pass");
    }
  }

  startIfOutermost(test) {
    // A script that calls `run()` has a test for each file, named after it. Those files' processes record themselves.
    if (this.file && test.file && recorder.realPath(test.name) === recorder.realPath(test.file)) {
      this.startsOtherProcesses = true;
    }
    if (!this.startsOtherProcesses && !recorder.isInsideTests()) {
      this.hasStarted = true;
      recorder.start("node");
    }
    return this.hasStarted;
  }

  record(test, hasPassed) {
    const file = this.file || test.file;
    const error = test.details.error;
    const output = error ? recorder.describeError(error.cause || error) : "";
    this.testCount += 1;
    if (test.details.type === "suite") {
      if (error && error.failureType === "testCodeFailure") {
        recorder.recordLoadFailure(file, output); // Its body threw while it was defining its tests.
      }
      return;
    }
    let outcome = hasPassed ? "passed" : "failed";
    if (test.skip || test.todo) {
      outcome = "skipped";
    }
    recorder.recordTest(file, [...this.titles.slice(0, test.nesting), test.name], outcome, output);
  }
}

module.exports = { install };
