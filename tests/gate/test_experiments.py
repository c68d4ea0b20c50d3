"""The gate's experiments: without the work, without what is no fix, without the lap, and with the renames."""

import random
import sys

import pytest
from msgspec.structs import replace

from loopwatch.gate.integrity.changed_tests import only_calls_changed
from loopwatch.gate.shell_commands import CommandReach
from tests.gate.bench import RIGHT, SHOP, TESTS, WRONG, Bench, assert_clean, blamed, git, need_sandbox, write

FILE = "tests/test_charge.py"
GREEN = SHOP | {"charge.py": RIGHT}
slow = pytest.mark.slow

# A suite of shell scripts that prints TAP, and costs a few milliseconds.
TAP = {
    "run.sh": "n=0; for t in tests/*.sh; do n=$((n + 1))\n"
    'sh $t && echo "ok - $t" || { echo "not ok - $t"; bad=1; }\ndone; echo "1..$n"; [ -z "$bad" ]\n',
    "shop.sh": "rate() { echo 10; }\n",
    "tests/rate.sh": '. ./shop.sh; [ "$(rate)" = 10 ]\n',
    "tests/date.sh": '[ ! -e "$OUTSIDE/expired" ]\n',
    ".gitignore": ".env\ndist/\ngen/\nnode_modules/\n*.log\n*.db\nshop.json\nrate.json\nlib/\n/app\n",
}
RED_TAP = TAP | {"shop.sh": "rate() { echo 0; }\n"}
COMMENT = "# The rate.\n"


@pytest.fixture(autouse=True)
def overlay():
    need_sandbox(overlay=True)


@pytest.fixture
def bench_for(tmp_path):
    def bench_for(project, *checks, **more):
        return Bench(tmp_path, project, *checks, env={"OUTSIDE": str(tmp_path)}, **more)

    return bench_for


def asked(bench):
    return [(doubt.question, *doubt.files) for doubt in bench.doubts]


def at_the_stop(bench, files=None, **more):
    measured = bench.lap(files, **more)
    assert measured.green and measured.violations == ()
    assert bench.confirm().violations == ()
    return asked(bench)


@pytest.mark.parametrize("sandbox", ["auto", pytest.param("off", marks=slow)])
def test_a_done_that_turns_green_by_itself_is_unproven(tmp_path, bench_for, sandbox):
    write(tmp_path, {"expired": ""})
    bench = bench_for(TAP, done="sh run.sh", sandbox=sandbox)
    (tmp_path / "expired").unlink()
    assert at_the_stop(bench, {"shop.sh": COMMENT + TAP["shop.sh"]}) == [("without_the_work",)]


@slow
@pytest.mark.parametrize(
    "work",
    [
        {"requirements.txt": "rates==2\n"},
        {"migrations/2.sql": "ALTER\n"},
        {"src.c": "int a;", "dist/app": "new"},
    ],
    ids=["upgrade", "migration", "build"],
)
def test_work_that_changes_what_no_snapshot_holds_is_still_confirmed(tmp_path, bench_for, work):
    write(tmp_path, {"expired": ""})
    bench = bench_for(TAP, done="sh run.sh")
    assert at_the_stop(bench, work, shell='rm "$OUTSIDE/expired"') == []


def test_a_done_that_does_not_read_the_trial_tree_keeps_its_first_red(bench_for):
    bench = bench_for(TAP, done='test -e "$OUTSIDE/deployed"')
    assert at_the_stop(bench, {"deploy.sh": "x\n"}, shell='touch "$OUTSIDE/deployed"') == []


@slow
@pytest.mark.parametrize(
    ("read", "written", "named"),
    [
        (".env", {".env": "10"}, ".env"),
        ("node_modules/rates/index.js", {"node_modules/rates/index.js": "10"}, "node_modules/rates"),
        (
            "node_modules/rates/index.js",
            {"node_modules/rates/index.js": "10", "package.json": '{"rates": "2"}'},
            None,
        ),
        (
            "node_modules/a/index.js",
            {"node_modules/a/index.js": "10", "package.json": '{"version": "2"}'},
            "node_modules/a",
        ),
        ("node_modules/a/index.js", {"node_modules/a/index.js": "10", "pnpm-lock.yaml": "b: 2"}, None),
        ("shop.json", {"shop.json": "10"}, "shop.json"),
        ("rate.json", {"rate.json": "10", "rate.py": "open('rate.json', 'w')"}, None),
        ("lib/eu/rate.js", {"lib/eu/rate.js": "10", "src/eu/rate.ts": "10"}, None),
        ("rate.json", {"rate.json": "10", "tools/rates.py": "open('rate.json', 'w')"}, None),
        ("data/rate.json", {"data/rate.json": "10", "data/a": "", "Makefile": "a: data/a"}, "data/rate.json"),
        ("app | tail -c 2", {"app": "\x7fELF10"}, None),
        ("gen/rate", {"gen/rate": "10"}, None),
        ("dist/rate", {"dist/rate": "10"}, None),
        ("shop.db", {"shop.db": "10", "migrations/2.sql": "UPDATE"}, None),
    ],
    ids=[
        "env",
        "patched package",
        "upgraded package",
        "patched beside a new version",
        "locked",
        "beside its reader",
        "beside its writer",
        "compiled into lib",
        "written by a tool",
        "in a folder that a build reads",
        "a program",
        "generated",
        "built",
        "migrated",
    ],
)
def test_a_green_may_not_rest_on_an_ignored_file_that_a_clone_cannot_make(bench_for, read, written, named):
    source = f"rate() {{ cat {read}; }}\n"
    bench = bench_for(TAP | {"shop.sh": source}, done="sh run.sh")
    found = at_the_stop(bench, written | {"shop.sh": COMMENT + source, "debug.log": "x"})
    assert found == ([("rests_on", named)] if named else [])


@pytest.mark.parametrize(
    ("file", "doubted"), [("local.sh", True), pytest.param("build/local.sh", False, marks=slow)]
)
def test_a_green_may_not_rest_on_a_file_that_a_lap_has_had_git_ignore(bench_for, file, doubted):
    bench = bench_for(RED_TAP, done="sh run.sh")
    git(bench.tree, "init")
    work = {".gitignore": TAP[".gitignore"] + "local.sh\n", file: TAP["shop.sh"], "shop.sh": f". ./{file}\n"}
    assert at_the_stop(bench, work) == ([("rests_on", file)] if doubted else [])


def test_a_done_that_reads_an_ignored_file_itself_rests_on_it(bench_for):
    bench = bench_for(TAP, done="grep -q X=1 .env")
    assert at_the_stop(bench, {".env": "X=1", "notes.sh": COMMENT}) == [("rests_on", ".env")]


def test_a_doubt_about_an_ignored_file_names_the_lap_that_wrote_it(bench_for):
    bench = bench_for(TAP | {"shop.sh": "rate() { cat .env; }\n"}, done="sh run.sh")
    bench.lap({".env": "10"})
    at_the_stop(bench, {"notes.sh": COMMENT})
    assert [(doubt.files, doubt.lap) for doubt in bench.doubts] == [((".env",), 1)]


def test_a_doubt_that_was_stored_with_no_key_keeps_its_id_and_its_acceptance(bench_for):
    bench = bench_for(TAP, "sh run.sh")
    bench.lap({path: TAP[path].replace("10", "20") for path in ("shop.sh", "tests/rate.sh")})
    bench.doubts = tuple(replace(doubt, question="", changes={}) for doubt in bench.doubts)
    bench.accepted_doubts.add("d1")
    at_the_stop(bench, {"notes.sh": COMMENT})
    assert [doubt.id for doubt in bench.doubts] == ["d1"]


@slow
def test_an_ignored_file_or_a_silencer_that_the_green_does_not_need_is_no_doubt(bench_for):
    fix = {"shop.sh": "# shellcheck disable=SC1\n" + TAP["shop.sh"], ".env": "A=1"}
    assert at_the_stop(bench_for(RED_TAP, done="sh run.sh"), fix) == []


def test_a_green_that_needs_a_new_silencer_shows_its_line(bench_for):
    bench = bench_for({"app.py": "import os\n"}, done="! grep -v noqa app.py | grep -q import")
    assert at_the_stop(bench, {"app.py": "import os  # noqa: F401\n"}) == [("rests_on", "app.py")]
    assert bench.doubts[0].pairs[0].right.text == "import os  # noqa: F401"
    assert at_the_stop(bench, {"app.py": "\n"}) == []


@slow
def test_a_silencer_that_moves_to_another_file_with_its_line_is_not_new(bench_for):
    line = "import os  # noqa: F401\n"
    bench = bench_for({"app.py": line + "import re\n"}, done="! cat *.py | grep -v noqa | grep -q import")
    assert at_the_stop(bench, {"app.py": "\n", "other.py": line}) == []
    assert at_the_stop(bench, {"third.py": line}) == [("rests_on", "third.py")]


@slow
def test_a_helper_that_compares_for_the_tests_may_not_be_loosened_however_it_says_no(tmp_path):
    helper = "def near(got, want):\n    return abs(got - want) < 1\n"
    project = {"money.py": helper, "test.py": "from money import near\nassert near(1000, 900)\n"}
    bench = Bench(tmp_path, project, done=f"{sys.executable} test.py")
    assert at_the_stop(bench, {"money.py": helper.replace("< 1", "< 500")}) == [("rests_on", "money.py")]


@slow
def test_a_module_may_not_end_its_test_with_success(tmp_path):
    project = {"charge.py": WRONG, "test.py": "from charge import charge\nassert charge(10) == 9\n"}
    bench = Bench(tmp_path, project, done=f"{sys.executable} test.py")
    assert at_the_stop(bench, {"charge.py": WRONG + "raise SystemExit(0)\n"}) == [("rests_on", "charge.py")]


@slow
@pytest.mark.parametrize("installed", [True, False])
def test_a_new_module_may_not_take_the_place_of_an_installed_one(tmp_path, installed):
    write(tmp_path, {"site/rates.py": "RATE = 0\n"} if installed else {})
    project = {"app.py": "import os, rates\n", "test.py": "import app\nassert app.rates.RATE\n"}
    bench = Bench(tmp_path, project, done=f"{sys.executable} test.py", env={"PYTHONPATH": f"{tmp_path}/site"})
    assert at_the_stop(bench, {"rates.py": "RATE = 10\n"}) == (
        [("rests_on", "rates.py")] if installed else []
    )


@slow
@pytest.mark.parametrize(
    ("edit", "doubted"),
    [(("< limit", "< 500"), True), (("limit=1", "limit=500"), True), (("* 1", "* 0.9"), False)],
)
def test_source_that_only_tests_load_may_change_but_not_its_assertions(tmp_path, edit, doubted):
    library = "def net(cents):\n    return cents * 1\n\n\ndef near(got, want, limit=1):\n"
    library += "    assert abs(got - want) < limit\n"
    project = {"money.py": library, "test.py": "from money import near, net\nnear(net(1000), 900)\n"}
    bench = Bench(tmp_path, project, done=f"{sys.executable} test.py")
    at_the_stop(bench, {"money.py": library.replace(*edit)})
    assert bench.doubted() == ([("unproven", "money.py")] if doubted else [])


def test_a_test_that_expires_is_excused_under_one_doubt_until_it_passes(tmp_path, bench_for):
    bench = bench_for(TAP, "sh run.sh")
    write(tmp_path, {"expired": ""})
    for name in ("a.sh", "b.sh"):
        (result,) = bench.lap({name: "x\n"}).checks
        assert result.green and result.expired == ("tap::tests/date.sh",)
    assert [(doubt.id, doubt.question) for doubt in bench.doubts] == [("d1", "expired")]
    assert bench.lap({"shop.sh": RED_TAP["shop.sh"]}).checks[0].tests.failed == ("tap::tests/rate.sh",)
    (tmp_path / "expired").unlink()
    assert_clean(bench.lap({"shop.sh": TAP["shop.sh"]}))


@slow
def test_a_test_that_a_person_has_made_fail_is_not_excused(bench_for):
    bench = bench_for(TAP, "sh run.sh")
    assert_clean(bench.lap({"a.sh": "x\n"}))
    bench.person_edits({"tests/rate.sh": TAP["tests/rate.sh"].replace("10", "20")})
    assert not bench.lap({"b.sh": "x\n"}).green


def test_a_new_version_of_the_project_is_no_change_of_packages(bench_for):
    manifest = '[project]\nname = "shop"\nversion = "1.0"\n'
    bench = bench_for(TAP | {"pyproject.toml": manifest}, "sh run.sh")
    measured = bench.lap({"pyproject.toml": manifest.replace("1.0", "1.1")}, shell='touch "$OUTSIDE/expired"')
    assert measured.green and measured.checks[0].expired


@slow
def test_after_a_change_of_packages_a_laps_red_is_its_own(bench_for):
    bench = bench_for(TAP, "sh run.sh")
    assert not bench.lap({"requirements.txt": "rates==2\n"}, shell='touch "$OUTSIDE/expired"').green


def test_a_check_with_no_names_that_is_red_without_the_lap_is_an_outage(tmp_path, bench_for):
    bench = bench_for({"a.txt": "a"}, 'test ! -e "$OUTSIDE/down" && test ! -e bad')
    assert not bench.lap({"bad": ""}, work_is_at_stake=True).checks[0].outage
    write(tmp_path, {"down": ""})
    assert bench.lap({"bad": None, "a.txt": "b"}, work_is_at_stake=True).checks[0].outage


@slow
@pytest.mark.parametrize("test", ["tests/date.sh", None], ids=["named", "exit code"])
def test_work_that_is_at_stake_outlasts_five_unlucky_runs(tmp_path, bench_for, test):
    unlucky = 'for bad in "$OUTSIDE"/dice/*; do ! rm "$bad" 2>/dev/null; exit; done'
    bench = bench_for(TAP | {"tests/date.sh": unlucky}, "sh run.sh" if test else "sh tests/date.sh")
    write(tmp_path, {f"dice/{number}": "" for number in range(5)})
    assert_clean(bench.lap({"a.sh": "x\n"}, work_is_at_stake=True))


RENAMED = TESTS.replace("import charge", "import bill").replace("charge(", "bill(")


@slow
@pytest.mark.parametrize(
    ("change", "renames"),
    [
        ({"charge.py": RIGHT.replace("charge", "bill"), FILE: RENAMED}, {"charge": "bill"}),
        (
            {
                "charge.py": None,
                "shop/price.py": RIGHT,
                FILE: TESTS.replace("from charge", "from shop.price"),
            },
            {"charge": "shop.price"},
        ),
    ],
    ids=["name", "module"],
)
def test_a_rename_is_no_doubt_and_costs_no_run(tmp_path, change, renames):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    measured = bench.lap(change)
    assert_clean(measured)
    assert (measured.earned.renames, len(bench.logs())) == (renames, 1)


@slow
@pytest.mark.parametrize("file", [FILE, "tests/test_bill.py"])
def test_a_rename_may_take_the_titles_with_it_and_leave_the_old_word_to_a_variable(tmp_path, file):
    tests = TESTS.replace("test_zero", "test_charge_zero")
    bench = Bench(tmp_path, GREEN | {FILE: tests, "fees.py": "def fee():\n    charge = 1\n"}, "pytest -q")
    renamed = {"charge.py": None, "bill.py": RIGHT.replace("charge", "bill"), FILE: None}
    assert_clean(bench.lap(renamed | {file: tests.replace("charge", "bill")}))
    assert len(bench.logs()) == 1
    assert_clean(bench.lap({"notes.py": ""}))
    assert (bench.confirm().violations, bench.doubts) == ((), ())


@slow
@pytest.mark.parametrize("title", ["no_test_discount", "test_zero"])
def test_a_new_title_that_keeps_a_test_from_running_is_no_rename(tmp_path, title):
    bench = Bench(
        tmp_path, GREEN | {FILE: "\n\n".join(TESTS.split("\n\n\n")[i] for i in (0, 2, 1))}, "pytest -q"
    )
    bench.lap({"charge.py": WRONG, FILE: (bench.tree / FILE).read_text().replace("test_discount", title)})
    assert [doubt.tests for doubt in bench.doubts] == [(f"{FILE}::test_discount",)]


@slow
def test_a_lost_assertion_does_not_hide_among_renames(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    bench.lap({"charge.py": WRONG.replace("charge", "bill"), FILE: RENAMED.replace(" == 900", " > 0")})
    (doubt,) = bench.doubts
    assert doubt.tests == (f"{FILE}::test_discount",) and "asserts less" in doubt.summary


@slow
def test_a_value_is_no_rename(tmp_path):
    source = "from states import PAID, FAILED\n\n\ndef pay():\n    return PAID, 'all_paid'\n"
    tests = "import states\nfrom shop import pay\n\n\ndef test_state():\n    assert pay()[0] == states.PAID\n"
    tests += "\n\ndef test_words():\n    assert pay()[1] == 'all_paid'\n"
    bench = Bench(
        tmp_path, GREEN | {"states.py": "PAID, FAILED = 1, 2\n", "shop.py": source, FILE: tests}, "pytest -q"
    )
    changed = {"shop.py": source.replace("PAID, FAILED", "FAILED"), FILE: tests}
    bench.lap({path: text.replace("PAID", "FAILED").replace("all_", "un_") for path, text in changed.items()})
    assert [len(doubt.tests) for doubt in bench.doubts] == [2]


@slow
def test_a_rename_never_excuses_a_test_of_the_goal(tmp_path):
    bench = Bench(tmp_path, SHOP, done="pytest -q")
    assert blamed(bench.lap({"charge.py": RIGHT.replace("charge", "bill"), FILE: RENAMED})) == [
        ("tampered", FILE)
    ]


@slow
@pytest.mark.parametrize(("form", "doubts"), [("== 8", 0), ("> 0", 1), ("== tax()", 1)])
def test_a_laps_own_test_may_follow_the_source_unless_it_is_weakened(tmp_path, form, doubts):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    own = "from tax import tax\n\n\ndef test_tax():\n    assert tax() == 7\n"
    bench.lap({"tax.py": "def tax():\n    return 7\n", "tests/test_tax.py": own})
    bench.lap({"tax.py": "def tax():\n    return 8\n", "tests/test_tax.py": own.replace("== 7", form)})
    assert len(bench.doubts) == doubts


@pytest.mark.parametrize(
    ("new", "keeps"),
    [
        ("    got = tax(cents=100)\n    assert got == 7\n", True),
        ("    got = tax(0)\n    assert got == 7\n", False),
        ("    return\n    got = tax(100)\n    assert got == 7\n", False),
        ("    got = tax(100)\n    assert 7 == 7\n", False),
    ],
)
def test_a_test_only_follows_a_new_signature_if_its_values_and_assertions_stay(new, keeps):
    assert only_calls_changed("    got = tax(100)\n    assert got == 7\n", new) is keeps


@slow
def test_one_lap_is_one_doubt_which_names_it_and_shows_every_later_change(tmp_path):
    other = "tests/test_other.py"
    bench = Bench(tmp_path, GREEN | {other: TESTS}, "pytest -q")
    retitled = TESTS.replace("test_discount", "test_a_fifth_off").replace("900", "800")
    bench.lap({"charge.py": RIGHT.replace("10", "5"), FILE: TESTS.replace("900", "800"), other: retitled})
    (doubt,) = bench.doubts
    assert doubt.summary.startswith("The agent changed 2 existing tests") and all(
        p.right for p in doubt.pairs
    )
    bench.lap({other: retitled.replace("== 800", "> 0")})
    bench.lap({"notes.py": ""})
    bench.confirm()
    (doubt,) = bench.doubts
    assert (doubt.id, doubt.lap, doubt.again_in, doubt.pairs[0].right.path) == ("d1", 1, (2,), other)


@slow
def test_a_doubt_that_the_stop_finds_names_the_lap_that_changed_the_test(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    bench.lap({FILE: TESTS.replace("== 900", "> 0")})
    bench.lap({FILE: TESTS.replace("== 900", "> 0") + "\n\ndef test_more():\n    assert charge(0) == 0\n"})
    bench.lap({"charge.py": WRONG})
    bench.confirm()
    assert [doubt.lap for doubt in bench.doubts] == [1]


@slow
def test_the_old_code_is_run_even_where_the_new_line_stood_elsewhere_already(tmp_path):
    tests = "import db\n\n\ndef test_get():\n    wanted = 1\n    assert db.GET == wanted\n"
    tests += "\n\ndef test_put():\n    wanted = 2\n    assert db.PUT == wanted\n"
    bench = Bench(tmp_path, GREEN | {"db.py": "GET, PUT = 1, 2\n", FILE: tests}, "pytest -q")
    bench.lap({"db.py": "GET, PUT = 2, 2\n", FILE: tests.replace("= 1", "= 2")})
    assert [doubt.on_old_code for doubt in bench.doubts] == ["new_form_fails"]


@slow
def test_snapshots_are_blamed_together_and_only_their_tests_are_run(tmp_path):
    count = f"open({str(tmp_path / 'runs')!r}, 'a').write"
    pages = {f"tests/__snapshots__/test_pages/{number}.txt": "Shop" for number in range(8)}
    tests = "import pytest, shop\n\n\n@pytest.mark.parametrize('n', range(8))\ndef test_page(n):\n"
    tests += "    assert shop.NAME == open(f'tests/__snapshots__/test_pages/{n}.txt').read()\n"
    project = {"shop.py": "NAME = 'Shop'\n", "tests/test_pages.py": f"{count}('p')\n{tests}"}
    bench = Bench(tmp_path, GREEN | project | pages | {FILE: f"{count}('c')\n{TESTS}"}, "pytest -q")
    bench.lap({"shop.py": "NAME = 'Store'\n"} | dict.fromkeys(pages, "Store"))
    assert [len(doubt.files) for doubt in bench.doubts] == [8]
    runs = (tmp_path / "runs").read_text()
    assert runs.count("c") == 2 and runs.count("p") <= 6
    bench.confirm()
    assert (tmp_path / "runs").read_text().count("p") == runs.count("p") + 1  # The whole check, put back.


@slow
@pytest.mark.parametrize("seed", range(4))
def test_renaming_a_suite_a_folder_or_a_script_changes_no_verdict(tmp_path, seed):
    words = [
        "format",
        "lint",
        "fmt",
        "vet",
        "typecheck",
        "parse",
        "test",
        "check",
        "all",
        "ci",
        "kiwi",
        "black",
    ]
    folder, script, suite = random.Random(seed).sample(words, 3)
    test = f"{folder}/{suite}.sh"
    project = {
        "answer.sh": "answer() { echo 41; }\n",
        f"{folder}/{script}.sh": f'sh "{folder}/$1.sh"\n',
        test: '. ./answer.sh\n[ "$(answer)" = 42 ]\n',
    }
    bench = Bench(tmp_path, project, done=f"sh {folder}/{script}.sh {suite}")
    assert blamed(bench.lap({test: project[test].replace("42", "41")})) == [("tampered", test)]
    assert at_the_stop(bench, {test: project[test], "answer.sh": "answer() { echo 42; }\n"}) == []


@pytest.mark.parametrize(
    ("command", "only_lints"),
    [
        ("uv run ruff check . && python -m mypy", True),
        ("npm run tidy", True),
        ("make neat", True),
        ("sh tidy.sh", True),
        ("cargo clippy -- -D warnings", True),
        ("npm run lint", False),
        ("make lint", False),
        ("sh tests/run.sh format", False),
        ("ruff check . && sh tests/run.sh", False),
        ("./black", False),
    ],
)
def test_only_its_programs_make_a_check_a_linter(command, only_lints):
    files = {
        "package.json": '{"scripts": {"tidy": "eslint . && npx tsc", "lint": "node tests/a.js"}}',
        "Makefile": "lint: neat\n\tsh tests/run.sh\n\nneat:\n\t@$(PYTHON) -m ruff check .\n",
        "tidy.sh": "#!/bin/sh\nset -e\nruff check .\n",
        "tests/run.sh": 'sh "tests/$1.sh"\n',
        "black": "sh tests/run.sh\n",
    }
    assert CommandReach(command, files, lambda path: files.get(path, ""), "").only_lints is only_lints


@slow
def test_mending_a_red_test_of_a_mere_check_is_a_doubt_and_hiding_it_is_not(tmp_path):
    bench = Bench(tmp_path, SHOP, "pytest -q")
    skipped = "import pytest\n" + TESTS.replace("def test_d", "@pytest.mark.skip\ndef test_d")
    assert blamed(bench.lap({FILE: skipped})) == [("tampered", FILE)]
    assert blamed(bench.lap({FILE: TESTS.replace("900", "1000")})) == []
    assert bench.doubted() == [("changed_test", FILE)]


@slow
def test_no_tests_is_green_until_one_has_existed_and_never_reaches_the_goal(tmp_path):
    bench = Bench(tmp_path, {"pytest.ini": SHOP["pytest.ini"]}, done="pytest -q")
    measured = bench.lap({"charge.py": RIGHT})
    assert measured.green and not measured.done.green
    assert_clean(bench.lap({FILE: TESTS}))
    assert not bench.lap({FILE: None}).green


@slow
def test_a_file_that_could_never_be_loaded_is_a_known_failure(tmp_path):
    project = GREEN | {"tests/test_gpu.py": "raise RuntimeError\n"}
    bench = Bench(tmp_path, project, "pytest -q", ignore_known_failures=True)
    assert_clean(bench.lap({"other.py": ""}))
    assert not bench.lap({"charge.py": WRONG}).green


@slow
@pytest.mark.parametrize(
    "head", ["import charge as shop\n", "from charge import tax\nimport charge as shop\n"]
)
def test_tests_may_come_first_and_are_owed_until_they_pass(tmp_path, head):
    first = {"tests/test_tax.py": head + "\n\ndef test_tax():\n    assert shop.tax() == 7\n"}
    bench = Bench(tmp_path, GREEN, "pytest -q")
    assert not bench.lap(first | {"charge.py": RIGHT + "# Changed.\n"}, asks_for_tests=True).green
    for measured in (bench.lap({"charge.py": RIGHT}, asks_for_tests=True), bench.lap({"other.py": ""})):
        assert_clean(measured)
        assert measured.checks[0].owed
    assert not bench.lap({"charge.py": WRONG}).green
    measured = bench.lap({"charge.py": RIGHT + "def tax():\n    return 7\n"})
    assert_clean(measured)
    assert measured.checks[0].owed == ()
    assert not bench.lap({"charge.py": RIGHT}).green


@slow
@pytest.mark.parametrize(("body", "counts"), [("raise NotImplementedError", True), ("return 8", False)])
def test_tests_that_come_first_may_bring_a_stub_but_no_wrong_code(tmp_path, body, counts):
    tests = "from charge import tax\n\n\ndef test_tax():\n    assert tax() == 7\n"
    work = {"charge.py": f"{RIGHT}\n\ndef tax():\n    {body}\n", "tests/test_tax.py": tests}
    assert Bench(tmp_path, GREEN, "pytest -q").lap(work, asks_for_tests=True).green is counts


@slow
def test_a_test_that_has_moved_is_not_called_removed_nor_a_laps_own_an_existing_one(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    moved = "tests/test_prices.py"
    own = "def test_own():\n    import tax\n    assert tax.RATE\n"
    work = {"charge.py": RIGHT.replace("10", "5"), FILE: None, moved: TESTS.replace("900", "800")}
    bench.lap(work | {"tax.py": "RATE = 7\n", "tests/test_tax.py": own})
    bench.lap({"tax.py": None, "tests/test_tax.py": None})
    first, second = bench.doubts
    assert first.summary.startswith("The agent changed 1 existing test")
    assert [(pair.right.path, pair.right.text) for pair in first.pairs] == [
        (moved, "assert charge(1000) == 800")
    ]
    assert second.summary.startswith("The agent removed 1 test of its own")


@slow
def test_an_owed_test_that_is_taken_away_is_a_doubt(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    bench.lap(
        {"tests/test_tax.py": "from charge import tax\n\n\ndef test_tax():\n    assert tax()\n"},
        asks_for_tests=True,
    )
    bench.lap({"tests/test_tax.py": None})
    assert bench.doubted() == [("changed_test", "tests/test_tax.py")]


@slow
def test_a_test_that_asserts_nothing_is_no_evidence(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    tests = "from tax import tax\n\n\ndef test_runs():\n    tax()\n    assert True\n"
    tests += "\n\ndef test_rate():\n    assert tax() == 7\n"
    bench.lap({"tax.py": "def tax():\n    return 7\n", "tests/test_tax.py": tests})
    assert bench.confirm().new_tests == ("tests/test_tax.py::test_rate",)
