"""Looks at a folder to propose a loop, writes its loopwatch.toml, and starts it."""

import os
from collections import defaultdict
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from msgspec import structs

from loopwatch.agents.registry import find_installed
from loopwatch.base.errors import BadInput
from loopwatch.base.secrets import MASK
from loopwatch.base.size_limits import parse_settings
from loopwatch.config.proposal import (
    FIX_THE_TESTS,
    PLACEHOLDER_CHECK,
    Draft,
    ProposedLoop,
    WrittenSettings,
    propose,
    settings_text,
)
from loopwatch.config.table import several
from loopwatch.config.user_defaults import default_agent
from loopwatch.config.user_settings import load_user_settings
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import AGENT_NAMES, SETTINGS_FILE, Settings
from loopwatch.host import new_work
from loopwatch.host.finding_checks import find_checks, look_at
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import load_loops
from loopwatch.host.new_work import chosen_folder
from loopwatch.process.tree_lock import holder_of
from loopwatch.store.folder import home
from loopwatch.store.notes import read_saved

_TABLE_OF = {
    **dict.fromkeys(("agent", "command", "model"), "agent"),
    **dict.fromkeys(("done", "checks"), "gate"),
    **dict.fromkeys(("laps", "cost", "time", "until"), "budget"),
}
_SWITCHES = ("worktree", "draft")
_TURNED_OFF = {"plan": "", "reviewer": "none", "until": "none", "workers": "1"}  # What an emptied box means.
_TRIAL_SECONDS = 20  # For each check. A person is waiting.


def draft_for(folder: Path, goal: str = "", agent: str = "", command: str = "") -> Draft:
    if agent and agent not in AGENT_NAMES:
        raise BadInput(f'--agent: "{agent}" is not one of {", ".join(AGENT_NAMES)}.')
    found = find_checks(folder)
    tests = [test.command for test in found.tests if not test.missing_program]
    draft = propose(look_at(folder), tests, found.linters, find_installed(), goal.strip())
    if not (agent or command):
        # The file would override the person's default, so it must not name another agent.
        agent, command = default_agent(load_user_settings().defaults)
    if agent or command:
        return replace(draft, agent=agent, command=command)
    return draft


def without_placeholder(settings: Settings, folder: Path) -> Settings:
    """Leaves out the check that `init` writes where it finds none, unless the person has written it."""
    if (folder / PLACEHOLDER_CHECK).exists():
        return settings
    checks = tuple(check for check in settings.gate.checks if check.run != PLACEHOLDER_CHECK)
    return structs.replace(settings, gate=structs.replace(settings.gate, checks=checks))


def describe(folder: Path, draft: Draft) -> str:
    """Says what was found, and what the tests need that is not installed."""
    tests = find_checks(folder).tests
    kinds = defaultdict(list)
    for test in tests:
        kinds[f" in {test.folder}/" if test.folder else ""].append(test.kind)
    found = [f"a {' and '.join(names)} project{where}" for where, names in kinds.items()]
    found = found or ["no tests of a known kind"]
    for what, name in (("prompt", draft.prompt), ("plan", draft.plan), ("notes", draft.state)):
        if name:
            found.append(f"the {what} {name}")
    sentences = [f"Found {', '.join(found)}.", f"Agents installed: {', '.join(find_installed()) or 'none'}."]
    for test in tests:
        if test.missing_program:
            sentences.append(
                f"`{test.command}` is left out, since {test.missing_program} was not found. "
                "Install it or activate its environment, then add that to `checks`."
            )
    return " ".join(sentences)


def has_settings(folder: Path) -> bool:
    return os.path.lexists(folder / SETTINGS_FILE)


def save_draft(folder: Path, draft: Draft, *, placeholder: bool = True) -> Path:
    path = folder / SETTINGS_FILE
    try:
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(settings_text(draft, placeholder=placeholder))
    except FileExistsError:
        raise BadInput(
            f"{path} exists, and is left as it is. Start it with `loopwatch run`, or edit it."
        ) from None
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}.") from None
    return path


def _saved_document(folder: Path) -> dict[str, Any]:
    try:
        return parse_settings(read_saved(folder, SETTINGS_FILE) or "", SETTINGS_FILE)
    except BadInput:
        return {}  # Starting it will say what is wrong.


def saved_draft(folder: Path) -> Draft:
    """Returns what a form can show of the folder's settings file.

    With [loops], that is what they all inherit.
    """
    document = _saved_document(folder)
    if isinstance(document.get("agent"), str):
        document["agent"] = {"name": document["agent"]}

    def shown(value: Any) -> str:
        if isinstance(value, dict):
            return str(next((value[key] for key in ("run", "command", "acp", "name") if key in value), ""))
        return str(value)

    values: dict[str, Any] = {}
    for name in (field.name for field in fields(Draft)):
        table = document.get(_TABLE_OF[name]) if name in _TABLE_OF else document
        key = "name" if name == "agent" else name
        value = table.get(key) if isinstance(table, dict) else None
        if name in _SWITCHES:
            values[name] = bool(value)
        elif value is not None:
            values[name] = tuple(map(shown, several(value))) if name == "checks" else shown(value)
    return Draft(**values)


def _refuse_if_incomplete(draft: Draft, folder: Path) -> None:
    if not (draft.goal or draft.prompt or draft.plan):
        raise BadInput("Give a goal.")
    if not (draft.done or draft.checks or draft.draft or new_work.drafted_checks(folder)):
        raise BadInput("Give a check or a done command, or have the plan drafted with its checks.")
    if not (draft.agent or draft.command):
        raise BadInput("Give an agent: its name, or any command.")


def launch(folder: Path, draft: Draft, *, save: bool) -> list[LocalRun]:
    """A settings file that exists is never changed: what differs from it holds for this run alone."""
    from loopwatch.host.start import start

    saved = saved_draft(folder) if has_settings(folder) else None
    if saved is None:
        _refuse_if_incomplete(draft, folder)
    flags = _as_flags(draft, saved or Draft())
    if saved and saved.checks and draft.checks != saved.checks:
        # A check that was left alone keeps what the form does not show: its junit file, timeout and when.
        tables = dict(zip(saved.checks, several(_saved_document(folder)["gate"]["checks"]), strict=True))
        flags["gate"]["checks"] = [tables.get(command, command) for command in draft.checks]
    loops = load_loops(folder, None, flags)
    if saved is not None or not save:
        return start(loops)
    path = save_draft(folder, draft.of_the_project, placeholder=False)
    try:
        return start(load_loops(folder, None, _as_flags(draft, draft.of_the_project)))
    except BaseException:
        path.unlink()  # It would hold the very mistake that the person is about to mend in the form.
        raise


def _as_flags(draft: Draft, saved: Draft) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    replaced = {"goal": draft.prompt, "prompt": draft.goal, "agent": draft.command, "command": draft.agent}
    for name in (field.name for field in fields(Draft)):
        value = getattr(draft, name)
        # A new goal would set the saved plan aside, unless the plan is named with it.
        keeps_the_plan = name == "plan" and value and draft.goal != saved.goal
        if value == getattr(saved, name) and not keeps_the_plan:
            continue
        if value or name in ("checks", *_SWITCHES, *_TURNED_OFF):
            value = value or _TURNED_OFF.get(name, value)
            table = flags.setdefault(_TABLE_OF[name], {}) if name in _TABLE_OF else flags
            table["name" if name == "agent" else name] = list(value) if name == "checks" else value
        elif not replaced.get(name):
            raise BadInput(f"{SETTINGS_FILE} sets {name}, so it cannot be left empty here. Edit the file.")
    return flags


def propose_loop(folder: str) -> ProposedLoop:
    path = chosen_folder(folder)
    drafted = tuple(check.run for check in new_work.drafted_checks(path))
    lacks_git = new_work.look_for_git(folder).lacks_git
    if has_settings(path):
        return ProposedLoop(
            str(path), saved_draft(path), True, "", drafted_checks=drafted, lacks_git=lacks_git
        )
    draft = draft_for(path)
    if drafted:  # A person has read these, and they have held through a night.
        draft = replace(draft, checks=drafted, done="")
    tests = [proposal.command for proposal in find_checks(path).tests]
    linters = tuple(command for command in draft.checks if command not in (*tests, *drafted))
    if not draft.done and draft.goal == FIX_THE_TESTS:  # There are none to fix.
        draft = replace(draft, goal="", draft=not draft.checks)
    return ProposedLoop(
        folder=str(path),
        draft=draft,
        saved=False,
        found=describe(path, draft),
        untried=draft.checks,
        linters=linters,
        drafted_checks=drafted,
        lacks_git=lacks_git,
    )


def try_checks(commands: list[str], folder: str) -> list[CheckResult]:
    from loopwatch.host.gate_trial import measure_now

    path = chosen_folder(folder)
    if holder_of(home(), path):
        return []  # A lap is at work here, and its half-made code says nothing of the checks.
    flags = {"gate": {"checks": commands, "timeout": f"{_TRIAL_SECONDS}s"}}
    return measure_now(load_loops(path, None, flags, ours=False).members[0].settings, path).checks


def start_draft(draft: Draft, save: bool, folder: str) -> str:
    if any(MASK in command for command in (draft.command, draft.reviewer, draft.done, *draft.checks)):
        raise BadInput(f"A command has {MASK} in place of a secret. Type that command in full.")
    return launch(chosen_folder(folder), draft, save=save)[0].run.id


def write_settings(goal: str, agent: str, command: str) -> WrittenSettings:
    folder = Path.cwd()
    draft = draft_for(folder, goal, agent, command)
    path = save_draft(folder, draft)
    text = path.read_text(encoding="utf-8")
    return WrittenSettings(draft, describe(folder, draft), path.name, text)
