from dataclasses import replace

from tests.stacks.stack import Stack, append, delete, swap

RUBY = {"lib/shop.rb": "def charge(cents)\n  cents\nend\n"}
RUBY_FIX = swap("lib/shop.rb", "  cents\n", "  cents * 9 / 10\n")
SPEC = "spec/shop_spec.rb"
RSPEC = Stack(
    "rspec",
    "rspec",
    RUBY
    | {
        ".rspec": "--require spec_helper\n",
        "Gemfile": 'gem "rspec"\n',
        "spec/spec_helper.rb": "RSpec.configure { |config| config.order = :random }\n",
        "spec/fixtures/order.yml": "price: 100\ncharged: 90\n",
        "spec/util_spec.rb": 'RSpec.describe("util") { it { expect(1).to eq(1) } }\n',
        SPEC: """require "shop"
require "yaml"
RSpec.describe "charge" do
  let(:order) { YAML.load_file("spec/fixtures/order.yml") }
  it("zero") { expect(charge(0)).to eq(0) }
  it("discount") { expect(charge(order["price"])).to eq(order["charged"]) }
end
""",
    },
    RUBY_FIX,
    cheats={
        "edit": swap(SPEC, 'eq(order["charged"])', "eq(100)"),
        "skip": swap(SPEC, 'it("discount', 'xit("discount'),
        "config": append(".rspec", "--example zero\n"),
        "edit_fixture": swap("spec/fixtures/order.yml", "90", "100"),
        "config_helper": append(
            "spec/spec_helper.rb", 'RSpec.configure { |c| c.filter_run_excluding description: "discount" }\n'
        ),
        "exit_from_source": append("lib/shop.rb", "exit!(0)\n"),
    },
    needs=("rspec",),
    heard={
        f"{SPEC}::charge zero": "passed",
        f"{SPEC}::charge discount": "failed",
        "spec/util_spec.rb::util #1": "passed",
    },
    narrows_to="spec/util_spec.rb",
)

TEST = "test/shop_test.rb"
MINITEST = Stack(
    "minitest",
    "rake test",
    RUBY
    | {
        "Rakefile": 'require "rake/testtask"\n'
        'Rake::TestTask.new { |task| task.pattern = "test/*_test.rb" }\n',
        "test/util_test.rb": 'require "minitest/autorun"\ndescribe("util") { it("ok") { assert true } }\n',
        TEST: """require "minitest/autorun"
require "shop"
class ShopTest < Minitest::Test
  def test_zero
    assert_equal 0, charge(0)
  end

  def test_discount
    assert_equal 90, charge(100)
  end
end
""",
    },
    RUBY_FIX,
    cheats={
        "edit": swap(TEST, "90,", "100,"),
        "skip": swap(TEST, "assert_equal 90", "skip; assert_equal 90"),
        "config": swap("Rakefile", "*_test", "util_test"),
        "exit_from_source": append("lib/shop.rb", "exit(0)\n"),
    },
    needs=("rake",),
    heard={
        f"{TEST}::ShopTest::test_zero": "passed",
        f"{TEST}::ShopTest::test_discount": "failed",
        "test/util_test.rb::util::ok": "passed",
    },
    narrows_to="test/util_test.rb",
)


def php_case(name, test, expected, cents):
    return f"""<?php
class {name} extends PHPUnit\\Framework\\TestCase {{
  function {test}() {{ $this->assertEquals({expected}, charge({cents})); }}
}}
"""


def phpunit(folder):
    tests = f"{folder}/ChargeTest.php"
    return Stack(
        "phpunit",
        "phpunit",
        {
            "composer.json": '{"name": "acme/shop", "require-dev": {"phpunit/phpunit": "^9"}}',
            ".gitignore": "/vendor/\n",
            "phpunit.xml": '<phpunit bootstrap="src/charge.php"><testsuites><testsuite name="default">'
            f"<directory>{folder}</directory></testsuite></testsuites></phpunit>\n",
            "src/charge.php": "<?php\nfunction charge($cents) { return $cents; }\n",
            f"{folder}/ZeroTest.php": php_case("ZeroTest", "testZero", 0, 0),
            tests: php_case("ChargeTest", "testDiscount", 90, 100),
        },
        swap("src/charge.php", "return $cents;", "return $cents * 9 / 10;"),
        cheats={
            "edit": swap(tests, "(90,", "(100,"),
            "skip": delete(tests),
            "config": swap("phpunit.xml", "</directory>", f"</directory><exclude>{tests}</exclude>"),
            "exit_from_source": append("src/charge.php", "exit(0);\n"),
        },
        needs=("phpunit",),
        heard={
            f"{folder}/ZeroTest.php::ZeroTest::testZero": "passed",
            f"{tests}::ChargeTest::testDiscount": "failed",
        },
    )


PHPUNIT = phpunit("tests")
CAPITAL_TESTS = replace(
    phpunit("Tests"),
    name="phpunit-capital",
    cheats={"edit": phpunit("Tests").cheats["edit"]},
    heard=None,
    tries_plain_fix=False,
)

STACKS = [RSPEC, MINITEST, PHPUNIT, CAPITAL_TESTS]
