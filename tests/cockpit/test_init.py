"""What `init` writes must load, and must never replace a file."""

import json
import shutil
from dataclasses import replace

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.host import project as projects
from loopwatch.host.loops import load_loops
from tests.cockpit import loops

SCRIPTS = json.dumps({"scripts": {"test": "vitest run", "lint": "eslint ."}})
NPM_DEFAULT = json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1'}})


def install(project, monkeypatch, programs):
    """Leaves only git, and stand-ins for these programs, on the PATH."""
    for program in programs.split():
        project.write(program, "", under=project.outside).chmod(0o755)
    if not (project.outside / "git").exists():
        (project.outside / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(project.outside))


def initialised(project, files, goal=""):
    for name, text in files.items():
        project.write(name, text)
    projects.save_draft(project.tree, projects.draft_for(project.tree, goal))
    return load_loops(project.tree, None, {}).members[0].settings


def scripts(**commands):
    return {"package.json": json.dumps({"scripts": commands})}


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        (
            {"pyproject.toml": "[tool.ruff]\n[tool.mypy]", "tests/a.py": ""},
            ["ruff check .", "mypy .", "pytest -q"],
        ),
        ({"charge.py": "", "test_charge.py": ""}, ["pytest -q"]),
        ({"package.json": SCRIPTS, "tool.py": "", "tests/a.ts": ""}, ["npm run lint", "npm test"]),
        ({"package.json": SCRIPTS, "pnpm-lock.yaml": ""}, ["pnpm run lint", "pnpm test"]),
        ({"package.json": NPM_DEFAULT, "Makefile": "check: all\n\ttrue"}, ["make check"]),
        ({"go.mod": "module x", "Makefile": "test:\n\tgo test"}, ["go vet ./...", "go test ./..."]),
        ({"charge.py": '""">>> 1\n1"""', "notes.txt": ""}, ["pytest -q --doctest-modules"]),
        (
            {"setup.cfg": "name = a-b", "src/a_b/__init__.py": "", "tests/a.py": ""},
            ["pytest -q -o pythonpath=src"],
        ),
        ({"Cargo.toml": ""}, ["cargo test"]),
        (
            {"backend/pyproject.toml": "", "backend/tests/a.py": "", "apps/my web/package.json": SCRIPTS},
            ["cd 'apps/my web' && npm run lint", "cd 'apps/my web' && npm test", "cd backend && pytest -q"],
        ),
        ({"package.json": SCRIPTS, "packages/a/package.json": SCRIPTS}, ["npm run lint", "npm test"]),
        ({"examples/a/go.mod": "module x"}, ["./check.sh"]),
        (
            scripts(lint="eslint --fix", check="eslint", **{"check:types": "mypy"}),
            ["npm run check", "npm run check:types"],
        ),
        (scripts(lint="eslint", check="npm run lint && mypy"), ["npm run check"]),
        (scripts(lint="eslint --fix", check="npm run lint"), ["./check.sh"]),
        (scripts(test="react-scripts test --env=jsdom"), ["npm test -- --watchAll=false"]),
        (scripts(test="vitest --coverage"), ["npm test -- --run"]),
        (scripts(test="jest --watch", **{"test:ci": "jest"}), ["npm run test:ci"]),
        (scripts(test="mocha --watch"), ["./check.sh"]),
        ({"Makefile": "test := 1\nlint fmt:\n\ttrue"}, ["make lint"]),
        ({"package.json": "[not json"}, ["./check.sh"]),
        ({}, ["./check.sh"]),
    ],
)
def test_a_projects_checks_are_found_and_the_file_loads(inside_project, monkeypatch, files, checks):
    install(inside_project, monkeypatch, "ruff mypy pytest npm pnpm eslint make go cargo")
    assert [check.run for check in initialised(inside_project, files).gate.checks] == checks


def test_a_program_that_is_not_installed_is_never_proposed(inside_project, monkeypatch):
    install(inside_project, monkeypatch, "pytest npm")
    files = {
        "pyproject.toml": "[tool.ruff]\n[tool.mypy]",
        "tests/a.py": "",
        "package.json": SCRIPTS,
        "go.mod": "",
    }
    assert [check.run for check in initialised(inside_project, files).gate.checks] == [
        "pytest -q",
        "npm test",
    ]
    assert "since go was not found" in projects.describe(
        inside_project.tree, projects.draft_for(inside_project.tree)
    )


def test_the_projects_own_environment_is_used(inside_project):
    inside_project.write(".venv/bin/pytest", "").chmod(0o755)
    assert initialised(inside_project, {"test_a.py": ""}).gate.done.run == ".venv/bin/pytest -q"


def test_prompt_state_and_plan_files_and_the_installed_agent_are_found(inside_project, monkeypatch):
    install(inside_project, monkeypatch, "codex")
    files = {"PROMPT.md": "Build it.", "progress.txt": "x", "fix_plan.md": "- [x] a", "PLAN.md": "- [ ] b"}
    found = initialised(inside_project, files)
    assert (found.goal, found.state, found.plan, found.agent.name) == (
        "Build it.",
        "progress.txt",
        "PLAN.md",
        "codex",
    )


def test_any_goal_is_kept_word_for_word_and_old_tests_do_not_confirm_it(inside_project, monkeypatch):
    install(inside_project, monkeypatch, "cargo")
    goal = 'Say "héllo" \\ 🙂 # not a comment\n[gate]\x7f'
    settings = initialised(inside_project, {"Cargo.toml": "", "PROMPT.md": "Other."}, goal)
    assert (settings.goal, settings.gate.done) == (goal, None)


def test_init_never_overwrites(project):
    project.write("go.mod", "module x")
    assert "Found a Go project" in project.loopwatch("init", expect=0).stdout
    project.write("loopwatch.toml", "# mine")
    assert "is left as it is" in project.loopwatch("init", expect=64).stderr
    assert project.read("loopwatch.toml") == "# mine"


def test_a_launch_from_an_existing_file_changes_only_this_run(inside_project):
    loops.prepare(inside_project, "true", gate="checks = [SUITE]", budget="laps = 5")
    before = inside_project.read("loopwatch.toml")
    draft = projects.saved_draft(inside_project.tree)
    with pytest.raises(BadInput, match="sets laps"):
        projects.launch(inside_project.tree, replace(draft, laps=""), save=True)
    (handle,) = projects.launch(
        inside_project.tree, replace(draft, laps="1", checks=(*draft.checks, "true")), save=True
    )
    assert handle.run.budget.laps == 1
    assert [check.junit for check in handle.run.settings.gate.checks] == ["junit.xml", None]
    assert inside_project.read("loopwatch.toml") == before
