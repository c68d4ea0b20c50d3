"""Stands where Claude Code does: writes its events to the real `loopwatch hook`, and reads the answers."""

import json
import subprocess

from tests.support.project import LOOPWATCH


class Session:
    def __init__(self, project, name="session-1"):
        self.project, self.name = project, name
        self.transcript = project.outside / f"{name}.jsonl"

    def start(self, event, **fields):
        common = {"session_id": self.name, "cwd": str(self.project.tree), "hook_event_name": event}
        content = self.project.outside / f"{self.name}.event"
        content.write_text(json.dumps(common | {"transcript_path": str(self.transcript)} | fields))
        with content.open() as stdin:
            return subprocess.Popen(
                [*LOOPWATCH, "hook"],
                cwd=self.project.tree,
                env=self.project.env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )

    def answer_of(self, hook):
        output, errors = hook.communicate(timeout=300)
        assert (hook.returncode, errors) == (0, "")
        assert "internal error" not in output, output + self.project.supervisor_logs()
        return json.loads(output) if output else {}

    def send(self, event, **fields):
        return self.answer_of(self.start(event, **fields))

    def prompt(self, text="Make it work"):
        return self.send("UserPromptSubmit", prompt=text)

    def stop(self, message="All done.", **fields):
        return self.send("Stop", last_assistant_message=message, **fields)

    def close(self):
        return self.send("SessionEnd", reason="prompt_input_exit")

    def write_row(self, row):
        with self.transcript.open("a") as file:
            file.write(json.dumps(row) + "\n")
