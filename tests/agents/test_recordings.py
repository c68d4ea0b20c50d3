"""Every recording of a real CLI, against what the mock server really did."""

import pytest

from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens, Usage
from tests.agents.replay import (
    CASES,
    FLAT,
    NOW,
    Lap,
    account_of,
    place_transcripts,
    recorded,
    replay,
    set_zone,
)

# The CLI leaves no trace of the error. OpenCode does when it is given our flags: see `usage_limit_logs`.
NO_TRACE = {
    "gemini": {"rate_limit_in_stream"},
    "opencode": {"rate_limit_long", "usage_limit", "usage_limit_mid", "usage_limit_weekly"},
}
NO_RESET = {("opencode", "usage_limit_logs")} | {
    (cli, "usage_limit_mid") for cli in ("copilot", "pi", "qwen")
}
SIGNALS = {"sigint_group", "sigkill_group", "sigterm", "sigterm_group"}
# The stream holds no usage, and the transcript was not recorded.
NO_TOKENS = {
    "codex": SIGNALS
    | {"open_stdin", "rate_limit_in_stream", "rate_limit_long", "rate_limit_mid"}
    | {"sigkill_no_sandbox", "sigterm_mid_reply", "sigterm_no_sandbox"},
    "gemini": SIGNALS,
    "opencode": {"open_stdin", "usage_limit", "usage_limit_weekly"},
}
FIRST_REQUEST = Tokens(1000, 0, 4000, 110)
# The stream holds other totals than the server's completed replies, and the transcript was not recorded.
OTHER_TOKENS = {
    # Without --include-partial-messages, each output count is a placeholder of 1.
    ("claude", "sigkill_group"): Tokens(1200, 4000, 4300, 2),
    ("claude", "sigterm_group"): Tokens(1200, 4000, 4300, 2),
    # The prompt of a reply that was cut off is billed, and is counted.
    ("claude", "sigterm_mid_reply"): Tokens(1200, 4000, 4300, 2),
    ("claude", "sigterm_mid_reply_partial"): Tokens(1200, 4000, 4300, 111),
    ("pi", "rate_limit_in_stream"): Tokens(
        1000, 0, 4000, 114
    ),  # And the placeholders of four failed replies.
    # The totals include the earlier lap.
    ("codex", "resumed"): FIRST_REQUEST + FIRST_REQUEST,
    # A request is reported only once its tool has ended.
    **{("opencode", name): FIRST_REQUEST for name in SIGNALS},
}
CRASHES = {
    ("claude", "as_root"): "cannot be used with root",
    ("codex", "full_auto"): "unexpected argument",
    ("codex", "no_git"): "Not inside a trusted directory",
    ("gemini", "untrusted"): "not running in a trusted directory",
}
DENIALS = {
    ("claude", "manual_mode"): ("Bash",),
    ("claude", "no_permission_flag"): ("Bash",),
    ("copilot", "no_permission_flag"): ("Bash",),
    ("gemini", "no_permission_flag"): ("replace",),
    ("opencode", "permission_ask"): ("bash",),
}


def true_cause(cli, name):
    if name in ("out_of_credit", "payment_required"):
        return "credit"
    cause = "offline" if name == "offline" else CASES[cli, name]["class"]
    return None if cause in ("ok", "error") or name in NO_TRACE.get(cli, ()) else cause


def true_tokens(cli, name):
    if cli == "aider" or name in NO_TOKENS.get(cli, ()):
        return None
    case = CASES[cli, name]
    # OpenCode tells nobody of its request for a title, which our --title saves.
    side = case["side_tokens"] if cli != "opencode" else None
    parts = [counts for counts in (case["true_tokens"], side) if counts]
    fresh, read, written, output = (sum(part[key] for part in parts) for key in Tokens.__struct_fields__)
    true = Tokens(fresh, read, written, output)
    if cli in ("gemini", "qwen"):  # They count cache writes as input.
        true = Tokens(fresh + written, read, 0, output)
    return OTHER_TOKENS.get((cli, name), true)


def test_no_recording_is_left_out():
    assert len(CASES) == 221


@pytest.mark.parametrize(("cli", "name"), CASES)
def test_a_recording_gives_the_true_cause_reset_and_tokens(cli, name, tmp_path, monkeypatch):
    if name == "usage_limit_tokyo":
        set_zone(monkeypatch, "Asia/Tokyo")
    case, account = CASES[cli, name], account_of(tmp_path, cli, name)

    assert (account.block and account.block.cause) == true_cause(cli, name)
    if account.block and case["reset_at"] and (cli, name) not in NO_RESET:
        assert 0 <= account.block.reset_at - case["reset_at"] <= (60 if cli == "codex" else 3)
    assert account.usage.tokens == true_tokens(cli, name)
    assert account.denied_tools == DENIALS.get((cli, name), ())
    assert CRASHES[cli, name] in account.crash if (cli, name) in CRASHES else account.crash is None
    assert not account.claimed
    if (
        case["reported_cost_usd"] is not None
        and name != "resumed"
        and (cli, name) != ("opencode", "subagent")
    ):
        assert account.usage.cost == pytest.approx(case["reported_cost_usd"])
        assert not account.usage.estimated


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode", "aider", "copilot", "pi", "qwen"])
def test_a_lap_that_ends_well_is_never_cut_as_blocked_on_the_way(cli, tmp_path):

    healthy = [name for (owner, name), case in CASES.items() if owner == cli and case["class"] == "ok"]
    for name in healthy:
        case = CASES[cli, name]
        lap = Lap(tmp_path / name, cli, started_at=case["started_at"])
        stream = recorded(cli, f"{name}.{'txt' if cli == 'aider' else 'jsonl'}").splitlines(keepends=True)
        for line, seconds in zip(stream, case["line_at_s"], strict=True):
            at = case["started_at"] + seconds
            assert lap.follower.should_cut(at) is None, name
            lap.write(line, at)


@pytest.mark.parametrize(
    ("cli", "name", "cause", "within_seconds"),
    [
        ("codex", "rate_limit_long", "rate_limit", 60),
        ("opencode", "usage_limit_logs", "quota", 5),
        ("qwen", "usage_limit_mid", "quota", 5),
    ],
)
def test_a_cli_that_sleeps_on_a_limit_is_cut(cli, name, cause, within_seconds, tmp_path):
    lap, at = replay(tmp_path, cli, name)

    assert lap.follower.should_cut(at - 1) is None
    assert lap.follower.should_cut(at + within_seconds) == "blocked"
    assert lap.finish(-15, at + within_seconds, cut=True).block.cause == cause


@pytest.mark.parametrize(
    ("cli", "name", "cause", "earliest", "latest"),
    [
        ("claude", "bad_key_default_retries", "auth", 3, 15),
        ("codex", "offline", "offline", 60, 100),
    ],
)
def test_retries_that_cannot_help_are_cut(cli, name, cause, earliest, latest, tmp_path):

    case = CASES[cli, name]
    lap = Lap(tmp_path, cli, started_at=case["started_at"])
    for line, seconds in zip(recorded(cli, f"{name}.jsonl").splitlines(True), case["line_at_s"], strict=True):
        at = case["started_at"] + seconds
        if lap.write(line, at).follower.should_cut(at):
            break

    assert earliest <= seconds <= latest
    assert lap.follower.should_cut(at) == "blocked"
    assert lap.finish(143, at, cut=True).block.cause == cause


def test_a_clis_own_next_try_is_not_the_limits_reset(tmp_path):
    stream = recorded("pi", "usage_limit_mid.jsonl")
    up_to_the_first_retry = stream[: stream.index(b"\n", stream.index(b"auto_retry_start")) + 1]
    lap = Lap(tmp_path, "pi").write(up_to_the_first_retry)

    assert lap.follower.should_cut(NOW + 5) == "blocked"
    block = lap.finish(143, NOW + 5, cut=True).block
    assert (block.cause, block.reset_at) == ("quota", None)


@pytest.mark.parametrize(("cli", "grace"), [("claude", 10), ("codex", 10), ("gemini", 10), ("opencode", 60)])
def test_a_cli_that_hangs_after_its_result_is_cut_and_keeps_its_account(cli, grace, tmp_path):
    lap, at = replay(tmp_path, cli, "success")

    assert [lap.follower.should_cut(at + wait) for wait in (grace - 1, grace)] == [None, "finished"]
    account = lap.finish(-15, at + grace, cut=True)
    assert (account.block, account.crash, account.last_message) == (None, None, "Fixed the total in cart.py.")


def test_a_notice_that_a_reply_overtook_is_no_block_when_the_lap_is_recovered(tmp_path):
    lap, at = replay(tmp_path, "opencode", "rate_limit_logs")
    whole = lap.folder.raw.read_bytes().splitlines(keepends=True)
    lap.folder.raw.write_bytes(b"".join(whole[:-2]))

    assert Lap(tmp_path, "opencode", started_at=at - 60).finish(None, at + 600, cut=True).block is None


def test_a_relative_reset_counts_from_when_it_was_printed_not_from_when_it_is_read(tmp_path):

    _, at = replay(tmp_path, "gemini", "rate_limit_long")

    assert Lap(tmp_path, "gemini").finish(None, at + 9000).block.reset_at == pytest.approx(at + 600)


@pytest.mark.parametrize(("cli", "allowance"), [("claude", 0.92), ("codex", 0.92)])
def test_a_subscription_is_notional_and_shows_its_allowance(cli, allowance, tmp_path):
    usage = account_of(tmp_path / "warned", cli, "usage_warning").usage

    assert (usage.notional, usage.allowance) == (True, allowance)
    assert not account_of(tmp_path / "key", cli, "success").usage.notional


def test_opencode_subagents_are_counted_from_its_database(tmp_path):
    assert account_of(tmp_path, "opencode", "subagent").usage.cost == pytest.approx(0.0261675 + 0.231225)


def test_a_resumed_claude_session_is_charged_for_this_lap_alone(tmp_path):
    assert account_of(tmp_path, "claude", "resumed").usage.cost == pytest.approx(0.0262)


def test_a_resumed_codex_session_is_charged_for_this_lap_alone(tmp_path):

    # As if the lap began between the session's second request and its third.
    lap = Lap(tmp_path, "codex", started_at=1798170360.95)
    place_transcripts(lap.home, "codex", "success")
    lap.write(recorded("codex", "success.jsonl"), 1798170362)

    assert lap.finish(0, 1798170362).usage.tokens == Tokens(30, 4300, 50, 330)


def test_claude_that_was_ended_has_its_own_cost_from_its_transcript(tmp_path):
    usage = account_of(tmp_path, "claude", "sigterm").usage

    assert (usage.cost, usage.estimated) == (pytest.approx(0.0337), False)


@pytest.mark.parametrize("cli", ["codex", "gemini"])
def test_the_transcript_of_another_session_is_not_counted(cli, tmp_path):

    lap = Lap(tmp_path, Agent(cli, prices=FLAT))
    place_transcripts(lap.home, cli, "success")
    lap.write(recorded(cli, "sigterm.jsonl"), 1798171000)

    assert lap.finish(143, 1798171000, cut=True).usage == Usage(models=lap.follower.usage.models)
