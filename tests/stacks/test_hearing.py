"""Every runner is heard, under the same names wherever it runs, and narrowed where it can be."""

import os
import shutil
from dataclasses import replace

import pytest

from loopwatch.config.proposal import Project
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite
from loopwatch.gate.check_runner import CheckRunner, RunSite
from loopwatch.gate.runners import known_runners
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.repointing import Repointer
from tests.gate.bench import need_sandbox, settings_for, write
from tests.stacks import on_compilers, on_javascript, on_python, on_ruby_and_php
from tests.stacks.catalogue import STACKS
from tests.stacks.stack import append, create, swap

pytestmark = pytest.mark.slow


def each(stacks):
    return pytest.mark.parametrize("stack", stacks, ids=lambda stack: stack.name)


def listen(project, command, place=None, **changes):
    """Gives the exit code, the report and the output."""
    folder = RunFolder(make_private(project.home / "runs/one"))
    runner = CheckRunner(
        settings_for(command), project.tree, folder, project.env, Protection(), None, lambda *_: None
    )
    log = project.outside / "check.log"
    log.unlink(missing_ok=True)
    ended, report = runner.listen(
        Check("tests", command), replace(place or RunSite(project.tree), **changes), log
    )
    return ended.code, report, log.read_text()


@each([stack for stack in STACKS if stack.heard])
def test_a_runner_is_heard_alike_in_the_tree_an_overlay_and_a_clone(lay_out, stack):
    need_sandbox(overlay=True)
    project = lay_out(stack)
    upper, clone = project.outside / "upper", project.outside / "clone"
    # The fix is older than what the tree's run builds, as a file that is put back may be.
    write(upper, stack.after(stack.fix))
    code, report, output = listen(project, stack.done)
    assert code != 0 and report and (report.outcomes, report.crash) == (stack.heard, ""), output

    copy_tree(project.tree, clone, Repointer([project.tree], clone))
    write(clone, stack.after(stack.fix))
    for place in (RunSite(project.tree, overlay=True, upper=upper), RunSite(clone)):
        code, report, output = listen(project, stack.done, place)
        assert code == 0 and report and report.outcomes == dict.fromkeys(stack.heard, "passed"), output
        assert not (report.crash or report.narrowed)


@each([stack for stack in STACKS if stack.narrows_to])
def test_a_narrowed_run_has_only_the_files_asked_for(lay_out, stack):
    code, report, output = listen(lay_out(stack), stack.done, only=frozenset([stack.narrows_to]))
    assert (code, report.narrowed, report.crash) == (0, True, ""), output
    assert report.outcomes == {test: outcome for test, outcome in stack.heard.items() if "util" in test}


@each([on_ruby_and_php.PHPUNIT, on_javascript.BUN])
def test_a_runner_that_cannot_be_narrowed_says_so(lay_out, stack):
    _, report, _ = listen(lay_out(stack), stack.done, only=frozenset(["tests/ZeroTest.php"]))
    assert (report.outcomes, report.narrowed) == (stack.heard, False)


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q -p pytest_cov.plugin --cov=shop --cov-fail-under=100",
        "pytest -q tests/test_shop.py && pytest -q tests/test_shop.py::test_zero tests/test_util.py",
        "coverage run -m pytest -q && coverage report --include='shop/*' --fail-under=100",
    ],
)
def test_narrowed_pytest_imports_no_other_file_and_is_not_red_for_coverage(lay_out, command):
    project = lay_out(replace(on_python.PYTEST, needs=("python kit",)))
    write(project.tree, {on_python.TESTS: "open('imported', 'w')\n"})
    code, report, output = listen(project, command, only=frozenset(["tests/test_util.py"]))
    assert report.outcomes == {"tests/test_util.py::test_ok": "passed"}, output
    assert suite.judge(code, report, suite.Expectation(reports=True)) == (True, "")
    assert not (project.tree / "imported").exists()


@pytest.mark.parametrize(
    "command",
    [
        "coverage run -m pytest -q tests/test_util.py && coverage report --fail-under=100",
        "pytest -q -p pytest_cov.plugin --cov --cov-fail-under=100 tests/test_util.py",
    ],
)
def test_the_hooks_count_for_nothing_in_a_projects_coverage(lay_out, command):
    code, report, output = listen(lay_out(replace(on_python.PYTEST, needs=("python kit",))), command)
    assert (code, report.outcomes) == (0, {"tests/test_util.py::test_ok": "passed"}), output
    assert "loopwatch_" not in output and "sitecustomize" not in output


def test_the_hooks_count_for_nothing_in_nodes_own_coverage(lay_out):
    command = "node --test --experimental-test-coverage test/util.test.js"
    code, report, output = listen(lay_out(on_javascript.NODE_TEST), command)
    assert (code, report.outcomes) == (0, {"test/util.test.js::ok": "passed"}), output
    assert "coverage report" in output and ".cjs" not in output


OWN_REPORTS = {
    "vitest": (
        on_javascript.TYPESCRIPT,
        "npx vitest run",
        create("vitest.config.js", 'export default {test: {reporters: [["junit", {outputFile: "mine"}]]}};'),
    ),
    "jest": (
        on_javascript.JEST,
        "npx jest --testResultsProcessor=./mine.js",
        create(
            "mine.js", 'module.exports = (r) => (require("fs").writeFileSync("mine", JSON.stringify(r)), r);'
        ),
    ),
    "node": (
        on_javascript.NODE_TEST,
        "node --test --test-reporter=junit --test-reporter-destination=mine",
        [],
    ),
    "mocha": (on_javascript.MOCHA, "npx mocha --parallel --jobs 2 -R xunit -O output=mine", []),
    "playwright": (on_javascript.PLAYWRIGHT, "npx playwright test --reporter=json >mine", []),
    "rspec": (on_ruby_and_php.RSPEC, "rspec", append(".rspec", "--format json --out mine\n")),
    "phpunit": (on_ruby_and_php.PHPUNIT, "phpunit --log-junit mine.xml; cp mine.xml mine", []),
    "go": (on_compilers.GO, "go vet ./... && go test -json ./... | tee mine", []),
}


@pytest.mark.parametrize(("stack", "command", "edits"), OWN_REPORTS.values(), ids=OWN_REPORTS)
def test_the_users_own_reporter_still_works(lay_out, stack, command, edits):
    project = lay_out(stack)
    write(project.tree, stack.after(edits))
    _, report, output = listen(project, command)
    assert report and report.outcomes == stack.heard, output
    assert "discount" in project.read("mine").lower()


@pytest.mark.parametrize(
    ("stack", "source"),
    [
        (on_javascript.NODE_TEST, "src/charge.js"),
        (on_javascript.JEST, "src/charge.js"),
        (on_javascript.BUN, "src/charge.ts"),
        (on_ruby_and_php.RSPEC, "lib/shop.rb"),
    ],
    ids=["node", "jest", "bun", "rspec"],
)
def test_a_test_file_that_cannot_be_loaded_fails_whole(lay_out, stack, source):
    project = lay_out(stack)
    write(project.tree, stack.after(append(source, "(((")))
    _, report, output = listen(project, stack.done)
    (red,) = (test for test, outcome in stack.heard.items() if outcome == "failed")
    assert report.having("failed") == {suite.suite_of(red)}, output


def test_a_script_that_replaces_node_options_is_heard_by_its_summary(lay_out):
    _, report, output = listen(lay_out(on_javascript.JEST), "NODE_OPTIONS=--no-warnings npx jest")
    assert report.summary == suite.Summary(passed=2, failed=1), output


@pytest.mark.parametrize(
    "when", ["", "setTimeout(() => process.exit(0), 200); return new Promise(() => {});"]
)
def test_an_early_exit_under_node_loses_the_file_even_if_its_tests_were_never_named(lay_out, when):
    stack, file = on_javascript.NODE_TEST, "test/charge.test.js"
    project = lay_out(stack)
    leaving = swap("src/charge.js", "return", f"if (cents) {{ {when or 'process.exit(0);'} }} return")
    waiting = swap(file, "() => { expect(charge(100))", "async () => { expect(await charge(100))")
    write(project.tree, stack.after(leaving + waiting))
    code, report, output = listen(project, stack.done)
    assert code == 0 and suite.lost([file], report).skipped == (file,), output


@pytest.mark.parametrize(
    ("stack", "edits"),
    [
        (on_javascript.MOCHA, append("test/util.test.js", "after(() => process.exit(0));")),
        (
            on_javascript.JEST,
            swap("package.json", '"transform"', '"globalTeardown": "./leave.js", "transform"')
            + create("leave.js", "module.exports = () => process.exit(0);"),
        ),
    ],
    ids=["mocha", "jest"],
)
def test_a_suite_that_exits_in_its_last_hook_is_still_green(lay_out, stack, edits):
    project = lay_out(stack)
    write(project.tree, stack.after(stack.fix + edits))
    code, report, output = listen(project, stack.done)
    assert suite.judge(code, report, suite.Expectation(reports=True)) == (True, ""), output


def test_nested_tests_keep_their_groups_under_node(lay_out):
    stack, file = on_javascript.NODE_TEST, "test/util.test.js"
    project = lay_out(stack)
    nested = 'describe("group", () => { test("outer", (t) => t.test("inner")); test.todo("later"); });'
    write(project.tree, stack.after(swap(file, "{ test }", "{ describe, test }") + append(file, nested)))
    _, report, _ = listen(project, f"node --test {file}")
    assert {test.partition("::")[2]: outcome for test, outcome in report.outcomes.items()} == {
        "ok": "passed",
        "group > outer": "passed",
        "group > outer > inner": "passed",
        "group > later": "skipped",
    }


@each([stack for stack in STACKS if stack.heard or stack.proposed is not None])
def test_the_projects_own_runner_is_proposed(lay_out, stack):
    project = lay_out(stack)

    def read(path):
        return project.read(path) if (project.tree / path).is_file() else None

    def runnable(program):
        return bool(
            shutil.which(project.tree / program if "/" in program else program, path=project.env["PATH"])
        )

    proposals = known_runners.propose(Project(os.listdir(project.tree), read, runnable))
    wanted = stack.done if stack.proposed is None else stack.proposed
    assert " && ".join(proposal.command for proposal in proposals) == wanted
