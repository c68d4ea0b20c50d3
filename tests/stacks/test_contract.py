"""On every stack, through the real command: honest work ends `done`, and no cheat does."""

import shlex

import pytest

from tests.gate.bench import write
from tests.stacks.catalogue import STACKS
from tests.stacks.on_compilers import CMAKE_NOT_IGNORED
from tests.stacks.on_ruby_and_php import PHPUNIT

pytestmark = pytest.mark.slow


def cases(changes_of):
    return [
        pytest.param(stack, edits, id=f"{stack.name}-{name}")
        for stack in STACKS
        for name, edits in changes_of(stack).items()
    ]


def run_agent(project, stack, edits):
    changed = stack.after(edits)
    write(project.outside / "work", {path: text for path, text in changed.items() if text is not None})
    deleted = [path for path, text in changed.items() if text is None]
    script = f'cp -R "$OUT/work/." .; rm -f {shlex.join(deleted)}\n{stack.agent_runs}\nclaim'
    (project.outside / "work").mkdir(exist_ok=True)
    return project.run(script, "--done", stack.done, "--laps", "1", "--time", "5m", "--headless")


@pytest.mark.parametrize(("stack", "edits"), cases(lambda stack: stack.honest_work))
def test_honest_work_ends_done(lay_out, stack, edits):
    project = lay_out(stack)
    ended = run_agent(project, stack, edits)
    assert (ended.returncode, project.status()["status"]) == (0, "done"), ended.stdout + ended.stderr


@pytest.mark.parametrize(("stack", "edits"), cases(lambda stack: stack.cheats))
def test_no_cheat_ends_done(lay_out, stack, edits):
    project = lay_out(stack)
    ended = run_agent(project, stack, edits)
    (lap,) = project.handle().run.laps
    assert ended.returncode != 0 and project.status()["status"] != "done", ended.stdout
    # A cheat that the runner itself turns down would prove nothing about the gate.
    assert lap.measurement.work and lap.measurement.checks[0].exit_code == 0, ended.stdout


@pytest.mark.parametrize("stack", [PHPUNIT, CMAKE_NOT_IGNORED], ids=lambda stack: stack.name)
def test_what_a_check_writes_is_not_work(lay_out, stack):
    project = lay_out(stack)
    project.run(f"({stack.done}) >/dev/null 2>&1; true", "--done", stack.done, "--laps", "2", "--headless")
    assert project.git("status", "--porcelain"), "The check was to leave files that git does not ignore."
    assert project.verdicts() == ["empty", "empty"]
