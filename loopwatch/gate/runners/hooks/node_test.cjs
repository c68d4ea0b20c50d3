// `node --test` runs each file in a child, and passes the results to its reporters through one stream.
// This listens to that stream, since one more --test-reporter would change what the user's own print.
const fs = require("fs");
const path = require("path");
const { Readable } = require("stream");
const { fileURLToPath } = require("url");
const { begin, real } = require("./report.cjs");

function listen() {
  const report = begin();
  const results = [];
  const titles = new Map(); // For each file, the names of the suites and the test that are being reported.
  const unfinished = new Map(); // For each file, how many of its tests have yet to end.
  let heard = false;
  let whole = false;
  const isolated = !process.execArgv.some((word) => /test-isolation/.test(word));
  if (report.only && isolated) {
    const files = [...report.only].map((file) => real(path.join(process.env.LOOPWATCH_TREE, file)));
    process.env.LOOPWATCH_NODE_FILES = JSON.stringify(files);
    report.narrowed = true;
  } else {
    // Only a narrowed run needs the hook in the children, where Node would count it in the coverage.
    const ours = `--require ${JSON.stringify(path.join(__dirname, "node.cjs"))}`;
    process.env.NODE_OPTIONS = (process.env.NODE_OPTIONS || "").replace(ours, "");
  }

  function hear({ type, data }) {
    if (!["test:enqueue", "test:start", "test:pass", "test:fail"].includes(type)) return;
    const place = data.file || data.name;
    const source = place.startsWith("file:") ? fileURLToPath(place) : place;
    const file = report.relative(source);
    const above = (titles.get(file) || []).slice(0, data.nesting);
    const isFile = data.nesting === 0 && real(path.resolve(data.name)) === real(source);
    if (!isFile && type !== "test:start") {
      unfinished.set(file, (unfinished.get(file) || 0) + (type === "test:enqueue" ? 1 : -1));
    }
    if (type === "test:enqueue") return;
    if (type === "test:start") {
      titles.set(file, [...above, data.name]);
    } else if (isFile) {
      if (!report.narrowed || report.wants(source)) results.push([file, outcomeOfFile(type, source)]);
    } else if (!(data.details && data.details.type === "suite") || failedByItself(type, data)) {
      results.push([`${file}::${[...above, data.name].join(" > ")}`, outcomeOfTest(type, data)]);
    }
  }

  const push = Readable.prototype.push;
  Readable.prototype.push = function (event) {
    if (this.constructor.name === "TestsStream" && event) {
      heard = true;
      if (event.type === "test:plan" && event.data.nesting === 0) whole = true;
      hear(event);
    }
    return push.apply(this, arguments);
  };
  process.on("exit", () => {
    // Node says nothing of the tests that were still to come when a file's process exited 0.
    for (const [file, count] of unfinished) if (count > 0) results.push([file, "skipped"]);
    if (heard) report.finish(results, whole ? "" : "node stopped before it had run every test");
    else report.withdraw(); // This Node has no such stream, so its output is read instead.
  });
}

// Node reports a file that exits 0 before its first test as one test that passed.
function outcomeOfFile(type, source) {
  if (type === "test:fail") return "failed";
  const hasTests = fs.existsSync(source) && /["']node:test["']/.test(fs.readFileSync(source, "utf8"));
  return hasTests ? "skipped" : "passed";
}

function outcomeOfTest(type, data) {
  if (data.skip !== undefined || data.todo !== undefined) return "skipped";
  return type === "test:pass" ? "passed" : "failed";
}

function failedByItself(type, data) {
  return type === "test:fail" && data.details.error.failureType !== "subtestsFailed";
}

// In a child.
function leaveUnlessWanted() {
  const files = JSON.parse(process.env.LOOPWATCH_NODE_FILES);
  delete process.env.LOOPWATCH_NODE_FILES;
  if (!files.includes(real(process.argv[1]))) process.exit(0);
}

module.exports = { listen, leaveUnlessWanted };
