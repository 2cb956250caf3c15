// Adds a reporter to the configuration that jest has read, beside the project's own reporters. This file is it.
"use strict";

const recorder = require("./recorder.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };

class Reporter {
  onTestResult(test, result) {
    recorder.attempt(() => {
      for (const each of result.testResults) {
        const titles = [...each.ancestorTitles, each.title];
        const output = (each.failureMessages || []).join("\n");
        recorder.recordTest(result.testFilePath, titles, OUTCOMES[each.status] || "skipped", output);
      }
      if (result.testExecError && result.testResults.length === 0) {
        const output = result.failureMessage || recorder.describeError(result.testExecError);
        recorder.recordLoadFailure(result.testFilePath, output);
      }
    });
  }

  onRunStart() {}

  onTestStart() {}

  onRunComplete() {}

  getLastError() {}
}

// Returns a copy of the module `jest-config`, whose `readConfigs` adds our reporter.
function withOurReporter(jestConfig) {
  if (typeof jestConfig.readConfigs !== "function") {
    return jestConfig;
  }
  function readConfigs() {
    const read = jestConfig.readConfigs.apply(this, arguments);
    const adjust = (configs) => recorder.attempt(() => adjusted(configs)) || configs;
    return typeof read.then === "function" ? read.then(adjust) : adjust(read);
  }
  const properties = Object.getOwnPropertyDescriptors(jestConfig);
  properties.readConfigs = { value: readConfigs, enumerable: true };
  return Object.defineProperties({}, properties);
}

function adjusted(read) {
  if (recorder.isInsideTests() || read.globalConfig.listTests) {
    return read;
  }
  const reporters = [...(read.globalConfig.reporters || [["default", {}]]), [__filename, {}]];
  const globalConfig = { ...read.globalConfig, reporters };
  let configs = read.configs;
  if (recorder.focus) {
    globalConfig.bail = 0;
    globalConfig.collectCoverage = false;
    globalConfig.passWithNoTests = true;
    globalConfig.testNamePattern = globalConfig.testNamePattern || recorder.chosenTitlesPattern() || undefined;
    configs = configs.map(ignoringOtherFiles);
  }
  recorder.start("jest");
  return { ...read, globalConfig: Object.freeze(globalConfig), configs };
}

function ignoringOtherFiles(config) {
  const files = recorder.focus.files_to_load;
  if (!files) {
    return config;
  }
  const others = `^(?!(?:${files.map(recorder.escapeRegExp).join("|")})$)`;
  return Object.freeze({ ...config, testPathIgnorePatterns: [...config.testPathIgnorePatterns, others] });
}

module.exports = Reporter;
module.exports.withOurReporter = withOurReporter;
