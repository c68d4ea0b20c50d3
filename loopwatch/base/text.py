"""Text from outside: files as people save them, and output that must not command a terminal."""

import codecs
import re
import shlex

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_ESCAPE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]?"  # Cursor movement and colour.
    r"|(?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f])[^\x07\x1b\x9c\n]*(?:\x07|\x1b\\|\x9c)?"  # Titles, the clipboard.
    r"|\x1b[ -/]*[0-~]?"
)
_COLOUR = re.compile(r"\x1b\[[0-9;:]{0,64}m")
# Direction overrides can make a line read as something else; surrogates cannot be printed.
_CONTROL = "\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff"
_UNSAFE = re.compile(f"{_ESCAPE.pattern}|[{_CONTROL}]")


def decode(content: bytes) -> str:
    """Reads a text file in whichever way an editor saved it, with plain line ends."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS if content.startswith(mark)), None)
    head = content[:200]
    if encoding is None and head.count(0) * 3 > len(head):
        encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        text = content.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError:
        text = content.decode(encoding or "cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def pasting_slip(text: str) -> str:
    """Says what a file that cannot be parsed picked up from a web page or a word processor, as a sentence."""
    for pattern, slip in (
        (r"\A\s*```", "It starts with a Markdown fence."),
        ("[“”‘’]", "It has curly quotes."),
        ("\u00a0", "It has a non-breaking space."),
    ):
        if re.search(pattern, text):
            return f" {slip}"
    return ""


def safe(text: str, *, colour: bool = False) -> str:
    """Drops every control code but line ends, tabs and, if asked, colour. A carriage return overwrites."""
    text = _UNSAFE.sub(lambda found: found[0] if colour and _COLOUR.fullmatch(found[0]) else "", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(safe(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def shell_word(text: str) -> str:
    """Quotes a word of a command that is shown. What cannot be shown is spelled out, so it can be pasted."""
    if text.isprintable():
        return shlex.quote(text)

    def spelled(letter: str) -> str:
        if letter.isprintable() and letter not in "\\'":
            return letter
        return "".join(f"\\{byte:03o}" for byte in letter.encode(errors="surrogateescape"))

    return f"$'{''.join(map(spelled, text))}'"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: "tuple[str, ...] | list[str]", most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
