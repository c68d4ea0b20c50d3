"""Settles what a start takes from its folder's past: the saved plan, last night's checks, and git itself."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model.settings import SETTINGS_FILE, Check
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_index import beginnings
from loopwatch.host.values import Bareness
from loopwatch.store.notes import read_items
from loopwatch.workspace.git import locate, user_git

_NOT_CONTENT = {".git", ".DS_Store", SETTINGS_FILE}


def with_plan_chosen(
    values: dict[str, Any], flags: Mapping[str, Any], folder: Path
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Returns the settings with tonight's plan, and a note if the saved one was set aside."""
    values = dict(values)
    notes = []
    has_new_goal = "goal" in flags or "prompt" in flags
    if flags.get("plan") == "":
        del values["plan"]
    elif "goal" in flags and "plan" not in flags:
        saved = values.pop("plan", None)
        if saved:
            notes.append(
                f"You gave a goal, so the saved plan {saved} is set aside. `--plan {saved}` uses both."
            )
    if values.get("draft"):
        _choose_file_for_draft(values, folder, has_new_goal=has_new_goal)
    if has_new_goal and not values.get("plan") and "workers" not in flags:
        values.pop("workers", None)  # They were saved for the nights that have a plan.
    return values, tuple(notes)


def _choose_file_for_draft(values: dict[str, Any], folder: Path, *, has_new_goal: bool) -> None:
    plan = values.get("plan")
    if isinstance(plan, str) and plan and _is_unreadable_and_not_text(folder, plan):
        # It may be another tool's file, so it is read and not rewritten.
        goal = values.get("goal", "") if has_new_goal else ""
        if "prompt" not in values:
            values["goal"] = f"{goal}\n\nWork through the tasks in {plan}.".strip()
        plan = None
    values["plan"] = plan or _free_name(folder)


def _is_unreadable_and_not_text(folder: Path, plan: str) -> bool:
    if plan.lower().endswith((".md", ".txt")):
        return False
    return (folder / plan).exists() and _open_items(folder, plan) is None


def _free_name(folder: Path) -> str:
    """Names a file for a new plan: one that is not there, or whose items are all finished."""
    name, number = "PLAN.md", 1
    while os.path.lexists(folder / name) and _open_items(folder, name) != 0:
        number += 1
        name = f"PLAN-{number}.md"
    return name


def _open_items(folder: Path, name: str) -> int | None:
    try:
        return sum(not item.ticked for item in read_items(folder, name))
    except BadInput:
        return None


def drafted_checks(folder: Path) -> tuple[Check, ...]:
    """Returns the checks of the folder's last run, if they came from a draft and so are in no file."""
    for run_folder, created in beginnings():
        if created.origin.folder != str(folder):
            continue
        with contextlib.suppress(LoopwatchError):
            if checks := LocalRun(run_folder).run.settings.gate.checks:
                return checks if all(check.proposed for check in checks) else ()
    return ()


def chosen_folder(typed: str) -> Path:
    folder = Path(os.path.expanduser(typed))
    if not os.path.isdir(folder):
        raise BadInput(f"There is no folder {typed}. Give the project's folder.")
    return folder.resolve()


def look_for_git(folder: str) -> Bareness:
    path = chosen_folder(folder)
    has_git = locate(path) is not None and bool(user_git(path).ask("rev-parse", "--verify", "-q", "HEAD"))
    is_no_project = path in (Path.home(), Path("/"))
    return Bareness(lacks_git=not (has_git or is_no_project), is_empty=set(os.listdir(path)) <= _NOT_CONTENT)


def init_git(folder: str) -> None:
    """The first commit is empty, since nobody has said which of the folder's files belong in git."""
    path = chosen_folder(folder)
    if not look_for_git(folder).lacks_git:
        return
    git = user_git(path)
    if locate(path) is None:
        git.line("init", "--quiet", f"--initial-branch={git.ask('config', 'init.defaultBranch') or 'main'}")
    identity = []
    if not git.ask("var", "GIT_COMMITTER_IDENT"):
        identity = ["-c", "user.name=loopwatch", "-c", "user.email=loopwatch@localhost"]
    git.line(*identity, "commit", "--quiet", "--allow-empty", "--only", "--message", "Start the project")
