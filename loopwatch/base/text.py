"""Text from outside: files as people save them, and output that must not command a terminal."""

import re
import shlex

from loopwatch.base.errors import BadInput

_SAVED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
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
    """Reads what a program wrote. A character that is cut or damaged spoils only itself."""
    return _with_plain_line_ends(content.decode("utf-8-sig", errors="replace"))


def decode_saved(content: bytes, name: str) -> str:
    """Reads a file that a person saved, in whichever way their editor chose."""
    text = decode(content)
    # The library ranks by how odd a text looks, and takes some short files of valid UTF-8 for something else.
    if "\ufffd" not in text and "\0" not in text:
        return text
    from charset_normalizer import from_bytes

    # However odd the text looks, and whatever encoding it speaks of.
    found = from_bytes(content, cp_isolation=_SAVED_ENCODINGS, threshold=1, preemptive_behaviour=False).best()
    if found is None:
        raise BadInput(f"{name} is not text, or is damaged. Save it as UTF-8.")
    return _with_plain_line_ends(str(found))


def _with_plain_line_ends(text: str) -> str:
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


def paragraphs(*sections: str) -> str:
    return "\n\n".join(section for section in sections if section) + "\n"


def fenced(text: str) -> str:
    """Puts the text in a fence that no line inside it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence, text.strip("\n"), fence])
