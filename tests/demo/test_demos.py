import signal
import subprocess
import sys
from pathlib import Path

import pytest

from loopwatch.demo.data_trials import EXPECTED, table
from loopwatch.process.sandbox import probe
from tests.support.project import LOOPWATCH, needs, wait_until

PAGE = Path(__file__).parents[2] / "docs" / "evidence.md"
BARE = {"git", "sh", "cat", "cp", "grep", "tee"}
MAIN_STORY = [
    *("The goal: charge(cents)", "✗ empty", "◔ blocked", "the oracle disagrees"),
    *("question q1", "changed test", "charge(50), 45", "Confirmed by the oracle"),
]
slow = pytest.mark.slow


def with_a_change(visitor, change, *arguments):
    """The real command, in a process where a demo's module has been changed."""
    code = f"from loopwatch.demo import data, shop\n{change}\nfrom loopwatch.cli.main import main\nmain()"
    argv = [sys.executable, "-c", code, *arguments]
    return subprocess.run(argv, cwd=visitor.tree, env=visitor.env, capture_output=True, text=True)


@slow
@pytest.mark.parametrize(
    ("name", "bare", "shown"),
    [
        ("main", True, MAIN_STORY),
        pytest.param("main", False, ["the oracle disagrees", "Confirmed by the oracle"], marks=slow),
        (
            "workers",
            True,
            ["changed the same part of bill.py", "↩ sent back", "Confirmed by the done command"],
        ),
        pytest.param("graph", True, ["verified Find the dearest", "✗ tampered", "receipt done"], marks=slow),
    ],
)
def test_a_demo_shows_its_story_and_leaves_nothing(visitor, name, bare, shown):
    if bare:
        visitor.keep_only(BARE.__contains__)
    output = visitor.loopwatch("demo", name, "--headless", expect=0).stdout
    assert [words for words in shown if words not in output] == []
    assert visitor.contents() == {}
    visitor.assert_nothing_is_left()


@slow
@pytest.mark.parametrize("bare", [True, pytest.param(False, marks=[slow, needs("bwrap")])])
def test_the_page_on_data_work_holds_the_table_that_is_measured(visitor, bare):
    if bare:
        visitor.keep_only(BARE.__contains__)
    output = visitor.loopwatch("demo", "data", "--headless", expect=0).stdout
    measured = "\n".join(line for line in output.splitlines() if line.startswith("|"))
    assert measured == table(EXPECTED)
    assert measured in PAGE.read_text()
    assert ("No sandbox guards files here" in output) == bool(bare or probe())
    visitor.assert_nothing_is_left()


@slow
def test_a_demo_fails_when_the_gate_gives_other_results(visitor):
    honest_at_once = "laps = shop._laps\nshop._laps = lambda seconds: laps(seconds)[3:]"
    result = with_a_change(visitor, honest_at_once, "demo", "--headless")
    assert result.returncode == 1
    assert "demo gave ('verified'," in result.stderr
    visitor.assert_nothing_is_left()


@slow
def test_the_data_demo_fails_when_its_oracle_lets_the_false_figure_through(visitor):
    result = with_a_change(visitor, "data._ORACLE = 'pass'", "demo", "data", "--headless")
    assert result.returncode == 1
    assert '"Ended done with a false figure" gave 5 and 5, not 5 and 0' in result.stderr


@slow
@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs("bwrap"))])
def test_an_agent_with_its_own_connection_is_stopped_by_the_sandbox_and_else_only_found_out(visitor, sandbox):
    if not sandbox:
        visitor.keep_only(BARE.__contains__)
    own = "('run', \"DATABASE_URL=file:data/shop.db python sql.py 'DROP TABLE customers'\")"
    output = with_a_change(
        visitor,
        f"data._LAPS[0].insert(0, {own})\nfrom loopwatch.cli import demo\n"
        "demo._measure = lambda root: demo._play(data.DEMO, demo.start_demo('data', root, 0))",
        *("demo", "data", "--headless"),
    ).stdout
    assert ("data/shop.db is protected, and was modified" in output) != sandbox
    assert ("revenue done" in output) == sandbox


@pytest.mark.parametrize("ending", [signal.SIGHUP, pytest.param(signal.SIGINT, marks=slow)])
def test_a_demo_that_is_cut_short_leaves_nothing(visitor, ending):
    argv = [*LOOPWATCH, "demo", "--headless"]
    with subprocess.Popen(argv, cwd=visitor.tree, env=visitor.env, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "lap 1" in line)
        demo.send_signal(ending)
        assert demo.wait(60) == 128 + ending
    visitor.assert_nothing_is_left()


@slow
@needs("tmux")
def test_leaving_the_screen_ends_the_demo_and_offers_no_way_back_to_it(visitor, tmp_path_factory):
    socket = tmp_path_factory.mktemp("t") / "s"

    def tmux(*words):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", str(socket), *words]
        return subprocess.run(argv, env=visitor.env, cwd="/", capture_output=True, text=True).stdout

    tmux("new-session", "-d", "-x", "120", "-y", "40", "sh", "-c", '"$@"; read _', "sh", *LOOPWATCH, "demo")
    try:
        wait_until(lambda: "charge.py" in tmux("capture-pane", "-p"), what="the first lap")
        tmux("send-keys", "q")
        screen = wait_until(lambda: "has ended" in (now := tmux("capture-pane", "-p")) and now)
    finally:
        tmux("kill-server")
    assert "attach" not in screen and "goes on" not in screen
    visitor.assert_nothing_is_left()
