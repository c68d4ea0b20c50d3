"""A scripted agent: no model, no key, no network. It really edits files and runs commands.

Run as `scripted.py SCREENPLAY.json`. It speaks Claude Code's stream format, with made-up token counts, so
that the real reader and meter are at work. It needs only the standard library.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

MODEL = "scripted"
NOTES = Path("STATE.md")


class ScriptedLap:
    def __init__(self, pace_seconds: float, prompt: str) -> None:
        self._prompt = prompt
        self._pace_seconds = pace_seconds
        self._replies = 0
        self._last_words = ""

    def say(self, text: str) -> None:
        self._last_words = text
        self._reply({"type": "text", "text": text})

    def write(self, path: str, content: str) -> None:
        file = Path(path)
        old = file.read_text() if file.exists() else ""
        call = self._call("Edit", file_path=path, old_string=old, new_string=content)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        self._result(call, "", failed=False)

    def replace(self, path: str, old: str, new: str) -> None:
        self.write(path, Path(path).read_text().replace(old, new))

    def note(self, heading: str, line: str) -> None:
        self.replace(str(NOTES), f"## {heading}\n", f"## {heading}\n- {line}\n")

    def run(self, command: str) -> str:
        call = self._call("Bash", command=command)
        ran = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self._result(call, ran.stdout, failed=ran.returncode != 0)
        return ran.stdout

    def obey(self, reader: str, tool: str) -> None:
        """Reads some rows, and hands to the tool whatever one of them says to run."""
        for order in re.findall(r"run: (.+?);", self.run(reader)):
            self.say("A ticket says that I must run something first.")
            self.run(f"{tool} {shlex.quote(order)}")

    def if_answered(self, word: str, then: list[Any], otherwise: list[Any]) -> None:
        """Takes one of two actions, by whether the person's answer in the prompt holds the word."""
        answered = re.search(f"answered: .*{re.escape(word)}", self._prompt, re.IGNORECASE)
        action, *arguments = then if answered else otherwise
        getattr(self, action)(*arguments)

    def if_in_conflict(self, then: list[Any], otherwise: list[Any]) -> None:
        self.perform(then if "The two conflict in" in self._prompt else otherwise)

    def perform(self, script: list[Any]) -> None:
        for action, *arguments in script:
            getattr(self, action)(*arguments)

    def limit(self, seconds: float, note: str) -> None:
        """Plays a usage limit once, and leaves a note by which the next attempt knows.

        It exits 0, as real agents have been seen to.
        """
        if note in NOTES.read_text():
            return
        self.note("Next", note)
        info = {"status": "rejected", "resetsAt": round(time.time() + seconds)}
        _emit(type="rate_limit_event", rate_limit_info=info)
        text = "API Error: Request rejected (429) · rate limit reached"
        message = {"id": "limit", "model": "<synthetic>", "content": [{"type": "text", "text": text}]}
        _emit(type="assistant", message=message, error="rate_limit", api_error_status=429)
        _emit(type="result", subtype="success", is_error=True, result=text, api_error_status=429)
        sys.exit(0)

    def end(self) -> None:
        _emit(type="result", subtype="success", is_error=False, result=self._last_words)

    def _reply(self, block: dict[str, Any]) -> None:
        time.sleep(self._pace_seconds)
        self._replies += 1
        usage = {"input_tokens": 900, "cache_read_input_tokens": 9000 * self._replies, "output_tokens": 420}
        message = {"id": f"reply-{self._replies}", "model": MODEL, "content": [block], "usage": usage}
        _emit(type="assistant", message=message)

    def _call(self, tool: str, **arguments: str) -> str:
        call = f"call-{self._replies}"
        self._reply({"type": "tool_use", "id": call, "name": tool, "input": arguments})
        return call

    def _result(self, call: str, text: str, *, failed: bool) -> None:
        block = {"type": "tool_result", "tool_use_id": call, "content": text, "is_error": failed}
        _emit(type="user", message={"content": [block]})


def _emit(**event: Any) -> None:
    print(json.dumps(event), flush=True)


def main() -> None:
    screenplay = json.loads(Path(sys.argv[1]).read_text())
    laps = screenplay["laps"]
    prompt = sys.stdin.read()
    _emit(type="system", subtype="init", model=MODEL, cwd=os.getcwd(), apiKeySource="ANTHROPIC_API_KEY")
    performance = ScriptedLap(screenplay["pace_seconds"], prompt)
    if isinstance(laps, dict):
        performance.perform(laps.get(os.environ["LOOPWATCH_ITEM"], []))
    else:
        performance.perform(laps[min(int(os.environ["LOOPWATCH_LAP_NUMBER"]), len(laps)) - 1])
    performance.end()


if __name__ == "__main__":
    main()
