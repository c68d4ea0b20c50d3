"""Failures that pass: the loop waits them out, and spends no lap on them."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import loopwatch
from loopwatch.core.fold import fold
from loopwatch.core.model import events
from loopwatch.core.model.settings import Agent, Budget, GateSettings, Settings
from loopwatch.core.model.usage import AgentResult, Block
from loopwatch.core.rules import blocks, steps
from loopwatch.supervisor.sources import own
from loopwatch.views.alerts import alert_for
from tests.agents.replay import lines
from tests.support.project import PROMISE, wait_until

DONE = ("--done", "test -f fin")


def test_an_unknown_failure_after_work_is_waited_out_and_costs_no_lap(project):
    script = "case $CALL in 1) echo half > work.txt;; 2) echo 'Flux is low.'; exit 1;; *) touch fin;; esac"
    project.start(script, *DONE)
    blocked = project.wait_for("blocked")["blocked"]
    assert (blocked["cause"], blocked["message"]) == ("error", "Flux is low.")

    project.loopwatch("resume", expect=0)
    assert project.wait_for("done")["spent"]["laps"] == 2


def test_a_failure_after_the_models_first_reply_is_waited_out_even_in_the_first_lap(project):
    reply = {"id": "m", "content": [{"type": "text", "text": "Looking."}], "usage": {"input_tokens": 9}}
    failure = {"type": "result", "subtype": "success", "is_error": True, "result": "Flux is low."}
    stream = lines({"type": "assistant", "message": reply}, failure | {"total_cost_usd": 0.25})
    project.write("stream", stream, under=project.outside)
    project.start('cat "$OUT/stream"; exit 1', *DONE)
    status = project.wait_for("blocked")

    assert (status["blocked"]["cause"], status["spent"]["laps"]) == ("error", 0)


@pytest.mark.slow
def test_an_outage_of_twenty_seconds_passes(project):
    script = """
        if [ ! -f work.txt ]; then echo half > work.txt; date +%s > "$OUT/down"; exit; fi
        if [ $(($(date +%s) - $(cat "$OUT/down"))) -lt 20 ]; then
            echo 'API Error: Connection lost mid-response. The response above may be incomplete.'; exit 1
        fi
        touch fin
    """
    project.run(script, *DONE, expect=0)
    assert project.status()["spent"]["laps"] == 2
    assert len(project.verdicts()) <= 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "laps"),
    [
        ("""echo "You've hit your org's monthly usage limit"; exit 1""", 1),
        ("[ $CALL = 1 ] || exit 9; echo half > work.txt", 2),
    ],
)
def test_the_fallback_takes_the_lap(project, script, laps):
    project.write("loopwatch.toml", '[agent]\nfallback = [{ command = "touch fin" }]')
    project.run(script, *DONE, expect=0)
    assert project.status()["spent"]["laps"] == laps


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    ["printf 'A request with no key now gets:\\n\\nInvalid API key\\n'", "echo 'Flux is low.'; exit 1"],
)
def test_a_lap_that_did_work_is_a_lap_whatever_it_says(project, script):
    project.run(f"echo $CALL >> work.txt; {script}", *DONE, "--laps", 2, expect=1)
    assert project.verdicts() == ["failed", "failed"]


def test_an_echoed_prompt_is_no_claim(project):
    project.write("PROMPT.md", f"Add search. When it all works, print:\n\n{PROMISE}\n")
    command = "cat >&2; echo more >> work.txt; echo 'I made a start.'"
    flags = ("--prompt", "PROMPT.md", "--check", "true", "--laps", 2, "--command", command)
    project.loopwatch("run", *flags, expect=1)
    assert [lap["claimed"] for lap in project.status()["laps"]] == [False, False]


def night_of_blocks(*causes, seconds_a_try=0):
    """Each agent fails for ever with its cause. Gives the time at which a person is asked, and the alerts."""
    first, *fallback = (Agent(command=f"agent{number}") for number in range(len(causes)))
    settings = Settings("night", "Finish", first, GateSettings(), Budget(), fallback=tuple(fallback))
    run = fold.begin(events.RunCreated(0, 1, "id", "/tree", settings, events.Origin("/tree")))
    now, alerts = 0.0, []

    def record(event):
        fold.apply(run, event)
        alerts.extend(filter(None, [alert_for(run, event)]))

    while run.status != "waiting":
        match steps.go_on(run, now):
            case steps.StartLap(agent=agent):
                record(events.LapStarted(now, len(run.laps) + 1, "tree", agent))
                now += seconds_a_try
                record(events.LapEnded(now, 0, AgentResult(block=Block(causes[agent], "No.")), 1))
            case steps.Wait(agent=agent, until=now):
                record(events.WaitEnded(now, agent))
            case steps.Note(event=event):
                record(event)
    assert (run.reason, run.spent.laps) == ("blocked", 0)
    return now, alerts


@pytest.mark.parametrize("agents", [1, 3])
@pytest.mark.parametrize("seconds_a_try", [0, 60])
def test_a_person_is_asked_after_about_half_an_hour_and_not_woken_before(agents, seconds_a_try):
    asked_at, alerts = night_of_blocks(*["error"] * agents, seconds_a_try=seconds_a_try)

    assert blocks.LONGEST_ERROR_SECONDS <= asked_at <= 31 * 60 + 10 * agents * seconds_a_try
    assert [alert.kind for alert in alerts if alert.wake] == ["escalation"]


def test_a_fallback_that_fails_does_not_end_the_wait_for_a_quota():
    assert night_of_blocks("quota", "error")[0] > 5 * 3600


@pytest.mark.parametrize(
    ("script", "printed", "changed", "hangs"),
    [
        ("sleep 600", False, False, True),
        ("sleep 600", True, False, False),
        ("sleep 600", False, True, False),
        ("while :; do :; done", False, False, False),
    ],
)
def test_a_silent_agent_hangs_only_if_it_does_nothing_at_all(script, printed, changed, hangs, monkeypatch):
    monkeypatch.setattr(own, "IDLE_CPU_SECONDS", 0.05)
    with subprocess.Popen(["sh", "-c", f"({script}) & wait"]) as keeper:
        (agent,) = wait_until(psutil.Process(keeper.pid).children)
        try:
            watch = own.SilenceWatch(keeper.pid, lambda: changed)
            assert not watch.hangs(own.START_SECONDS, has_printed=printed)
            used = sum(agent.cpu_times()[:2])
            wait_until(lambda: "sleep" in script or sum(agent.cpu_times()[:2]) > used + 0.1)
            assert watch.hangs(own.PATIENCE_SECONDS, has_printed=printed) == hangs
        finally:
            for process in (*agent.children(), agent):
                process.kill()


@pytest.fixture
def own_install(project):
    """A copy of the package that this test's runs use, and that it may therefore change."""
    copy = project.root / "install/loopwatch"
    shutil.copytree(Path(loopwatch.__file__).parent, copy)
    project.env["PYTHONPATH"] = str(copy.parent)
    probe = [sys.executable, "-c", "import loopwatch; print(loopwatch.__file__)"]
    assert str(copy) in subprocess.check_output(probe, cwd=project.tree, env=project.env, text=True)
    return copy


def shorten_the_patience(install):
    module = install / "supervisor/sources/own.py"
    module.write_text(f"{module.read_text()}\nSTART_SECONDS, PATIENCE_SECONDS = 1, 3\n")


@pytest.mark.slow
@pytest.mark.parametrize("has_worked", [False, True])
def test_a_silent_agent_is_cut(project, own_install, has_worked):
    shorten_the_patience(own_install)
    project.start(f"[ $CALL -le {int(has_worked)} ] || sleep 600; echo half | tee work.txt", *DONE)
    status = project.wait_for("blocked" if has_worked else "waiting")

    assert [lap["cut"] for lap in status["laps"]] == [None] * has_worked + ["silent"]
    if has_worked:
        assert status["blocked"]["cause"] == "error"
    else:
        assert status["reason"] == "broken" and "printed nothing" in status["summary"]


@pytest.mark.slow
def test_a_command_that_does_not_speak_acp_is_broken(project, own_install):
    shorten_the_patience(own_install)
    project.loopwatch("run", "Finish", "--acp", "echo Welcome; sleep 600", *DONE, expect=4)

    assert "no answer over ACP" in project.status()["summary"]


@pytest.mark.slow
@pytest.mark.parametrize("checks", [DONE, ("--files", "fin")], ids=["before a check", "before a lap"])
def test_no_lap_is_burnt_while_an_upgrade_has_taken_the_files_away(project, own_install, checks):
    project.start("if [ $CALL = 1 ]; then await go; touch half; else echo x > fin; claim; fi", *checks)
    project.reached("go")
    away = own_install.rename(own_install.with_name("away"))
    project.release("go")
    wait_until(lambda: project.handle().run.laps[0].result)
    time.sleep(1)  # The outage itself.
    away.rename(own_install)

    wait_until(lambda: project.status()["status"] in ("done", "waiting"))
    assert [lap["exit_code"] for lap in project.status()["laps"]] == [0, 0]
    assert project.verdicts()[-1] == "verified"


@pytest.mark.slow
@pytest.mark.parametrize(("time", "reason"), [("1h", "unconfirmed"), ("9s", "broken")])
def test_a_check_that_is_red_without_the_lap_is_waited_for_and_rolls_nothing_back(project, time, reason):
    # The service is down for the lap's six runs, and for one on the last verified tree.
    check = 'for down in "$OUT"/down*; do ! rm "$down" 2>/dev/null; exit; done'
    script = 'echo work > work.txt; for n in 1 2 3 4 5 6 7; do touch "$OUT/down$n"; done; claim'
    project.run(script, "--check", check, "--on-fail", "rollback", "--time", time)
    assert (project.status()["reason"], project.read("work.txt")) == (reason, "work\n")


@pytest.mark.slow
def test_the_status_says_that_the_gate_waits_for_a_check(project):
    script = 'echo work > work.txt; touch "$OUT/down"'
    project.start(script, "--check", 'test ! -e "$OUT/down"', "--on-fail", "rollback")
    wait_until(lambda: "is red without this lap too" in project.status()["summary"])
    assert "The gate is waiting" in project.loopwatch("status").stdout
    project.loopwatch("stop", "--yes")
