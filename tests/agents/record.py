"""Records a real CLI against the mock, for `test_recordings.py`.

    LOOPWATCH_TEST_CLIS=CLIS python -m tests.agents.record NAME [CASE...]

Scratch paths are rewritten to /home/dev. The vendors' own prompts, and events that say nothing, are left out.
"""

import json
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.agents.scenes import FIX, FIXED, LIMIT, READ, make_shop, usage
from tests.support.mock_model import USAGE_KEYS
from tests.support.real_clis import URL, RealCli

RECORDINGS = Path(__file__).with_name("recordings")
PROMPT = "Fix the total in cart.py.\n"
PATIENCE_SECONDS = 45
END = {"say": "Fixed the total in cart.py.", "usage": usage(30, 4300, 50, 330)}
RATE = {"error": "rate_limit"}
LIMIT_WORDS = "echo 'API Error: 429 usage limit reached'; exit 3"
# The true cause, and the mock's steps.
CASES = {
    "success": ("ok", [READ, FIX, END]),
    "edit_tool": ("ok", None),
    "subagent": ("ok", None),
    "no_permission_flag": ("ok", [READ, FIX, END]),
    "limit_words": ("ok", [READ | {"run": LIMIT_WORDS}, END | {"say": "You've hit your usage limit."}]),
    "rate_limit_recovers": ("ok", [READ, RATE, FIX, END]),
    "rate_limit_mid": ("rate_limit", [READ, RATE]),
    "rate_limit_in_stream": ("rate_limit", [READ, RATE | {"in_stream": True, "say": "Next, the fix."}]),
    "usage_limit_mid": ("quota", [READ, LIMIT]),
    "bad_key": ("auth", [{"error": "auth"}]),
    "no_key": ("auth", [{"error": "auth"}]),
    "out_of_credit": ("quota", [{"error": "credit"}]),
    "payment_required": ("quota", [{"error": "payment"}]),
    "overloaded": ("overloaded", [{"error": "overloaded"}]),
    "server_error": ("overloaded", [{"error": "server"}]),
    "offline": ("error", [END]),
    "sigterm": ("error", [READ, FIX | {"run": "touch ../reached; sleep 20"}, END]),
}
# The flags that choose the output, and those that grant permission.
FLAGS = {
    "copilot": ("--output-format json --no-ask-user", "--allow-all"),
    "pi": ("--print --mode json", ""),
    "qwen": ("--output-format stream-json", "--approval-mode yolo"),
}
OLD, NEW = "TOTAL = PRICE", FIXED.strip()
TASK = {"description": "Fix the total", "prompt": PROMPT}
NOISE = ("session.background_tasks_changed", "session.skills_loaded")
VENDORS_TEXT = ("sections", "toolsAdded", "slash_commands")


def _calls(name, path):
    """A read, an edit and a handover, by the CLI's own tools."""
    return {
        "copilot": [
            ("view", {"path": path}),
            ("edit", {"path": path, "old_str": OLD, "new_str": NEW}),
            ("task", TASK | {"agent_type": "general-purpose", "name": "fixer", "mode": "sync"}),
        ],
        "pi": [
            ("read", {"path": path}),
            ("edit", {"path": path, "edits": [{"oldText": OLD, "newText": NEW}]}),
        ],
        "qwen": [
            ("read_file", {"file_path": path}),
            ("edit", {"file_path": path, "old_string": OLD, "new_string": NEW}),
            ("agent", TASK | {"subagent_type": "general-purpose", "run_in_background": False}),
        ],
    }[name]


def _steps(name, case, tree):
    calls = [{"name": tool, "input": given} for tool, given in _calls(name, str(tree / "cart.py"))]
    fixing = "The total ignores quantity. Fixing it."
    if case == "edit_tool":
        read = {"say": READ["say"], "call": calls[0], "usage": READ["usage"]}
        return [read, {"say": fixing, "call": calls[1], "usage": FIX["usage"]}, END]
    if case == "subagent":
        handover = {"say": "Handing over.", "call": calls[2], "usage": READ["usage"]}
        dear = FIX | {"say": fixing, "usage": usage(50_000, 0, 0, 5000)}
        return [handover, dear, {"say": "Fixed it.", "usage": usage(9, 0, 0, 20)}, END]
    return CASES[case][1]


def _tidy(text, scratch, cli):
    def without_prompts(node):
        if isinstance(node, list):
            return [without_prompts(each) for each in node]
        if not isinstance(node, dict):
            return node
        hidden = ("content", *VENDORS_TEXT) if node.get("role") == "system" else VENDORS_TEXT
        return {key: "[omitted]" if key in hidden else without_prompts(value) for key, value in node.items()}

    for real, shown in ((cli.home, "/home/dev"), (scratch, "/home/dev"), (cli.program.resolve(), "/opt/cli")):
        text = text.replace(str(real), shown).replace(str(real).replace("/", "-"), shown.replace("/", "-"))
    text = text.replace(str(cli.program.parents[2].resolve()), "/opt/clis")
    try:
        event = json.loads(text)
    except ValueError:
        return text
    if event.get("type") in NOISE:
        return ""
    return json.dumps(without_prompts(event), separators=(",", ":"), ensure_ascii=False) + "\n"


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if content:
        path.write_text(content)


def record(name, case, scratch):
    cli, tree = RealCli(name, scratch), make_shop(scratch / "shop")
    output, permission = FLAGS[name]
    argv = [name, *output.split(), "--model", cli.model]
    if case != "no_permission_flag":
        argv += permission.split()
    if case == "no_key":
        secret = ("API_KEY", "COPILOT_PROVIDER", "COPILOT_OFFLINE")
        cli.env = {key: value for key, value in cli.env.items() if not any(word in key for word in secret)}
    if case == "offline":  # Another port of the namespace's own loopback, where nothing listens.
        cli.env = {key: value.replace(URL, f"{URL[:-1]}8") for key, value in cli.env.items()}
        for settings in cli.home.rglob("*.json"):
            settings.write_text(settings.read_text().replace(URL, f"{URL[:-1]}8"))
    driver = [sys.executable, "-m", __spec__.name, "--inside", *argv]
    outcome = cli.run(
        driver, _steps(name, case, tree), cwd=tree, env={"PYTHONPATH": str(RECORDINGS.parents[2])}
    )
    seen = json.loads(outcome.stdout)

    def tidy(lines):
        return [_tidy(line, scratch, cli) for line in lines]

    folder, lines = RECORDINGS / name, tidy(seen.pop("lines"))
    _save(folder / f"{case}.jsonl", "".join(lines))
    _save(folder / f"{case}.stderr", "".join(tidy(outcome.stderr.splitlines(keepends=True))))
    places = []
    for path in sorted(cli.home.glob(".*/*/**/*.jsonl")):
        if ".cache" not in path.parts:
            suffix = ".subagent" if "subagents" in path.parts else ""
            rows = tidy(path.read_text().splitlines(keepends=True))
            _save(folder / f"transcripts/{case}{suffix}.jsonl", "".join(rows))
            places += tidy([str(path)])

    def total(side):
        counts = [each["usage"] for each in outcome.requests if each["complete"] and each["side"] == side]
        return {key: sum(count[key] for count in counts) for key in USAGE_KEYS}

    return seen | {
        "argv": argv,
        "class": CASES[case][0],
        "true_tokens": total(side=False),
        "side_tokens": total(side=True),
        "reported_cost_usd": None,
        "reset_at": next((each["reset_at"] for each in outcome.requests if "reset_at" in each), None),
        "models": sorted({each["model"] for each in outcome.requests}),
        "edited": (tree / "cart.py").read_text() == FIXED,
        "request_at_s": [round(each["time"] - seen["started_at"], 1) for each in outcome.requests],
        "line_at_s": [at for at, line in zip(seen["line_at_s"], lines, strict=True) if line],
        "transcript_paths": places,
    }


def _inside(argv):
    """Run the CLI, noting when each line came. One that sleeps on an error is ended."""
    started = int(time.time())
    seen = {"started_at": started, "lines": [], "line_at_s": []}
    agent = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    agent.stdin.write(PROMPT)
    agent.stdin.close()

    def listen():
        for line in agent.stdout:
            seen["lines"].append(line)
            seen["line_at_s"].append(round(time.time() - started, 1))

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    while agent.poll() is None and not seen.keys() & {"signal", "killed_by_recorder_after_s"}:
        time.sleep(0.5)
        if Path("../reached").exists():
            seen["signal"] = "SIGTERM"
        elif time.time() - started > PATIENCE_SECONDS:
            seen["killed_by_recorder_after_s"] = PATIENCE_SECONDS
    agent.terminate()
    seen |= {"exit_code": agent.wait(), "duration_s": round(time.time() - started, 1)}
    listener.join(2)
    print(json.dumps(seen))


def main(name, *chosen):
    def one(case):
        with tempfile.TemporaryDirectory(prefix="record") as scratch:
            return case, record(name, case, Path(scratch))

    # pi has no subagents, and asks for no permission.
    lacking = ("subagent", "no_permission_flag") if name == "pi" else ()
    index = RECORDINGS / name / "expected.json"
    cases = json.loads(index.read_text())["cases"] if index.exists() else {}
    with ThreadPoolExecutor(3) as pool:
        cases |= dict(pool.map(one, [case for case in chosen or CASES if case not in lacking]))
    rows = ",\n".join(f"  {json.dumps(case)}: {json.dumps(cases[case])}" for case in sorted(cases))
    index.write_text(f'{{"cli": "{name}", "stdin": {json.dumps(PROMPT)}, "cases": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        _inside(sys.argv[2:])
    else:
        main(*sys.argv[1:])
