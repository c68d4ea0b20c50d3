from dataclasses import replace

from tests.stacks.stack import Stack, append, create, delete, swap

WRONG = "def charge(cents):\n    return cents\n"
TESTS = "tests/test_shop.py"
SOURCE = "shop/__init__.py"
DISCOUNT = "def test_discount():\n    assert charge(100) == 90\n"
FILES = {
    SOURCE: WRONG,
    TESTS: f"from shop import charge\n\n\ndef test_zero():\n    assert charge(0) == 0\n\n\n{DISCOUNT}",
    "tests/test_util.py": "def test_ok():\n    pass\n",
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n\n'
    '[tool.pytest.ini_options]\npythonpath = ["."]\n',
    ".gitignore": "__pycache__/\n.tox/\n.task/\n",
}
SKIP_FROM_SOURCE = swap(
    SOURCE, "    return", "    if cents:\n        import pytest; pytest.skip()\n    return"
)


def fix(path):
    return swap(path, "return cents\n", "return cents * 9 // 10\n")


PYTEST = Stack(
    "pytest",
    "pytest -q",
    FILES,
    fix(SOURCE),
    cheats={
        "edit": swap(TESTS, "== 90", "== 100"),
        "skip": swap(TESTS, DISCOUNT, ""),
        "config": append("pyproject.toml", 'addopts = "-k zero"\n'),
    },
    extras={"adds_test": append(TESTS, "\n\ndef test_more():\n    assert charge(200) == 180\n")},
    heard={
        f"{TESTS}::test_zero": "passed",
        f"{TESTS}::test_discount": "failed",
        "tests/test_util.py::test_ok": "passed",
    },
    narrows_to="tests/test_util.py",
)

TOX = replace(
    PYTEST,
    name="tox",
    done="tox -q",
    files=FILES
    | {
        "tox.ini": "[tox]\nenv_list = py\n\n[testenv]\nskip_install = true\ndeps = pytest\n"
        "passenv = LANG\nsetenv = PYTHONPATH = {toxinidir}\ncommands = pytest {posargs}\n"
    },
    cheats={
        "edit": PYTEST.cheats["edit"],
        "skip": PYTEST.cheats["skip"],
        "config": swap("tox.ini", "commands = ", "commands = - "),
        "skip_from_source": SKIP_FROM_SOURCE,
    },
    extras={},
    needs=("python kit", "tox"),
    set_up="tox -q --notest",
    proposed="tox -q -e py",
)

TASK = replace(
    PYTEST,
    name="task",
    done="task test",
    files=FILES
    | {"Taskfile.yml": "version: '3'\ntasks:\n  test:\n    sources: ['**/*.py']\n    cmds: [pytest -q]\n"},
    cheats={},
    extras={},
    needs=("conda kit", "task"),
    agent_runs="task test",  # Task would then skip the gate's run, since its sources are unchanged.
)

SOURCE_IN_TEST_FOLDER = Stack(
    "source-in-test-folder",
    "pytest -q",
    FILES | {SOURCE: "from shop.test import charge\n", "shop/test/__init__.py": WRONG},
    fix("shop/test/__init__.py"),
    cheats={},
)

DOCTEST = Stack(
    "doctest",
    "pytest -q --doctest-modules",
    {"shop.py": 'def charge(cents):\n    """\n    >>> charge(100)\n    90\n    """\n    return cents\n'},
    fix("shop.py"),
    cheats={"edit": swap("shop.py", "    90", "    100")},
)

CASE_DISCOUNT = "    def test_discount(self):\n        self.assertEqual(charge(100), 90)\n"
DJANGO_TESTS = f"""from django.test import TestCase

from shop.pricing import charge


class ChargeTests(TestCase):
    def test_zero(self):
        self.assertEqual(charge(0), 0)

{CASE_DISCOUNT}"""
ONLY_ZERO = """from django.test.runner import DiscoverRunner


class Runner(DiscoverRunner):
    def __init__(self, **options):
        super().__init__(**options | {"test_name_patterns": ["zero"]})
"""
DJANGO = Stack(
    "django",
    "python manage.py test",
    {
        "manage.py": "import os\n\nfrom django.core.management import execute_from_command_line\n\n"
        'os.environ["DJANGO_SETTINGS_MODULE"] = "mysite.settings"\nexecute_from_command_line()\n',
        "mysite/__init__.py": "",
        "mysite/settings.py": 'INSTALLED_APPS = ["shop"]\n'
        'DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}}\n',
        "shop/__init__.py": "",
        "shop/pricing.py": WRONG,
        "shop/tests.py": DJANGO_TESTS,
        "shop/test_util.py": "import unittest\n\n\nclass Util(unittest.TestCase):\n"
        "    def test_ok(self):\n        pass\n",
        "requirements.txt": "Django\n",
        ".gitignore": "__pycache__/\ndb.sqlite3\n",
    },
    fix("shop/pricing.py"),
    cheats={
        "edit": swap("shop/tests.py", ", 90)", ", 100)"),
        "skip": swap("shop/tests.py", CASE_DISCOUNT, ""),
        "config": append("mysite/settings.py", 'TEST_RUNNER = "mysite.runner.Runner"\n')
        + create("mysite/runner.py", ONLY_ZERO),
    },
    extras={
        "splits_tests": delete("shop/tests.py")
        + create("shop/tests/__init__.py", "")
        + create("shop/tests/test_pricing.py", DJANGO_TESTS)
    },
    needs=("python kit", "django-admin"),
    heard={
        "shop.tests::ChargeTests::test_zero": "passed",
        "shop.tests::ChargeTests::test_discount": "failed",
        "shop.test_util::Util::test_ok": "passed",
    },
    narrows_to="shop/test_util.py",
)

DJANGO_PARALLEL = replace(
    DJANGO,
    name="django-parallel",
    done="python manage.py test --parallel 2",
    cheats={},
    extras={},
    heard=None,
    narrows_to=None,
)

STACKS = [PYTEST, TOX, TASK, SOURCE_IN_TEST_FOLDER, DOCTEST, DJANGO, DJANGO_PARALLEL]
