"""Finishes a run's worktree, and finds out before the first lap whether the checks really work in it."""

import time
from typing import Final

from loopwatch.base.text import one_line
from loopwatch.core.model import events
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import Baseline
from loopwatch.core.model.notices import Caveat, Notice
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import ENDED
from loopwatch.gate.gate import Gate
from loopwatch.gate.start_trials import is_left_broken, mend_broken_source
from loopwatch.supervisor.context import Cancelled, RunContext

_SHOW_SECONDS = 0.25
_BLIND: Final = "blind_to_worktree"
_BLIND_ADVICE = "It may be reading your own folder: through an install, a server or a path in a script."


def fill(context: RunContext) -> None:
    """Copies what git ignores, which may take a while, so it shows its progress and can be stopped."""
    settings = context.run.settings
    started = time.time()
    shown_at = started

    def progress(copied: int, total: int) -> None:
        nonlocal shown_at
        if time.time() - shown_at < _SHOW_SECONDS:
            return
        shown_at = time.time()
        doing = f"copying ignored files, {copied:,} of {total:,}" if total else "listing ignored files"
        context.show(Progress(0, shown_at, tool=doing, tool_since=started))
        context.listen()
        if context.run.pending.stop:
            raise Cancelled

    assert context.worktree
    context.worktree.fill(
        leave_installed=settings.setup is not None,
        always=settings.notes,
        env=context.shell_env,
        commands=settings.commands,
        progress=progress,
    )


def recover(context: RunContext) -> None:
    """A supervisor may have been killed with the source broken on purpose, or before it had tidied up."""
    if is_left_broken(context.folder):
        mend_broken_source(context.folder, context.snapshots)
    put_back_installs(context)


def leave(context: RunContext) -> None:
    if context.worktree:
        context.worktree.put_back_installs()
        if context.run.status in ENDED:
            context.worktree.free_slot()


def put_back_installs(context: RunContext) -> None:
    if not (context.worktree and context.worktree.put_back_installs()):
        return
    if not any(notice.kind == "installs" for notice in context.run.notices):
        text = "The worktree's code was installed into your own Python environment."
        advice = "That was undone, so it imports your folder as before."
        lap = context.run.last.number if context.run.last else 0
        context.record(events.Noticed(time.time(), Notice("installs", lap, text, advice)))


def drops_port(context: RunContext, gate: Gate, baseline: Baseline) -> bool:
    """Takes `PORT` away if a check fails because of it. The baseline must then be measured again."""
    worktree = context.worktree
    if worktree is None or worktree.facts.port_dropped:
        return False
    command = gate.worktree_trials(baseline).red_for_port(context.shell_env.get("PORT"))
    if command is None:
        return False
    worktree.drop_port()
    context.enter_worktree()
    context.end_services()  # They were started with it.
    context.record(events.PortDropped(time.time(), command))
    return True


def blind_checks(context: RunContext, gate: Gate, baseline: Baseline) -> list[Caveat]:
    if context.worktree is None:
        return []
    error = "it stays green when the worktree's source is broken"
    return [
        Caveat(_BLIND, command, error, _BLIND_ADVICE)
        for command in gate.worktree_trials(baseline).green_when_broken()
    ]


def doubt_blind_checks(context: RunContext) -> None:
    """Call it at the stop. A check that reports no tests may never have been meant to read the source."""
    run = context.run
    assert run.baseline
    blind = {caveat.command for caveat in run.baseline.caveats if caveat.kind == _BLIND}
    in_use = {check.run for check in (*run.settings.gate.checks, run.settings.gate.done) if check}
    with_tests = {check.command for check in run.baseline.results if check.tests}
    drafts = [
        Doubt(
            id="",
            kind="unproven",
            lap=run.laps[-1].number,
            summary=f"The tests of `{one_line(command, 80)}` passed with the worktree's source broken.",
            detail=_BLIND_ADVICE,
            command=command,
            why_no_revert="no file was changed",
            question=_BLIND,
            changes={command: ""},
        )
        for command in sorted(filter(None, blind & in_use & with_tests))
    ]
    context.review_doubts(lambda doubt: doubt.question == _BLIND, drafts)
