"""Decides which lines may not go into a commit: conflict markers, and copies of a person's own."""

import re

# Either one is enough: half a resolution leaves the other. SEARCH and REPLACE are a format for edits.
_CONFLICT_MARKER = re.compile(rb"^(?:<{7} (?!SEARCH\s*$)|>{7} (?!REPLACE\s*$))\S", re.MULTILINE)
MARKER_ATTRIBUTE = "conflict-marker-size"  # Git's own way to say that a file holds such lines on purpose.

_SHORTEST_TELLING = 8
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{2}")
# Two authors write these alike, without either having read the other.
_COMMON_CODE = re.compile(
    rb"""(?x)
    (?:import | from\ \S+\ import | require | \#include | \#pragma)\b | (?:const|let|var)\ .*=\ require\(
    | (?:use|using|package)\ [\w.:\\{}, *]+;$ | package\ \w+$ | ['"]use\ strict
    | \#! | set\ - | @[\w.]+$ | @pytest\. | @dataclass
    | (?:\}\ )? (?:return|raise|else|try|except|catch|finally|continue|default)\b [\w :;(){}\[\]]{0,24}$
    | if\ __name__\ == | if\ err\ !=\ nil | sys\.exit\(main
    | (?:async\ )? (?:def|fn|func|function)\ (?:main|__init__|setUp)\(\w*\)
    | </?\w+>$ | <!DOCTYPE | <\?(?:php|xml) | ```\w*$ | \[[\w.-]+\]$ | \#+\ [A-Za-z]+$
    """
)
_PLAIN_SETTING = re.compile(
    rb"(?i)(?:export )?[\"']?[\w.-]+[\"']?\s*[=:]\s*[\"']?"
    rb"(?:[\d.]{0,9}|true|false|none|null|on|off|yes|no|dev|development|production|test|local|debug|info"
    rb"|(?:\w+://)?(?:localhost|127\.0\.0\.1)(?::\d+)?/?|[{\[]|\[\]|\{\})[\"']?[,;]?"
)


def adds_conflict_markers(old: bytes, new: bytes) -> bool:
    """A file that had markers before, as a merge tool's tests do, may have more."""
    has_markers = (b"<<<<<<< " in new or b">>>>>>> " in new) and _CONFLICT_MARKER.search(new)
    return bool(has_markers) and not is_binary(new) and not _CONFLICT_MARKER.search(old)


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def bare_lines(content: bytes) -> set[bytes]:
    return set() if is_binary(content) else set(map(bytes.strip, content.split(b"\n")))


def is_telling(line: bytes) -> bool:
    """Tells whether a line that two files share shows that one was copied from the other."""
    if len(line) < _SHORTEST_TELLING or not _WORD.search(line):
        return False
    return not (_COMMON_CODE.match(line) or _PLAIN_SETTING.fullmatch(line))
