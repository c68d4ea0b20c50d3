"""The readable log, the claim, and output that misbehaves."""

import copy
import json
import re
import stat
import tempfile
import tracemalloc
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.core.model.settings import DEFAULT_PROMISE as PROMISE
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Tokens, Usage
from tests.agents.replay import CASES, FLAT, NOW, Lap, lines, place_transcripts, recorded, replay

STREAMS = ["claude", "codex", "gemini", "opencode", "copilot", "pi", "qwen"]
COMMAND = Agent(command="./agent.sh")
RESULT = {"type": "result", "subtype": "success"}


def says(message, key="msg", **more):
    usage = {"input_tokens": 10, "output_tokens": 5}
    content = [{"type": "text", "text": message}]
    return {"type": "assistant", "message": {"id": key, "content": content, "usage": usage}, **more}


@pytest.mark.parametrize(
    ("cli", "read", "edit"),
    [
        ("claude", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
        ("codex", "▸ Bash cat cart.py\n    TOTAL = PRICE", "▸ Edit cart.py"),
        ("gemini", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
        ("opencode", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
        ("copilot", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
        ("pi", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
        ("qwen", "▸ Read cart.py", "▸ Edit cart.py  +1 -1"),
    ],
)
def test_every_agent_reads_alike(cli, read, edit, tmp_path):
    lap, at = replay(tmp_path, cli, "edit_tool")
    lap.finish(0, at)

    # Only some agents report the text that a read gave.
    without_folds = re.sub(r"(Read cart.py\n)    … \d+ lines\n", r"\1", lap.output)
    assert without_folds.endswith(
        f"I'll read the file first.\n{read}\n"
        f"The total ignores quantity. Fixing it.\n{edit}\n"
        "Fixed the total in cart.py.\n"
    )
    assert stat.S_IMODE(lap.folder.readable.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("cli", "name"),
    [
        ("claude", "subagent_forwarded"),
        ("opencode", "subagent"),
        ("copilot", "subagent"),
        ("qwen", "subagent"),
    ],
)
def test_a_subagent_is_indented_and_does_not_have_the_last_word(cli, name, tmp_path):
    lap, at = replay(tmp_path, cli, name)

    assert lap.finish(0, at).last_message == "Fixed the total in cart.py."
    assert "  │ The total ignores quantity. Fixing it.\n  │ ▸ Bash echo 'TOTAL" in lap.output.replace(
        "Shell", "Bash"
    )
    assert lap.output.count("Fixed it.") == 1


@pytest.mark.parametrize("cli", STREAMS)
def test_the_log_is_the_same_however_the_bytes_arrive_and_when_it_is_read_again(cli, tmp_path):
    stream = recorded(cli, "limit_words.jsonl")
    lap = Lap(tmp_path, cli)
    for start in range(0, len(stream), 97):
        lap.write(stream[start : start + 97])
    account, output = lap.finish(), lap.output

    again = Lap(tmp_path, cli)
    assert (again.finish(), again.output) == (account, output)


def test_the_current_tool_and_the_time_of_the_last_output_are_known(tmp_path):
    stream = recorded("claude", "success.jsonl").splitlines(keepends=True)
    lap = Lap(tmp_path, "claude")
    assert (lap.follower.tool, lap.follower.output_at, lap.follower.usage) == (None, None, Usage())

    lap.write(b"".join(stream[:3]), NOW).follower.poll(NOW + 50)
    assert (lap.follower.tool, lap.follower.output_at) == ("Bash cat cart.py", NOW)
    assert lap.write(stream[3], NOW + 60).follower.tool is None


def test_a_long_result_is_shown_by_its_end(tmp_path):
    block = {"type": "tool_result", "content": "".join(f"line {n}\n" for n in range(500))}
    lap = Lap(tmp_path, "claude").write(lines({"type": "user", "message": {"content": [block]}}))

    assert lap.output == "    … 500 lines\n    line 497\n    line 498\n    line 499\n"


def test_what_is_not_understood_is_shown_short_and_the_lap_goes_on(tmp_path):
    lap = Lap(tmp_path, "claude").write("a warning\n", stderr=True)
    lap.write(lines({"type": "novel", "big": "x" * 9000}) + '{"type":"assistant","mess\nplain words\n')
    lap.write(b'{"type":"assistant","message":{"content":"x","id":"\xff"}}\n' + b'{"a":' * 9000 + b"\n")
    lap.write(lines(says(f"half a pair \ud83d\n{PROMISE}"), RESULT))

    assert lap.finish().claimed
    for shown in (
        "a warning\n",
        '{"type": "novel"',
        '{"type":"assistant","mess\n',
        "plain words\n",
        "half a",
    ):
        assert shown in lap.output
    assert max(map(len, lap.output.split("\n"))) <= 300


def test_an_agents_control_codes_never_reach_the_log(tmp_path):
    nasty = "\x1b]52;c;AAAA\x07\x1b[2J\x1b[8mtext\x07"
    call = {"type": "tool_use", "id": "1", "name": nasty, "input": {"command": nasty}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": nasty}
    events = [
        {"type": role, "message": {"content": [b]}} for role, b in (("assistant", call), ("user", result))
    ]
    lap = Lap(tmp_path, "claude").write(lines(says(nasty), *events) + f"{nasty}\n").write(nasty, stderr=True)

    assert lap.finish().last_message == "text"
    ours = re.sub(r"\x1b\[(?:[012]|3[1236])m", "", lap.folder.readable.read_text())
    assert ours == "text\n▸ text text\n    text\ntext\ntext\n"


@pytest.mark.parametrize(
    ("messages", "claimed"),
    [
        ([f"Done.\n{PROMISE}"], True),
        ([f"  **{PROMISE}**\nThat is all."], True),
        ([f"I will NOT output {PROMISE} yet."], False),
        ([PROMISE, "No, wait: a test is red."], False),
    ],
)
def test_a_claim_is_the_promise_on_its_own_line_in_the_last_message(messages, claimed, tmp_path):
    events = [says(message, f"msg{n}") for n, message in enumerate(messages)]

    assert Lap(tmp_path, "claude").write(lines(*events, RESULT)).finish().claimed == claimed


def test_a_subagent_a_tool_or_an_echo_of_the_prompt_cannot_claim(tmp_path):
    tool = {"type": "user", "message": {"content": [{"type": "tool_result", "content": PROMISE}]}}
    claude = lines(says("Working."), says(PROMISE, "sub", parent_tool_use_id="1"), tool)
    gemini = lines({"type": "message", "role": "user", "content": PROMISE})

    assert not Lap(tmp_path / "a", "claude").write(claude).finish().claimed
    assert not Lap(tmp_path / "b", "gemini").write(gemini).finish().claimed


def test_claude_is_blocked_by_its_error_though_it_exits_0(tmp_path):
    result = RESULT | {"is_error": True, "result": "API Error: Rate limit reached"}
    account = Lap(tmp_path, "claude").write(lines(result)).finish(0)

    assert (account.block.cause, account.usage.tokens, account.usage.cost) == ("rate_limit", Tokens(), 0)


def test_a_limit_that_is_not_marked_as_an_error_counts_unless_the_model_said_it(tmp_path):
    message = "Claude AI usage limit reached|1798177200"
    result, models, own = RESULT | {"result": message}, says(message), says(message)
    own["message"]["model"] = "<synthetic>"

    def block(name, *events):
        return Lap(tmp_path / name, "claude").write(lines(*events, result)).finish(0).block

    assert block("alone").reset_at == block("own", says("Hm.", "first"), own).reset_at == 1798177200
    assert block("models", models) is None


def test_a_rejected_overage_or_a_limit_that_overage_covers_is_no_block(tmp_path):
    infos = (
        {"status": "allowed", "overageStatus": "rejected"},
        {"status": "rejected", "isUsingOverage": True},
    )
    events = [{"type": "rate_limit_event", "rate_limit_info": info} for info in infos]

    assert Lap(tmp_path, "claude").write(lines(*events, says("Fine."), RESULT)).finish().block is None


def test_an_announced_long_sleep_is_cut_at_once_with_its_end(tmp_path):
    notice = {"type": "system", "subtype": "api_retry", "error_status": 429, "retry_delay_ms": 900_000}
    lap = Lap(tmp_path, "claude").write(lines(notice))

    assert lap.follower.should_cut(NOW) == "blocked"
    assert lap.finish(143, cut=True).block.reset_at == NOW + 900


def test_silence_after_a_dropped_connection_is_taken_for_thought(tmp_path):
    notice = {"type": "error", "message": "Reconnecting... 1/5 (stream disconnected before completion)"}

    assert Lap(tmp_path, "codex").write(lines(notice)).follower.should_cut(NOW + 900) is None


def test_a_background_subagent_is_not_cut_after_the_first_result(tmp_path):
    task = {"type": "system", "task_id": "1", "task_type": "local_agent"}
    lap = Lap(tmp_path, "claude").write(lines(task | {"subtype": "task_started"}, says("Waiting."), RESULT))
    assert lap.follower.should_cut(NOW + 900) is None

    lap.write(lines(task | {"subtype": "task_notification"}, RESULT))
    assert lap.follower.should_cut(NOW + 900) == "finished"


def test_an_error_before_any_reply_is_a_crash_and_after_one_is_not(tmp_path):
    error = RESULT | {"is_error": True, "result": "There is no model named opsu."}

    assert "opsu" in Lap(tmp_path / "a", "claude").write(lines(error)).finish(1).crash
    assert Lap(tmp_path / "b", "claude").write(lines(says("Hm."), error)).finish(1).crash is None


def test_a_command_that_runs_its_agent_twice_is_charged_for_both(tmp_path):
    stream = recorded("claude", "success.jsonl") + recorded("claude", "false_claim.jsonl")
    usage = Lap(tmp_path, "claude").write(stream).finish().usage

    assert (usage.tokens.total, usage.cost) == (14540 + 5110, pytest.approx(0.04153 + 0.0262))


PLAIN_AGENTS = [COMMAND, Agent("claude", command="./agent.sh"), Agent("aider")]


@pytest.mark.parametrize("agent", PLAIN_AGENTS, ids=lambda agent: agent.label)
@pytest.mark.parametrize(
    ("output", "code", "claimed", "cause", "crash"),
    [
        (f"Done.\r\n\x1b[32m{PROMISE}\x1b[0m\r\nTokens: 2k\n", 0, True, None, None),
        (PROMISE, 1, True, None, None),
        (f"When it is done, print {PROMISE} on a line of its own.\n", 0, False, None, None),
        (f"{PROMISE}\n" + "more work\n" * 50, 0, False, None, None),
        ("x" * 50_000 + PROMISE, 0, False, None, None),
        ("Working.\nYou've hit your limit · resets 1pm\n", 0, False, "quota", None),
        ("Invalid API key\n", 1, False, "auth", None),
        ("sh: 1: agnet: not found\n", 127, False, None, "sh: 1: agnet: not found"),
        ("Traceback:\n  File x\nKeyError: 'KEY'\n", 1, False, None, "Traceback:\n  File x\nKeyError: 'KEY'"),
        ("", 3, False, None, "It exited with code 3 and printed nothing."),
        ("much work\n" * 5000, 1, False, None, None),
        ("", 0, False, None, None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_plain_text_gives_its_claim_block_or_crash(agent, output, code, claimed, cause, crash, tmp_path):
    account = Lap(tmp_path, agent).write(output).finish(code)

    assert (account.claimed, account.block and account.block.cause, account.crash) == (claimed, cause, crash)
    if agent.command:
        assert account.usage == Usage()


def test_a_plain_command_that_we_cut_did_not_crash_and_has_no_readable_log(tmp_path):
    lap = Lap(tmp_path, COMMAND).write("Working.\n", NOW)

    assert lap.finish(-15, NOW + 9, cut=True) == AgentResult(last_message="Working.")
    assert (lap.follower.output_at, lap.folder.output) == (NOW, lap.folder.raw)


def test_of_a_plain_flood_only_the_end_is_read(tmp_path):
    lap = Lap(tmp_path, COMMAND)
    with lap.folder.raw.open("wb") as log:
        log.seek(1 << 38)  # A hole of 256 GB, which no test could wait for.
        log.write(f"\n{PROMISE}\n".encode())

    assert lap.finish().claimed
    lap.folder.raw.unlink()


def test_patterns_from_the_settings_reach_plain_output(tmp_path):
    agent = Agent(command="x", blocked_patterns={"overloaded": ("^busy$",)})

    assert Lap(tmp_path, agent).write("busy\n").finish(1).block.cause == "overloaded"


def peak_bytes(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_line_of_50_mb_is_passed_over_in_bounded_memory(tmp_path):
    lap = Lap(tmp_path, "claude")
    lap.folder.raw.write_text(lines(says("x" * 50_000_000, "big"), says(PROMISE), RESULT))
    account, peak = peak_bytes(lap.finish)

    assert account.claimed
    assert peak < 5_000_000
    assert len(lap.output) < 1000


def test_a_flood_of_events_is_read_in_steps_and_counted_exactly_in_bounded_memory(tmp_path):
    lap = Lap(tmp_path, "claude")
    lap.folder.raw.write_text(lines(*(says(f"step {n}", f"msg{n // 2}") for n in range(24_000))))

    def follow():
        lap.follower.poll(NOW)
        assert lap.follower.behind
        return lap.finish()

    account, peak = peak_bytes(follow)
    assert account.usage.tokens == Tokens(120_000, 0, 0, 60_000)
    assert (lap.output.count("\n"), lap.follower.behind) == (24_000, False)
    assert peak < 3_000_000


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just(10**400),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "text"]), inner),
    max_leaves=3,
)


def slots(node):
    for key in range(len(node)) if isinstance(node, list) else node:
        yield node, key
        if isinstance(node[key], list | dict):
            yield from slots(node[key])


def damaged(content, data):
    events = [json.loads(line) for line in content.splitlines()]
    places = list(slots(events))
    # Every field of one name at once, so that few examples reach every field that is read.
    names = sorted({key for _, key in places if isinstance(key, str)})
    for name in data.draw(st.lists(st.sampled_from(names), min_size=1, max_size=8)):
        value = data.draw(JSON)
        for node, key in places:
            if key == name:
                node[key] = copy.deepcopy(value)
    return lines(*events)


@pytest.mark.slow
@pytest.mark.parametrize("cli", STREAMS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_no_wrongly_typed_field_breaks_a_reader(cli, data):
    name = data.draw(st.sampled_from(["usage_limit_mid", "success", "edit_tool", "rate_limit_mid"]))
    with tempfile.TemporaryDirectory() as scratch:
        # Any model has a price, so that a damaged name starts no look-up.
        prices = type("Flat", (dict,), {"get": lambda self, model: FLAT[""]})()
        lap = Lap(Path(scratch), Agent(cli, prices=prices), started_at=CASES[cli, name]["started_at"])
        place_transcripts(lap.home, cli, name)
        for transcript in lap.home.rglob("*.jsonl"):
            transcript.write_text(damaged(transcript.read_bytes(), data))
        lap.write(damaged(recorded(cli, f"{name}.jsonl"), data), NOW + 9000)
        lap.write(data.draw(st.binary(max_size=40)), NOW + 9000, stderr=True)
        lap.follower.should_cut(NOW + 9999)
        account = lap.finish(1, NOW + 9999)

        assert msgspec.json.decode(msgspec.json.encode(account), type=AgentResult) == account
        assert account.usage.cost is None or account.usage.cost >= 0
        assert account.usage.tokens is None or min(msgspec.structs.astuple(account.usage.tokens)) >= 0


@pytest.mark.parametrize("has_totals", [True, False])
def test_a_flood_is_not_read_to_its_end_and_its_spend_is_never_passed_off_as_whole(
    tmp_path, monkeypatch, has_totals
):
    monkeypatch.setattr("loopwatch.agents.follower._CATCH_UP_SECONDS", 0)
    monkeypatch.setattr("loopwatch.agents.follower.POLL_SECONDS", 0)
    totals = [RESULT | {"total_cost_usd": 2}] if has_totals else []
    lap = Lap(tmp_path, "claude").write(lines(says("x" * 2000)) * 2000 + lines(says("The end."), *totals))
    result = lap.finish()

    assert "came too fast to be read" in lap.output and lap.output.count("\n") < 1000
    assert (result.last_message[-8:], result.usage.partial) == ("The end.", not has_totals)
    assert (result.usage.cost == 2) == has_totals
