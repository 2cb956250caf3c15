// Listens to mocha's runner, whichever reporter the project uses.
"use strict";

const { readFileSync } = require("fs");
const recorder = require("./recorder.cjs");

const patchedClasses = new WeakSet();
let outermost = null;

function patch(Mocha) {
  if (typeof Mocha !== "function" || !Mocha.Runner || patchedClasses.has(Mocha)) {
    return;
  }
  patchedClasses.add(Mocha);
  const { loadFilesAsync, run } = Mocha.prototype;

  if (loadFilesAsync) {
    Mocha.prototype.loadFilesAsync = function (...args) {
      const load = () => loadFilesAsync.apply(this, args);
      return startIfOutermost(this) ? loadAndRecordFailures(this, load) : load();
    };
  }

  Mocha.prototype.run = function (...args) {
    const isOutermost = startIfOutermost(this);
    const runner = run.apply(this, args);
    if (isOutermost) {
      recorder.attempt(() => listenTo(runner));
    }
    return runner;
  };
}

// Returns whether this instance is the check's own, and not one that a test has made.
function startIfOutermost(mocha) {
  if (!recorder.isInsideTests()) {
    outermost = mocha;
    recorder.start("mocha");
    if (recorder.focus) {
      recorder.attempt(() => applyFocus(mocha));
    }
  }
  return mocha === outermost;
}

function applyFocus(mocha) {
  mocha.bail(false);
  mocha.options.bail = false;
  mocha.files = mocha.files.filter((file) => recorder.mustLoad(file) || maySetUpOtherFiles(file));
  const pattern = recorder.chosenTitlesPattern();
  if (pattern && !mocha.options.grep) {
    mocha.grep(new RegExp(pattern));
  }
}

// All files share one process, so one without tests, or with hooks or globals at its top level, is needed by the rest.
function maySetUpOtherFiles(file) {
  const source = readFileSync(file, "utf8");
  const hasTests = /\b(describe|it|suite|test)(\.\w+)?\s*\(/.test(source);
  return !hasTests || /^(before|after|setup|suiteSetup|global|chai\.(use|should))/m.test(source);
}

async function loadAndRecordFailures(mocha, load) {
  let currentFile = null;
  mocha.suite.on("pre-require", (context, file) => {
    currentFile = file;
  });
  const files = mocha.files;
  // mocha gives up at the first file that it cannot load. With a focus, the other files still run.
  const batches = recorder.focus ? files.map((file) => [file]) : [files];
  for (const batch of batches) {
    mocha.files = batch;
    try {
      await load();
    } catch (error) {
      recorder.recordLoadFailure(currentFile, recorder.describeError(error));
      if (!recorder.focus) {
        throw error;
      }
    }
  }
  mocha.files = files;
}

function listenTo(runner) {
  const record = (test, outcome, output) => {
    recorder.attempt(() => recorder.recordTest(test.file, test.titlePath(), outcome, output));
  };
  runner.on("pass", (test) => record(test, "passed"));
  runner.on("pending", (test) => record(test, "skipped"));
  runner.on("fail", (failed, error) => {
    const output = recorder.attempt(() => recorder.describeError(error));
    const tests = recorder.attempt(() => testsFailedBy(failed)) || [failed];
    tests.forEach((test) => record(test, "failed", output));
  });
}

// A hook that fails takes with it the tests that it keeps from running, or else the one that it cleans up after.
function testsFailedBy(failed) {
  if (failed.type !== "hook") {
    return [failed];
  }
  const tests = [];
  if (failed.title.startsWith('"before')) {
    failed.parent.eachTest((test) => {
      if (!test.state && !test.isPending()) {
        tests.push(test);
      }
    });
  }
  return tests.length > 0 ? tests : [failed.ctx.currentTest || failed];
}

module.exports = { patch };
