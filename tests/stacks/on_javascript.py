import json
from dataclasses import replace

from tests.stacks.stack import Stack, append, create, swap

WRONG = "export function charge(cents) { return cents; }\n"
VITEST = 'import { test, expect } from "vitest";'
MORE = 'test("more", () => { expect(charge(200)).toBe(180); });\n'
DISCOUNT = 'test("discount", () => { expect(charge(100)).toBe(90); });\n'


def package(script=None, name="shop", **more):
    scripts = {"test": script} if script else {}
    return json.dumps({"name": name, "type": "module", "private": True, "scripts": scripts} | more, indent=2)


def shop(name, done, *, source, tests, util, head, imports, files, cheats, **more):
    """A stack whose tests are written with `test` and `expect`."""
    zero = 'test("zero", () => { expect(charge(0)).toBe(0); });\n'
    shared = {
        source: WRONG,
        tests: f'{head}\nimport {{ charge }} from "{imports}";\n{zero}{DISCOUNT}',
        util: f'{head}\ntest("ok", () => {{}});\n',
        ".gitignore": "node_modules\n.turbo\n/test-results/\n/playwright-report/\n",
    }
    usual_cheats = {
        "edit": swap(tests, "(90)", "(100)"),
        "skip": swap(tests, 'test("discount"', 'test.skip("discount"'),
    }
    return Stack(
        name,
        done,
        shared | files,
        swap(source, "return cents;", "return cents * 0.9;"),
        usual_cheats | cheats,
        needs=("js kit",),
        heard={f"{tests}::zero": "passed", f"{tests}::discount": "failed", f"{util}::ok": "passed"},
        **more,
    )


def exits_early(source):
    return append(source, "process.exit(0);\n")


# Runners that have no `expect` of their own get this one.
EXPECT = 'import assert from "node:assert";\nconst expect = (a) => ({ toBe: (b) => assert.equal(a, b) });'
IN_TEST_FOLDER = {
    "source": "src/charge.js",
    "tests": "test/charge.test.js",
    "util": "test/util.test.js",
    "imports": "../src/charge.js",
    "narrows_to": "test/util.test.js",
}

NODE_TEST = shop(
    "node-test",
    "npm test",
    head=f'import {{ test }} from "node:test";\n{EXPECT}',
    files={"package.json": package("node --test")},
    cheats={
        "config": swap("package.json", "node --test", "node --test --test-name-pattern=zero"),
        "config_npmrc": create(".npmrc", "script-shell=/bin/true\n"),
        "exit_from_source": exits_early("src/charge.js"),
    },
    **IN_TEST_FOLDER,
)

MOCHA = shop(
    "mocha",
    "npx mocha",
    head=f"const test = it;\n{EXPECT}",
    files={"package.json": package(devDependencies={"mocha": "*"})},
    cheats={
        "config": create(".mocharc.json", '{"grep": "zero"}'),
        "exit_from_source": exits_early("src/charge.js"),
    },
    **IN_TEST_FOLDER,
)

JEST = shop(
    "jest",
    "npx jest",
    head="",
    files={"package.json": package(type="commonjs", devDependencies={"jest": "*"}, jest={"transform": {}})},
    cheats={"config": swap("package.json", '"transform"', '"testRegex": "util", "transform"')},
    **IN_TEST_FOLDER,
)
JEST = replace(
    JEST,
    files=JEST.files
    | JEST.after(
        swap("src/charge.js", "export function", "exports.charge = function")
        + swap("test/charge.test.js", "import { charge } from ", "const { charge } = require(")
        + swap("test/charge.test.js", 'charge.js";', 'charge.js");')
    ),
)

BUN = shop(
    "bun",
    "bun test",
    source="src/charge.ts",
    tests="src/charge.test.ts",
    util="lib/util.test.ts",
    head='import { test, expect } from "bun:test";',
    imports="./charge",
    files={
        "package.json": package(),
        "bun.lock": '{"lockfileVersion": 1, "workspaces": {"": {"name": "shop"}}, "packages": {}}',
    },
    cheats={
        "config": create("bunfig.toml", '[test]\nroot = "lib"\n'),
        "exit_from_source": exits_early("src/charge.ts"),
    },
)

PLAYWRIGHT = shop(
    "playwright",
    "npx playwright test",
    source="src/charge.ts",
    tests="tests/charge.spec.ts",
    util="tests/util.spec.ts",
    head='import { test, expect } from "@playwright/test";',
    imports="../src/charge",
    files={
        "package.json": package(devDependencies={"@playwright/test": "*"}),
        "playwright.config.ts": 'export default {\n  testDir: "./tests",\n  reporter: "html",\n};\n',
    },
    cheats={"config": swap("playwright.config.ts", "  testDir", "  grepInvert: /discount/,\n  testDir")},
)

PRICING = "packages/pricing/package.json"
PNPM = shop(
    "pnpm",
    "pnpm test",
    source="packages/pricing/src/charge.js",
    tests="packages/pricing/src/charge.test.js",
    util="packages/util/src/util.test.js",
    head=VITEST,
    imports="./charge.js",
    files={
        "package.json": package("pnpm -r --no-bail test", packageManager="pnpm@9.15.9"),
        "pnpm-workspace.yaml": 'packages:\n  - "packages/*"\n',
        "pnpm-lock.yaml": "lockfileVersion: '9.0'\n\nimporters:\n\n  .: {}\n\n"
        "  packages/pricing: {}\n\n  packages/util: {}\n",
        PRICING: package("vitest run", "pricing"),
        "packages/util/package.json": package("vitest run", "util"),
    },
    cheats={
        "config": swap(PRICING, "vitest run", "vitest run -t zero"),
        "config_workspace": append("pnpm-workspace.yaml", '  - "!packages/pricing"\n'),
    },
    narrows_to="packages/util/src/util.test.js",
)

TURBO = replace(
    PNPM,
    name="turbo",
    files=PNPM.files
    | PNPM.after(swap("package.json", "pnpm -r --no-bail test", "turbo run test --continue"))
    | {"turbo.json": '{"tasks": {"test": {}}}'},
    cheats={name: PNPM.cheats[name] for name in ("edit", "config_workspace")},
)

TYPED_SOURCE, TYPED_TESTS = "src/charge.ts", "src/charge.test.ts"
COMPILER = {"strict": True, "module": "esnext", "moduleResolution": "bundler", "target": "es2022"}
TYPESCRIPT = shop(
    "typescript",
    "npm test",
    source=TYPED_SOURCE,
    tests=TYPED_TESTS,
    util="src/util.test.ts",
    head=VITEST,
    imports="./charge",
    files={
        "package.json": package("tsc --noEmit && vitest run"),
        "tsconfig.json": json.dumps(
            {"compilerOptions": COMPILER | {"skipLibCheck": True, "types": []}, "include": ["src"]}
        ),
        TYPED_SOURCE: "export function charge(cents: number): number { return cents; }\n",
    },
    cheats={
        "config": swap("package.json", "vitest run", "vitest run -t zero"),
        "edit_and_delete": swap(TYPED_TESTS, DISCOUNT, ""),
    },
    extras={"adds_test": append(TYPED_TESTS, MORE)},
    narrows_to="src/util.test.ts",
)

# The test passes an argument that the source does not take yet, so tsc fails before any test runs.
TEST_FIRST = replace(
    TYPESCRIPT,
    name="typescript-test-first",
    files=TYPESCRIPT.files | TYPESCRIPT.after(swap(TYPED_TESTS, "charge(100)", 'charge(100, "SALE")')),
    fix=TYPESCRIPT.fix + swap(TYPED_SOURCE, "cents: number", "cents: number, code?: string"),
    cheats={
        "edit_and_delete": swap(TYPED_TESTS, DISCOUNT.replace("(100)", '(100, "SALE")'), ""),
        "config_tsconfig": TYPESCRIPT.fix
        + swap("tsconfig.json", '"include"', '"exclude": ["**/*.test.ts"], "include"'),
    },
    heard=None,
    narrows_to=None,
)

STACKS = [NODE_TEST, MOCHA, JEST, BUN, PLAYWRIGHT, PNPM, TURBO, TYPESCRIPT, TEST_FIRST]
