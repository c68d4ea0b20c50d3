// Wraps the function through which jest's command line runs the tests. Unlike a reporter or a results
// processor, that takes the place of nothing that the project has set.
const Module = require("module");
const { begin } = require("./report.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };

function listen() {
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request !== "@jest/core" || !loaded.runCLI) return loaded;
    return Object.create(loaded, { runCLI: { value: (...given) => run(loaded, ...given) } });
  };
}

async function run(core, options, projects) {
  const report = begin();
  if (!report) return core.runCLI(options, projects);
  if (report.only) narrow(core, options, report);
  const ended = await core.runCLI(options, projects);
  finish(ended.results, report);
  return ended;
}

function narrow(core, options, report) {
  const search = core.SearchSource.prototype.getTestPaths;
  core.SearchSource.prototype.getTestPaths = async function (...given) {
    const found = await search.apply(this, given);
    report.narrowed = true;
    return { ...found, tests: found.tests.filter((test) => report.wants(test.path)) };
  };
  Object.assign(options, { passWithNoTests: true, coverageThreshold: "{}" });
}

function finish(run, report) {
  const results = [];
  for (const suite of run.testResults) {
    const file = report.relative(suite.testFilePath);
    if (suite.testExecError) results.push([file, "failed"]);
    for (const test of suite.testResults) {
      const name = [...test.ancestorTitles, test.title].join(" > ");
      results.push([`${file}::${name}`, OUTCOMES[test.status] || "skipped"]);
    }
  }
  const whole = !run.wasInterrupted && !run.runExecError && run.testResults.length >= run.numTotalTestSuites;
  report.finish(results, whole ? "" : "jest stopped before it had run every test");
}

module.exports = { listen };
