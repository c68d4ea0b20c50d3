"""What each page of the screen costs, on a run of 30 laps in the tree of `large_tree`.

Each try is a new screen, so a page is timed at its first opening, with the code that it has to load.
"""

import statistics
import time
from collections import defaultdict
from typing import NamedTuple

import psutil

from tests.bench.large_tree import ITEMS, TRIES, make_tree
from tests.bench.measure import screen, seconds

OPEN_SECONDS, KEY_SECONDS, START_SECONDS = 0.3, 0.1, 1.5
ESCAPE, ENTER = "\x1b", "\r"
# Each lap edits a file of the source, adds one, ticks its item, and gives an account.
_AGENT = """
    LAP=$LOOPWATCH_LAP_NUMBER
    echo "# Lap $LAP." >> django/utils/text.py; echo "# Written_in_$LAP." > django/utils/lap$LAP.py
    sed -i "${LAP}s/\\[ ]/[x]/" PLAN.md
    echo "Said_in_$LAP."; echo; seq 20; echo "<heads-up>Warned_in_$LAP.</heads-up>"
"""


class Step(NamedTuple):
    """Keys, and a word that is on the screen only once they have had their whole effect."""

    work: str
    keys: str
    shows: str
    most: float = OPEN_SECONDS


# A visit begins on the dashboard, and Escape ends it.
VISITS = (
    (
        Step("The review", "d", "Written_in_1."),
        Step("Its next file", "n", "Written_in_10.", KEY_SECONDS),
        Step("Its next item", "i", "Written_in_1."),
    ),
    (
        Step("What is unread", "u", "Written_in_1."),
        Step("The agent's account", "s", "nothing has measured"),
    ),
    (Step("Why", "w", "Results by lap"),),
    (
        Step("A whole lap", "o", f"Said_in_{ITEMS}."),
        Step("The lap before it", "h", f"Said_in_{ITEMS - 1}.", KEY_SECONDS),
        Step("Its diff", "\t\t\t", f"Written_in_{ITEMS - 1}."),
    ),
    (
        Step("Spend", "$", "┤"),
        Step("Its lap before", "k", f"lap {ITEMS - 1}", KEY_SECONDS),
    ),
    (Step("The start summary", "i", "Done means"),),
    (Step("The keys", "?", "Steer"),),
    (
        Step("The palette", ":", "Approve the work"),
        Step("A word typed in it", "them", "Choose a theme", KEY_SECONDS),
    ),
    (Step("Themes", "T", "moss"),),
    (Step("The dashboard's lap before", "h", f"Said_in_{ITEMS - 1}.", KEY_SECONDS),),
    (Step("A search of all laps", "/Said_in_7." + ENTER, "Lap 7"),),
)


def run_the_night(project):
    """It ends ready for review, so the card is open."""
    project.write("PLAN.md", "".join(f"- [ ] item {number}.\n" for number in range(ITEMS)))
    project.commit()
    script = project.write("agent.sh", _AGENT, under=project.outside)
    flags = ("--plan", "PLAN.md", "--check", "true", "--command", f"sh {script}", "--laps", ITEMS)
    project.loopwatch("run", "Work", *flags, expect=2)
    assert project.verdicts() == ["verified"] * ITEMS


def _cpu(terminal):
    """Of the screen, and of each git that it has waited for."""
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:4])


def _settle(terminal):
    """Waits until the screen is idle, so that no step pays for the one before."""
    spent = None
    while spent != (spent := _cpu(terminal)):
        time.sleep(0.25)


def _take(terminal, step, costs):
    """A step with no keys is timed from the start of the program."""
    before = _cpu(terminal) if step.keys else 0
    wall = terminal.seconds_until(step.shows, keys=step.keys)
    costs[step].append((wall, _cpu(terminal) - before))
    _settle(terminal)


def _back_to_the_card(terminal):
    while "esc put aside" not in terminal.text() or " esc  " in terminal.text():
        terminal.type(ESCAPE)
        _settle(terminal)


def _the_morning(project, costs):
    (project.home / "seen").unlink(missing_ok=True)
    with screen(project) as terminal:
        _take(
            terminal,
            Step("From the start to *While you were away*", "", "Warned_in_1.", START_SECONDS),
            costs,
        )
        _take(terminal, Step("Its next page", " ", "item 29", KEY_SECONDS), costs)
    with screen(project) as terminal:
        _take(terminal, Step("From the start to the card", "", "Warned_in_", START_SECONDS), costs)
        _take(terminal, Step("The card's end", "G", f"Lap {ITEMS}.", KEY_SECONDS), costs)
        for visit in VISITS:
            for step in visit:
                _take(terminal, step, costs)
            _back_to_the_card(terminal)


def _after_approval(project, costs):
    with screen(project, "attach") as terminal:
        terminal.seconds_until("approved")
        _settle(terminal)
        _take(terminal, Step("The ways to land", "B", "make a branch"), costs)
        terminal.type(ESCAPE)
        _settle(terminal)
        # It comes last, since it goes on to try the checks that it proposes.
        _take(terminal, Step("A new loop, with its proposal", "n", "Found", 2 * OPEN_SECONDS), costs)


def _rows(costs):
    for step, tries in costs.items():
        wall, cpu = map(statistics.median, zip(*tries, strict=True))
        met = "met" if wall <= step.most else "**missed**"
        yield f"| {step.work} | {seconds(wall)}, CPU {seconds(cpu)} | | | {seconds(step.most)} | {met} |"


def pages(project):
    make_tree(project)
    run_the_night(project)
    costs = defaultdict(list)
    for _ in range(TRIES):
        _the_morning(project, costs)
    project.loopwatch("approve", expect=0)
    for _ in range(TRIES):
        _after_approval(project, costs)
    yield from _rows(costs)
