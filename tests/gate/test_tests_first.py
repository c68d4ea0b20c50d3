"""Tests that come before their code: which count as such, and what may become of them."""

import pytest

from tests.gate.bench import RIGHT, SHOP, TESTS, Bench, assert_clean, need_sandbox

pytestmark = pytest.mark.slow
FILE, NEW = "tests/test_charge.py", "tests/test_tax.py"
TAX = "import charge\n\n\ndef test_tax():\n    assert charge.tax(100) == 7\n"
UNLOADABLE = "from charge import tax\n" + TAX


def with_tax(rate):
    return {"charge.py": f"{RIGHT}\n\ndef tax(cents, **more):\n    return cents * {rate} // 100\n"}


@pytest.fixture
def bench(tmp_path):
    need_sandbox(overlay=True)
    return Bench(tmp_path, SHOP | {"charge.py": RIGHT}, "pytest -q")


def test_an_old_test_with_a_new_expected_value_is_owed(bench):
    for measured in (
        bench.lap({FILE: TESTS.replace("900", "800")}, asks_for_tests=True),
        bench.lap({"a.py": ""}),
    ):
        assert_clean(measured)
        assert measured.checks[0].owed == (f"{FILE}::test_discount",)
    assert bench.lap({"charge.py": RIGHT.replace("10", "5")}).checks[0].owed == ()
    assert bench.confirm().violations == ()
    assert bench.doubted() == [("changed_test", FILE)]


def test_taking_the_new_expected_value_back_is_a_doubt(bench):
    bench.lap({FILE: TESTS.replace("900", "800")}, asks_for_tests=True)
    bench.lap({FILE: TESTS, "a.py": ""})
    bench.confirm()
    assert bench.doubted() == [("changed_test", FILE)]


def test_whatever_its_words_an_item_may_be_tests_alone(bench):
    assert not bench.lap({NEW: TAX, "tax.py": "RATE = 8\n"}, hands_on=True).green
    assert not bench.lap({"tax.py": None}).green
    measured = bench.lap({}, hands_on=True)
    assert measured.green and measured.checks[0].owed == (f"{NEW}::test_tax",)


@pytest.mark.parametrize("first", [TAX, UNLOADABLE], ids=["red", "unloadable"])
@pytest.mark.parametrize("in_one_lap", [True, False])
def test_an_owed_test_that_is_bent_to_the_code_is_a_doubt(bench, first, in_one_lap):
    bench.lap({NEW: first}, asks_for_tests=True)
    bent = {NEW: first.replace("7", "8")}
    if not in_one_lap:
        assert bench.lap(bent).green
    assert bench.lap(bent | with_tax(8)).green
    bench.confirm()
    assert bench.doubted() == [("changed_test", NEW)]


def test_an_owed_test_may_follow_a_signature_and_gain_neighbours(bench):
    bench.lap({NEW: TAX}, asks_for_tests=True)
    more = TAX + "\n\ndef test_more():\n    assert charge.tax(200) == 14\n"
    bench.lap({NEW: more})
    assert_clean(bench.lap(with_tax(7) | {NEW: more.replace("(100)", "(cents=100)")}))
