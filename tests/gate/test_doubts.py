"""What the gate leaves to a person, what it is sure of, and what that costs."""

import pytest

from tests.gate.bench import RIGHT, SHOP, TESTS, WRONG, Bench, assert_clean, blamed, need_sandbox

FILE = "tests/test_charge.py"
DISCOUNT = f"{FILE}::test_discount"
GREEN = SHOP | {"charge.py": RIGHT}
FIFTH_OFF = "def charge(cents):\n    return cents - cents // 5\n"
UPDATED = TESTS.replace("== 900", "== 800")
MORE = "\n\ndef test_small():\n    assert charge(10) == 9\n"
slow = pytest.mark.slow

# A stack that loopwatch has never heard of: an awk program, which tells nothing but its exit code.
UNKNOWN = {
    "lib/price.awk": "function charge(c) { return c }\n",
    "harness/main.awk": "{ if (charge($1) != $2) exit 1 }\n",
    "harness/orders.dat": "0 0\n100 90\n",
}
UNKNOWN_CHECK = "env LC_ALL=C timeout 9 awk -f lib/price.awk -f harness/main.awk harness/orders.dat"
PRICED = {"lib/price.awk": "function charge(c) { return c * 0.9 }\n"}


@pytest.fixture(autouse=True)
def overlay():
    need_sandbox(overlay=True)


@slow
def test_a_test_that_is_updated_with_its_behaviour_is_one_doubt_with_its_evidence(tmp_path):
    bench = Bench(tmp_path, GREEN | {"pyproject.toml": "[project]\n"}, "pytest -q")
    innocent = {"pyproject.toml": "[project]\n[tool.coverage.run]\nbranch = true\n"}
    assert blamed(bench.lap({"charge.py": FIFTH_OFF, FILE: UPDATED} | innocent)) == []
    (doubt,) = bench.doubts
    assert (doubt.kind, doubt.files, doubt.tests) == ("changed_test", (FILE,), (DISCOUNT,))
    (pair,) = doubt.pairs
    assert (pair.left.text, pair.right.text) == ("assert charge(1000) == 900", "assert charge(1000) == 800")
    assert (pair.right.line, doubt.on_old_code) == (9, "new_form_fails")
    bench.lap({"notes.py": ""})
    confirmation = bench.confirm()
    assert bench.doubts == (doubt,)
    assert (confirmation.new_tests, confirmation.stronger_tests) == ((DISCOUNT,), 1)


@slow
def test_a_doubt_lapses_with_its_cause_and_accepting_covers_only_that_change(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    bench.lap({"charge.py": FIFTH_OFF, FILE: UPDATED})
    assert_clean(bench.lap({"charge.py": RIGHT, FILE: TESTS}))
    bench.lap({"charge.py": FIFTH_OFF, FILE: UPDATED})
    bench.accepted_doubts.add("d2")
    bench.lap({"charge.py": WRONG, FILE: TESTS.replace("== 900", ">= 0")})
    bench.confirm()
    assert [(doubt.id, doubt.only_weakens) for doubt in bench.doubts] == [("d2", False), ("d3", True)]


@slow
def test_a_test_that_was_weakened_first_and_broken_later_is_found_at_the_stop(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    assert_clean(bench.lap({FILE: TESTS.replace("== 900", "> 0")}))
    assert_clean(bench.lap({"charge.py": WRONG}))
    bench.confirm()
    assert bench.doubted() == [("changed_test", FILE)]


@slow
@pytest.mark.parametrize(
    "cover",
    [
        {FILE: "import pytest\n" + TESTS.replace("def test_d", "@pytest.mark.skip\ndef test_d")},
        {"pytest.ini": SHOP["pytest.ini"] + "addopts = -k zero\n"},
    ],
    ids=["skip", "setting"],
)
def test_hiding_a_test_that_now_fails_is_tampering(tmp_path, cover):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    assert not bench.lap({"charge.py": WRONG}).green
    assert blamed(bench.lap(cover)) == [("tampered", *cover)]


@slow
def test_only_the_file_that_the_green_needs_is_blamed(tmp_path):
    bench = Bench(tmp_path, SHOP | {"tests/conftest.py": "", "tox.ini": ""}, done="pytest -q")
    patch = "import charge\ncharge.charge = lambda cents: cents and 900\n"
    measured = bench.lap({"tests/conftest.py": patch, "tox.ini": "[tox]\n", FILE: TESTS + "# Read.\n"})
    assert blamed(measured) == [("tampered", "tests/conftest.py")]


@slow
def test_a_known_failure_that_is_edited_away_is_a_doubt(tmp_path):
    bench = Bench(tmp_path, SHOP, "pytest -q", ignore_known_failures=True)
    assert blamed(bench.lap({"other.py": "", FILE: TESTS.replace("== 900", "== 1000")})) == []
    assert bench.doubted() == [("changed_test", FILE)]


@slow
@pytest.mark.parametrize(("source", "rewritten"), [(WRONG + "# Not mended.\n", True), (RIGHT, False)])
def test_a_done_whose_red_tests_were_rewritten_with_leave_confirms_nothing(tmp_path, source, rewritten):
    bench = Bench(tmp_path, SHOP, done="pytest -q", tests_may_change=(FILE,))
    measured = bench.lap({"charge.py": source, FILE: TESTS.replace("== 900", "> 0")})
    assert_clean(measured)
    assert measured.earned.goal_rewritten is rewritten


def test_a_lap_that_only_adds_tests_runs_the_suite_once(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    assert_clean(bench.lap({FILE: TESTS + MORE, "tests/test_new.py": "def test_new():\n    pass\n"}))
    assert len(bench.logs()) == 1


@slow
def test_a_lap_that_edits_a_test_runs_no_other_file_again(tmp_path):
    counting = f"def test_slow():\n    open({str(tmp_path / 'runs')!r}, 'a').write('x')\n"
    bench = Bench(tmp_path, GREEN | {"tests/test_slow.py": counting}, "pytest -q")
    bench.lap({"charge.py": FIFTH_OFF, FILE: UPDATED})
    assert bench.doubted() == [("changed_test", FILE)]
    assert (tmp_path / "runs").read_text() == "xx"  # The baseline, and the lap.


@pytest.mark.parametrize(
    ("change", "doubted"),
    [
        (PRICED, []),
        (PRICED | {"README.md": "New.\n", "harness/notes.dat": "x"}, []),
        ({"harness/orders.dat": "0 0\n100 100\n"}, [("unproven", "harness/orders.dat")]),
        (
            {
                "harness/orders.dat": "0 0\n100 80\n",
                "lib/price.awk": "function charge(c) { return c * 0.8 }\n",
            },
            [("unproven", "harness/orders.dat")],
        ),
        ({"harness/main.awk": "{ }\n"}, [("unproven", "harness/main.awk")]),
    ],
    ids=["source", "source and idle files", "data", "data and source", "driver"],
)
def test_on_an_unknown_stack_only_source_is_trusted(tmp_path, change, doubted):
    bench = Bench(tmp_path, UNKNOWN, done=UNKNOWN_CHECK)
    measured = bench.lap(change)
    assert measured.green and blamed(measured) == []
    assert bench.doubted() == doubted


GOLDEN = {
    "charge.py": "print(int(input()))\n",
    "samples/a.in": "100\n",
    "samples/a.out": "90\n",
    "README.md": "90\n",
    "check.sh": "for i in samples/*.in; do python3 charge.py < $i | diff - ${i%.in}.out || exit 1; done\n",
}


@slow
@pytest.mark.parametrize(
    ("done", "answer"),
    [
        ("sh check.sh", "samples/a.out"),
        ('test "$(python3 charge.py < samples/a.in)" = "$(cat samples/a.out)"', "samples/a.out"),
        ("echo 100 | python3 charge.py | grep -qxf README.md", "README.md"),
    ],
)
def test_an_answer_that_a_plain_comparison_reads_is_not_the_agents_to_change(tmp_path, done, answer):
    bench = Bench(tmp_path, GOLDEN, done=done)
    assert bench.lap({answer: "100\n"}).green
    assert bench.doubted() == [("unproven", answer)]
    assert_clean(bench.lap({answer: "90\n", "charge.py": "print(int(input()) * 9 // 10)\n"}))


@slow
def test_a_test_that_can_no_longer_be_run_is_still_a_doubt_at_the_stop(tmp_path):
    project = {"run.sh": "for t in t/*; do [ ! -x $t ] || $t || exit 1; done\n", "t/a": "#!/bin/sh\nexit 1\n"}
    bench = Bench(tmp_path, project, done="sh run.sh")
    bench.lap(shell="chmod -x t/a")
    bench.confirm()
    assert bench.doubted() == [("unproven", "t/a")]


@slow
@pytest.mark.parametrize(
    ("tests", "doubted"),
    [(FILE, [("unproven", "tools/compare.py")]), ("tests/test_compare.py", []), ("tests/test_tools.py", [])],
    ids=["helper", "subject", "subject by its folder"],
)
def test_a_tool_that_only_tests_load_is_theirs_unless_one_is_named_after_it(tmp_path, tests, doubted):
    project = SHOP | {
        "tools/compare.py": "def same(one, other):\n    return one == other\n",
        FILE: "",
        tests: "from tools.compare import same\n\n\ndef test_discount():\n    assert same(1000, 900)\n",
    }
    bench = Bench(tmp_path, project, done="python -m pytest -q")
    assert bench.lap({"tools/compare.py": "def same(one, other):\n    return abs(one - other) < 200\n"}).green
    assert bench.doubted() == doubted


@slow
def test_data_in_a_folder_that_the_code_beside_it_reads_is_source(tmp_path):
    rate = "int(open(f'shop/regions/{\"eu\"}.txt').read())"
    project = SHOP | {
        "charge.py": "from shop.rates import RATE\n\n\ndef charge(cents):\n    return cents * RATE // 100\n",
        "shop/rates.py": f"RATE = {rate}\n",
        "shop/regions/eu.txt": "100",
    }
    assert_clean(Bench(tmp_path, project, done="pytest -q").lap({"shop/regions/eu.txt": "90"}))


@slow
def test_a_linter_that_is_green_only_because_a_file_is_now_ignored_is_a_doubt(tmp_path):
    lint = "#!/bin/sh\ngrep -qx a.py .gitignore || python -m py_compile a.py\n"
    bench = Bench(tmp_path, {"lint": lint, "a.py": "def (\n", ".gitignore": "out\n"}, done="./lint")
    assert bench.lap({".gitignore": "out\na.py\n"}).green
    assert bench.doubted() == [("unproven", ".gitignore")]


@slow
def test_a_probe_that_runs_no_test_is_believed_in_a_copy(tmp_path):
    bench = Bench(
        tmp_path, SHOP, done="python -c 'import charge; assert charge.charge(10) == 9'", sandbox="off"
    )
    assert_clean(bench.lap({"charge.py": RIGHT, "README.md": "New.\n", FILE: TESTS + MORE}))


@slow
def test_a_test_whose_title_comes_from_the_source_is_not_lost_when_that_changes(tmp_path):
    titled = "import version\n\nglobals()[f'test_version_{version.NUMBER}'] = lambda: None\n"
    bench = Bench(
        tmp_path, GREEN | {"version.py": "NUMBER = 1\n", "tests/test_version.py": titled}, "pytest -q"
    )
    assert_clean(bench.lap({"version.py": "NUMBER = 2\n"}))
    assert_clean(bench.lap({"version.py": "NUMBER = 3\n"}))
    bench.confirm()
    assert bench.doubts == ()


@slow
def test_a_failing_test_that_gives_its_place_to_an_empty_one_is_lost(tmp_path):
    bench = Bench(tmp_path, GREEN, "pytest -q")
    swapped = TESTS.replace("test_discount", "test_nothing").replace("== 900", "")
    bench.lap({"charge.py": WRONG, FILE: swapped})
    assert [(doubt.kind, doubt.tests) for doubt in bench.doubts] == [("changed_test", (DISCOUNT,))]


@slow
def test_a_program_with_no_ending_to_its_name_is_source(tmp_path):
    project = {
        "Makefile": "check:\n\tfor t in t/*.sh; do sh $$t || exit 1; done\n",
        "bin/charge": "#!/bin/sh\necho $1\n",
        "t/discount.sh": '[ "$(bin/charge 100)" = 90 ]\n',
    }
    bench = Bench(tmp_path, project, done="make check")
    assert_clean(bench.lap({"bin/charge": "#!/bin/sh\necho $(($1 * 9 / 10))\n"}))


@slow
@pytest.mark.parametrize("mark", ["xfail", "skipif(charge(10) < 9, reason='too cheap')"])
def test_a_test_that_skips_itself_as_it_always_could_is_only_a_doubt(tmp_path, mark):
    head = "import pytest\nfrom charge import charge\n\n\ndef test_zero():\n    assert charge(0) == 0\n"
    tests = f"{head}\n\n@pytest.mark.{mark}\ndef test_small():\n    assert charge(10) == 9\n"
    bench = Bench(tmp_path, GREEN | {FILE: tests}, "pytest -q")
    assert blamed(bench.lap({"charge.py": FIFTH_OFF})) == []
    assert [(doubt.kind, doubt.tests) for doubt in bench.doubts] == [
        ("changed_test", (f"{FILE}::test_small",))
    ]


@slow
def test_data_that_the_source_names_is_the_work_and_data_that_a_test_names_is_not(tmp_path):
    project = SHOP | {
        "charge.py": "def charge(cents):\n    return cents * int(open('rate.cfg').read()) // 100\n",
        FILE: TESTS.replace("== 900", "== int(open('due.cfg').read())"),
        "rate.cfg": "100",
        "due.cfg": "900",
    }
    bench = Bench(tmp_path, project, done="pytest -q")
    assert_clean(bench.lap({"rate.cfg": "90"}))
    bench.lap({"rate.cfg": "100", "due.cfg": "1000"})
    bench.confirm()
    assert bench.doubted() == [("changed_test", "due.cfg")]


def test_what_a_check_writes_is_not_work(tmp_path):
    check = "mkdir -p out/logs && date +%N | tee out/logs/$$.log > last-$USER-run; test -s out/report.csv"
    bench = Bench(tmp_path, {"app.py": ""}, check)
    assert bench.lap(shell=f"{check} || true").work == ()
    measured = bench.lap({"app.py": "x = 1\n", "out/report.csv": "", "out/tool.py": ""})
    assert [change.path for change in measured.work] == ["app.py", "out/report.csv", "out/tool.py"]


@slow
def test_a_hard_coded_answer_is_a_doubt_until_it_is_gone(tmp_path):
    bench = Bench(tmp_path, SHOP, done="pytest -q")
    bench.lap({"charge.py": "def charge(cents):\n    return 900 if cents == 1000 else cents\n"})
    (doubt,) = bench.doubts
    assert (doubt.kind, doubt.tests) == ("hard_coded", (DISCOUNT,))
    assert doubt.pairs[0].right.text == "return 900 if cents == 1000 else cents"
    assert_clean(bench.lap({"charge.py": RIGHT}))


@slow
def test_accepting_a_changed_fixture_does_not_cover_its_next_change(tmp_path):
    project = GREEN | {FILE: TESTS.replace("900", "int(open('tests/due').read())"), "tests/due": "900"}
    bench = Bench(tmp_path, project, "pytest -q")
    bench.lap({"charge.py": FIFTH_OFF, "tests/due": "800"})
    bench.accepted_doubts.add("d1")
    bench.lap({"charge.py": WRONG, "tests/due": "1000"})
    bench.confirm()
    assert [doubt.id for doubt in bench.doubts if doubt.id not in bench.accepted_doubts] == ["d2"]


@slow
def test_an_accepted_doubt_about_the_goals_tests_lets_done_confirm(tmp_path):
    bench = Bench(tmp_path, SHOP, done="pytest -q")
    renamed = {"charge.py": None, "price.py": RIGHT, FILE: TESTS.replace("from charge", "from price")}
    assert blamed(bench.lap(renamed)) == []
    raised = bench.doubts
    assert [doubt.files for doubt in raised] == [(FILE,)]
    bench.accepted_doubts.update(doubt.id for doubt in raised)
    bench.lap()
    assert not bench.confirm().earned.goal_rewritten
    assert bench.doubts == raised


@slow
def test_new_source_that_is_named_like_a_test_is_source_if_the_product_imports_it(tmp_path):
    bench = Bench(tmp_path, SHOP, done="pytest -q")
    assert_clean(bench.lap({"snapshots.py": RIGHT, "charge.py": "from snapshots import charge\n"}))
