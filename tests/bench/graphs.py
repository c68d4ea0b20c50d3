"""Finding one loop, and all that it comes after, in a wide and deep graph."""

import json

from loopwatch.host.loops import load_loops
from tests.bench.measure import limit_row, medians, timed

LAYERS = WIDTH = 10


def look_up(project):
    lines = ['goal = "Go"', 'agent.command = "true"', 'gate.done = "false"']
    for layer in range(LAYERS):
        after = [f"l{layer - 1}w{place}" for place in range(WIDTH)] if layer else []
        lines += [f"[loops.l{layer}w{place}]\nafter = {json.dumps(after)}" for place in range(WIDTH)]
    project.write("loopwatch.toml", "\n".join(lines))

    def last_loop():
        loops = load_loops(project.tree, None, {}, f"l{LAYERS - 1}w0")
        assert len(loops.members) == (LAYERS - 1) * WIDTH + 1

    [seconds] = medians(lambda: timed(last_loop))
    yield limit_row("A loop and its upstream, in 10 layers of 10 loops", seconds, 1, "s")
