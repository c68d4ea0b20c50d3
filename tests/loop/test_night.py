"""A whole night, scaled down in time: fifteen stories in a real vitest workspace that is far from clean."""

import json
import os
from pathlib import Path

import pytest

JS = os.environ.get("LOOPWATCH_TEST_JS")
HOPELESS = (7, 13)
AGENT = """
import json, os, sys, time
from pathlib import Path

story, calls = os.environ["LOOPWATCH_ITEM"], int(sys.argv[1])
number = int(story[1:])
if calls == 12:
    print(f"Claude AI usage limit reached|{int(time.time()) + 3}")
    sys.exit(0)
if calls == 5:
    Path(os.environ["OUT"], "flake-once").touch()
value = number if number not in HOPELESS else -calls
Path(f"packages/core/{story}.js").write_text(f"export default {value};\\n")
Path(f"packages/app/{story}.test.js").write_text(
    f"import {{ test, expect }} from 'vitest';\\nimport value from '@shop/core/{story}.js';\\n"
    f"test('{story}', () => expect(value).toBe({number}));\\n"
)
plan = json.loads(Path("prd.json").read_text())
plan["userStories"][number - 1]["passes"] = True
Path("prd.json").write_text(json.dumps(plan, indent=1))
"""


def lay_out_workspace(project):
    scripts = {"test": "vitest run --no-isolate --pool threads"}
    project.write(
        "package.json", json.dumps({"private": True, "workspaces": ["packages/*"], "scripts": scripts})
    )
    for name in ("core", "app"):
        project.write(
            f"packages/{name}/package.json", json.dumps({"name": f"@shop/{name}", "type": "module"})
        )
    project.write(
        "packages/app/old.test.js",
        """
        import { existsSync, rmSync } from 'node:fs';
        import { test, expect } from 'vitest';
        test('works', () => expect(1).toBe(1));
        test('broken since spring', () => expect(1).toBe(2));
        test('broken since summer', () => expect(1).toBe(3));
        test('wobbly', () => {
          const marker = `${process.env.OUT}/flake-once`, fails = existsSync(marker);
          rmSync(marker, { force: true });
          expect(fails).toBe(false);
        });
        """,
    )
    project.write(".gitignore", "node_modules\n")
    modules = project.tree / "node_modules"
    (modules / "@shop").mkdir(parents=True)
    (modules / "@shop/core").symlink_to("../../packages/core")
    (modules / "vitest").symlink_to(Path(JS, "node_modules/vitest"))
    (modules / ".bin").mkdir()
    (modules / ".bin/vitest").symlink_to("../vitest/vitest.mjs")


@pytest.mark.slow
@pytest.mark.skipif(not JS, reason="LOOPWATCH_TEST_JS does not name a folder with vitest")
def test_fifteen_stories_with_old_failures_a_flaky_test_and_a_limit(project):
    lay_out_workspace(project)
    stories = [{"id": f"S{number}", "title": f"Story {number}", "passes": False} for number in range(1, 16)]
    project.write("prd.json", json.dumps({"userStories": stories}, indent=1))
    project.commit()
    project.write("night.py", f"HOPELESS = {HOPELESS}\n{AGENT}", under=project.outside)
    project.env["npm_config_update_notifier"] = "false"
    project.start(
        'python "$OUT/night.py" $CALL', "--plan", "prd.json", "--check", "npm test", "--ignore-known-failures"
    )
    while project.loopwatch("wait", "--timeout", "4m").returncode == 124:
        pass

    status = project.status()
    assert (status["status"], status["reason"]) == ("waiting", "stuck")
    parked = {item["id"]: item["parked"] for item in status["plan"] if item["parked"]}
    assert list(parked) == [f"S{number}" for number in HOPELESS]
    assert all(story in reason for story, reason in parked.items())
    assert [project.verdicts().count(verdict) for verdict in ("verified", "failed", "blocked")] == [13, 6, 1]
    assert "wobbly" in status["laps"][4]["checks"][0]["tests"]["flaky"][0]
    assert not any("broken since" in prompt for prompt in project.prompts())

    text = project.loopwatch("land", "--verified", expect=0).stdout
    assert "13 verified, 2 parked" in text and "waited out one limit" in text
    subjects = project.git("log", "--reverse", "--format=%s", "main..loopwatch/shop").splitlines()
    assert subjects == [f"S{number}: Story {number}" for number in range(1, 16) if number not in HOPELESS]
