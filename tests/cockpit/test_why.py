"""Each diagnosis has a scripted loop that gives it, and a healthy loop gives none."""

import json

import pytest

from loopwatch.client.why_text import lay_out
from loopwatch.core.model.commands import AnswerQuestion, Message
from loopwatch.host.diagnosing import why_of
from loopwatch.views.grid import Grid, GridRow
from tests.cockpit import loops
from tests.support.project import wait_until


def findings(handle):
    handle.refresh()
    return {finding.kind: finding for finding in why_of(handle).findings}


def test_a_healthy_loop_has_no_finding_at_any_lap(project):
    script = """
        echo "- lap $LAP" >> STATE.md
        case $LAP in
          1) put a True; put draft False 1 ;;
          2) put b True; put draft False 2 ;;
          3) put c True; put draft False 1; echo "Shall I do d next?" ;;
          4) put d True ;;
        esac
    """
    handle = loops.begin(project, f"await lap$LAP\n{script}", tests="abcd")
    for lap in range(1, 5):
        project.reached(f"lap{lap}")
        assert findings(handle) == {}
        project.release(f"lap{lap}")
    project.wait_for("done")
    assert findings(handle) == {}


@pytest.mark.slow
def test_a_broken_test_a_lasting_failure_and_false_claims_are_named_with_the_grid(project):
    handle = loops.stuck(project)
    answer = json.loads(project.loopwatch("why", "--json", expect=0).stdout)
    found = {finding["kind"]: finding for finding in answer["findings"]}
    assert list(found) == ["broke_test", "same_failure", "false_claims"]
    assert found["broke_test"]["lap"] == 2
    assert found["broke_test"]["evidence"][0].endswith("test_price")
    assert "test_total has failed since lap 1" in found["same_failure"]["title"]
    assert "done 2 times" in found["false_claims"]["title"]
    rows = [line.split() for line in project.loopwatch("why", expect=0).stdout.splitlines()]
    assert ["tests.test_shop::test_price", *"✓✓✗✗✗"] in rows
    assert ["tests.test_shop::test_tax", *"✗✓✓✓✓"] in rows
    assert not any("test_stock" in "".join(row) for row in rows)
    # The command that it offers is one that the run takes.
    offered = found["same_failure"]["command"]
    assert offered == f'loopwatch retry {handle.run.id} --laps 10 --message "..."'
    project.loopwatch(*offered.split()[1:], expect=0)


def test_a_file_that_flips_between_two_versions(project):
    handle = loops.run(project, "put total False $((LAP % 2))", budget='laps = 4\nidle_laps = "none"')
    assert findings(handle)["flipping"].evidence == ("src/total.py: lap 3 undid lap 2, and lap 4 redid it",)


def test_notes_that_change_with_no_code_and_a_swollen_state_file(project):
    found = findings(
        loops.run(project, "yes 'I will plan some more.' | head -n 1000 >> STATE.md", budget="laps = 2")
    )
    assert list(found) == ["notes_only", "swollen_state"]
    assert found["swollen_state"].title == "STATE.md has grown to 46.0 kB."


def test_a_denied_tool(project):
    script = """reply "I could not write." 0.1 '{"tool_name":"Write","tool_input":{}}'"""
    found = findings(loops.run(project, script, agent='name = "claude"', budget="laps = 2"))
    assert list(found) == ["denied_tool"]
    assert "Write" in found["denied_tool"].title


def test_a_question_stands_until_a_person_answers_it(project):
    handle = loops.run(project, "[ $LAP = 2 ] || echo 'Two ways fit. Postgres or SQLite?'", budget="laps = 2")
    assert findings(handle)["question"].evidence == ("Two ways fit. Postgres or SQLite?",)
    with loops.inside(project):
        handle.send(Message("It is no answer."))
        assert "question" in findings(handle)
        handle.send(AnswerQuestion("q1", "SQLite"))
    project.wait_for("waiting")
    assert "question" not in findings(handle)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "gate", "offered"),
    [("sleep 600", "", "cut"), ("put total False", 'done = "test -e src && sleep 600"', None)],
    ids=["tool", "check"],
)
def test_a_hung_command_is_shown_with_its_processes(project, monkeypatch, script, gate, offered):
    monkeypatch.setattr("loopwatch.views.diagnosis.SILENCE_SECONDS", 0.5)
    handle = loops.begin(project, script, gate=gate)
    hung = wait_until(
        lambda: (found := findings(handle).get("hung")) and "sleep 600" in found.evidence[-1] and found
    )
    assert hung.evidence[0].split() == ["pid", "CPU", "memory", "age", "command"]
    assert hung.evidence[-1].split()[1] == "0%"
    assert (hung.command and hung.command.split()[1]) == offered


@pytest.mark.slow
def test_a_lap_that_ran_into_its_time_limit(project):
    handle = loops.run(project, "sleep 600", budget='laps = 1\nlap_time = "0.3s"')
    assert findings(handle)["lap_time"].command.endswith("--lap 1")


@pytest.mark.slow
def test_a_refusal_by_the_oracle(project):
    handle = loops.run(project, "put total True; claim", top='oracle = { run = "false" }')
    assert list(findings(handle)) == ["oracle"]


@pytest.mark.slow
def test_work_outside_the_scope(project):
    handle = loops.run(project, "echo $LAP > stray.txt", gate='done = SUITE\nscope = ["src/"]')
    assert "stray.txt" in findings(handle)["violation"].evidence[0]


@pytest.mark.parametrize("width", [40, 76, 140])
def test_a_grid_of_many_laps_and_long_names_fits_and_keeps_the_latest_lap(width):
    from loopwatch.host.diagnosing import Why

    row = GridRow("tests/" + "長い" * 80 + "::test_end", ("passed",) * 40 + ("failed",))
    lines = lay_out(Why("Stuck.", [], Grid((0, *range(961, 1001)), (), (row,), 0), []), width)
    assert max(line.cell_len for line in lines) <= width
    assert any(line.plain.endswith("1000") for line in lines)
    assert any("::test_end" in line.plain and line.plain.endswith("✗") for line in lines)
