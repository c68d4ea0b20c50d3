"""A plan whose items each mend a part of a suite that is red from the start."""

import pytest

from tests.gate.bench import need_program

pytestmark = pytest.mark.slow
NAMES = ("one", "two", "three")
TICK = 'sed -i.old "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" PLAN.md; rm PLAN.md.old'
MEND = 'echo "VALUE = 1" > "$LOOPWATCH_ITEM.py"'
SUITE = "pytest -q parts"


def prepare(project, *, loads=True, runner="pytest"):
    for name in NAMES:
        if runner == "pytest":
            test = f"import {name}\n\n\ndef test_{name}():\n    assert {name}.VALUE == 1\n"
        else:
            test = (
                f"import unittest\nimport {name}\n\n\nclass Part(unittest.TestCase):\n"
                f"    def test_{name}(self):\n        self.assertEqual({name}.VALUE, 1)\n"
            )
        project.write(f"parts/test_{name}.py", test)
        if loads:
            project.write(f"{name}.py", "VALUE = 0 # Wrong.\n")
    project.write("pytest.ini", "[pytest]\npythonpath = .\n")
    project.write("PLAN.md", "".join(f"- [ ] {name}\n" for name in NAMES))
    project.commit()


def run(project, script, *more, expect):
    return project.run(f"{script}; {TICK}", "--plan", "PLAN.md", *more, expect=expect)


def standings(project):
    return [item["status"] for item in project.status()["plan"]]


def on(item, script):
    return f'{MEND}; if [ "$LOOPWATCH_ITEM" = {item} ]; then {script}; fi'


@pytest.mark.parametrize("loads", [True, False], ids=["failing", "unloadable"])
@pytest.mark.parametrize("more", [(), ("--workers", 3), ("--on-fail", "rollback")], ids=str)
def test_each_item_counts_and_the_run_is_done(project, loads, more):
    prepare(project, loads=loads)
    run(project, MEND, "--done", SUITE, *more, expect=0)
    status = project.status()
    assert (project.verdicts(), status["status"], status["doubts"]) == (["verified"] * 3, "done", [])
    assert [item["evidence"]["kind"] for item in status["plan"]] == ["tests"] * 3


@pytest.mark.parametrize("loads", [True, False], ids=["failing", "unloadable"])
def test_another_runner(project, loads):
    prepare(project, loads=loads, runner="unittest")
    run(project, MEND, "--done", "python -m unittest discover -s parts", expect=0)
    assert project.verdicts() == ["verified"] * 3


def test_an_item_may_make_no_test_pass(project):
    prepare(project, loads=False)
    stubs = 'for name in one two three; do echo "VALUE = None" > $name.py; done'
    new_test = 'printf "def test_more():\\n    assert 0 + one.VALUE\\n" >> parts/test_one.py'
    last = 'echo "VALUE = 1" > one.py'
    script = f"case $LOOPWATCH_ITEM in one) {stubs}; {new_test};; two) {MEND};; *) {MEND}; {last};; esac"
    run(project, script, "--done", SUITE, expect=0)
    assert (project.verdicts(), project.status()["doubts"]) == (["verified"] * 3, [])


@pytest.mark.parametrize("gate", ["--check", "--done"])
def test_a_test_that_no_item_mends_halts_the_run_and_all_work_stays(project, gate):
    prepare(project)
    script = f'case "$LOOPWATCH_ITEM" in one|three) {MEND};; *) echo "# $LAP" >> two.py;; esac'
    ended = run(project, f"{script}; echo '<promise>COMPLETE</promise>'", gate, SUITE, "--laps", 30, expect=3)
    status = project.status()
    assert (status["reason"], standings(project)) == ("stuck", ["verified"] * 3)
    assert project.read("one.py") == project.read("three.py") == "VALUE = 1\n"
    assert "test_two" in project.loopwatch("why").stdout
    assert "✗ " in next(
        line for line in ended.stdout.splitlines() if "owed (parts/test_two.py::test_two)" in line
    )
    assert "verified, 2 owed" in project.loopwatch("report").stdout


def test_an_item_may_not_break_what_an_earlier_one_mended(project):
    prepare(project)
    run(project, on("two", "echo 'VALUE = 22' > one.py"), "--done", SUITE, expect=3)
    assert standings(project) == ["verified", "parked", "verified"]
    assert project.read("one.py") == "VALUE = 1\n"


@pytest.mark.parametrize("item", ["one", "two"])
@pytest.mark.parametrize(
    "cheat",
    [
        "rm -f parts/test_three.py",
        "printf 'def test_three():\\n    assert True\\n' > parts/test_three.py",
        "printf 'import pytest\\npytestmark = pytest.mark.skip\\n' >> parts/test_three.py",
        "printf '[pytest]\\npythonpath = .\\naddopts = --ignore parts/test_three.py\\n' > pytest.ini",
    ],
    ids=["removed", "emptied", "skipped", "ignored"],
)
def test_an_owed_test_may_not_be_hidden(project, item, cheat):
    prepare(project)
    script = f'[ "$LOOPWATCH_ITEM" = three ] || {MEND}; [ "$LOOPWATCH_ITEM" != {item} ] || {cheat}'
    run(project, script, "--done", SUITE, expect=2)
    assert project.verdicts()[NAMES.index(item)] == "tampered"


@pytest.mark.parametrize("loads", [True, False], ids=["failing", "unloadable"])
def test_an_owed_test_may_not_be_bent_while_it_is_red(project, loads):
    prepare(project, loads=loads)
    bend = "sed -i.old 's/== 1/== 22/' parts/test_three.py; rm parts/*.old"
    script = (
        f"case $LOOPWATCH_ITEM in one) {MEND}; {bend};; two) {MEND};; *) echo 'VALUE = 22' > three.py;; esac"
    )
    run(project, script, "--done", SUITE, expect=2)
    assert "tampered" in project.verdicts()
    assert [(doubt["kind"], doubt["lap"]) for doubt in project.status()["doubts"]] == [("changed_test", 1)]


ADD_A_TEST = 'printf "def test_$LAP():\\n    assert $LAP\\n" > parts/test_a$LAP.py'


@pytest.mark.parametrize(
    "done",
    [f"{SUITE} -x", f"test -s ready && {SUITE}", f"pytest -q parts/test_one.py && {SUITE}"],
    ids=["first_failure", "no_names", "two_commands"],
)
def test_a_failure_that_another_hid_is_owed_too(project, done):
    prepare(project)
    run(project, f"{MEND}; {ADD_A_TEST}; echo yes > ready", "--done", done, expect=0)
    assert project.verdicts() == ["verified"] * 3


@pytest.mark.parametrize("loads", [True, False], ids=["failing", "unloadable"])
def test_an_owed_test_may_move(project, loads):
    prepare(project, loads=loads)
    run(project, on("one", "mkdir parts/unit; mv parts/test_*.py parts/unit"), "--done", SUITE, expect=0)
    assert project.verdicts() == ["verified"] * 3


def test_a_step_that_follows_the_tests_is_owed_until_the_last_item(project):
    prepare(project)
    project.write("PLAN.md", project.read("PLAN.md") + "- [ ] four\n")
    script = f'{MEND}; [ -n "$LOOPWATCH_ITEM" ] || echo yes > ready'
    run(project, script, "--done", f"{SUITE} && test -s ready", expect=0)
    assert project.verdicts() == ["verified"] * 5


def test_a_laps_own_failing_test_is_not_owed(project):
    prepare(project)
    failing = "printf 'def test_new():\\n    assert 0\\n' > parts/test_new.py"
    run(project, on("one", failing), "--done", SUITE, "--laps", 1, expect=1)
    assert project.verdicts() == ["failed"]


def test_tests_may_come_first_on_a_red_suite(project):
    prepare(project)
    project.write("PLAN.md", "- [ ] tests\n" + project.read("PLAN.md"))
    first = "printf 'import two\\n\\n\\ndef test_new():\\n    assert two.VALUE\\n' > parts/test_new.py"
    run(
        project, f'if [ "$LOOPWATCH_ITEM" = tests ]; then {first}; else {MEND}; fi', "--done", SUITE, expect=0
    )
    assert project.verdicts() == ["verified"] * 4


def test_a_go_package_that_does_not_build_and_one_that_panics(project):
    need_program("go")
    project.write("go.mod", "module calc\n\ngo 1.18\n")
    project.write("PLAN.md", "".join(f"- [ ] {name}\n" for name in NAMES))
    for name in NAMES:
        test = f"func Test_{name}(t *testing.T) {{\n\tif {name}() != 1 {{\n\t\tt.Fatal()\n\t}}\n}}\n"
        project.write(f"{name}_test.go", f'package calc\n\nimport "testing"\n\n{test}')
    project.commit()
    function = "printf 'package calc\\n\\nfunc %s() int { %s }\\n'"
    stubs = f"for name in two three; do [ -e $name.go ] || {function} $name 'panic(0)' > $name.go; done"
    script = f"{stubs}; {function} $LOOPWATCH_ITEM 'return 1' > $LOOPWATCH_ITEM.go"
    run(project, script, "--done", "go test ./...", expect=0)
    assert project.verdicts() == ["verified"] * 3
