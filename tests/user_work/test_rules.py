"""What counts as a secret, and what counts as a lost edit."""

import pytest

from loopwatch.base.secrets import mask, secret_values
from loopwatch.base.text import one_line
from loopwatch.core.rules.lost_edits import is_lost


@pytest.mark.parametrize(
    "template",
    [
        "API_TOKEN={} pytest",
        "env DB_PASSWORD='{}' make",
        "deploy --api-key {} --fast",
        "deploy --token={}",
        '{{"client_secret": "{}"}}',
        "curl -H 'Authorization: Bearer {}' localhost",
        "postgres://me:{}@db/shop",
        "the key is sk-ant-{}.",
        "ghp_{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_a_secret_is_masked_once_and_for_all(template):
    masked = mask(template.format("Zq81xw0Lp3Rt7v"))
    assert "Zq81" not in masked and masked.count("[masked]") == 1 and mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "tests/test_token.py::test_password_reset failed",
        "Used: laps 3 of 20, tokens 1.2M; --tokens 2000000",
        "API_TOKEN=$TOKEN MAX_TOKENS=100000 SSH_KEY_PATH=/home/me/key pytest",
        "sorted(rows, key=lambda row: row.id); the token: missing",
        "task-runner and sk-learn at 3f2a9c1e7b, http://localhost:8080/a@b",
        "2 passed: PASS tests/a.test.js, GIT_AUTHOR_NAME=Someone",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask(text) == text


def test_the_value_of_a_secret_variable_is_masked_even_when_it_is_cut_short():
    variables = {
        "SHOP_KEY": "correct horse",
        "PWD": "/home/someone",
        "USE_AUTH": "disabled",
        "HOME": "/home/me",
    }
    values = secret_values(variables | {"DATABASE_URL": "mysql://me:battery@db"})
    assert values == {"correct horse", "battery"}
    assert mask(one_line("It is correct horse", 17), values) == "It is [masked]…"


COMMITTED = b"def a():\n    return 1\n\ndef z():\n    return 26\n"
PASSAGE = b"def total(rows):\n    amounts = [row.cents for row in rows]\n    return sum(amounts)\n"
MINE = PASSAGE + COMMITTED


@pytest.mark.parametrize(
    ("committed", "mine", "now", "lost"),
    [
        (COMMITTED, MINE, COMMITTED, True),
        (COMMITTED, MINE, COMMITTED.replace(b"26", b"27"), True),  # A reset, and then the job.
        (COMMITTED, MINE, None, True),
        (COMMITTED, MINE, b"print('something else')\n", True),
        (COMMITTED, b"def a():\n    return 1\n", COMMITTED, True),  # Their deletion was undone.
        (None, PASSAGE, b"", True),
        (None, b"\0rows", None, True),
        (COMMITTED, MINE, MINE + b"more\n", False),
        (COMMITTED, MINE, MINE.replace(b"rows", b"lines").replace(b"amounts", b"prices"), False),
        (COMMITTED, COMMITTED.replace(b"return 1", b"TODO"), COMMITTED.replace(b"return 1", b"x = 2"), False),
        (COMMITTED, MINE, MINE.replace(b"    ", b"\t"), False),
        (None, b"broken\n", b"fixed\n", False),
        (None, b"\0rows", b"\0more rows", False),
    ],
)
def test_an_edit_is_lost_when_it_is_undone_and_not_when_it_is_built_on(committed, mine, now, lost):
    assert is_lost(committed, mine, now) == lost


def test_a_passage_that_moved_to_another_file_is_not_lost():
    assert not is_lost(COMMITTED, MINE, COMMITTED, {line.strip() for line in PASSAGE.splitlines()})
