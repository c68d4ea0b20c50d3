"""Commits are made as git would make them here, with the real gh, git-crypt, LFS and pre-commit."""

import subprocess

import pytest

from tests.landing.github_server import HOST, github
from tests.stacks.conftest import prefix
from tests.support.project import needs
from tests.support.shop import DONE, FIX

pytestmark = pytest.mark.slow


def said(project, *arguments, expect=0):
    result = project.loopwatch(*arguments, expect=expect)
    return " ".join((result.stdout + result.stderr).split())


def call(project, *argv):
    subprocess.run(list(map(str, argv)), cwd=project.tree, env=project.env, check=True, capture_output=True)


def hook(project, name, script):
    project.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def one_more_lap(project):
    project.loopwatch("send-back", "-m", "More, please.", expect=0)
    project.loopwatch("wait", expect=0)


def test_a_pull_request_from_a_fork_through_a_review_a_conflict_and_a_deleted_branch(project):
    (project.outside / "bin").mkdir()
    (project.outside / "bin/gh").symlink_to(prefix("LOOPWATCH_TEST_CONDA") / "bin/gh")
    project.env["PATH"] = f"{project.outside / 'bin'}:{project.env['PATH']}"
    project.write("code.txt", "v0\n")
    project.commit()
    with github(project.outside / "github") as server:
        project.env |= server.env
        for remote, repository in (("origin", "me/shop"), ("upstream", "acme/shop")):
            project.git("clone", "-q", "--bare", ".", str(server.folder(repository)))
            project.git("remote", "add", remote, f"http://{HOST}/{repository}.git")
        elsewhere = project.outside / "reviewer"
        project.git("clone", "-q", str(server.folder("acme/shop")), str(elsewhere))

        def somebody_commits(repository, branch, name):
            project.git("-C", elsewhere, "fetch", "-q", str(server.folder(repository)), branch)
            project.git("-C", elsewhere, "checkout", "-q", "FETCH_HEAD")
            project.write(name, "theirs\n", under=elsewhere)
            project.git("-C", elsewhere, "add", name)
            project.git("-C", elsewhere, "commit", "-qm", f"Theirs: {name}")
            project.git("-C", elsewhere, "push", "-q", str(server.folder(repository)), f"HEAD:{branch}")
            return server.tip(repository, branch)

        def in_the_pull_request():
            span = f"{server.tip('acme/shop', 'main')}...{server.tip('me/shop', 'loopwatch/shop')}"
            return project.git("diff", "--name-only", span).split()

        project.write("unpushed.txt", "mine\n")
        project.commit()
        project.run(f"{FIX}; touch lap$LAP", "--worktree", "--done", DONE, expect=0)
        somebody_commits("acme/shop", "main", "newer.txt")

        asked = said(project, "land", "--pr", expect=64)
        assert "into upstream/main?" in asked and "the checks ran on it" in asked
        assert not server.tip("me/shop", "loopwatch/shop") and "loopwatch" not in project.git("branch")
        assert "acme/shop/pull/1" in said(project, "land", "--pr", "--yes")
        assert in_the_pull_request() == ["code.txt", "lap1"] and "- lap1" in server.pulls[0]["body"]

        reviewed = somebody_commits("me/shop", "loopwatch/shop", "review.txt")
        one_more_lap(project)
        assert "acme/shop/pull/1" in said(project, "land", "--pr", "--yes")
        assert project.git("rev-parse", server.tip("me/shop", "loopwatch/shop") + "~").strip() == reviewed

        somebody_commits("acme/shop", "main", "code.txt")
        project.loopwatch("retry", "--onto", "upstream/main", expect=0)
        project.loopwatch("wait", expect=0)
        project.loopwatch("land", "--pr", "--yes", expect=0)
        assert in_the_pull_request() == ["code.txt", "lap1", "lap2", "lap3", "review.txt"]
        project.git("merge-base", "--is-ancestor", server.tip("acme/shop", "main"), "loopwatch/shop")

        squashed = project.git("commit-tree", "-m", "Squash", "-p", "upstream/main", "loopwatch/shop^{tree}")
        project.git("push", "-q", "upstream", f"{squashed.strip()}:refs/heads/main")
        project.git("-C", server.folder("me/shop"), "branch", "-D", "loopwatch/shop")
        server.pulls[0]["state"] = "MERGED"
        one_more_lap(project)
        assert "acme/shop/pull/2" in said(project, "land", "--pr", "--yes")
        assert in_the_pull_request() == ["lap4"]

        squashed = project.git("commit-tree", "-m", "Squash", "-p", "upstream/main", "loopwatch/shop^{tree}")
        project.git("push", "-q", "upstream", f"{squashed.strip()}:refs/heads/main")
        server.pulls[1]["state"] = "MERGED"
        one_more_lap(project)
        assert "Pushed loopwatch/shop-2" in said(project, "land", "--pr", "--yes")
        assert project.git("log", "--format=", "--name-only", "upstream/main..loopwatch/shop-2") == "lap5\n"


@needs("git-crypt")
@needs("git-lfs")
@needs("ssh-keygen")
def test_files_are_encrypted_large_ones_go_to_lfs_and_every_commit_is_signed(project):
    project.commit()
    key = project.outside / "key"
    call(project, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    signers = project.write("signers", f"* {key.with_suffix('.pub').read_text()}", under=project.outside)
    settings = {"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers}
    for name, value in settings.items():
        project.git("config", name, str(value))
    call(project, "git-crypt", "init")
    project.git("lfs", "install", "--local")
    project.write(".gitattributes", "*.key filter=git-crypt diff=git-crypt\n")
    project.write("prod.key", "db: hunter2\n")
    project.write("other.key", "v0\n")
    project.commit()
    project.git("config", "commit.gpgsign", "true")
    project.env["SHOP_TOKEN"] = "a-known-secret"
    script = f"""
        echo "token: $SHOP_TOKEN" >> prod.key; git lfs track '*.bin'; echo weights > model.bin; {FIX}
        head -c 20000000 /dev/zero > large.bin
        git add code.txt; git -c user.name=Agent -c user.email=a@example.com commit -q --no-gpg-sign -m Fix
    """
    project.run(
        script, "--worktree", "--done", f"{DONE} && grep -q token prod.key && grep -q weights model.bin"
    )
    project.write("other.key", "v1\n")
    project.commit()
    project.loopwatch("retry", "--onto", "main", expect=0)
    assert project.wait_for("done") and (project.handle().folder.worktree / "other.key").read_text() == "v1\n"
    project.write("mine.txt", "mine\n")
    project.commit()

    assert "the checks ran on it" in said(project, "land", "--merge")
    stored = subprocess.check_output(["git", "cat-file", "blob", "main:prod.key"], cwd=project.tree)
    assert stored.startswith(b"\0GITCRYPT") and project.read("prod.key").endswith("token: a-known-secret\n")
    assert "git-lfs.github.com" in project.git("cat-file", "blob", "main:model.bin")
    assert project.read("model.bin") == "weights\n" and project.git("status", "--short") == ""
    assert (project.tree / "large.bin").stat().st_size == 20_000_000
    assert project.git("log", "-1", "--format=%G? %s") == "G Fix\n"


PRE_COMMIT = """
    repos:
      - repo: local
        hooks:
          - {id: trim, name: trim, language: system, entry: "perl -pi -e 's/ +$//'", files: txt$}
          - {id: todo, name: no todo, language: pygrep, entry: TODO, files: txt$}
"""


def with_pre_commit(project):
    project.write(".pre-commit-config.yaml", PRE_COMMIT)
    project.commit()
    call(project, prefix("LOOPWATCH_TEST_PYTHON") / "bin/pre-commit", "install")


def test_what_pre_commit_reformats_is_taken_in_and_what_it_refuses_goes_to_the_agent(project):
    with_pre_commit(project)
    script = """
        case $LAP in 1) echo 'one  ' > a.txt;; 2) echo TODO fixed > code.txt;;
        3) echo 'fixed ' > code.txt;; *) echo 'more ' >> code.txt;; esac
    """
    project.run(script, "--check", "true", "--done", DONE, expect=0)
    refused = said(project, "land", "--merge", expect=64)
    assert "code.txt:1:TODO" in refused and "--no-verify" in refused
    assert "2 commits" in said(project, "land", "--no-verify", "--branch", "unchecked")

    project.loopwatch("retry", "--onto", "main", expect=0)
    project.loopwatch("wait", expect=0)
    assert "code.txt:1:TODO" in project.prompts()[2]
    landed = said(project, "land", "--merge")
    assert (
        "reformatted these, and that was taken in: a.txt, code.txt" in landed and "checks ran on it" in landed
    )
    assert "TODO" not in project.git("log", "-p", "--format=", "main~2..")
    assert (project.read("a.txt"), project.git("status", "-s", "-uno")) == ("one\n", "")

    one_more_lap(project)
    project.loopwatch("land", "--merge", expect=0)
    assert project.git("show", "main:code.txt") == "fixed\nmore\n"


def test_in_the_night_a_refused_commit_halts_nothing_and_a_reformatted_tree_is_measured_again(project):
    with_pre_commit(project)
    project.run(
        "if [ $LAP = 1 ]; then echo TODO; else echo 'fixed '; fi > code.txt",
        "--check",
        "true",
        "--done",
        DONE,
        "--commit",
        expect=0,
    )
    assert project.read("code.txt") == "fixed\n" == project.git("show", "main:code.txt")
    assert project.handle().run.laps[-1].recheck and project.git("status", "-s", "-uno") == ""
    report = said(project, "report")
    assert "The commit failed after lap 1" in report and "A later commit holds that work" in report


def test_a_lock_that_a_lap_left_is_in_the_morning_report(project):
    project.commit()
    project.run(f"{FIX}; touch .git/index.lock", "--done", DONE, "--commit", expect=0)
    for page in ("status", "report"):
        assert "index.lock" in said(project, page) and "not committed" in said(project, page)


def test_a_message_that_a_hook_refuses_can_be_replaced(project):
    project.commit()
    hook(
        project,
        "commit-msg",
        'grep -q "^feat: " "$1" || { echo "Begin with feat:"; exit 1; }; echo "Ticket: 7" >> "$1"',
    )
    project.run(
        f"touch lap$LAP; [ $LAP = 1 ] || {FIX}", "--check", "true", "--done", DONE, "--worktree", expect=0
    )
    refused = said(project, "land", expect=64)
    assert "Begin with feat:" in refused and "--message" in refused
    project.loopwatch("land", "--message", "feat: fix it", expect=0)
    assert project.git("log", "--format=%B", "main..loopwatch/shop").strip() == "feat: fix it\nTicket: 7"
    assert not list(project.handle().folder.landing.glob("*copy*"))


def test_a_branch_is_added_to_and_never_taken_from_another(project):
    project.commit()
    project.git("branch", "loopwatch/shop")
    project.run(f"{FIX}; touch lap$LAP", "--done", DONE, "--worktree", expect=0)
    assert "Made the branch loopwatch/shop-2" in said(project, "land")
    first = project.git("rev-parse", "loopwatch/shop-2")
    assert "has this work already" in said(project, "land")
    for name in ("main", "loopwatch", "a..b", "-f"):
        assert "another" in said(project, "land", f"--branch={name}", expect=64)
    one_more_lap(project)
    project.git("switch", "-q", "loopwatch/shop-2")
    assert "is checked out" in said(project, "land", expect=64)
    project.git("switch", "-q", "main")
    assert (
        "Added 1 commit" in said(project, "land") and project.git("rev-parse", "loopwatch/shop-2~") == first
    )
