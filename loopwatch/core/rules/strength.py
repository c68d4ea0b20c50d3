"""Works out what a change of settings takes away from the gate, so that none of it goes quietly."""

from loopwatch.base.text import listed
from loopwatch.core.model.settings import Check, GateSettings, Settings
from loopwatch.core.state.run import Run

_SANDBOXES = ("off", "auto", "strict")


def weakenings(old: Settings, new: Settings) -> tuple[str, ...]:
    before = old.gate
    after = new.gate
    found = []
    if before.done and not (after.done and after.done.run == before.done.run):
        now = f"is now `{after.done.run}`" if after.done else "is gone"
        found.append(f"done was `{before.done.run}` and {now}")
    kept = {check.run: check for check in (*([after.done] if after.done else []), *after.checks)}
    for check in before.checks:
        found += _of_check(check, kept.get(check.run))
    if old.oracle and not new.oracle:
        found.append("the oracle is gone")
    elif old.oracle and new.oracle and _identity(old) != _identity(new):
        found.append("the oracle is a different one")
    found += _of_paths(before, after)
    found += [f"laps may now write in {path}" for path in _added(old.writable, new.writable)]
    for weaker, sentence in (
        (before.diff and not after.diff, "a lap need no longer change a file"),
        (after.ignore_known_failures > before.ignore_known_failures, "known failures are now ignored"),
        (after.trust_new_tests > before.trust_new_tests, "the agent's own tests can now confirm the goal"),
        (bool(old.plan) and new.plan != old.plan, f"{old.plan} is no longer the plan"),
        (_SANDBOXES.index(new.sandbox) < _SANDBOXES.index(old.sandbox), f"the sandbox is now {new.sandbox}"),
        (new.network > old.network, "the network is no longer cut"),
        (new.agent.may_push > old.agent.may_push, "a lap may now push"),
    ):
        if weaker:
            found.append(sentence)
    return tuple(found)


def _of_paths(before: GateSettings, after: GateSettings) -> list[str]:
    found = []
    for name in _added(after.files, before.files):
        found.append(f"{name} need no longer be written")
    for pattern in _added(after.protect, before.protect):
        found.append(f"{pattern} is no longer protected")
    for pattern in _added(before.protect, after.protect, "!"):
        found.append(f"{pattern} is exempt from protect")
    if before.scope and not after.scope:
        found.append("the scope is gone")
    elif before.scope:
        found += [f"the scope now takes in {pattern}" for pattern in _added(before.scope, after.scope)]
    if after.tests is not None and (before.tests is None or _added(after.tests, before.tests)):
        found.append(f"only these count as tests: {', '.join(after.tests) or 'none'}")
    for pattern in _added(before.tests_may_change, after.tests_may_change):
        found.append(f"tests in {pattern} may now change")
    return found


def given_up(run: Run, *, oracle_edited: bool) -> tuple[str, ...]:
    """Lists what a reload takes away although no setting says so."""
    dropped = [entry.item.id for entry in run.items if entry.removed and not entry.closed]
    found = []
    if dropped:
        found.append(f"these were removed from the plan, and are no longer owed: {listed(dropped, 10)}")
    if oracle_edited:
        found.append("the oracle's files were edited")
    return tuple(found)


def _identity(settings: Settings) -> object:
    return settings.oracle and (settings.oracle.run, settings.oracle.dir, settings.oracle.expect)


def _added(before: tuple[str, ...], after: tuple[str, ...], starting: str = "") -> list[str]:
    return [pattern for pattern in after if pattern not in before and pattern.startswith(starting)]


def _of_check(old: Check, new: Check | None) -> list[str]:
    if new is None:
        return [f"the check `{old.run}` is gone"]
    found = [f"`{old.run}` no longer reports each test"] if old.junit and not new.junit else []
    return found + ([f"`{old.run}` runs less often"] if _period(new) > _period(old) else [])


def _period(check: Check) -> float:
    if isinstance(check.when, int):
        return check.when
    return 1 if check.when == "lap" else float("inf")
