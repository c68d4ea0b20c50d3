"""The gate with plain shell checks: files, diff, scope, tiers and reuse."""

import os

import pytest

from loopwatch.core.model.settings import Check
from loopwatch.gate.gate import Gate
from loopwatch.gate.outcomes import read_outcomes
from loopwatch.workspace.snapshots import Snapshots
from tests.gate.bench import Bench, assert_clean, blamed, git, write


def counted(tmp_path, name, rest="true"):
    return f"echo {name} >> {tmp_path}/ran; {rest}"


def ran(tmp_path):
    names = (tmp_path / "ran").read_text().split()
    (tmp_path / "ran").write_text("")
    return names


def test_notes_and_settings_are_neither_work_nor_drift(tmp_path):
    bench = Bench(tmp_path, {"a.txt": "a\n"}, "true", scope=("a.txt",))
    measured = bench.lap({"STATE.md": "All done.\n", "loopwatch.toml": "goal = 'less'\n"})
    assert (measured.work, measured.fingerprint, measured.violations) == ((), "", ())
    measured = bench.lap({"a.txt": "b\nc\n"})
    assert [change.path for change in measured.work] == ["a.txt"]
    assert (measured.total.files, measured.total.added, measured.total.removed) == (1, 2, 1)
    assert bench.lap({"STATE.md": "More.\n"}).fingerprint == measured.fingerprint != ""


def test_exit_codes_alone_are_said_to_be_so(tmp_path):
    bench = Bench(tmp_path, {}, "test -e made")
    measured = bench.lap({"made": "x"})
    assert_clean(measured, "unchanged")
    assert measured.checks[0].tests is None and measured.earned.intact is None
    assert read_outcomes(bench.folder, 1) is None


def test_required_files_must_be_written_during_the_run(tmp_path):
    files = {"old.txt": "old\n", ".gitignore": "dist/\n", "dist/old.js": "old"}
    wanted = ("old.txt", "blank.txt", "absent.txt", "dist/old.js", "docs")
    bench = Bench(tmp_path, files, "true", files=wanted)
    os.utime(bench.tree / "old.txt", (1, 1))
    assert bench.lap({"blank.txt": " \n"}).missing_files == wanted
    written = {"old.txt": "new", "blank.txt": "x", "absent.txt": "x", "dist/old.js": "old", "docs/a.md": "x"}
    assert bench.lap(written).missing_files == ()


def test_protect_and_scope_stand_until_undone_or_accepted(tmp_path):
    project = {"migrations/1.sql": "a", "app.py": "", "other.py": ""}
    bench = Bench(tmp_path, project, "false", protect=("migrations/",), scope=("app.py",), sandbox="off")
    both = [("tampered", "migrations/1.sql"), ("drift", "other.py")]
    assert blamed(bench.lap({"migrations/1.sql": None, "other.py": "x"})) == both
    assert blamed(bench.lap({"app.py": "x"})) == both
    bench.accepted.add("other.py")
    assert blamed(bench.lap({"migrations/1.sql": "a", "other.py": "y"})) == []


def test_what_a_check_creates_is_not_drift(tmp_path):
    bench = Bench(tmp_path, {}, "echo $$ > stamp; test ! -e app.py || cp app.py built", scope=("app.py",))
    assert [blamed(bench.lap({"app.py": text})) for text in "12"] == [[], []]


def test_a_persons_edit_is_not_held_against_the_agent(tmp_path):
    bench = Bench(tmp_path, {"fixed.txt": "a"}, "true", protect=("fixed.txt",), sandbox="off")
    bench.person_edits({"fixed.txt": "b"})
    assert bench.lap({"app.py": "x"}).violations == ()
    assert blamed(bench.lap({"fixed.txt": "c"})) == [("tampered", "fixed.txt")]


def test_ignore_rules_and_a_restored_time_hide_no_protected_change(tmp_path):
    project = {".gitignore": "*.key\n", "secret.key": "aaa"}
    bench = Bench(tmp_path, project, "true", protect=("*.key",), sandbox="off")
    edit = "cp -p secret.key ../was && printf bbb > secret.key && touch -r ../was secret.key"
    assert blamed(bench.lap(shell=edit)) == [("tampered", "secret.key")]


def test_checks_run_by_their_tier_and_the_stop_runs_the_rest(tmp_path):
    checks = [Check(n, counted(tmp_path, n), when=w) for n, w in (("a", "lap"), ("b", 2), ("c", "stop"))]
    bench = Bench(tmp_path, {}, *checks)
    assert ran(tmp_path) == ["a", "b", "c"]
    bench.lap({"x": "1"})
    assert ran(tmp_path) == ["a"]
    bench.lap({"x": "2"})
    assert ran(tmp_path) == ["a", "b"]
    assert [check.name for check in bench.confirm().checks] == ran(tmp_path) == ["c"]


def test_done_runs_once_and_only_when_the_checks_are_green(tmp_path):
    same = counted(tmp_path, "same")
    Bench(tmp_path / "one", {}, same, done=same).lap({"x": "1"})
    assert ran(tmp_path) == ["same", "same"]  # The baseline, and the lap.
    bench = Bench(tmp_path / "two", {}, "test -e ok", done=counted(tmp_path, "done"))
    assert bench.lap({"x": "1"}).done is None
    assert bench.lap({"ok": "1"}).done.green


def test_an_unchanged_tree_reuses_its_results_but_a_persons_edit_does_not(tmp_path):
    bench = Bench(tmp_path, {"x": "0"}, counted(tmp_path, "a", "grep -q 1 x"))
    bench.lap()
    ran(tmp_path)
    assert bench.lap({"STATE.md": "notes"}, reuse=True).reused and ran(tmp_path) == []
    bench.person_edits({"x": "1"})
    measured = bench.lap(reuse=True)
    assert measured.green and not measured.reused


def test_checks_are_told_the_changed_files(tmp_path):
    tell = f'printf %s "${{LOOPWATCH_CHANGED_FILES-unset}}" > {tmp_path}/told; '
    bench = Bench(tmp_path, {}, tell + f'cp "$LOOPWATCH_CHANGED_LIST" {tmp_path}/listed')
    bench.lap({"a b.txt": "x"})
    bench.lap({"c.txt": "x", "STATE.md": "x"})
    assert (tmp_path / "told").read_text() == "a b.txt\nc.txt"
    assert bench.lap({f"{number:0>240}": "x" for number in range(600)}).green
    assert (tmp_path / "told").read_text() == "unset"
    assert len((tmp_path / "listed").read_text().splitlines()) == 602


def test_a_check_that_hangs_is_red(tmp_path):
    result = Bench(tmp_path, {}, Check("slow", "sleep 60", timeout_seconds=0.1)).baseline.checks[0]
    assert result.timed_out and not result.green


def test_only_a_program_from_outside_the_tree_makes_a_check_unable_to_run(tmp_path):
    project = {"calls.sh": "#!/bin/sh\nno-such-tool\n"}
    checks = Bench(tmp_path, project, "no-such-tool -q", "./to-be-written.sh", "./calls.sh").baseline.checks
    assert [(c.green, c.cannot_run) for c in checks] == [(False, True), (False, False), (False, False)]


def test_the_excerpt_is_short_and_plain(tmp_path):
    result = Bench(tmp_path, {}, r"seq 5000; printf '\033[31mthe end\033]0;x\a\n'; exit 1").baseline.checks[0]
    assert result.excerpt.endswith("5000\nthe end") and len(result.excerpt) < 4000
    assert result.output_lines == 5001


def test_a_tick_that_raises_ends_the_check(tmp_path):
    bench = Bench(tmp_path, {}, "test ! -e slow || sleep 60")
    bench.lap()
    (bench.tree / "slow").touch()

    def tick(name, job, log):
        raise KeyboardInterrupt(name)

    gate = Gate(
        bench.settings, bench.tree, bench.folder, bench.snapshots, bench.env, bench.protection, None, tick
    )
    with pytest.raises(KeyboardInterrupt, match="sleep 60"):
        gate.measure_lap(bench.facts)
    assert list(bench.folder.scratch.glob("gate-*")) == []


@pytest.mark.parametrize("in_git", [False, True])
def test_a_measurement_in_place_finds_what_a_baseline_does_and_stores_nothing(tmp_path, in_git):
    project = {
        ".gitignore": "*.sh\nbuild/\n" if in_git else "build/\n",
        "build/old.py": "",
        "all.sh": "for test in tests/*; do sh $test; done\n",
        "tests/one": "true\n",
        "gone.txt": "",
    }
    tree = tmp_path / "shop"
    write(tree, project)
    if in_git:
        git(tree, "init")
        git(tree, "add", "--force", "all.sh", "gone.txt")
    (tree / "gone.txt").unlink()
    bench = Bench(tmp_path, {}, "sh all.sh", tree=tree)
    snapshots = Snapshots(tmp_path / "scratch.git", tree)
    gate = Gate(bench.settings, tree, bench.folder, snapshots, bench.env, bench.protection)
    found = gate.measure_in_place(may_unconfine=False)
    assert [caveat.kind for caveat in found.caveats] == ["blind"]  # Only the script's text shows that.
    assert found.caveats == bench.baseline.caveats and found.checks[0].green
    assert sorted(snapshots.list_files()) == sorted(bench.snapshots.files(bench.baseline.snapshot))
    assert [path for path in (tmp_path / "scratch.git/objects").rglob("*") if path.is_file()] == []


@pytest.mark.parametrize(
    ("command", "looks_again"),
    [("test -e a.txt", False), ("grep a a.txt > found", True), ('test -z "$(touch made)"', True)],
)
def test_the_tree_is_looked_at_again_after_any_check_that_could_write(tmp_path, command, looks_again):
    bench = Bench(tmp_path, {"a.txt": "a\n"}, "true")
    gate = bench.gate()
    gate.run_check(Check(command, command), 0)
    assert (gate.tree_after_checks("not taken again") != "not taken again") == looks_again
