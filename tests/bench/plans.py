"""Reading a plan, and matching it after the agent has been at every line, at two sizes."""

import json
import random

from loopwatch.core.rules import items
from loopwatch.plans.reading import read_plan
from tests.bench.measure import medians, ratio_row, timed
from tests.plans.pinned import run_with

SMALL, LARGE = 500, 5000
LINEAR = 15  # Ten, with room for noise. Quadratic work would give a hundred.
VERBS = ["Add", "Test", "Cache", "Export", "Validate", "Render", "Index", "Remove"]
NOUNS = ["orders", "prices", "stock", "labels", "routes", "users", "taxes", "baskets", "refunds", "coupons"]


def titles(number):
    """From a small vocabulary, so that no rare word gives a line away."""
    every = [
        f"{verb} {one} of {two} by {three}"
        for verb in VERBS
        for one in NOUNS
        for two in NOUNS
        for three in NOUNS
    ]
    return random.Random(1).sample(every, number)


def records(names):
    return [{"id": f"S{place}", "title": name, "status": "open"} for place, name in enumerate(names)]


WRITERS = {
    "plan.md": lambda names: "".join(f"- [ ] {name}\n  - A note.\n" for name in names),
    "prd.json": lambda names: json.dumps({"userStories": records(names)}),
    "tasks.json": lambda names: json.dumps({"master": {"tasks": records(names)}}),
    "issues.jsonl": lambda names: "\n".join(map(json.dumps, records(names))),
    "tasks.yaml": lambda names: "".join(f"- title: {name}\n  completed: false\n" for name in names),
}


def time_to_read(name, number):
    text = WRITERS[name](titles(number))
    assert len(read_plan(text, name).items) == number
    return lambda: timed(lambda: read_plan(text, name))


def time_to_match(number, reword):
    names = titles(number)
    before = read_plan("".join(f"- [ ] {name}\n" for name in names), "plan.md")
    after = read_plan("".join(f"- [x] {line}\n" for line in reword(names)), "plan.md")
    run = run_with(before.items, before.outline)
    assert items.compare(run, after).removed == ()
    return lambda: timed(lambda: items.compare(run, after))


def reading(project):
    for name in WRITERS:
        large, small = medians(time_to_read(name, LARGE), time_to_read(name, SMALL), times=3)
        yield ratio_row(f"Read a {name} of {LARGE:,} items", large, f"of {SMALL}", small, LINEAR)
    rewordings = {
        "reworded": lambda names: [name.replace(" by ", " by their ") for name in names],
        "given a note and moved": lambda names: [f"{name} (finished)" for name in sorted(names)],
    }
    for what, reword in rewordings.items():
        large, small = medians(time_to_match(LARGE, reword), time_to_match(SMALL, reword), times=3)
        yield ratio_row(f"Match {LARGE:,} items, each {what}", large, f"{SMALL}", small, LINEAR)
