"""Over random mixes of edits, git commands, kills and our own commands, we never remove a last copy.

Every line that anyone writes is a token of its own. A token is owed if the person wrote it while no lap ran,
or if it was in a file when a command of ours began. After each command, every owed token that had a copy
must still have one: in a file, in the repository's history, or in a run's snapshots.

LOOPWATCH_TEST_SEEDS=100 tries more seeds.
"""

import os
import random
import re
import subprocess
import time

import psutil
import pytest

from tests.support.project import is_alive, wait_until

TOKEN = re.compile(rb"token-[0-9a-f]{32}")
FILES = ["a.txt", "src/b.txt", "draft.md", "src/idea.md", "src/.env", "local.db"]
GIT = "git -c user.name=Agent -c user.email=agent@example.com"
MOVES = [
    "git reset -q --hard",
    "git clean -fdq",
    "git clean -fdxq",
    f"{GIT} stash -uq",
    "git stash pop -q",
    "git stash clear",
    f"git add -A; {GIT} commit -qm work",
    "git checkout -qb side$CALL",
    "git mv src moved$CALL",
    "mv draft.md renamed$CALL.md",
    "echo {token} >> a.txt",
    "echo {token} > new$CALL.txt",
    "echo {token} > made$CALL.db",
]


class World:
    def __init__(self, project, seed):
        self.project, self.random, self.owed, self.story = project, random.Random(seed), set(), []
        self.calls = 0

    def token(self):
        return f"token-{self.random.getrandbits(128):032x}"

    def person_edits(self, *, owed=True):
        for name in self.random.sample(FILES, self.random.randint(1, 3)):
            file, token = self.project.tree / name, self.token()
            file.parent.mkdir(exist_ok=True)
            with file.open("a") as text:
                text.write(f"{token}\n")
            self.story.append(f"person: {token} >> {name}")
            if owed:
                self.owed.add(token.encode())

    def in_files(self):
        files = [*self.project.tree.rglob("*"), *self.project.home.glob("worktrees/**/*")]
        files = [file for file in files if file.is_file() and ".git" not in file.parts]
        return {token for file in files for token in TOKEN.findall(file.read_bytes())}

    def everywhere(self):
        def git(git_dir, *words, feed=b""):
            argv = ["git", f"--git-dir={git_dir}", *words]
            return subprocess.run(
                argv, input=feed, env=self.project.env, capture_output=True, check=True
            ).stdout

        own = self.project.tree / ".git"
        stashes = self.project.git("stash", "list", "--format=%H").split()
        stored = git(
            own,
            "cat-file",
            "--batch",
            feed=git(own, "rev-list", "--objects", "--no-object-names", "--all", *stashes),
        )
        for shadow in self.project.home.glob("runs/*/shadow.git"):
            stored += git(shadow, "cat-file", "--batch", "--batch-all-objects")
        return self.in_files() | set(TOKEN.findall(stored))

    def ours(self, what, action=None):
        self.story.append(f"loopwatch {what}")
        visible, before = self.in_files(), self.everywhere()
        action() if action else self.project.loopwatch(*what.split())
        self.owed |= visible - self.in_files()
        assert not (self.owed & before) - self.everywhere(), "\n".join(self.story)

    def prepare_lap(self):
        self.calls += 1
        moves = [move.format(token=self.token()) for move in self.random.sample(MOVES, 3)]
        moves.append(self.random.choice(["touch bad", "rm -f bad"]))
        self.story.append(f"agent: {'; '.join(moves)}")
        self.project.write("moves.sh", "\n".join(moves), under=self.project.outside)

    def finish_lap(self):
        project, name = self.project, f"lap{self.calls}"
        project.reached(name)
        if self.random.random() < 0.4:
            self.person_edits(owed=False)
        if self.random.random() < 0.3:
            supervisor = psutil.Process(project.status()["pid"])
            processes = [supervisor, *supervisor.children(recursive=True)]
            supervisor.kill()
            wait_until(lambda: not any(is_alive(each.pid) for each in processes))
            later = time.time() + 0.1
            wait_until(lambda: time.time() > later)
            self.story.append("kill")
            self.person_edits()
            self.ours(
                "resume",
                lambda: (project.loopwatch("resume", "--anyway", expect=0), project.loopwatch("wait")),
            )
        else:
            self.ours("gates the lap", lambda: (project.release(name), project.loopwatch("wait")))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("LOOPWATCH_TEST_SEEDS", 4))))
def test_no_command_removes_the_last_copy_of_anything(project, seed):
    world = World(project, seed)
    for name, text in {"a.txt": "a\n", "src/b.txt": "b\n", ".gitignore": "/src/.env\n*.db\n"}.items():
        project.write(name, text)
    project.commit()
    world.person_edits()
    flags = ["--check", "test ! -e bad", "--on-fail", "rollback", "--laps", 1]
    flags += world.random.choice([[], [], ["--commit"], ["--worktree"]])
    world.story.append(f"run {flags}")
    world.prepare_lap()
    project.start('. "$OUT/moves.sh"; await lap$CALL', *flags)
    world.finish_lap()
    for _ in range(5):
        move = world.random.choice(
            ["lap", "lap", "edit", "rewind", "rewind --lap 0", "rewind --undo", "revert d1"]
        )
        if move == "edit":
            world.person_edits()
        elif move != "lap":
            world.ours(move, lambda move=move: (project.loopwatch(*move.split()), project.loopwatch("wait")))
        else:
            world.prepare_lap()
            project.loopwatch("retry", "--laps", 1, "--anyway", expect=0)
            world.finish_lap()
    world.ours("stop")
    for move in world.random.sample(["land --verified", "rewind --lap 0", "rewind --undo"], 2):
        world.ours(move)
    world.ours("clean")
