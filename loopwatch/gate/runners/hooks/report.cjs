// The file in which a JavaScript test runner leaves its results. It is empty until the runner finishes.
const fs = require("fs");
const path = require("path");

function real(file) {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}

// Null in a process that is no part of the check, such as a runner's worker.
function begin() {
  const folder = process.env.LOOPWATCH_REPORTS;
  const tree = process.env.LOOPWATCH_TREE;
  if (!folder) return null;
  // Runners that the tests themselves start are not part of the check, so they must not find this.
  delete process.env.LOOPWATCH_REPORTS;
  const file = path.join(folder, `${require("crypto").randomBytes(8).toString("hex")}.json`);
  fs.writeFileSync(file, "");
  const list = path.join(folder, "only");
  const only = fs.existsSync(list) ? new Set(fs.readFileSync(list, "utf8").split("\n")) : null;
  return {
    only,
    keepGoing: "LOOPWATCH_KEEP_GOING" in process.env, // Past a failure, whatever the project says.
    narrowed: false, // A hook sets this once it has really left tests out.
    // From the top of the tree, so that a clone gives the same names. Outside it, the name alone.
    relative(testFile) {
      const inside = path.relative(tree, real(testFile));
      return inside.startsWith("..") ? path.basename(testFile) : inside;
    },
    wants(testFile) {
      return only === null || only.has(this.relative(testFile));
    },
    withdraw: () => fs.unlinkSync(file),
    finish(results, crash = "") {
      fs.writeFileSync(file, JSON.stringify({ results, crash, narrowed: this.narrowed }));
    },
  };
}

module.exports = { begin, real };
