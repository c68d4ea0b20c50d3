// Wraps the function through which jest's command line runs the tests. Unlike a reporter or a results
// processor, that takes the place of nothing that the project has set.
const Module = require("module");
const { begin } = require("./report.cjs");

const OUTCOMES = { passed: "passed", failed: "failed" };

let soFar = null; // The results of the files that have ended.

function listen() {
  const load = Module._load;
  Module._load = function (request) {
    const loaded = load.apply(this, arguments);
    if (request === "@jest/test-result" && loaded.addResult) {
      const addResult = (results, ...rest) => loaded.addResult((soFar = results), ...rest);
      return Object.create(loaded, { addResult: { value: addResult } });
    }
    if (request !== "@jest/core" || !loaded.runCLI) return loaded;
    return Object.create(loaded, { runCLI: { value: (...given) => run(loaded, ...given) } });
  };
}

async function run(core, options, projects) {
  const report = begin();
  if (!report) return core.runCLI(options, projects);
  if (report.only) narrow(core, options, report);
  if (report.keepGoing) options.bail = options.b = false;
  // Some projects call process.exit in their global teardown, when every test has been heard.
  const finishWithResultsSoFar = () => soFar && finish(soFar, report);
  process.on("exit", finishWithResultsSoFar);
  const ended = await core.runCLI(options, projects);
  process.off("exit", finishWithResultsSoFar);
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
