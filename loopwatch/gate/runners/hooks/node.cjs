// Loaded by each Node that a check starts. If this one is a test runner, it gets that runner's hook.
const path = require("path");
const { begin, real } = require("./report.cjs");

const given = process.argv.slice(2);
const beside = (name) => path.join(__dirname, name);

function addOptions(...options) {
  const end = process.argv.indexOf("--");
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...options);
}

const RUNNERS = [
  {
    program: /[\\/]vitest[\\/](vitest\.mjs|dist[\\/]cli\.m?js)$/,
    noRun: /^(list|bench|init|-v|--version|-h|--help|--clearCache|--merge-?[rR]eports.*)$/,
    listen() {
      const report = begin();
      report.hidesReporters = !given.some((word) => word.startsWith("--reporter"));
      globalThis[Symbol.for("loopwatch")] = report;
      if (report.hidesReporters) addOptions("--reporter=default");
      addOptions(`--reporter=${beside("vitest.mjs")}`);
    },
  },
  {
    program: /[\\/](jest(-cli)?[\\/]bin[\\/]jest|(react-scripts|craco)[\\/].*scripts[\\/]test)\.js$/,
    noRun: /^(--version|-v|--help|-h|--listTests|--showConfig|--clearCache|--init)$/,
    listen: () => require("./jest.cjs").listen(),
  },
  {
    program: /[\\/]mocha[\\/]bin[\\/]_?mocha(\.js)?$/,
    noRun: /^(init|--version|-V|--help|-h|--list-.*)$/,
    // mocha may start a second Node to run the tests in. An option reaches that one too.
    listen: () => addOptions("--require", beside("mocha.cjs")),
  },
  {
    program: /[\\/](@playwright[\\/][\w-]+|playwright)[\\/]cli\.js$/,
    noRun: /^(--list|--help|-h|--ui.*)$/,
    listen() {
      if (given[0] !== "test" || process.env.PW_TEST_REPORTER) return;
      process.env.PW_TEST_REPORTER = beside("playwright.cjs");
    },
  },
];

if (process.env.NODE_TEST_CONTEXT) {
  if (process.env.LOOPWATCH_NODE_FILES) require("./node_test.cjs").leaveUnlessWanted();
} else if (process.env.LOOPWATCH_REPORTS && process.execArgv.includes("--test")) {
  require("./node_test.cjs").listen();
} else if (process.env.LOOPWATCH_REPORTS && process.argv[1]) {
  const program = real(process.argv[1]);
  const runner = RUNNERS.find((each) => each.program.test(program));
  if (runner && !given.some((word) => runner.noRun.test(word))) runner.listen();
}
