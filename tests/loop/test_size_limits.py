"""Past a limit the refusal names it, and nothing below one is refused."""

import json
import re
import subprocess
import tracemalloc
from pathlib import Path

import pytest

from loopwatch.base import size_limits
from loopwatch.base.errors import BadInput
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import permissions
from loopwatch.gate.runners.formats import junit, tap
from loopwatch.host.loops import load_loops
from loopwatch.plans.reading import read_plan
from tests.gate.bench import Bench
from tests.rules.runs import NOW, new_run

SETTINGS = {
    "dotted": (".".join("a" * 30_000) + " = 1", "20 deep"),
    "quoted": ("[" + " . ".join(['"a"'] * 30_000) + "]", "20 deep"),
    "arrays": ("a = " + "[" * 5000 + "]" * 5000, "20 deep"),
    "tables": ("a = " + "{a = " * 5000, "20 deep"),
    "number": ("a = " + "9" * 5000, "not valid TOML"),
    "size": ("# a\n" * 300_000, "1 MB"),
    "loops": ("".join(f"[loops.a{number}]\n" for number in range(201)), "200 loops"),
}


@pytest.mark.parametrize(("text", "limit"), SETTINGS.values(), ids=SETTINGS)
def test_settings_past_a_limit_are_refused(text, limit, tmp_path):
    (tmp_path / "loopwatch.toml").write_text(text)
    with pytest.raises(BadInput, match=limit):
        load_loops(tmp_path, None, {})


@pytest.mark.parametrize("quote", ['"', "'", '"""', "'''"])
def test_dots_and_brackets_in_strings_and_comments_are_no_nesting(quote):
    words = "a.[{" * 50 + ".a" * 50
    assert size_limits.parse_settings(f"# {words} '\ngoal = {quote}{words}{quote}", "f") == {"goal": words}


def test_a_plan_or_a_message_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(BadInput, match="200,000 lines"):
        read_plan("- [ ] a\n" * 400_000, "plan.md")
    monkeypatch.setattr("loopwatch.plans.reading.PLAN_ITEMS", 2)
    with pytest.raises(BadInput, match="over 2 items"):
        read_plan(json.dumps([{"title": "a", "passes": False}] * 3), "plan.json")

    assert "100,000 characters" in permissions.why_incomplete(new_run(), commands.Message("a" * 100_001), NOW)


def test_a_report_past_a_limit_is_not_read(monkeypatch):
    with pytest.raises(size_limits.ReportTooLarge, match="200 deep"):
        junit.parse("<a>" * 100_000)
    monkeypatch.setattr(size_limits, "REPORT_TESTS", 2)
    for parse, report in ((junit.parse, "<testcase/>" * 3), (tap.parse, ["ok"] * 3)):
        with pytest.raises(size_limits.ReportTooLarge, match="over 2 tests"):
            parse(report)


@pytest.mark.parametrize("where", ["> out/a.xml", ""], ids=["written", "printed"])
def test_an_oversized_report_leaves_the_exit_code_and_says_so(tmp_path, monkeypatch, where):
    monkeypatch.setattr(size_limits, "REPORT_BYTES", 2000)
    small = "<testsuite><testcase classname='a' name='b'/></testsuite>"
    files = {".gitignore": "out/\n", "report.txt": small}
    bench = Bench(tmp_path, files, f"mkdir -p out; cat report.txt {where}; test ! -e broken")
    assert bench.baseline.checks[0].tests.passed == 1

    large = {"report.txt": small.replace("<testcase", " " * 2000 + "<testcase")}
    measured = bench.lap(large)
    assert measured.green and not measured.violations
    assert "is over 2.0 kB, so only the exit code counts" in explain.check_result(measured.checks[0])
    assert "exit 1; its test report" in explain.check_result(bench.lap({"broken": ""}).checks[0])


@pytest.mark.slow
def test_a_report_of_30_mb_is_read_whole_in_a_few_times_its_size():
    case = '<testcase classname="shop.Test{0}" name="works"><system-out>{1}</system-out></testcase>'
    text = f"<testsuite>{''.join(case.format(number, 'log ' * 55) for number in range(100_000))}</testsuite>"
    tracemalloc.start()
    report = junit.parse(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert len(text) > 30e6 and len(report.outcomes) == 100_000 and peak < 5 * len(text)


@pytest.mark.slow
def test_a_tree_that_is_too_deep_halts_the_run_until_it_is_mended(project):
    project.write(".gitignore", "out/\n")
    project.commit()
    deep = 'mkdir -p $(printf "$1/%.0s" $(seq 1500)); touch $(printf "$1/%.0s" $(seq 1500))f'
    script = f"deep() {{ {deep}; }}\n[ -e out ] || {{ deep d; mkdir out; (cd out; deep e); }}; echo $LAP >fin"
    assert "over 200 folders deep" in " ".join(
        project.run(script, "--done", "test -e fin", expect=4).stdout.split()
    )

    assert "not UTF-8" in project.loopwatch("message", "caf\udce9", expect=64).stderr
    subprocess.run(["rm", "-r", project.tree / "d"], check=True)
    project.loopwatch("retry", expect=0)
    project.wait_for("done")
    subprocess.run(["rm", "-r", project.tree / "out"], check=True)  # pytest could not.


def test_the_manual_has_every_limit():
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    table = manual.partition("## Size limits")[2].partition("\n## ")[0]
    stated = set()
    for number, unit in re.findall(r"(\d[\d,]*) ?(MB|MiB|GiB)?", table):
        stated.add(int(number.replace(",", "")) * {"": 1, "MB": 10**6, "MiB": 1 << 20, "GiB": 1 << 30}[unit])

    limits = {name: value for name, value in vars(size_limits).items() if re.fullmatch("[A-Z][A-Z_]+", name)}
    assert [name for name, value in limits.items() if value not in stated] == []
