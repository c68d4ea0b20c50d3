// Playwright adds the reporter that PW_TEST_REPORTER names to the project's own.
const { begin } = require("./report.cjs");

const OUTCOMES = { expected: "passed", flaky: "passed", unexpected: "failed", skipped: "skipped" };

module.exports = class Reporter {
  constructor() {
    this.report = begin();
    this.errors = [];
  }

  printsToStdio() {
    return false;
  }

  onBegin(_config, suite) {
    this.suite = suite;
  }

  onError(error) {
    if (!/^(Error: )?No tests found/.test(error.message || "")) this.errors.push(error);
  }

  onEnd(run) {
    if (!this.report) return;
    const results = [];
    for (const test of this.suite ? this.suite.allTests() : []) {
      let file = test.parent;
      while (file.parent.parent.parent) file = file.parent; // Above a file are its project and the root.
      const [, project, , ...titles] = test.titlePath();
      const name = titles.join(" > ") + (project ? ` (${project})` : "");
      // A test that is marked as failing, and fails, has shown nothing.
      const excused = test.outcome() === "expected" && test.expectedStatus !== "passed";
      const outcome = excused ? "skipped" : OUTCOMES[test.outcome()];
      results.push([`${this.report.relative(file.location.file)}::${name}`, outcome]);
    }
    let crash = this.errors.length ? "Playwright met errors outside any test" : "";
    if (run.status === "interrupted" || run.status === "timedout") {
      crash = "Playwright stopped before it had run every test";
    }
    this.report.finish(results, crash);
  }
};
