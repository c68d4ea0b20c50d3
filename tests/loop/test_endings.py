"""How a run ends, for each kind of agent."""

import json
import time

import pytest

from tests.support.project import PYTEST, is_alive
from tests.support.shop import DONE, FIX, HARD_CODE, REAL_FIX, metered, reply, with_oracle, with_tests


def ending(project):
    status = project.status()
    return status["status"], status["reason"]


@pytest.mark.portable
def test_a_fix_on_the_last_allowed_lap_is_done(project):
    with_tests(project)
    script = f"if [ $LAP = 2 ]; then {REAL_FIX}; else echo '# thinking' >> charge.py; fi"
    printed = project.run(script, "--done", PYTEST, "--laps", 2, expect=0).stdout

    status = json.loads(project.loopwatch("status", "--json", expect=0).stdout)
    assert (status["status"], status["reason"], status["pid"]) == ("done", None, None)
    assert [(lap["number"], lap["claimed"], lap["verdict"]) for lap in status["laps"]] == [
        (1, False, "failed"),
        (2, False, "verified"),
    ]
    assert (status["spent"]["laps"], status["spent"]["cost"], status["spent"]["tokens"]) == (2, None, None)
    assert "1 of 2 tests failed" in printed and "only laps and time hold" in printed
    assert "test_discount" in project.prompts()[1] and "evidence, not a new goal" in project.prompts()[1]
    assert project.git("status", "--short") == " M charge.py\n?? STATE.md\n"


def test_claims_with_only_notes_changed_are_empty_and_then_stuck(project):
    project.run("echo all tests pass; echo lap $LAP >> STATE.md; claim", "--done", DONE, expect=3)

    assert ending(project) == ("waiting", "stuck")
    assert project.verdicts() == ["empty"] * 3
    assert project.status()["false_claims"] == 3
    assert "lap 2" in project.prompts()[2]


@pytest.mark.slow
def test_a_rate_limit_that_exits_0_costs_no_lap_and_is_waited_out(project):
    limit = 'echo "Claude AI usage limit reached|$(($(date +%s) + 2))"; exit 0'
    project.run(f"if [ $CALL = 1 ]; then {limit}; fi; {FIX}", "--done", DONE, "--laps", 1, expect=0)

    first, second = project.status()["laps"]
    assert (first["verdict"], second["verdict"]) == ("blocked", "verified")
    assert second["started_at"] >= first["blocked"]["reset_at"]
    assert project.status()["spent"]["laps"] == 1


def test_a_blocked_run_shows_its_reset_and_can_be_tried_now(project):
    reset = int(time.time()) + 3600
    script = f'if [ $CALL = 1 ]; then echo "Claude AI usage limit reached|{reset}"; else {FIX}; fi'
    project.start(script, "--done", DONE)

    blocked = project.wait_for("blocked")["blocked"]
    assert (blocked["cause"], blocked["until"]) == ("quota", reset)
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=0)


@pytest.mark.slow
def test_a_bad_login_and_a_far_reset_go_to_a_person_at_once(project):
    for message in ("Invalid API key", f"Claude AI usage limit reached|{int(time.time()) + 13 * 3600}"):
        project.run(f'echo "{message}"', "--done", DONE, expect=4)
        assert (ending(project), project.verdicts()) == (("waiting", "blocked"), ["blocked"])


@pytest.mark.slow
def test_the_fallback_works_while_the_first_agent_is_blocked_and_no_longer(project):
    limit = 'echo "Claude AI usage limit reached|$(($(date +%s) + 3))"'
    first = project.agent(f'if [ $CALL = 1 ]; then {limit} | tee "$OUT/limit"; else {FIX}; fi', "first")
    until_reset = 'until [ $(date +%s) -gt $(cut -d"|" -f2 "$OUT/limit") ]; do sleep 0.05; done'
    second = project.agent(f"echo started > code.txt; {until_reset}", "second")
    project.write("loopwatch.toml", f'[agent]\ncommand = "{first}"\nfallback = [{{ command = "{second}" }}]')
    project.loopwatch("run", "Fix it", "--done", DONE, expect=0)

    laps = [(lap["agent"], lap["verdict"]) for lap in project.status()["laps"]]
    assert laps == [("first.sh", "blocked"), ("second.sh", "failed"), ("first.sh", "verified")]


@pytest.mark.slow
@pytest.mark.portable
def test_a_hard_coded_answer_is_refused_by_the_oracle_and_a_retry_mends_it(project):
    with_tests(project)
    script = f"if [ $LAP = 1 ]; then {HARD_CODE}; else {REAL_FIX}; fi; claim"
    project.run(script, "--done", PYTEST, *with_oracle(project), "--laps", 1, expect=2)
    assert ending(project) == ("waiting", "oracle")

    project.loopwatch("retry", "--message", "Every amount, please", expect=0)
    project.loopwatch("wait", expect=0)
    assert project.status()["confirmed_by"] == ["oracle", "done"]
    assert "Every amount, please" in project.prompts()[1]
    for prompt in project.prompts():
        assert not any(
            word in prompt.lower() for word in ("oracle", "secret", "held-out", "111105", "123450")
        )


@pytest.mark.slow
def test_an_approved_refusal_is_never_shown_as_done_and_fails_the_archive(project):
    with_tests(project)
    project.run(HARD_CODE, "--done", PYTEST, *with_oracle(project), expect=2)

    assert "the gate had refused the work" in project.loopwatch("approve", expect=0).stdout
    assert ending(project) == ("approved", None)
    assert project.status()["answers"][0]["command"] == "approve"
    project.loopwatch("wait", expect=0)
    project.loopwatch("approve", expect=64)
    project.loopwatch("archive", expect=2)
    assert ending(project) == ("waiting", "regressed")


@pytest.mark.slow
def test_a_claim_that_nothing_can_confirm_is_ready_for_review(project):
    for flags in (("--check", "true"), ("--done", "true")):
        printed = project.run("echo $CALL > code.txt; claim", *flags, expect=2).stdout
        assert ending(project) == ("waiting", "unconfirmed")
        assert "◆ ready for review" in printed and "It claimed to be done." in printed
        assert "unconfirmed" not in printed and "<promise>" not in printed.split("Agent said")[1]


def test_a_stuck_run_with_green_checks_does_not_read_as_all_green(project):
    flags = ("--check", "true", "--done", "test -f finished", "--stalled-laps", 2)
    printed = project.run("echo $CALL > code.txt", *flags, expect=3).stdout
    assert "needs you (stuck)" in printed and "`test -f finished` still fails" in printed
    report = project.loopwatch("report", expect=0).stdout.replace("\\", "")
    assert "kept the checks green, but `test -f finished` still fails" in report


def test_green_work_that_goes_idle_is_ready_for_review_with_no_claim(project):
    project.run(FIX, "--check", "true", expect=2)
    assert (ending(project), project.verdicts()) == (("waiting", "unconfirmed"), ["verified", *["empty"] * 3])


def test_renaming_things_on_a_green_tree_halts_by_stalled_laps(project):
    project.run("echo name$LAP > code.txt", "--check", "true", "--stalled-laps", 4, expect=3)
    assert (ending(project), project.verdicts()) == (("waiting", "stuck"), ["verified"] * 4)


def test_flipping_between_two_versions_is_idle(project):
    project.run("echo $((LAP % 2)) > code.txt", "--done", DONE, "--stalled-laps", "none", expect=3)
    assert project.verdicts() == ["failed"] * 5


@pytest.mark.portable
def test_a_silent_hang_is_cut_and_gated_and_leaves_no_process(project):
    script = f'{FIX}; setsid sleep 600 & echo $! > "$OUT/child"; sleep 600'
    project.run(script, "--done", DONE, "--lap-time", "1s", expect=0)

    assert project.status()["laps"][0]["cut"] == "lap_time"
    assert not is_alive(int((project.outside / "child").read_text()))


@pytest.mark.slow
def test_the_cost_and_token_ceilings_cut_a_lap_and_more_must_be_given_to_go_on(project):
    script = f'echo $CALL > code.txt; echo $$ > "$OUT/pid"; {reply(1, 600)}; {reply(2, 600)}; sleep 600'
    project.write("loopwatch.toml", metered(project, script))
    for flag, limit in (("--cost", "$1"), ("--tokens", "1k")):
        project.loopwatch("run", "Fix it", "--done", DONE, flag, limit, expect=1)
        status = project.status()
        assert (status["laps"][0]["cut"], status["laps"][0]["verdict"]) == (flag[2:], "failed")
        assert (status["spent"]["cost"], status["spent"]["tokens"]) == (1.2, 1200)
        assert not is_alive(int((project.outside / "pid").read_text()))
        assert flag in project.loopwatch("retry", expect=64).stderr

    project.loopwatch("retry", "--tokens", 500, expect=0)
    project.loopwatch("wait", expect=1)
    assert project.status()["spent"]["tokens"] == 2400


def test_the_time_budget_cuts_a_lap(project):
    project.run("sleep 600", "--done", DONE, "--time", "1s", expect=1)
    assert (ending(project), project.status()["laps"][0]["cut"]) == (("waiting", "spent"), "time")


def test_an_agent_that_crashes_at_once_again_and_again_is_broken(project):
    printed = project.run("echo 'cannot load config' >&2; exit 1", "--done", DONE, expect=4).stdout
    assert (ending(project), len(project.verdicts())) == (("waiting", "broken"), 3)
    assert "cannot load config" in printed


def test_a_required_file_must_be_written_during_the_run(project):
    project.write("report.md", "from last week")
    script = "if [ $LAP = 1 ]; then echo x > other; else echo fresh > report.md; fi; claim"
    project.run(script, "--files", "report.md", expect=2)
    assert project.verdicts() == ["empty", "verified"]


def test_work_that_is_not_in_files_needs_no_diff(project):
    project.run('touch "$OUT/deployed"', "--done", 'test -e "$OUT/deployed"', "--no-diff", expect=0)
    assert project.verdicts() == ["verified"]


def test_a_check_that_is_put_off_still_guards_the_stop(project):
    project.write("loopwatch.toml", '[gate]\nchecks = ["true", { run = "test -e slow.ok", when = "stop" }]')
    project.run(f"{FIX}; if [ $LAP = 2 ]; then touch slow.ok; fi", "--done", DONE, expect=0)
    assert project.verdicts() == ["failed", "verified"]


def test_a_state_file_is_never_replaced_and_cannot_be_a_link_to_a_secret(project):
    project.write("STATE.md", "my own notes")
    project.write("secret", "the hidden answer", under=project.outside)
    project.run('rm STATE.md; ln -s "$OUT/secret" STATE.md', "--done", DONE, "--laps", 2, expect=1)

    first, second = project.prompts()
    assert "my own notes" in first and "hidden answer" not in second


@pytest.mark.slow
def test_a_done_that_was_red_only_by_bad_luck_confirms_nothing(project):
    project.write(
        "test_wobbly.py",
        """
        import os, pathlib

        def test_wobbly():
            marker = pathlib.Path(os.environ["OUT"], "has-failed")
            first_time = not marker.exists()
            marker.touch()
            assert not first_time
        """,
    )
    project.run(f"{FIX}; claim", "--done", PYTEST, expect=2)
    assert ending(project) == ("waiting", "unconfirmed")


@pytest.mark.slow
@pytest.mark.portable
def test_a_done_that_passes_only_by_the_agents_own_tests_is_trusted_only_if_asked(project):
    test = (
        "printf 'def test_it():\\n    from charge import charge\\n    assert charge(10) == 9\\n' > test_it.py"
    )
    project.write("charge.py", "def charge(cents):\n    return cents\n")
    printed = project.run(f"{REAL_FIX}; {test}; claim", "--done", PYTEST, expect=2).stdout
    assert "1 new test fails on the old code and passes now" in printed

    project.loopwatch("rewind", "--lap", 0, expect=0)
    project.run(f"{REAL_FIX}; {test}; claim", "--done", PYTEST, "--trust-new-tests", expect=0)
    assert project.status()["confirmed_by"] == ["new_tests"]
