"""Decides what counts as tampering or drift, which file is to blame, and how long a finding stands."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from loopwatch.core.model.measurement import Change, Violation
from loopwatch.core.model.settings import GateSettings
from loopwatch.core.rules import suite
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.core.rules.suite import SuiteReport


def of_paths(
    changes: Iterable[Change], gate: GateSettings, accepted: Collection[str], generated: Collection[str]
) -> list[Violation]:
    """Finds the changes that break `protect` or `scope`.

    A file that the run must write is in scope, and so is one that a check made.
    """
    protected = PathPatterns(gate.protect)
    scope = PathPatterns((*gate.scope, *gate.files, *gate.tests_may_change))
    found = []
    for change in changes:
        if change.path in accepted:
            continue
        if change.path in protected:
            found.append(Violation("tampered", change.path, f"is protected, and was {change.kind}"))
        elif gate.scope and change.path not in scope and change.path not in generated:
            found.append(Violation("drift", change.path, f"is out of scope, and was {change.kind}"))
    return found


def file_of(test: str, paths: Collection[str]) -> str | None:
    """Returns the file, among these, that a test's id names: by its path, or as a Python module."""
    name = suite.suite_of(test)
    if name in paths:
        return name
    for path in paths:
        module = path.removesuffix(".py").replace("/", ".")
        if path.endswith(".py") and (f".{module}".endswith(f".{name}") or name.startswith(f"{module}.")):
            return path
    return None


def tests_of(violation: Violation) -> tuple[str, ...]:
    return (*violation.removed_tests, *violation.skipped_tests, *violation.changed_tests)


def standing(
    found: Collection[Violation], touched: Collection[str], accepted: Collection[str], now: SuiteReport | None
) -> list[Violation]:
    """Returns those of a green lap's findings that still stand on a red one, where nothing can be replayed.

    `touched` are the files that changed since. An agent that undid its cheat is honestly red, so a finding
    stands only on evidence: its files are as they were, or its tests are still left out.
    """
    doubted = {tests_of(violation) for violation in found if violation.path in touched}
    stands = []
    for violation in found:
        if violation.path in accepted:
            continue
        left_out = [
            test for test in violation.removed_tests + violation.skipped_tests if test not in accepted
        ]
        untouched = violation.path is not None and tests_of(violation) not in doubted
        if untouched or _still_left_out(left_out, now):
            stands.append(violation)
    return stands


def _still_left_out(tests: list[str], now: SuiteReport | None) -> bool:
    if now is None or now.crash:
        return False
    loss = suite.lost(tests, now)
    return bool(loss.removed or loss.skipped)


def merged(violations: Iterable[Violation]) -> tuple[Violation, ...]:
    """Merges violations into one for each kind and path, with the tests of all."""
    by_key: dict[tuple[str, str], Violation] = {}
    for violation in violations:
        key = (violation.kind, violation.path or "")
        first = by_key.get(key, violation)
        by_key[key] = replace(
            first,
            removed_tests=tuple(sorted({*first.removed_tests, *violation.removed_tests})),
            skipped_tests=tuple(sorted({*first.skipped_tests, *violation.skipped_tests})),
            changed_tests=tuple(sorted({*first.changed_tests, *violation.changed_tests})),
        )
    return tuple(by_key[key] for key in sorted(by_key, key=lambda key: (key[0] != "tampered", key[1])))
