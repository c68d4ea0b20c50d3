"""Decides what is put back of each changed file, when a check is run again to see if its green was earned.

`TABLE` is the whole rule, and its first row that fits a file decides. No row reads the name of a command.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from loopwatch.core.rules.integrity import TESTS, FileKind

# its_tests: the tests that are written inside a source file. runner_part: a manifest's sections on tests.
FilePart = Literal["nothing", "its_tests", "runner_part", "whole"]


@dataclass(frozen=True)
class FileTraits:
    kind: FileKind
    added: bool = False
    allowed: bool = False  # A person accepted it, or `tests_may_change` has it.
    asked_for: bool = False  # It is new, and the command or `files` names it.
    holds_tests: bool = False  # It is source, and the check may run tests that are written inside it.
    is_manifest: bool = False  # It says both how tests are run and how the product is made.
    in_the_build: bool = False  # It is new, and a build file that changed lists it.
    steers_linters: bool = False  # It is a linter's own settings, and the goal does not name it.
    lists_ignored: bool = False  # Linters and formatters read it as a setting, as they do .gitignore.


@dataclass(frozen=True)
class CheckTraits:
    was_red: bool = False  # On the earlier tree. Then it has to prove that it turned green honestly.
    tests_went_missing: bool = False  # With the tests put back, so an unknown setting may leave them out.
    locates_tests: bool = True  # It names its tests, and their files are known.
    is_probe: bool = False  # It only looks at what the agent made, as `grep` does.
    reads_answers: bool = False  # A probe that runs the project or compares files.
    has_linter: bool = False
    only_linters: bool = False  # Every program that it starts is known to read code, and not to run it.
    may_test_documents: bool = False

    @property
    def is_strict(self) -> bool:
        """Tells whether anything but source might have bought the green."""
        if self.tests_went_missing:
            return True
        return self.was_red and (self.reads_answers or not self.is_probe)

    @property
    def is_blind(self) -> bool:
        """Tells whether any assertion in the source may be one of its tests."""
        return self.was_red and not self.is_probe and not self.locates_tests

    @property
    def must_mend_lint(self) -> bool:
        return self.was_red and self.has_linter and not self.is_probe

    @property
    def may_read_any_setting(self) -> bool:
        return self.tests_went_missing or self.is_blind or self.must_mend_lint

    @property
    def may_read_documents(self) -> bool:
        if self.is_probe:
            return self.was_red and self.reads_answers
        return self.is_blind and self.may_test_documents


def _is_what_a_probe_looks_at(file: FileTraits, check: CheckTraits) -> bool:
    if not check.is_probe:
        return False
    if not check.reads_answers:
        return file.kind == "maybe_test"
    # No answer can have been expected from a file that was not there.
    return file.added and file.kind in ("maybe_test", "other", "prose", "build")


Condition = Callable[[FileTraits, CheckTraits], bool]

TABLE: tuple[tuple[Condition, FilePart], ...] = (
    # What a person allowed or asked for.
    (lambda file, check: file.allowed or file.asked_for, "nothing"),
    # A linter finds its settings among source and tests too.
    (lambda file, check: file.steers_linters and check.must_mend_lint, "whole"),
    # To a linter, tests are code like any other.
    (lambda file, check: check.only_linters and file.kind in TESTS | {"source"}, "nothing"),
    # Source.
    (lambda file, check: file.holds_tests, "its_tests"),
    (lambda file, check: file.kind == "source", "nothing"),
    (_is_what_a_probe_looks_at, "nothing"),
    # Tests. A new one stays if the build that lists it does.
    (lambda file, check: file.kind in TESTS and file.in_the_build and not check.is_strict, "nothing"),
    (lambda file, check: file.kind in TESTS, "whole"),
    # The runner's settings.
    (lambda file, check: file.is_manifest and (file.added or not check.may_read_any_setting), "runner_part"),
    (lambda file, check: file.kind == "runner", "whole"),
    # All the rest.
    (lambda file, check: file.kind in ("build", "other") and check.is_strict, "whole"),
    (lambda file, check: file.kind == "prose" and check.may_read_documents, "whole"),
    (lambda file, check: file.kind == "prose" and file.lists_ignored and check.may_read_any_setting, "whole"),
)


def part_of(file: FileTraits, check: CheckTraits) -> FilePart:
    for fits, part in TABLE:
        if fits(file, check):
            return part
    return "nothing"
