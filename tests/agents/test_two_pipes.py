"""A notice of a limit comes on stderr and replies on stdout, and nothing keeps the two in order."""

from datetime import UTC, datetime

import pytest

from loopwatch.core.model.settings import Agent
from tests.agents.replay import FLAT, NOW, Lap, lines
from tests.agents.test_acp import updated

LIMIT = "This request would exceed your rate limit."
STAMP = datetime.fromtimestamp(NOW, UTC).isoformat()
LONG_AFTER = 130  # Seconds. Every agent is taken to sleep after this much silence.


def qwen(role, **block):
    return {"type": role, "message": {"content": [block], "usage": {"input_tokens": 5, "total_tokens": 5}}}


AGENTS = {
    "acp": {
        "agent": Agent(acp="opencode acp", prices=FLAT),
        "notice": f'timestamp={STAMP} level=ERROR message="stream error" error.error="{LIMIT}"\n',
        "says": [
            updated("agent_thought_chunk", content={"text": "Hm."}),
            updated("agent_message_chunk", content={"text": "I'll look."}),
        ],
        "calls": updated("tool_call", toolCallId="1", kind="execute", status="in_progress"),
        "returns": updated("tool_call_update", toolCallId="1", status="completed"),
    },
    "gemini": {
        "agent": "gemini",
        "notice": f"Attempt 1 failed with status 429. {LIMIT}\n",
        "says": [{"type": "message", "role": "assistant", "content": "I'll look."}],
        "calls": {"type": "tool_use", "tool_id": "1", "tool_name": "run_shell_command"},
        "returns": {"type": "tool_result", "tool_id": "1"},
    },
    "qwen": {
        "agent": "qwen",
        "notice": f"Retrying in 1s (attempt 1/10): [API Error: {LIMIT}]\n",
        "says": [qwen("assistant", type="text", text="I'll look.")],
        "calls": qwen("assistant", type="tool_use", id="1", name="run_shell_command"),
        "returns": qwen("user", type="tool_result", tool_use_id="1"),
    },
}


@pytest.fixture(params=AGENTS)
def cli(request):
    return AGENTS[request.param]


@pytest.fixture
def lap(cli, tmp_path):
    return Lap(tmp_path, cli["agent"])


@pytest.mark.parametrize("notice_is_read_first", [True, False])
@pytest.mark.parametrize("lag", [-0.1, 0, 0.1, 0.4])
def test_the_step_before_a_limit_does_not_hide_it(cli, lap, lag, notice_is_read_first):
    step = lines(*cli["says"], cli["calls"], cli["returns"])
    if notice_is_read_first:
        lap.write(cli["notice"], stderr=True).write(step, NOW + lag)
    else:
        lap.write(step, NOW + lag).write(cli["notice"], stderr=True)

    assert lap.follower.should_cut(NOW + LONG_AFTER) == "blocked"
    assert lap.finish(143, NOW + LONG_AFTER, cut=True).block.cause == "rate_limit"


def test_a_later_reply_ends_the_wait(cli, lap):
    lap.write(cli["notice"], stderr=True).write(lines(*cli["says"]), NOW + 1)

    assert lap.follower.should_cut(NOW + LONG_AFTER) is None


def test_a_long_tool_after_a_quick_retry_is_not_cut(cli, lap):
    lap.write(cli["notice"], stderr=True).write(lines(cli["calls"]), NOW + 1)
    assert lap.follower.should_cut(NOW + LONG_AFTER) is None

    lap.write(lines(cli["returns"]), NOW + LONG_AFTER)
    assert lap.follower.should_cut(NOW + 2 * LONG_AFTER) is None


def test_a_cut_after_a_quick_retry_is_not_put_down_to_the_limit(cli, lap):
    lap.write(cli["notice"], stderr=True).write(lines(cli["calls"]), NOW + 1)

    assert lap.finish(143, NOW + LONG_AFTER, cut=True).block is None


@pytest.mark.parametrize("lag", [-30, -0.1, 0.1])
def test_a_limit_that_a_subagent_meets_inside_its_tool_is_cut(cli, lap, lag):
    lap.write(cli["notice"], stderr=True).write(lines(cli["calls"]), NOW + lag)

    assert lap.follower.should_cut(NOW + LONG_AFTER) == "blocked"


def test_long_silence_over_acp_after_an_overload_is_cut_for_that_cause(tmp_path):
    cli = AGENTS["acp"]
    lap = Lap(tmp_path, cli["agent"]).write(lines(*cli["says"]), NOW - 5)
    lap.write(cli["notice"].replace(LIMIT, "AI_APICallError: Overloaded"), stderr=True)

    assert [lap.follower.should_cut(NOW + wait) for wait in (599, 600)] == [None, "blocked"]
    assert lap.finish(143, NOW + 600, cut=True).block.cause == "overloaded"


def test_many_retries_that_each_get_through_at_once_are_not_futile(tmp_path):
    cli = AGENTS["qwen"]
    lap = Lap(tmp_path, cli["agent"])
    for at in range(0, 400, 20):
        lap.write(cli["notice"], NOW + at, stderr=True).write(lines(*cli["says"]), NOW + at + 1)

        assert lap.follower.should_cut(NOW + at + 2) is None
