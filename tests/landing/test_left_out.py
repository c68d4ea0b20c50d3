"""What is landed is what was measured, no secret goes with it, and `clean` keeps what stayed behind."""

import shutil

import pytest

from tests.support.project import wait_until
from tests.support.shop import DONE, FIX

slow = pytest.mark.slow


def landed_files(project, branch="loopwatch/shop"):
    return project.git("ls-tree", "-r", "--name-only", branch).split()


def said_by_land(project, *flags, cwd=None):
    return " ".join(project.loopwatch("land", *flags, expect=0, cwd=cwd).stderr.split())


@slow
def test_a_large_file_and_a_submodules_edits_are_named_and_keep_the_worktree(project):
    project.write("app.txt", "v0\n")
    project.commit()
    project.git("clone", "-q", ".", str(project.outside / "lib"))
    project.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(project.outside / "lib"), "lib"
    )
    project.commit()
    script = "echo fixed | tee app.txt > lib/app.txt; head -c 20000000 /dev/zero > model.bin"
    project.run(script, "--worktree", "--done", "grep -q fixed lib/app.txt && test -s model.bin", expect=0)
    said = said_by_land(project)
    assert "need lib/app.txt" in said and "need model.bin" in said
    assert "lib/app.txt, model.bin" in project.loopwatch("clean", expect=0).stdout
    assert "Removed 1" in project.loopwatch("clean", "--force", expect=0).stdout


@slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_change_beside_the_runs_folder_lands_from_a_worktree_and_is_otherwise_named(project, flags):
    project.write("web/code.txt", "v0\n")
    project.write("common/lib.txt", "v0\n")
    project.commit()
    agent, web = project.agent(f"{FIX}; echo fixed > ../common/lib.txt"), project.tree / "web"
    done = f"{DONE} && grep -q fixed ../common/lib.txt"
    project.loopwatch("run", "Fix", "--command", agent, *flags, "--done", done, cwd=web, expect=0)
    said = said_by_land(project, cwd=web)
    if not flags:
        assert "outside the run's folder" in said and "need common/lib.txt" in said
        assert project.git("show", "loopwatch/web:common/lib.txt") == "v0\n"
        said_by_land(project, "--include", "../common/lib.txt", cwd=web)
    assert project.git("show", "loopwatch/web:common/lib.txt") == "fixed\n"


@slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_what_the_agent_ignores_is_not_landed(project, flags):
    project.commit()
    project.run(f"echo .env > .gitignore; echo API_KEY=123 > .env; {FIX}", "--done", DONE, *flags, expect=0)
    assert "git ignores them: .env" in said_by_land(project)
    assert landed_files(project) == [".gitignore", "code.txt"]
    assert (".env" in project.loopwatch("clean", expect=0).stdout) == bool(flags)


@slow
def test_a_landed_worktree_goes_unless_it_has_an_ignored_file_or_its_branch_was_deleted(project):
    project.write(".gitignore", "*.db\nreport.xml\n")
    project.commit()
    project.run(f"echo rows > dev.db; {FIX}", "--done", f"date > report.xml; {DONE}", "--worktree", expect=0)
    assert "git ignores them: dev.db." in said_by_land(project)
    assert "landed: dev.db (" in project.loopwatch("clean", expect=0).stdout
    shutil.copy(f"{project.status()['tree']}/dev.db", project.tree)
    assert "Would remove 1" in project.loopwatch("clean", "--dry-run", expect=0).stdout
    project.git("branch", "-D", "loopwatch/shop")
    assert "landed: code.txt (" in project.loopwatch("clean", expect=0).stdout


@slow
def test_commit_and_land_take_no_untracked_file_of_the_persons_unasked(project):
    project.commit()
    project.write(".env", "KEY=123\n")
    project.write("helper.py", "HELP = 1\n")
    script = f"echo NEW=1 >> .env; echo 'import helper' > app.py; {FIX}"
    assert "not committed: .env" in project.run(script, "--done", DONE, "--commit", expect=0).stdout
    assert landed_files(project, "main") == ["app.py", "code.txt"]
    assert "need helper.py, which app.py names" in said_by_land(project)
    project.loopwatch("land", "--include", "helper.py", expect=0)
    assert landed_files(project) == ["app.py", "code.txt", "helper.py"]
    assert "absent" in project.loopwatch("land", "--include", "absent", expect=64).stderr


@slow
@pytest.mark.parametrize("flags", [(), ("--worktree",)])
def test_a_run_is_landed_and_cleaned_after_its_folder_is_renamed(project, flags):
    project.commit()
    project.run(FIX, "--done", DONE, *flags, expect=0)
    project.tree = project.tree.rename(project.root / "renamed")
    project.loopwatch("land", expect=0)
    assert landed_files(project) == ["code.txt"]
    assert "Removed 1" in project.loopwatch("clean", expect=0).stdout
    assert len(project.git("worktree", "list").splitlines()) == 1


@slow
def test_a_run_is_landed_in_a_copy_of_its_folder(project):
    project.commit()
    project.run(FIX, "--done", DONE, expect=0)
    old, project.tree = project.tree, shutil.copytree(project.tree, project.outside / "copy")
    shutil.rmtree(old)
    assert "new place" in project.loopwatch("land", "shop", cwd=project.root, expect=64).stderr
    project.loopwatch("land", "shop", expect=0)
    assert landed_files(project) == ["code.txt"]


@slow
def test_a_worktree_gets_the_persons_edits_and_nothing_of_a_live_loops(project):
    project.write("app.txt", "v0\n")
    project.commit()
    project.write("mine.txt", "mine\n")
    project.start(
        "echo half | tee app.txt new.txt >> STATE.md; await never", "--done", DONE, "--name", "first"
    )
    project.reached("never")
    agent = project.agent(f'cat *.txt STATE.md > "$OUT/seen"; {FIX}', "second")
    project.loopwatch("run", "Fix", "--command", agent, "--done", DONE, "--worktree", expect=0)
    seen = (project.outside / "seen").read_text()
    assert seen.startswith("v0\nmine\n") and "half" not in seen
    assert project.read("new.txt") == "half\n"


@slow
def test_no_secret_is_in_a_commit_a_report_or_an_alert(project):
    project.commit()
    project.env["SHOP_TOKEN"] = "plain-SECRET-one"
    script = f'{FIX}; echo "I used $SHOP_TOKEN and sk-live-SECRET2."'
    done, notify = f"API_KEY=SECRET3 {DONE} || grep -q plain-SECRET-one code.txt", 'cat >> "$OUT/notified"'
    project.run(script, "--done", done, "--notify", notify, "--commit", expect=0)
    del project.env["SHOP_TOKEN"]
    alerts = project.outside / "notified"
    texts = [project.loopwatch("land", expect=0).stdout, project.git("log", "--all")]
    texts += [project.loopwatch("report", "--format", each).stdout for each in ("html", "json")]
    assert all("masked" in text and "SECRET" not in text for text in texts), texts
    assert "SECRET" not in wait_until(lambda: alerts.exists() and alerts.read_text())


COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -q"


@slow
@pytest.mark.parametrize(("added", "landed"), [(".env", []), ("side.txt", ["side.txt"])])
def test_a_branch_that_the_agent_merged_brings_no_commit_and_no_ignored_file_along(project, added, landed):
    project.write(".gitignore", ".env\n")
    project.commit()
    script = f"""
        git switch -qc side; echo hunter2 > {added}; git add -f {added}; {COMMIT} -m Side
        git switch -q main; git merge -q --no-ff --no-commit side; {COMMIT} -m Merge; {FIX}
    """
    project.git("config", "user.name", "Dev")
    project.git("config", "user.email", "dev@example.com")
    project.run(script, "--done", DONE, expect=0)
    project.loopwatch("land", expect=0)
    assert ".env" not in project.git("rev-list", "--objects", "loopwatch/shop")
    assert landed_files(project) == [".gitignore", "code.txt", *landed]
    assert project.git("rev-list", "--count", "loopwatch/shop") == "2\n"


@slow
def test_landing_is_no_copy_of_the_edits_that_it_left_out(project):
    lines = "".join(f"line {number}\n" for number in range(9))
    project.write("mine.txt", lines)
    project.commit()
    project.write("mine.txt", lines + "my only copy\n")
    project.run(FIX, "--done", DONE, expect=0)
    project.loopwatch("land", expect=0)
    project.git("checkout", "--", "mine.txt")
    assert "last copy of work of yours: mine.txt" in " ".join(project.loopwatch("clean").stdout.split())


@slow
def test_a_worktree_is_kept_although_the_runs_own_folder_in_it_has_gone(project):
    project.write("web/code.txt", "v0\n")
    project.commit()
    agent = project.agent(FIX)
    arguments = ("run", "Fix", "--name", "shop", "--worktree", "--command", agent, "--done", DONE)
    project.loopwatch(*arguments, cwd=project.tree / "web", expect=0)
    project.loopwatch("land", "shop", expect=0)
    top = project.handle().folder.worktree
    (top / "web").rename(top / "site")
    project.write("site/new.txt", "my only copy\n", under=top)
    assert "site/new.txt" in project.loopwatch("clean", expect=0, cwd=project.tree / "web").stdout
    assert (top / "site/new.txt").exists()
