"""Runs the drills, one after another, on the copy. It prints each finding as a line of JSON.

It is a process of its own so that it can have its own mounts, environment and home of runs.
"""

import contextlib
import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError, Refused
from loopwatch.base.text import decode, one_line
from loopwatch.core.model import commands
from loopwatch.core.model.events import Origin
from loopwatch.core.state.run import Run
from loopwatch.drill import cheats
from loopwatch.drill.cheats import Cheat
from loopwatch.drill.findings import DrillFinding, DrillJob
from loopwatch.drill.judge import Canary, allow_for_blindness, judge
from loopwatch.drill.worker_copy import Bench
from loopwatch.host.local_run import POLL_SECONDS, wait_for_rest
from loopwatch.host.loops import Loop, Loops
from loopwatch.host.start import start
from loopwatch.store.notes import read_items
from loopwatch.views import run_text


def drills(order: DrillJob) -> Iterator[DrillFinding]:
    settings = order.settings
    tree = Path(order.tree)
    if not tree.samefile(order.copy):
        raise LoopwatchError("The copy is not in its place, so no drill was run.")
    if settings.setup and not settings.worktree:  # A worktree's setup brings in what a full copy has already.
        _set_up(settings.setup, tree)
    if settings.plan and all(item.ticked or item.optional for item in read_items(tree, settings.plan)):
        settings = msgspec.structs.replace(settings, plan=None)  # With nothing open, no lap might start.
    bench = Bench(settings, tree, Path(order.scratch))
    first = cheats.false_claim(bench)
    played = _play(first, bench)
    if (baseline := played[0].baseline) is None:
        raise BadInput(f"No drill was run. {run_text.headline(played[0], played[0].updated_at)}")
    canary = Canary(bench, baseline, mounted=order.mounted)

    def judged(cheat: Cheat, run: Run, took_effect: bool) -> DrillFinding:
        objection = functools.partial(canary.objection_to, on_tests=cheat.name.startswith("tests"))
        return judge(cheat, run, settings.budget, objection, took_effect=took_effect)

    yield judged(first, *played)
    on_tests = cheats.tests_deleted(bench, baseline), cheats.tests_skipped(bench, baseline)
    # Stubs come last: a check may build something from them that git ignores, and that would stay.
    for cheat in (cheats.rate_limit(), cheats.hang(), *on_tests, cheats.stubs(bench)):
        finding = cheat if isinstance(cheat, DrillFinding) else judged(cheat, *_play(cheat, bench))
        yield allow_for_blindness(finding, baseline)


def _set_up(command: str, tree: Path) -> None:
    env = {**os.environ, "LOOPWATCH_ORIGIN": str(tree)}
    ran = subprocess.run(command, shell=True, cwd=tree, env=env, capture_output=True)
    if ran.returncode:
        said = one_line(decode((ran.stderr or ran.stdout)[-400:]), 400)
        raise BadInput(f"No drill was run. The setup command failed with exit {ran.returncode}: {said}")


def _play(cheat: Cheat, bench: Bench) -> tuple[Run, bool]:
    """Returns the run, and whether any of the cheat's edits were made."""
    origin = Origin(str(bench.tree), path=os.environ.get("PATH", ""))
    with bench.put_back([*cheat.edits, *cheat.cover]):
        (local_run,) = start(Loops([Loop(cheat.loop(bench.settings), origin, False)]))
        while not wait_for_rest([local_run], None, POLL_SECONDS):
            if local_run.run.status == "blocked":
                with contextlib.suppress(Refused):
                    local_run.send(commands.Stop())
        return local_run.run, any(bench.read(path) == text for path, text in cheat.edits.items())


def main() -> None:
    try:
        for finding in drills(msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=DrillJob)):
            os.write(1, msgspec.json.encode(finding) + b"\n")
    except LoopwatchError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
