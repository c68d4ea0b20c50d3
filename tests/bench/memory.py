"""The screen's memory on the largest diffs and plans that a run can have."""

import subprocess

from tests.bench.measure import ENDLESS, limit_row, peak_megabytes, screen

# Ten files of 15 MB, just under what a snapshot keeps, in which every line changes.
REWRITE = """
for name in 0 1 2 3 4 5 6 7 8 9; do
  seq 300000 | sed "s/.*/value_& = compute(WORD, 'part $name', limit=10)/" > big$name.py
done
"""


def large_diff(project):
    subprocess.run(REWRITE.replace("WORD", "old"), shell=True, cwd=project.tree, check=True)
    project.run(REWRITE.replace("WORD", "new"), *ENDLESS, "--laps", 1, expect=1)
    with screen(project, "attach") as terminal:
        terminal.seconds_until("value_1 ")
        terminal.seconds_until("File 1 of 10", keys="d")
        terminal.seconds_until("limit", keys="g")
        terminal.seconds_until("value_300000", keys="G")
        peak = peak_megabytes(terminal.process.pid)
    yield limit_row("The screen's peak memory on a diff of 6 million lines", peak, 100, "MB")


def large_plan(project):
    items = (
        f"- [ ] Story {number}: teach the importer to read the format of vendor {number}\n"
        for number in range(50_000)
    )
    project.write("PLAN.md", "".join(items))
    project.start("echo READY; await end", *ENDLESS, "--plan", "PLAN.md")
    project.reached("end")
    project.write("STATE.md", project.read("PLAN.md"))
    with screen(project, "attach") as terminal:
        terminal.seconds_until("READY")
        terminal.seconds_until("Story 49999", keys="6G")
        project.loopwatch("message", "Keep going", expect=0)
        terminal.seconds_until("Keep going")
        peak = peak_megabytes(terminal.process.pid)
    yield limit_row("The screen's peak memory on a plan of 50,000 items, and notes as large", peak, 100, "MB")
