"""SIGKILL at seeded random points, each followed by whatever a person would do next.

LOOPWATCH_TEST_SEEDS=100 tries more seeds.
"""

import contextlib
import os
import random
import time

import psutil
import pytest

from loopwatch.base.errors import Refused
from loopwatch.core.model import commands
from tests.support.project import is_alive, shell_is_alive, wait_until
from tests.support.shop import DONE, FIX, metered, reply
from tests.support.terminal import Terminal

KILLS_A_SEED = 25
AGENT = f"""
    for pid in $(cat "$OUT/pids"); do
        {shell_is_alive("$pid")} && echo $pid >> "$OUT/two-agents"
    done
    echo $LAP >> "$OUT/laps"
    echo $$ > "$OUT/pids"
    setsid sleep 600 & echo $! >> "$OUT/pids"; echo $! >> "$OUT/children"
    {reply(1, 1000)}; echo >> "$OUT/replies"
    echo $LAP > code.txt
    sleep 0.1
    if [ -e "$OUT/may-finish" ]; then {FIX}; fi
    claim
"""


def lines(project, name):
    return (project.outside / name).read_text().split("\n")[:-1]


def supervisor_of(project):
    """The journal may still name an earlier supervisor, whose pid could be anyone's by now."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(project.handle().run.pid or os.getpid())
        return process if str(project.handle().folder.path) in process.cmdline() else None


def keepers_of(supervisor):
    return [each for each in supervisor.children(recursive=True) if "keeper.py" in " ".join(each.cmdline())]


def carry_on(project, answers):
    handle = project.handle()
    assert handle.run.status != "done"
    if handle.run.escalation:
        assert handle.run.reason == "spent", handle.run.escalation.why
        answers.append(f"answer {len(answers)}.")
        handle.send(commands.Retry(answers[-1], commands.More(laps=2)), handle.run.escalation.number)
    elif handle.run.status == "interrupted":
        assert not handle.run.bug, project.supervisor_logs()
        with contextlib.suppress(Refused):
            handle.send(commands.Resume())


def kill_one(project, victim, chance):
    """False if it was not there to be killed."""
    if victim == "screen":
        with Terminal(project, "attach") as screen:
            time.sleep(chance.uniform(0, 1.5))
            screen.process.kill()
        return True
    time.sleep(chance.uniform(0, 0.5))  # The point of the kill, not a wait for anything.
    with contextlib.suppress(psutil.Error):
        supervisor = supervisor_of(project)
        keepers = keepers_of(supervisor) if supervisor else []
        targets = {"supervisor": [supervisor], "keeper": keepers and [chance.choice(keepers)]}
        chosen = targets.get(victim, keepers and [supervisor, *keepers])
        for process in filter(None, chosen):
            process.kill()
        if supervisor and supervisor in chosen:
            wait_until(lambda: not is_alive(supervisor.pid))
        return any(chosen)
    return False


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", 2))))
def test_no_kill_loses_anything_or_ends_in_a_false_done(inside_project, seed):
    project, chance, answers = inside_project, random.Random(seed), []
    (project.outside / "pids").touch()
    limits = '[budget]\nlaps = 2\ncost = "none"\nidle_laps = "none"\nstalled_laps = "none"\n'
    project.write("loopwatch.toml", metered(project, AGENT) + limits)
    project.loopwatch("run", "Fix it", "--done", f"sleep 0.05; {DONE}", "--detach", expect=0)

    victims = chance.choices(["supervisor", "keeper", "both", "screen"], [5, 3, 1, 1], k=KILLS_A_SEED)
    for victim in victims:
        while not kill_one(project, victim, chance):
            carry_on(project, answers)
        carry_on(project, answers)
    project.release("may-finish")
    while project.loopwatch("wait").returncode:
        carry_on(project, answers)

    handle = project.handle()
    run = handle.run
    assert project.read("code.txt") == "fixed\n"
    assert not (project.outside / "two-agents").exists()
    assert [pid for pid in lines(project, "children") if is_alive(int(pid))] == []
    started = lines(project, "laps")
    assert len(set(started)) == len(started) <= run.spent.laps == len(run.laps)
    assert all(lap.verdict for lap in run.laps)
    logs = [handle.folder.lap(lap.attempt).raw for lap in run.laps]
    assert run.spent.cost == sum(log.exists() and b"output_tokens" in log.read_bytes() for log in logs)
    # What a killed keeper had not yet written down is the one thing that cannot be known.
    assert run.spent.cost >= len(lines(project, "replies")) - victims.count("keeper") - victims.count("both")
    retries = [
        each.request.command for each in run.answers if isinstance(each.request.command, commands.Retry)
    ]
    assert [retry.message for retry in retries] == answers
