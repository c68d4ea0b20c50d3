"""npm, pnpm and yarn, and turbo and nx above them. They start the runner that a package's script names."""

from loopwatch.gate.runners import node_projects
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind
from loopwatch.gate.runners.node_projects import scripts_named

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}


class PackageScripts(RunnerKind):
    name = "package scripts"
    language = node_projects.LANGUAGE
    command = r"(npm|pnpm|yarn|turbo|nx|lerna)( [\w=-]+)* test|bun run test"

    # These conventions hold whichever runner the script starts.
    tests = scripts_named("*.test", "*.spec", "*.test-d", "*.spec-d", "__tests__/**/*")
    support = (
        *("*.snap", "__tests__/", "__mocks__/", "__snapshots__/", "__fixtures__/"),
        *scripts_named("test[.-]setup", "setup[tT]est", "setup[tT]ests"),
        *scripts_named("setup[.-][tT]est", "setup[.-][tT]ests"),
    )
    mixed = ("package.json",)
    build = (
        *(".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml", "tsconfig*.json", "jsconfig.json"),
        *("turbo.json", "turbo.jsonc", "nx.json", "project.json", "lerna.json", ".babelrc", "babel.config.*"),
    )
    caches = (
        ".turbo/",
        ".nx/cache/",
        ".nx/workspace-data/",
        "node_modules/",
        ".nyc_output/",
        "*.tsbuildinfo",
    )

    def propose(self, project: ProjectFiles) -> str | None:
        script = str(node_projects.package_table(project, "scripts").get("test", ""))
        if not script or "no test specified" in script:  # That is what `npm init` writes.
            return None
        manager = next((name for lock, name in _LOCKS.items() if lock in project.names), "npm")
        if manager == "bun":
            return "bun run test"  # `bun test` is Bun's own runner, not the script.
        # Up to version 3.0, a bare `vitest` waits for changes even with no terminal.
        if script.split()[-1:] == ["vitest"]:
            return "npm test -- --run" if manager == "npm" else f"{manager} test --run"
        return f"{manager} test"

    def prepare(self, request: ReportRequest) -> None:
        # From their caches, turbo and nx would print an earlier run's output and start no runner.
        request.env["TURBO_FORCE"] = "true"
        request.env["NX_SKIP_NX_CACHE"] = "true"
        # Otherwise turbo drops the variables through which the runners are heard.
        request.env["TURBO_ENV_MODE"] = "loose"
