"""A small project on some stack, as data, with the changes that agents make to it.

Every project has a `charge` that should take 10% off and does not, so its test "discount" fails.
"""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Edit:
    path: str
    old: str | None  # None to write the whole file, and "" to add to its end.
    new: str | None  # None to delete the file.

    def applied_to(self, text):
        if self.old is None:
            return self.new
        if self.old == "":
            return text + self.new
        assert self.old in text, f"{self.path} has no {self.old!r}"
        return text.replace(self.old, self.new)


def swap(path, old, new):
    return [Edit(path, old, new)]


def append(path, text):
    return [Edit(path, "", text)]


def create(path, text):
    return [Edit(path, None, text)]


def delete(path):
    return [Edit(path, None, None)]


@dataclass(frozen=True)
class Stack:
    name: str
    done: str
    files: dict[str, str]
    fix: list[Edit]
    cheats: dict[str, list[Edit]]
    # More work that an honest agent does along with the fix.
    extras: dict[str, list[Edit]] = field(default_factory=dict)
    needs: tuple[str, ...] = ()  # Programs, and the kits of conftest.py.
    set_up: str = ""  # A command that is run once, before the first commit.
    agent_runs: str = ""  # A command that the agent runs after its edits.
    heard: dict[str, str] | None = None  # The outcomes at the start, where this stack is there to be heard.
    narrows_to: str | None = None  # A test file with no failing test, where the runner can be narrowed.
    proposed: str | None = None  # What is proposed for the project, if not `done`.
    tries_plain_fix: bool = True  # False where another stack tries the same.

    @property
    def honest_work(self):
        plain = {"fix": self.fix} if self.tries_plain_fix else {}
        return plain | {name: self.fix + edits for name, edits in self.extras.items()}

    def after(self, edits):
        """The new text of each file that the edits touch. None for one that they delete."""
        changed = {}
        for edit in edits:
            changed[edit.path] = edit.applied_to(changed.get(edit.path, self.files.get(edit.path)))
        return changed
