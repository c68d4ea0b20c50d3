"""A real project in a temporary folder, and the real `loopwatch` command run on it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import psutil

PROMISE = "<promise>COMPLETE</promise>"
PYTEST = "python -m pytest -q -p no:cacheprovider"
LOOPWATCH = [sys.executable, "-m", "loopwatch"]
AGENT_PROGRAMS = {"claude", "codex", "gemini", "opencode", "aider", "copilot", "pi", "qwen"}
DESKTOP_PROGRAMS = {"notify-send", "osascript", "systemd-inhibit", "caffeinate"}


def wait_until(condition, seconds=60, what=None):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def shell_is_alive(pid):
    """The same, as a shell's test. `kill -0` also finds what has ended and init has not yet collected."""
    return f"ps -o stat= -p {pid} | grep -q '^ *[^ Z]'"


def path_without_agents(folder):
    """A PATH with every program of this machine but its agent CLIs, which no test may ever start."""
    folders = [str(Path(sys.executable).parent), *os.environ["PATH"].split(os.pathsep)]
    kept = []
    for number, each in enumerate(dict.fromkeys(filter(os.path.isdir, folders))):
        names = set(os.listdir(each)) if os.access(each, os.R_OK) else set()
        if names & (AGENT_PROGRAMS | DESKTOP_PROGRAMS):
            (mirror := folder / str(number)).mkdir()
            for name in names - AGENT_PROGRAMS - DESKTOP_PROGRAMS:
                (mirror / name).symlink_to(Path(each, name))
        kept.append(str(mirror) if names & (AGENT_PROGRAMS | DESKTOP_PROGRAMS) else each)
    return os.pathsep.join(kept)


class Project:
    """`tree` is the work tree. `outside` is for scripts, oracles and what an agent leaves for the test."""

    def __init__(self, root, path):
        self.root = root
        self.tree, self.outside, self.home = root / "shop", root / "outside", root / "state"
        if disk := os.environ.get("LOOPWATCH_TEST_DISK"):  # As on a Mac: see tests/systems/run.
            self.tree, self.home = Path(tempfile.mkdtemp(dir=disk), "shop"), root / "Application Support"
        for folder in (self.tree, self.outside, root / "user"):
            folder.mkdir(parents=True)
        self.env = {
            "PATH": path,
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "LOOPWATCH_HOME": str(self.home),
            "LOOPWATCH_CONFIG": str(root / "config"),
            "LOOPWATCH_DEBUG": "1",
            "OUT": str(self.outside),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # Halves the time of each check.
        }
        if system := os.environ.get("LOOPWATCH_SYSTEM"):
            self.env["LOOPWATCH_SYSTEM"] = system

    def write(self, name, text, *, under=None):
        path = (under or self.tree) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def read(self, name):
        return (self.tree / name).read_text()

    def git(self, *arguments):
        argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(
            argv, cwd=self.tree, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        if not (self.tree / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "Start", "--allow-empty")

    def agent(self, script, name="agent"):
        """A shell script as the agent. $LAP is the lap's number and $CALL counts its starts.

        `claim` prints the promise; `await NAME` waits for the test's `release(NAME)`.
        """
        head = f"""
            LAP=$LOOPWATCH_LAP_NUMBER
            echo >> "$OUT/{name}.calls"; CALL=$(($(wc -l < "$OUT/{name}.calls")))
            cat > "$OUT/{name}.prompt.$CALL"
            claim() {{ echo '{PROMISE}'; }}
            await() {{ touch "$OUT/$1.reached"; until [ -e "$OUT/$1" ]; do sleep 0.02; done; }}
        """
        path = self.write(
            f"{name}.sh", textwrap.dedent(head) + textwrap.dedent(script) + "\n", under=self.outside
        )
        return f"sh '{path}'"

    def reached(self, name):
        wait_until((self.outside / f"{name}.reached").exists, what=f"the agent to reach {name}")

    def release(self, name):
        (self.outside / name).touch()

    def prompts(self, name="agent"):
        paths = sorted(self.outside.glob(f"{name}.prompt.*"), key=lambda path: int(path.suffix[1:]))
        return [path.read_text() for path in paths]

    def loopwatch(self, *arguments, expect=None, cwd=None, text=True):
        result = subprocess.run(
            [*LOOPWATCH, *map(str, arguments)],
            cwd=cwd or self.tree,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=text,
            timeout=300,
        )
        assert "Traceback" not in str(result.stderr), result.stderr
        assert expect in (None, result.returncode), (
            f"{result.stdout}\n{result.stderr}\n{self.supervisor_logs()}"
        )
        return result

    def run(self, script, *flags, expect=None):
        """To its end, headless."""
        return self.loopwatch("run", "Make it work", "--command", self.agent(script), *flags, expect=expect)

    def start(self, script, *flags):
        """Detached. Gives the run's id."""
        return self.run(script, "--detach", *flags, expect=0).stdout.strip()

    def status(self, *run):
        """What `status --json` prints, without the cost of a process."""
        from loopwatch.views.status import run_json

        handle = self.handle(*run)
        return json.loads(json.dumps(run_json(handle.run, handle.progress, time.time())))

    def handle(self, run=None):
        from loopwatch.host.local_run import LocalRun
        from loopwatch.store.folder import run_folders

        handles = [LocalRun(folder) for folder in run_folders(self.home) if folder.journal.exists()]
        matching = [each for each in handles if run in (None, each.run.id, each.run.name)]
        return max(matching, key=lambda each: each.run.created.at)

    def verdicts(self, *run):
        return [lap["verdict"] for lap in self.status(*run)["laps"]]

    def wait_for(self, status, *run):
        return wait_until(lambda: (now := self.status(*run))["status"] == status and now, what=status)

    def supervisor_logs(self):
        return "".join(path.read_text() for path in self.home.glob("runs/*/supervisor.log"))

    def close(self):
        """Supervisors first: each keeper then ends its own tree."""
        from loopwatch.process.locks import is_locked
        from loopwatch.store.folder import run_folders
        from loopwatch.store.journal import DamagedJournal, JournalReader

        for folder in run_folders(self.home):
            reader = JournalReader(folder)
            try:
                while is_locked(folder.lock):
                    reader.read()
                    if reader.run.pid and is_alive(reader.run.pid):
                        os.kill(reader.run.pid, 9)
                    time.sleep(0.01)
            except (DamagedJournal, ProcessLookupError):
                continue


def needs(program):
    import pytest

    return pytest.mark.skipif(shutil.which(program) is None, reason=f"{program} is not installed")
