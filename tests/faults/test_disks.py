"""A state folder that fills up or turns read-only. It is a small tmpfs, in a mount namespace."""

import shlex
import shutil
import subprocess

import pytest

from tests.support.project import LOOPWATCH
from tests.support.shop import DONE, FIX

UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
pytestmark = pytest.mark.skipif(
    not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0,
    reason="needs mount namespaces",
)


def on_small_disk(project, script):
    """Each `step NAME COMMAND...` gives its exit code and output under that name."""
    project.home.mkdir()
    prelude = f"""
        mount -t tmpfs -o size=4m,mode=700 small "$LOOPWATCH_HOME" || exit 1
        step() {{
            name=$1; shift
            {shlex.join(LOOPWATCH)} "$@" > "$OUT/$name.said" 2>&1; echo $? > "$OUT/$name.code"
        }}
    """
    env = project.env | {"LOOPWATCH_DEBUG": ""}
    subprocess.run(
        [*UNSHARE, "sh", "-c", prelude + script], cwd=project.tree, env=env, check=True, timeout=200
    )
    said = {path.stem: path.read_text() for path in project.outside.glob("*.said")}
    assert not any("Traceback" in text or "Internal error" in text for text in said.values()), said
    return {name: (int((project.outside / f"{name}.code").read_text()), text) for name, text in said.items()}


@pytest.mark.slow
def test_a_full_disk_halts_the_run_with_its_cause_and_the_run_goes_on_once_there_is_room(project):
    agent = project.agent(f'{FIX}; cat /dev/zero > "$LOOPWATCH_HOME/filler"; seq 100000')
    steps = on_small_disk(
        project,
        f"""
        step full run Fix --sandbox off --done '{DONE}' --command "{agent}"
        step status status
        rm "$LOOPWATCH_HOME/filler"
        step resume resume; step retry retry; step end wait
        """,
    )
    assert steps["full"][0] in (4, 5)
    assert "space" in steps["status"][1]
    assert steps["end"][0] == 0, steps
    assert len(project.prompts()) == 1


@pytest.mark.slow
def test_a_read_only_state_folder_can_be_read_and_refuses_the_rest_clearly(project):
    start = f"run Fix --done '{DONE}' --laps 1 --command \"{project.agent('true')}\""
    steps = on_small_disk(
        project,
        f"""
        step first {start}
        mount --bind -o ro "$LOOPWATCH_HOME" "$LOOPWATCH_HOME" || exit 1
        step status status; step diff diff; step report report; step retry retry; step second {start}
        """,
    )
    assert [steps[name][0] for name in ("first", "status", "diff", "report")] == [1, 0, 0, 0], steps
    for name in ("retry", "second"):
        assert steps[name][0] == 70 and "Read-only file system" in steps[name][1]
    assert len(project.prompts()) == 1
