"""Bad input gets one clear message and exit 64, and starts no agent."""

import sys

import pytest

from loopwatch.cli.app import COMMANDS
from loopwatch.cli.main import main

GOOD = ["run", "Fix it", "--done", "false", "--command", "touch started"]
FROM_FILE = ["run", "--command", "touch started"]
GATE = 'goal = "Fix it"\n[gate]\ndone = "false"\n'


@pytest.fixture
def call(inside_project, monkeypatch, capsys):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["loopwatch", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([*GOOD, "--lapz", "3"], None, 'Did you mean "--laps"?'),
        (["stauts"], None, 'Did you mean "status"?'),
        ([*GOOD, "50"], None, "unexpected extra argument"),
        ([*GOOD, "--laps", "-1"], None, '--laps: "-1" must be more than zero'),
        ([*GOOD, "--laps", "2.5"], None, "not a whole number"),
        ([*GOOD, "--cost", "nan"], None, '--cost: "nan" is not an amount'),
        ([*GOOD, "--time", "30"], None, '--time: "30" has no unit'),
        ([*GOOD, "--until", "25:00"], None, "not a time of day"),
        ([*GOOD, "--done", "true"], None, "--done was given 2 times"),
        ([*GOOD, "--agent", "claud"], None, 'Did you mean "claude"?'),
        ([*GOOD, "--state", "../notes.md"], None, "inside the work tree"),
        ([*GOOD, "--plan", "plan.md"], None, "plan.md is not a file"),
        ([*GOOD, "--check", "no-such-linter ."], None, "no-such-linter"),
        ([*GOOD, "--setup", "echo no network; exit 3"], None, "exit 3: no network"),
        ([*GOOD, "--oracle", "true", "--oracle-dir", "."], None, "inside the work tree"),
        ([*GOOD, "-f", "other.toml"], None, "other.toml cannot be read"),
        ([*GOOD, "--worktree"], None, "git init"),
        ([*FROM_FILE, "Fix it"], None, "nothing to check the goal by"),
        ([*FROM_FILE, "--done", "false"], None, "There is no goal"),
        ([*FROM_FILE, "--done", "false", "--prompt", "PROMPT.md"], None, "PROMPT.md cannot be read"),
        (["run", "Fix it", "--done", "false"], None, "No agent was named"),
        (["run", "Fix it", "--done", "false", "--agent", "codex"], None, "codex is not on PATH"),
        (["run", "Fix it", "--done", "false", "--command", "./agent.sh"], None, "./agent.sh was not found"),
        (FROM_FILE, GATE + "[budjet]\nlaps = 3", 'unknown key "budjet". Did you mean "budget"?'),
        (FROM_FILE, GATE + "laps = 3", "It belongs under [budget]"),
        (FROM_FILE, GATE + "[budget]\nlaps = true", "budget.laps: expected a limit"),
        (FROM_FILE, GATE + "[budget]\ncost = inf", "too large"),
        (FROM_FILE, GATE + "[budget]\nlap_time = 60", "has no unit"),
        (FROM_FILE, GATE + "checks = [3]", "gate.checks.run: expected text"),
        (FROM_FILE, GATE + 'checks = [{ run = "true", timeuot = "1s" }]', 'Did you mean "timeout"?'),
        (FROM_FILE, "goal = “Fix it”", "curly quotes"),
        (FROM_FILE, GATE + '[loops.a]\nafter = ["b"]\n[loops.b]\nafter = ["a"]', "wait for each other"),
        (FROM_FILE, GATE + '[loops.build]\n[loops.b]\nafter = ["biuld"]', 'Did you mean "build"?'),
        (["status"], None, "No run has been started"),
        (["logs", "nothing"], None, 'no run "nothing"'),
        (["retry", "--time", "5"], None, "has no unit"),
        (["--read-only", *GOOD], None, "--read-only"),
    ],
)
def test_bad_input_is_refused_before_any_agent_starts(call, project, arguments, settings, message):
    if settings:
        project.write("loopwatch.toml", settings)
    code, printed, complaint = call(*arguments)

    assert (code, printed) == (64, "")
    assert message in complaint and complaint.count("loopwatch: ") == 1
    assert not (project.tree / "started").exists()
    assert not list(project.home.glob("runs/*"))


def test_every_command_has_help(call):
    code, overview, _ = call("--help")
    assert code == 0
    for name in COMMANDS:
        assert f" {name} " in overview
        assert f"loopwatch {name}" in call(name, "--help")[1]


def test_no_flag_is_cut_short_in_a_narrow_terminal(project):
    project.env["COLUMNS"] = "80"
    shown = project.loopwatch("run", "--help", expect=0).stdout
    assert "--ignore-known-failures" in shown and "…" not in shown


def test_version_and_shell_completion(project):
    assert project.loopwatch("--version", expect=0).stdout.startswith("loopwatch 0.")
    project.env |= {"_LOOPWATCH_COMPLETE": "complete_bash", "COMP_WORDS": "loopwatch appr", "COMP_CWORD": "1"}
    assert project.loopwatch(expect=0).stdout.split() == ["approve"]


def test_with_no_agent_named_the_installed_one_is_used_and_named(project):
    stand_in = project.write("bin/gemini", "#!/bin/sh\necho fixed > code.txt\n", under=project.outside)
    stand_in.chmod(0o755)
    project.env["PATH"] = f"{stand_in.parent}:{project.env['PATH']}"

    printed = project.loopwatch("run", "Fix it", "--done", "test -e code.txt", expect=0).stdout
    assert "No agent was named, so it is gemini" in printed
