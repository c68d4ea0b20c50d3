// A results processor, because that leaves the project's own reporters as they are.
const OUTCOMES = { passed: "passed", failed: "failed" };

module.exports = (run) => {
  const report = globalThis[Symbol.for("loopwatch")];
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
  return run;
};
