"""What can be read from plain text: the claim, a known limit message, and a failure to start."""

from loopwatch.agents.limits import block_in_output
from loopwatch.base.text import safe
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult

_CLAIM_LINES = 20
_LAST_LINES = 10
_KEPT_CHARACTERS = 2000
# More output than this is more than an error message or a stack trace.
_ERROR_CHARACTERS = 8000


def claims(message: str, promise: str) -> bool:
    """Whether the promise is on a line of its own, be it in bold or as code."""
    lines = [line.strip() for line in safe(message).split("\n")]
    return any(line and promise.strip() in (line, line.strip("*`")) for line in lines)


def ending(message: str) -> str:
    message = safe(message).strip()
    return message if len(message) <= _KEPT_CHARACTERS else "…" + message[-_KEPT_CHARACTERS:]


def last_lines(output: str, most: int = _LAST_LINES) -> str:
    return "\n".join([line.rstrip() for line in safe(output).split("\n") if line.strip()][-most:])


def crash_report(output: str, exit_code: int | None) -> str:
    return ending(last_lines(output)) or f"It exited with code {exit_code} and printed nothing."


def read_plain(
    agent: Agent, output: str, errors: str, exit_code: int | None, at: float, cut: bool
) -> AgentResult:
    """`output` and `errors` are the ends of the two logs. `errors` is empty where they are merged."""
    claimed = claims(last_lines(output, _CLAIM_LINES), agent.promise)
    failed = bool(exit_code) and not cut
    block = crash = None
    if not claimed:
        for text in (output, errors):
            block = block or block_in_output(text, at, None, failed=failed, patterns=agent.blocked_patterns)
        only_an_error = exit_code in (126, 127) or len(output) <= _ERROR_CHARACTERS
        if failed and only_an_error and block is None:
            crash = crash_report(f"{output}\n{errors}", exit_code)
    return AgentResult(last_message=ending(last_lines(output)), claimed=claimed, block=block, crash=crash)
