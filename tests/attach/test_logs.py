"""Logs that are finished, truncated, rotated or replaced."""

from pathlib import Path

import pytest

from loopwatch.attach.runner_log import ANY_BANNER, Tail, banners, history
from tests.attach.theirs import DONE
from tests.support.project import PROMISE, wait_until

STREAM = (Path(__file__).parents[1] / "agents/recordings/claude/success.jsonl").read_text()


def test_a_tail_loses_nothing_when_its_file_is_rotated_emptied_written_over_or_absent(tmp_path):
    log = tmp_path / "log"
    tail = Tail(log)
    assert tail.read() == b""
    log.write_bytes(b"one\n")
    assert tail.read() == b"one\n"

    with log.open("ab") as file:
        file.write(b"two\n")
    log.rename(tmp_path / "log.1")
    log.write_bytes(b"three\n")
    assert [tail.read(), tail.read(), tail.read()] == [b"two\n", b"three\n", b""]

    log.write_bytes(b"4\n")
    assert tail.read() == b"4\n"
    log.write_bytes(b"longer than before\n")
    assert tail.read() == b"longer than before\n"
    tail.close()


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("======================LOOP 3======================", 3),
        ("\x1b[1m--- iteration 4/10 ---\x1b[0m\r", 4),
        ("[12:00:01] Starting iteration 5 of 10 (claude)", 5),
        ("Iteration 3 of the design failed", None),
        ("for loop 3 times", None),
        ("[" * 150 + "]" * 150 + "x", None),
        ("[]" * 150 + "x", None),
    ],
)
def test_only_a_whole_line_is_a_banner(line, number):
    assert [each.number for each in banners(line.encode(), ANY_BANNER)] == [number] * bool(number)


@pytest.mark.parametrize(
    ("text", "laps"),
    [
        ("Hello\nLoop 1\na\nLoop 2\nb\n", ["Loop 1\na\n", "Loop 2\nb\n"]),
        ("a\n= LOOP 1 =\nb\n= LOOP 2 =\n", ["a\n= LOOP 1 =\n", "b\n= LOOP 2 =\n"]),
        ("Loop 1\nold\nLoop 2\nold\nLoop 1\nnew\n", ["Loop 1\nnew\n"]),
        ("no banner\n", ["no banner\n"]),
    ],
)
def test_a_log_is_cut_into_the_laps_of_its_latest_run(tmp_path, text, laps):
    (log := tmp_path / "log").write_text(text)
    assert [lap.decode() for lap in history(log, ANY_BANNER, mid_lap=False, finished=True).laps] == laps


@pytest.mark.slow
def test_a_finished_log_gives_its_laps_and_cost_and_its_claim_is_measured(project):
    last = STREAM.replace("Fixed the total in cart.py.", PROMISE)
    log = project.write("night.log", f"{STREAM}=== LOOP 1 ===\n{last}=== LOOP 2 ===\n", under=project.outside)

    result = project.loopwatch("attach", log, *DONE, expect=2)

    status = project.status()
    assert [(lap["claimed"], lap["verdict"], lap["tokens"]) for lap in status["laps"]] == [
        (False, None, 14540),
        (True, None, 14540),
    ]
    assert (status["reason"], status["pid"]) == ("refuted", None)
    assert "2 laps ended before loopwatch attached" in result.stdout


@pytest.mark.slow
def test_a_finished_log_is_never_done_whatever_it_says(project):
    project.write("fixed", "")
    log = project.write("night.log", f"{PROMISE}\n", under=project.outside)

    project.loopwatch("attach", log, *DONE, expect=2)

    assert project.status()["reason"] == "unconfirmed"


@pytest.mark.slow
def test_a_pattern_names_the_laps_of_a_live_log_that_is_rotated(project, theirs):
    log = project.outside / "log"
    theirs.start(
        """
        exec >> "$OUT/log"
        for n in 1 2 3; do
            echo "round $n begins"; until [ -e "$OUT/go$n" ]; do sleep 0.05; done
            touch work$n; echo "did $n"
            [ $n = 1 ] && { mv "$OUT/log" "$OUT/log.1"; exec >> "$OUT/log"; }
        done
        """
    )
    wait_until(lambda: log.exists() and log.read_text())
    theirs.attach(log, "--lap-pattern", r"round (\d+) begins", *DONE)
    assert "read from a log" in project.loopwatch("hold", expect=64).stderr
    for lap in (1, 2, 3):
        project.release(f"go{lap}")
        theirs.gated(lap)

    status, folder = theirs.ended(), project.handle().folder
    assert [(lap["changed"], lap["advisory"]) for lap in status["laps"][:2]] == [
        (["work1"], True),
        (["work2"], True),
    ]
    assert [folder.lap(n).output.read_text() for n in (1, 2, 3)] == [
        f"round {n} begins\ndid {n}\n" for n in (1, 2, 3)
    ]
