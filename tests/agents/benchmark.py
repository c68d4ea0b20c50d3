"""How fast a Follower reads Claude Code's stream. Usage: python -m tests.agents.benchmark"""

import resource
import tempfile
import time
from pathlib import Path

from tests.agents.replay import NOW, Lap, recorded

LINES = 500_000


def main():
    # A real lap without its start and result, over and over, with new message ids.
    events = recorded("claude", "success_partial.jsonl").splitlines(keepends=True)[1:-1]
    with tempfile.TemporaryDirectory() as scratch:
        lap = Lap(Path(scratch), "claude")
        with lap.folder.raw.open("wb") as log:
            for turn in range(LINES // len(events) + 1):
                log.write(b"".join(events).replace(b"msg_", b"msg_%d_" % turn))
        megabytes, started, longest = lap.folder.raw.stat().st_size / 1e6, time.process_time(), 0.0
        while not longest or lap.follower.behind:
            before = time.monotonic()
            lap.follower.poll(NOW)
            longest = max(longest, time.monotonic() - before)
        seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{LINES:,} lines, {megabytes:.0f} MB: {seconds:.1f} s of CPU")
    print(f"longest poll {longest * 1000:.0f} ms, peak memory {peak:.0f} MB")


if __name__ == "__main__":
    main()
