// Every Node that a check starts loads this file first. It hooks into whichever test runner that Node goes on to run.
"use strict";

function install() {
  const recorder = require("./recorder.cjs");
  if (recorder.isInsideTests() || !require("worker_threads").isMainThread) {
    return;
  }
  keepWrapperOnPath(recorder.settings.wrappers);

  const script = recorder.realPath(process.argv[1] || "");
  if (/\/vitest\/(vitest\.mjs|dist\/cli[\w-]*\.m?js)$/.test(script)) {
    require("./vitest.cjs").install();
  } else if (/\/(c8|nyc)\/bin\//.test(script)) {
    recorder.succeedIfFocused(); // A few tests cannot reach a coverage threshold.
  } else {
    require("./node-test.cjs").install(script);
    patchWhenRequired(recorder);
  }
}

// The wrapper takes itself off PATH, but npm's scripts need it too.
function keepWrapperOnPath(folder) {
  if (folder && process.env.PATH && !process.env.PATH.split(":").includes(folder)) {
    process.env.PATH = `${folder}:${process.env.PATH}`;
  }
}

// jest and mocha are also started by other programs, such as react-scripts, so watch for their modules.
function patchWhenRequired(recorder) {
  const Module = require("module");
  const jest = require("./jest.cjs");
  const mocha = require("./mocha.cjs");
  const load = Module._load;
  Module._load = function (request) {
    const exported = load.apply(this, arguments);
    if (request === "jest-config") {
      return recorder.attempt(() => jest.withOurReporter(exported)) || exported;
    }
    if (/(^|\/)mocha(\.c?js)?$/.test(request)) {
      recorder.attempt(() => mocha.patch(exported));
    }
    return exported;
  };
}

try {
  install();
} catch (error) {
  // The check goes on without results by test.
}
