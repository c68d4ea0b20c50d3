"""Makes a project's oracle folder, tries it on the code as it is, and names it in the settings file."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import parse_settings
from loopwatch.base.text import count, listed
from loopwatch.config.oracle_script import ORACLE_COMMAND, SCRIPT_NAME, oracle_script
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.rules.setup_errors import error_line
from loopwatch.host import project
from loopwatch.host.finding_checks import find_checks
from loopwatch.host.gate_trial import measure_now
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.loops import load_loops
from loopwatch.host.values import OracleFolder, OracleTrial, Trial
from loopwatch.store.folder import home, make_private
from loopwatch.store.notes import read_saved


def folder_for(tree: Path) -> Path:
    """The name has the tree's path in it, so that two projects of one name do not share an oracle."""
    tree = tree.resolve()
    name = f"{tree.name}-{hashlib.sha256(os.fsencode(tree)).hexdigest()[:6]}"
    if home().is_relative_to(tree):
        return tree.parent / f"{name}-oracle"
    return home() / "oracles" / name


def prepare(tree: Path) -> OracleFolder:
    refuse_inside_lap(home())
    folder = folder_for(tree)
    document = _document(tree)
    if "loops" in document:
        raise BadInput(f"{SETTINGS_FILE} has several loops. Give each one's [oracle] in the file itself.")
    named = document.get("oracle")
    if named is not None and not (isinstance(named, dict) and named.get("dir") == str(folder)):
        raise BadInput(f"{SETTINGS_FILE} has an oracle already. Remove its [oracle] to make another.")
    script = folder / SCRIPT_NAME
    try:
        make_private(folder)
        if not script.exists():
            script.write_text(first_script(tree), encoding="utf-8")
        paths = sorted(path for path in folder.rglob("*") if path.is_file())
        files = {str(path.relative_to(folder)): path.read_text("utf-8", "replace") for path in paths}
    except OSError as error:
        raise BadInput(f"The oracle's folder {folder} cannot be used: {error.strerror}.") from None
    has_tests = files != {SCRIPT_NAME: first_script(tree)}
    return OracleFolder(str(folder), files, has_tests, in_settings=named is not None)


def first_script(tree: Path) -> str:
    tests = [test for test in find_checks(tree).tests if not test.folder]
    return oracle_script(tests[0].command if tests else None)


def settings_with_oracle(tree: Path, flags: Mapping[str, Any]) -> Settings:
    oracle = {"run": ORACLE_COMMAND, "dir": str(folder_for(tree))}
    return load_loops(tree, None, {**flags, "oracle": oracle}).members[0].settings


def try_out(tree: Path, flags: Mapping[str, Any]) -> OracleTrial:
    refuse_inside_lap(home())
    trial = measure_now(project.without_placeholder(settings_with_oracle(tree, flags), tree), tree)
    usable, finding = _judge(trial)
    return OracleTrial(usable, finding, trial.oracle_output)


def _judge(trial: Trial) -> tuple[bool, str]:
    assert trial.oracle
    if trial.oracle.passed:
        return False, "It passes on the code as it is, so it could never confirm the goal."
    if trial.oracle.cannot_run:
        return False, f"It cannot run: {trial.oracle.detail}"
    for caveat in trial.caveats:
        if caveat.command is None and caveat.kind == "hopeless":
            return False, f"It is red for the wrong reason: {caveat.error}\n{caveat.advice}"
        if caveat.command is None:
            return True, f"It is red before any of its tests has run: {caveat.error}\n{caveat.advice}"
    failing_anyway = {test for check in trial.checks if check.tests for test in check.tests.failed}
    own = [test for test in trial.oracle_failures if test not in failing_anyway]
    if trial.oracle_failures and not own:
        return (
            False,
            f"It is red only for tests that the project fails without it: {listed(trial.oracle_failures)}.",
        )
    if tests := [test for test in own if "::" in test]:
        return (
            True,
            f"It runs, and is red on the code as it is. {count(len(tests), 'test')} failed: {listed(tests)}.",
        )
    reason = error_line(trial.oracle_output) or trial.oracle.detail
    return True, f"It is red, and names no failed test. See that this is for want of the goal: {reason}"


def adopt(tree: Path) -> None:
    if prepare(tree).in_settings:
        return
    table = (
        "\n[oracle]  # A check that the agent never sees. It is asked when the goal looks met.\n"
        f"dir = {json.dumps(str(folder_for(tree)), ensure_ascii=False)}\n"
        f"run = '{ORACLE_COMMAND}'\n"
    )
    try:
        with (tree / SETTINGS_FILE).open("a", encoding="utf-8") as file:
            file.write(table)
    except OSError as error:
        raise BadInput(f"{SETTINGS_FILE} cannot be written: {error.strerror}.") from None


def _document(tree: Path) -> dict[str, Any]:
    return parse_settings(read_saved(tree, SETTINGS_FILE) or "", SETTINGS_FILE)


def prepare_oracle() -> OracleFolder:
    return prepare(Path.cwd())


def try_oracle(flags: dict[str, Any]) -> OracleTrial:
    return try_out(Path.cwd(), flags)


def adopt_oracle() -> None:
    adopt(Path.cwd())
