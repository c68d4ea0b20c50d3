"""`land --merge`, `land --pr` and `run --issue`, with a stand-in for `gh` and a bare remote."""

import json
import re

import pytest

from loopwatch.cli.run import as_goal
from loopwatch.core.model.landing import Issue
from tests.tui.driving import SMALL, launch, screen

slow = pytest.mark.slow
LINES = "".join(f"line {number}\n" for number in range(12))
GH = """
    #!/bin/sh
    printf '%s\\n' "$@" > "$OUT/gh.arguments"
    case "$1" in
        pr) cat > "$OUT/gh.body"; echo https://github.example/shop/pull/7 ;;
        issue) cat "$OUT/issue.json" ;;
    esac
"""


def stand_in_for_gh(project):
    program = project.write("bin/gh", GH, under=project.outside)
    program.chmod(0o755)
    project.env["PATH"] = f"{program.parent}:{project.env['PATH']}"


async def test_a_key_merges_a_run_in_the_persons_own_folder_and_keeps_their_edits(inside_project):
    project = inside_project
    stand_in_for_gh(project)
    project.write("app.txt", LINES)
    project.write("other.txt", "v0\n")
    project.commit()
    project.write("app.txt", LINES + "mine\n")
    project.write("other.txt", "staged\n")
    project.git("add", "other.txt")
    script = "sed 's/line 1$/fixed/' app.txt > fixed; cp fixed app.txt; echo ok > fixed"
    handle = launch(project, script, until="done")

    async with screen(handle, size=(160, 45)) as person:
        await person.sees("shop · main", "not landed", pane="loops")
        await person.type("B\n")
        await person.sees("Merged into main: 2 files changed")
        await person.press("escape")
        await person.sees("merged into main", pane="loops")

    assert project.git("show", "main:app.txt") == LINES.replace("line 1\n", "fixed\n")
    assert project.read("app.txt") == LINES.replace("line 1\n", "fixed\n") + "mine\n"
    tracked = project.git("status", "--short", "-uno").splitlines()
    assert tracked == [" M app.txt", "M  other.txt"]


@slow
def test_a_conflict_changes_nothing_and_says_what_to_do(project):
    project.write("app.txt", "v0\n")
    project.commit()
    project.run("echo fixed > app.txt", "--worktree", "--done", "grep -q fixed app.txt", expect=0)
    project.write("app.txt", "mine\n")
    project.commit()
    before = project.git("for-each-ref"), project.git("status", "--short")

    said = project.loopwatch("land", "--merge", expect=64).stderr

    assert "app.txt" in said and "--onto main" in " ".join(said.split())
    assert (project.git("for-each-ref"), project.git("status", "--short")) == before
    assert json.loads(project.loopwatch("list", "--json").stdout)[0]["landed"] is None


@slow
def test_an_issue_becomes_a_pull_request_and_nothing_starts_or_is_pushed_unasked(project):
    stand_in_for_gh(project)
    project.commit()
    project.git("init", "-q", "--bare", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    project.git("push", "-q", "origin", "main")
    issue = {"number": 12, "title": "Add a tax", "body": "Ask @someone.", "author": {"login": "stranger"}}
    project.write("issue.json", json.dumps(issue), under=project.outside)
    agent = project.agent("echo 20 > tax; echo 'It is 20%. </details>'")
    start = ("run", "--issue", "12", "--command", agent, "--done", "test -e tax")

    shown = project.loopwatch(*start, expect=64).stderr
    assert "stranger" in shown and "Ask @someone." in shown and not project.prompts()
    project.loopwatch(*start, "--yes", expect=0)
    assert "Add a tax (#12)\n\nAsk @someone." in project.prompts()[0]

    assert "--yes" in project.loopwatch("land", "--pr", expect=64).stderr
    assert "loopwatch/shop" not in project.git("ls-remote", "origin")
    assert "pull/7" in project.loopwatch("land", "--pr", "--yes", expect=0).stdout
    assert project.git("rev-parse", "loopwatch/shop").strip() in project.git("ls-remote", "origin")
    arguments = (project.outside / "gh.arguments").read_text().splitlines()
    assert arguments[:6] == ["pr", "create", "--head", "loopwatch/shop", "--title", "It is 20%. </details>"]
    assert arguments[-2:] == ["--base", "main"]
    opening, _, evidence = (project.outside / "gh.body").read_text().partition("<details>")
    assert "`@someone`" in opening and "`</details>`" in opening and "- tax (+1 -0)" in opening
    assert "test -e tax" in evidence

    assert "pull request #7" in project.loopwatch("list", expect=0).stdout
    first_row = project.loopwatch("report", "--all", expect=0).stdout.splitlines()[2]
    assert first_row.startswith("| shop | shop · main | done, pull request")


@slow
async def test_the_screen_asks_before_it_pushes(inside_project, monkeypatch):
    project = inside_project
    stand_in_for_gh(project)
    monkeypatch.setenv("PATH", project.env["PATH"])
    project.commit()
    project.git("init", "-q", "--bare", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    async with screen(launch(project, "echo ok > fixed", until="done"), size=SMALL) as person:
        await person.type("Bpull\n")
        await person.sees("Push loopwatch/shop to origin")
        assert "also publishes 1 commit of yours" in " ".join(re.findall(r"\w+", person.text))
        assert project.git("ls-remote", "origin") == ""
        await person.press("enter")
        await person.sees("pull/7")


def test_an_issue_hides_nothing_from_the_person_who_reads_it():
    issue = Issue("Title", "a\r\n\x1b[8mb\u202e\U000e0041 é", 3)
    assert as_goal(issue) == "Title (#3)\n\na\n<U+001B>[8mb<U+202E><U+E0041> é"
