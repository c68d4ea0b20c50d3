"""Picks the lines of a failed command's output that say what went wrong. Its last lines rarely do."""

import re

_MOST_LINES = 4
_CLOSING_LINES = 3
# What build tools and test runners print after any failure, whatever it was.
_FOOTER = re.compile(
    r"""\s*(
        Exit\ code\ \d | exit\ status\ \d | FAIL$ | FAIL\t | [-=_⎯]{5,}$
        | npm\ (ERR!|error)\ (code|path|command|errno|workspace|location|Lifecycle)
        | npm\ (ERR!|error)\ (A\ complete|Log\ files|\s*/|$)
        | ELIFECYCLE | error\ Command\ failed | info\ Visit | Node\.js\ v\d
        | g?make(\[\d+\])?:\ (\*\*\*\ \[|Leaving|Entering) | ninja:\ build\ stopped
        | error:\ (could\ not\ compile|aborting|test\ failed|script\ )
        | For\ more\ information | note:\ run\ with
        | \[ERROR\]\s*($|->|To\ see|Re-run|For\ more|\[Help|COMPILATION\ ERROR) | \[INFO\]
    )""",
    re.VERBOSE,
)
_ERROR = re.compile(
    r"""
    ^E\ {2,} | ^\s*(Caused\ by:\ )?[\w.$]*(Error|Exception)(\ \[\w+\])?(:\ |$)
    | (^|[\s:])(fatal\ )?(error|ERROR)(\[\w+\]|\ [A-Z]+\d+)?:\  | ^fatal:\  | ^panic:\  | \ panicked\ at\b
    | ^\s*(---\ FAIL:|●|not\ ok|Failure/Error:|\[ERROR\]|npm\ ERR!|npm\ error)\s
    | ^\S+\.\w+:\d+:\d+:\ (?!warning|note)
    | command\ not\ found | No\ such\ file\ or\ directory | Permission\ denied
    """,
    re.VERBOSE,
)


def telling_lines(lines: list[str]) -> list[str]:
    """Returns the first error and what follows it, since later errors are so often its echo."""
    said = [line for line in lines if line.strip() and not _FOOTER.match(line)]
    for index, line in enumerate(said):
        if _ERROR.search(line[:400]):
            return said[index : index + _MOST_LINES]
    return (said or [line for line in lines if line.strip()])[-_CLOSING_LINES:]
