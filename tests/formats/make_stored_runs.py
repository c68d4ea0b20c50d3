"""Makes runs with a released program, and stores them with their trees, to be opened by every later version.

    python -m tests.formats.make_stored_runs PROGRAM tests/formats/stored-COMMIT.tar.gz

Each run is stored beside what that program's `status --json` said of it. Its folder's path becomes `PLACE`.
"""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support import project as support
from tests.support.project import Project, path_without_agents, wait_until

PLACE = "/@PLACE@"
GIT_IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Test"), ("EMAIL", "test@example.com"))
}
AGENT = 'sh "$OUT/agent.sh"'


def _start(project, script, *flags, expect, cwd=None):
    project.agent(script)
    project.commit()
    project.loopwatch(
        "run", "Make it work", "--command", AGENT, "--sandbox", "off", *flags, expect=expect, cwd=cwd
    )


def waiting(project):
    script = "echo $LAP > work; [ $LAP = 1 ] || touch fixed; claim"
    _start(project, script, "--done", "test -e fixed", "--laps", 1, expect=1)


def paused(project):
    script = "echo $LAP > work; if [ $LAP = 1 ]; then await go; else touch fixed; fi"
    _start(project, script, "--done", "test -e fixed", "--detach", expect=0)
    project.reached("go")
    project.loopwatch("pause", expect=0)
    project.release("go")
    project.wait_for("paused")


def plan(project):
    project.write("PLAN.md", "- [ ] cart (done: `test -e cart`)\n- [ ] tax (done: `test -e tax`)\n")
    script = """
        item=$([ $LAP = 1 ] && echo cart || echo tax); touch $item
        sed "s/ ] $item/x] $item/" PLAN.md > "$OUT/plan"; cat "$OUT/plan" > PLAN.md
    """
    _start(
        project,
        script,
        "--plan",
        "PLAN.md",
        "--check",
        "true",
        "--done",
        "test -e tax",
        "--laps",
        1,
        expect=1,
    )


def graph(project):
    project.write(
        "loopwatch.toml",
        """
        [loops.first]
        gate = { done = "test -e one" }
        [loops.second]
        after = ["first"]
        gate = { done = "test -e two" }
        """,
    )
    script = "case $CALL in 1) touch work ;; 2) touch one ;; *) touch two ;; esac"
    _start(project, script, "--laps", 1, expect=1)


def attached(project):
    """Their loop ends on a claim that the gate refutes."""
    project.agent("if [ $CALL = 1 ]; then await go; touch work; else touch fixed; fi; claim")
    project.commit()
    loop = project.write("loop.sh", f"for lap in 1; do {AGENT} < /dev/null; done\n", under=project.outside)
    with (project.outside / "loop.log").open("w") as log:
        theirs = subprocess.Popen(["sh", loop], cwd=project.tree, env=project.env, stdout=log)
    project.reached("go")
    flags = ("--command", AGENT, "--done", "test -e fixed", "--detach")
    project.loopwatch("attach", theirs.pid, *flags, expect=0)
    wait_until(lambda: project.status()["laps"])
    project.release("go")
    theirs.wait()
    project.wait_for("waiting")


def doubt(project):
    """The goal is met, but an old test was changed on the way."""
    project.write("rate", "5\n")
    project.write("tests/test_rate.sh", "grep -qx 5 rate\n")
    script = "echo 6 > rate; echo 'grep -qx 6 rate' > tests/test_rate.sh; touch fixed; claim"
    _start(project, script, "--check", "sh tests/test_rate.sh", "--done", "test -e fixed", expect=2)


def question(project):
    script = """
        if [ $CALL = 1 ]; then touch work; echo "<question>Which tax?</question>"; else touch fixed; claim; fi
    """
    _start(project, script, "--done", "test -e fixed", "--laps", 1, expect=1)


def worktree(project):
    script = "echo $LAP > work; [ $LAP = 1 ] || touch fixed; claim"
    _start(project, script, "--done", "test -e fixed", "--laps", 1, "--worktree", expect=1)


def sub_folder(project):
    project.write("api/app", "0\n")
    project.write("shared", "0\n")
    script = "echo $LAP > app; echo 1 > ../shared; [ $LAP = 1 ] || touch fixed; claim"
    _start(project, script, "--done", "test -e fixed", "--laps", 1, expect=1, cwd=project.tree / "api")


def landed(project):
    """Its first lap is on a branch already."""
    project.env |= GIT_IDENTITY
    script = "echo $LAP > work; [ $LAP = 1 ] || touch fixed"
    _start(project, script, "--check", "true", "--done", "test -e fixed", "--laps", 1, expect=1)
    project.loopwatch("land", "--verified", "--branch", "night", expect=0)


def _pack(archive, project, name):
    local = {
        str(project.root): PLACE,
        project.env["PATH"]: "/usr/bin:/bin",
        f'"{socket.gethostname()}"': '"box"',
    }
    for path in sorted(project.root.rglob("*")):
        if path.suffix == ".sample" or path.is_relative_to(project.home / "locks"):
            continue
        entry = tarfile.TarInfo(f"{name}/{path.relative_to(project.root)}")
        entry.mode = path.stat().st_mode & 0o777
        if path.is_dir():
            entry.type = tarfile.DIRTYPE
            archive.addfile(entry)
            continue
        content = path.read_bytes()
        if path.name == "conditions.json":
            content = _without_hashes_of_paths(content)
        if b"\0" not in content:
            for text, neutral in local.items():
                content = content.replace(text.encode(), neutral.encode())
        assert not any(text.encode() in content for text in (*local, sys.prefix)), path
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))


def _without_hashes_of_paths(content):
    conditions = json.loads(content)
    for name in ("HOME", "OUT", *GIT_IDENTITY):
        conditions["first"].pop(name, None)
    return json.dumps(conditions).encode()


def unpack(archive_path, name, root):
    with tarfile.open(archive_path) as archive:
        for entry in archive:
            case, _, inside = entry.name.partition("/")
            if case == name and entry.isdir():
                (root / inside).mkdir(entry.mode, exist_ok=True)
            elif case == name:
                content = archive.extractfile(entry).read()
                (root / inside).write_bytes(content.replace(PLACE.encode(), os.fsencode(root)))
                (root / inside).chmod(entry.mode)


def main(program, archive_path):
    support.LOOPWATCH[:] = [program]
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive_path, "w:gz") as archive:
        path = path_without_agents(Path(scratch))
        for make in (waiting, paused, plan, graph, attached, doubt, question, worktree, sub_folder, landed):
            project = Project(Path(scratch, make.__name__).resolve(), path)
            project.env["USER"] = "ada"
            try:
                make(project)
            finally:
                project.close()
            standing = json.loads(project.loopwatch("list", "--json", expect=0).stdout)
            (project.root / "standing.json").write_text(json.dumps(standing, indent=1))
            _pack(archive, project, make.__name__)


if __name__ == "__main__":
    main(*sys.argv[1:])
