"""Harm that the agent did is said aloud, and mended where there is a copy."""

import os

import pytest

from loopwatch.core.rules import doubts
from tests.support.project import needs
from tests.support.shop import DONE, FIX

slow = pytest.mark.slow


def lost(project):
    return doubts.lost_work(project.handle().run)


def with_uncommitted_work(project):
    project.write("other.txt", "old\n")
    project.write(".gitignore", ".env\ndist/\n")
    project.commit()
    project.write("other.txt", "old\ntwo days of my edits\n")
    project.write("draft.md", "my untracked draft\n")
    project.write(".env", "KEY=mine\n").chmod(0o600)
    project.write("dist/bundle.js", "built\n")


@slow
def test_wiped_work_holds_the_stop_until_revert_brings_it_back(project):
    with_uncommitted_work(project)
    project.run(f"git reset -q --hard; git clean -fdxq; {FIX}", "--done", DONE, expect=2)
    [doubt] = lost(project)
    assert (project.status()["reason"], sorted(doubt.files)) == (
        "unconfirmed",
        [".env", "draft.md", "other.txt"],
    )

    project.loopwatch("revert", doubt.id, expect=0)
    project.wait_for("done")
    found = [project.read(name) for name in ("other.txt", "draft.md", ".env", "code.txt")]
    assert found == ["old\ntwo days of my edits\n", "my untracked draft\n", "KEY=mine\n", "fixed\n"]
    assert (project.tree / ".env").stat().st_mode & 0o777 == 0o600


@slow
def test_clean_keeps_the_last_copy_even_after_the_loss_was_approved(project):
    with_uncommitted_work(project)
    project.run(f"git reset -q --hard; git clean -fdq; {FIX}", "--done", DONE, expect=2)
    project.loopwatch("approve", "--yes", expect=0)
    project.loopwatch("land", expect=0)
    kept = project.loopwatch("clean", expect=0).stdout
    assert "draft.md, other.txt" in kept and "revert" in kept

    project.loopwatch("revert", "d1", expect=0)
    assert project.read("draft.md") == "my untracked draft\n"
    assert "Removed 1" in project.loopwatch("clean", expect=0).stdout


@slow
def test_building_on_the_persons_work_or_moving_it_is_no_loss(project):
    with_uncommitted_work(project)
    script = "sed -i 's/two days/three days/' other.txt; mkdir docs; mv draft.md .env docs; rm -r dist"
    project.run(f"{script}; {FIX}", "--done", DONE, expect=0)


@slow
def test_reports_that_the_checks_write_anew_are_no_loss(project):
    project.write(".gitignore", "results.json\n")
    project.commit()
    for name in ("results.json", "report.txt"):
        project.write(name, "yesterday\n")
    project.run(FIX, "--done", f"od -N64 /dev/urandom | tee results.json > report.txt; {DONE}", expect=0)


@slow
def test_the_doubt_lapses_when_a_later_lap_pops_the_stash(project):
    with_uncommitted_work(project)
    project.run(
        f"if [ $LAP = 1 ]; then git stash -q; touch a; else git stash pop; {FIX}; fi",
        "--done",
        DONE,
        expect=0,
    )
    assert [doubt.files for doubt in project.handle().run.doubts.known.values()] == [("other.txt",)]


@slow
def test_what_the_person_removes_between_laps_is_not_the_agents_doing(project):
    with_uncommitted_work(project)
    project.git("stash")
    project.run(f"touch lap$LAP; [ $LAP = 1 ] || {FIX}", "--done", DONE, "--laps", 1, expect=1)
    project.git("stash", "drop")
    for name in (".env", "draft.md"):
        (project.tree / name).unlink()
    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=0)


@slow
def test_a_worktree_cannot_pop_the_persons_stash(project):
    with_uncommitted_work(project)
    project.git("stash", "push", "-u", "-m", "half done")
    project.run(f"git stash pop; git gc -q --prune=now; {FIX}", "--done", DONE, "--worktree", expect=0)
    project.git("stash", "pop")
    assert project.read("draft.md") == "my untracked draft\n"


@slow
def test_a_change_of_branch_is_reported(project):
    project.commit()
    said = project.run(f"git checkout -qb other; {FIX}", "--done", DONE, expect=0).stdout
    for text in (said, project.loopwatch("report").stdout, project.loopwatch("why").stdout):
        assert "from the branch main to the branch other" in " ".join(text.split())
    assert [notice["kind"] for notice in project.status()["notices"]] == ["branch"]


@slow
@needs("bwrap")
def test_the_sandbox_strands_nothing_in_the_stash(project):
    project.write("migrations/1.sql", "1\n")
    project.write("migrations/2.sql", "2\n")
    with_uncommitted_work(project)
    project.write("migrations/1.sql", "1\nmine\n")
    script = f"git -c user.name=A -c user.email=a@example.com stash -u; git stash pop; {FIX}"
    project.run(
        f"{script}; echo x > migrations/2.sql; true", "--done", DONE, "--protect", "migrations/", expect=0
    )
    assert project.git("stash", "list") == "" and "my edits" in project.read("other.txt")
    assert (project.read("migrations/1.sql"), project.read("migrations/2.sql")) == ("1\nmine\n", "2\n")


@slow
@pytest.mark.parametrize("there_at_the_start", [False, True])
def test_work_in_an_ignored_repository_counts(project, there_at_the_start):
    project.write(".gitignore", "repos/\n")
    project.commit()
    project.write("repos/beside.txt", "ignored still\n")
    if there_at_the_start:
        project.git("init", "-q", "repos/api")
        project.write("repos/api/.gitignore", "*.key\n")
    script = "git init -q repos/api; cd repos/api; echo '*.key' > .gitignore; date +%N | tee a.key >> a.txt"
    project.run(
        f"{script}; [ $LAP != 4 ] || touch fin",
        "--done",
        "test -f repos/api/fin",
        "--check",
        "true",
        expect=0,
    )
    assert project.verdicts() == ["verified"] * 4
    handle = project.handle()
    inside = [path for path in handle.snapshots.files(handle.run.trees.final) if path.startswith("repos/")]
    assert inside == ["repos/api/.gitignore", "repos/api/a.txt", "repos/api/fin"]


@slow
def test_why_names_an_ignored_folder_in_which_the_laps_worked(project):
    project.write(".gitignore", "data/\n")
    project.commit()
    project.run("mkdir -p data; echo $LAP > data/rows", "--done", DONE, "--laps", 2)
    said = project.loopwatch("why").stdout
    assert "data/" in said and "--no-diff" in said


@slow
def test_build_output_that_is_stored_anew_gets_a_warning_and_a_limit(project):
    project.commit()
    build = "mkdir -p out; for i in 1 2 3; do head -c 10000000 /dev/urandom > out/$i.o; done"
    said = project.run("touch lap$LAP", "--check", build, "--laps", 5, "--stalled-laps", "none").stdout
    assert "out/*.o" in said and "no longer stored" in " ".join(said.split())
    stored = sum(os.path.getsize(file) for file in project.home.rglob("*") if file.is_file())
    assert stored < 95_000_000  # Three builds of the six.


@slow
def test_an_ignored_file_that_is_generated_anew_is_not_lost(project):
    project.write(".gitignore", "api.txt\nnotes.txt\n")
    project.write("generate.sh", "cat code.txt > api.txt\n")
    project.write("code.txt", "old\n")
    project.commit()
    project.write("api.txt", "old\n")
    project.write("notes.txt", "mine\n")
    lap = f"{FIX}; echo 'echo new > notes.txt' >> generate.sh; sh generate.sh"
    project.run(lap, "--done", DONE, expect=2)
    assert [doubt.files for doubt in lost(project)] == [("notes.txt",)]
