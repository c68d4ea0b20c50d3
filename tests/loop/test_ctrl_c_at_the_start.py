"""Ctrl+C comes at an exact step after a supervisor has been started."""

import signal
import subprocess
import sys

import pytest

from loopwatch.host.local_run import LocalRun
from loopwatch.store.folder import run_folders
from tests.support.project import wait_until

pytestmark = pytest.mark.slow

# It is raised inside `exec`, as when a dataclass is being imported. CPython remembers that until it exits.
PROGRAM = """
    import itertools, signal, sys
    from loopwatch.cli.main import main

    step, steps = int(sys.argv.pop(1)), []

    def count(event, arguments):
        if event == "subprocess.Popen" and "loopwatch.supervisor" in arguments[1] and not steps:
            steps.append(itertools.count())
        elif event == "open" and steps and next(steps[0]) == step:
            exec("signal.raise_signal(signal.SIGINT)")

    sys.addaudithook(count)
    main()
"""
INTERRUPTED_CODES = [130, -signal.SIGINT]  # A shell shows both as 130.
ONE_LOOP = "goal = 'Fix it'\n"
TWO_LOOPS = "[loops.a]\ngoal = 'Fix it'\n[loops.b]\nafter = ['a']\ngoal = 'Tidy up'\n"


def interrupted(project, step, *arguments):
    project.write("interrupted.py", PROGRAM, under=project.outside)
    argv = [sys.executable, "-m", "interrupted", *map(str, (step, *arguments))]
    env = project.env | {"PYTHONPATH": str(project.outside)}
    return subprocess.run(argv, cwd=project.tree, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("loops", [ONE_LOOP, TWO_LOOPS], ids=["one", "graph"])
@pytest.mark.parametrize("step", [0, 2, 8, 32, 256])
def test_no_run_is_left_going_and_the_exit_code_is_ours(project, loops, step):
    shared = f'agent.command = "{project.agent("await never")}"\ngate.done = "test -e fixed"\n'
    project.write("loopwatch.toml", shared + loops)
    client = interrupted(project, step, "run", "--headless")

    def statuses():
        return {LocalRun(folder).run.status for folder in run_folders(project.home)}

    codes = [5] if "Stopping" in client.stdout else INTERRUPTED_CODES
    assert client.returncode in codes, client.stdout + client.stderr
    wait_until(lambda: statuses() == {"stopped"}, 20, "every run to stop")
