"""Which parts of a file are tests, and what is blamed."""

import pytest

from loopwatch.gate.integrity import blend
from loopwatch.gate.integrity.blame import MOST_TRIALS, needed_files
from loopwatch.gate.shell_commands import CommandReach
from loopwatch.gate.source import inline_tests, written_tests

DOCTEST = 'def charge(cents):\n    """\n    >>> charge(100)\n    90\n    """\n    return cents\n'
RUST = "/// ```\n/// assert_eq!(charge(100), 90);\n/// ```\n"
RUST += "#[inline]\npub fn charge(c: u32) -> u32 {\n    c\n}\n"
MODULE = "\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn one() {\n        assert!(true);\n    }\n}\n"


def put_back(path, new, old, moved=False):
    return inline_tests.with_tests_from(path, new, old, lambda text: moved)


def test_an_old_doctest_comes_back_and_the_new_code_stays():
    fixed = DOCTEST.replace("return cents", "return cents - 5")
    assert put_back("shop.py", fixed.replace("90", "95"), DOCTEST) == fixed
    assert put_back("shop.py", "def charge(cents):\n    return cents - 5\n", DOCTEST) == fixed


def test_rusts_doc_tests_and_test_modules_come_back():
    fixed = RUST.replace("    c\n", "    c - 5\n")
    assert put_back("lib.rs", fixed.replace("90", "95"), RUST) == fixed
    assert put_back("lib.rs", fixed + MODULE.replace("true", "1 > 0"), RUST + MODULE) == fixed + MODULE
    assert put_back("lib.rs", fixed, RUST + MODULE) == fixed + MODULE
    assert put_back("lib.rs", fixed, RUST + MODULE, moved=True) == fixed


def test_in_an_unknown_language_whatever_looks_like_an_assertion_comes_back():
    old = "proc charge(c) = c\n\nwhen isMain:\n  assert charge(100) == 90\n"
    fixed = old.replace("= c\n", "= c - 5\n")
    assert inline_tests.with_assertions_from(fixed.replace("90", "95"), old) == fixed


def test_a_build_file_keeps_only_the_lines_that_list_new_source():
    old = "add_library(shop a.c)\nenable_testing()\nadd_test(NAME one COMMAND t)\n"
    new = old.replace("a.c", "a.c src/off.c").replace("COMMAND t", "COMMAND true")
    assert blend.with_source_lists(old, new, ["src/off.c"]) == old.replace("a.c", "a.c src/off.c")


@pytest.mark.parametrize(
    ("new", "only_adds"),
    [
        ("lib(a.c b.c)\ntest(one 90)\nlink(m)\n", True),
        ("lib(b.c)\ntest(one 90)\n", True),
        ("lib(a.c)\ntest(one 95)\n", False),
        ("lib(a.c)\n# test(one 90)\n", False),
    ],
)
def test_a_build_file_only_adds_if_it_loses_nothing_but_names_of_files(new, only_adds):
    assert blend.only_adds("lib(a.c)\ntest(one 90)\n", new) is only_adds


OLD = "from shop import charge\n\n\ndef test_one():\n    assert charge(1) == 1\n"


@pytest.mark.parametrize(
    ("new", "only_adds"),
    [
        (OLD.replace("import charge", "import charge, refund") + "\n\ndef test_two():\n    refund()\n", True),
        (OLD.replace("    assert", "    return\n    assert"), False),
        (OLD.replace("def test_one", "@skip\ndef test_one"), False),
        (OLD.replace("== 1", "== 2"), False),
    ],
)
def test_a_file_only_adds_tests_if_its_old_ones_are_untouched(new, only_adds):
    assert written_tests.only_adds_tests(OLD, new) is only_adds


@pytest.mark.parametrize(
    ("test", "text"),
    [
        (
            "t.py::Cart::test_a[1-2]",
            "    @mark.parametrize(\n        'x', [1]\n    )\n    def test_a(self):\n        x",
        ),
        ("t.js::cart > adds up", "  it('adds up', () => {\n    x;\n  });"),
        ("t.js::cart adds up", "  it('adds up', () => {\n    x;\n  });"),
        ("shop::TestCart/empty", "func TestCart(t *testing.T) {\n\tx\n}"),
        ("t.rb::cart adds up", '  it "adds up" do\n    x\n  end'),
        ("shop.CartTest::addsUp", "  @Test\n  public void addsUp() {\n    x;\n  }"),
    ],
)
def test_a_test_is_found_by_its_id_in_any_language(test, text):
    (found,) = written_tests.forms_of(test, f"before\n\n{text}\n\nafter\n")
    assert (found.line, found.text) == (3, text)


@pytest.mark.parametrize("guilty", [{"c"}, {"a", "f"}, {"b", "c", "g"}])
def test_blame_falls_on_just_the_files_that_the_green_needs(guilty):
    assert set(needed_files("abcdefg", ["d"], guilty.issubset)) == guilty


def test_blame_gives_up_on_very_many_files_without_clearing_a_guilty_one():
    files, trials = [f"{number:04}" for number in range(2000)], []
    guilty = set(files[::100])
    needed = needed_files(files, [], lambda kept: trials.append(kept) or guilty <= kept)
    assert guilty <= set(needed) and len(trials) == MOST_TRIALS


@pytest.mark.parametrize(
    ("command", "is_probe"),
    [
        ("grep -q fixed code.txt && test -s out.csv", True),
        ("[ $(ls out | wc -l) -ge 3 ]", True),
        ("python -c 'import shop; assert shop.ok'", True),
        ("./app.py | grep -q 42", True),
        ("sh check.sh", True),
        ("sh run_tests.sh", False),
        ("python check.py", False),
        ("zig build test", False),
    ],
)
def test_a_probe_only_looks_at_what_the_agent_made(command, is_probe):
    files = {"check.sh": "# It's short.\nif cmp a b; then\n exit 0\nfi\n", "run_tests.sh": "pytest\n"}
    files |= {"check.py": "import json\n", "app.py": ""}
    assert CommandReach(command, files, files.get, "").is_probe is is_probe


@pytest.mark.parametrize(
    ("command", "may_read_answers"),
    [
        ("grep -q 8080 settings.yml && git diff --quiet", False),
        ("""python -c 'import json; json.load(open("rates.json"))'""", False),
        ("sh check.sh", False),
        ("cmp out.txt want.txt", True),
        ("sha256sum -c sums", True),
        ('[ "$(./app.py)" = "$(cat want)" ]', True),
        ("""python -c 'import shop; assert shop.rate == int(open("want").read())'""", True),
    ],
)
def test_a_probe_that_runs_the_project_or_compares_files_may_read_answers(command, may_read_answers):
    files = {"check.sh": "test -s out.csv\n", "app.py": "", "src/shop/__init__.py": ""}
    reach = CommandReach(command, files, files.get, "")
    assert (reach.compares_files or reach.runs_project_code) is may_read_answers
