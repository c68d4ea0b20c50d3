"""Talks to an ntfy server. Every connection goes out from here, and no error names the topic or the token.

A button is an `http` action, which the phone's app carries out by posting the button's code to a topic that
the listener reads. A message that has a sequence id can later be replaced, cleared or, if delayed, cancelled.
"""

import contextlib
import http.client
import socket
import urllib.error
import urllib.request
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.secrets import mask
from loopwatch.base.size_limits import OverLimit, check_json
from loopwatch.base.text import one_line
from loopwatch.config.user_settings import PhoneSettings
from loopwatch.phone.alert import Loudness

OUR_TAG = "loopwatch"
_PRIORITIES = {"urgent": 4, "normal": 3, "silent": 2}
_LARGEST_MESSAGE_BYTES = 3800  # The server takes 4,096, and 8,192 for the JSON around it.
_LARGEST_JSON_BYTES = 8000
_LONGEST_LINE_BYTES = 64 * 1024
_MOST_VALUES = 1000
_DAILY_QUOTA = 42908  # The server says this only of a request that its access rules allow.
_ANSWER_SECONDS = 15
_QUIET_STREAM_SECONDS = 100  # The server sends a keepalive every 45.
_EXPLANATIONS = {
    401: "it does not know the token",
    403: "its access rules forbid it",
    429: "its limit on requests or messages is reached",
}


class NtfyFailed(LoopwatchError):
    def __init__(self, why: str, status: int | None = None, code: object = None) -> None:
        super().__init__(why)
        self.status = status  # None: the server gave no answer.
        self.code = code  # ntfy's own, which says more.

    @property
    def is_denial(self) -> bool:
        return self.status in (401, 403)


class NtfyEvent(msgspec.Struct, frozen=True):
    """One line of a topic's stream. Anyone who knows the topic may have written it."""

    id: str
    time: int  # By the server's clock.
    event: str
    topic: str = ""
    message: str = ""
    title: str = ""
    tags: tuple[str, ...] = ()
    attachment: dict[str, Any] | None = None
    encoding: str = ""


@dataclass(frozen=True)
class NtfyAccess:
    """What a server was found to allow."""

    tap_topic: str
    buttons_need_token: bool
    can_replace: bool  # Servers before 2.16 have no sequence ids.
    server_time: int


@dataclass(frozen=True)
class CodedButton:
    label: str
    code: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the token to a server that the person did not name."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


def machine_name() -> str:
    return one_line(socket.gethostname().partition(".")[0], 40) or "this machine"


class Ntfy:
    def __init__(self, phone: PhoneSettings, secrets: Callable[[], Collection[str]] = tuple) -> None:
        """`publish` is the one way to the phone. It masks `secrets`, as they are then, in all it sends."""
        self.phone = phone
        self._secrets = secrets
        self._opener = urllib.request.build_opener(_NoRedirects)

    def find_access(self) -> NtfyAccess:
        """Nothing that this does is shown on a phone."""
        phone = self.phone
        self._require_read(phone.topic)
        try:
            self._require_read(phone.tap_topic)
            return self._access_through(phone.tap_topic)
        except NtfyFailed as failure:
            if not failure.is_denial:
                raise
        # The rules grant just the one topic, so taps have to show up in it.
        return self._access_through(phone.topic)

    def is_open_to_all(self) -> bool:
        try:
            self._ask("GET", f"{self.phone.topic}/auth", anonymous=True)
        except NtfyFailed as failure:
            if failure.is_denial:
                return False
            if failure.status != 429:  # Then it is not known, and a warning is the safer guess.
                raise
        return True

    def publish(
        self,
        access: NtfyAccess,
        sequence: str,
        title: str,
        body: str,
        loudness: Loudness,
        buttons: Sequence[CodedButton] = (),
        delay_seconds: int | None = None,
    ) -> None:
        secrets = self._secrets()
        title = mask(title, secrets)
        body = mask(body, secrets)
        buttons = [CodedButton(mask(button.label, secrets), button.code) for button in buttons]
        fields: dict[str, Any] = {
            "topic": self.phone.topic,
            "sequence_id": sequence,
            "title": _fitted(title, 240),
            "priority": _PRIORITIES[loudness],
            "tags": [OUR_TAG],
            "actions": [self._action(access, button) for button in buttons],
        }
        if delay_seconds:
            fields["delay"] = f"{delay_seconds}s"  # Not a time of day, since the two clocks may differ.
        for room in range(_LARGEST_MESSAGE_BYTES, 0, -400):  # Quotes and backslashes double in JSON.
            content = msgspec.json.encode(fields | {"message": _fitted(body, room)})
            if len(content) <= _LARGEST_JSON_BYTES:
                break
        self._ask("POST", "", content)

    def withdraw(self, sequence: str) -> None:
        """Cancels a delayed message."""
        self._ask("DELETE", f"{self.phone.topic}/{sequence}")

    def clear(self, sequence: str) -> None:
        """Takes an alert off the phone's screen."""
        self._ask("PUT", f"{self.phone.topic}/{sequence}/clear")

    def stream(self, access: NtfyAccess, since: int) -> Iterator[NtfyEvent]:
        """It resumes by time, since an id that a restarted server has forgotten would replay everything."""
        topics = ",".join(dict.fromkeys((self.phone.topic, access.tap_topic)))
        with self._opened("GET", f"{topics}/json?since={since}", seconds=_QUIET_STREAM_SECONDS) as response:
            yield from read_events(response)

    def _require_read(self, topic: str) -> None:
        if self._ask("GET", f"{topic}/auth").get("success") is not True:
            raise NtfyFailed("what answers at that address is not an ntfy server", 200)

    def _access_through(self, topic: str) -> NtfyAccess:
        """Withdrawing a message that never was needs the right to write, and shows nothing."""
        path = f"{topic}/loopwatch-probe"
        has_token = self.phone.token is not None
        try:
            try:
                answer, needs_token = self._ask("DELETE", path, anonymous=True), False
            except NtfyFailed as failure:
                # This address may have spent its quota, and a user's token has one of its own.
                if not (has_token and (failure.is_denial or failure.status == 429)):
                    raise
                answer, needs_token = self._ask("DELETE", path), failure.code != _DAILY_QUOTA
        except NtfyFailed as failure:
            if failure.status not in (404, 405):
                raise
            return NtfyAccess(topic, has_token, False, self._server_time(topic))
        return NtfyAccess(topic, needs_token, True, _time_in(answer))

    def _server_time(self, topic: str) -> int:
        with self._opened("GET", f"{topic}/json") as response:
            return _time_in(_as_object(response.readline(_LONGEST_LINE_BYTES)))

    def _action(self, access: NtfyAccess, button: CodedButton) -> dict[str, Any]:
        headers = {}
        if access.buttons_need_token:
            headers["Authorization"] = f"Bearer {self.phone.token}"
        if access.tap_topic == self.phone.topic:
            headers["Priority"] = "min"
        return {
            "action": "http",
            "label": button.label,
            "url": f"{self.phone.server}/{access.tap_topic}",
            "method": "POST",
            "headers": headers,
            "body": button.code,
        }

    def _ask(
        self, method: str, path: str, body: bytes | None = None, *, anonymous: bool = False
    ) -> dict[str, Any]:
        with self._opened(method, path, body, anonymous=anonymous) as response:
            return _as_object(response.read(_LONGEST_LINE_BYTES))

    @contextlib.contextmanager
    def _opened(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        *,
        anonymous: bool = False,
        seconds: float = _ANSWER_SECONDS,
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"User-Agent": "loopwatch"}
        if self.phone.token and not anonymous:
            headers["Authorization"] = f"Bearer {self.phone.token}"
        request = urllib.request.Request(f"{self.phone.server}/{path}", body, headers, method=method)
        try:
            with self._opener.open(request, timeout=seconds) as response:
                yield response
        except urllib.error.HTTPError as error:
            code = _code_of(error)
            why = f"the server answered {error.code}"
            if error.code in _EXPLANATIONS:
                why += f": {_EXPLANATIONS[error.code]}"
            raise NtfyFailed(why, error.code, code) from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            detail = getattr(cause, "strerror", None) or type(cause).__name__
            raise NtfyFailed(f"the server cannot be reached ({detail})") from None


def read_events(stream: IO[bytes]) -> Iterator[NtfyEvent]:
    """Passes over a line that is no event, or is over a limit: anyone may have written it."""
    is_line_start = True
    while part := stream.readline(_LONGEST_LINE_BYTES):
        is_whole = is_line_start and part.endswith(b"\n")
        is_line_start = part.endswith(b"\n")
        if not is_whole:
            continue
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError, OverLimit):
            check_json(part, most_bytes=_LONGEST_LINE_BYTES, most_values=_MOST_VALUES)
            yield msgspec.json.decode(part, type=NtfyEvent)


def _code_of(error: urllib.error.HTTPError) -> object:
    with contextlib.suppress(NtfyFailed, OSError, http.client.HTTPException), error:
        return _as_object(error.read(_LONGEST_LINE_BYTES)).get("code")
    return None


def _time_in(answer: dict[str, Any]) -> int:
    time = answer.get("time")
    return time if isinstance(time, int) else 0


def _as_object(content: bytes) -> dict[str, Any]:
    try:
        check_json(content, most_bytes=_LONGEST_LINE_BYTES, most_values=_MOST_VALUES)
        return msgspec.json.decode(content, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, OverLimit):
        # A hotel's login page answers 200 to everything.
        raise NtfyFailed("what answers at that address is not an ntfy server", 200) from None


def _fitted(text: str, most_bytes: int) -> str:
    """Cuts from the middle, since an alert ends with where it comes from."""
    content = text.encode(errors="replace")
    if len(content) <= most_bytes:
        return content.decode()
    end = most_bytes // 3
    start = most_bytes - end - len("…".encode())
    return f"{content[:start].decode(errors='ignore')}…{content[-end:].decode(errors='ignore')}"
