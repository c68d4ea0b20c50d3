"""The script that a new oracle starts with, and the prompt that has an agent write its tests.

An oracle runs on a throwaway copy of the project. So on any stack, the script can lay the oracle's files
over that copy and start the project's own runner, with its fixtures and its build.
"""

import re

SCRIPT_NAME = "oracle.sh"
ORACLE_COMMAND = f'sh "$ORACLE/{SCRIPT_NAME}"'

_SCRIPT = """\
# The goal is met when this exits 0. It runs at the top of a throwaway copy of the project, and the agent
# never sees it. Put each test in this folder at the path that it would have in the project.
set -e
if [ -z "$(find "$ORACLE/" -type f ! -name {name})" ]; then
    echo "This oracle has no tests yet." >&2
    exit 1
fi
cp -Rf "$ORACLE/." .

{command}
"""
_PYTEST_ON_OWN_FILES = """\
IFS='
'
export PYTHONPATH=".${{PYTHONPATH:+:$PYTHONPATH}}"
{command} $(cd "$ORACLE" && find . -name 'test*.py' -o -name '*_test.py')"""
_NO_RUNNER = 'echo "This oracle has no tests yet: put the command that runs them here." >&2\nexit 1'

_PROMPT = """\
Write acceptance tests for the goal below. Do not work on the goal itself: someone else will, without
seeing your tests, and your tests then decide whether they have met it.

<goal>
{goal}
</goal>

- This folder is a throwaway copy of the project. Add your tests as new files, where the project keeps its
  tests and in their style. Only test files are kept.
- The tests must fail on the code as it is, because the goal is not met yet, and pass on any correct solution.
- Test behaviour through names that the project or the goal gives. Do not invent names or messages that a
  solution could not know. Use other inputs than the project's tests and the goal's examples, with edge cases.
- Use only what is installed, and no network.
- The tests will be run by {folder}/{name}. Its last line is the test command: change it so that it
  runs your tests and no others. Any other file that you put in {folder} (also $ORACLE) is kept too.
- End with a few lines on what the tests cover, and what they leave out.
"""


def oracle_script(test_command: str | None) -> str:
    command = test_command or _NO_RUNNER
    if re.fullmatch(r"[\w./ -]*\bpytest( -\w+| pythonpath=\w+)*", command):
        command = _PYTEST_ON_OWN_FILES.format(command=command)
    return _SCRIPT.format(name=SCRIPT_NAME, command=command)


def drafting_prompt(goal: str, folder: str) -> str:
    return _PROMPT.format(goal=goal.strip(), folder=folder, name=SCRIPT_NAME)
