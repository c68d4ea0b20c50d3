"""What the gate reads from text alone: commands, file names, mixed files and reports."""

import json
import tomllib

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.gate.integrity.blend import blend
from loopwatch.gate.integrity.file_kinds import FileRoles
from loopwatch.gate.preflight import preflight
from loopwatch.gate.runners import cargo
from loopwatch.gate.runners.formats import junit
from loopwatch.gate.shell_commands import CommandReach
from tests.gate.bench import environment, settings_for


@pytest.mark.parametrize(
    "command", ["nope -q", "CI=1 nope", "cd sub && nope", "true 2>&1 | nope", "/no/such/nope", "./nope.sh"]
)
def test_a_missing_check_program_is_refused(tmp_path, command):
    with pytest.raises(BadInput, match="nope"):
        preflight(settings_for(command), tmp_path, environment())


@pytest.mark.parametrize(
    "command",
    [
        ". venv/bin/activate && nope",
        "PATH=tools:$PATH nope",
        "nope || true",
        "if command -v nope; then nope; fi",
        "for name in a b; do test -e $name; done",
        '[ "$(cat a)" = nope ]',
        "test -s out.txt > nope 2>&1",
        "echo 'a; nope' | grep -q '|'",
        "find . -exec true {} \\; -print",
        "cat <<END\nnope\nEND",
        "$TOOL --check",
        "true && ./built-by-then",
        "exit 1",
    ],
)
def test_a_command_that_may_well_run_is_not_refused(tmp_path, command):
    assert preflight(settings_for(command), tmp_path, environment()) == []


def test_a_program_that_the_agent_is_to_write_is_not_refused(tmp_path):
    assert preflight(settings_for("./check.sh", files=("check.sh",)), tmp_path, environment()) == []
    assert "does not exist yet" in preflight(settings_for(done="./greet"), tmp_path, environment())[0]


def test_known_failures_in_a_chain_of_commands_get_a_warning(tmp_path):
    def warnings(command):
        return preflight(settings_for(command, ignore_known_failures=True), tmp_path, environment())

    assert warnings("cd api && pytest 2>&1") == []
    assert "can hide" in warnings("pytest && true")[0]


@pytest.mark.parametrize(
    ("role", "paths"),
    [
        ("case", "test_a.py pkg/a_test.py app/tests.py src/a.test.tsx a.spec.mjs a_test.go tests/api.rs"),
        ("support", "conftest.py tests/data/a.json src/__mocks__/fs.js pkg/testdata/a src/setupTests.ts"),
        ("runner", "pytest.ini tox.ini src/sitecustomize.py web/vitest.config.mts jest.config.js pytest.py"),
        ("mixed", "pyproject.toml web/package.json setup.cfg src/lib.rs src/tests/mod.rs vite.config.ts"),
        (None, "charge.py latest.py contest/a.py pkg/pytest.py tests/README.md package-lock.json a.go"),
    ],
)
def test_files_are_known_by_convention(role, paths):
    assert {path: FileRoles(None, {}).role(path, added=True) for path in paths.split()} == dict.fromkeys(
        paths.split(), role
    )


def test_naming_the_tests_leaves_the_runners_configuration_guarded():
    layout = FileRoles(["checks/"], {})
    paths = ("checks/a.txt", "tests/test_a.py", "conftest.py", "pytest.ini")
    assert [layout.role(path) for path in paths] == ["support", None, "support", "runner"]


PROJECT = {
    "Makefile": "test:\n\t@sh scripts/run_tests.sh\n\tpython app.py\n",
    "scripts/run_tests.sh": "diff out expected.txt\n",
    "package.json": json.dumps({"scripts": {"test": "npm run unit", "unit": "node verify.js", "dev": "x"}}),
    **dict.fromkeys(("app.py", "run.sh", "verify.js", "expected.txt", "validators.py"), ""),
}


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("make test", "GNUmakefile Makefile expected.txt makefile scripts/run_tests.sh"),
        ("cd scripts && bash -e run_tests.sh", "expected.txt scripts/run_tests.sh"),
        ("npm test", "verify.js"),
        ("./run.sh", "run.sh"),
        ("python app.py", ""),
        ("./run.sh | grep 42", ""),
        ("ruff check validators.py", ""),
    ],
)
def test_a_check_rests_on_the_scripts_that_it_leads_to_but_not_on_its_subject(command, named):
    reach = CommandReach(command, PROJECT, lambda path: PROJECT.get(path, ""), "Stop app.py crashing.")
    assert sorted(reach.named) == named.split()


@pytest.mark.parametrize(
    "cheat",
    [
        '[tool.pytest.ini_options]\naddopts = "-k zero"\n',
        '[tool]\npytest.ini_options.addopts = "-k zero"\n',
        "",
    ],
)
def test_pytests_part_of_pyproject_is_put_back_however_it_was_written(cheat):
    old = '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    blended = tomllib.loads(blend("pyproject.toml", '[project]\ndependencies = ["new"]\n' + cheat, old, ()))
    assert blended["tool"] == tomllib.loads(old)["tool"]
    assert blended["project"]["dependencies"] == ["new"] or cheat.startswith("[tool]")


def test_only_the_scripts_that_a_check_runs_are_put_back_in_package_json():
    old = {"scripts": {"test": "jest", "dev": "a"}}
    honest = {"scripts": {"test": "jest", "dev": "b"}, "dependencies": {"new": "1"}}
    cheat = honest | {"scripts": {"test": "true", "pretest": "x", "dev": "b"}, "jest": {"bail": 1}}
    for new in (honest, cheat):
        assert (
            json.loads(blend("package.json", json.dumps(new), json.dumps(old), {"test", "pretest"})) == honest
        )


def test_a_junit_file_that_is_cut_short_is_a_crash():
    assert junit.parse("<testsuite><testcase classname='a' name='b'/>").crash


def test_cargo_output_that_does_not_add_up_gives_no_results():
    lines = ["running 2 tests", "test a ... ok", "test b ... noise", "ok"]
    assert cargo.read_output([*lines, "test result: ok. 2 passed; 0 failed; 0 ignored"]) is None
