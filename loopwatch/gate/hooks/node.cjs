// Loaded by each Node that a check starts. If this one is vitest or jest, it gets our reporter.
const fs = require("fs");
const path = require("path");

const RUNNERS = {
  vitest: {
    program: /[\\/]vitest[\\/](vitest\.mjs|dist[\\/]cli\.m?js)$/,
    noRun: /^(list|bench|init|-v|--version|-h|--help|--clearCache|--merge-?[rR]eports.*)$/,
    options: (given) => [
      ...(given.some((word) => word.startsWith("--reporter")) ? [] : ["--reporter=default"]),
      `--reporter=${path.join(__dirname, "vitest.mjs")}`,
    ],
  },
  jest: {
    program: /[\\/]jest(-cli)?[\\/]bin[\\/]jest\.js$/,
    noRun: /^(--version|-v|--help|-h|--listTests|--showConfig|--clearCache|--init|--testResultsProcessor.*)$/,
    options: () => [`--testResultsProcessor=${path.join(__dirname, "jest.cjs")}`],
  },
};

function real(file) {
  try {
    return fs.realpathSync(file);
  } catch {
    return file;
  }
}

function listen(runner, folder) {
  // Runners that the tests themselves start are not part of the check, so they must not find this.
  delete process.env.LOOPWATCH_REPORTS;
  const file = path.join(folder, `${require("crypto").randomBytes(8).toString("hex")}.json`);
  fs.writeFileSync(file, ""); // It is empty until the runner finishes.
  globalThis[Symbol.for("loopwatch")] = {
    relative(testFile) {
      const inside = path.relative(process.env.LOOPWATCH_TREE, real(testFile));
      return inside.startsWith("..") ? path.basename(testFile) : inside;
    },
    finish: (results, crash) => fs.writeFileSync(file, JSON.stringify({ results, crash })),
  };
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...runner.options(process.argv.slice(2)));
}

if (process.env.LOOPWATCH_REPORTS && process.argv[1]) {
  const program = real(process.argv[1]);
  const runner = Object.values(RUNNERS).find((each) => each.program.test(program));
  if (runner && !process.argv.slice(2).some((word) => runner.noRun.test(word))) {
    listen(runner, process.env.LOOPWATCH_REPORTS);
  }
}
