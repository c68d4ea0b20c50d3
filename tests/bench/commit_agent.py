"""An agent whose item names a commit of the repository. It makes that change to whatever files it finds.

Where the change does not fit yet, it changes nothing and leaves the item open, as an agent would that
lacked an earlier item's work. Its argument is the folder of changes that `history` has laid out.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

MARKED = re.compile(rb"<{7} already in\n(.*?)={7}\n.*?>{7} this item\n", re.S)


def content(path):
    return path.read_bytes() if path.exists() else None


def with_the_change(path, old, new):
    """Gives whether the change fits, and the file's content with it."""
    current = content(path)
    if current in (content(old), content(new)):
        return True, content(new)
    if None in (current, content(old), content(new)):
        return False, None
    merged = subprocess.run(["git", "merge-file", "-p", path, old, new], capture_output=True)
    return merged.returncode == 0, merged.stdout


def main():
    item = os.environ["LOOPWATCH_ITEM"]
    change = Path(sys.argv[1], item.split()[-1])
    time.sleep(int(item[-1], 16) / 8)  # So that workers end out of the plan's order.
    results = {}
    for name in (change / "files").read_text().splitlines():
        path = Path(name)
        if path.exists():
            path.write_bytes(MARKED.sub(rb"\1", path.read_bytes()))
        results[path] = with_the_change(path, change / "old" / name, change / "new" / name)
    if not all(fits for fits, _ in results.values()):
        Path("PLAN.md").write_text(Path("PLAN.md").read_text().replace(f"[x] {item}", f"[ ] {item}"))
        return
    for path, (_, text) in results.items():
        if text is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    Path("PLAN.md").write_text(Path("PLAN.md").read_text().replace(f"[ ] {item}", f"[x] {item}"))


if __name__ == "__main__":
    main()
