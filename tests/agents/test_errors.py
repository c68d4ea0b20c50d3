"""Errors that are on no list, and text that only looks like one."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from loopwatch.agents.limits import block_in_failure
from loopwatch.agents.registry import resume_argv
from loopwatch.core.model.settings import DEFAULT_PROMISE as PROMISE
from loopwatch.core.model.settings import Agent
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules.verdicts import failed_attempt
from tests.agents.replay import FLAT, NOW, Lap, lines, recorded, set_zone
from tests.rules.runs import add_lap, new_run

MESSAGES = Path(__file__).with_name("messages")


def today_at(*clock):
    return datetime(2026, 12, 25, *clock, tzinfo=UTC).timestamp()


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        set_zone(patch, "UTC")
        yield
    time.tzset()


def account_of(tmp_path, output, code, *, changed, name=None, prompt=""):
    lap = Lap(tmp_path, Agent(name, command="./agent.sh", prices=FLAT))
    lap.folder.prompt.write_text(prompt)
    return lap.write(output).follower.finish(code, NOW, cut=False, changed_files=lambda: changed)


@pytest.mark.parametrize(
    ("file", "name", "cause", "reset_at"),
    [
        ("copilot-rate", None, "rate_limit", NOW + 7200),
        ("amp-402", None, "credit", None),
        ("amp-402-stream", "claude", "credit", None),
        ("claude-login401", None, "auth", None),
        ("claude-timeout", None, "offline", None),
        ("claude-json", None, "quota", today_at(13)),
        ("claude-stream-unnamed", None, "quota", today_at(13)),
        ("glm-stream", "claude", "quota", today_at(12, 59, 56)),
        ("gemini-nocap", "gemini", "overloaded", None),
        ("opencode-nvidia", "opencode", "rate_limit", None),
        ("opencode-provider", "opencode", "overloaded", None),
        ("gemini-plain", None, "quota", NOW + 7200),
    ],
)
def test_an_error_that_users_have_met_gives_its_cause(file, name, cause, reset_at, tmp_path):
    output = (MESSAGES / f"{file}.txt").read_bytes()
    for named in {name, None}:
        account = account_of(tmp_path / str(named), output, 1, changed=False, name=named)

        assert (account.block.cause, account.block.reset_at, account.crash) == (cause, reset_at, None)
        assert not file.startswith("amp") or "require paid credits" in account.block.message


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("You've hit your org's monthly usage limit", "quota"),
        ("Your team has used up its weekly allowance.", "quota"),
        ("fatal: daily token quota exceeded", "quota"),
        ("You have reached your rate limit.", "rate_limit"),
        ("ThrottlingException: please slow down", "rate_limit"),
        ("request failed with status code 429", "rate_limit"),
        ("HTTP 429: free models are busy. Add credits to skip the queue", "rate_limit"),
        ("This request needs more than your remaining funds. Top up your funds.", "credit"),
        ("Error: no credentials were found", "auth"),
        ("Your login has expired", "auth"),
        ("HTTP/1.1 503", "overloaded"),
        ("The model is busy right now", "overloaded"),
        ("API Error: Connection lost mid-response. The response above may be incomplete.", "offline"),
        ("Error: socket hang up\n" + "    at run (/opt/cli/index.js:1:1)\n" * 30, "offline"),
        ("curl: (6) Could not resolve host: api.example.com", "offline"),
        ("error: unknown option '--timeout'", None),
        ("There is no model named opsu.", None),
        ("Context limit reached", None),
        ("API Error: 400 prompt is too long", None),
        ("Error: 429 tests passed", None),
        ("SyntaxError in rate_limit.py, line 503", None),
        ("cannot open /srv/unauthorized/config", None),
        ("FAILED test_login - 401 Unauthorized\n1 failed", None),
        ("AssertionError: expected 'Invalid API key'", None),
    ],
)
def test_a_failure_is_known_by_its_shape(message, cause):
    block = block_in_failure(f"{message}\n", NOW, UTC)

    assert (block and block.cause) == cause


def test_only_a_lap_that_failed_and_did_no_work_is_read_loosely(tmp_path):
    output = "I could not finish the rate limit feature.\n"
    endings = [(1, False), (1, True), (0, False), (127, False)]
    blocks = [account_of(tmp_path / str(each), output, each[0], changed=each[1]).block for each in endings]

    assert [block is not None for block in blocks] == [True, False, False, False]


@pytest.mark.parametrize(
    ("output", "changed", "cause"),
    [
        ("I added the guard. A request with no key now gets:\n\nInvalid API key\n", True, None),
        ("Done.\nCredit balance is too low\n", True, None),
        ("The eleventh request now gets:\nRate limit exceeded: try again in 1 hour\n", True, None),
        ("Half done.\nYou've hit your limit · resets 1pm\n", True, "quota"),
        ("Invalid API key\n", False, "auth"),
    ],
)
def test_an_agent_that_exits_0_with_work_may_quote_an_error(output, changed, cause, tmp_path):
    block = account_of(tmp_path, output, 0, changed=changed).block

    assert (block and block.cause) == cause


GOAL = f"Add a rate limit. When it all works, print:\n\nAll done.\n{PROMISE}\n"
PROMPT = f"{GOAL}\n---\nYou are one lap.\n\n## Your notes\nNone yet.\n"


@pytest.mark.parametrize(
    ("output", "claimed"),
    [
        (f"{PROMPT}I made a start.\n", False),
        (f"user\r\n{PROMPT}".replace("\n", "\r\n"), False),
        (f"{GOAL}I made a start.\n", False),
        (f"{PROMPT}{PROMISE}\n", True),
        (f"{PROMPT}All done.\n{PROMISE}\n", True),
    ],
)
def test_an_echoed_prompt_is_no_claim_and_hides_none(output, claimed, tmp_path):
    assert account_of(tmp_path, output, 0, changed=True, prompt=PROMPT).claimed == claimed


def test_an_echoed_prompt_names_no_limit(tmp_path):
    account = account_of(tmp_path, f"{PROMPT}bad flag\n", 2, changed=False, prompt=PROMPT)

    assert (account.block, account.crash) == (None, "bad flag")


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen"])
def test_a_known_stream_under_a_plain_command_is_read_as_if_it_were_named(cli, tmp_path):
    output = b"Starting the agent.\n" + recorded(cli, "success.jsonl")
    named, plain = (account_of(tmp_path / str(n), output, 0, changed=True, name=n) for n in (cli, None))

    assert plain == named
    assert (plain.agent, plain.last_message) == (cli, "Fixed the total in cart.py.")
    assert plain.session in recorded(cli, "success.jsonl").decode()
    assert resume_argv(plain)[0] == cli and resume_argv(plain)[-1].endswith(plain.session)


def test_a_script_around_a_known_stream_is_not_cut_and_may_claim(tmp_path):
    lap = Lap(tmp_path, Agent(command="./agent.sh", prices=FLAT)).write(recorded("claude", "success.jsonl"))

    assert lap.follower.should_cut(NOW + 900) is None
    assert lap.write(f"{PROMISE}\n").finish().claimed


def test_other_json_is_plain_text(tmp_path):
    output = lines({"type": "system", "os": "linux"}, {"type": "result", "passed": 3})
    account = account_of(tmp_path, f"{output}Done.\n", 0, changed=True)

    assert (account.agent, account.last_message) == (None, f"{output}Done.")


def test_an_unknown_error_is_kept_and_a_cap_that_was_asked_for_is_none(tmp_path):
    *work, result = map(json.loads, recorded("claude", "success.jsonl").splitlines())
    odd = lines(*work, result | {"is_error": True, "result": "Something odd."})

    assert account_of(tmp_path / "odd", odd, 1, changed=False).error == "Something odd."
    for cli in ("claude", "gemini"):
        assert account_of(tmp_path / cli, recorded(cli, "max_turns.jsonl"), 1, changed=False).error is None


@pytest.mark.parametrize(("name", "length"), [(None, 500), ("claude", 1500), ("claude", 50_000)])
def test_a_long_last_message_keeps_its_start_and_its_end(name, length, tmp_path):
    message = "First, a warning.\n\n" + "More detail.\n" * length + "Last, a question?"
    output = lines({"type": "result", "subtype": "success", "result": message}) if name else message
    kept = account_of(tmp_path, output, 0, changed=True, name=name).last_message

    assert kept.startswith("First, a warning.\n\n") and kept.endswith("Last, a question?")
    assert kept == message if length < 50_000 else len(kept) <= 20_000


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("Login expired · Please run /login\n", "auth"),
        ("Failed to authenticate: OAuth session expired and could not be refreshed\n", "auth"),
        ("agent 1.2\nYour credentials were revoked.\n", "auth"),
        ("HTTP 503\n", "overloaded"),
        ("The rate limit is already in place.\n", None),
        ("<question>Which rate limit?</question>\n", None),
        ("Read the code.\nRan the tests.\nThe rate limit holds.\n", None),
    ],
)
def test_a_line_or_two_with_no_work_is_read_as_an_error_though_it_exits_0(output, cause, tmp_path):
    block = account_of(tmp_path / "idle", output, 0, changed=False).block

    assert (block and block.cause) == cause
    assert account_of(tmp_path / "worked", output, 0, changed=True).block is None


@pytest.mark.parametrize("message", ["Login expired · Please run /login", "Your credentials were revoked."])
def test_claudes_own_words_are_an_error_though_nothing_marks_them(message, tmp_path):
    said = {"type": "assistant", "message": {"model": "<synthetic>", "content": message}}
    result = {"type": "result", "subtype": "success", "result": message, "usage": {"input_tokens": 0}}
    for number, stream in enumerate([lines(said, result), lines(result)]):
        assert account_of(tmp_path / str(number), stream, 0, changed=False).block.cause == "auth"


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("Prompt is too long", True),
        ("Context limit reached · /compact or /clear to continue", True),
        ("API Error: 500 prompt is too long: 215000 tokens > 200000 maximum", True),
        ("Codex ran out of room in the model's context window. Start a new thread.", True),
        ("[API Error: The input token count (1200000) exceeds the maximum number of tokens allowed]", True),
        ("litellm.ContextWindowExceededError: This model's maximum context length is 8192 tokens", True),
        ("the request exceeds the available context size, try increasing it", True),
        ("input length and `max_tokens` exceed context limit: 190000 + 21333 > 200000", True),
        ("Error: context deadline exceeded", False),
        ("Rate limit reached: input too large for your tokens per minute", False),
    ],
)
def test_a_full_context_is_a_failed_attempt_and_no_outage(message, is_full, tmp_path):
    stream = lines({"type": "turn.failed", "error": {"message": message}})
    for number, output in enumerate([f"{message}\n", stream]):
        account = account_of(tmp_path / str(number), output, 1, changed=False)

        assert account.context_full == is_full
        assert any((account.block, account.crash, account.error)) != is_full


def test_a_cli_that_overflows_again_and_again_is_cut_but_one_that_recovers_is_not(tmp_path):
    overflow = {"type": "error", "error": {"name": "ContextOverflowError", "data": {"message": "Too long"}}}
    step, tool = {"type": "step_start"}, {"type": "tool_use", "part": {"tool": "bash"}}
    recovers = Lap(tmp_path / "recovers", "opencode").write(lines(*[overflow, step, tool] * 5))
    loops = Lap(tmp_path / "loops", "opencode").write(lines(*[overflow, step] * 3))

    assert (recovers.follower.should_cut(NOW), recovers.finish().context_full) == (None, False)
    assert (loops.follower.should_cut(NOW), loops.finish(cut=True).context_full) == ("context", True)


def test_the_lap_after_a_full_context_is_told_to_take_a_smaller_step():
    run = new_run()
    add_lap(run, "empty", changed=(), said={"context_full": True})

    assert "Take a smaller step" in build_prompt(run, None, None)
    assert failed_attempt(add_lap(run, "verified", said={"context_full": True}))


WARNINGS = "WARNING: nobody can approve commands.\n" + "- One way round that is a further option.\n" * 4


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("codex", lines({"type": "turn.failed", "error": {"message": "No model is called opsu."}})),
        (None, "(node:7) [DEP0040] DeprecationWarning: old\n(Use --trace)\nNo model is called opsu.\n"),
        (None, "No model is called opsu.\nnpm warn exec The package was not found\n"),
    ],
)
def test_a_crash_quotes_the_error_and_no_warning(name, output, tmp_path):
    lap = Lap(tmp_path, Agent(name, command="./agent.sh")).write(WARNINGS, stderr=True)

    assert lap.write(output).finish(1).crash == "No model is called opsu."


@pytest.mark.parametrize(("said", "cut"), [("The tests are running.", None), (PROMISE, "finished")])
def test_claude_is_not_cut_while_it_waits_for_its_own_command(said, cut, tmp_path):
    task = {"type": "system", "subtype": "task_started", "task_type": "local_bash", "task_id": "b"}
    lap = Lap(tmp_path, "claude").write(lines(task, {"type": "result", "result": said}))
    assert lap.follower.should_cut(NOW + 900) == cut

    lap.write(lines(task | {"subtype": "task_notification"}), NOW + 900)
    assert [lap.follower.should_cut(NOW + at) for at in (901, 920)] == [None, "finished"]
