"""Inputs that once crashed a parser, or took time out of all proportion to their size."""

import pytest

from tests.fuzz.targets import TARGETS

NINES = "9" * 5000
PATTERN = 'goal = "a"\nagent.blocked.quota = "{}"'
CRASHES = {
    "a pattern nested deeply": ("settings", PATTERN.format("(" * 5000)),
    "a pattern with a long count": ("settings", PATTERN.format(f"a{{{NINES}}}")),
    "go's JSON nested deeply": ("reports", '{"Output":' + "[" * 60_000),
    "a long count from cargo": (
        "reports",
        f"running 1 test\ntest result: ok. {NINES} passed; 0 failed; 0 ignored",
    ),
    "a long count from ctest": ("reports", f"{NINES}/1 Test #1: a ...   Passed 0.1 sec"),
    "a long count from bun": ("reports", f"bun test v1\n{NINES} pass"),
    "a long plan in TAP": ("reports", f"1..{NINES}"),
    "a box whose parent is a step of a section": (
        "plans",
        "### Story 1\n- [ ] 2 a\n### Story 1\n- [ ] 2.1 b\n#### Task 1: c\n",
    ),
    "Claude's settings nested deeply": ("hook", "[" * 60_000),
}
# In time that grows with the square, each of these takes minutes or more, and so shows as a test that hangs.
FLOODS = {
    "XML declarations": ("reports", "<?xml " * 200_000),
    "comments": ("reports", "<!--a-->" * 100_000),
    "unclosed suites": ("reports", "<testsuite \n" * 20_000),
    "ctest's columns": ("reports", "1/1 Test #1: " + "a    b " * 100_000),
    "cargo's paths": ("reports", "    Running a (" + "/a-" * 200_000),
    "spaces in quiet hours": ("settings", f'goal = "a"\nnotify.quiet = "{" " * 500_000}x"'),
    "checks": ("settings", 'goal = "a"\ngate.checks = [' + '"a",' * 20_000 + "]"),
}


@pytest.mark.parametrize(
    ("target", "text"),
    [
        *(pytest.param(*case, id=name) for name, case in CRASHES.items()),
        *(pytest.param(*case, id=name, marks=pytest.mark.slow) for name, case in FLOODS.items()),
    ],
)
def test_it_is_read_or_refused(target, text):
    read, _ = TARGETS[target]
    read(text)  # A target lets only a refusal pass.


@pytest.mark.parametrize("target", TARGETS)
def test_the_fuzzers_samples_are_there_and_can_be_read(target):
    read, samples = TARGETS[target]
    assert samples()
    read(samples()[0])
