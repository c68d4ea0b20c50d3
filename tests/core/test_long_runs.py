"""What is done for each lap must not go through all the laps before it."""

from loopwatch.base.secrets import mask_all
from loopwatch.gate import earlier_attempts
from loopwatch.gate.earlier_attempts import GateHistory, GateMemo
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.views.report import build_report
from tests.core.test_rules import Simulation, World


def test_the_report_of_a_long_run_can_be_masked():
    script = [World(content=number, done=False, cost=0.01) for number in range(1, 601)]
    simulation = Simulation(script, laps=600, stalled_laps=None, seconds=None)
    run = simulation.to_rest()
    report = mask_all(build_report(run, None, [], simulation.now))
    (curve,) = [section.curve for section in report.sections if section.curve]
    assert [point.lap.number for point in curve.points if point.lap] == list(range(1, 601))


def test_the_passing_tests_of_a_check_that_names_none_are_not_sought_in_every_lap(tmp_path, monkeypatch):
    laps, attempts = GateHistory(RunFolder(make_private(tmp_path / "run"))), range(1, 51)
    for attempt in attempts:
        laps.save_entry(attempt, GateMemo("tree", "first", green=frozenset(["true"])))
        laps.keep(attempt)
    read, opened = earlier_attempts._read, []
    monkeypatch.setattr(earlier_attempts, "_read", lambda file, kind: opened.append(file) or read(file, kind))
    assert laps.kept(attempts, "true") is None
    assert {file.parent.name for file in opened} == {"0050"}
