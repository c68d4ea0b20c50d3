"""Types a prompt into an interactive Claude Code in tmux, waits for the gate's last word, and leaves.

Only `RealCli` runs this, so that the `claude` on PATH is the installed one and reaches only the mock.
"""

import subprocess
import sys
import time


def tmux(*arguments):
    return subprocess.run(["tmux", "-u", "-L", "session", *arguments], capture_output=True, text=True)


def await_text(wanted):
    deadline = time.monotonic() + 240
    while wanted not in (screen := tmux("capture-pane", "-p", "-J", "-S", "-200").stdout):
        if time.monotonic() > deadline:
            sys.exit(f"The screen never showed {wanted!r}:\n{screen}")
        time.sleep(0.3)
    return screen


claude = ["claude", sys.argv[1], "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
tmux("new-session", "-d", "-x", "120", "-y", "90", *claude)
print(await_text("loopwatch: Done."))
tmux("send-keys", "-l", "/exit")
await_text("/exit")
while tmux("has-session").returncode == 0:
    tmux("send-keys", "Enter")
    time.sleep(0.5)
