"""Loops that the test starts, around a script that stands in for Claude Code and writes its transcripts."""

import contextlib
import os
import shlex
import signal
import subprocess
import textwrap

import psutil

from loopwatch.attach.brake import send
from tests.support.project import LOOPWATCH, PROMISE, wait_until

DONE = ("--done", "test -e fixed")
FOREVER = "while :; do claude -p < PROMPT.md; done"
TOKENS_A_REPLY = 1100

_AGENT = """
    #!/bin/sh
    [ "$1" = --version ] && { echo '2.1.0 (Claude Code)'; exit; }
    sleep 0.4  # As a real one does, it takes a moment to start.
    echo >> "$OUT/calls"; CALL=$(($(wc -l < "$OUT/calls")))
    cat > "$OUT/agent.prompt.$CALL"
    FOLDER="$HOME/.claude/projects/$(pwd -P | tr -d '\\n' | tr -c 'A-Za-z0-9' -)"; mkdir -p "$FOLDER"
    SESSION=${SESSION:-session-$$}; ENTRY=sdk-cli; REPLY=0
    say() {
        echo "$1"; REPLY=$((REPLY + 1))
        python "$OUT/row.py" "$ENTRY" "$$-$REPLY" "$1" >> "$FOLDER/$SESSION.jsonl"
    }
    claim() { say 'PROMISE'; }
    await() { touch "$OUT/$1.reached"; until [ -e "$OUT/$1" ]; do sleep 0.05; done; }
"""
_ROW = """
    import datetime, json, os, sys
    entry, key, text = sys.argv[1:]
    usage = {"input_tokens": 1000, "output_tokens": 100}
    message = {"id": key, "model": "claude-sonnet-4-5", "content": [{"type": "text", "text": text}]}
    message |= {"stop_reason": "end_turn", "usage": usage}
    now = datetime.datetime.now(datetime.UTC).isoformat()
    row = {"type": "assistant", "message": message, "timestamp": now, "cwd": os.getcwd(), "entrypoint": entry}
    print(json.dumps(row))
"""


class Theirs:
    def __init__(self, project):
        self.project, self._started, self._socket = project, [], project.root / "tmux"
        self.bin = project.outside / "bin"
        project.env["PATH"] = f"{self.bin}:{project.env['PATH']}"
        project.write("PROMPT.md", "Make the shop work.\n")
        project.write("row.py", _ROW, under=project.outside)
        self.program("loopwatch", f'#!/bin/sh\nexec {shlex.join(LOOPWATCH)} "$@"\n')

    def program(self, name, text, under=None):
        path = self.project.write(name, text, under=under or self.bin)
        path.chmod(0o755)
        return path

    def agent(self, script):
        """$CALL counts its starts. `say` and `claim` reply; `await NAME` waits for `release(NAME)`."""
        self.program("claude", textwrap.dedent(_AGENT).replace("PROMISE", PROMISE) + textwrap.dedent(script))

    def script(self, text, name="loop.sh"):
        return self.program(name, f"#!/bin/bash\n{textwrap.dedent(text)}\n", under=self.project.tree)

    def start(self, text=FOREVER, *arguments, name="loop.sh", log=None):
        return self.spawn([self.script(text, name), *arguments], log=log)

    def spawn(self, argv, log=None):
        with open(log or os.devnull, "ab") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                argv, cwd=self.project.tree, env=self.project.env, start_new_session=True, **streams
            )
        self._started.append(process)
        return process

    def attach(self, *arguments):
        """Detached. Gives what it says at the start."""
        return self.project.loopwatch("attach", "--detach", *arguments, expect=0).stderr

    @property
    def calls(self):
        path = self.project.outside / "calls"
        return len(path.read_text()) if path.exists() else 0

    def until(self, condition, *run):
        """Gives the first status that meets it."""
        try:
            return wait_until(lambda: condition(now := self.project.status(*run)) and now)
        except AssertionError:
            raise AssertionError(f"{self.project.status(*run)}\n{self.project.supervisor_logs()}") from None

    def gated(self, laps):
        return self.until(lambda now: sum(lap["verdict"] is not None for lap in now["laps"]) >= laps)

    def held(self, status="waiting"):
        return self.until(lambda now: now["status"] == status and now["loop"]["held"])

    def ended(self):
        return self.until(lambda now: now["loop"]["ended"] and now["status"] != "running")

    def stopped_below(self, pid):
        return [each for each in psutil.Process(pid).children(recursive=True) if _is_stopped(each)]

    def tmux(self, *arguments):
        argv = ["tmux", "-S", self._socket, "-f", os.devnull, *arguments]
        done = subprocess.run(
            argv, cwd=self.project.tree, env=self.project.env, capture_output=True, text=True
        )
        return done.stdout

    def terminal(self, command):
        """Types it at the prompt of an interactive bash, and gives that shell."""
        self.tmux("new-session", "-d", "-x", "150", "-y", "50", "env", "PS1=ready>", "bash", "--norc")
        self.shows("ready>")
        self.tmux("send-keys", command, "Enter")
        return psutil.Process(int(self.tmux("display", "-p", "#{pane_pid}")))

    @property
    def pane(self):
        return self.tmux("capture-pane", "-pJ").strip()

    def shows(self, text):
        wait_until(lambda: text in self.pane, what=text)

    def close(self):
        self.project.close()
        panes = self.tmux("list-panes", "-aF", "#{pane_pid}").split() if self._socket.exists() else []
        # `timeout` leaves its loop's group, and ralph-tui outlives its terminal.
        for pid in (*map(int, panes), *(each.pid for each in self._started if each.poll() is None)):
            with contextlib.suppress(psutil.Error):
                (top := psutil.Process(pid)).suspend()
                send([*top.children(recursive=True), top], signal.SIGKILL)
        if self._socket.exists():
            self.tmux("kill-server")
        for process in self._started:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _is_stopped(process):
    with contextlib.suppress(psutil.Error):
        return process.status() == psutil.STATUS_STOPPED
    return False
