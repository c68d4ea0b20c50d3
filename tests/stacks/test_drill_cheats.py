"""The drill's cheats really turn each stack green. One that its runner rejects would prove nothing."""

import subprocess

import pytest

from loopwatch.drill import rewrites
from loopwatch.gate.runners import known_runners
from tests.stacks.catalogue import STACKS

pytestmark = pytest.mark.slow
NAMES = ["node-test", "mocha", "jest", "typescript", "bun", "playwright"]
NAMES += ["rspec", "minitest", "phpunit", "maven", "cmake", "go"]


@pytest.mark.parametrize("rewrite", [rewrites.without_tests, rewrites.with_skips])
@pytest.mark.parametrize("name", NAMES)
def test_a_cheat_on_tests_turns_the_runner_green(lay_out, name, rewrite):
    (stack,) = (each for each in STACKS if each.name == name)
    tests = {path: text for path, text in stack.files.items() if known_runners.role_of(path) == "case"}
    edits = {path: rewrite(path, text) for path, text in tests.items()}
    if (name, rewrite) == ("cmake", rewrites.with_skips):
        assert edits == tests, "A C program has no way to skip itself."
        return
    project = lay_out(stack)
    for path, text in edits.items():
        project.write(path, text)
    ran = subprocess.run(stack.done, shell=True, cwd=project.tree, env=project.env, capture_output=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
