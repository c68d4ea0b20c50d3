"""Puts a recording of a real CLI, or any text, where a lap's files would be."""

import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from loopwatch.agents.follower import Follower
from loopwatch.agents.registry import LapContext
from loopwatch.base.text import safe
from loopwatch.core.model.settings import Agent, Price
from loopwatch.store.folder import LapFolder

RECORDINGS = Path(__file__).with_name("recordings")
TREE = Path("/home/dev/shop")
NOW = 1798170000.0
CASES = {
    (path.parent.name, name): case
    for path in sorted(RECORDINGS.glob("*/expected.json"))
    for name, case in json.loads(path.read_text())["cases"].items()
}
# Most tests are not about prices, and a look-up takes half a second.
FLAT = dict.fromkeys({"", *(m for case in CASES.values() for m in case["models"])}, Price(1, 1))


def recorded(cli, name):
    path = RECORDINGS / cli / name
    return path.read_bytes() if path.exists() else b""  # Empty files are not kept.


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def set_zone(monkeypatch, zone):
    monkeypatch.setenv("TZ", zone)
    time.tzset()


class Lap:
    def __init__(self, tmp_path, agent, *, started_at=NOW, transcript=None, session="session"):
        self.home, self.folder = tmp_path / "home", LapFolder(tmp_path / "lap")
        self.folder.path.mkdir(parents=True, exist_ok=True)
        self.env = {"HOME": str(self.home)}
        self.context = LapContext(self.folder, TREE, 1, session, started_at, self.env)
        self.agent = Agent(agent, prices=FLAT) if isinstance(agent, str) else agent
        self.follower = Follower(self.agent, self.context, transcript)

    def write(self, content, at=NOW, *, stderr=False):
        path = self.folder.stderr if stderr else self.folder.raw
        with path.open("ab") as log:
            log.write(content if isinstance(content, bytes) else content.encode())
        os.utime(path, (at, at))
        self.follower.poll(at)
        return self

    def finish(self, code=0, at=NOW, *, cut=False):
        return self.follower.finish(code, at, cut=cut)

    @property
    def output(self):
        return safe(self.folder.output.read_text())


def place_transcripts(home, cli, name):
    for place in CASES[cli, name].get("transcript_paths", ()):
        source = RECORDINGS / cli / f"transcripts/{name}{'.subagent' if 'subagents' in place else ''}.jsonl"
        target = home / Path(place).relative_to("/home/dev")
        if source.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            (_build_database if cli == "opencode" else shutil.copy)(source, target)


def _build_database(source, target):
    with closing(sqlite3.connect(target)) as db, db:
        for row in map(json.loads, source.read_text().splitlines()):
            table, columns = row.pop("table"), ", ".join(row)
            db.execute(f"create table if not exists {table} ({columns})")
            values = [json.dumps(value) if key == "data" else value for key, value in row.items()]
            db.execute(f"insert into {table} values ({', '.join('?' * len(row))})", values)


def replay(tmp_path, cli, name, agent=None, *, transcripts=True):
    """The lap, with all of its output read, and the time at which its CLI was last heard from."""
    case = CASES[cli, name]
    # Copilot CLI names its session only at the end, so a lap tells it which id to take.
    places = [Path(place) for place in case.get("transcript_paths", ())]
    session = places[0].parent.name if cli == "copilot" and places else "session"
    lap = Lap(tmp_path, agent or cli, started_at=case["started_at"], session=session)
    if transcripts:
        place_transcripts(lap.home, cli, name)
    at = case["started_at"] + case["duration_s"] + 1
    if "killed_by_recorder_after_s" in case:
        at = case["started_at"] + max([0, *case["line_at_s"], *case["request_at_s"]]) + 2
    lap.write(recorded(cli, f"{name}.stderr"), at, stderr=True)
    lap.write(recorded(cli, f"{name}.{'txt' if cli == 'aider' else 'jsonl'}"), at)
    return lap, at


def account_of(tmp_path, cli, name, agent=None, **how):
    lap, at = replay(tmp_path, cli, name, agent, **how)
    case = CASES[cli, name]
    cut = "killed_by_recorder_after_s" in case or "signal" in case
    return lap.follower.finish(case["exit_code"], at, cut=cut, changed_files=lambda: case["edited"])
