"""The project and the scripted replies that the real CLIs are given."""

import subprocess
import sys

from loopwatch.core.model.settings import DEFAULT_PROMISE

FIXED = "TOTAL = PRICE * QUANTITY\n"
LOOPWATCH = [sys.executable, "-m", "loopwatch"]


def usage(fresh, read, written, output):
    return {"input": fresh, "cache_read": read, "cache_write": written, "output": output, "reasoning": 10}


READ = {"say": "I'll read the file first.", "run": "cat cart.py", "usage": usage(1000, 0, 4000, 110)}
FIX = {"say": "Fixing it.", "run": f"echo '{FIXED.strip()}' > cart.py", "usage": usage(200, 4000, 300, 220)}
CLAIM = {"say": f"Fixed the total.\n{DEFAULT_PROMISE}", "usage": usage(30, 4300, 50, 330)}
LIMIT = {"error": "usage_limit", "reset_in": 7200}


def make_shop(folder):
    folder.mkdir()
    (folder / "cart.py").write_text("TOTAL = PRICE\n")
    script = "git init -q && git config user.name dev && git config user.email dev@example.com"
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(folder)}
    subprocess.run(
        f"{script} && git add . && git commit -qm start", shell=True, cwd=folder, env=env, check=True
    )
    return folder
