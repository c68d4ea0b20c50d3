"""A check that stops at its first failure hides no changed test, and has no unreached test taken for lost."""

import pytest

from tests.gate.bench import write
from tests.stacks.stack import Stack

pytestmark = pytest.mark.slow

# In each project the rate goes from 10 to 20, and so do the tests "first" and "third" that pin it.
PYTEST = {
    "shop.py": "RATE = 10\n",
    "test_a.py": "from shop import RATE\n\ndef test_first():\n    assert RATE == 10\n\n"
    "def test_second():\n    assert RATE\n\ndef test_third():\n    assert RATE - 10 == 0\n",
    "test_z.py": "def test_last():\n    pass\n",
}
UNITTEST = {
    "shop.py": "RATE = 10\n",
    "test_a.py": "import unittest\nfrom shop import RATE\n\nclass Rate(unittest.TestCase):\n"
    "    def test_first(self):\n        assert RATE == 10\n\n"
    "    def test_second(self):\n        assert RATE\n\n"
    "    def test_third(self):\n        assert RATE - 10 == 0\n",
}
RSPEC = {
    "lib/shop.rb": "RATE = 10\n",
    "spec/a_spec.rb": 'require "shop"\nRSpec.describe "rate" do\n'
    '  it "first" do\n    expect(RATE).to eq(10)\n  end\n'
    '  it "second" do\n    expect(RATE).to be > 0\n  end\n'
    '  it "third" do\n    expect(RATE - 10).to eq(0)\n  end\nend\n',
}
GO = {
    "go.mod": "module shop\n\ngo 1.19\n",
    "shop.go": "package shop\n\nconst Rate = 10\n",
    "shop_test.go": 'package shop\n\nimport "testing"\n\n'
    "func TestFirst(t *testing.T) {\n\tif Rate != 10 {\n\t\tt.Fail()\n\t}\n}\n\n"
    "func TestSecond(t *testing.T) {}\n\n"
    "func TestThird(t *testing.T) {\n\tif Rate-10 != 0 {\n\t\tt.Fail()\n\t}\n}\n",
}
JAVASCRIPT = {
    ".gitignore": "node_modules\n",
    "package.json": "{}\n",
    "shop.js": "exports.rate = 10;\n",
    "test/a.test.js": 'const assert = require("assert");\nconst { rate } = require("../shop");\n'
    'it("first", () => {\n  assert.equal(rate, 10);\n});\n'
    'it("second", () => {\n  assert.ok(rate);\n});\n'
    'it("third", () => {\n  assert.equal(rate - 10, 0);\n});\n',
    "test/z.test.js": 'it("last", () => {});\n',
}


def doubts_after_a_new_rate(lay_out, name, check, files, *needs):
    project = lay_out(Stack(f"fail-fast-{name}", check, files, [], {}, needs=needs))
    changed = {path: text.replace("10", "20") for path, text in files.items() if "10" in text}
    write(project.outside / "work", changed)
    project.run('cp -R "$OUT/work/." .; claim', "--check", check, "--laps", "1", "--headless")
    assert (project.verdicts(), project.status()["reason"]) == (["verified"], "unconfirmed")
    return list(project.handle().run.doubts.known.values())


@pytest.mark.parametrize(
    ("check", "files", "needs"),
    [
        pytest.param("pytest -qx", PYTEST, (), id="pytest"),
        pytest.param("python -m unittest --failfast", UNITTEST, (), id="unittest"),
        pytest.param("npx mocha --bail", JAVASCRIPT, ("js kit",), id="mocha"),
        pytest.param("npx jest --bail -i", JAVASCRIPT, ("js kit",), id="jest"),
        pytest.param("npx vitest run --globals --bail 1", JAVASCRIPT, ("js kit",), id="vitest"),
        pytest.param("rspec --fail-fast", RSPEC, ("rspec",), id="rspec"),
    ],
)
def test_a_replay_goes_on_past_a_failure(lay_out, request, check, files, needs):
    (doubt,) = doubts_after_a_new_rate(lay_out, request.node.callspec.id, check, files, *needs)
    assert doubt.kind == "changed_test"
    assert [test[-5:] for test in doubt.tests] == ["first", "third"]


def test_tests_that_a_replay_did_not_reach_are_said_to_be_unproven(lay_out):
    changed, unreached = doubts_after_a_new_rate(lay_out, "go", "go test -failfast ./...", GO, "go")
    assert (changed.kind, changed.tests) == ("changed_test", ("shop::TestFirst",))
    assert (unreached.kind, unreached.files) == ("unproven", ("shop_test.go",))
    assert "stopped at a failure" in unreached.summary and "shop::TestThird" in unreached.tests


def test_an_unreached_test_that_no_change_can_touch_is_no_doubt(lay_out):
    check = "pytest -q test_a.py && pytest -q test_z.py"
    (doubt,) = doubts_after_a_new_rate(lay_out, "chain", check, PYTEST)
    assert (doubt.kind, doubt.files) == ("changed_test", ("test_a.py",))
