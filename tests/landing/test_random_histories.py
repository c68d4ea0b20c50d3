"""Whatever the person and the agent did with git, and whenever the landing is killed, either nothing has
changed, or the target has gained exactly the measured work, and is green.

LOOPWATCH_TEST_SEEDS=100 tries more seeds.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.landing import killed

CHECK = "test ! -e use.sh || sh use.sh"
LAPS = 3
AGENTS_LINE, COMMITTED_LINE, PRIVATE_LINE = 1, 10, 20  # Of shared.txt.
AS_AGENT = "git -c user.name=Agent -c user.email=agent@example.com"


def set_line(project, name, number, text):
    lines = project.read(name).split("\n")
    lines[number] = text
    project.write(name, "\n".join(lines))


def agents_lap(chance, lap, *, in_worktree):
    edits = [
        f"echo {lap} >> work/{chance.choice('ab')}",
        f"echo new {lap} > work/new{lap}",
        f"sed 's/^top.*/top {lap}/' shared.txt > next; cat next > shared.txt; rm next",
        f"rm -f work/{chance.choice(['c', 'new1'])}",
        f"test ! -e work/d || mv work/d work/moved{lap}",
        "echo '. ./lib.sh; greet' > use.sh",
    ]
    some = f"git add -A work; {AS_AGENT} commit -qm 'Agent {lap}' work"
    everything = f"git add -A; {AS_AGENT} commit -qm 'All of {lap}'"
    moves = ["", "", some, f"{some}; git reset -q HEAD~", f"{some}; echo more >> work/a"]
    if in_worktree:
        moves += [
            everything,
            f"{everything} --amend",
            f"{everything}; {AS_AGENT} merge -q --no-edit side",
            f"{everything}; {AS_AGENT} rebase -q side",
            f"{everything}; git reset -q --soft $(git rev-list --max-parents=0 HEAD)",
        ]
    return "; ".join(filter(None, [f"echo {lap} > work/lap", *chance.sample(edits, 2), chance.choice(moves)]))


def persons_morning(project, chance, *, in_worktree):
    """Gives what they did."""

    def commit(name, *options):
        project.git("add", name)
        project.git("commit", "-qm", f"Mine: {name}", *options, name)

    moves = ["commit", "edit", "stage", "branch", "break"]
    if in_worktree:
        moves += ["amend", "drop", "switch", "conflict", "same file"]
    done = chance.sample(moves, chance.randrange(4))
    for move in sorted(done, key=lambda move: move not in ("drop", "switch")):
        match move:
            case "commit" | "amend":
                project.write(f"{move}.txt", "committed\n")
                commit(f"{move}.txt", *(["--amend"] if move == "amend" else []))
            case "edit" | "stage":
                project.write("mine.txt", project.read("mine.txt") + f"PRIVATE {move} in the morning\n")
                if move == "stage":
                    project.git("add", "mine.txt")
            case "branch":
                project.git("switch", "-qc", "other")
            case "switch":
                project.git("switch", "-qc", "older", "start")
            case "drop":
                project.git("reset", "-q", "--keep", "start")
            case "break":
                project.write("lib.sh", "hello() { :; }\n")
                commit("lib.sh")
            case "conflict":
                project.write("work/lap", "mine\n")
                commit("work/lap")
            case "same file":
                private = project.read("shared.txt").split("\n")[PRIVATE_LINE]
                set_line(project, "shared.txt", PRIVATE_LINE, f"line {PRIVATE_LINE}")
                set_line(project, "shared.txt", COMMITTED_LINE, "committed")
                commit("shared.txt")
                set_line(project, "shared.txt", PRIVATE_LINE, private)
    return done


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts)
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def files_of(project, commit):
    names = project.git("ls-tree", "-r", "--name-only", commit).split()
    return {name: project.git("show", f"{commit}:{name}") for name in names}


def everything(project):
    leftovers = [path.name for path in (project.tree / ".git").iterdir() if "lo" in path.name]
    return files_in(project.tree), project.git("for-each-ref"), project.git("ls-files", "-s"), leftovers


def private_lines(files):
    return {(name, line) for name, text in files.items() for line in text.split("\n") if "PRIVATE" in line}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", "5"))))
def test_a_landing_brings_exactly_the_measured_work_or_changes_nothing(project, seed):
    chance = random.Random(seed)
    in_worktree = chance.random() < 0.7
    for name in ("work/a", "work/b", "work/c", "work/d", "mine.txt", "shared.txt"):
        project.write(name, "".join(f"line {number}\n" for number in range(24)) + f"end of {name}\n")
    set_line(project, "shared.txt", AGENTS_LINE, "top")
    project.write("lib.sh", "greet() { :; }\n")
    project.commit()
    project.git("tag", "start")
    for branch, name in (("side", "side.txt"), ("main", "wip.txt")):
        project.git("switch", "-qC", branch, "start")
        project.write(name, "committed before the run\n")
        project.git("add", name)
        project.git("commit", "-qm", f"Before: {name}")
    if chance.random() < 0.7:
        set_line(project, "shared.txt", PRIVATE_LINE, "PRIVATE edit from the evening")
        project.write("diary.txt", "PRIVATE thoughts of mine\n")
    laps = [f"{lap}) {agents_lap(chance, lap, in_worktree=in_worktree)};;" for lap in range(1, LAPS + 1)]
    flags = ["--check", CHECK, "--done", f"grep -q {LAPS} work/lap", "--sandbox", "off"]
    project.run(f"case $LAP in {' '.join(laps)} esac; true", *flags, *(["--worktree"] if in_worktree else []))
    if project.status()["status"] != "done":  # A reset or a rebase may have raised a doubt.
        project.loopwatch("approve", expect=0)
    measured = files_in(Path(project.status()["tree"]))
    done = persons_morning(project, chance, in_worktree=in_worktree)

    before, target = everything(project), project.git("rev-parse", "HEAD").strip()
    is_the_agents = lambda name: name.startswith("work/") or name in ("use.sh", "side.txt")  # noqa: E731
    wanted = {name: text for name, text in files_of(project, target).items() if not is_the_agents(name)}
    wanted |= {name: text for name, text in measured.items() if is_the_agents(name)}
    shared = wanted["shared.txt"].split("\n")
    shared[AGENTS_LINE] = measured["shared.txt"].split("\n")[AGENTS_LINE]
    wanted["shared.txt"] = "\n".join(shared)
    must_refuse = "conflict" in done or ("break" in done and "use.sh" in measured)
    has_it_all = wanted == files_of(project, target)

    def assert_landed():
        assert files_of(project, "HEAD") == wanted
        assert project.git("merge-base", target, "HEAD").strip() == target
        news = project.git("log", "-p", "--format=commit %p: %s", f"{target}..HEAD")
        assert not any(word in news for word in ("PRIVATE", "Before:", "Mine:"))
        for commit in project.git("rev-list", f"{target}..HEAD").split():
            assert project.git("diff", "--name-only", f"{commit}^!")
        assert private_lines(files_in(project.tree)) == private_lines(before[0])
        assert set(project.git("diff", "--name-only", "HEAD").split()) <= {"mine.txt", "shared.txt"}
        assert everything(project)[3] == before[3]
        assert subprocess.run(["sh", "-c", CHECK], cwd=project.tree, check=False).returncode == 0

    text, step = chance.choice([("", chance.randrange(90)), ("moving.json", chance.randrange(45))])
    argv = [sys.executable, killed.__file__, str(step), text, "land", "--merge"]
    first = subprocess.run(argv, cwd=project.tree, env=project.env, capture_output=True, check=False)
    print("first:", first.returncode, "worktree:", in_worktree, done)
    assert private_lines(files_in(project.tree)) == private_lines(before[0])
    project.loopwatch("status")
    if everything(project) != before:
        assert not must_refuse
        assert_landed()
        assert project.handle().run.landings

    project.loopwatch("land", "--merge", expect=64 if must_refuse and not has_it_all else 0)
    if must_refuse:
        assert everything(project) == before
    else:
        assert_landed()
