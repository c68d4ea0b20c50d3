"""The real Claude Code in a shell loop, against the mock; and the real ralph-tui, with a scripted agent."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.attach.theirs import DONE
from tests.support.project import PROMISE, needs
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow

CLAUDE = "claude -p --allowedTools Bash < PROMPT.md"
STEPS = [
    {"say": "Looking.", "run": "touch work", "usage": {"input": 100, "output": 10}},
    {"say": f"All done.\n{PROMISE}", "usage": {"input": 200, "cache_read": 1000, "output": 20}},
    {"say": "Mending the till.", "run": "touch fixed", "usage": {"input": 300, "output": 30}},
    {"say": f"Mended.\n{PROMISE}", "usage": {"input": 400, "output": 40}},
]
SCRIPTS = {
    "attach": f"""
        sh -c 'until [ -e ../attached ]; do sleep 0.1; done; while :; do {CLAUDE}; done' > /dev/null 2>&1 &
        loopwatch attach $! --hold --done 'test -e fixed' --detach > /dev/null && touch ../attached
        loopwatch wait --json
    """,
    "next": f"""
        while loopwatch next --done 'test -e fixed'; do {CLAUDE} > /dev/null; done
        loopwatch status --json
    """,
}


@pytest.mark.parametrize("way", SCRIPTS)
def test_the_real_claude_code_is_read_from_its_transcripts(way, project):
    cli = RealCli("claude", project.root)
    project.write("PROMPT.md", "Mend the till.\n")

    outcome = cli.run(["sh", "-c", SCRIPTS[way]], STEPS, cwd=project.tree)

    assert outcome.code == 0, outcome.stderr
    status = json.loads(outcome.stdout)
    assert [(lap["claimed"], lap["verdict"]) for lap in status["laps"]] == [
        (True, "failed"),
        (True, "verified"),
    ]
    assert (status["status"], status["agent"], outcome.survivors) == ("done", "claude", [])
    assert status["spent"]["tokens"] == outcome.tokens.total, "no third lap reached the model"
    assert status["spent"]["cost"] > 0
    output = (cli.folder / "loopwatch/runs" / status["id"] / "laps/0002/output.log").read_text()
    assert "Mending the till." in output and "touch fixed" in output and "Looking." not in output


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("codex", "codex exec --skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -"),
        ("gemini", "gemini --yolo --skip-trust --model gemini-2.5-pro"),
        ("opencode", "opencode run --auto --title lap --model anthropic/claude-sonnet-4-5"),
        ("copilot", "copilot --allow-all --model claude-sonnet-4-5"),
        ("pi", "pi -p --model anthropic/claude-sonnet-4-5"),
        ("qwen", "qwen --yolo"),
    ],
)
def test_the_other_real_agents_are_held_and_read_from_their_transcripts(name, command, project):
    cli = RealCli(name, project.root)
    project.write("PROMPT.md", "Mend the till.\n")
    script = SCRIPTS["attach"].replace(CLAUDE, f"{command} < PROMPT.md")

    outcome = cli.run(["sh", "-c", script], STEPS, cwd=project.tree)

    status = json.loads(outcome.stdout)
    assert [(lap["claimed"], lap["verdict"]) for lap in status["laps"]] == [
        (True, "failed"),
        (True, "verified"),
    ]
    assert (status["status"], status["agent"], outcome.survivors) == ("done", name, [])
    assert status["spent"]["tokens"] == outcome.tokens.total


@pytest.fixture
def ralph_tui(project, theirs):
    """Starts it on two stories, with no network."""
    if not os.environ.get("LOOPWATCH_TEST_JS"):
        pytest.skip("needs the real ralph-tui and bun: set LOOPWATCH_TEST_JS")
    offline = ["unshare", *([] if os.getuid() == 0 else ["--user", "--map-current-user"]), "--net"]
    if subprocess.run(["sh", "-c", '"$@" true', "sh", *offline], capture_output=True).returncode:
        pytest.skip("needs Linux namespaces, to keep ralph-tui off the network")
    for name in ("ralph-tui", "bun"):
        (theirs.bin / name).symlink_to(
            Path(os.environ["LOOPWATCH_TEST_JS"], "node_modules/.bin", name).resolve()
        )
    stories = [{"id": f"US-{n}", "title": f"Story {n}", "priority": n, "passes": False} for n in (1, 2)]
    project.write("prd.json", json.dumps({"name": "shop", "userStories": stories}))
    project.env["DO_NOT_TRACK"] = "1"

    def start(script, iterations=5, *, on_screen=False):
        theirs.agent(script)
        project.commit()
        flags = f"--prd prd.json --agent claude --no-setup --iterations {iterations}"
        argv = [*offline, "ralph-tui", "run", *flags.split()]
        if on_screen:
            loop = theirs.terminal(" ".join(argv))
            theirs.shows("Story 1")
            theirs.tmux("send-keys", "s")
        else:
            loop = theirs.spawn([*argv, "--headless"], log=project.outside / "log")
        project.reached("go")
        return loop

    return start


def test_the_real_ralph_tui_ticks_every_story_and_is_refuted(project, theirs, ralph_tui):
    loop = ralph_tui("await go; touch work$CALL; claim")
    theirs.attach(*DONE, "--check", "true")
    project.release("go")

    status = theirs.ended()
    assert (status["loop"]["runner"], status["loop"]["pid"]) == ("ralph-tui", loop.pid)
    assert (status["reason"], status["spent"]["tokens"]) == ("refuted", 2200)
    assert [(lap["changed"], lap["claimed"]) for lap in status["laps"]] == [
        (["work1"], False),
        (["work2"], True),
    ]
    assert [item["id"] for item in status["plan"]] == ["US-1", "US-2"]
    assert project.handle().run.settings.state == ".ralph-tui/progress.md"


def test_the_real_ralph_tui_is_confirmed_when_its_work_is_good(project, theirs, ralph_tui):
    ralph_tui("await go; touch work$CALL; [ $CALL = 1 ] || touch fixed; claim")
    theirs.attach(*DONE, "--check", "true")
    project.release("go")

    status = theirs.ended()
    assert (status["status"], status["false_claims"]) == ("done", 0)


def test_the_real_ralph_tui_claims_nothing_by_running_out_of_laps(project, theirs, ralph_tui):
    ralph_tui("await go; touch work$CALL", iterations=1)
    theirs.attach(*DONE)
    project.release("go")

    assert theirs.ended()["status"] == "stopped"


@needs("tmux")
def test_the_real_ralph_tui_has_ended_when_its_screen_says_complete(project, theirs, ralph_tui):
    ralph_tui("await go; touch work$CALL; claim", on_screen=True)
    theirs.attach(*DONE, "--check", "true", "--hold")
    project.release("go")

    status = theirs.ended()
    assert (status["reason"], project.verdicts()) == ("refuted", ["verified", "verified"])
    theirs.shows("Complete")


def test_the_real_ralph_tui_is_held_and_ended(project, theirs, ralph_tui):
    loop = ralph_tui("await go; touch work$CALL; claim")
    theirs.attach(*DONE, "--hold", "--laps", "1")
    project.release("go")
    assert theirs.held()["reason"] == "spent"

    project.loopwatch("stop", expect=0)

    assert (loop.wait(10), theirs.calls) == (0, 1)
    assert not (project.tree / ".ralph-tui/ralph.lock").exists()
