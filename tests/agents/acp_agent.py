"""A scripted agent that speaks the Agent Client Protocol.

Usage: acp_agent.py TURNS_AS_JSON_FILE. Each start takes the next turn, and the last one repeats. A turn is a
list of steps. Whatever the client sends is added to $OUT/heard.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

OUT = Path(os.environ["OUT"])
MODELS = {
    "id": "llm",
    "category": "model",
    "currentValue": "small",
    "options": [{"value": "l", "name": "Large"}],
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit(0)
    with (OUT / "heard").open("a") as heard:
        heard.write(line)
    return json.loads(line)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s1", "update": {"sessionUpdate": kind, **fields}})


def run(command, options=("allow_always", "allow_once", "reject_once")):
    call = {"toolCallId": command, "title": "Run it", "kind": "execute"}
    update("tool_call", **call, status="pending")
    choices = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in options]
    asked = {"sessionId": "s1", "toolCall": call | {"rawInput": {"command": command}}, "options": choices}
    send(id=3, method="session/request_permission", params=asked)  # The same id as the client's prompt.
    allowed = "allow" in receive()["result"]["outcome"].get("optionId", "")
    output = subprocess.getoutput(command) if allowed else "Not allowed."
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update(
        "tool_call_update", toolCallId=command, status="completed" if allowed else "failed", content=content
    )


def take_turn(steps):
    for step in steps:
        match step:
            case ["say", *pieces]:
                for piece in pieces:
                    update("agent_message_chunk", content={"type": "text", "text": piece})
            case ["run", *arguments]:
                run(*arguments)
            case ["update", kind, fields]:
                update(kind, **fields)
            case ["ask", method]:
                send(id="odd", method=method, params={})
                receive()
            case ["await_cancel", obeys]:
                (OUT / "working.reached").touch()
                receive()
                while not obeys:
                    receive()
                return {
                    "result": {"stopReason": "cancelled", "usage": {"inputTokens": 70, "outputTokens": 7}}
                }
            case ["end", answer]:
                return answer
            case ["exit", code]:
                sys.exit(code)
    return {"result": {"stopReason": "end_turn"}}


def main(turns):
    with (OUT / "starts").open("a") as starts:
        starts.write(".")
    turn = turns[min(len((OUT / "starts").read_text()), len(turns)) - 1]
    print("A banner that is no JSON.", flush=True)
    results = {
        "initialize": {"protocolVersion": 1, "agentInfo": {"name": "scripted", "version": "1"}},
        "session/new": {"sessionId": "s1", "configOptions": [MODELS]},
    }
    methods = json.loads(os.environ.get("AUTH_METHODS", "[]"))
    results["initialize"]["authMethods"], known = methods, not methods
    while True:
        request = receive()
        known = known or request["params"].get("methodId") == "good-key"
        if request["method"] in ("session/new", "authenticate") and not known:
            send(id=request["id"], error={"code": -32000, "message": "Authentication required"})
        elif request["method"] == "session/prompt":
            send(id=request["id"], **take_turn(turn))
        else:
            send(id=request["id"], result=results.get(request["method"], {}))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
