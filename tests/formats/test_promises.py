"""What was released keeps working. The snapshots here were taken from the released program.

Anything may be added. If a test here fails, mend the code: runs and scripts rely on what is listed.
"""

import json
import subprocess
from pathlib import Path
from typing import Literal

import msgspec
import pytest

from tests.formats import schema, surface

HERE = Path(__file__).parent


def released(name):
    return set((HERE / name).read_text().splitlines())


def test_the_journals_schema_has_only_grown():
    assert schema.breaks(released("schema.txt"), schema.journal_facts()) == []


def schema_with(*fields, tag="Lap", more=()):
    def event(name, *fields):
        return msgspec.defstruct(name, fields, tag=name, tag_field="event")

    union = event(tag, *fields) | event("End")
    for name in more:
        union |= event(name, ("why", str))
    return schema.facts_of(union)


CUT = ("cut", Literal["time", "cost"], "time")


@pytest.mark.parametrize(
    ("changed", "is_a_break"),
    [
        (schema_with(CUT, ("note", str, "")), False),
        (schema_with(CUT, more=["Asked"]), False),
        (schema_with(("cut", Literal["time", "cost", "tokens"], "time")), False),
        (schema_with(CUT, tag="Round"), True),
        (schema_with(("stop", *CUT[1:])), True),
        (schema_with(), True),
        (schema_with(("cut", CUT[1], "cost")), True),
        (schema_with(("cut", Literal["time"], "time")), True),
        (schema_with(("note", str), CUT), True),
    ],
)
def test_the_snapshot_tells_an_addition_from_a_break(changed, is_a_break):
    assert bool(schema.breaks(schema_with(CUT), changed)) == is_a_break


def test_every_released_command_flag_and_setting_is_still_there():
    assert sorted(released("typed.txt") - surface.typed_facts()) == []


def json_printed(project):
    project.home.mkdir()
    subprocess.run(["tar", "-xzf", HERE / "1.tar.gz"], cwd=project.home, check=True)
    run = json.loads((HERE / "1.json").read_text())["id"]
    calls = [(name, run) for name in ("status", "wait", "why", "report", "diff")]
    calls += [("list",), ("check", "--check", "true", "--files", "missing.txt")]
    found = set()
    for name, *arguments in calls:
        found.update(
            surface.json_facts(name, json.loads(project.loopwatch(name, *arguments, "--json").stdout))
        )
    first_line = project.loopwatch("logs", run, "--json").stdout.splitlines()[0]
    found.update(surface.json_facts("logs", json.loads(first_line)))
    return found


def test_every_released_json_field_is_still_there(project):
    assert sorted(released("json.txt") - json_printed(project)) == []
