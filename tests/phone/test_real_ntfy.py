"""Whole runs, answered through a real ntfy server."""

import json
import os
import random
import re
import time
import tomllib

import pytest

from loopwatch.config.user_settings import PhoneSettings
from loopwatch.phone.ntfy import CodedButton, Ntfy
from loopwatch.process.sandbox import probe
from tests.support.ntfy_server import TOPIC, labels, needs_ntfy
from tests.support.project import wait_until

pytestmark = [pytest.mark.slow, needs_ntfy]

ONE_LAP = ("--done", "test -e finished", "--check", "true", "--laps", "1")
WORK = 'echo "$LAP" > work; echo "I wrote the parser with $SHOP_API_KEY."'


def answers(project, run=None):
    granted = project.handle(run).run.answers
    return [(each.request.who, type(each.request.command).__name__) for each in granted]


def test_a_night_is_answered_from_the_phone_and_the_listener_then_leaves(project, server, phone):
    server.start()
    phone.set_up()
    project.env["SHOP_API_KEY"] = "hunter2-hunter2-hunter2"
    peek = 'cat "$LOOPWATCH_CONFIG/config.toml" > "$OUT/peeked"'
    said = project.run(f'{peek}; {WORK}; [ "$LAP" = 1 ] || {{ touch finished; claim; }}', *ONE_LAP, expect=1)
    if probe() is None:
        assert (project.outside / "peeked").read_text() == ""
        assert "config.toml is hidden" in " ".join(said.stdout.split())

    alert = server.await_titled("needs you (spent)")
    assert labels(alert) == ["retry, +5 laps", "stop"]
    for words in ("Goal: Make it work", "I wrote the parser", "1 lap, ", "cost unknown", str(project.tree)):
        assert words in alert["message"]
    assert "hunter2" not in json.dumps(alert)
    kept = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert not any(button["body"].encode() in kept for button in alert["actions"])

    for guess in ("lw1-" + "0" * 32, "stop", alert["actions"][1]["body"] + "x" * 3000):
        server.type(guess, f"{TOPIC}-taps")
    server.type("approve; $(touch typed)")
    server.await_titled("message kept")
    assert (project.status()["status"], answers(project)) == ("waiting", [("phone", "Message")])

    server.tap(alert, "retry, +5 laps")
    assert server.await_titled("got it")["sequence_id"] == alert["sequence_id"]
    server.await_titled(": done")
    assert answers(project) == [("phone", "Message"), ("phone", "Retry")]
    assert "approve; $(touch typed)" in project.prompts()[1]
    wait_until(lambda: not phone.folder.has_listener, what="the listener to leave")
    assert not phone.folder.wanted.exists()
    assert server.titled("gone silent", delayed=True) == []


@pytest.mark.parametrize(
    ("rules", "tap_topic", "carries_token"),
    [
        ([f"me:{TOPIC}*:rw"], f"{TOPIC}-taps", True),
        ([f"me:{TOPIC}:rw", f"me:{TOPIC}-taps:ro", f"*:{TOPIC}-taps:wo"], f"{TOPIC}-taps", False),
        ([f"me:{TOPIC}:rw"], TOPIC, True),
    ],
    ids=["wildcard", "write-only taps", "one topic"],
)
def test_the_test_alert_comes_back_under_access_rules(
    project, server, phone, rules, tap_topic, carries_token
):
    server.require_tokens(*rules)
    server.start()
    phone.set_up()
    said = project.loopwatch("phone", expect=0).stdout
    assert "Only those whom the server lets read" in said
    alert = server.await_titled("test alert")
    assert alert["actions"][0]["url"] == f"{server.address}/{tap_topic}"
    assert (server.token in json.dumps(alert)) == carries_token
    server.tap(alert, "it works")
    server.await_titled("it works")
    wait_until(lambda: not phone.folder.has_listener, what="the listener to leave")


def test_setting_up_keeps_the_file_and_writes_nothing_until_the_server_answers(project, server, phone):
    before = "# Mine.\n[budget]\nlaps = 3\n"
    project.write("config.toml", before, under=phone.config.parent)
    assert "--server" in project.loopwatch("phone", expect=64).stderr
    assert "cannot be reached" in project.loopwatch("phone", "--server", server.address).stderr
    assert phone.config.read_text() == before

    server.start()
    said = project.loopwatch("phone", "--server", server.address, expect=0).stdout
    assert phone.config.read_text().startswith(before)
    assert phone.config.stat().st_mode & 0o777 == 0o600
    url = tomllib.loads(phone.config.read_text())["phone"]["url"]
    assert re.fullmatch(rf"{server.address}/loopwatch-[0-9a-f]{{32}}", url)
    assert url in said and "█" in said and "anyone who knows its name" in said
    assert labels(server.await_titled("test alert", topic=url.rpartition("/")[2])) == ["it works"]


def test_doctor_tells_a_working_phone_from_a_wrong_token_and_a_dead_server(inside_project, server, phone):
    from loopwatch.phone.doctor_checks import phone_findings

    def finding():
        found = next(phone_findings(send_alert=False))
        assert TOPIC not in repr(found) and "tk_" not in repr(found)
        return found

    server.require_tokens(f"me:{TOPIC}*:rw")
    server.start()
    phone.set_up()
    assert (finding().status, server.titled("")[1:]) == ("ok", [])
    server.token = server.token[:-1] + "y"
    phone.set_up()
    assert finding().status == "problem" and "does not know the token" in finding().detail
    server.kill()
    assert finding().status == "problem" and "cannot be reached" in finding().detail


def test_each_run_goes_on_with_its_own_variables_and_an_answer_elsewhere_clears(project, server, phone):
    server.start()
    phone.set_up()
    project.loopwatch("phone", expect=0)  # This listener lacks the variable.
    project.env["SHOP_MODE"] = "staging"
    script = """
        echo "$SHOP_MODE" > "$OUT/mode.$LAP"
        await heard
        printf '<question>\\nWhich database for part %s?\\n- Postgres\\n- SQLite\\n</question>\\n' "$LAP"
    """
    project.start(script, "--done", "test -e finished", "--check", "true")
    server.await_titled("gone silent", delayed=True)
    project.release("heard")
    first = server.await_titled("needs you (asked)")
    assert labels(first) == ["Postgres", "SQLite", "stop"]
    server.tap(first, "SQLite")
    second = server.await_titled("needs you (asked)", 2)
    assert project.status()["questions"][0]["answer"] == "SQLite"
    assert (project.outside / "mode.2").read_text() == "staging\n"

    server.tap(first, "SQLite")
    server.await_titled("Not done again")
    server.tap(first, "stop")
    assert "already answered by phone" in server.await_titled("refused")["message"]
    assert project.status()["status"] == "waiting"

    project.loopwatch("stop", "--yes", expect=0)
    cleared = ("message_clear", second["sequence_id"])
    wait_until(lambda: cleared in [(each["event"], each.get("sequence_id")) for each in server.events()])


def test_a_dead_supervisor_and_a_silent_host_are_both_alerts(project, server, phone):
    server.start()
    phone.set_up('silence = "20s"')
    project.start("await morning", *ONE_LAP)
    project.reached("morning")
    first = server.await_titled("gone silent", delayed=True)
    wait_until(lambda: server.titled("gone silent", delayed=True)[-1]["time"] > first["time"])

    phone.kill_listener()
    os.kill(project.handle().run.pid, 9)
    assert "shop" in server.await_titled("gone silent")["message"]

    project.loopwatch("status")
    server.await_titled("is back")
    alert = server.await_titled("interrupted")
    assert labels(alert) == ["resume", "stop"]
    server.tap(alert, "stop")
    project.wait_for("stopped")


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", "1"))))
def test_no_answer_is_lost_or_applied_twice_whatever_dies(project, server, link, phone, seed):
    chance, rounds = random.Random(seed), 5
    server.start()
    phone.set_up(link=link)
    asks = "printf '<question>\\nWhich for part %s?\\n- left\\n- right\\n</question>\\n' \"$LAP\""
    project.write("loopwatch.toml", '[budget]\nidle_laps = "none"\nstalled_laps = "none"')
    project.start(asks, "--done", "test -e finished", "--check", "true")

    def alert_of(number):
        found = [each for each in server.titled("needs you") if f"part {number}?" in each["message"]]
        return found and found[-1]

    chosen = []
    for number in range(1, rounds + 1):
        alert = wait_until(lambda number=number: alert_of(number), 120, f"alert {number}")
        chosen.append(chance.choice(["left", "right"]))
        if chance.random() < 0.3:
            phone.kill_listener()
        for _ in range(chance.choice([1, 2])):
            server.tap(alert, chosen[-1], link)
        for victim in chance.sample(["listener", "server", "link"], 2):
            time.sleep(chance.expovariate(3))  # The moment is the point.
            if victim == "server":
                server.kill()
                time.sleep(chance.random())
                server.start()
            elif victim == "link":
                link.cut()
                time.sleep(chance.random())
                link.is_up = True
            else:
                phone.kill_listener()
        project.loopwatch("status")

    wait_until(lambda: alert_of(rounds + 1), 120, "the last alert")
    assert answers(project) == [("phone", "AnswerQuestion")] * rounds
    assert [each["answer"] for each in project.status()["questions"]] == [*chosen, None]
    assert len({each["sequence_id"] for each in server.titled("got it")}) == rounds
    assert server.titled("refused") == []


def test_a_token_with_a_quota_of_its_own_works_when_the_address_has_spent_its_own(server):
    server.require_tokens(f"me:{TOPIC}*:rw", f"*:{TOPIC}-taps:wo")
    del server.settings["visitor-request-limit-exempt-hosts"]
    server.settings["visitor-message-daily-limit"] = 2
    server.start()
    server.give_a_paid_tier()
    with pytest.raises(OSError, match="429"):
        for _ in range(5):
            server.request(f"{server.address}/{TOPIC}-taps", "spent")
    ntfy = Ntfy(PhoneSettings(server.address, TOPIC, server.token), lambda: ["correcthorse"])
    access = ntfy.find_access()
    ntfy.publish(
        access, "s", "For correcthorse", "correcthorse", "normal", [CodedButton("correcthorse", "c")]
    )
    alert = json.dumps(server.await_titled("For [masked]"))
    assert "correcthorse" not in alert and server.token not in alert


def test_a_password_from_an_ignored_env_file_does_not_reach_the_phone(project, server, phone):
    server.start()
    phone.set_up()
    project.write(".gitignore", ".env\n")
    project.commit()
    project.write(".env", "DB_PASSWORD=correcthorse\n")
    project.run("echo 1 > work; echo I logged in with correcthorse.", *ONE_LAP, expect=1)
    assert "I logged in with [masked]." in server.await_titled("needs you")["message"]
