"""Reads a run's settings again, for `loopwatch reload`."""

import json
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, Refused
from loopwatch.core.model.commands import Reload
from loopwatch.core.model.external_loop import fitted
from loopwatch.core.model.settings import Settings
from loopwatch.core.model.sources import for_session
from loopwatch.core.rules import backlog
from loopwatch.core.rules.strength import given_up, weakenings
from loopwatch.core.state.run import Run
from loopwatch.gate.oracle import was_edited
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import Loop, load_loops, read_prompt
from loopwatch.host.start import inspect
from loopwatch.host.states import open_run
from loopwatch.supervisor.plan_changes import edits_for_reload


def reloaded(local_run: LocalRun) -> Reload:
    """Returns the run's settings as its file has them now, under the flags that it was started with."""
    run = local_run.run
    origin = run.created.origin
    old = run.settings
    file = Path(origin.file) if origin.file else None
    ours = run.source.starts_agent
    loop = load_loops(Path(origin.folder), file, json.loads(origin.flags), origin.loop, ours=ours).members[-1]
    new = _with_what_the_start_chose(loop, run)
    if new.plan != old.plan:
        raise BadInput("A run's plan is pinned at its start. Start a new run for another plan.")
    protection = inspect(new, Path(run.tree), origin.path, ours=ours).protection
    if loop.default_laps and run.created.settings.plan:
        # It came from the items open then.
        new = replace(new, budget=replace(new.budget, laps=old.budget.laps))
    edited = bool(old.oracle) and was_edited(new.oracle, local_run.folder)
    weaker = weakenings(old, new) + given_up(run, oracle_edited=edited)
    plan = edits_for_reload(local_run.folder, run)
    unseen = replace(plan, removed=tuple(name for name in plan.removed if not run.plan[name].removed))
    weaker += tuple(backlog.held_back(old.plan or "", unseen))
    return Reload(new, loop.origin.digest, weaker, edited, protection, plan)


def _with_what_the_start_chose(loop: Loop, run: Run) -> Settings:
    """Returns the loop's settings, with those that no reload changes as the run has them."""
    old = run.settings
    new = replace(loop.settings, name=old.name, worktree=old.worktree, after=old.after, setup=old.setup)
    new = replace(_for_its_source(new, run), draft=old.draft)
    # A draft chose its plan's name at the start, and a typed goal did not always set a saved plan aside.
    has_typed_goal = "goal" in json.loads(run.created.origin.flags)
    if old.draft != "no" or (new.plan is None and has_typed_goal):
        new = replace(new, plan=old.plan)
    if all(check.proposed for check in (*old.gate.checks, *new.gate.checks)):
        new = replace(new, gate=replace(new.gate, checks=old.gate.checks))
    if loop.agent_chosen or not run.source.starts_agent:
        new = replace(new, agent=replace(new.agent, name=old.agent.name))
    return new


def _for_its_source(new: Settings, run: Run) -> Settings:
    """Fits the settings to a loop that another program runs, as was done at its start."""
    old = run.settings
    if run.external.loop and run.source.runs_unasked:
        return fitted(new, run.external.loop, run.tree)
    if run.source.takes_turns:
        return replace(for_session(new), goal=new.goal or old.goal)
    if not run.external.loop:
        return new
    new = replace(new, fallback=(), log=old.log)
    if not new.goal and old.prompt_file:
        return replace(new, goal=read_prompt(Path(run.tree), old.prompt_file), prompt_file=old.prompt_file)
    return new


def preview_reload(run: str) -> list[str]:
    return list(reloaded(open_run(run)).weaker)


def apply_reload(caller: Caller, run: str, request_id: str, agreed_weaker: list[str]) -> None:
    local_run = open_run(run)
    command = reloaded(local_run)
    if unseen := [sentence for sentence in command.weaker if sentence not in agreed_weaker]:
        raise Refused(
            f"The settings have been edited again, and {unseen[0]}. Reload once more to see it all."
        )
    local_run.who = caller.who
    local_run.send(command, None, request_id)
