"""Dies by SIGKILL just before its Nth step that starts a process or changes a folder."""

import os
import signal
import sys

STEPS = {"subprocess.Popen", "os.rename", "os.link", "os.remove", "os.rmdir", "os.mkdir"}


def die_at(step, counts=lambda event, arguments: True):
    """The count begins with the first step that `counts`."""
    left = None

    def count(event, arguments):
        nonlocal left
        if event in STEPS and (left is not None or counts(event, arguments)):
            left = step if left is None else left - 1
            if left == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


if (
    __name__ == "__main__"
):  # STEP TEXT ARGUMENTS: loopwatch, counting from the first step that names the text.
    import runpy

    number, text = int(sys.argv.pop(1)), sys.argv.pop(1)
    die_at(number, lambda event, arguments: text in repr(arguments))
    runpy.run_module("loopwatch", run_name="__main__")
