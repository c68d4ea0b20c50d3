"""Drives one turn of an agent over the Agent Client Protocol: JSON-RPC, a message a line, on its stdio.

    python -I -S acp_client.py CANCEL_FILE VERSION MODEL COMMAND...  < prompt

This runs under the lap's keeper in the agent's place, and starts the agent. All that the agent sends is
copied to stdout, where `acp.py` reads it like any other stream, so a lap can be read again after a crash.
When CANCEL_FILE appears, the agent is asked to cancel. The exit code is 0 if the turn came to an end.

The protocol's own SDK is not used. Importing it took 1.1 s of CPU and 42 MB (agent-client-protocol 1.1.0),
which every lap would pay, for the few calls below. So this file needs only the standard library.
"""

import contextlib
import json
import os
import queue
import re
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Any

RpcMessage = dict[str, Any]

PROTOCOL_VERSION = 1
_METHOD_NOT_FOUND = -32601
_AUTH_REQUIRED = -32000
_CANNOT_START = 127
_LOOK_SECONDS = 0.1
_EXIT_SECONDS = 3  # For the agent to save its session. The keeper ends whatever is left.
_LONGEST_MESSAGE = 64 << 20


class TurnFailed(Exception):
    """Its text is for the log. It has none where the agent's own error is there already."""


class CallRefused(TurnFailed):
    code: object = None


class AcpConnection:
    def __init__(self, argv: list[str], cancel_file: str) -> None:
        self.agent = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.session: object = None
        self.told_to_end = False
        self._cancel_file = cancel_file
        self._cancelled = False
        self._calls = 0
        self._incoming = self._messages()
        # A long prompt fills the pipe, and must not keep us from reading what the agent sends meanwhile.
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._write, daemon=True).start()

    def call(self, method: str, **params: object) -> RpcMessage:
        self._calls += 1
        self._send(id=self._calls, method=method, params=params)
        for message in self._incoming:
            if "method" in message:
                self._serve(message)
            elif message.get("id") == self._calls:
                if message.get("error") is not None:
                    refusal = CallRefused()
                    refusal.code = _fields(message["error"]).get("code")
                    raise refusal
                return _fields(message.get("result"))
        if self._calls == 1:
            raise TurnFailed(
                "The agent ended before it had answered. Does this command start it in ACP mode?"
            )
        raise TurnFailed("The agent ended in the middle of its turn.")

    def close(self) -> int | None:
        self._outgoing.put(b"")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.agent.wait(_EXIT_SECONDS)
        return self.agent.returncode

    def _serve(self, request: RpcMessage) -> None:
        if "id" not in request:
            return
        if request["method"] == "session/request_permission":
            outcome = self._decide(_fields(request.get("params")))
            self._send(id=request["id"], result={"outcome": outcome})
        else:
            # We offer no files and no terminal, so the agent uses its own, inside the run's sandbox.
            self._send(id=request["id"], error={"code": _METHOD_NOT_FOUND, "message": "Method not found"})

    def _decide(self, params: RpcMessage) -> RpcMessage:
        if self._cancelled:
            return {"outcome": "cancelled"}
        # "Always" comes last, since an agent may write it into the person's own settings.
        for kind in ("allow_once", "allow_always", "reject_once", "reject_always"):
            for option in _entries(params.get("options")):
                if option.get("kind") == kind:
                    if kind.startswith("reject"):
                        _log("denied", toolCall=params.get("toolCall"))
                    return {"outcome": "selected", "optionId": option.get("optionId")}
        _log("denied", toolCall=params.get("toolCall"))
        return {"outcome": "cancelled"}  # It offered nothing to choose.

    def _cancel_if_asked(self) -> None:
        if self._cancelled or not (self.told_to_end or os.path.exists(self._cancel_file)):
            return
        if self.session is None:
            raise TurnFailed
        self._cancelled = True
        self._send(method="session/cancel", params={"sessionId": self.session})

    def _messages(self) -> Iterator[RpcMessage]:
        assert self.agent.stdout
        source = self.agent.stdout.fileno()
        pending = bytearray()
        while True:
            self._cancel_if_asked()
            has_ended = self.agent.poll() is not None
            if not select.select([source], [], [], _LOOK_SECONDS)[0]:
                if has_ended:
                    break  # A process that it left behind holds the pipe open.
                continue
            if not (chunk := os.read(source, 1 << 16)):
                break
            pending += chunk
            if b"\n" in chunk or len(pending) > _LONGEST_MESSAGE:
                whole = pending.rfind(b"\n") + 1 or len(pending)
                lines = pending[:whole]
                pending = pending[whole:]
                yield from _relayed(lines)
        yield from _relayed(pending)

    def _send(self, **message: object) -> None:
        self._outgoing.put(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _write(self) -> None:
        assert self.agent.stdin
        with contextlib.suppress(OSError), self.agent.stdin as pipe:
            while message := self._outgoing.get():
                while message:
                    message = message[os.write(pipe.fileno(), message) :]


def _relayed(lines: bytearray) -> Iterator[RpcMessage]:
    if lines:
        sys.stdout.buffer.write(lines if lines.endswith(b"\n") else lines + b"\n")
        sys.stdout.buffer.flush()
    for line in lines.split(b"\n"):
        try:
            message = json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue
        yield _fields(message)


def _fields(value: object) -> RpcMessage:
    return value if isinstance(value, dict) else {}


def _entries(value: object) -> list[RpcMessage]:
    return [_fields(entry) for entry in value] if isinstance(value, list) else []


def _log(what: str, **params: object) -> None:
    """Puts a note of our own among the agent's messages."""
    print(json.dumps({"jsonrpc": "2.0", "method": f"_loopwatch/{what}", "params": params}), flush=True)


def _choose_model(connection: AcpConnection, session: RpcMessage, model: str) -> None:
    for setting in _entries(session.get("configOptions")):
        if "model" in (setting.get("category"), setting.get("id")):
            choices = []
            for option in _entries(setting.get("options")):
                choices += _entries(option.get("options")) or [option]  # It may be a group of them.
            value = next((choice.get("value") for choice in choices if choice.get("name") == model), model)
            if value != setting.get("currentValue"):
                ids = {"sessionId": connection.session, "configId": setting.get("id")}
                connection.call("session/set_config_option", **ids, value=value)
            return
    if "models" not in session:
        raise TurnFailed(f"This agent offers no choice of model over ACP. Name {model} in its own command.")
    connection.call("session/set_model", sessionId=connection.session, modelId=model)


def _needs_no_person(method: RpcMessage) -> bool:
    """A way to authenticate may open a browser, and wait all night. Only a key or a kept token is tried."""
    if method.get("type") == "env_var":
        needed = [variable for variable in _entries(method.get("vars")) if not variable.get("optional")]
        return all(os.environ.get(str(variable.get("name"))) for variable in needed)
    words = f"{method.get('id')} {method.get('name')}".lower()
    return method.get("type") in (None, "agent") and bool(re.search("key|token|cached|stored|env", words))


def _open_session(connection: AcpConnection, methods: list[RpcMessage]) -> RpcMessage:
    """An agent that has credentials may still want to be told which to use."""
    place: RpcMessage = {"cwd": os.getcwd(), "mcpServers": []}
    try:
        return connection.call("session/new", **place)
    except CallRefused as refusal:
        if refusal.code != _AUTH_REQUIRED or not any(map(_needs_no_person, methods)):
            raise
    for method in filter(_needs_no_person, methods):
        _log("authenticating", name=method.get("name"))
        with contextlib.suppress(CallRefused):
            connection.call("authenticate", methodId=method.get("id"))
            return connection.call("session/new", **place)
    raise TurnFailed("Authentication failed. Log in with the agent's own command, or export its key.")


def _take_turn(connection: AcpConnection, our_version: str, model: str, prompt: str) -> None:
    greeting = connection.call(
        "initialize",
        protocolVersion=PROTOCOL_VERSION,
        clientCapabilities={"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False},
        clientInfo={"name": "loopwatch", "version": our_version},
    )
    version = greeting.get("protocolVersion", PROTOCOL_VERSION)
    if version != PROTOCOL_VERSION:
        raise TurnFailed(f"The agent speaks version {version} of ACP, and loopwatch {PROTOCOL_VERSION}.")
    session = _open_session(connection, _entries(greeting.get("authMethods")))
    connection.session = session.get("sessionId")
    if model:
        _choose_model(connection, session, model)
    connection.call("session/prompt", sessionId=connection.session, prompt=[{"type": "text", "text": prompt}])


def main(cancel_file: str, our_version: str, model: str, *argv: str) -> int:
    prompt = sys.stdin.buffer.read().decode(errors="replace")
    try:
        connection = AcpConnection(list(argv), cancel_file)
    except OSError as error:
        _log("failed", message=f"Cannot start {argv[0]}: {error.strerror}.")
        return _CANNOT_START
    signal.signal(signal.SIGTERM, lambda *_: setattr(connection, "told_to_end", True))
    try:
        _take_turn(connection, our_version, model, prompt)
    except TurnFailed as failure:
        if str(failure):
            _log("failed", message=str(failure))
        return max(connection.close() or 1, 1)
    connection.close()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
