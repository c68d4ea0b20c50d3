"""The JavaScript runners, and the package managers that start them."""

import json
import re
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.check_run import HOOKS, ReportRequest
from loopwatch.gate.runners.interface import ProjectFiles, RunnerKind, has_any

LANGUAGE = "JavaScript"
_ENDINGS = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")


def scripts_named(*stems: str) -> tuple[str, ...]:
    """Returns a pattern for each stem, with each ending that a script can have."""
    return tuple(f"{stem}.{ending}" for stem in stems for ending in _ENDINGS)


def package_table(project: ProjectFiles, key: str) -> dict[str, Any]:
    try:
        return dict(json.loads(project.read("package.json") or "")[key])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}


def depends_on(project: ProjectFiles, package: str) -> bool:
    return any(package in package_table(project, key) for key in ("devDependencies", "dependencies"))


def load_hooks(request: ReportRequest) -> None:
    option = f"--require {json.dumps(str(HOOKS / 'node.cjs'), ensure_ascii=False)}"
    if option not in request.env.get("NODE_OPTIONS", ""):
        request.add("NODE_OPTIONS", option, " ")


# npm, pnpm and yarn, and turbo and nx above them. They start the runner that a package's script names.

_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_TEST_SCRIPTS = ("test", "test:run", "test:ci", "test:once", "test:unit")
_TOLD_TO_WATCH = re.compile(
    r"--watch(All|-all)?(?![\w-]|[= ]false)|\b(vitest (watch|dev)|nodemon)\b|:watch\b|\s-w$"
)
# These wait for changes even with no terminal, unless given a flag. vitest does up to version 3.0.
_WATCH_UNLESS_TOLD = {
    re.compile(r"\bvitest(?![^&;]*\brun\b)(?: [^&;]*)?$"): "--run",
    re.compile(r"\b(react-scripts|craco|react-app-rewired) test(?!.*watchAll)[^&;]*$"): "--watchAll=false",
    re.compile(r"\bng test(?!.*watch)[^&;]*$"): "--watch=false",
    re.compile(r"\bkarma start(?!.*single-run)[^&;]*$"): "--single-run",
}


class PackageScripts(RunnerKind):
    name = "package scripts"
    language = LANGUAGE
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
        scripts = package_table(project, "scripts")
        manager = next((name for lock, name in _LOCKS.items() if lock in project.names), "npm")
        for name in _TEST_SCRIPTS:
            script = str(scripts.get(name, ""))
            # The second is what `npm init` writes.
            if not script or "no test specified" in script or _TOLD_TO_WATCH.search(script):
                continue
            # `bun test` is Bun's own runner, not the script.
            command = f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"
            flag = next(
                (flag for watcher, flag in _WATCH_UNLESS_TOLD.items() if watcher.search(script)), None
            )
            if flag is None:
                return command
            return f"{command} -- {flag}" if manager == "npm" else f"{command} {flag}"
        return None

    def prepare(self, request: ReportRequest) -> None:
        # From their caches, turbo and nx would print an earlier run's output and start no runner.
        request.env["TURBO_FORCE"] = "true"
        request.env["NX_SKIP_NX_CACHE"] = "true"
        # Otherwise turbo drops the variables through which the runners are heard.
        request.env["TURBO_ENV_MODE"] = "loose"


# vitest is heard and narrowed by a reporter, hooks/vitest.mjs.


class Vitest(RunnerKind):
    name = "vitest"
    language = LANGUAGE
    command = r"vitest"

    support = scripts_named("vitest[.-]setup", "setup[.-]vitest")
    settings = tuple(
        f"vitest.{part}{kind}.*" for part in ("", "*.") for kind in ("config", "workspace", "projects")
    )
    mixed = scripts_named("vite.config")

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx vitest run" if depends_on(project, "vitest") else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# jest is heard and narrowed by hooks/jest.cjs.


class Jest(RunnerKind):
    name = "jest"
    language = LANGUAGE
    command = r"jest|react-scripts test"

    support = scripts_named("jest[.-]setup", "setup[.-]jest")
    settings = tuple(
        f"jest.{part}{kind}.*" for part in ("", "*.") for kind in ("config", "workspace", "projects")
    )
    sections = MappingProxyType({"package.json": ("jest",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx jest" if depends_on(project, "jest") else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# mocha is heard and narrowed by hooks/mocha.cjs.


class Mocha(RunnerKind):
    name = "mocha"
    language = LANGUAGE
    command = r"_?mocha"

    settings = (".mocharc.*", "test/mocha.opts")
    sections = MappingProxyType({"package.json": ("mocha",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx mocha" if depends_on(project, "mocha") else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# Playwright is heard by one more reporter, hooks/playwright.cjs. It is not narrowed.


class Playwright(RunnerKind):
    name = "Playwright"
    language = LANGUAGE
    command = r"playwright test"

    support = ("*-snapshots/",)
    settings = ("playwright.config.*", "playwright.*.config.*", "playwright-ct.config.*")
    caches = ("/test-results/", ".last-run.json", "playwright-report/", "blob-report/", "playwright/.cache/")

    def propose(self, project: ProjectFiles) -> str | None:
        return "npx playwright test" if depends_on(project, "@playwright/test") else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# Node's own runner is heard and narrowed by hooks/node_test.cjs.


class NodeTest(RunnerKind):
    name = "node --test"
    language = LANGUAGE
    command = r"(node|tsx)( \S+)*? --test"

    tests = scripts_named("*_test", "test/**/*-test", "/test")
    settings = ("node.config.json",)
    # ava has no file of its own here: it is heard by its summary line.
    sections = MappingProxyType({"package.json": ("ava",)})

    def propose(self, project: ProjectFiles) -> str | None:
        scripts = (name for name in project.names if name.endswith((".test.js", ".test.mjs", ".test.cjs")))
        if any("node:test" in (project.read(name) or "") for name in scripts):
            return "node --test"
        return "node --test" if {"package.json", "test"}.issubset(project.names) else None

    def prepare(self, request: ReportRequest) -> None:
        load_hooks(request)


# Bun's runner is heard by what it prints: away from a terminal, a line for each test. It is not narrowed.

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("(pass)", "✓"), "passed"),
    **dict.fromkeys(("(fail)", "✗"), "failed"),
    **dict.fromkeys(("(skip)", "(todo)", "»", "✎"), "skipped"),
}
_FILE = re.compile(r"(?:::group::)?(\S.*[._](?:test|spec)\.[cm]?[jt]sx?):$")
_RESULT = re.compile(r"(\(\w{4}\)|[✓✗»✎]) (.*?)(?: \[[\d.]+m?s\])?$")
_RECAP = re.compile(r"\d+ tests? (failed|skipped|todo):$")
_PASSES = re.compile(r" *(\d{1,9}) pass$")
_END = re.compile(r"Ran \d+ tests? across ")


class Bun(RunnerKind):
    name = "bun"
    language = LANGUAGE
    command = r"bun test"
    heard_by_output_alone = True

    sections = MappingProxyType({"bunfig.toml": ("test",)})

    def propose(self, project: ProjectFiles) -> str | None:
        return "bun test" if has_any(project, "bun.lock", "bun.lockb", "bunfig.toml") else None

    def read(self, request: ReportRequest) -> SuiteReport | None:
        return read_output(request.lines()) if request.printed(b"bun test ") else None


def read_output(lines: Iterable[str]) -> SuiteReport | None:
    """Reads Bun's output.

    It returns None unless the lines add up to Bun's own total, as they do not under its quieter reporters.
    """
    results: list[tuple[str, Outcome]] = []
    started = 0
    ended = 0
    running = False
    file = ""
    passes = 0
    for line in lines:
        if line.startswith("bun test v"):
            started += 1
            running = True
        elif not running:
            continue
        elif found := _FILE.match(line):
            file = found[1]
        elif _RECAP.match(line):
            file = ""  # What follows repeats earlier lines.
        elif file and (result := _result(file, line)):
            results.append(result)
        elif found := _PASSES.match(line):
            passes += int(found[1])
        elif _END.match(line):
            ended += 1
            running = False
            file = ""
    if ended < started:
        return SuiteReport(suite.gather(results), suite.UNFINISHED)
    if not started or passes != sum(outcome == "passed" for _, outcome in results):
        return None
    return SuiteReport(suite.gather(results))


def _result(file: str, line: str) -> tuple[str, Outcome] | None:
    if line.startswith("# Unhandled error between tests"):
        return file, "failed"
    found = _RESULT.match(line)
    if found and found[1] in _OUTCOMES:
        return f"{file}::{found[2]}", _OUTCOMES[found[1]]
    return None
