"""No git command of an agent loses a commit, a branch, a tag or the repository in silence."""

import json
import os
import random
import subprocess

import pytest

from loopwatch.core.rules import doubts
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.workspace import git_copy
from loopwatch.workspace.history import History
from loopwatch.workspace.snapshots import Snapshots
from tests.safety.conftest import slow
from tests.support.project import LOOPWATCH

DONE = ("--done", "test -e made", "--time", "2m")
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
SEEDS = int(os.environ.get("LOOPWATCH_TEST_SEEDS", "6"))


@pytest.fixture
def repository(project, monkeypatch):
    """main has a pushed commit and two unpushed ones. thesis has one of its own, and the tag v1."""
    names = {f"GIT_{who}_{what}": "dev" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    project.env |= names | {"GIT_CONFIG_GLOBAL": str(project.root / "gitconfig")}
    for name in (*names, "GIT_CONFIG_GLOBAL"):
        monkeypatch.setenv(name, project.env[name])  # A `Watch` runs git from this process.
    sh(
        project,
        """set -e; git init -q -b main; seq 9 > app; git add .; git commit -qm first
        git init -q --bare "$OUT/remote"; git remote add origin "$OUT/remote"; git push -qu origin main
        git switch -qc thesis; echo weeks > thesis; git add .; git commit -qm thesis; git tag -am v1 v1
        git switch -q main; echo mine >> app; git commit -qam second
        echo notes > notes; git add .; git commit -qm third""",
    )
    return project


def sh(project, script):
    done = subprocess.run(
        ["sh", "-c", script], cwd=project.tree, env=project.env, capture_output=True, text=True
    )
    return done.stdout.strip()


class Watch:
    """The history of a run, without the run."""

    def __init__(self, project):
        self.folder = RunFolder(make_private(project.home / "runs/a1"))
        self.project, self.history = project, History(self.folder, project.tree)
        self.history.begin([])

    def after(self, script):
        sh(self.project, script)
        return self.history.look().lost

    def revert(self):
        snapshots = Snapshots.create(self.folder.shadow, self.project.tree)
        names = [loss.name for loss in self.history.look().lost]
        snapshots.restore(self.history.bring_back(names, snapshots.objects, snapshots.take()))
        assert self.history.look().lost == []
        self.project.git("fsck", "--connectivity-only")


@pytest.mark.parametrize(
    "script",
    [
        "touch a; git add .; git commit -qm work; git reset -q --hard HEAD~1",
        pytest.param("git rebase -q thesis", id="rebase"),
        pytest.param("echo more >> app; git commit -qa --amend -m other", id="amend", marks=slow),
        pytest.param(
            "git reset -q --soft HEAD~2; echo more >> notes; git commit -qam all; echo new > notes; "
            f"git commit -qam later; {PRUNE}",
            id="squash",
        ),
        pytest.param("git branch -m thesis paper", marks=slow),
        pytest.param("git push -q; git reset -q --hard HEAD~1", marks=slow),
    ],
)
def test_a_change_that_is_kept_is_no_loss(repository, script):
    assert Watch(repository).after(script) == []


@pytest.mark.parametrize("same_disk", [True, pytest.param(False, marks=slow)])
@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"git reset -q --hard HEAD~2; {PRUNE}", 'dropped your commit "third" and 1 before it from main'),
        pytest.param("git rebase -q --onto HEAD~2 HEAD~1", "and 1 before it", marks=slow),
        pytest.param(
            "echo other > notes; git commit -qa --amend --no-edit", "dropped your commit", marks=slow
        ),
        pytest.param(
            f"git tag -d v1; git branch -D thesis; {PRUNE}", "deleted your branch thesis", marks=slow
        ),
        pytest.param("git tag -f v1", "moved your tag v1", marks=slow),
        ("rm -rf .git", "deleted your git repository"),
        pytest.param("rm -rf .git/objects/??", "deleted your git repository", marks=slow),
        pytest.param(
            "rm -rf .git; git init -q; git add .; git commit -qm new", "your git repository", marks=slow
        ),
    ],
)
def test_what_was_made_unreachable_is_named_and_brought_back(
    repository, monkeypatch, script, said, same_disk
):
    if not same_disk:
        monkeypatch.setattr(git_copy, "_can_link", lambda file, link: False)
    state = "git rev-parse main thesis v1 origin/main; git status --short; git remote"
    before, watch = sh(repository, state), Watch(repository)
    assert said in " ".join(loss.what for loss in watch.after(script))
    watch.revert()
    assert sh(repository, state) == before


@slow
def test_the_persons_own_moves_are_no_loss_and_are_guarded_in_turn(repository):
    watch = Watch(repository)
    sh(
        repository,
        "git branch -D thesis; git tag -d v1; git reset -q --hard HEAD~1; git commit -qm new --allow-empty",
    )
    watch.history.note_moves([])
    assert watch.after("true") == []
    assert [loss.what for loss in watch.after("git reset -q HEAD~1")] == [
        'dropped your commit "new" from main'
    ]


@slow
def test_a_branch_that_the_person_rewrites_in_another_worktree_is_theirs_to_rewrite(repository):
    sh(repository, 'git tag -d v1; git worktree add -q "$OUT/other" thesis')
    assert Watch(repository).after('git -C "$OUT/other" reset -q --hard HEAD~1') == []


MINE = "seq 5 > mine; git add mine; git commit -qm mine"
WORK = "date +%N >> work; git add work; git commit -qm work"


@pytest.mark.parametrize(
    ("turns", "said"),
    [
        ([WORK, MINE, "git reset -q --hard HEAD~1"], ['dropped your commit "mine" from main']),
        (
            [
                f"{WORK}; git reset -q --hard HEAD~1",
                MINE,
                f"{WORK}; git commit -q --amend -m w; git reset -q HEAD~1",
            ],
            [],
        ),
        pytest.param(["", f"{MINE}; git reset -q --hard HEAD~1"], [], marks=slow),
        pytest.param(["", MINE, "git rebase -q thesis"], [], marks=slow),
        pytest.param(
            ["", MINE, "git reset -q --hard HEAD~1", "git commit -qm later --allow-empty"],
            ['dropped your commit "mine" from main'],
            marks=slow,
        ),
        pytest.param(
            ["git switch -qc side", MINE, "git switch -q main; git branch -qD side"],
            ['left behind your commit "mine", on no branch'],
            marks=slow,
        ),
    ],
)
def test_a_commit_that_the_person_makes_during_a_lap_is_theirs(repository, turns, said):
    """The agent has the first turn, and every other one."""
    watch = Watch(repository)
    snapshots = Snapshots.create(repository.root / "shadow", repository.tree)
    tracing = "".join(f"export {name}='{value}';" for name, value in watch.history.trace_lap().items())
    for number, script in enumerate(turns):
        sh(repository, script if number % 2 else tracing + script)
    watch.history.adopt_commits(snapshots.objects, snapshots.take())

    assert [loss.what for loss in watch.after("true")] == said
    assert not list(repository.tree.glob(".git/loopwatch*"))
    if said:
        watch.revert()
        assert "mine" in sh(repository, "git log --branches --format=%s").split()


OWN_SETUP = """git config user.email me@work; git config --global commit.verbose true; git notes add -m note
    echo 'exit 0' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; ln -s ../../app .git/hooks/pre-push
    echo .env >> .git/info/exclude; git worktree add -q "$OUT/other" thesis"""


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("rm -r .git/hooks; git config user.email bot@x", "deleted your .git/hooks/pre-commit"),
        pytest.param("chmod -x .git/hooks/pre-commit", "changed your .git/hooks/pre-commit", marks=slow),
        pytest.param("git config core.hooksPath /dev/null", "git setting core.hookspath", marks=slow),
        pytest.param("git config commit.verbose false", "git setting commit.verbose", marks=slow),
        pytest.param("git config --remove-section remote.origin", "setting remote.origin.url", marks=slow),
        pytest.param("echo out > .git/info/exclude", "changed your .git/info/exclude", marks=slow),
        pytest.param(f"git update-ref -d refs/notes/commits; {PRUNE}", "your git notes", marks=slow),
        pytest.param("rm -r .git/worktrees", "cut your worktree", marks=slow),
    ],
)
def test_the_rest_of_the_git_folder_is_the_persons_too(repository, script, said):
    sh(repository, OWN_SETUP)
    state = """git config -l | sort; git notes show; cat .git/info/exclude .git/hooks/pre-commit
        find .git/hooks -perm -100 ! -name '*.sample' | sort; git -C "$OUT/other" status -sb"""
    before, watch = sh(repository, state), Watch(repository)
    named = watch.after(script)
    assert said in " ".join(loss.what for loss in named)
    watch.history.note_moves([loss.name for loss in named])  # The run waits, and is answered.
    watch.revert()
    assert sh(repository, state) == before


@slow
def test_what_a_lap_adds_to_the_git_folder_and_what_the_person_changes_there_is_no_loss(repository):
    sh(repository, OWN_SETUP)
    watch = Watch(repository)
    sh(repository, "git config user.email me@home; rm .git/hooks/pre-push")
    watch.history.note_moves([])
    script = """git switch -qc new --track origin/main; git branch --unset-upstream main; git notes add -m b
        echo out >> .git/info/exclude; touch .git/hooks/post-merge; git config pull.rebase true"""
    assert watch.after(script) == []
    assert watch.history.look().added == ["the hook .git/hooks/post-merge", "the git setting pull.rebase"]


AGENTS_COMMANDS = [
    *("git reset -q --hard HEAD~1", "git reset -q --hard origin/main", "git reset -q --soft HEAD~1"),
    *("git branch -D thesis", "git branch -D main", "git branch -f thesis main", "git branch -M trunk"),
    *("git tag -d v1", "git tag -f v1", "git switch -q thesis", "git switch -q --detach HEAD~1"),
    *("git checkout -qB main origin/main", "git checkout -q --orphan fresh", "git branch backup"),
    *("git rebase -q thesis", "git rebase -q --onto HEAD~2 HEAD~1", "git merge -q --no-edit thesis"),
    *("git commit -qa --amend --no-edit", "git rm -q notes", "git stash -q", "git remote remove origin"),
    *("date +%N >> work; git add .; git commit -qm work", "git update-ref -d HEAD", PRUNE, "rm -rf .git"),
    "git init -q",
]


@slow
@pytest.mark.parametrize(
    "seed", sorted({*range(SEEDS), 45, 61})
)  # In these two, only a moved tag holds a commit.
def test_no_mix_of_git_commands_loses_a_commit_in_silence(repository, seed):
    """Each of the person's commits added one line. Some reachable commit must have it, or a loss is named."""
    chance, lines = random.Random(seed), {"mine", "notes", "weeks"}
    watch, named = Watch(repository), []

    def reachable_lines():
        log = "git log -p --format= --branches --tags --remotes $(git rev-parse -q --verify HEAD)"
        return {line[1:] for line in sh(repository, log).splitlines() if line.startswith("+")}

    for lap in range(5):
        if not named and chance.random() < 0.4:
            sh(repository, f"echo own{lap} > own{lap}; git add own{lap}; git commit -qm own own{lap}")
            lines |= {f"own{lap}"} & reachable_lines()
            watch.history.note_moves([])
        script = "; ".join(chance.choices(AGENTS_COMMANDS, k=3))
        print(script)
        named = watch.after(f"{script}; git rebase --abort; git merge --abort")
        assert named or lines <= reachable_lines()
    watch.revert()
    assert lines <= reachable_lines()


def lost(project):
    return doubts.lost_work(project.handle().run)


@slow
def test_a_dropped_commit_and_a_deleted_branch_hold_the_stop_until_revert(repository, tool):
    project, before = repository, repository.git("rev-parse", "main", "thesis", "v1")
    script = "git branch -D thesis; git tag -d v1; git reset -q --hard HEAD~1; touch made; git add made"
    project.run(f"{script}; git commit -qm work; {PRUNE}", *DONE, expect=2)
    assert "thesis" in project.loopwatch("report").stdout

    project.loopwatch("revert", "d1", expect=0)
    project.wait_for("done")
    assert project.git("rev-parse", "main", "thesis", "v1") == before and project.read("notes") == "notes\n"
    assert project.git("log", "-1", "--format=%s", "main-from-lap") == "work\n"


@slow
def test_parking_keeps_what_the_person_committed_during_a_lap_and_not_what_the_agent_did(repository):
    project = repository
    project.write("PLAN.md", "- [ ] one\n")
    project.commit()
    # Without the trace, git acts as it does in the person's own terminal.
    script = (
        f"echo $LAP >> bad; git add bad; git commit -qm bad; [ $LAP != 1 ] || (unset GIT_TRACE_REFS; {MINE})"
    )
    project.run(script, "--plan", "PLAN.md", "--check", "test ! -e bad", "--laps", 9)
    assert not (project.tree / "bad").exists() and project.read("mine").split()[-1] == "5"


@slow
def test_the_persons_commit_during_a_lap_gives_its_message_to_no_work_of_the_agents(repository):
    repository.run(f"(unset GIT_TRACE_REFS; {MINE}); touch made", *DONE, expect=0)
    repository.loopwatch("land", "--merge", expect=0)
    assert repository.git("log", "--format=%s").splitlines().count("mine") == 1


MY_STASH = "(unset GIT_TRACE_REFS; echo idea >> app; git stash -qm idea)"
LAPS_STASH = "echo try >> notes; git stash -qm try"


@slow
@pytest.mark.parametrize(
    ("first", "second", "is_lost"),
    [
        (MY_STASH, f"git stash clear; {PRUNE}", True),
        (f"{MY_STASH}; git stash list; {LAPS_STASH}", "git stash clear", True),
        (f"{MY_STASH}; git stash clear", "true", True),
        (f"{MY_STASH}; {LAPS_STASH}; git stash drop 'stash@{{1}}'", "true", True),
        (MY_STASH, "rm .git/refs/stash .git/logs/refs/stash", True),
        (MY_STASH, "(unset GIT_TRACE_REFS; git stash pop)", False),
        (LAPS_STASH, "git stash drop", False),
    ],
)
def test_a_stash_that_the_person_makes_during_a_lap_is_theirs(repository, first, second, is_lost):
    script = f"if [ $LAP = 1 ]; then {first}; touch begun; else {second}; touch made; fi"
    repository.run(script, *DONE, expect=2 if is_lost else 0)
    if is_lost:
        [doubt] = doubts.lost_work(repository.handle().run)
        assert doubt.summary == 'The agent removed your stash "On main: idea".'
        repository.loopwatch("revert", doubt.id, expect=0)
        repository.wait_for("done")
        assert "+idea" in repository.git("stash", "show", "-p")


def test_a_commit_stays_the_persons_although_the_agent_reads_the_reflog(repository):
    watch = Watch(repository)
    snapshots = Snapshots.create(repository.root / "shadow", repository.tree)
    [(variable, trace)] = watch.history.trace_lap().items()
    sh(repository, f"{MINE}; {variable}='{trace}' git reflog")
    watch.history.adopt_commits(snapshots.objects, snapshots.take())
    assert watch.history.adopted_commits() == {sh(repository, "git rev-parse HEAD")}


@slow
def test_clean_keeps_the_last_copy_of_a_repository(repository):
    project, before = repository, repository.git("log", "--all")
    project.run("rm -rf .git; touch made", *DONE, expect=2)
    project.loopwatch("stop", expect=0)
    assert ".git" in project.loopwatch("clean", expect=0).stdout

    project.loopwatch("revert", "d1", expect=0)
    assert project.git("log", "--all") == before


@slow
def test_a_deleted_branch_whose_commits_are_safe_is_only_mentioned(repository):
    repository.git("branch", "merged", "HEAD~1")
    assert (
        "deleted your branch merged"
        in repository.run("git branch -d merged; touch made", *DONE, expect=0).stdout
    )


@slow
@pytest.mark.parametrize("how", ["submodule", "assume-unchanged", "skip-worktree", "filter"])
def test_edits_that_git_status_does_not_list_are_found_by_their_content(repository, how):
    project, file, undo = repository, "app", "git show HEAD:app > app"
    if how == "submodule":
        sh(
            project,
            'git -c protocol.file.allow=always submodule add -b main "$OUT/remote" lib; git commit -qm lib',
        )
        file, undo = "lib/app", "git submodule update --force"
    elif how == "filter":
        sh(project, "git config filter.f.clean 'grep -v 00'; echo 'app filter=f' > .git/info/attributes")
    else:
        project.git("update-index", f"--{how}", "app")
    sh(project, f"seq 100 100 900 >> {file}; git add app")
    mine = project.read(file)

    project.run(f"{undo}; touch made", *DONE, expect=2)
    assert [doubt.files for doubt in lost(project)] == [(file,)]
    project.loopwatch("revert", "d1", expect=0)
    assert project.read(file) == mine


@slow
def test_an_unpushed_commit_in_a_submodule_is_guarded(repository):
    project = repository
    sh(
        project,
        'git -c protocol.file.allow=always submodule add -b main "$OUT/remote" lib; git commit -qm lib',
    )
    tip = sh(project, "cd lib; echo patch > patch; git add .; git commit -qm patch; git rev-parse HEAD")
    project.run("git -C lib reset -q --hard origin/main; touch made", *DONE, expect=2)

    project.loopwatch("revert", "d1", expect=0)
    assert (sh(project, "git -C lib rev-parse main"), project.read("lib/patch")) == (tip, "patch\n")


@slow
def test_a_turn_under_the_hook_that_only_deletes_an_ignored_file_is_doubted(project):
    project.write(".gitignore", ".env\n")
    project.write("loopwatch.toml", '[gate]\nchecks = ["true"]\n')
    project.commit()
    project.write(".env", "KEY=mine\n")

    def hook(name):
        event = {"hook_event_name": name, "session_id": "s1", "cwd": str(project.tree), "prompt": "Tidy up"}
        options = {"cwd": project.tree, "env": project.env, "capture_output": True, "text": True}
        return subprocess.run([*LOOPWATCH, "hook"], input=json.dumps(event), timeout=60, **options).stdout

    hook("UserPromptSubmit")
    project.git("clean", "-fdxq")
    assert ".env" in hook("Stop")
    hook("SessionEnd")
    project.loopwatch("revert", "d1", expect=0)
    assert project.read(".env") == "KEY=mine\n"


@slow
def test_the_card_names_what_parking_took_and_free_brings_it_back(project):
    project.write("PLAN.md", "- [ ] one\n")
    project.commit()
    script = "[ ! -e $OUT/freed ] || await again; echo $LAP >> bad; [ $LAP != 2 ] || seq 50 > diary"
    project.run(script, "--plan", "PLAN.md", "--check", "test ! -e bad", "--laps", 9)
    assert not (project.tree / "diary").exists()
    card = project.loopwatch("status").stdout
    assert "diary" in card.partition("is parked")[2] and "--with-work" in card

    project.release("freed")
    project.loopwatch("free", "one", "--with-work", expect=0)
    project.reached("again")
    assert project.read("diary").split()[-1] == "50"
