"""Has the agent write an oracle from the goal.

It works in a session of its own, on a copy of the project that is then thrown away, so the agent that later
works on the goal has seen nothing of it. Only test files are taken from the copy: a solution that came along
with them would make the oracle pass on any work.
"""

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
from loopwatch.base.text import one_line
from loopwatch.config.oracle_script import SCRIPT_NAME, drafting_prompt
from loopwatch.core.model.settings import Settings
from loopwatch.core.model.usage import AgentResult
from loopwatch.gate.protection import for_worktree, launch_confined
from loopwatch.gate.runners import known_runners as runners
from loopwatch.host import new_oracle, project
from loopwatch.host.start import inspect
from loopwatch.host.values import OracleDraft
from loopwatch.process.job import Job, JobSpec
from loopwatch.store.folder import RunFolder, make_private, write_private
from loopwatch.store.notes import plan_text
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.repointing import Repointer
from loopwatch.workspace.snapshots import Snapshots

DRAFT_FOLDER = "loopwatch-oracle"
POLL_SECONDS = 0.25


def draft(tree: Path, flags: Mapping[str, Any]) -> OracleDraft:
    prepared = new_oracle.prepare(tree)
    if prepared.has_tests:
        raise BadInput(
            f"{prepared.path} holds an oracle already, which is left as it is. "
            "Review it with `loopwatch init --oracle`, or delete that folder to draft another."
        )
    settings = project.without_placeholder(new_oracle.settings_with_oracle(tree, flags), tree)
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
    drafted = new_oracle.prepare(tree)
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
