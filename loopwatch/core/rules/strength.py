"""Works out what a change of settings takes away from the gate, so that none of it goes quietly."""

from collections.abc import Iterator
from itertools import takewhile

from loopwatch.base.text import listed
from loopwatch.core.model.settings import Check, GateSettings, Oracle, Settings
from loopwatch.core.state.run import Run

_SANDBOXES = ("off", "auto", "strict")  # The weakest first.


def weakenings(old: Settings, new: Settings) -> tuple[str, ...]:
    return (
        *_of_commands(old.gate, new.gate),
        *_of_oracle(old.oracle, new.oracle),
        *_of_paths(old.gate, new.gate),
        *_of_tests(old.gate, new.gate),
        *(f"laps may now write in {path}" for path in _only_in(new.writable, old.writable)),
        *_of_switches(old, new),
    )


def _of_commands(old: GateSettings, new: GateSettings) -> Iterator[str]:
    if old.done and new.done is None:
        yield f"done was `{old.done.run}` and is gone"
    if old.done and new.done and new.done.run != old.done.run:
        yield f"done was `{old.done.run}` and is now `{new.done.run}`"
    kept = {check.run: check for check in new.checks}
    if new.done:
        kept.setdefault(new.done.run, new.done)
    for check in old.checks:
        yield from _of_check(check, kept.get(check.run))


def _of_check(old: Check, new: Check | None) -> Iterator[str]:
    if new is None:
        yield f"the check `{old.run}` is gone"
        return
    if old.junit and not new.junit:
        yield f"`{old.run}` no longer reports each test"
    if _period(new) > _period(old):
        yield f"`{old.run}` runs less often"


def _of_oracle(old: Oracle | None, new: Oracle | None) -> Iterator[str]:
    if old is None:
        return
    if new is None:
        yield "the oracle is gone"
    elif (old.run, old.dir, old.expect) != (new.run, new.dir, new.expect):
        yield "the oracle is a different one"


def _of_paths(old: GateSettings, new: GateSettings) -> Iterator[str]:
    for name in _only_in(old.files, new.files):
        yield f"{name} need no longer be written"
    for pattern in _matching_more(old.protect, than=new.protect):
        if _is_exception(pattern):
            yield f"{pattern} is exempt from protect"
        else:
            yield f"{pattern} is no longer protected"
    if old.scope and not new.scope:
        yield "the scope is gone"
    elif old.scope:
        for pattern in _matching_more(new.scope, than=old.scope):
            yield f"the scope now takes in {pattern.removeprefix('!')}"


def _of_tests(old: GateSettings, new: GateSettings) -> Iterator[str]:
    if new.tests is not None and (old.tests is None or _matching_more(old.tests, than=new.tests)):
        yield f"only these count as tests: {', '.join(new.tests) or 'none'}"
    for pattern in _matching_more(new.tests_may_change, than=old.tests_may_change):
        yield f"tests in {pattern.removeprefix('!')} may now change"


def _of_switches(old: Settings, new: Settings) -> Iterator[str]:
    if old.gate.diff and not new.gate.diff:
        yield "a lap need no longer change a file"
    if _turned_on(old.gate.ignore_known_failures, new.gate.ignore_known_failures):
        yield "known failures are now ignored"
    if _turned_on(old.gate.trust_new_tests, new.gate.trust_new_tests):
        yield "the agent's own tests can now confirm the goal"
    if old.plan and new.plan != old.plan:
        yield f"{old.plan} is no longer the plan"
    if _SANDBOXES.index(new.sandbox) < _SANDBOXES.index(old.sandbox):
        yield f"the sandbox is now {new.sandbox}"
    if _turned_on(old.network, new.network):
        yield "the network is no longer cut"
    if _turned_on(old.agent.may_push, new.agent.may_push):
        yield "a lap may now push"


def given_up(run: Run, *, oracle_edited: bool) -> tuple[str, ...]:
    """Lists what a reload takes away although no setting says so."""
    dropped = [entry.item.id for entry in run.items if entry.removed and not entry.closed]
    found = []
    if dropped:
        found.append(f"these were removed from the plan, and are no longer owed: {listed(dropped, 10)}")
    if oracle_edited:
        found.append("the oracle's files were edited")
    return tuple(found)


def _turned_on(old: bool, new: bool) -> bool:
    return new and not old


def _matching_more(patterns: tuple[str, ...], *, than: tuple[str, ...]) -> list[str]:
    """Returns the gitignore patterns by which one list may match a path that another does not.

    Those are its own patterns that the other lacks, and the other's exceptions that it has lost.
    """
    own = [pattern for pattern in _only_in(patterns, than) if not _is_exception(pattern)]
    lost = []
    for exception in filter(_is_exception, than):
        # An exception holds only against the patterns before it.
        overruled_by = _after(exception, patterns) - _after(exception, than)
        if exception not in patterns or overruled_by.intersection(than):
            lost.append(exception)
    return own + lost


def _after(exception: str, patterns: tuple[str, ...]) -> set[str]:
    later = takewhile(lambda pattern: pattern != exception, reversed(patterns))
    return {pattern for pattern in later if not _is_exception(pattern)}


def _is_exception(pattern: str) -> bool:
    return pattern.startswith("!")


def _only_in(these: tuple[str, ...], others: tuple[str, ...]) -> list[str]:
    return [pattern for pattern in these if pattern not in others]


def _period(check: Check) -> float:
    if isinstance(check.when, int):
        return check.when
    return 1 if check.when == "lap" else float("inf")
