"""Markdown checkboxes, as GitHub shows them. spec-kit, Kiro and OpenSpec write these too.

A CommonMark parser finds the lists, so code and comments are what they are on GitHub. A list item that starts
with a box is a task. Its first paragraph is its title, the rest of it is its notes, and a task inside it is
its child. Every other line that looks like a box is returned as passed over, with the reason.
"""

import functools
import re
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from loopwatch.base.text import one_line, safe
from loopwatch.plans.format import NoTasksFound, NotUnderstood, PlanFile, PlanFormat, Task

if TYPE_CHECKING:
    from markdown_it.token import Token

_TICKS = frozenset("xX✓✔✅☑√")
# At most one character between the brackets, so that "[2026-01-29]" and "[x](link)" are no boxes.
_BOX = re.compile(
    r"\[ {0,2}(?P<mark>[^\]\s]?)\ufe0f? {0,2}\](?!\()(?P<star>\\?\*(?=\s))?\s*(?P<text>\S.*)", re.S
)
_BEFORE_A_STRAY_BOX = re.compile(r"(?:[\s>#|*_+-]|<!--|\d{1,9}[.)]){0,80}")
_OWN_DONE = re.compile(r"\s?\(done:\s*`([^`]+)`\)", re.I)
_LABEL = re.compile(r"[*_]*([A-Z]{1,4}-?\d+|\d+(?:\.\d+)*)\b")
_DEPENDS = re.compile(r"\(depends on:? ([^()]{1,200})\)", re.I)
_STRUCK_OUT = re.compile(
    r"(?:[A-Z]{0,4}[\d.]+ )?[*_]*(?:~~[^~]+~~|~[^~]+~|<(del|s)>.+?</\1>)[*_.]* ?(?:$|[^\w\s`])"
)

_EXTRA = r"(?:optional|nice[ -]to[ -]haves?|stretch(?: goals?)?)"
_OPTIONAL_TASK = re.compile(rf"[(\[]{_EXTRA}[)\]]|^[\W\d]*{_EXTRA}[*_]*:", re.I)
# "Optional" must describe the section. "Optional arguments" is a subject like any other.
_OPTIONAL_SECTION = re.compile(
    rf"[(\[]{_EXTRA}\s*[-–—,:/)\]]|(?:^[\W\d]*|[:–—-] ){_EXTRA}"
    r"(?: (?:tasks?|items?|steps?|work|extras?|enhancements?|improvements?|features?))?\W*?(?:$|[(/:])",
    re.I,
)
_IF_REQUESTED = re.compile(r"\bif\b.{0,30}\b(?:requested|asked for)\b", re.I)
_KIRO_NOTE = re.compile(r"_Requirements: ")
_LEGEND_SECTION = re.compile(r"\b(?:legend|key|notation|symbols|markers)\W*$", re.I)
_STATE_WORDS = (
    r"(?:not (?:yet )?(?:started|done)|to ?do|open|pending|incomplete|in[ -]progress|done|completed?|finished"
    r"|blocked|skipped|cancell?ed|dropped|deferred)"
)
_NAMES_A_STATE = re.compile(rf"\W*(?:tasks? )?{_STATE_WORDS}(?: tasks?)?\W*(?:$|[-–—(:/,])", re.I)
_PLACEHOLDER = re.compile(
    r"\W*(?:tbd|todo|empty|none|nothing)(?: here| yet)*\W*$"
    r"|.*\b(?:no (?:tasks|items)|to be (?:filled|written)"
    r"|will (?:be (?:filled|generated|populated)|fill|generate|populate)|fills? (?:this|it) in)\b",
    re.I,
)

_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ \t].*\n)*)+---\n")
_LOOSE_BULLET = re.compile(r"^([ \t>]*)(?:•[ \t]*|[-*+](?=\[[ xX]\]))", re.M)
_FOLD_TAG = re.compile(r"^[ \t]*</?(?:details|summary)\b.*$", re.M | re.I)


@dataclass(frozen=True)
class Document:
    lines: list[str]
    tokens: list["Token"]


def is_optional_section(heading: str) -> bool:
    # spec-kit writes test tasks only where they were asked for, and leaves its template's heading over them.
    return bool(_OPTIONAL_SECTION.search(heading)) and not _IF_REQUESTED.search(heading)


@dataclass
class _ListItem:
    """Describes a list item that the walk is inside of."""

    first_line: int
    end_line: int
    task: Task | None = None
    label: str = ""  # The words of one that has no box, which head the tasks below it.
    inner_tasks: list[range] = field(default_factory=list)
    title_end: int = 0


class _Walk:
    """Goes once through the parser's blocks, and remembers the headings and list items around each."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        self.tasks: list[Task] = []
        self.headings: dict[str, str] = {}  # By tag, outermost first.
        self.lead_in = ""  # The paragraph before a list, as in "**Optional:**".
        self.around: list[_ListItem] = []
        self.by_label: dict[str, Task] = {}

    def read(self, tokens: list["Token"]) -> None:
        for index, token in enumerate(tokens):
            if token.type == "list_item_open" and token.map:
                self.around.append(_ListItem(token.map[0], token.map[1]))
            elif token.type == "list_item_close":
                self._leave_item()
            elif token.type == "inline":
                self._text(token, tokens[index - 1], tokens[index - 2].type == "list_item_open")

    def _text(self, text: "Token", block: "Token", starts_item: bool) -> None:
        if starts_item and text.map:
            self._start_item(text.content, text.map)
        elif self.around:
            return
        elif block.type == "heading_open":
            self.headings = {tag: words for tag, words in self.headings.items() if tag < block.tag}
            self.headings[block.tag] = one_line(text.content)
            self.lead_in = ""
        else:
            self.lead_in = one_line(text.content)

    def _start_item(self, text: str, span: list[int]) -> None:
        here = self.around[-1]
        box = _BOX.match(text)
        if box is None:
            here.label = one_line(text, 80)
            return
        task = _task(box, span[0] + 1)
        sections = [*self.headings.values(), *(outer.label for outer in self.around if outer.label)]
        task.heading = " > ".join(sections)
        task.parent = self._parent_of(task)
        if len(self.lead_in) < 40:
            sections.append(self.lead_in)
        if any(map(is_optional_section, sections)):
            task.optional = True
        if _NAMES_A_STATE.match(task.title) and any(map(_LEGEND_SECTION.search, sections)):
            task.passed_over = "a legend"
        if task.parent and task.parent.passed_over == "struck out":
            task.passed_over = "struck out"
        here.task = task
        here.title_end = span[1]
        self.tasks.append(task)

    def _parent_of(self, task: Task) -> Task | None:
        """Returns the task around this one, or else the one whose number it extends: Kiro does not always
        indent 2.1.
        """
        parent = next((outer.task for outer in reversed(self.around) if outer.task), None)
        if label := _LABEL.match(task.title):
            numbered = self.by_label.get(label[1].rpartition(".")[0])
            if parent is None and numbered and numbered.heading == task.heading:
                parent = numbered
            self.by_label[label[1]] = task
        return parent

    def _leave_item(self) -> None:
        item = self.around.pop()
        if item.task is None:
            spans = item.inner_tasks
        else:
            spans = [range(item.first_line, item.end_line)]
            own_lines = []
            start = item.title_end
            for inner in item.inner_tasks:
                own_lines += self.lines[start : inner.start]
                start = inner.stop
            own_lines += self.lines[start : item.end_line]
            if notes := textwrap.dedent("\n".join(own_lines)).strip("\n"):
                item.task.notes.append(notes)
        if self.around:
            self.around[-1].inner_tasks += spans

    def link_dependencies(self) -> None:
        """Reads dependencies, which spec-kit writes as "(depends on T012, T013)"."""
        for task in self.tasks:
            if found := _DEPENDS.search(task.title):
                labels = [word.rstrip(".") for word in re.findall(r"[\w.-]+", found[1])]
                task.may_depend_on = [self.by_label[label].id for label in labels if label in self.by_label]


def _task(box: re.Match[str], line: int) -> Task:
    mark = box["mark"]
    text = box["text"]
    own_done = _OWN_DONE.search(text)
    text = _OWN_DONE.sub("", text)
    title = one_line(text, 2000)
    # Stored runs know an item by its first line in just this form.
    first_line = one_line(text.partition("\n")[0], 2000)
    name = re.sub(r"[*~`]", "", first_line).strip(" .") or first_line or "(no title)"
    task = Task(name, title or name, ticked=mark in _TICKS, line=line)
    task.optional = bool(box["star"] or _OPTIONAL_TASK.search(title))
    if title.endswith("…") and len(text) > len(title):
        task.notes.append(text)
    if own_done:
        task.done = own_done[1]
    task.passed_over = _why_it_does_not_count(mark, title)
    return task


def _why_it_does_not_count(mark: str, title: str) -> str | None:
    if mark in ("-", "–", "—"):
        return "marked [-]"
    if _STRUCK_OUT.match(title):
        return "struck out"
    if re.match(r"= |means ", title):
        return "a legend"
    if mark.isalnum() and mark not in _TICKS:
        return f"marked [{mark}], which is no checkbox"
    return None


def _as_meant(text: str) -> str:
    """Mends the slips that would hide a task from the parser. Every line keeps its number."""
    text = safe(text).replace("\u00a0", " ").replace("\u200b", "").replace("\ufeff", "")
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    text = _FOLD_TAG.sub("", text)
    return textwrap.dedent(_LOOSE_BULLET.sub(r"\1- ", text))


@functools.lru_cache(1)  # Two formats may look at the same file.
def parse(text: str) -> Document:
    from markdown_it import MarkdownIt

    text = _as_meant(text)
    parser = MarkdownIt("commonmark", {"maxNesting": 100})
    # Only the blocks matter, and a task's words go to the agent as they were written.
    return Document(text.split("\n"), parser.disable(["inline", "text_join", "reference"]).parse(text))


def _why_no_checkbox(block: "Token | None") -> str:
    if block is None:
        return "not a list item"
    if block.type != "html_block":
        return "in a code block"
    return "in a comment" if _is_comment(block) else "in HTML"


def _stray_boxes(name: str, lines: list[str], tokens: list["Token"], tasks: list[Task]) -> list[Task]:
    """Returns the lines that look like tasks, and that GitHub shows with no checkbox."""
    blocks = _raw_blocks_by_line(tokens)
    taken = {task.line for task in tasks}
    strays = []
    for index, line in enumerate(lines):
        before = _BEFORE_A_STRAY_BOX.match(line)
        box = _BOX.match(line, before.end()) if before else None
        if box is None or index + 1 in taken:
            continue
        stray = _task(box, index + 1)
        block = blocks.get(index)
        if block is None and stray.passed_over:
            continue  # A footnote, or the like.
        stray.passed_over = _why_no_checkbox(block)
        if block and block.map and not stray.ticked and _is_never_closed(block, lines):
            raise NotUnderstood(
                f"{name}: the code block or comment that opens on line {block.map[0] + 1} is never closed, "
                f"so it hides the task on line {stray.line}. Close it."
            )
        strays.append(stray)
    return strays


def _raw_blocks_by_line(tokens: list["Token"]) -> dict[int, "Token"]:
    """Returns the block of code or HTML that each line is in, by the line's index."""
    blocks = {}
    for token in tokens:
        if token.type in ("fence", "code_block", "html_block") and token.map:
            blocks.update(dict.fromkeys(range(*token.map), token))
    return blocks


def _is_comment(block: "Token") -> bool:
    return block.type == "html_block" and block.content.lstrip()[:4] == "<!--"


def _is_never_closed(block: "Token", lines: list[str]) -> bool:
    assert block.map
    last_line = lines[block.map[1] - 1]
    if block.type == "fence":
        return not last_line.strip(" \t>").startswith(block.markup)
    return _is_comment(block) and "-->" not in last_line


def _refuse_unless_empty(name: str, tokens: list["Token"], strays: list[Task]) -> None:
    """An empty plan may have headings, comments and a line that says so. Anything else could be tasks."""
    for stray in strays:
        if stray.passed_over != "in a comment":
            raise NoTasksFound(f"{name} has no task: the box on line {stray.line} is {stray.passed_over}.")
    for index, token in enumerate(tokens):
        if token.map and _could_be_a_task(token, block=tokens[index - 1]):
            raise NoTasksFound(
                f"{name} has no checkbox, so loopwatch cannot tell what is open. "
                f'Line {token.map[0] + 1} is "{one_line(token.content, 60)}".'
            )


def _could_be_a_task(token: "Token", block: "Token") -> bool:
    if not token.content.strip() or _is_comment(token):
        return False
    if token.type == "inline" and block.type == "heading_open":
        return block.tag != "h1" and bool(re.search(r"\d\W+\w", token.content))  # A numbered step.
    return not _PLACEHOLDER.match(one_line(token.content).strip("_"))


def boxes_in(name: str, document: Document) -> list[Task]:
    """Gives every line that looks like a box, in order."""
    walk = _Walk(document.lines)
    walk.read(document.tokens)
    walk.link_dependencies()
    if ".kiro/" in name or any(map(_KIRO_NOTE.search, document.lines)):
        for task in walk.tasks:
            if task.passed_over == "marked [-]":
                task.passed_over = None  # For Kiro it is under way, and not given up.
    strays = _stray_boxes(name, document.lines, document.tokens, walk.tasks)
    return sorted(walk.tasks + strays, key=lambda task: task.line)


def _read(file: PlanFile) -> list[Task]:
    document = parse(file.text)
    tasks = boxes_in(file.name, document)
    if all(task.passed_over not in (None, "struck out", "marked [-]") for task in tasks):
        _refuse_unless_empty(file.name, document.tokens, tasks)
    return tasks


FORMAT = PlanFormat(
    name="Markdown checkboxes",
    example="- [ ] Add search\n- [ ] Add paging",
    recognises=lambda file: True,
    read=_read,
)
