"""Scripted loops, run through the real supervisor and gate, for the cockpit's commands and pages to read."""

import contextlib
import json
import os
from unittest import mock

from loopwatch.host.loops import load_loops
from loopwatch.host.start import start
from tests.support.project import Project, wait_until

HOSTILE = (
    "<script>alert(1)</script> [click](http://127.0.0.1/x) ![i](x) | **bold** @someone [/red] `tick"
    " \x1b]0;title\x07\x1b[2J"
)

# A suite that costs no interpreter: the test NAME passes if the file src/NAME.py holds "return True".
SUITE = r"""
    red=0
    { echo '<testsuite>'
      for name in $(cat "$OUT/tests"); do
        if [ $name = clock ] && [ -e "$OUT/flake" ]; then rm "$OUT/flake"; ok=; else ok=1; fi
        if [ -n "$ok" ] && grep -qs "return True" "src/$name.py"; then failure=
        else failure='<failure/>'; red=1; echo "FAILED test_$name: expected True" >&2; fi
        echo "<testcase classname='tests.test_shop' name='test_$name'>$failure</testcase>"
      done
      echo '</testsuite>'; } > junit.xml
    exit $red
"""
# What a script can call. `reply TEXT [COST] [DENIALS]` ends a lap in Claude Code's stream.
VERBS = r"""
    put() { mkdir -p src
      printf 'def %s():\n    "Lap %s."\n    return %s\n' "$1" "${3-}" "$2" > "src/$1.py"; }
    tick() { sed "s/\[ \] $1/[x] $1/" PLAN.md > "$OUT/plan"; cat "$OUT/plan" > PLAN.md; }
    reply() {
      usage='{"input_tokens":1200,"cache_read_input_tokens":48000,"output_tokens":900}'
      printf '{"type":"assistant","message":{"id":"m%s","model":"claude-sonnet-4-5",' $CALL
      printf '"usage":%s,"content":[{"type":"text","text":"%s"}]}}\n' "$usage" "$1"
      printf '{"type":"result","subtype":"success","is_error":false,"result":"%s","usage":%s,' "$1" "$usage"
      printf '"total_cost_usd":%s,"permission_denials":[%s]}\n' "${2:-0.5}" "${3-}"
    }
"""


@contextlib.contextmanager
def inside(project):
    with mock.patch.dict(os.environ, project.env, clear=True), contextlib.chdir(project.tree):
        yield project


@contextlib.contextmanager
def own_project(tmp_path_factory, safe_path):
    """For a fixture that several tests share."""
    project = Project(tmp_path_factory.mktemp("shared"), safe_path)
    try:
        yield project
    finally:
        project.close()


def prepare(project, script, *, tests=("total",), passing=(), top="", agent="", gate="", budget=""):
    suite = project.write("suite.sh", SUITE, under=project.outside)
    project.write("tests", "\n".join(tests), under=project.outside)
    project.write(".gitignore", "junit.xml\n")
    for name in passing:
        project.write(f"src/{name}.py", f"def {name}():\n    return True\n")
    check = f'{{ name = "tests", run = "sh $OUT/{suite.name}", junit = "junit.xml" }}'
    lines = [
        f'goal = "Make the shop work."\n{top}',
        f"[agent]\ncommand = {json.dumps(project.agent(VERBS + script))}\n{agent}",
        f"[gate]\n{gate.replace('SUITE', check) or f'done = {check}'}",
        f"[budget]\n{budget}",
    ]
    project.write("loopwatch.toml", "\n".join(lines) + "\n")


def begin(project, script, **settings):
    prepare(project, script, **settings)
    with inside(project):
        return start(load_loops(project.tree, None, {}))[0]


def run(project, script, **settings):
    """Until it comes to rest."""
    handle = begin(project, script, **settings)
    wait_until(lambda: not handle.refresh() and not handle.busy, what="the run to come to rest")
    handle.refresh()
    assert handle.run.status != "interrupted", (handle.run.note, project.supervisor_logs())
    return handle


def night(project):
    """A plan of three items: a limit, a flaky test, a known failure, a false claim, and one item parked."""
    project.write("PLAN.md", "- [ ] Cart totals\n- [ ] Refunds\n- [ ] Sales tax\n")
    project.write("hostile", json.dumps(HOSTILE)[1:-1], under=project.outside)
    script = r"""
        echo "- lap $LAP: worked on $LOOPWATCH_ITEM" >> STATE.md
        case $CALL in
          1) put cart True; tick Cart; touch "$OUT/flake"; reply "Cart totals add up now." 1.20 ;;
          2) echo "Claude AI usage limit reached|$(($(date +%s) + 1))"; exit 1 ;;
          3) put price False 2; reply "Refunds are in.\\n<promise>COMPLETE</promise>" 2.10 ;;
          4|5) put price False $LAP; reply "$(cat "$OUT/hostile")" 1.70 ;;
          *) put tax True; tick Sales; reply "Tax is rounded half down." 0.90 ;;
        esac
    """
    return run(
        project,
        script,
        tests=("price", "clock", "legacy", "stock"),
        passing=("price", "clock", "stock"),
        top='plan = "PLAN.md"',
        agent='name = "claude"',
        gate="checks = [SUITE]\nignore_known_failures = true",
        budget="cost = 10",
    )


def stuck(project):
    """Lap 1 mends a test, lap 2 breaks another, and the rest claim to be done."""
    script = """
        echo "Looking at lap $LAP"; echo "- lap $LAP" >> STATE.md
        case $LAP in
          1) put tax True 1 ;;
          2) put price False 2; put cart True 2 ;;
          *) put total False $LAP; claim ;;
        esac
    """
    return run(
        project,
        script,
        tests=("tax", "total", "price", "stock"),
        passing=("price", "stock"),
        budget="laps = 4",
    )
