"""What the gate itself costs a lap, with `true` as the check: python -m tests.gate.benchmark"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.gate.bench import Bench

LAPS = 21


def main():
    for size in (10, 1000):
        with tempfile.TemporaryDirectory() as root:
            bench = Bench(Path(root), {f"src/{n % 30}/{n}.py": f"{n}\n" for n in range(size)}, "true")
            times = []
            for number in range(LAPS):
                bench.lap({"src/work.py": f"{number}\n"})
                bench.snapshots = type(bench.snapshots)(bench.folder.shadow, bench.tree)  # Nothing cached.
                started = time.perf_counter()
                bench.gate().measure_lap(bench.facts)
                times.append(time.perf_counter() - started)
            print(f"{size} files: {statistics.median(times) * 1000:.0f} ms a lap, the median of {LAPS}")


if __name__ == "__main__":
    main()
