"""What a host keeps to itself, and who may not act on it."""

import pytest

pytestmark = pytest.mark.slow


def test_a_token_in_a_check_is_masked_in_the_first_reply_of_a_connection(box, host):
    box.far.run("true", "--done", "API_TOKEN=hunter2x test -e fixed", "--laps", 1, expect=1)
    run = box.far.status()["id"]
    story = str(host.narrate({run: 0}).lines)
    assert "API_TOKEN=[masked] test -e fixed" in story
    assert "hunter2x" not in story + repr(host.read_run(run).value.run)


def test_an_agent_here_cannot_answer_for_a_loop_there(project, box):
    box.far.run("true", "--done", "test -e fixed", "--laps", 1, expect=1)
    project.run('loopwatch stop box:shop 2> "$OUT/said"; touch fixed', "--done", "test -e fixed", expect=0)
    assert "from inside a lap" in (project.outside / "said").read_text()
    assert box.far.status()["status"] == "waiting"
