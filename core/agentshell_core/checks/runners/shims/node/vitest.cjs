// Adds a reporter to vitest. `--reporter` would replace the project's own, so `vitest-loader.mjs` adds it instead.
"use strict";

const Module = require("module");
const path = require("path");
const { pathToFileURL } = require("url");
const recorder = require("./recorder.cjs");

const OUTCOMES = { pass: "passed", fail: "failed", skip: "skipped", todo: "skipped" };

function install() {
  globalThis[Symbol.for("agentshell.createVitestReporter")] = createReporter;
  const noDeprecation = process.noDeprecation;
  Reflect.set(process, "noDeprecation", true);
  recorder.attempt(() => Module.register(pathToFileURL(path.join(__dirname, "vitest-loader.mjs"))));
  Reflect.set(process, "noDeprecation", noDeprecation);
}

function createReporter(vitest) {
  if (recorder.isInsideTests()) {
    return {};
  }
  if (recorder.focus) {
    recorder.attempt(() => {
      vitest.config.coverage.enabled = false;
    });
  }
  return new Reporter();
}

class Reporter {
  onInit(vitest) {
    this.vitest = vitest;
    this.recordedFiles = new WeakSet();
    recorder.start("vitest");
    if (recorder.focus) {
      recorder.attempt(() => applyFocus(vitest));
    }
  }

  // Since vitest 3. What is recorded here survives a later file that hangs.
  onTestModuleEnd(testModule) {
    recorder.attempt(() => this.recordFile(testModule.task));
  }

  onTestRunEnd() {
    recorder.attempt(() => this.vitest.state.getFiles().forEach((file) => this.recordFile(file)));
  }

  // Until vitest 3.
  onFinished() {
    this.onTestRunEnd();
  }

  recordFile(file) {
    if (this.recordedFiles.has(file)) {
      return;
    }
    this.recordedFiles.add(file);
    if (file.tasks.length === 0 && errorsOf(file)) {
      recorder.recordLoadFailure(file.filepath, errorsOf(file));
    }
    this.recordSuite(file, file.filepath, [], "");
  }

  recordSuite(suite, file, suiteTitles, outerErrors) {
    const hookErrors = errorsOf(suite) || outerErrors;
    for (const task of suite.tasks) {
      const titles = [...suiteTitles, task.name];
      if (task.type === "suite") {
        this.recordSuite(task, file, titles, hookErrors);
        continue;
      }
      const outcome = OUTCOMES[task.result ? task.result.state : task.mode];
      if (hookErrors && outcome !== "failed") {
        recorder.recordTest(file, titles, "failed", hookErrors);
      } else if (outcome && !(outcome === "skipped" && this.hasBailed())) {
        recorder.recordTest(file, titles, outcome, errorsOf(task));
      }
    }
  }

  // After `--bail` has ended a run, vitest calls the remaining tests skipped.
  hasBailed() {
    const hasFailed = (file) => Boolean(file.result) && file.result.state === "fail";
    return this.vitest.config.bail > 0 && this.vitest.state.getFiles().some(hasFailed);
  }
}

function errorsOf(task) {
  const errors = (task.result && task.result.errors) || [];
  return errors.map(recorder.describeError).join("\n");
}

function applyFocus(vitest) {
  const pattern = recorder.chosenTitlesPattern();
  for (const { config } of [vitest, ...vitest.projects]) {
    config.bail = 0;
    config.passWithNoTests = true;
    if (pattern && !config.testNamePattern) {
      config.testNamePattern = new RegExp(pattern);
    }
  }
  for (const project of vitest.projects) {
    const findFiles = project.globTestFiles;
    project.globTestFiles = async function (...args) {
      const found = await findFiles.apply(this, args);
      if (Array.isArray(found)) {
        return found.filter(recorder.mustLoad); // Until vitest 2.
      }
      return { ...found, testFiles: found.testFiles.filter(recorder.mustLoad) };
    };
  }
}

module.exports = { install };
