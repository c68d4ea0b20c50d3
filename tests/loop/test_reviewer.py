"""`--reviewer`: its findings go back once, and its word never gives or withholds `done`."""

import os

import pytest

from loopwatch.core.rules import reviewer
from tests.support.project import wait_until

slow = pytest.mark.slow
FINDS = """echo '<finding file="cart.py" line="1">An empty cart crashes.</finding>'"""
FIRST_LAP = (
    "echo total > cart.py; echo secret-note > STATE.md; printf 'Add it\\n\\nMy own account.\\n'; claim"
)
DONE = ("--done", "grep -q total cart.py")


def night(project, review, second_lap, *flags, expect=0):
    script = f"if [ $LAP = 1 ]; then {FIRST_LAP}; else {second_lap}; fi"
    project.run(script, *DONE, "--reviewer", project.agent(review, "reviewer"), *flags, expect=expect)
    return project.loopwatch("report").stdout


def test_a_finding_goes_back_once_and_the_reviewer_changes_no_file(project):
    review = f'cat STATE.md cart.py > "$OUT/seen"; echo x >> cart.py; {FINDS}'
    report = night(project, review, "echo guard >> cart.py; echo 'c1: it is guarded now.'")
    [asked] = project.prompts("reviewer")
    assert "+total" in asked and "Make it work" in asked and "My own account" not in asked
    assert (project.outside / "seen").read_text() == "total\n"
    assert "c1: cart.py:1\n```\ntotal\n```\nAn empty cart crashes." in project.prompts()[1]
    assert (project.read("cart.py"), len(project.prompts())) == ("total\nguard\n", 2)
    assert "lap 2 changed that file. The agent: “it is guarded now.”" in report
    assert project.status()["comments"][0]["source"] == "reviewer"


@slow
@pytest.mark.parametrize(
    ("second_lap", "flags", "says"),
    [
        ("echo 'c1: it cannot be empty.'", (), "lap 2 changed nothing"),
        ("echo broken > cart.py", (), "failed, and was undone"),
        ("echo broken > cart.py", ("--check", "true"), "failed, and was undone"),
        ("echo '<question>Is it?</question>'", ("--idle-laps", 1), "lap 2 changed nothing"),
        ("echo 'Invalid API key · Please run /login'; exit 1", (), "not sent to the agent"),
        ("true", ("--laps", 1), "not sent to the agent"),
    ],
)
def test_whatever_becomes_of_a_finding_the_run_ends_done(project, second_lap, flags, says):
    assert says in night(project, FINDS, second_lap, *flags)
    assert project.read("cart.py") == "total\n"


@slow
@pytest.mark.parametrize(
    ("review", "says"),
    [
        ("echo 'Segmentation fault'; exit 139", "the reviewer failed"),
        ("echo hello; sleep 600", "did not finish in time"),
        ("echo 'The moon is cheese.'", "an answer that is no review"),
        ("""echo '<finding file="../../etc/x" line="1">Look.</finding>'""", "files that are not in the work"),
        ("echo '<no-findings/>'", "It found nothing"),
    ],
)
def test_a_reviewer_that_fails_is_reported_and_the_run_goes_on(project, review, says):
    assert says in night(project, review, "true", "--lap-time", "5s")
    assert len(project.prompts()) == 1


@slow
def test_each_item_is_read_by_itself_and_praise_confirms_nothing(project):
    project.write("PLAN.md", "- [ ] cart\n- [ ] till\n")
    script = r"""
        if [ -z "$LOOPWATCH_ITEM" ]; then echo guard >> cart.py; exit; fi
        echo "$LOOPWATCH_ITEM" > "$LOOPWATCH_ITEM.py"; sed -i '0,/\[ \]/s//[x]/' PLAN.md
    """
    project.commit()
    review = project.agent(f"if [ $CALL = 1 ]; then {FINDS}; else echo 'Looks good.'; claim; fi", "reviewer")
    project.run(script, "--plan", "PLAN.md", "--check", "true", "--reviewer", review, expect=2)
    assert [lap["item"] for lap in project.status()["laps"]] == ["cart", None, "till"]
    assert ["+cart" in prompt for prompt in project.prompts("reviewer")] == [True, False]
    assert "+guard" in project.loopwatch("diff", "--item", "cart").stdout
    project.loopwatch("approve", expect=0)
    project.loopwatch("land", expect=0)
    assert project.git("log", "--format=%s", "main..loopwatch/shop").split() == ["till", "cart"]
    assert "c1, from the reviewing model: An empty cart crashes." in project.git("log", "loopwatch/shop")


@slow
def test_a_review_that_a_kill_cuts_off_is_not_repeated(project):
    project.start(FIRST_LAP, *DONE, "--reviewer", project.agent("await never", "reviewer"))
    project.reached("never")
    os.kill(project.status()["pid"], 9)
    wait_until(lambda: project.status()["status"] == "interrupted")
    project.loopwatch("resume", expect=0)
    assert "interrupted" in project.wait_for("done")["reviews"][0]["problem"]


@pytest.mark.parametrize(
    ("message", "found"),
    [
        ("<finding line=3 file='a b.py'>\nWrong.\n</finding>", [("Wrong.", "a b.py", 3)]),
        ('<FINDING file="a.py" line="7-9">A < B</FINDING>' * 2, [("A < B", "a.py", 7)]),
        ("<finding>No tests.</finding><finding file='a.py'>Never closed", [("No tests.", "", 0)]),
        (f'<finding file="a.py" line="1">{reviewer.FINDING_EXAMPLE}</finding>', []),
    ],
)
def test_findings_are_read_as_models_write_them(message, found):
    assert [(each.text, each.path, each.line) for each in reviewer.read_findings(message)] == found
