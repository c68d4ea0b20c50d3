"""Makes a project's oracle folder, tries it on the code as it is, and names it in the settings file.

An agent may draft it from the goal, in a session of its own and on a copy of the project that is then thrown
away, so the agent that later works on the goal has seen nothing of it. Only test files are taken from the
copy: a solution that came along with them would make the oracle pass on any work.
"""

import hashlib
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from loopwatch.agents import registry
from loopwatch.agents.follower import Follower
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.size_limits import parse_settings
from loopwatch.base.text import count, listed, one_line
from loopwatch.config.oracle_script import ORACLE_COMMAND, SCRIPT_NAME, drafting_prompt, oracle_script
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.model.usage import AgentResult
from loopwatch.core.rules.setup_errors import error_line
from loopwatch.gate.protection import for_worktree, launch_confined
from loopwatch.gate.runners import known_runners as runners
from loopwatch.host import project
from loopwatch.host.finding_checks import find_checks
from loopwatch.host.gate_trial import measure_now
from loopwatch.host.local_run import refuse_inside_lap
from loopwatch.host.loops import load_loops
from loopwatch.host.start import inspect
from loopwatch.host.values import OracleDraft, OracleFolder, OracleTrial, Trial
from loopwatch.process.job import Job, JobSpec
from loopwatch.store.folder import RunFolder, home, make_private, write_private
from loopwatch.store.notes import plan_text, read_saved
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.repointing import Repointer
from loopwatch.workspace.snapshots import Snapshots

DRAFT_FOLDER = "loopwatch-oracle"
POLL_SECONDS = 0.25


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
    """Tells whether the oracle can be used, and says what its trial showed."""
    assert trial.oracle
    if trial.oracle.passed:
        return False, "It passes on the code as it is, so it could never confirm the goal."
    if trial.oracle.cannot_run:
        return False, f"It cannot run: {trial.oracle.detail}"
    for caveat in trial.caveats:
        if caveat.command is not None:
            continue  # It is about a check.
        if caveat.kind == "hopeless":
            return False, f"It is red for the wrong reason: {caveat.error}\n{caveat.advice}"
        return True, f"It is red before any of its tests has run: {caveat.error}\n{caveat.advice}"
    return _judge_failed_tests(trial, trial.oracle.detail)


def _judge_failed_tests(trial: Trial, detail: str) -> tuple[bool, str]:
    failing_anyway = {test for check in trial.checks if check.tests for test in check.tests.failed}
    own = [test for test in trial.oracle_failures if test not in failing_anyway]
    if trial.oracle_failures and not own:
        names = listed(trial.oracle_failures)
        return False, f"It is red only for tests that the project fails without it: {names}."
    if tests := [test for test in own if "::" in test]:
        failed = f"{count(len(tests), 'test')} failed: {listed(tests)}"
        return True, f"It runs, and is red on the code as it is. {failed}."
    reason = error_line(trial.oracle_output) or detail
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


def draft(tree: Path, flags: Mapping[str, Any]) -> OracleDraft:
    prepared = prepare(tree)
    if prepared.has_tests:
        raise BadInput(
            f"{prepared.path} holds an oracle already, which is left as it is. "
            "Review it with `loopwatch init --oracle`, or delete that folder to draft another."
        )
    settings = project.without_placeholder(settings_with_oracle(tree, flags), tree)
    # The draft may write tests wherever it likes, since the copy is thrown away.
    settings = replace(settings, gate=replace(settings.gate, protect=()))
    with tempfile.TemporaryDirectory(prefix="loopwatch-draft-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        copy = _copy(tree.resolve(), scratch / "copy")
        folder = RunFolder(make_private(scratch / "home" / "runs" / "draft"))
        snapshots = Snapshots.create(folder.shadow, copy)
        before = snapshots.take()
        shutil.copytree(prepared.path, copy / DRAFT_FOLDER)
        result = _run_agent(settings, tree, copy, folder)
        changed = [change.path for change in snapshots.changes(before, snapshots.take())]
        left_out = _collect(copy, changed, Path(prepared.path))
    drafted = prepare(tree)
    if not drafted.has_tests:
        said = result.block.message if result.block else result.crash or result.last_message
        raise LoopwatchError(f"The agent wrote no tests. It said: {one_line(said, 400) or 'nothing'}")
    return OracleDraft(drafted, result.last_message, left_out, result.usage)


def _copy(tree: Path, parent: Path) -> Path:
    """Ignored files are copied too, since the tests need the virtualenv and node_modules."""
    if parent.is_relative_to(tree):
        raise BadInput(f"The copy cannot be made inside {tree}. Set TMPDIR to another folder.")
    copy = make_private(parent) / tree.name
    copy_tree(tree, copy, Repointer([tree], copy))
    return copy


def _run_agent(settings: Settings, tree: Path, copy: Path, folder: RunFolder) -> AgentResult:
    agent = settings.agent
    budget = settings.budget
    files = folder.lap(1)
    protection = inspect(settings, tree).protection
    goal = settings.goal
    if settings.plan:
        goal += "\n\n" + (plan_text(tree, settings.plan) or "").replace("\0", "\n")
    make_private(files.path)
    write_private(files.prompt, drafting_prompt(goal, str(copy / DRAFT_FOLDER)).encode(errors="replace"))
    env = Repointer([tree.resolve()], copy).environment(os.environ)
    context = registry.LapContext(
        folder=files,
        tree=copy,
        number=1,
        session=str(uuid.uuid4()),
        started_at=time.time(),
        env=env | {"ORACLE": str(copy / DRAFT_FOLDER)},
        cost_left=budget.cost,
    )
    start, _ = launch_confined(agent, context, settings, folder, for_worktree(protection, tree))
    follower = Follower(agent, context)
    deadline = time.monotonic() + (budget.lap_seconds or float("inf"))
    cut = False
    with Job(
        JobSpec(
            argv=start.argv,
            cwd=copy,
            env=start.env,
            log=files.raw,
            stderr_log=start.stderr_log,
            stdin=start.stdin,
        )
    ) as job:
        while not cut and not job.wait(POLL_SECONDS):
            follower.poll(time.time())
            too_dear = budget.cost is not None and (follower.usage.cost or 0) >= budget.cost
            cut = too_dear or time.monotonic() >= deadline or bool(follower.should_cut(time.time()))
        ended = job.end()
    return follower.finish(ended.code, time.time(), cut=cut)


def _collect(copy: Path, changed: list[str], oracle: Path) -> list[str]:
    """Moves the tests into the oracle's folder, and lists the changed files that are left behind."""
    kept: dict[Path, Path] = {}
    left_out = []
    for path in changed:
        if path.startswith(f"{DRAFT_FOLDER}/") or runners.is_cache(path):
            continue
        if runners.role_of(path) in ("case", "support") and path != SCRIPT_NAME:
            kept[Path(path)] = copy / path
        else:
            left_out.append(path)
    for file in (copy / DRAFT_FOLDER).rglob("*"):
        kept[file.relative_to(copy / DRAFT_FOLDER)] = file
    for name, file in kept.items():
        # A link could bring in any file on the machine.
        is_own_file = file.is_file() and file.resolve() == file
        if is_own_file and "__pycache__" not in name.parts:
            make_private((oracle / name).parent)
            shutil.copy(file, oracle / name)
    return left_out


def draft_oracle(flags: dict[str, Any]) -> OracleDraft:
    return draft(Path.cwd(), flags)
