"""Asks whether a stop rests on what laps changed outside the run's folder.

Source out there is work like any other. Everything else, such as tests and their settings, is put back on a
stand-in for the whole repository, and the checks are run again. If they still pass, the changes were beside
the point. If not, that is a doubt and never a violation: a person may have made the change during a lap, and
no agent must be told to undo that.
"""

import functools
import posixpath
from dataclasses import dataclass

from msgspec.structs import replace

from loopwatch.core.model.settings import Check, GateSettings, Settings
from loopwatch.core.rules.conventions import PathPatterns, Role
from loopwatch.gate.integrity.file_kinds import FileKinds, FileRoles
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.runners import known_runners
from loopwatch.gate.shell_commands import CommandReach
from loopwatch.workspace.outside import Outside
from loopwatch.workspace.snapshot_texts import SnapshotTexts


@dataclass(frozen=True)
class OutsideFinding:
    files: tuple[str, ...]
    why: str  # A sentence that says why they matter.
    command: str = ""


def forbidden(outside: Outside, gate: GateSettings) -> OutsideFinding | None:
    """Returns the changes that `protect` or `scope` rule out."""
    protected = _from_top(outside, gate.protect)
    scope = _from_top(outside, gate.scope)
    files = []
    for change in outside.by_laps():
        path = outside.from_top(change.path)
        if path in protected or (gate.scope and path not in scope):
            files.append(change.path)
    return OutsideFinding(tuple(files), "That is protected, or out of scope.") if files else None


def unproven(outside: Outside, settings: Settings, trials: Trials) -> OutsideFinding | None:
    """`trials` has a stage of the whole repository."""
    gate = settings.gate
    may_change = _from_top(outside, gate.tests_may_change)
    changed = [change.path for change in outside.by_laps() if outside.from_top(change.path) not in may_change]
    if not changed:
        return None
    for check in {check.run: check for check in (*gate.checks, gate.done) if check}.values():
        if not (files := _steering(outside, settings, check, changed)):
            continue
        passes = trials.on_the_best_stage(
            functools.partial(_passes_as_they_were, outside, trials, check, files)
        )
        if not passes:
            how = "could not be run" if passes is None else "fails"
            return OutsideFinding(files, f"`{check.run}` {how} on the files as they were.", check.run)
    return None


def _passes_as_they_were(outside: Outside, trials: Trials, check: Check, files: tuple[str, ...]) -> bool:
    if not trials.passes(check, Layer(outside.reference, frozenset(map(outside.from_top, files))), "outside"):
        trials.require_control(check)
        return False
    if trials.method == "clone" and str(outside.snapshots.tree) in check.run:
        raise StageNotFaithful  # It reached past the copy, to the real files.
    return True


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
