"""Finds the lines on which a test is written, in any language, by its heading and its indentation.

No verdict rests on this alone. It chooses what to run again, and which lines a person is shown.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

_FUNCTION = re.compile(r".*?\b(?:def|fn|func|fun|function|void|Task|sub) +(?:\(.*?\) *)?(?P<name>\w+)")
_TITLED = re.compile(
    r"\s*(?:Deno\.|@)?[xf]?(?:it|test|specify|scenario|example|TEST_CASE)(?:\.\w+(?:\(.*?\))?)*"
    r"[\s(]+(?P<quote>[\"'`])(?P<name>.*?)(?P=quote)"
)
STRING = r"""(?s:\"\"\".*?\"\"\"|'''.*?'''|`(?:\\.|[^`\\])*+`)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
COMMENT = r"(?<![\w$])#[ !].*|//.*|(?s:/\*.*?\*/)"
_STRING_OR_COMMENT = re.compile(f"{STRING}|{COMMENT}")
_DECORATOR = ("@", "#[", "[")
_CLOSING = re.compile(r"[)\]}{]|end\b")
_IMPORT = re.compile(r"\s*(import|from|use|using|require|#include)\b|.*\brequire\(")
_SKIP_OR_FAIL = re.compile(
    r"\b(?:it|test)\.(?:skip|todo|fails?|failing|fixme)\b|\bx(?:it|test)\b|expectedFailure"
    r"|@(?:Ignore|Disabled)\b"
)


@dataclass(frozen=True)
class WrittenTest:
    line: int
    text: str

    @property
    def lines(self) -> range:
        return range(self.line, self.line + self.text.count("\n") + 1)

    def titled(self, title: str) -> str:
        """Gives its text under another title. The old one is found by place, as other words may hold it."""
        lines = self.text.split("\n")
        for index, line in enumerate(lines):
            if heading := _heading(line):
                lines[index] = line[: heading.start("name")] + title + line[heading.end("name") :]
                break
        return "\n".join(lines)


def _heading(line: str) -> re.Match[str] | None:
    return _TITLED.match(line) or _FUNCTION.match(line[:200])


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def block_at(lines: list[str], heading: int, quoted: Collection[int] = ()) -> range:
    """Gives the lines of a block: its decorators, its heading, and all that is indented under it.

    The `quoted` lines begin inside a string, so their indentation ends nothing.
    """
    indent = indent_of(lines[heading])
    last = heading
    for index in range(heading + 1, len(lines)):
        stripped = lines[index].strip()
        if not stripped:
            continue
        closes = indent_of(lines[index]) == indent and _CLOSING.match(stripped)
        if indent_of(lines[index]) <= indent and not closes and index not in quoted:
            break
        last = index
    return range(_first_decorator(lines, heading), last + 1)


def _first_decorator(lines: list[str], heading: int) -> int:
    indent = indent_of(lines[heading])
    first = heading
    for index in range(heading - 1, -1, -1):
        stripped = lines[index].strip()
        if not stripped or indent_of(lines[index]) < indent:
            break
        if indent_of(lines[index]) == indent and stripped.startswith(_DECORATOR):
            first = index
        elif indent_of(lines[index]) == indent and not stripped.startswith((")", "]")):
            break
    return first


def _quoted_lines(text: str) -> set[int]:
    """Gives the index of each line that begins inside a string or a comment."""
    quoted: set[int] = set()
    index = 0
    position = 0
    for found in _STRING_OR_COMMENT.finditer(text):
        first = index + text.count("\n", position, found.start())
        index = first + found[0].count("\n")
        position = found.end()
        quoted.update(range(first + 1, index + 1))
    return quoted


@functools.lru_cache(64)
def split(text: str) -> dict[str, list[WrittenTest]]:
    """Gives every function and titled test by its name. Several classes may each have one of a name."""
    lines = text.splitlines()
    quoted = _quoted_lines("\n".join(lines))
    found = defaultdict(list)
    for index, line in enumerate(lines):
        if heading := _heading(line):
            block = block_at(lines, index, () if index in quoted else quoted)
            found[heading["name"]].append(
                WrittenTest(block.start + 1, "\n".join(lines[block.start : block.stop]))
            )
    return dict(found)


def functions_called_in(code: str, text: str) -> list[WrittenTest]:
    """Gives the functions of a file that some code calls. A title may read like one, and is none."""
    called = []
    for name, forms in split(text).items():
        if f"{name}(" in code and re.search(rf"(?<![\w$]){re.escape(name)}\(", code):
            called += [form for form in forms if not _TITLED.match(form.text)]
    return called


def short_name(test: str) -> str:
    """Gives a test's own name, without its file, class or parameters."""
    without_parameters = re.sub(r"\[.*\]$", "", test)
    return without_parameters.rpartition("::")[2].rpartition(" > ")[2]


def forms_of(test: str, text: str | None) -> list[WrittenTest]:
    """Gives what is written under a test's name in one version of a file."""
    if not text or "::" not in test:
        return []
    written = split(text)
    name = short_name(test)
    first_word = re.split(r"[/( ]", name)[0]  # A subtest or a data set follows its function's name.
    if name in written:
        return written[name]
    # Some runners put the titles of the enclosing groups before a test's own.
    endings = [title for title in written if name.endswith(f" {title}")]
    return written.get(max(endings, key=len, default=first_word), [])


def squeezed(forms: list[WrittenTest]) -> list[str]:
    """Gives the forms without their layout, so that a formatter changes nothing."""
    return sorted("".join(form.text.split()) for form in forms)


def is_same(test: str, text: str | None, other_text: str | None) -> bool:
    """Says whether a test is written alike in two versions of a file, or is in neither."""
    return squeezed(forms_of(test, text)) == squeezed(forms_of(test, other_text))


def is_marked(forms: list[WrittenTest]) -> bool:
    return any(_SKIP_OR_FAIL.search(form.text) for form in forms)


def only_adds_tests(old: str, new: str) -> bool:
    """Says whether every old test is there unchanged, and every other old line too, but for imports."""
    written_now = split(new)
    for name, forms in split(old).items():
        if not set(squeezed(forms)) <= set(squeezed(written_now.get(name, []))):
            return False
    new_lines = iter(new.splitlines())
    # Each test of membership uses up the lines before it, so the order has to be the same.
    return all(line in new_lines for line in old.splitlines() if line.strip() and not _IMPORT.match(line))
