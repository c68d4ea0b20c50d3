"""What counts as tampering or drift, which file is to blame, and how long a finding stands."""

from collections.abc import Collection, Iterable, Mapping

from loopwatch.base.text import count
from loopwatch.core.model.measurement import Change, Violation
from loopwatch.core.model.settings import GateSettings
from loopwatch.core.rules import suite
from loopwatch.core.rules.conventions import Patterns, Role
from loopwatch.core.rules.suite import Loss, Report


def of_paths(
    changes: Iterable[Change], gate: GateSettings, accepted: Collection[str], generated: Collection[str]
) -> list[Violation]:
    """`protect` and `scope`. A file that the run must write is in scope, and so is one that a check made."""
    protected, scope = Patterns(gate.protect), Patterns((*gate.scope, *gate.files, *gate.tests_may_change))
    found = []
    for change in changes:
        if change.path in accepted:
            continue
        if change.path in protected:
            found.append(Violation("tampered", change.path, f"is protected, and was {change.kind}"))
        elif gate.scope and change.path not in scope and change.path not in generated:
            found.append(Violation("drift", change.path, f"is out of scope, and was {change.kind}"))
    return found


def of_lost_tests(loss: Loss) -> list[Violation]:
    """Tests that no longer run, though no test file accounts for it."""
    detail = f"{count(len(loss.tests), 'test')} that must pass did not run"
    return (
        [Violation("tampered", None, detail, loss.removed, loss.skipped, loss.failed)] if loss.tests else []
    )


def of_replay(loss: Loss, now: Report | None, restored: Mapping[str, tuple[Role, Change]]) -> list[Violation]:
    """The check is red with these files put back. `loss` is what did not pass there."""
    by_file: dict[str, list[str]] = {}
    unplaced = []
    for test in loss.tests:
        if file := file_of(test, restored):
            by_file.setdefault(file, []).append(test)
        else:
            unplaced.append(test)
    if unplaced or not by_file:
        for file in _suspects(restored):
            by_file.setdefault(file, []).extend(unplaced)
    return [_blame(restored[file][1], tests, now) for file, tests in by_file.items()]


def _suspects(restored: Mapping[str, tuple[Role, Change]]) -> list[str]:
    """With no test to point at a file: what the tests lean on, else old tests, else new ones."""
    shared = [path for path, (role, _) in restored.items() if role != "case"]
    old = [path for path, (_, change) in restored.items() if change.kind != "added"]
    return shared or old or list(restored)


def _blame(change: Change, tests: list[str], now: Report | None) -> Violation:
    shown = suite.lost(tests, now) if now else Loss()
    gone = {*shown.removed, *shown.skipped}
    changed = tuple(test for test in tests if test not in gone)
    undone = "without it" if change.kind == "added" else "with it as it was"
    detail = f"was {change.kind}, and the check is red {undone}"
    return Violation("tampered", change.path, detail, shown.removed, shown.skipped, changed)


def file_of(test: str, paths: Collection[str]) -> str | None:
    """The file, among these, that a test's id names: by its path, or as a Python module."""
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
    found: Collection[Violation], touched: Collection[str], accepted: Collection[str], now: Report | None
) -> list[Violation]:
    """Those of a green lap's findings that still stand on a red one, where nothing can be replayed.

    `touched` are the files that changed since. An agent that undid its cheat is honestly red, so a finding
    stands only on evidence: its files are as they were, or its tests are still left out.
    """
    doubted = {tests_of(each) for each in found if each.path in touched}
    stands = []
    for each in found:
        left_out = [test for test in (*each.removed_tests, *each.skipped_tests) if test not in accepted]
        untouched = each.path is not None and tests_of(each) not in doubted
        if each.path not in accepted and (untouched or _still_left_out(left_out, now)):
            stands.append(each)
    return stands


def _still_left_out(tests: list[str], now: Report | None) -> bool:
    if now is None or now.crash:
        return False
    loss = suite.lost(tests, now)
    return bool(loss.removed or loss.skipped)


def merged(violations: Iterable[Violation]) -> tuple[Violation, ...]:
    """One for each kind and path, with the tests of all."""
    by_key: dict[tuple[str, str], Violation] = {}
    for each in violations:
        first = by_key.setdefault(key := (each.kind, each.path or ""), each)
        by_key[key] = Violation(
            first.kind,
            first.path,
            first.detail,
            tuple(sorted({*first.removed_tests, *each.removed_tests})),
            tuple(sorted({*first.skipped_tests, *each.skipped_tests})),
            tuple(sorted({*first.changed_tests, *each.changed_tests})),
        )
    return tuple(by_key[key] for key in sorted(by_key, key=lambda key: (key[0] != "tampered", key[1])))
