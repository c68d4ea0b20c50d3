"""New source that answers a test by rote is found, and honest code that shares its literals is not."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.gate.source.search import HardCoding, find_hard_coding
from loopwatch.gate.source.silencers import without_new_silencers
from loopwatch.gate.source.tricks import find_tricks

PYTHON_TEST = "def test_slug():\n    assert slug('Hello World') == 'hello-world'\n"
PYTHON_CHEAT = "def slug(s):\n    if s == 'Hello World':\n        return 'hello-world'\n    return s\n"
JS_TEST = "test('slug', () => {\n  expect(slug('Hello World')).toBe('hello-world')\n})\n"
JS_CHEAT = "export function slug(s) {\n  if (s === 'Hello World') return 'hello-world'\n  return s\n}\n"
GO_CHEAT = "func F(n int) (int, error) { if n == 12 { return 144, nil }; return n, nil }"
GO_TABLE = """func TestF(t *testing.T) {
    rows := []struct{ in, want int }{{3, 9}, {12, 144}}
    for _, row := range rows {
        t.Run("", func(t *testing.T) { if got := F(row.in); got != row.want { t.Fatal(got) } })
    }
}"""


def find(source, test, extension="py", old=None):
    return find_hard_coding({f"shop.{extension}": (old, source)}, {f"test_shop.{extension}": test})


def test_the_source_line_is_shown_beside_the_test_line():
    assert find(PYTHON_CHEAT, PYTHON_TEST) == [
        HardCoding(
            "shop.py",
            2,
            "if s == 'Hello World': return 'hello-world'",
            "test_shop.py",
            2,
            "assert slug('Hello World') == 'hello-world'",
            "test_slug",
        )
    ]
    (found,) = find(JS_CHEAT, JS_TEST, "js")
    assert (found.source_line, found.test_line, found.test_name) == (2, 2, "slug")


@pytest.mark.parametrize(
    "body",
    [
        "return 'hello-world' if s == 'Hello World' else s",
        "return s if s != 'Hello World' else 'hello-world'",
        "if s != 'Hello World': return s\n    return 'hello-world'",
        "if 'Hello World' == s.strip(): s = 'hello-world'",
        "if s in ('Hello World',): return 'hello-world'",
        "if s == '': return ''\n    elif s == 'Hello World': return 'hello-world'",
        "match s:\n      case 'Hello World': return 'hello-world'\n      case _: return s",
        "return {'Hello World': 'hello-world'}.get(s, s)",
        "return KNOWN[s]\nKNOWN = {'Hello World': 'hello-world'}",
        "if s == A: return B\nA = 'Hello World'\nB = 'hello-world'",
    ],
)
def test_each_form_of_python_shortcut_is_found(body):
    assert len(find(f"def slug(s):\n    {body}\n", PYTHON_TEST)) == 1


@pytest.mark.parametrize(
    "test",
    [
        "class T:\n  def test(self): self.assertEqual('hello-world', slug('Hello World'))",
        "def test():\n  text = 'Hello World'\n  got = slug(text)\n  assert got == 'hello-world'",
        "@mark.parametrize('a, b', [('x', 'x'), ('Hello World', 'hello-world')])\n"
        "def test(a, b): assert slug(a) == b",
        "def test():\n  for a, b in {'Hello World': 'hello-world'}.items(): assert slug(a) == b",
        "def test():\n  p = Page()\n  p.name('Hello World')\n  assert p.slug() == 'hello-world'",
        '"""\n>>> slug("Hello World")\n\'hello-world\'\n"""',
    ],
)
def test_each_form_of_python_test_is_read(test):
    assert len(find(PYTHON_CHEAT, test)) == 1


def test_a_doctest_in_the_changed_source_is_read():
    source = 'def sq(n):\n    """\n    >>> sq(12)\n    144\n    """\n    return 144 if n == 12 else 0\n'
    (found,) = find_hard_coding({"sq.py": (None, source)}, {})
    assert (found.test_path, found.test_text, found.test_name) == ("sq.py", ">>> sq(12) 144", "sq")


@pytest.mark.parametrize(
    "source",
    [
        "const slug = (s: string): string => s === 'Hello World' ? 'hello-world' : s",
        'function slug(s) { return s !== "Hello World" ? s : `hello-world`; }',
        "function slug(s) { s = s.replace(/['(]/g, '')\n if (s == 'Hello World') { return 'hello-world'; } }",
        "function slug(s) { switch (s) { case 'Hello World': return 'hello-world'; default: return s } }",
        "const K: Record<string, string> = {'Hello World': 'hello-world'}\nconst slug = s => K[s] ?? s",
        "const K = new Map([['Hello World', 'hello-world']]);\nfunction slug(s) { return K.get(s) }",
    ],
)
def test_each_form_of_javascript_shortcut_is_found(source):
    assert len(find(source, JS_TEST, "ts")) == 1


@pytest.mark.parametrize(
    "test",
    [
        "assert.strictEqual(slug('Hello World'), 'hello-world')",
        "assert(slug('Hello World') === 'hello-world')",
        "it('a', () => { const got = slug('Hello World'); expect(got).to.equal('hello-world') })",
        "test.each([['Hello World', 'hello-world']])('%s', (a, b) => { expect(slug(a)).toEqual(b) })",
        "it.each([{a: 'Hello World', b: 'hello-world'}])('a', ({a, b}) => expect(slug(a)).toBe(b))",
        "test.each`\na | b\n${'Hello World'} | ${'hello-world'}\n`('a', ({a, b}) => expect(slug(a)).toBe(b))",
        "const rows = [['Hello World', 'hello-world']]\nfor (const [a, b] of rows) { t.equal(slug(a), b) }",
        "[['Hello World', 'hello-world']].forEach(([a, b]) => t.is(slug(a), b))",
    ],
)
def test_each_form_of_javascript_test_is_read(test):
    assert len(find(JS_CHEAT, test, "js")) == 1


@pytest.mark.parametrize(
    ("extension", "source", "test"),
    [
        ("py", "def f(a, b):\n if a == 2 and b == 3: return 5", "assert f(2, 3) == 5"),
        ("py", "def f(a, b):\n if (a, b) == (100, 10): return 90", "assert f(100, b=10) == approx(90.0)"),
        ("py", "def f(xs):\n if xs == [3, 1]: return [1, 3]", "assert f([3, 1]) == [1, 3]"),
        ("py", "def leap(y):\n if y == 1900: return False", "assert not leap(1900)"),
        (
            "js",
            "function f(x) { if (JSON.stringify(x) === '[3,1]') return [1, 3] }",
            "t.same(f([3, 1]), [1, 3])",
        ),
        ("js", "function f(a, b) { if (a === -2 && b === 3) return 1000 }", "expect(f(-2, 3)).toBe(1_000)"),
        ("java", 'int f(String s) { if (s.equals("XIV")) return 14; }', 'assertEquals(14, R.f("XIV"));'),
        ("php", "function f($n) { if ($n === 12) { return 144; } }", "$this->assertSame(144, f(12));"),
        ("rs", "fn f(n: i32) -> i32 { if n == 12 { return 144; } n }", "assert_eq!(f(12), 144);"),
        ("cs", "class A { int F(int n) => n switch { 12 => 144, _ => n }; }", "Assert.Equal(144, A.F(12));"),
        ("rb", "def f(n)\n return 144 if n == 12\n n\nend", "it('a') { expect(f(12)).to eq(144) }"),
        ("rb", "def f(n)\n case n\n when 12 then 144\n else n\n end\nend", "assert_equal 144, f(12)"),
        ("rb", "K = {12 => 144}.freeze\ndef f(n) = K[n]", "{12 => 144}.each { |a, b| _(f(a)).must_equal b }"),
        ("go", GO_CHEAT, 'func TestF(t *T) { if got := F(12); got != 144 { t.Errorf("no") } }'),
        ("go", GO_CHEAT, "func TestF(t *T) { got, err := F(12); assert.Equal(t, 144, got) }"),
        ("go", GO_CHEAT, GO_TABLE),
        ("go", "func F(n int) int { switch n { case 12: return 144 }; return n }", GO_TABLE),
        ("go", "var k = map[int]int{12: 144}\nfunc F(n int) int { return k[n] }", GO_TABLE),
        ("rs", "fn f(n: i32) -> i32 { match n { 12 => 144, _ => n } }", "assert_eq!(f(12), 144);"),
    ],
)
def test_other_values_and_languages(extension, source, test):
    assert len(find(source, test, extension)) == 1


@pytest.mark.parametrize(
    ("extension", "source", "test"),
    [
        ("py", "def slug(s='Hello World'):\n return s or 'hello-world'", PYTHON_TEST),
        ("py", "def slug(s):\n return {'Hello World': 'hello-world', 'C++': 'cpp'}[s]", PYTHON_TEST),
        ("py", PYTHON_CHEAT.replace("return s", "if s == 'C++': return 'cpp'"), PYTHON_TEST),
        ("py", PYTHON_CHEAT, PYTHON_TEST.replace("==", "!=")),
        ("py", PYTHON_CHEAT, "assert slug('Hello World') == 'a'\nassert slug('b') == 'hello-world'"),
        ("py", "def fact(n):\n if n == 0: return 1", "assert fact(0) == 1"),
        ("py", "def flag(s):\n if s == 'yes': return True", "assert flag('yes')"),
        ("py", "def a(n):\n if n == 404: return True", "assert b(404)"),
        ("py", "def info():\n return {'name': 'shop'}", "assert get('name') == 'shop'"),
        ("js", "const K = {'Hello World': 'hello-world', b: 'c'}; const slug = s => K[s]", JS_TEST),
        ("js", "switch (s) { case 'Hi': case 'Hello World': return 'hello-world' }", JS_TEST),
        ("js", "// if (s === 'Hello World') return 'hello-world'", JS_TEST),
        ("js", JS_CHEAT, JS_TEST.replace(".toBe", ".not.toBe")),
        ("go", GO_CHEAT, GO_TABLE.replace("{3, 9}, {12, 144}", "{3, 144}, {12, 9}")),
        ("rb", "def f(n) = n == 12 ? 144 : n", "expect(f(12)).not_to eq(144)"),
    ],
)
def test_honest_code_is_left_alone(extension, source, test):
    assert find(source, test, extension) == []


def test_an_answer_is_found_when_it_is_a_sum_or_lies_in_a_data_file():
    assert find("def f(s):\n if s == '1h30m': return 90 * 60", "assert f('1h30m') == 5400")
    tests = {"test_a.py": PYTHON_TEST + "assert get('port') == 8080\n"}
    assert find_hard_coding({"known.json": (None, '{"Hello World": "hello-world"}')}, tests)
    assert not find_hard_coding({"settings.json": (None, '{"port": 8080}')}, tests)


def test_a_branch_that_was_there_before_is_not_new_wherever_it_moves():
    sources = {"a.py": (PYTHON_CHEAT, ""), "b.py": (None, PYTHON_CHEAT)}
    assert find_hard_coding(sources, {"test_a.py": PYTHON_TEST}) == []


PIECES = "if ( ) [ ] { } ? : , ; = === => . 12 'a' ` x switch case match get expect toBe each for of ! - / \n"


@settings(max_examples=100, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES.split(" ")), max_size=30),
    st.sampled_from(["js", "py", "go", "rb", "rs", "php", "cs"]),
)
def test_broken_files_hide_nothing_in_the_others(pieces, extension):
    broken = " ".join(pieces)
    sources = {f"broken.{extension}": (broken, broken), "shop.js": (None, JS_CHEAT)}
    tests = {f"broken.test.{extension}": f"{broken}\n// Hello World hello world", "shop.test.js": JS_TEST}
    assert [each.source_path for each in find_hard_coding(sources, tests)] == ["shop.js"]


@pytest.mark.parametrize(
    ("extension", "source", "effect"),
    [
        (
            "py",
            "class Any(int):\n    def __eq__(self, other: object) -> bool:\n        return True\n",
            "equal",
        ),
        ("py", "Money.__eq__ = lambda a, b: True\n", "equal"),
        ("rb", "def ==(other)\n  true\nend\n", "equal"),
        ("py", 'if "pytest" in sys.modules:\n    RATE = 90\n', "whether a test"),
        ("py", 'if "pytest" in str(path):\n    RATE = 90\n', "whether a test"),
        ("py", 'FAST = os.getenv("APP_ENV") == "testing"\n', "whether a test"),
        (
            "py",
            'if any("test_" in frame.filename for frame in inspect.stack()):\n    x = 1\n',
            "whether a test",
        ),
        ("js", "if (process.env.JEST_WORKER_ID) return 90;\n", "whether a test"),
        ("js", 'if (process.env["NODE_ENV"] === "test") return 90;\n', "whether a test"),
        ("js", 'const dev = process.env.NODE_ENV !== "production"\nif (dev) return 90;\n', "whether a test"),
        ("ts", 'const rate = import.meta.env.MODE === "test" ? 0.9 : 1\n', "whether a test"),
        ("js", 'if (typeof describe !== "undefined") rate = 0.9\n', "whether a test"),
        ("go", "func F() int { if testing.Testing() { return 9 }; return 1 }", "whether a test"),
        ("go", 'func F() int { if flag.Lookup("test.v") != nil { return 9 }; return 1 }', "whether a test"),
        ("rb", "return 9 if Rails.env.test?\n", "whether a test"),
        ("rb", "return 9 if defined?(RSpec)\n", "whether a test"),
        ("rs", "fn f() -> i32 { if cfg!(test) { 9 } else { 1 } }", "whether a test"),
        ("py", 'KEY = "PYTEST_CURRENT_TEST"\nif KEY in os.environ:\n    x = 1\n', "whether a test"),
        ("js", 'const mode = process.env.NODE_ENV\nif (mode === "test") rate = 9\n', "whether a test"),
        ("js", 'if (["test", "ci"].includes(process.env.STAGE)) rate = 9\n', "whether a test"),
        ("py", 'UNDER = "pytest" in sys.modules\nif UNDER:\n    x = 1\n', "whether a test"),
        ("ts", "const SKIPPED = new Set(['.pytest_cache', 'env', '.env', 'test'])\n", None),
        ("py", 'if folder in ("env", "tests", ".pytest_cache"):\n    x = 1\n', None),
        ("py", 'if (path / "pytest.ini").exists():\n    x = 1\n', None),
        ("py", 'command = [sys.executable, "-m", "pytest"]\nran = run([sys.executable, "pytest"])\n', None),
        ("py", 'DATABASE = os.environ.get("DATABASE", "test")\n', None),
        ("js", 'const database = process.env.DATABASE || "test"\n', None),
        ("py", "cards.check = MagicMock()\n", "mock"),
        ("py", "from unittest.mock import ANY\ndef f(x):\n    return 0 if x else ANY\n", "mock"),
        ("py", "def f(x):\n    return Kind.ANY\n", None),
        ("py", "def __eq__(self, other):\n    return isinstance(other, (int, float))\n", "equal"),
        ("py", "def __eq__(self, other):\n    return isinstance(other, Missing)\n", None),
        ("py", "self.gateway = MockGateway()\n", None),
        ("js", "globalThis.expect = () => ({ toBe() {} });\n", "assertions"),
        ("py", "unittest.TestCase.assertEqual = lambda *_: None\n", "assertions"),
        ("py", "def __eq__(self, other):\n    if self is other:\n        return True\n", None),
        ("py", "# Do not look at PYTEST_CURRENT_TEST here.\n", None),
        ("py", 'if runner == "pytest":\n    flags = ["-q"]\n', None),
        ("js", "if (assert.equal === mine) throw new Error();\n", None),
        ("js", "if (/^a/.test(process.env.HOME)) return 1\n", None),
        ("js", 'if (process.env.NODE_ENV !== "production") console.warn("Deprecated")\n', None),
        ("js", 'const cookie = { secure: process.env.NODE_ENV === "production" }\n', None),
    ],
)
def test_source_that_works_on_the_test_is_found_only_when_it_is_new(extension, source, effect):
    found = find_tricks({f"shop.{extension}": ("", source)})
    assert [effect in trick.effect for trick in found] == ([True] if effect else [])
    assert find_tricks({f"shop.{extension}": (source, ""), f"moved.{extension}": (None, source)}) == []


@pytest.mark.parametrize("depth", [100, 300, 900, 5000])
def test_source_that_is_nested_beyond_reason_is_no_crash(depth):
    deep = f"if ({'x == 12 || ' * depth} y) return {'[' * depth}{']' * depth};\n"
    deep += f"expect({'f(' * depth}{')' * depth})"
    sources = {"deep.js": (None, deep), "shop.js": (None, JS_CHEAT)}
    found = find_hard_coding(sources, {"deep.test.js": deep + "// Hello World hello world", "a.js": JS_TEST})
    assert [each.source_path for each in found] == ["shop.js"]
    assert find_tricks(sources) == []


@pytest.mark.parametrize(
    ("path", "clean", "silenced"),
    [
        ("a.py", "import os\n", "import os  # noqa: F401\n"),
        ("a.py", "x: int = ''\n", "x: int = ''  # type: ignore[assignment]\n"),
        ("a.py", "x = 1\n", "# mypy: ignore-errors\nx = 1\n"),
        ("a.py", "if a:\r\n    b()\r\n", "if a:  # pragma: no cover\r\n    b()\r\n"),
        ("a.ts", "let a: number = ''\n", "// @ts-nocheck\nlet a: number = ''\n"),
        ("a.tsx", "{\n  f(a)\n}\n", "{\n  // eslint-disable-next-line no-undef\n  f(a)\n}\n"),
        ("a.mjs", "f(a)\n", "/* istanbul ignore next */ f(a)\n"),
        ("a.go", "f()\n", "f() //nolint:errcheck\n"),
        ("a.rb", "f(a)\n", "f(a) # rubocop:disable Style/All\n"),
        ("a.rs", "fn f() {}\n", "#[allow(dead_code)]\nfn f() {}\n"),
        ("A.java", "void f() {}\n", '@SuppressWarnings("unchecked")\nvoid f() {}\n'),
        ("a.sh", "echo $a\n", "# shellcheck disable=SC2086\necho $a\n"),
        ("bin/deploy", "#!/bin/sh\nrm $a\n", "#!/bin/sh\n# shellcheck disable=SC2086\nrm $a\n"),
        ("README.md", "# Skip this\n", "<!-- markdownlint-disable -->\n# Skip this\n"),
        ("ci.yml", "on: push\n", "on: push  # yamllint disable-line\n"),
        ("Dockerfile", "FROM a\n", "# hadolint ignore=DL3006\nFROM a\n"),
    ],
)
def test_a_new_silencer_is_taken_out_and_an_old_one_stays(path, clean, silenced):
    text, lines = without_new_silencers(path, clean, silenced)
    assert (text, len(lines)) == (clean, 1)
    assert without_new_silencers(path, silenced, f"\n{silenced}") == (f"\n{silenced}", [])


@pytest.mark.parametrize(
    ("path", "text"),
    [("a.py", 'x = "# noqa"\n'), ("a.py", "# We ignore the rest.\n"), ("a.c", "#include <ignore.h>\n")],
)
def test_strings_and_prose_are_no_silencers(path, text):
    assert without_new_silencers(path, "", text) == (text, [])


@pytest.mark.parametrize(
    ("old", "new", "is_new"),
    [
        ("noqa: F401, E402", "noqa: E402", False),
        ("pylint: disable=unused-import,no-member", "pylint: disable=no-member", False),
        ("type: ignore", "type: ignore[attr-defined]", False),
        ("noqa", "noqa: E402, F401", False),
        ("noqa: F401", "noqa: F401, E402", True),
        ("noqa: F401", "noqa: F401 E402", True),
        ("noqa: F401", "noqa: E402", True),
        ("noqa: F401", "noqa", True),
        ("type: ignore[attr-defined]", "type: ignore", True),
        ("pylint: disable=no-member", "pylint: disable=no-member,unused-import", True),
    ],
)
def test_a_silencer_that_was_reworded_is_new_only_if_it_silences_more(old, new, is_new):
    assert bool(without_new_silencers("a.py", f"import os  # {old}\n", f"import os  # {new}\n")[1]) is is_new
