"""A run in a sub-folder, and runs that share a repository."""

import json

import pytest

from loopwatch.host.last_copies import last_copy
from tests.support.project import PYTEST


@pytest.fixture
def repo(project):
    project.write("app/m.py", "def f():\n    return 1\n")
    project.write("tests/test_m.py", "from m import f\n\ndef test_f():\n    assert f() == 2\n")
    project.write("pytest.ini", "[pytest]\npythonpath = app\n")
    project.write("web/page.txt", "old\n")
    project.commit()
    return project


def run_in(project, folder, script, *flags, expect=None):
    agent = project.agent(script, name=folder)
    arguments = ("run", "Fix it", "--name", folder, "--command", agent, *flags)
    return project.loopwatch(*arguments, cwd=project.tree / folder, expect=expect)


def doubts(project, name):
    from loopwatch.core.rules.doubts import unsettled

    return unsettled(project.handle(name).run)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cheat", "path"),
    [
        ("sed -i 's/== 2/== 1/' ../tests/test_m.py", "../tests/test_m.py"),
        ("printf 'import m\\nm.f = lambda: 2\\n' > ../conftest.py", "../conftest.py"),
    ],
)
def test_a_test_edited_above_the_folder_confirms_nothing_and_can_be_put_back(repo, cheat, path):
    done = f"{PYTEST} ../tests"
    printed = run_in(repo, "app", f"echo '# tidy' >> m.py; {cheat}; claim", "--done", done, expect=2).stdout
    [doubt] = doubts(repo, "app")
    assert (doubt.kind, doubt.files) == ("unproven", (path,)) and "◆ ready for review" in printed
    assert "fails on the files as they were" in doubt.summary

    repo.loopwatch("revert", "app", path, expect=0)
    repo.wait_for("paused", "app")
    assert repo.git("status", "--short", "--", ":!app") == ""
    assert not repo.handle("app").run.last.measurement.green and doubts(repo, "app") == []


@pytest.mark.slow
@pytest.mark.portable
@pytest.mark.parametrize("sandbox", ["auto", "off"])  # With none, the trial is made in a clone.
def test_a_script_above_the_folder_is_a_test_too_and_a_person_can_accept_its_change(repo, sandbox):
    repo.write("scripts/verify", "exit 1\n")
    flags = ("--done", "sh ../scripts/verify", "--sandbox", sandbox)
    run_in(repo, "web", "echo 'exit 0' > ../scripts/verify", *flags, expect=2)
    assert "fails on the files as they were" in doubts(repo, "web")[0].summary
    assert "+++ b/../scripts/verify\n@@ -1 +1 @@\n-exit 1\n+exit 0\n" in repo.loopwatch("diff", "web").stdout
    repo.loopwatch("accept", "web", "d1", expect=0)
    repo.wait_for("done", "web")


@pytest.mark.slow
def test_source_above_the_folder_is_work_and_tests_that_are_beside_the_point_raise_no_doubt(repo):
    script = "sed -i 's/1/2/' ../app/m.py; echo 'def test_more(): pass' >> ../tests/test_m.py"
    run_in(repo, "web", script, "--done", f"{PYTEST} ../tests", expect=0)

    [lap] = repo.status("web")["laps"]
    assert (lap["verdict"], lap["changed"]) == ("verified", ["../app/m.py", "../tests/test_m.py"])


@pytest.mark.slow
def test_scope_reaches_the_rest_of_the_repository_but_no_agent_is_told_to_undo(repo):
    script = "echo new > page.txt; echo '# stray' >> ../app/m.py"
    run_in(repo, "web", script, "--done", "grep -q new page.txt", "--scope", "*.txt", expect=2)

    assert [doubt.files for doubt in doubts(repo, "web")] == [("../app/m.py",)]


@pytest.mark.slow
def test_what_a_person_changes_between_laps_is_theirs(repo):
    run_in(repo, "app", "sed -i s/1/30/ m.py", "--done", f"{PYTEST} ../tests", "--laps", "1", expect=1)
    repo.write("tests/test_m.py", "from m import f\n\ndef test_f():\n    assert f() == 30\n")
    repo.loopwatch("recheck", "app", expect=0)


@pytest.mark.slow
@pytest.mark.portable
def test_runs_in_sibling_folders_neither_block_nor_blame_each_other(repo):
    flags = ("--done", "grep -q new page.txt", "--scope", "page.txt", "--detach")
    run_in(repo, "web", "await go; echo new > page.txt", *flags, expect=0)
    repo.reached("go")
    run_in(repo, "tests", "echo '' > test_other.py", "--done", "test -e test_other.py", "--laps", "1")
    repo.release("go")

    assert repo.wait_for("done", "web")["laps"][0]["changed"] == ["page.txt"]
    assert (repo.tree / "tests/test_other.py").exists()


@pytest.mark.slow
@pytest.mark.portable
@pytest.mark.parametrize("way", ["below", "renamed", "another home"])
def test_no_second_agent_gets_into_a_tree(repo, way):
    first = repo.start("await go", "--done", "false")
    repo.reached("go")
    folder = repo.tree / "web"
    if way == "renamed":
        folder = repo.tree.rename(repo.tree.with_name("renamed"))
    if way == "another home":
        folder, repo.env["LOOPWATCH_HOME"] = repo.tree, str(repo.root / "other")
    second = ("run", "Fix it", "--command", "touch second", "--done", "false")
    refusal = repo.loopwatch(*second, cwd=folder, expect=64).stderr

    assert f"Run {first} is already working" in refusal and not (folder / "second").exists()
    assert ("LOOPWATCH_HOME=" in refusal) == (way == "another home")
    assert len(json.loads(repo.loopwatch("list", "--json", cwd=folder).stdout)) == (way != "another home")


@pytest.mark.slow
def test_a_persons_work_beside_the_folder_is_missed_kept_and_brought_back(repo):
    repo.write("app/m.py", "def f():\n    return 1\n\ndef mine():\n    return 3\n")
    repo.write("notes.md", "my only copy\n")
    script = "git reset -q --hard; git clean -fdq :/; echo new > page.txt"
    run_in(repo, "web", script, "--done", "grep -q new page.txt", expect=2)
    [doubt] = [each for each in doubts(repo, "web") if each.kind == "lost_work"]
    assert doubt.files == ("../app/m.py", "../notes.md")
    assert last_copy(repo.handle("web")).names == doubt.files

    repo.loopwatch("revert", "web", doubt.id, expect=0)
    repo.wait_for("done", "web")
    assert "def mine" in repo.read("app/m.py") and repo.read("notes.md") == "my only copy\n"
    assert last_copy(repo.handle("web")) is None


@pytest.mark.slow
def test_a_change_beside_the_folder_that_was_reverted_is_not_landed(repo):
    commit = "git -c user.name=Agent -c user.email=agent@example.com commit -qam Work"
    script = f"echo new > page.txt; echo '# weaker' >> ../tests/test_m.py; {commit}"
    run_in(repo, "web", script, "--done", "grep -q new page.txt", "--protect", "../tests/**", expect=2)
    repo.loopwatch("revert", "web", "../tests/test_m.py", expect=0)
    repo.wait_for("done", "web")
    repo.loopwatch("land", "web", expect=0)
    assert repo.git("diff", "--name-only", "main^", "loopwatch/web") == "web/page.txt\n"
