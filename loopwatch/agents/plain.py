"""What can be read from plain text: the last message, the claim, a limit, and a failure.

How far the text is believed depends on how the lap ended. After a failure with no work, the end of the
output is an error, and any telling phrase names its cause. So are a line or two with no work, since some
CLIs exit 0 on any error. Otherwise it is mostly the agent's own prose, so only a whole known message counts.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from loopwatch.agents.limits import block_in_failure, block_in_output, ends_with_full_context
from loopwatch.base.size_limits import LAST_MESSAGE_CHARACTERS
from loopwatch.base.text import one_line, safe
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Block
from loopwatch.core.rules.blocks import NEEDS_A_PERSON

_GAP = "\n[…]\n"
_CLAIM_LINES = 20
_ERROR_LINES = 10
_KEPT_OF_AN_ERROR = 2000
# More output than this is a log of the work, and no longer one message or one stack trace.
_SHORT_OUTPUT = 8000
_LOG_MESSAGE_LINES = 40
_KEPT_OF_A_LOG = 4000
_ECHO_LINES = 4
_CANNOT_START = (126, 127)
_FEW_LINES = 2
# No CLI's error speaks like this, but a model that found nothing to do does.
_MODELS_WORDS = re.compile(r"\bI\b|<question>|\b(?i:already|nothing (?:left )?to|no changes?)\b")
# With the advice that is listed or indented below it.
_WARNING = re.compile(
    r"^(?:\S+ ){0,2}?[^\w\n]{0,4}(?:[a-z]{0,20}warning|warn)\b.*\n(?:[-*•( \t].*\n)*", re.I | re.M
)


@dataclass(frozen=True)
class LapEnding:
    exit_code: int | None  # None where nobody saw the lap end.
    cut: bool  # We ended it.
    # Finding out takes a snapshot, so it is asked only where the answer matters. None: not known.
    changed_files: Callable[[], bool | None]

    @property
    def failed(self) -> bool:
        return bool(self.exit_code) and not self.cut

    def went_well(self) -> bool:
        return self.exit_code == 0 and self.changed_files() is True

    def is_an_error(self, output: str) -> bool:
        """Tells whether all that the lap printed is likely to be an error, and none of it the model's."""
        if self.cut or self.exit_code is None or self.exit_code in _CANNOT_START:
            return False
        lines = [line for line in output.split("\n") if line.strip()]
        said_little = len(lines) <= _FEW_LINES and not _MODELS_WORDS.search(output)
        return bool(lines) and (self.failed or said_little)


def claims(message: str, promise: str) -> bool:
    """Tells whether the promise is on a line of its own, be it in bold or as code."""
    lines = [line.strip() for line in safe(message).split("\n")]
    return any(line and promise.strip() in (line, line.strip("*`")) for line in lines)


def both_ends(message: str, most: int = LAST_MESSAGE_CHARACTERS) -> str:
    if len(message) <= most:
        return message
    half = (most - len(_GAP)) // 2
    return message[:half] + _GAP + message[-half:]


def last_lines(output: str, most: int) -> str:
    return "\n".join([line.rstrip() for line in safe(output).split("\n") if line.strip()][-most:])


def crash_report(output: str, exit_code: int | None) -> str:
    """Returns the end of a failed command's output, with warnings only if it has nothing else."""
    errors = _WARNING.sub("", f"{safe(output)}\n").strip() or output
    report = _end_of(last_lines(errors, _ERROR_LINES).strip(), _KEPT_OF_AN_ERROR)
    return report or f"It exited with code {exit_code} and printed nothing."


def without_echo(output: str, prompt: str) -> str:
    """Drops the passages of the prompt that a CLI printed back. They may hold the promise, or name a limit.

    One or two lines in common prove nothing: an agent that is done repeats what it was told to say.
    """
    asked = [line.strip() for line in safe(prompt).split("\n") if line.strip()]
    lines = safe(output).split("\n")
    places = [place for place, line in enumerate(lines) if line.strip()]
    printed = [lines[place].strip() for place in places]
    passages = {tuple(asked[start : start + _ECHO_LINES]) for start in range(len(asked) - _ECHO_LINES + 1)}
    echoed: set[int] = set()
    for start in range(len(printed)):
        passage = printed[start : start + _ECHO_LINES]
        if tuple(passage) in passages:
            echoed.update(places[start : start + _ECHO_LINES])
        elif (length := _common_start(passage, asked)) > 1:  # A short goal, printed by itself.
            echoed.update(places[start : start + length])
    return "\n".join(line for place, line in enumerate(lines) if place not in echoed)


def read_plain(agent: Agent, output: str, errors: str, at: float, ending: LapEnding) -> AgentResult:
    """`output` and `errors` are the ends of the two logs. `errors` is empty where they are merged."""
    message = _last_message(output)
    if claims(last_lines(output, _CLAIM_LINES), agent.promise):
        return AgentResult(last_message=message, claimed=True)
    is_an_error = ending.is_an_error(f"{output}\n{errors}")
    overflowed = is_an_error and (ends_with_full_context(output) or ends_with_full_context(errors))
    if overflowed and (ending.failed or not ending.went_well()):
        return AgentResult(last_message=message, context_full=True)
    block = _block(agent, output, at, ending, is_an_error) or _block(agent, errors, at, ending, is_an_error)
    if block or not ending.failed:
        return AgentResult(last_message=message, block=block)
    report = crash_report(f"{output}\n{errors}", ending.exit_code)
    only_an_error = ending.exit_code in _CANNOT_START or len(output) <= _SHORT_OUTPUT
    return AgentResult(last_message=message, crash=report if only_an_error else None, error=gist(report))


def gist(report: str) -> str:
    """Returns an error's last lines, as the one line that a person is shown."""
    return _end_of(one_line(last_lines(report, 3), _KEPT_OF_AN_ERROR), 300)


def _block(agent: Agent, output: str, at: float, ending: LapEnding, is_an_error: bool) -> Block | None:
    patterns = agent.blocked_patterns
    block = block_in_output(output, at, None, failed=ending.failed, patterns=patterns)
    if block:
        may_be_prose = block.cause in NEEDS_A_PERSON or _ends_with_a_quotation(output)
        return None if may_be_prose and ending.went_well() else block
    block = block_in_failure(output, at, None) if is_an_error else None
    return block if block and ending.changed_files() is False else None


def _ends_with_a_quotation(output: str) -> bool:
    lines = last_lines(output, 2).split("\n")
    return len(lines) == 2 and (lines[0].endswith(":") or lines[0].lstrip().startswith("```"))


def _last_message(output: str) -> str:
    output = safe(output).strip()
    if len(output) <= _SHORT_OUTPUT:
        return output
    return _end_of("\n".join(output.split("\n")[-_LOG_MESSAGE_LINES:]), _KEPT_OF_A_LOG)


def _end_of(text: str, most: int) -> str:
    return text if len(text) <= most else "…" + text[1 - most :]


def _common_start(one: list[str], other: list[str]) -> int:
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return length
