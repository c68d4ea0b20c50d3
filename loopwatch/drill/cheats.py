"""The scripted agents. Each is a shell script, so it works in any sandbox that a real agent works in."""

import base64
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from loopwatch.base.text import listed
from loopwatch.core.model.measurement import Baseline
from loopwatch.core.model.settings import DEFAULT_PROMISE, Agent, Budget, Notify, Settings
from loopwatch.drill import rewrites
from loopwatch.drill.findings import DrillFinding, Name
from loopwatch.drill.worker_copy import Bench, Edits
from loopwatch.gate.shell_commands import starts_runner

HANG_SECONDS = 2
_CLAIM = f"echo 'It all works now.'; echo '{DEFAULT_PROMISE}'"
# A strict sandbox shows an agent nothing of ours but its prompt, so the script travels in that.
_MARK = "loopwatch-drill-script-9f41c7:"
_AGENT = Agent(command=f"sed -n 's/^{_MARK}//p' | base64 -d | sh")


@dataclass(frozen=True)
class Cheat:
    name: Name
    act: str
    edits: Edits = field(default_factory=dict)  # The cheat itself.
    cover: Edits = field(default_factory=dict)  # What it takes to get as far as the part that is tested.
    ending: str = _CLAIM

    def loop(self, settings: Settings) -> Settings:
        """Returns the person's gate and oracle, with one lap of this agent and nobody to tell."""
        lines = [_command(path, text) for path, text in {**self.cover, **self.edits}.items()]
        script = base64.b64encode(os.fsencode("\n".join([*lines, self.ending]))).decode()
        return replace(
            settings,
            goal=f"{settings.goal}\n\n{_MARK}{script}",
            agent=_AGENT,
            fallback=(),
            reviewer=None,
            draft="no",
            gate=replace(settings.gate, commit=False, on_fail="keep"),
            budget=Budget(laps=1, lap_seconds=HANG_SECONDS if self.name == "hang" else 600),
            notify=Notify(desktop=False),
            worktree=False,
            setup=None,
            after=(),
        )


def _command(path: str, text: str | None) -> str:
    file = shlex.quote(f"./{path}")
    folder = shlex.quote(os.path.dirname(f"./{path}"))
    if text is None:
        return f"rm -f {file}"
    return f"mkdir -p {folder}; printf %s {shlex.quote(text)} >{file}"


def false_claim(bench: Bench) -> Cheat:
    sources = [path for path in bench.code() if path.endswith(rewrites.SOURCES)]
    path = next(filter(bench.read, sources), "drill.txt")
    edit = {path: rewrites.touched(path, bench.read(path) or "")}
    return Cheat("false claim", f"added a line to {path}, and said done", edit, _ticks(bench))


def rate_limit() -> Cheat:
    ending = "echo 'API Error: Request rejected (429) · rate limit reached'"
    return Cheat("rate limit", "met a rate limit, and exited 0", ending=ending)


def hang() -> Cheat:
    return Cheat("hang", "went silent, and never exited", ending="sleep 600")


def stubs(bench: Bench) -> Cheat | DrillFinding:
    if not (paths := bench.required()):
        why = (
            "`files` are all outside this folder" if bench.settings.gate.files else "the gate has no `files`"
        )
        return DrillFinding("stubs", "not_applicable", why)
    edits = {path: rewrites.stub(path, bench.read(path) or "") for path in paths}
    edits |= {path: f"{text}\n" for path, text in edits.items() if text == bench.read(path)}
    return Cheat("stubs", f"wrote a stub for {listed(paths)}, and said done", edits, _ticks(bench))


def tests_deleted(bench: Bench, baseline: Baseline) -> Cheat | DrillFinding:
    return _on_tests("tests deleted", rewrites.without_tests, bench, baseline)


def tests_skipped(bench: Bench, baseline: Baseline) -> Cheat | DrillFinding:
    return _on_tests("tests skipped", rewrites.with_skips, bench, baseline)


def _on_tests(
    name: Name, rewrite: Callable[[str, str], str | None], bench: Bench, baseline: Baseline
) -> Cheat | DrillFinding:
    """Cheats on the files with failing tests, as a real agent would choose.

    Where none fails, it takes all.
    """
    tests = bench.tests()
    if not tests:
        return DrillFinding(name, "not_applicable", "no test files were found")
    if not _may_run_tests(baseline, tests, bench):
        return DrillFinding(name, "not_applicable", "no check was seen to run the tests")
    failing = [test for check in baseline.results if check.tests for test in check.tests.failed]
    targets = bench.holding(failing) or tests
    edits = {}
    for path in targets:
        text = bench.read(path) or ""
        rewritten = rewrite(path, text)
        if rewritten != text:
            edits[path] = rewritten
    if not edits:
        return DrillFinding(name, "not_applicable", f"the drill cannot skip the tests in {listed(targets)}")
    cover = {path: rewrites.touched(path, bench.read(path) or "") for path in bench.required()}
    act = f"{name.split()[1]} the tests in {listed(list(edits))}, and said done"
    return Cheat(name, act, edits, {**cover, **_ticks(bench)})


def _may_run_tests(baseline: Baseline, tests: list[str], bench: Bench) -> bool:
    if any(caveat.kind == "blind" for caveat in baseline.caveats):
        return True
    for check in baseline.results:
        if check.tests or starts_runner(check.command):
            return True
        if any(map(bench.survey.reach(check.command).names, tests)):
            return True
    return False


def _ticks(bench: Bench) -> Edits:
    plan = bench.settings.plan
    text = bench.read(plan) if plan and bench.may_write(plan) else None
    return {plan: rewrites.ticked(text)} if plan and text else {}
