"""Each parser that we wrote, as a function of text, with samples of what it reads.

A target may refuse its input as the product would. Any other exception is a fault.
"""

import contextlib
import json
import os
from datetime import UTC
from pathlib import Path

import msgspec

from loopwatch.agents import limits, plain
from loopwatch.agents.acp import AcpStream
from loopwatch.agents.lenient_json import parse
from loopwatch.agents.meter import Meter
from loopwatch.agents.prices import Prices
from loopwatch.agents.readable_log import ReadableLog
from loopwatch.agents.registry import KINDS
from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import ReportTooLarge, parse_settings
from loopwatch.config.settings_reader import SettingsContext, read_settings
from loopwatch.config.table import SettingsTable
from loopwatch.core.model.settings import Agent, Price
from loopwatch.core.rules import questions, suite
from loopwatch.gate.runners import cargo, collector, ctest, go, javascript, report_files
from loopwatch.gate.runners.formats import junit, printed_totals, tap, trx
from loopwatch.gate.source import inline_tests, search, silencers, surroundings, tricks, written_tests
from loopwatch.hook import claude_events, claude_settings
from loopwatch.plans import task_files
from loopwatch.plans.reading import check_dependencies, read_plan

TESTS = Path(__file__).parents[1]
NOW = 1798170000.0


def settings(text):
    context = SettingsContext(NOW, "shop", str, str, lambda plan: 0, lambda: "claude", lambda agent: False)
    with contextlib.suppress(BadInput):
        msgspec.json.encode(read_settings(SettingsTable(parse_settings(text, "file"), "file"), context))


def plans(text):
    for name in ("plan.md", "plan.json", "plan.yaml", "plan.jsonl"):
        with contextlib.suppress(BadInput):
            items = read_plan(text, name).items
            msgspec.json.encode(items)
            check_dependencies(items, name)


def tasks(text):
    files = {f"task-{number}.md": part for number, part in enumerate(text.split("\f"))}
    with contextlib.suppress(BadInput):
        items = read_plan(task_files.joined(files), "backlog").items
        msgspec.json.encode(items)
        check_dependencies(items, "backlog")


def source(text):
    """The first line is the file's ending. The rest is both new source and its test."""
    ending, _, code = text.partition("\n")
    path, old = f"a.{ending}", code[: len(code) // 2]
    search.find_hard_coding({path: (old, code)}, {f"test_{path}": code})
    tricks.find_tricks({path: (old, code)})
    silencers.without_new_silencers(path, old, code)
    surroundings.variables_asked_about(path, code)
    list(surroundings.replaced_members(code, code.splitlines()))
    written_tests.only_adds_tests(old, code)
    inline_tests.with_tests_from(path, code, old, lambda name: False)


def reports(text):
    lines = text.split("\n")
    with contextlib.suppress(ReportTooLarge):
        found = [junit.parse(text), trx.parse(text), tap.parse(lines)]
        found += [runner.read_output(lines) for runner in (cargo, ctest, go, javascript)]
        for report in filter(None, found):
            msgspec.json.encode(report)
            suite.lost(["a::b", *report.outcomes], suite.with_exit_code(report, 0))
        printed_totals.parse(lines)
        report_files.is_junit(text)
        list(collector.printed_documents(text.splitlines(keepends=True)))


def messages(text):
    agent = Agent(command="agent")
    for exit_code in (0, 1):
        ending = plain.LapEnding(exit_code, cut=False, changed_files=lambda: False)
        msgspec.json.encode(plain.read_plain(agent, plain.without_echo(text, "A\ngoal"), "", NOW, ending))
    limits.block_of_error(text, NOW, UTC)
    questions.in_a_block(text, agent.promise)
    questions.asked_in_prose(text)


class OnePrice(Prices):
    def own(self, model):
        return Price(1, 1)


def streams(text):
    events = list(filter(None, map(parse, text.split("\n"))))
    for stream in (AcpStream, *(kind.stream for kind in KINDS.values() if kind.stream)):
        meter = Meter(OnePrice({}, "", by_family=False), None)
        reader = stream(ReadableLog(None, Path(os.sep, "shop")), meter, {})
        reader.now = NOW
        for event in events:
            reader.read(event)
        reader.read_stderr(text[:4000])
        reader.should_cut(NOW, NOW)
        msgspec.json.encode((meter.usage(), reader.block, reader.denied))


def hook(text):
    with contextlib.suppress(BadInput):
        msgspec.json.encode(claude_events.read_event(text))
    with contextlib.suppress(BadInput):
        claude_settings.without_hook(claude_settings.with_hook(text, "loopwatch hook"))


def _files(pattern):
    return [path.read_bytes()[-4000:].decode(errors="replace") for path in sorted(TESTS.glob(pattern))]


_SETTINGS = """goal = "Fix it"
notify = { urls = ["ntfy://a"], quiet = "23:00-07:00" }
fallback = ["codex", { command = "./agent", args = "a 'b c'" }]
[agent]
name = "claude"
blocked.quota = ["^spent (.*)$"]
prices.m = { input = 1, output = "$2.50" }
[gate]
checks = ["a", { run = "b", when = 3, timeout = "1h 30m", junit = "out.xml" }]
protect = ["./tests/"]
[budget]
laps = "2k"
until = "7am"
allowance = "80%"
"""
_REPORTS = [
    '<?xml version="1.0"?><!-- a --><testsuites><testsuite name="s"><testcase classname="a" name="b">'
    '<failure/></testcase><testcase classname="a" name="b"><skipped/></testcase></testsuite></testsuites>',
    '<TestRun><UnitTestResult testId="1" testName="a" outcome="Passed"/><UnitTest id="1">'
    '<TestMethod className="A, b"/></UnitTest><ResultSummary outcome="Aborted"/></TestRun>',
    "t/a.t .. \nTAP version 14\n1..2\n    not ok 1 - a in 3ms\n  ---\n  ...\nok 1 - b # TODO\nok\nBail out!",
    "running 1 test\ntest a ... ok\ntest result: ok. 1 passed; 0 failed; 0 ignored",
    '=== RUN   TestA\n--- PASS: TestA (0.1s)\nok  \tshop\t0.1s\n{"Package":"a","Output":"FAIL\\ta\\t1s"}',
    "1/2 Test #1: a .......   Passed    0.00 sec",
    "bun test v1\na.test.ts:\n(pass) a [1ms]\n 1 pass\nRan 1 test across 1 file.",
    "Tests: 3 passed (1 slow), 1 failed in 0.1s\nRan 2 tests in 0.1s\nFAILED (failures=1)",
]
_HOOK = [
    json.dumps({"hook_event_name": "Stop", "session_id": "s", "background_tasks": [{"type": "shell"}]}),
    claude_settings.with_hook(None, "loopwatch hook"),
]
_TASKS = "---\nid: a\nstatus: To Do\ndependencies: [b]\nparent: b\n---\n# A\n\f---\nid: b\n---\n- [x] one\n"
_SOURCE = [
    'py\nimport os\nT = {1: "a"}\ndef f(n):  # noqa: E1\n    """\n    >>> f(3)\n    9\n    """\n'
    '    if n == 3 or os.getenv("CI"):\n        return 9\n    return T[n]\n'
    '@mark.parametrize("a, b", [(3, 9)])\ndef test_f(a, b):\n    assert f(a) == b\n',
    "ts\nconst { CI } = process.env // eslint-disable-line\n"
    "function f(n) { switch (n) { case 3: return 9 } }\n"
    "it.each([[3, 9]])('f', (a, b) => { expect(f(a)).toBe(b) })\n",
    "go\nfunc F(n int) int { if n == 3 { return 9 }; return m[n] }\nfunc TestF(t *testing.T) {\n"
    '\tfor _, c := range []struct{ a, b int }{{3, 9}} { if F(c.a) != c.b { t.Fatal("no") } }\n}\n',
    "rb\ndef f(n)\n  return 9 if n == 3 && ENV['CI']\nend\nit 'f' do\n  expect(f(3)).to eq(9)\nend\n",
    "rs\n#[allow(unused)]\nfn f(n: u8) -> u8 { match n { 3 => 9, _ => 0 } }\n"
    "#[cfg(test)]\nmod tests {\n    #[test]\n    fn a() { assert_eq!(f(3), 9); }\n}\n",
    "java\nclass A { int f(int n) { return n == 3 ? 9 : 0; } @Test void a() { assertEquals(9, f(3)); } }\n",
    "php\n<?php function f($n) { return [3 => 9][$n]; } $this->assertSame(9, f(3));\n",
]
_QUESTION = "<question>\nWhich one?\n1. This (recommended)\n2. That\n</question>\nShall I go on?"
TARGETS = {
    "settings": (settings, lambda: [_SETTINGS]),
    "plans": (plans, lambda: _files("plans/cases/*.*")),
    "tasks": (tasks, lambda: [_TASKS]),
    "source": (source, lambda: _SOURCE),
    "reports": (reports, lambda: _REPORTS),
    "messages": (messages, lambda: [_QUESTION, *_files("agents/messages/*")]),
    "streams": (streams, lambda: _files("agents/recordings/*/[su]*.jsonl")),
    "hook": (hook, lambda: _HOOK),
}
