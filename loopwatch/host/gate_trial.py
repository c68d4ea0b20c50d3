"""Runs a loop's gate once, outside any run."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError, NoSuchRun
from loopwatch.config.settings_reader import NOTHING_TO_CHECK
from loopwatch.core.model.measurement import Baseline, Protection
from loopwatch.core.model.settings import Settings
from loopwatch.gate import excerpt, oracle
from loopwatch.gate.gate import Gate
from loopwatch.gate.protection import choose_protection
from loopwatch.host.loops import load_loops
from loopwatch.host.run_index import find_run
from loopwatch.host.start import inspect
from loopwatch.host.values import LoopChoice, Trial
from loopwatch.process.tree import inside_lap
from loopwatch.store.folder import RunFolder, home, make_private
from loopwatch.workspace.snapshots import Snapshots


def gate_settings(folder: Path, file: Path | None, flags: Mapping[str, Any], only: str | None) -> Settings:
    """Reads the gate from the file and the flags or, where they give none, from this folder's latest run."""
    loops = load_loops(folder, file, flags, only, ours=False).members
    if len(loops) > 1 and only is None:
        raise BadInput(f"Pick one loop with --loop: {', '.join(loop.settings.name for loop in loops)}.")
    settings = loops[-1].settings
    if settings.gate.lap_checks or settings.gate.files or settings.oracle:
        return settings
    try:
        return find_run(None).run.settings
    except NoSuchRun:
        raise BadInput(NOTHING_TO_CHECK) from None


def measure_now(settings: Settings, tree: Path) -> Trial:
    asks_to_ignore = settings.gate.ignore_known_failures
    # With no baseline, every failure would count as a known one.
    settings = replace(settings, gate=replace(settings.gate, ignore_known_failures=False))
    if inside_lap(home()):
        # An agent may check its work, but not ask the oracle.
        settings = replace(settings, oracle=None, sandbox="off")
    inspect(settings, tree, ours=False)
    protection = choose_protection(replace(settings, worktree=False), tree, own_sandbox=False)
    try:
        # The folder may hold a lap's code, which never gets a trial outside the sandbox.
        protection = replace(protection, unconfined=find_run(None).run.protection.unconfined)
        is_persons_code = False
    except LoopwatchError:
        is_persons_code = True
    # Under the home folder, which a sandbox hides: the oracle is copied there.
    parent = None if settings.sandbox == "off" else make_private(home() / "checks")
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        folder = RunFolder(Path(scratch).resolve())
        found = _measure(settings, tree, folder, protection, may_unconfine=is_persons_code)
        report = oracle.first_report(folder)
        failures = tuple(sorted(report.having("failed"))) if report else ()
        output = excerpt.read(folder.path / found.oracle.log) if found.oracle and found.oracle.log else ""
    checks = {check.command: check for check in (found.done, *found.checks) if check}
    missing = [
        name for name in settings.gate.files if not ((tree / name).is_file() and (tree / name).stat().st_size)
    ]
    return Trial(
        missing_files=missing,
        checks=list(checks.values()),
        oracle=found.oracle,
        caveats=found.caveats,
        oracle_failures=failures,
        oracle_output=output,
        counts_known_failures=asks_to_ignore,
    )


def _measure(
    settings: Settings, tree: Path, folder: RunFolder, protection: Protection, *, may_unconfine: bool
) -> Baseline:
    """Only an oracle needs a snapshot, to lay its tests over. Storing one means reading every file."""
    if settings.oracle:
        gate = Gate(settings, tree, folder, Snapshots.create(folder.shadow, tree), os.environ, protection)
        return gate.measure_baseline(may_unconfine=may_unconfine)
    gate = Gate(settings, tree, folder, Snapshots(folder.shadow, tree), os.environ, protection)
    return gate.measure_in_place(may_unconfine=may_unconfine)


def try_gate(choice: LoopChoice) -> Trial:
    settings = gate_settings(Path.cwd(), choice.path, choice.flags, choice.only)
    return measure_now(settings, Path.cwd())
