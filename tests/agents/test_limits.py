"""Limit messages and reset times, as users have met them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.agents.limits import block_in_output, block_of_error, read_reset


def utc(stamp):
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()


NOW = utc("2026-01-10 09:30")
MESSAGES = {
    "quota": [
        "You've hit your limit · resets 1pm (Europe/Lisbon)",
        "You’ve hit your session limit ∙ resets 1pm",
        "You've hit your weekly limit · resets Jan 15, 8am (Europe/Berlin)",
        "You've hit your 5-hour limit · resets 5:41am (UTC)",
        "You've reached your Opus limit",
        "5-hour limit reached ∙ resets 3pm",
        "You're out of extra usage · resets 9pm",
        "Your org is out of usage · ask your admin",
        "Claude AI usage limit reached|1749924000",
        "Claude usage limit reached. Your limit will reset at 1pm (Etc/GMT+5)",
        "You've hit your usage limit. Upgrade to Pro or try again in 2 days 17 hours 14 minutes.",
        "ERROR: You’ve hit your usage limit. Purchase more credits or try again at 12:16 PM.",
        "You have exhausted your daily quota on this model.",
    ],
    "rate_limit": [
        "API Error: Rate limit reached",
        "Request rejected (429)",
        "API Error: Request rejected (429) · This request would exceed your rate limit.",
        "litellm.RateLimitError:",
        "[API Error: You exceeded your current quota, please check your plan and billing details.]",
        "ERROR: exceeded retry limit, last status: 429 Too Many Requests",
    ],
    "auth": [
        "Not logged in · Please run /login",
        "Invalid API key",
        "Invalid API key · Fix external API key",
        "OAuth token has expired",
        'API Error: 401 {"type":"error","error":{"type":"authentication_error"}} · Please run /login',
        "Your access token could not be refreshed because it has expired.",
    ],
    "credit": [
        "Credit balance is too low",
        "Quota exceeded. Check your plan and billing details.",
        "You're out of usage credits",
        "Your workspace is out of credits.",
        "You hit your spend cap for this month.",
        "litellm.RateLimitError: OpenAIException - You exceeded your current quota, please check your plan "
        "and billing details.",
    ],
    "overloaded": ["API Error: Repeated 529 Overloaded errors.", "API Error: 500 {}"],
    "offline": [
        "API Error: Connection refused",
        "API Error: Request timed out.",
        "API Error: Unable to connect to API (ENOTFOUND)",
    ],
}
NOT_LIMITS = [
    "added @upstash/ratelimit to package.json",
    "I reviewed the rate limiting, and it holds.",
    "Rate limit reached is now handled with a retry.",
    'tests/test_limits.py:3: assert "5-hour limit reached" in page',
    "The page now says: You've hit your limit · resets 1pm",
    "error on line 529",
    "Error: 429 tests passed",
    '{"type":"rate_limit_event","rate_limit_info":{"status":"allowed","overageStatus":"rejected"}}',
    "Invalid API key errors are now reported.",
    "Not logged in users are sent to the front page.",
    "Request timed out",
    "API Error: 400 prompt is too long",
    "",
]


@pytest.mark.parametrize(("cause", "message"), [(c, m) for c, all_ in MESSAGES.items() for m in all_])
def test_a_known_message_gives_its_cause_whatever_the_exit_code(cause, message):
    output = f"Working on it.\n\x1b[31m{message}\x1b[0m\r\n\n"
    blocks = [block_in_output(output, NOW, UTC, failed=failed) for failed in (False, True)]

    for block in (*blocks, block_of_error(message, NOW, UTC)):
        assert (block.cause, block.message) == (cause, message)


@pytest.mark.parametrize("line", NOT_LIMITS)
def test_prose_and_tool_output_raise_no_alarm(line):
    assert block_in_output(f"{line}\n", NOW, UTC, failed=True) is None


def test_a_message_counts_only_at_the_end_unless_the_command_failed():
    output = "5-hour limit reached ∙ resets 3pm\nThat is the text of the fixture.\n"

    assert block_in_output(output, NOW, UTC, failed=False) is None
    assert block_in_output(output, NOW, UTC, failed=True).cause == "quota"
    assert block_in_output(output + "more\n" * 8, NOW, UTC, failed=True) is None


def test_the_advice_after_a_message_does_not_hide_it():
    output = "You've hit your limit · resets 1pm\n/upgrade to increase your usage limit.\n"

    assert block_in_output(output, NOW, UTC, failed=False).reset_at == utc("2026-01-10 13:00")


def test_patterns_from_the_settings_add_messages_and_overrule_ours():
    patterns = {"credit": ["^wallet empty", "Invalid API"], "quota": ["slow down"]}
    block = block_in_output("slow down, retry in 90s\nbye\n", NOW, UTC, failed=False, patterns=patterns)

    assert (block.cause, block.reset_at) == ("quota", NOW + 90)
    assert block_of_error("Invalid API key", NOW, UTC, patterns=patterns).cause == "credit"


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("resets 7pm", "2026-01-10 19:00"),
        ("resets 1pm (Europe/Lisbon)", "2026-01-10 13:00"),
        ("resets 2:10pm (Europe/Moscow)", "2026-01-10 11:10"),
        ("resets Apr 23 at 4pm (America/Recife)", "2026-04-23 19:00"),
        ("resets Jan 15, 8am (Europe/Berlin)", "2026-01-15 07:00"),
        ("will reset at 1pm (Etc/GMT+5)", "2026-01-10 18:00"),
        ("resets 3pm (UTC+5:30)", "2026-01-10 09:30"),
        ("try again at 12:16 PM.", "2026-01-10 12:16"),
        ("try again at 12:16\u202fAM.", "2026-01-11 00:16"),
        ("try again at Feb 23rd, 2026 9:01 PM.", "2026-02-23 21:01"),
        ("reset after 2h0m0s.", "2026-01-10 11:30"),
        ("try again in 2 days 17 hours 14 minutes.", "2026-01-13 02:44"),
        ("Suggested retry after 600s", "2026-01-10 09:40"),
        ("Please try again in 500ms", "2026-01-10 09:30:00.5"),
        ("Claude AI usage limit reached|1749924000", "2025-06-14 18:00"),
        ("will reset at 2026-01-10 12:59:56", "2026-01-10 12:59:56"),
        ("resets at 2026-01-11T03:00:00.000Z", "2026-01-11 03:00"),
        ("try again at 2026-01-11 03:00 (UTC+8)", "2026-01-10 19:00"),
        ("reset on 2026-02-01 at 00:00 UTC", "2026-02-01 00:00"),
        ("Retry-After: 120", "2026-01-10 09:32"),
        ('{"retryDelay": "30s"}', "2026-01-10 09:30:30"),
        ("resets Mon 9am", "2026-01-12 09:00"),
        ("resets 17:45", "2026-01-10 17:45"),
        ("resets 2am", "2026-01-11 02:00"),
        ("resets 2pm (Asia/Shanghai)", "2026-01-11 06:00"),
        ("resets 9:25am", "2026-01-10 09:25"),  # Late by minutes, not a day away.
    ],
)
def test_every_spelling_of_a_reset_is_read(spelling, expected):
    assert read_reset(spelling, NOW, UTC) == utc(expected)


@pytest.mark.parametrize(
    ("now", "zone", "spelling", "expected"),
    [
        ("2026-12-31 23:50", "UTC", "resets 12am", "2027-01-01 00:00"),
        ("2026-12-31 23:50", "UTC", "resets Jan 2, 8am", "2027-01-02 08:00"),
        ("2027-01-01 00:02", "UTC", "resets 11:59pm", "2026-12-31 23:59"),
        ("2026-01-10 14:30", "Asia/Tokyo", "try again at 1:30 AM", "2026-01-10 16:30"),
        ("2026-03-28 22:00", "Europe/Berlin", "resets 8am", "2026-03-29 06:00"),  # The clocks go forward.
    ],
)
def test_a_reset_is_read_across_midnight_years_and_clock_changes(now, zone, spelling, expected):
    assert read_reset(spelling, utc(now), ZoneInfo(zone)) == utc(expected)


@pytest.mark.parametrize(
    "spelling",
    [
        *("try again later", "resets 13pm", "resets 25:00", "resets Feb 30, 8am", "retry 3 of 10"),
        *("resets 1pm (Mars/Olympus)", "resets 1pm (Europe)", "resets 1pm (/etc)", "retry in 999999999 days"),
    ],
)
def test_a_reset_that_cannot_be_read_is_unknown(spelling):
    assert read_reset(spelling, NOW, UTC) is None


PIECES = [
    *(
        "resets ",
        "try again at ",
        "retry after ",
        "limit reached|",
        "API Error: ",
        "litellm.RateLimitError: ",
    ),
    *("Feb ", "Mon ", "29", "0", "12", "99", "9999", "0000", "1749924000", "th", ", ", ":", "am", " PM", " "),
    *("h", "m", "s", " days", ".", " (UTC+19)", " (Europe/Berlin)", " (", ")", "\n", "İ", "ſ", "٣"),
]


@pytest.mark.slow
@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join), st.floats(1e9, 4e9))
def test_no_text_breaks_the_readers_or_gives_a_reset_over_a_year_off(message, now):
    for cue in ("", "resets ", "retry in "):
        reset_at = read_reset(cue + message, now, UTC)
        assert reset_at is None or reset_at - now <= 366 * 86400
    for block in (block_of_error(message, now, UTC), block_in_output(message, now, UTC, failed=True)):
        assert block is None or len(block.message) <= 300


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.integers(1_700_000_000 // 60, 2_000_000_000 // 60),
    st.integers(1, 22 * 60),
    st.sampled_from(["UTC", "Asia/Kolkata", "America/Recife", "Pacific/Kiritimati", "Etc/GMT+5"]),
)
def test_a_time_of_day_in_any_zone_reads_back_as_it_was_printed(minute, ahead, zone):
    reset_at = (minute + ahead) * 60
    printed = datetime.fromtimestamp(reset_at, ZoneInfo(zone)).strftime("%I:%M%p").lstrip("0").lower()

    assert read_reset(f"resets {printed} ({zone})", minute * 60, UTC) == reset_at
