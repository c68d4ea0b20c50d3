// A reporter that records each test's outcome, and can narrow the run.
import { createRequire } from "node:module";
import { realpathSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

const report = globalThis[Symbol.for("loopwatch")];
const OUTCOMES = { pass: "passed", fail: "failed" };

export default class Reporter {
  async onInit(vitest) {
    this.vitest = vitest;
    if (report.only) narrow(vitest);
    if (report.keepGoing) for (const each of [vitest, ...(vitest.projects ?? [])]) each.config.bail = 0;
    // One that cannot be loaded in this way is no reason to fail the check.
    if (report.hidesReporters) await restoreReporters(vitest).catch(() => {});
  }

  // Up to vitest 3.
  onFinished(_files, errors) {
    this.onTestRunEnd([], errors);
  }

  onTestRunEnd(_modules, errors = [], reason = "") {
    const results = [];
    let whole = reason !== "interrupted" && !this.vitest.isCancelling;
    const visit = (task, id, separator) => {
      const state = task.result?.state;
      if (task.tasks) {
        // An error of its own: it could not be loaded, or one of its hooks failed.
        if (state === "fail" && task.result.errors?.length) results.push([id, "failed"]);
        for (const inner of task.tasks) visit(inner, id + separator + inner.name, " > ");
      } else {
        whole &&= state !== "run" && state !== "queued";
        results.push([id, OUTCOMES[state] ?? "skipped"]);
      }
    };
    for (const file of this.vitest.state.getFiles()) visit(file, report.relative(file.filepath), "::");
    const crash = whole ? "vitest met errors outside any test" : "vitest stopped before it had run every test";
    report.finish(results, whole && !errors.length ? "" : crash);
  }
}

function narrow(vitest) {
  const run = vitest.runFiles;
  // Up to vitest 2, a specification is a pair of a project and a file.
  const wanted = (specification) => report.wants(specification.moduleId ?? specification[1]);
  vitest.runFiles = (specifications, ...rest) => {
    report.narrowed = true;
    return run.call(vitest, specifications.filter(wanted), ...rest);
  };
  vitest.config.passWithNoTests = true;
  if (vitest.coverageProvider?.options) vitest.coverageProvider.options.thresholds = undefined;
}

// The --reporter option that loads this file hides the reporters in the project's configuration.
async function restoreReporters(vitest) {
  const configured = [(vitest.vite ?? vitest.server).config.test?.reporters ?? []].flat();
  const resolve = createRequire(realpathSync(process.argv[1])).resolve;
  const load = (name, from) => import(pathToFileURL(resolve(name, from && { paths: [from] })));
  for (const entry of configured) {
    const [name, options = {}] = [entry].flat();
    if (name === "default") continue;
    let reporter = name;
    if (typeof name === "string") {
      const builtIn = (await load("vitest/node")).ReportersMap ?? (await load("vitest/reporters")).ReportersMap;
      const custom = name.startsWith(".") ? path.resolve(vitest.config.root, name) : name;
      const Kind = builtIn[name] ?? (await load(custom, vitest.config.root)).default;
      reporter = new Kind(options);
    }
    await reporter.onInit?.(vitest);
    vitest.reporters.push(reporter);
  }
}
