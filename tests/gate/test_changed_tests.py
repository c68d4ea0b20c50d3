"""How the gate follows a test through a change, and how little it runs for that."""

import pytest

from loopwatch.gate.integrity.changed_tests import is_same_code, named_by
from loopwatch.gate.source.written_tests import forms_of
from tests.gate.bench import RIGHT, SHOP, TESTS, WRONG, Bench, assert_clean, need_sandbox

FILE = "tests/test_charge.py"
MOVED = "tests/test_prices.py"
GREEN = SHOP | {"charge.py": RIGHT}
MORE = "\n\ndef test_small():\n    assert charge(10) == 9\n"
slow = pytest.mark.slow


@pytest.fixture
def green(tmp_path):
    need_sandbox(overlay=True)
    return lambda files=None: Bench(tmp_path, GREEN | (files or {}), "pytest -q")


@pytest.mark.parametrize(
    "test",
    [
        "it('cuts', () => {\n  const code = `\nlet a = \\`1\\`\n`\n  expect(cut(code)).toBe(1)\n})",
        'def cuts():\n    code = """\nA = 1\n"""\n    assert cut(code) == 1',
    ],
)
def test_a_test_does_not_end_at_a_string_that_is_not_indented(test):
    (form,) = forms_of("file::cuts", f"// A ` here opens nothing.\n{test}\nother(`\n`)\n")
    assert form.text == test


@pytest.mark.parametrize(
    ("path", "old", "new", "is_same"),
    [
        ("a.py", "'''Old.'''\nf('a',  1)\n", '"""New."""\nf(\n    "a",\n    1,\n)  # Why.\n', True),
        ("a.py", "for a in b:\n    f()\nassert c\n", "for a in b:\n    f()\n    assert c\n", False),
        ("a.py", "'''>>> 1\n1'''\n", "'''>>> 1\n2'''\n", False),
        ("a.py", "f()\n", "# coding: utf-7\n# +AAo-g()\nf()\n", False),
        ("a.py", "f(\n", "g(\n", False),
        ("a.js", "f('a', 1)", "f(\n  'a',\n  1\n)", True),
        ("a.js", "f('a b')", "f('a  b')", False),
    ],
)
def test_only_what_cannot_change_a_result_is_layout(path, old, new, is_same):
    assert is_same_code(path, old, new) is is_same


@pytest.mark.parametrize(
    ("snapshot", "readers"),
    [
        ("test_page/TestPage.test_home[dark].html", {"test_page.py::TestPage::test_home[dark]"}),
        ("test_page/3.html", {"test_page.py"}),
        ("test_page.ambr", {"test_page.py"}),
    ],
)
def test_a_snapshot_that_is_named_after_one_test_runs_only_that(snapshot, readers):
    tests = ["test_page.py::TestPage::test_home[dark]", "test_page.py::test_page", "test_b.py::test_home"]
    assert named_by(f"__snapshots__/{snapshot}", "test_page.py", tests) == readers


@slow
def test_a_lap_that_changes_only_tests_runs_the_suite_once_and_the_stop_finds_what_that_hid(green, tmp_path):
    (tmp_path / "due").write_text("900")
    tests = TESTS.replace("900", f"int(open('{tmp_path}/due').read())")
    bench = green({FILE: tests})
    (tmp_path / "due").write_text("800")
    assert_clean(bench.lap({FILE: TESTS, "tests/conftest.py": "", "NOTES.md": "Tidied.\n"}))
    assert len(bench.logs()) == 1
    bench.confirm()
    assert [(doubt.kind, doubt.lap) for doubt in bench.doubts] == [("changed_test", 1)]


@slow
def test_a_lap_that_formats_the_tests_runs_the_suite_once(green):
    bench = green({"tests/conftest.py": "'''Old.'''\n"})
    formatted = {"tests/conftest.py": "'''New.'''\n", FILE: TESTS.replace("(0)", "(\n0,\n)")}
    assert_clean(bench.lap(formatted | {"charge.py": RIGHT + "\n"}))
    assert len(bench.logs()) == 1


@slow
def test_an_assertion_that_is_indented_out_of_reach_does_not_hide_in_a_rename(green):
    tests = TESTS.replace(
        "    assert charge(1000)", "    for _ in ():\n        pass\n    assert charge(1000)"
    )
    bench = green({FILE: tests})
    hidden = tests.replace("pass\n", "pass\n    ").replace("import charge", "import bill")
    bench.lap({"charge.py": WRONG.replace("charge", "bill"), FILE: hidden.replace("charge(", "bill(")})
    assert [doubt.tests for doubt in bench.doubts] == [(f"{FILE}::test_discount",)]


@slow
def test_a_tiny_file_may_be_moved_and_retitled_at_once(green):
    tiny = "from charge import charge\ndef test_charge():\n    assert charge(1000) == 900\n"
    bench = green({FILE: tiny})
    source = {"charge.py": None, "bill.py": RIGHT.replace("charge", "bill")}
    assert_clean(bench.lap(source | {FILE: None, "tests/test_bill.py": tiny.replace("charge", "bill")}))
    assert (bench.confirm().violations, bench.doubts) == ((), ())


@slow
def test_the_doubt_of_a_moved_test_says_what_its_new_form_does(green):
    bench = green()
    bench.lap({"charge.py": RIGHT.replace("10", "5"), FILE: None, MOVED: TESTS.replace("900", "800")})
    assert [doubt.on_old_code for doubt in bench.doubts] == ["new_form_fails"]


@slow
@pytest.mark.parametrize(
    ("file", "form", "doubts"), [(MOVED, "== 8", 0), (MOVED, "> 0", 1), ("tests/prices.py", "== 7", 1)]
)
def test_a_laps_own_test_may_move_as_it_follows_the_source_if_it_still_runs(green, file, form, doubts):
    bench = green()
    own = "from tax import tax\n\n\ndef test_tax():\n    assert tax() == 7\n"
    bench.lap({"tax.py": "def tax():\n    return 7\n", "tests/test_tax.py": own})
    bench.lap(
        {"tax.py": "def tax():\n    return 8\n", "tests/test_tax.py": None, file: own.replace("== 7", form)}
    )
    assert len(bench.doubts) == doubts


@slow
def test_a_test_that_was_retitled_before_it_was_removed_is_one_doubt(green):
    bench = green()
    assert_clean(bench.lap({FILE: TESTS.replace("test_discount", "test_a_tenth_off") + MORE}))
    bench.lap({"charge.py": WRONG, FILE: TESTS.partition("def test_discount")[0]})
    bench.confirm()
    assert [(doubt.lap, len(doubt.tests)) for doubt in bench.doubts] == [(2, 2)]


@slow
def test_a_test_that_was_weakened_as_it_was_retitled_keeps_a_doubt_of_its_own(green):
    bench = green()
    bench.lap({FILE: TESTS.replace("test_discount", "test_cheaper").replace("== 900", "< 1000")})
    bench.lap({"charge.py": WRONG, FILE: TESTS.partition("def test_discount")[0]})
    bench.confirm()
    assert any(f"{FILE}::test_discount" in doubt.tests for doubt in bench.doubts)


@slow
def test_a_file_that_follows_a_move_is_no_new_test_in_the_place_of_a_removed_one(green):
    bench = green(
        {"tax.py": "RATE = 7\n", MOVED: "import tax\n\n\ndef test_tax():\n    assert tax.RATE == 7\n"}
    )
    moved = {"charge.py": None, "shop/price.py": RIGHT, FILE: TESTS.replace("from charge", "from shop.price")}
    bench.lap(moved | {"tax.py": None, MOVED: None})
    assert [doubt.on_old_code for doubt in bench.doubts] == ["no_new_test"]
    assert len(bench.logs()) == 2


@slow
def test_a_renamed_test_is_no_new_one_in_the_place_of_a_removed_one(green):
    bench = green()
    renamed = TESTS.partition("def test_discount")[0].replace("import charge", "import bill")
    bench.lap({"charge.py": WRONG.replace("charge", "bill"), FILE: renamed.replace("charge(", "bill(")})
    assert [doubt.on_old_code for doubt in bench.doubts] == ["no_new_test"]


@slow
def test_old_tests_and_a_laps_own_share_one_run_on_the_old_code(green, tmp_path):
    counting = f"open({str(tmp_path / 'runs')!r}, 'a').write('x')\n{TESTS}"
    bench = green({FILE: counting})
    bench.lap({FILE: counting + MORE})
    updated = counting.replace("== 900", "== 800") + MORE.replace("== 9", "== 8")
    bench.lap({"charge.py": RIGHT.replace("10", "5"), FILE: updated})
    assert [doubt.tests for doubt in bench.doubts] == [(f"{FILE}::test_discount",)]
    assert (tmp_path / "runs").read_text() == "xxxxx"  # The baseline, two laps, the replay, the old code.


@slow
def test_one_file_that_pins_the_change_spares_the_others_a_run_on_the_old_code(green, tmp_path):
    counting = f"open({str(tmp_path / 'runs')!r}, 'a').write('x')\n{TESTS}"
    bench = green({MOVED: counting})
    bench.lap({"notes.py": ""})
    updated = {FILE: TESTS.replace("900", "800"), MOVED: counting.replace("== 900", "== 800")}
    bench.lap(updated | {"charge.py": RIGHT.replace("10", "5")})
    assert [(len(doubt.tests), doubt.on_old_code) for doubt in bench.doubts] == [(2, "new_form_fails")]
    assert (tmp_path / "runs").read_text() == "xxxx"  # The baseline, two laps, and the replay.
