// mocha loads this before the tests. It waits for mocha's runner to start, and listens beside the reporter.
const EventEmitter = require("events");
const report = require("./report.cjs").begin();

function neverBail(suite) {
  suite.bail(false);
  suite.suites.forEach(neverBail);
}

function listen(runner) {
  const results = [];
  const root = runner.suite;
  // In parallel mode the files are loaded elsewhere. Otherwise all are loaded, since any may hold root hooks.
  if (report.only && root.suites.length + root.tests.length > 0) {
    const wanted = (each) => !each.file || report.wants(each.file);
    root.suites = root.suites.filter(wanted);
    root.tests = root.tests.filter(wanted);
    report.narrowed = true;
  }
  if (report.keepGoing) neverBail(root);
  const record = (outcome) => (test) => {
    const file = report.relative(test.file || (test.parent && test.parent.file) || "mocha");
    const isTest = test.type !== "hook" && test.titlePath;
    results.push([isTest ? `${file}::${test.titlePath().join(" > ")}` : file, outcome]);
  };
  const pretends = runner._opts && runner._opts.dryRun;
  runner.on("pass", record(pretends ? "skipped" : "passed"));
  runner.on("fail", record("failed"));
  runner.on("pending", record("skipped"));
  // Some suites end by calling process.exit in their last hook, when every test has been heard.
  const total = report.narrowed ? runner.grepTotal(root) : runner.total;
  const finishIfWhole = () => total > 0 && results.length >= total && report.finish(results);
  process.on("exit", finishIfWhole);
  runner.on("end", () => {
    process.off("exit", finishIfWhole);
    const stopped = runner._abort || (root.bail() && runner.failures > 0);
    report.finish(results, stopped ? "mocha stopped before it had run every test" : "");
  });
}

if (report) {
  const emit = EventEmitter.prototype.emit;
  let heard = false;
  EventEmitter.prototype.emit = function (event) {
    if (!heard && event === "start" && this.suite && this.suite.root) {
      heard = true;
      listen(this);
    }
    return emit.apply(this, arguments);
  };
}
