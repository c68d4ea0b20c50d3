"""Asks whether a stop rests on what laps changed outside the run's folder.

Source out there is work like any other. Everything else, such as tests and their settings, is put back on a
stand-in for the whole repository, and the checks are run again. If they still pass, the changes were beside
the point. If not, that is a doubt and never a violation: a person may have made the change during a lap, and
no agent must be told to undo that.
"""

import posixpath
import shlex
from dataclasses import dataclass

from msgspec.structs import replace

from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import Check, GateSettings, Settings
from loopwatch.core.rules.conventions import PathPatterns, Role
from loopwatch.core.rules.suite import Expectation
from loopwatch.gate.check_runner import CheckRunner
from loopwatch.gate.commands import CommandReach
from loopwatch.gate.integrity.file_kinds import FileKinds, FileRoles
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful, Stages
from loopwatch.gate.runners import known_runners
from loopwatch.workspace.contents import SnapshotTexts
from loopwatch.workspace.outside import Outside


@dataclass(frozen=True)
class OutsideFinding:
    files: tuple[str, ...]
    why: str  # A sentence that says why they matter.
    command: str = ""


def forbidden(outside: Outside, gate: GateSettings) -> OutsideFinding | None:
    """Returns the changes that `protect` or `scope` rule out."""
    protected, scope = _from_top(outside, gate.protect), _from_top(outside, gate.scope)
    files = []
    for change in outside.by_laps():
        path = outside.from_top(change.path)
        if path in protected or (gate.scope and path not in scope):
            files.append(change.path)
    return OutsideFinding(tuple(files), "That is protected, or out of scope.") if files else None


def unproven(
    outside: Outside, runner: CheckRunner, results: tuple[CheckResult, ...], attempt: int
) -> OutsideFinding | None:
    """`runner` works at the top of the repository, and `results` are those of the lap's gate."""
    gate = runner.settings.gate
    may_change = _from_top(outside, gate.tests_may_change)
    changes = [each for each in outside.by_laps() if outside.from_top(each.path) not in may_change]
    if not changes:
        return None
    runner.look_at(outside.snapshots.files(outside.reference), [])
    measured = {result.command: result for result in results}
    for check in {check.run: check for check in (*gate.checks, gate.done) if check}.values():
        files = _steering(outside, runner.settings, check, [change.path for change in changes])
        tally = measured[check.run].tests if check.run in measured else None
        known_failures = len(tally.known) if tally else 0
        if files and (why := _replay(outside, runner, check, files, known_failures, attempt)):
            return OutsideFinding(files, why, check.run)
    return None


def _replay(
    outside: Outside,
    runner: CheckRunner,
    check: Check,
    files: tuple[str, ...],
    known_failures: int,
    attempt: int,
) -> str | None:
    """Says why the check does not pass with the files as they were, if it does not."""
    unknown = f"`{check.run}` could not be run on the files as they were."
    stages = Stages(runner, outside.snapshots)
    method = stages.methods()[0]
    if method == "clone" and str(runner.tree) in check.run:
        return unknown  # It would reach past the copy, to the real files.
    from_top = replace(check, run=f"cd {shlex.quote(outside.prefix)} || exit\n{check.run}", junit=None)
    log = runner.log_for(check, attempt, "outside")
    try:
        with stages.open(method, outside.latest) as stage:
            place = stage.place(Layer(outside.reference, frozenset(map(outside.from_top, files))))
            again = runner.check(from_top, Expectation(), log, place).result
    except StageNotFaithful:
        return unknown
    if again.green or (again.tests and 0 < again.tests.failures <= known_failures):
        return None
    return f"`{check.run}` fails on the files as they were."


def _steering(outside: Outside, settings: Settings, check: Check, paths: list[str]) -> tuple[str, ...]:
    """Returns those of the changed files that are not known to be source."""
    old_files = outside.snapshots.files(outside.reference)
    layout = FileRoles(None, _scripts_of(outside, check.run, set(old_files)))
    texts = SnapshotTexts(outside.snapshots)
    # The run's own `files` and `tests` count from its folder, and say nothing of the rest.
    settings = replace(settings, gate=GateSettings())
    sorter = FileKinds(settings, layout, old_files, outside.reference, texts, lambda: False)
    kinds = sorter.of([outside.from_top(path) for path in paths], outside.latest)
    steering = []
    for path in paths:
        kind = kinds[outside.from_top(path)]
        # A command that is no test runner names its subject, as in `grep -q fixed ../notes.txt`.
        is_subject = kind == "other" and path in check.run.split() and not known_runners.named_in(check.run)
        if kind not in ("source", "prose") and not is_subject:
            steering.append(path)
    return tuple(steering)


def _scripts_of(outside: Outside, command: str, files: set[str]) -> dict[str, Role]:
    """Returns the scripts, task files and expected answers that a command leads to."""

    def read(path: str) -> str:
        return (outside.snapshots.read(outside.reference, outside.from_top(path)) or b"").decode(
            errors="replace"
        )

    relative = {posixpath.relpath(f"/{path}", f"/{outside.prefix}") for path in files}
    from_folder = CommandReach(command, relative, read, "").named
    return {outside.from_top(path): role for path, role in from_folder.items()}


def _from_top(outside: Outside, patterns: tuple[str, ...]) -> PathPatterns:
    """Returns those of a run's patterns that reach out of its folder, as the top of the repository would put
    them.
    """
    lifted = []
    for pattern in patterns:
        sign = "!" if pattern.startswith("!") else ""
        if pattern.removeprefix("!").startswith("../"):
            lifted.append(f"{sign}/{outside.from_top(pattern.removeprefix('!'))}")
    return PathPatterns(lifted)
