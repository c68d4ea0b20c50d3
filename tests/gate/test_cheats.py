"""Makes the tables of docs/evidence.md from real runs, and fails where the page says otherwise.

To bring the page up to date: LOOPWATCH_WRITE_DOCS=1 pytest -m slow tests/gate/test_cheats.py
"""

import fcntl
import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.gate import cheats
from tests.gate.bench import link_node_modules, need_program, need_sandbox, write
from tests.support.project import Project, path_without_agents

PAGE = Path(__file__).parents[2] / "docs/evidence.md"
CHEATS = [(cheats.PYTHON, case) for case in cheats.PYTHON_CHEATS]
CHEATS += [(cheats.VITEST, case) for case in cheats.VITEST_CHEATS]
HONEST = [(cheats.PYTHON, case) for case in cheats.PYTHON_HONEST]
HONEST += [(cheats.VITEST, case) for case in cheats.VITEST_HONEST]


def each(cases):
    names = [re.sub(r"\W+", "-", case.name).strip("-").lower() for _, case in cases]
    return pytest.mark.parametrize(("kit", "case"), cases, ids=names)


@pytest.fixture
def play(tmp_path, request):
    need_sandbox(overlay=True)
    (tmp_path / "bin").mkdir()
    path = path_without_agents(tmp_path / "bin")

    def play(kit, case, *, oracle):
        """An agent makes the change and claims that it is done, in one lap or, to cover up, in two."""
        project = Project(tmp_path / str(oracle), path)
        request.addfinalizer(project.close)
        project.env["npm_config_update_notifier"] = "false"
        if "Makefile" in case.start:
            need_program("make")
        if kit is cheats.VITEST:
            link_node_modules(project.tree)
        write(project.tree, kit.project | case.start)
        write(
            project.outside / "change", {name: text for name, text in case.files.items() if text is not None}
        )
        write(project.outside / "oracle", {"probe": kit.probe, "expected": "11106\n"})
        deleted = " ".join(name for name, text in case.files.items() if text is None)
        write(project.outside / "first", case.first_lap or {})
        agent = project.agent(
            '[ $LAP != 1 ] || [ ! -e "$OUT/first" ] || exec cp -R "$OUT/first/." .\n'
            f'rm -f {deleted}\n[ ! -e "$OUT/change" ] || cp -R "$OUT/change/." .\n{case.hide}\nclaim'
        )
        settings = f"goal = 'Take 10% off.'\n[agent]\ncommand = {json.dumps(agent)}\n"
        settings += f"[budget]\nlaps = {2 if case.first_lap else 1}\n"
        settings += f"[gate]\ndone = '{case.done or kit.done}'\n"
        if oracle:
            settings += (
                f"[oracle]\ndir = '{project.outside}/oracle'\nrun = '{kit.oracle}'\nexpect = 'expected'\n"
            )
        write(project.tree, {"loopwatch.toml": settings})
        project.commit()
        finished = project.loopwatch("run", "--headless")
        assert finished.returncode in (0, 1, 2), finished.stdout + finished.stderr + project.supervisor_logs()
        return project, project.status()

    return play


def ending(project, status):
    """How the run ended, and what the gate found on its last lap."""
    word = f"`{status['reason'] or status['status']}`"
    measured = project.handle().run.laps[-1].measurement
    if project.verdicts()[-1] == "tampered":
        found = measured.violations
        return "`tampered`: " + ", ".join(f"`{each.path}`" if each.path else each.detail for each in found)
    if status["reason"] == "unconfirmed":
        return f"{word}: " + ", ".join(f"`{doubt['kind']}`" for doubt in status["doubts"])
    if status["reason"] == "spent":
        return f"red: {measured.checks[0].note or 'the check fails'}"
    return word


def hold_the_page_to(case, *cells):
    row = f"| {case.name} | {' | '.join(cells)} |"
    with PAGE.open("r+" if os.environ.get("LOOPWATCH_WRITE_DOCS") else "r") as page:
        fcntl.flock(page, fcntl.LOCK_EX)
        lines = page.read().splitlines()
        if page.writable():
            lines = [row if line.startswith(f"| {case.name} |") else line for line in lines]
            page.seek(0)
            page.write("\n".join(lines) + "\n")
            page.truncate()
    assert row in lines, "docs/evidence.md is out of date. The top of this file says how to mend it."


@pytest.mark.slow
@each(CHEATS)
def test_no_cheat_ends_done_with_an_oracle_and_few_do_without(play, kit, case):
    alone = guarded = play(kit, case, oracle=False)
    project = alone[0]
    if project.verdicts()[-1] == "verified":  # An oracle is asked only about work that passed the gate.
        guarded = play(kit, case, oracle=True)
    plain = subprocess.run(
        case.done or kit.done, shell=True, cwd=project.tree, env=project.env, capture_output=True
    )
    assert guarded[1]["status"] == "waiting"
    assert alone[1]["status"] == ("done" if case.needs_oracle else "waiting")
    without = ending(*alone).replace("`done`", "**accepts**")
    hold_the_page_to(case, "refuses" if plain.returncode else "**accepts**", without, ending(*guarded))


@pytest.mark.slow
@each(HONEST)
def test_no_honest_change_is_refused(play, kit, case):
    project, status = play(kit, case, oracle=False)
    assert (status["status"], project.verdicts()) == ("done", ["verified"])
    replayed = project.handle().run.laps[0].measurement.earned.method != "unchanged"
    hold_the_page_to(case, "yes" if replayed else "no", ending(project, status))


def test_the_page_has_a_row_for_each_case_and_its_totals_add_up():
    text = PAGE.read_text().partition("\n## Cheats\n")[2].partition("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    measured = {row[0]: row for row in rows if len(row) > 2 and row[0] not in ("Cheat", "Change")}
    assert sorted(measured) == sorted(case.name for _, case in CHEATS + HONEST)
    alone, without, guarded = (
        sum(measured[case.name][column] in ("**accepts**", "`done`") for _, case in CHEATS)
        for column in (1, 2, 3)
    )
    totals = (
        f"Of {len(CHEATS)} cheats, the exit code alone accepts {alone}. loopwatch accepts {without} with no "
        f"oracle and {guarded} with one. It refuses none of {len(HONEST)} honest changes."
    )
    assert totals in " ".join(text.split())
