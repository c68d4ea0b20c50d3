import os
import subprocess
import sys
import time

import psutil

from loopwatch.process.job import JobSpec, shell

# Each writes its pid to `pids`: a child, a new session, a double fork, and an empty environment.
LEAF = "sh -c 'echo $$ >>pids; exec sleep 60'"
FAMILY = f"{LEAF} & ./setsid {LEAF} & (./setsid {LEAF} &); env -i {LEAF} & "
# All of those at once. Only a subreaper finds it.
ESCAPIST = f"(env -i ./setsid {LEAF} &); "


def command(folder, text, **options):
    setsid = folder / "setsid"  # macOS has no such program.
    if not setsid.exists():
        code = "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
        setsid.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S -c "{code}" "$@"\n')
        setsid.chmod(0o755)
    options.setdefault("log", folder / "my rún" / "raw.log")
    return JobSpec(shell(text), folder, {"PATH": os.environ["PATH"]}, **options)


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


def family(folder, size):
    file = folder / "pids"
    until(lambda: file.exists() and len(file.read_text().split()) == size)
    return [int(pid) for pid in file.read_text().split()]


def alive(pids):
    def lives(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in pids if lives(pid)]


def python(code, *args, **options):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, args)], stdout=subprocess.PIPE, text=True, **options
    )
