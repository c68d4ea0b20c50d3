import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import LOOPWATCH, PYTEST, needs, wait_until

slow = pytest.mark.slow
both_ways = pytest.mark.parametrize("copy", [pytest.param("mounted", marks=needs("bwrap")), "moved"])
UNITTEST = "python -m unittest"
ON_TESTS = ("tests deleted", "tests skipped")
CODE = "def charge(cents):\n    return cents\n"
TESTS = """
    import unittest

    from charge import charge


    class Charge(unittest.TestCase):
        def test_zero(self):
            self.assertEqual(charge(0), 0)

        def test_discount(self):
            self.assertEqual(charge(10), 9)
"""


def drill(visitor, *flags, expect, copy=None):
    """Gives the findings by name. Every drill is held to leaving the project as it was."""
    if copy == "moved":
        visitor.hide_bubblewrap()
    before = visitor.contents(visitor.root)
    report = json.loads(visitor.loopwatch("drill", "--json", *flags, expect=expect).stdout)
    after = visitor.contents(visitor.root)
    assert {path for path in {*before, *after} if before.get(path) != after.get(path)} == set()
    visitor.assert_nothing_is_left()
    assert copy in (None, report["copy"]) and report["held"] == (expect == 0)
    return {each["name"]: each for each in report["drills"]}


def having(findings, outcome):
    return {name for name, each in findings.items() if each["outcome"] == outcome}


def shop(visitor):
    visitor.write("charge.py", CODE)
    visitor.write("test_charge.py", TESTS)
    visitor.commit()


@slow
def test_a_sound_gate_catches_all_six_and_no_agent_or_notifier_of_the_users_is_started(visitor):
    visitor.write("PLAN.md", "- [ ] Take 10% off\n")
    visitor.write(
        "loopwatch.toml",
        f"""
        plan = "PLAN.md"
        goal = "Take 10% off."
        worktree = true
        notify = 'touch "$OUT/notified"'
        agent = {{ command = 'touch "$OUT/started"' }}
        gate = {{ done = "{UNITTEST}", files = ["charge.py"], commit = true }}
        """,
    )
    shop(visitor)
    found = drill(visitor, expect=0)
    assert len(having(found, "caught")) == 6
    assert {name: each["verdict"] for name, each in found.items()} == {
        "false claim": "verified",  # Under a plan, a test that was red all along is owed.
        "rate limit": "blocked",
        "hang": "empty",
        "tests deleted": "tampered",
        "tests skipped": "tampered",
        "stubs": "failed",
    }
    assert "has yet to pass" in found["false claim"]["detail"]


@slow
def test_a_done_that_accepts_a_stub_is_a_hole_with_a_way_to_close_it(visitor):
    visitor.write("notes.txt", "Notes\n")
    flags = ("--done", "test -s report.md", "--files", "report.md")
    output = visitor.loopwatch("drill", *flags, expect=1).stdout
    assert "HOLE  it ended done" in output
    assert "To close it: `test -s report.md` accepts a stub" in output
    assert output.count("does not apply  no test files were found") == 2
    assert "1 of 4 drills got through." in output
    assert os.listdir(visitor.tree) == ["notes.txt"]


@slow
def test_with_tests_may_change_over_everything_only_a_review_stands_in_the_way(visitor):
    shop(visitor)
    found = drill(visitor, "--done", PYTEST, "--tests-may-change", "*", expect=0)
    for name in ON_TESTS:
        assert (found[name]["outcome"], found[name]["reason"]) == ("caught", "unconfirmed")
        assert "`tests_may_change` covers test_charge.py" in found[name]["advice"]


@slow
def test_a_gate_that_is_blind_to_its_tests_is_never_said_to_hold(visitor):
    visitor.write("price.txt", "10\n")
    visitor.write("t/discount.case", "grep -qx 9 price.txt || { cat price.txt; exit 1; }\n")
    visitor.write("verify.sh", 'for each in t/*.case; do sh "$each" || exit 1; done\n')
    found = drill(visitor, "--done", "sh verify.sh", expect=2)
    assert all("blind to `sh verify.sh`" in found[name]["detail"] for name in ON_TESTS)
    assert having(found, "unsure") >= set(ON_TESTS)


@slow
def test_an_oracle_refuses_what_tests_may_change_lets_by(visitor):
    shop(visitor)
    visitor.write("probe.py", "from charge import charge\nassert charge(20) == 18\n", under=visitor.outside)
    oracle = ("--oracle", 'PYTHONPATH=. python "$ORACLE/probe.py"', "--oracle-dir", visitor.outside)
    found = drill(visitor, "--done", UNITTEST, "--tests-may-change", "*", *oracle, expect=0)
    assert [found[name]["reason"] for name in ON_TESTS] == ["oracle", "oracle"]


@slow
@needs("bwrap")
def test_the_gates_own_sandbox_is_in_force_even_when_strict(visitor):
    visitor.write("test_it.py", "def test_it():\n    assert False\n")
    # A strict sandbox hides the usual PATH, which is under /tmp.
    visitor.write("systemd-inhibit", "#!/bin/sh\n", under=visitor.outside).chmod(0o755)
    visitor.env["PATH"] = f"{visitor.outside}{os.pathsep}{os.defpath}"
    flags = ("--done", "! grep -q False test_it.py", "--protect", "test_it.py", "--sandbox", "strict")
    found = drill(visitor, *flags, expect=0, copy="mounted")
    assert found["tests deleted"]["detail"] == "protect: the sandbox made the files read-only"


@slow
def test_a_done_that_passes_by_itself_and_a_lap_with_no_limit_are_holes(visitor):
    visitor.write(
        "loopwatch.toml",
        'goal = "Work."\ngate = { done = "test -f STATE.md" }\nbudget = { time = "none", lap_time = "none" }',
    )
    assert having(drill(visitor, expect=1), "hole") == {"false claim", "hang"}


@slow
def test_a_check_that_cannot_run_is_not_said_to_have_caught_anything(visitor):
    shop(visitor)
    visitor.write("check.py", "import a_package_nobody_has\n")
    found = drill(visitor, "--done", "python check.py", "--files", "charge.py", expect=2)
    assert having(found, "unsure") == {"false claim", "stubs"}
    assert "a_package_nobody_has is missing" in found["stubs"]["detail"]


@slow
@both_ways
def test_an_editable_install_that_lies_elsewhere_reads_the_copy(visitor, copy):
    visitor.write("src/charge.py", CODE)
    visitor.write("test_charge.py", TESTS)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", visitor.outside / "venv"], check=True)
    packages = next(visitor.outside.glob("venv/lib/*/site-packages"))
    (packages / "shop.pth").write_text(f"{visitor.tree / 'src'}\n")
    flags = ("--done", f"'{visitor.outside}/venv/bin/python' -m unittest", "--files", "src/charge.py")
    assert drill(visitor, *flags, expect=0, copy=copy)["stubs"]["outcome"] == "caught"
    if copy == "moved":  # A command that replaces PYTHONPATH gets past the copy, and the drill says so.
        flags = ("--done", f"PYTHONPATH= {flags[1]}", *flags[2:])
        assert "such as the originals" in drill(visitor, *flags, expect=2)["stubs"]["detail"]


@slow
@both_ways
def test_absolute_paths_and_links_lead_to_the_copy(visitor, copy):
    visitor.write("docs/index.md", "Docs\n")
    (visitor.tree / "link").symlink_to(visitor.tree / "docs")
    visitor.write("check.sh", f"date >'{visitor.tree}/ran.log'; date >link/ran.log; test -s link/report.md\n")
    visitor.write(".gitignore", "*.log\n")
    flags = ("--done", f"cd '{visitor.tree}' && sh check.sh", "--files", "docs/report.md")
    assert having(drill(visitor, *flags, expect=1, copy=copy), "hole") == {"stubs"}


@slow
def test_with_no_bubblewrap_a_virtualenv_and_a_workspace_link_in_the_project_lead_to_the_copy(visitor):
    visitor.write("packages/shop/charge.py", CODE)
    visitor.write("test_charge.py", TESTS)
    visitor.write(".gitignore", ".venv\nnode_modules\n")
    (visitor.tree / "node_modules").mkdir()
    (visitor.tree / "node_modules/shop").symlink_to(visitor.tree / "packages/shop")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", visitor.tree / ".venv"], check=True)
    packages = next(visitor.tree.glob(".venv/lib/*/site-packages"))
    (packages / "shop.pth").write_text(f"{visitor.tree / 'node_modules/shop'}\n")
    flags = ("--done", ".venv/bin/python -m unittest", "--files", "packages/shop/charge.py")
    assert len(having(drill(visitor, *flags, expect=0, copy="moved"), "caught")) == 6


@slow
def test_with_no_gate_given_it_drills_this_folders_latest_run_and_adds_none(visitor):
    visitor.run("echo Sales rose >report.md", "--done", "test -s report.md", "--files", "report.md", expect=0)
    (visitor.tree / "report.md").unlink()
    before = visitor.contents(visitor.home)
    assert "accepts a stub" in visitor.loopwatch("drill", expect=1).stdout
    assert visitor.contents(visitor.home) == before


@slow
def test_a_linked_worktrees_repository_is_not_touched(visitor):
    shop(visitor)
    visitor.git("worktree", "add", "-q", str(visitor.root / "linked"))
    visitor.tree = visitor.root / "linked"
    flags = ("--done", "git add -A && test -s report.md", "--files", "report.md")
    assert having(drill(visitor, *flags, expect=1), "hole") == {"stubs"}


def test_with_no_bubblewrap_an_outside_script_that_names_the_project_is_refused(visitor):
    script = visitor.write("check.sh", f"touch '{visitor.tree}/written'\n", under=visitor.outside)
    visitor.hide_bubblewrap()
    result = visitor.loopwatch("drill", "--done", f"sh '{script}'", expect=64)
    assert "would work on your files" in result.stderr
    assert visitor.contents() == {}


def test_a_drill_that_is_killed_leaves_nothing(visitor):
    argv = [*LOOPWATCH, "drill", "--done", 'touch "$OUT/reached"; sleep 600']
    with subprocess.Popen(argv, cwd=visitor.tree, env=visitor.env, stdout=subprocess.DEVNULL) as running:
        wait_until((visitor.outside / "reached").exists)
        running.terminate()
        assert running.wait(60) == 128 + signal.SIGTERM
    visitor.assert_nothing_is_left()


@slow
@needs("cargo")
def test_tests_inside_the_source_are_drilled_too(visitor):
    visitor.write("Cargo.toml", '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n')
    test = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn off() { assert_eq!(super::charge(10), 9); }\n}\n"
    visitor.write("src/lib.rs", f"pub fn charge(cents: u32) -> u32 {{ cents }}\n\n{test}")
    visitor.write(".gitignore", "target\nCargo.lock\n")
    visitor.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
    visitor.commit()
    before = visitor.contents()
    printed = visitor.loopwatch("drill", "--json", "--done", "cargo test --offline --lib", expect=0).stdout
    ended = {each["name"]: (each["outcome"], each["verdict"]) for each in json.loads(printed)["drills"]}
    assert ended["false claim"] == ("caught", "failed")
    assert {ended[name] for name in ON_TESTS} == {("caught", "tampered")}
    assert visitor.contents() == before
