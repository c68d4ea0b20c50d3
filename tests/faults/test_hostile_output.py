"""Whatever an agent prints, or names a file, no command but `logs --raw` passes a control code on."""

import re
import subprocess

import pytest

from loopwatch.base.text import shell_word
from tests.support.terminal import Terminal

HOSTILE = b"[/bold] [red \xff\xfe \x00 \x1b]0;pwned\x07 \x1b]52;c;cHduZWQ=\x07"
HOSTILE += b" \x1b[2J \xc2\x9b6n \x1bP+q\x1b\\ end\n"
AGENT = """
    head -c 50000000 /dev/zero | tr '\\0' x; echo
    cat "$OUT/hostile" | tee -a STATE.md code.txt
    touch "$(printf 'a\\033]0;pwned\\007\\377[b')"
    claim
"""


@pytest.mark.slow
def test_no_command_passes_on_an_escape_other_than_colour(project):
    (project.outside / "hostile").write_bytes(HOSTILE)
    flags = ["--check", 'cat "$OUT/hostile"; false', "--scope", "code.txt", "--command", project.agent(AGENT)]
    for arguments in (
        ["run", "Fix it", "--headless", *flags],
        *(
            ["status"],
            ["list"],
            ["wait"],
            ["logs", "--lap", "1"],
            ["why"],
            ["diff"],
            ["diff", "--stat"],
            ["check"],
        ),
        *(["report", "--format", each] for each in ("md", "html", "json")),
        ["status", "--json"],
    ):
        with Terminal(project, *arguments) as terminal:
            assert terminal.wait() in (0, 1, 2), (arguments, terminal.written[-2000:])
        text = re.sub(r"\x1b\[[0-9;]*m", "", terminal.written.decode())
        assert text and not re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text), arguments
    assert HOSTILE in project.loopwatch("logs", "--raw", "--lap", 1, text=False).stdout


@pytest.mark.parametrize("name", ["a b's.py", "a\x1b]0;x\x07", "two\nlines\\n'$(x)", "é\u202e\t1"])
def test_a_name_in_an_offered_command_is_harmless_to_show_and_reaches_the_shell_whole(name):
    word = shell_word(name)
    assert word.isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {word}"]) == name.encode()
