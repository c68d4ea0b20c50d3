import os

from loopwatch.process.locks import is_locked, try_lock
from tests.process.helpers import python

IMPORTS = "import sys, time; from pathlib import Path; from loopwatch.process.locks import *\n"


def test_a_lock_has_one_holder_and_is_free_when_that_one_is_killed(tmp_path):
    path = tmp_path / "lock"
    assert not is_locked(path) and not path.exists()
    with python(IMPORTS + "print(try_lock(Path(sys.argv[1])), flush=True); time.sleep(60)", path) as holder:
        holder.stdout.readline()
        taken = (is_locked(path), try_lock(path))
        holder.kill()
    assert taken == (True, None)
    assert not is_locked(path)


def test_looking_at_a_lock_never_keeps_another_from_taking_it(tmp_path):
    path = tmp_path / "lock"
    path.touch()
    with python(
        IMPORTS + "p = Path(sys.argv[1]); print(flush=True)\nwhile True: is_locked(p)", path
    ) as looker:
        try:
            looker.stdout.readline()
            for _ in range(2000):
                descriptor = try_lock(path)
                assert descriptor is not None
                os.close(descriptor)
        finally:
            looker.kill()
