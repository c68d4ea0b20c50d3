import pytest

from tests.process.helpers import alive, family, python, until

CODE = """
import time
from loopwatch.process.awake import keep_awake
keep_awake()
keep_awake()
print("on", flush=True)
time.sleep(60)
"""
STAND_IN = (
    '#!/bin/sh\necho "$@" >"$NOTES/args"\necho $$ >>"$NOTES/pids"\nfor last; do :; done\nexec "$last"\n'
)


@pytest.mark.parametrize(("name", "option"), [("caffeinate", "-i"), ("systemd-inhibit", "--what=idle:sleep")])
def test_the_machine_is_held_awake_for_as_long_as_the_process_lives(tmp_path, name, option):
    (tmp_path / name).write_text(STAND_IN)
    (tmp_path / name).chmod(0o755)
    with python(CODE, env={"PATH": str(tmp_path), "NOTES": str(tmp_path)}) as process:
        process.stdout.readline()
        pids = family(tmp_path, 1)
        held = alive(pids)
        process.kill()
    assert held == pids and option in (tmp_path / "args").read_text().split()
    until(lambda: not alive(pids))


@pytest.mark.parametrize("program", [None, "#!/bin/sh\necho no bus >&2; exit 1\n", "not a program"])
def test_where_it_cannot_be_had_nothing_is_said(tmp_path, capfd, program):
    if program:
        (tmp_path / "systemd-inhibit").write_text(program)
        (tmp_path / "systemd-inhibit").chmod(0o755)
    with python(CODE, env={"PATH": str(tmp_path)}) as process:
        line = process.stdout.readline()
        process.kill()
    assert (line, capfd.readouterr().err) == ("on\n", "")
