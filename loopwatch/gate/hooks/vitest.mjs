const OUTCOMES = { pass: "passed", fail: "failed" };

export default class Reporter {
  onInit(vitest) {
    this.vitest = vitest;
  }

  // Up to vitest 3.
  onFinished(_files, errors) {
    this.onTestRunEnd([], errors);
  }

  onTestRunEnd(_modules, errors = [], reason = "") {
    const report = globalThis[Symbol.for("loopwatch")];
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
    const crash = errors.length ? "vitest met errors outside any test" : "vitest stopped before it had run every test";
    report.finish(results, whole && !errors.length ? "" : crash);
  }
}
