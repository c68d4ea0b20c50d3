"""Runs one lap as the supervisor does, and prints what the Follower saw.

Usage: one_lap.py AGENT_AS_JSON LAP_FOLDER free|confined
"""

import os
import sys
import time
import uuid
from pathlib import Path

import msgspec

from loopwatch.agents.follower import Follower
from loopwatch.agents.registry import LapContext, describe, launch
from loopwatch.core.model.settings import Agent
from loopwatch.process.job import Job, JobSpec
from loopwatch.process.sandbox import Confinement, confine
from loopwatch.store.folder import LapFolder


def main(agent, folder, confined):
    tree = Path.cwd()
    context = LapContext(folder, tree, 1, str(uuid.uuid4()), time.time(), os.environ, confined=confined)
    start = launch(agent, context)
    argv = start.argv
    if confined:
        # All that the test keeps in /tmp, HOME included, is there but read-only, as it would be elsewhere.
        visible, writable = tuple(Path("/tmp").iterdir()), describe(agent, os.environ).own_paths
        argv = confine(argv, Confinement(tree, writable=writable, visible=visible, strict=True))
    follower = Follower(agent, context)
    live, cut = [], None
    with Job(JobSpec(argv, tree, start.env, folder.raw, start.stderr_log, start.stdin)) as job:
        while (ended := job.wait(0.1)) is None:
            follower.poll(time.time())
            if not live or live[-1] != (follower.tool, follower.usage):
                live.append((follower.tool, follower.usage))
            if cut := follower.should_cut(time.time()):
                ended = job.end()
                break
    account = follower.finish(ended.code, time.time(), cut=bool(cut))
    seen = {
        "account": account,
        "live": live,
        "cut": cut,
        "code": ended.code,
        "started_at": context.started_at,
    }
    print(msgspec.json.encode(seen).decode())


if __name__ == "__main__":
    main(
        msgspec.json.decode(sys.argv[1], type=Agent), LapFolder(Path(sys.argv[2])), sys.argv[3] == "confined"
    )
