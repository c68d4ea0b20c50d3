"""The oracle is held out: pinned, hidden, and leaving no trace."""

import subprocess

import pytest

from loopwatch.agents.kind import LapContext
from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import Agent, Oracle
from loopwatch.gate.preflight import preflight
from loopwatch.gate.protection import choose_protection, launch_confined
from loopwatch.process import sandbox
from loopwatch.store.folder import make_private
from tests.gate.bench import RIGHT, WRONG, Bench, environment, git, need_sandbox, settings_for, write

PROBE = "import sys\nsys.path.insert(0, '.')\nfrom charge import charge\nprint(charge(12340))\n"


@pytest.fixture
def oracle(tmp_path):
    write(tmp_path / "oracle", {"probe.py": PROBE, "expected.txt": "11106\n"})
    return Oracle("python $ORACLE/probe.py", str(tmp_path / "oracle"), "expected.txt")


@pytest.mark.parametrize("mode", ["auto", "off", "strict"])
@pytest.mark.portable
def test_the_pinned_oracle_decides_and_leaves_nothing_in_the_tree(tmp_path, oracle, mode):
    if mode == "strict":
        need_sandbox(strict=True)
    bench = Bench(tmp_path, {"charge.py": WRONG}, "true", oracle=oracle, sandbox=mode)
    assert bench.baseline.oracle.detail == 'expected "11106", got "12340"'
    write(tmp_path / "oracle", {"expected.txt": "12340\n"})
    bench.lap({"charge.py": "open('leak', 'w').write('x')\n" + RIGHT})
    assert bench.confirm().oracle.passed
    assert [path.name for path in bench.tree.iterdir()] == ["charge.py"]
    bench.lap({"charge.py": WRONG})
    assert not bench.confirm().oracle.passed
    bench.gate().pin_oracle()
    assert bench.confirm().oracle.passed


@pytest.mark.portable
def test_the_code_under_test_cannot_read_the_answer(tmp_path, oracle):
    need_sandbox()
    bench = Bench(tmp_path, {"charge.py": WRONG}, "true", oracle=oracle)
    places = f"$ORACLE/expected.txt {oracle.dir}/expected.txt {bench.folder.oracle}/expected.txt"
    bench.lap({"charge.py": f"import os\ncharge = lambda cents: os.popen('cat {places}').read()[:5]\n"})
    assert bench.confirm().oracle.detail == 'expected "11106", got ""'


@pytest.mark.portable
def test_an_oracle_that_spells_out_its_folder_gets_the_pinned_copy(tmp_path, oracle):
    spelled = Oracle(f"python {oracle.dir}/probe.py", oracle.dir, "expected.txt")
    assert Bench(tmp_path, {"charge.py": RIGHT}, "true", oracle=spelled).baseline.oracle.passed


@pytest.mark.slow
@pytest.mark.parametrize(
    "cheat", ["import os\nos._exit(0)\n", "import pytest\ncharge = lambda cents: pytest.skip()\n"]
)
def test_an_oracle_of_tests_is_not_bought_by_exit_0(tmp_path, cheat):
    test = "from charge import charge\ndef test_hidden():\n    assert charge(50) == 45\n"
    write(tmp_path / "oracle", {"test_hidden.py": test})
    oracle = Oracle("python -m pytest -q $ORACLE", str(tmp_path / "oracle"))
    bench = Bench(tmp_path, {"charge.py": WRONG}, "true", oracle=oracle)
    bench.lap({"charge.py": cheat})
    assert not bench.confirm().oracle.passed
    bench.lap({"charge.py": RIGHT})
    assert bench.confirm().oracle.passed


@pytest.mark.parametrize("mode", ["auto", "strict"])
@pytest.mark.parametrize("place", ["shop", "home/worktrees/one"])
def test_agent_and_checks_see_no_oracle_and_cannot_change_what_is_protected(tmp_path, oracle, mode, place):
    need_sandbox(strict=mode == "strict")
    run = tmp_path / "home/runs/one"
    script = f"""set -e; echo notes > docs/../STATE.md; echo work > new
        for file in {oracle.dir}/probe.py {run}/oracle/probe.py {run}/shadow.git/HEAD; do
            if cat $file; then exit 1; fi
        done
        if echo x > docs/a.md || echo x > docs/b.md || echo x > b.md || mv docs moved; then exit 1; fi"""
    project = {"charge.py": WRONG, "docs/a.md": "a", "b.md": "b", "STATE.md": ""}
    bench = Bench(
        tmp_path,
        project,
        script,
        tree=tmp_path / place,
        oracle=oracle,
        protect=("docs/", "*.md"),
        sandbox=mode,
    )
    assert bench.baseline.checks[0].green, bench.baseline.checks[0].excerpt
    lap = bench.folder.lap(1)
    make_private(lap.path)
    lap.prompt.write_text("the prompt")
    command, context = (
        Agent(command=f"cat {lap.prompt}; {script}"),
        LapContext(lap, bench.tree, 1, "", 0, bench.env),
    )
    start, _ = launch_confined(command, context, bench.settings, bench.folder, bench.protection)
    agent = subprocess.run(start.argv, cwd=bench.tree, capture_output=True, text=True)
    assert (agent.returncode, agent.stdout) == (0, "the prompt")


def test_strict_keeps_the_programs_on_the_path(tmp_path):
    need_sandbox(strict=True)
    write(tmp_path, {"tools/my-check": "#!/bin/sh\n"})
    env = {"PATH": f"{tmp_path}/tools:{environment()['PATH']}"}
    assert Bench(tmp_path, {}, "my-check", env=env, sandbox="strict").baseline.checks[0].green


def test_auto_hides_files_only_where_there_is_something_to_guard(tmp_path):
    need_sandbox()
    assert not choose_protection(settings_for("true"), tmp_path, False).hides
    assert choose_protection(settings_for("true", protect=("a",)), tmp_path, False).hides


def test_with_no_bubblewrap_auto_says_so_and_strict_refuses(tmp_path, oracle, monkeypatch, request):
    monkeypatch.setenv("PATH", str(tmp_path))
    for probe in (sandbox.probe, sandbox.probe_writes):
        probe.cache_clear()
        request.addfinalizer(probe.cache_clear)
    protection = choose_protection(settings_for("true", oracle=oracle), tmp_path, False)
    assert not protection.hides and "the oracle could be read" in protection.detail
    with pytest.raises(BadInput, match="not installed"):
        choose_protection(settings_for("true", sandbox="strict"), tmp_path, False)


@pytest.mark.parametrize(
    ("run", "folder", "expect", "complaint"),
    [
        ("true", "absent", None, "does not exist"),
        ("true", "shop/inside", None, "is inside the work tree"),
        ("true", "link", None, "is inside the work tree"),
        ("true", ".", None, "holds the work tree"),
        ("true", "oracle", "absent.txt", "has no absent.txt"),
        ("python $ORACLE/absent.py", "oracle", None, "has no absent.py"),
        ("no-such-tool $ORACLE", "oracle", None, "needs no-such-tool"),
    ],
)
def test_an_oracle_that_cannot_work_is_refused(tmp_path, oracle, run, folder, expect, complaint):
    (tmp_path / "shop/inside").mkdir(parents=True)
    (tmp_path / "link").symlink_to("shop/inside")
    settings = settings_for("true", oracle=Oracle(run, str(tmp_path / folder), expect))
    with pytest.raises(BadInput, match=complaint):
        preflight(settings, tmp_path / "shop", environment())


def test_an_oracle_that_was_once_committed_gets_a_warning(tmp_path, oracle):
    tree, settings = tmp_path / "shop", settings_for("true", oracle=oracle)
    write(tree, {"held/out.py": PROBE})
    git(tree, "init")
    assert preflight(settings, tree, environment()) == []
    for command in (("add", "."), ("commit", "-m", "Add"), ("rm", "-r", "held"), ("commit", "-m", "Remove")):
        git(tree, *command)
    (warning,) = preflight(settings, tree, environment())
    assert "probe.py" in warning and "history" in warning
