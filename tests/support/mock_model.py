"""A scripted model server for testing agent CLIs. Loopback only, standard library only.

Speaks streaming Anthropic Messages, OpenAI Responses and Gemini generateContent.
`real_clis` starts it.

A scenario is {"steps": [...], "loop": false}. Each request that offers a shell tool takes
the next step; the last step repeats (or, with "loop", the list starts over). Step keys:

  say, run     text to stream; command for the CLI's shell tool
  call         {name, input}: call this tool instead (Anthropic and Gemini only)
  usage        {input, cache_read, cache_write, output, reasoning}: the three input counts
               are disjoint, and reasoning is a part of output
  error        a key of ERRORS; retry_after and reset_in (seconds) go with it
  in_stream    send the error inside an HTTP 200 stream, after the text
  stall        seconds to hang after the text, before the final usage
  lasts        with a usage limit: every request meets it until it resets
  by_turn      steps, of which a request takes the one for its place in its own conversation
               (Anthropic only), so that several agents can share the server
  headers      extra response headers

Other requests (titles, routing) get a stock reply and are logged with "side": true,
unless the scenario has "no_tools": true, which makes every request take a step.
"""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

USAGE_KEYS = ("input", "cache_read", "cache_write", "output", "reasoning")
SIDE_STEP: Json = {"say": "ok", "usage": {"input": 7, "output": 3}}
SHELL_ARGUMENT = {
    "Bash": "command",
    "bash": "command",
    "run_shell_command": "command",
    "shell_command": "command",
    "exec_command": "cmd",
}

# kind -> API -> (HTTP status, the vendor's error type or code, message)
ERRORS: dict[str, dict[str, tuple[int, str, str]]] = {
    "rate_limit": {
        "anthropic": (429, "rate_limit_error", "This request would exceed your rate limit."),
        "openai": (429, "rate_limit_exceeded", "Rate limit reached. Please try again in {retry}s."),
        "gemini": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota. Please retry in {retry}s."),
    },
    "usage_limit": {
        "anthropic": (429, "rate_limit_error", "This request would exceed your account's rate limit."),
        "openai": (429, "usage_limit_reached", "The usage limit has been reached"),
        "gemini": (
            429,
            "RESOURCE_EXHAUSTED",
            "You have exhausted your capacity on this model. Your quota will reset after {reset}.",
        ),
    },
    "auth": {
        "anthropic": (401, "authentication_error", "invalid x-api-key"),
        "openai": (401, "invalid_api_key", "Incorrect API key provided."),
        "gemini": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
    },
    "credit": {
        "anthropic": (
            400,
            "invalid_request_error",
            "Your credit balance is too low to access the Anthropic API.",
        ),
        "openai": (
            429,
            "insufficient_quota",
            "You exceeded your current quota, please check your plan and billing details.",
        ),
        "gemini": (429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."),
    },
    "context": {
        "anthropic": (400, "invalid_request_error", "prompt is too long: 215000 tokens > 200000 maximum"),
        "openai": (400, "context_length_exceeded", "Your input exceeds the context window of this model."),
        "gemini": (400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum allowed."),
    },
    "payment": {
        "anthropic": (402, "billing_error", "Payment required."),
        "openai": (402, "payment_required", "Payment required."),
        "gemini": (402, "FAILED_PRECONDITION", "Payment required."),
    },
    "overloaded": {
        "anthropic": (529, "overloaded_error", "Overloaded"),
        "openai": (503, "server_is_overloaded", "The server is overloaded."),
        "gemini": (503, "UNAVAILABLE", "The model is overloaded. Please try again later."),
    },
    "server": {
        "anthropic": (500, "api_error", "Internal server error"),
        "openai": (500, "server_error", "The server had an error while processing your request."),
        "gemini": (500, "INTERNAL", "An internal error has occurred."),
    },
}


def error_reply(api: str, step: Json, now: int) -> tuple[int, dict[str, str], Json]:
    """Return the status, headers and body of a scripted error."""
    kind, retry, reset = step["error"], step.get("retry_after", 1), step.get("reset_in", 7200)
    status, code, text = ERRORS[kind][api]
    message = text.format(retry=retry, reset=f"{reset // 3600}h{reset // 60 % 60}m{reset % 60}s")
    headers = {"retry-after": str(retry)} if kind == "rate_limit" and api != "gemini" else {}
    if api == "anthropic":
        if kind == "usage_limit":
            unified = {
                "status": "rejected",
                "reset": now + reset,
                "representative-claim": "five_hour",
                "5h-utilization": 1.0,
                "5h-reset": now + reset,
            }
            headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in unified.items()}
            headers["retry-after"] = str(reset)
        return status, headers, {"type": "error", "error": {"type": code, "message": message}}
    if api == "openai":
        error: Json = {"type": code, "code": code, "message": message}
        if kind == "usage_limit":
            error |= {"plan_type": "plus", "resets_at": now + reset, "resets_in_seconds": reset}
            primary = {"used-percent": 100, "window-minutes": 300, "reset-at": now + reset}
            headers = {f"x-codex-primary-{k}": str(v) for k, v in primary.items()}
        return status, headers, {"error": error}
    rpc = "type.googleapis.com/google.rpc."
    details: list[Json] = []
    if kind == "usage_limit":
        details.append(
            {"@type": rpc + "ErrorInfo", "reason": "QUOTA_EXHAUSTED", "domain": "cloudcode-pa.googleapis.com"}
        )
    if kind in ("rate_limit", "usage_limit"):
        details.append(
            {"@type": rpc + "RetryInfo", "retryDelay": f"{retry if kind == 'rate_limit' else reset}s"}
        )
    return (
        status,
        headers,
        {"error": {"code": status, "message": message, "status": code, "details": details}},
    )


def tool_names(node: Any) -> Iterator[str]:
    """Yield the names in a tool list, looking inside namespaces and Gemini's wrappers."""
    for tool in node or []:
        if "name" in tool:
            yield tool["name"]
        yield from tool_names(tool.get("tools") or tool.get("functionDeclarations"))


def shell_tool(request: Json) -> str | None:
    """Name the shell tool on offer. Codex may offer only `exec`, which takes JavaScript."""
    inline = request.get("input")
    names = {*tool_names(request.get("tools")), *tool_names(inline if isinstance(inline, list) else [])}
    return next((name for name in (*SHELL_ARGUMENT, "exec") if name in names), None)


def usage_of(step: Json) -> dict[str, int]:
    return {key: step.get("usage", {}).get(key, 0) for key in USAGE_KEYS}


def tool_call(step: Json, shell: str) -> Json | None:
    if "run" in step:
        return {"name": shell, "input": {"command": step["run"], "description": "Run a command"}}
    return step.get("call")


def halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def anthropic_events(step: Json, model: str, tool: str, n: int) -> Iterator[Json | None]:
    """Yield one reply's events. In all three APIs, None marks the end of the text."""
    u = usage_of(step)
    usage = {
        "input_tokens": u["input"],
        "cache_read_input_tokens": u["cache_read"],
        "cache_creation_input_tokens": u["cache_write"],
        "output_tokens": 1,
    }
    yield {
        "type": "message_start",
        "message": {
            "id": f"msg_{n:04}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        },
    }
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for part in halves(step.get("say", "")):
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": part}}
    yield {"type": "content_block_stop", "index": 0}
    yield None
    if call := tool_call(step, tool):
        block = {"type": "tool_use", "id": f"toolu_{n:04}", "name": call["name"], "input": {}}
        yield {"type": "content_block_start", "index": 1, "content_block": block}
        yield {
            "type": "content_block_delta",
            "index": 1,
            "delta": {"type": "input_json_delta", "partial_json": json.dumps(call["input"])},
        }
        yield {"type": "content_block_stop", "index": 1}
    yield {
        "type": "message_delta",
        "usage": usage | {"output_tokens": u["output"]},
        "delta": {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None},
    }
    yield {"type": "message_stop"}


def openai_events(step: Json, model: str, tool: str, n: int) -> Iterator[Json | None]:
    u, text = usage_of(step), step.get("say", "")
    response = {"id": f"resp_{n:04}", "object": "response", "created_at": int(time.time()), "model": model}
    item: Json = {"type": "message", "id": f"msg_{n:04}", "role": "assistant", "content": []}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "output_index": 0, "item": item}
    for part in halves(text):
        yield {
            "type": "response.output_text.delta",
            "item_id": item["id"],
            "output_index": 0,
            "content_index": 0,
            "delta": part,
        }
    content = [{"type": "output_text", "text": text, "annotations": []}]
    yield {"type": "response.output_item.done", "output_index": 0, "item": item | {"content": content}}
    yield None
    if "run" in step:
        call: Json = {"id": f"fc_{n:04}", "call_id": f"call_{n:04}", "name": tool, "status": "completed"}
        if tool == "exec":
            script = f"text((await tools.exec_command({json.dumps({'cmd': step['run']})})).output)"
            call |= {"type": "custom_tool_call", "input": script}
        else:
            call |= {"type": "function_call", "arguments": json.dumps({SHELL_ARGUMENT[tool]: step["run"]})}
        yield {"type": "response.output_item.added", "output_index": 1, "item": call}
        yield {"type": "response.output_item.done", "output_index": 1, "item": call}
    prompt = u["input"] + u["cache_read"] + u["cache_write"]
    yield {
        "type": "response.completed",
        "response": response
        | {
            "status": "completed",
            "usage": {
                "input_tokens": prompt,
                "output_tokens": u["output"],
                "total_tokens": prompt + u["output"],
                "input_tokens_details": {
                    "cached_tokens": u["cache_read"],
                    "cache_write_tokens": u["cache_write"],
                },
                "output_tokens_details": {"reasoning_tokens": u["reasoning"]},
            },
        },
    }


def gemini_events(step: Json, model: str, tool: str, n: int) -> Iterator[Json | None]:
    u = usage_of(step)
    prompt = u["input"] + u["cache_read"] + u["cache_write"]  # Gemini has no cache-write count
    common = {"modelVersion": model, "responseId": f"resp_{n:04}"}
    for part in halves(step.get("say", "")):
        yield common | {"candidates": [{"content": {"role": "model", "parts": [{"text": part}]}}]}
    yield None
    call = tool_call(step, tool)
    last = {"functionCall": {"name": call["name"], "args": call["input"]}} if call else {"text": ""}
    yield common | {
        "candidates": [{"content": {"role": "model", "parts": [last]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": prompt,
            "cachedContentTokenCount": u["cache_read"],
            "candidatesTokenCount": u["output"] - u["reasoning"],
            "thoughtsTokenCount": u["reasoning"],
            "totalTokenCount": prompt + u["output"],
        },
    }


EVENTS = {"anthropic": anthropic_events, "openai": openai_events, "gemini": gemini_events}
ROUTES = {"/messages": "anthropic", "/responses": "openai", "enerateContent": "gemini"}


def whole_reply(api: str, step: Json, events: list[Json]) -> Json:
    """Fold a reply's events into the text-only body that a non-streaming request expects."""
    text = step.get("say", "")
    if api == "anthropic":
        return {
            **events[0]["message"],
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": events[-2]["usage"],
        }
    if api == "openai":
        return {
            **events[-1]["response"],
            "output": [e["item"] for e in events if e["type"].endswith("item.done")],
        }
    events[-1]["candidates"][0]["content"]["parts"] = [{"text": text}]
    return events[-1]


class MockServer(ThreadingHTTPServer):
    def __init__(self, scenario: Json, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.scenario = scenario
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.entries: list[Json] = []
        self._position = 0
        self._reset_at = 0
        self._lock = threading.Lock()

    def take(self, api: str, model: str, side: bool, turn: int = 0) -> tuple[Json, Json]:
        """Choose the step for a request and log it. Return the step and its log entry."""
        with self._lock:
            steps, at = self.scenario["steps"], self._position
            step = SIDE_STEP
            if not side and time.time() < self._reset_at:
                step = {"error": "usage_limit", "reset_in": self._reset_at - int(time.time())}
            elif not side:
                step = steps[at % len(steps) if self.scenario.get("loop") else min(at, len(steps) - 1)]
                self._position += 1
            if turns := step.get("by_turn"):
                step = turns[min(turn, len(turns) - 1)]
            entry = {
                "n": len(self.entries) + 1,
                "time": time.time(),
                "api": api,
                "model": model,
                "side": side,
                "error": step.get("error"),
                "usage": usage_of(step),
                "complete": not ("error" in step or "stall" in step),
            }
            if step.get("error") == "usage_limit":
                entry["reset_at"] = int(time.time()) + step.get("reset_in", 7200)
            if step.get("lasts"):
                self._reset_at = entry["reset_at"]
            self.entries.append(entry)
            return step, entry


class Handler(BaseHTTPRequestHandler):
    server: MockServer
    protocol_version = "HTTP/1.1"

    def log_message(self, format: str, *args: Any) -> None:
        """Keep stderr quiet."""

    def do_GET(self) -> None:
        self.reply(426 if self.headers.get("upgrade") else 404, {}, {})  # 426: no WebSocket here

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        path = self.path.partition("?")[0]
        api = next((api for suffix, api in ROUTES.items() if path.endswith(suffix)), None)
        if api is None:
            return self.reply(404, {}, {})
        try:
            self.answer(api, path, json.loads(raw))
        except json.JSONDecodeError:
            self.reply(400, {}, {"error": {"message": "The body is not JSON."}})
        except ConnectionError:
            pass  # the CLI was stopped mid-reply

    def answer(self, api: str, path: str, request: Json) -> None:
        model = request.get("model") or path.rpartition("/")[2].partition(":")[0]
        tool = shell_tool(request)
        step, entry = self.server.take(
            api,
            model,
            side=not (tool or self.server.scenario.get("no_tools")),
            turn=sum(message.get("role") == "assistant" for message in request.get("messages", ())),
        )
        streaming = request.get("stream") or "streamGenerate" in path
        extra = step.get("headers", {})
        failure = error_reply(api, step, int(entry["time"])) if "error" in step else None
        events = EVENTS[api](step, model, tool or "", entry["n"])
        if failure and not (step.get("in_stream") and streaming):
            self.reply(failure[0], failure[1] | extra, failure[2])
        elif not streaming:
            self.reply(200, extra, whole_reply(api, step, [e for e in events if e]))
        else:
            self.begin(200, {"content-type": "text/event-stream"} | extra)
            self.stream(api, step, events, failure[2] if failure else None)

    def stream(self, api: str, step: Json, events: Iterator[Json | None], error: Json | None) -> None:
        for event in events:
            if event is not None:
                self.emit(event)
            elif error:
                self.emit({"type": "response.failed", "response": error} if api == "openai" else error)
                return
            else:
                time.sleep(step.get("stall", 0))

    def begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status: int, headers: dict[str, str], body: Json) -> None:
        data = json.dumps(body).encode()
        self.begin(status, headers | {"content-type": "application/json", "content-length": str(len(data))})
        self.wfile.write(data)

    def emit(self, event: Json) -> None:
        name = f"event: {event['type']}\n" if "type" in event else ""
        self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
