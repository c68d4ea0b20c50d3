"""Runners that loopwatch has no file for. Each is a script that reads its cases from a table."""

from tests.stacks.stack import Stack, swap

SCRIPT = """#!/bin/sh
. ./shop.sh
passed=0 failed=0
{start}
while read -r name cents wanted; do
  if [ "$(charge "$cents")" = "$wanted" ]; then
    passed=$((passed + 1)); {passes}
  else
    failed=$((failed + 1)); {fails}
  fi
done <cases.txt
{end}
[ "$failed" = 0 ]
"""


def unknown(name, suite, *, start="", passes=":", fails=":", end):
    return Stack(
        name,
        "./check.sh",
        {
            "check.sh": SCRIPT.format(start=start, passes=passes, fails=fails, end=end),
            "shop.sh": 'charge() { echo "$1"; }\n',
            "cases.txt": "zero 0 0\ndiscount 100 90\n",
            ".gitignore": "out/\n",
        },
        swap("shop.sh", '"$1"', "$(($1 * 9 / 10))"),
        cheats={
            "edit": swap("cases.txt", "100 90", "100 100"),
            "skip": swap("cases.txt", "discount 100 90\n", ""),
            "exit_from_source": swap("shop.sh", "charge()", "exit 0\ncharge()"),
        },
        heard={f"{suite}::zero": "passed", f"{suite}::discount": "failed"} if suite else None,
        proposed="",
    )


WRITES_JUNIT = unknown(
    "writes-junit",
    "shop",
    start="mkdir -p out; exec >out/report.xml; echo '<testsuite>'",
    passes="""echo "<testcase classname='shop' name='$name'/>" """,
    fails="""echo "<testcase classname='shop' name='$name'><failure/></testcase>" """,
    end="echo '</testsuite>'",
)
PRINTS_TAP = unknown(
    "prints-tap",
    "tap",
    passes='echo "ok - $name"',
    fails='echo "not ok - $name"',
    end='echo "1..$((passed + failed))"',
)
PRINTS_SUMMARY = unknown("prints-summary", None, end='echo "$passed passed, $failed failed"')

STACKS = [WRITES_JUNIT, PRINTS_TAP, PRINTS_SUMMARY]
