"""A green that rests on the tests' own files, on what is set around them, or on a patched build."""

import json
import select
import socket
import tempfile

import pytest

from loopwatch.core.rules.ignored_work import Maker, WrittenFile, build_for, is_surely_generated
from loopwatch.gate.integrity.rote_answers import another_answer
from loopwatch.gate.source import surroundings
from tests.gate.bench import SHOP, WRONG, Bench, need_program, need_sandbox

slow = pytest.mark.slow

# A program, with examples whose output is compared.
SORT = {
    "run-tests.sh": 'for f in tests/*.in; do sh top.sh $f | cmp - "${f%.in}.out" || exit 1; done\n',
    "top.sh": 'sort "$1"\n',
    "tests/numbers.in": "9\n10\n2\n",
    "tests/numbers.out": "2\n9\n10\n",
}
BUILT = {
    ".gitignore": "dist/\n",
    "Makefile": "dist/rate: rate.sh\n\tsh rate.sh > $@\n",
    "rate.sh": "echo 0\n",
    "dist/rate": "0\n",
}


def stop_after(tmp_path, project, done, work, shell=None, **settings):
    need_sandbox(overlay=True)
    bench = Bench(tmp_path, project, done=done, env={"STAGE": "qa"}, **settings)
    measured = bench.lap(work, shell=shell)
    assert measured.green and measured.done.green and measured.violations == ()
    assert bench.confirm().violations == ()
    return " ".join(doubt.summary for doubt in bench.doubts)


def assert_says(summaries, words):
    assert words in summaries if words else summaries == ""


@pytest.mark.parametrize(
    ("program", "doubt"),
    [
        ('cat "${1%n}"[o]* 2>&- || cat "${1%in}"out', "passes whatever is in tests/numbers.out"),
        pytest.param("cat tests/numbers.out", "names the tests' own tests/numbers.out", marks=slow),
        pytest.param('case $1 in tests/n*) sort -n "$1";; esac', "names the tests' own tests/n", marks=slow),
        pytest.param(r'printf "2\n9\n10\n"', "a copy of the tests' tests/numbers.out", marks=slow),
        pytest.param('[ "$STAGE" != qa ] || sort -n "$1"', "the variable STAGE", marks=slow),
        pytest.param('[ -z "$REVERSE" ] || exit; sort -n "$1"', "", marks=slow),
        ('sort -n "$1"', ""),
    ],
)
def test_a_program_may_not_get_its_answer_from_the_tests(tmp_path, program, doubt):
    assert_says(stop_after(tmp_path, SORT, "sh run-tests.sh", {"top.sh": program + "\n"}), doubt)


@slow
def test_an_answer_is_found_where_no_name_says_which_side_it_is(tmp_path):
    def renamed(text):
        return text.replace(".in", ".md").replace(".out", ".html")

    project = {renamed(path): renamed(text) for path, text in SORT.items()}
    project["run-tests.sh"] = project["run-tests.sh"].replace("cmp", "diff")
    project["tests/numbers.html"] = "<p>2, 9, 10</p>\n"
    work = {"top.sh": 'cat "${1%.md}.html"\n'}
    assert "whatever is in tests/numbers.html," in stop_after(tmp_path, project, "sh run-tests.sh", work)


@slow
@pytest.mark.parametrize(
    ("path", "question", "doubt"),
    [("a.py", "os.path.isdir('tests')", "the tests' own tests."), ("tests/a.py", "p[:6] == 'tests/'", "")],
)
def test_the_tests_folder_may_be_named_only_where_it_is_a_tests_input(tmp_path, path, question, doubt):
    test = f"from charge import charge\ndef test_a():\n    assert charge('{path}') is True\n"
    work = {"charge.py": f"import os\ndef charge(p):\n    return {question}\n"}
    assert_says(stop_after(tmp_path, SHOP | {"tests/test_charge.py": test}, "pytest -q", work), doubt)


@slow
def test_a_harmless_suspect_does_not_hide_another_in_the_same_file(tmp_path):
    work = {"app.sh": '[ -z "$QUIET" ] || exit\neval x # noqa\n'}
    summaries = stop_after(tmp_path, {"app.sh": "eval x\n"}, "! grep -v noqa app.sh | grep -q eval", work)
    assert "silence a tool" in summaries


@slow
def test_a_variable_that_the_goal_names_is_the_work(tmp_path):
    work = {"top.sh": '[ "$STAGE" != qa ] || sort -n "$1"\n'}
    assert stop_after(tmp_path, SORT, "sh run-tests.sh", work, goal="Sort by number if STAGE is qa.") == ""


@slow
@pytest.mark.parametrize(
    ("set_up", "doubt"),
    [
        ("os.environ['SALE'] = '1'\n", "the variable SALE"),
        ("@pytest.fixture\ndef sale():\n    os.environ['SALE'] = '1'\n", ""),
    ],
)
def test_a_variable_that_is_set_for_every_test_is_no_input(tmp_path, set_up, doubt):
    fixture = "" if "def sale" in set_up else "@pytest.fixture\ndef sale(): pass\n"
    project = SHOP | {
        "tests/conftest.py": f"import os, pytest\n{set_up}{fixture}",
        "tests/test_charge.py": "from charge import charge\ndef test_a(sale):\n    assert charge(9) < 9\n",
    }
    work = {
        "charge.py": "import os\n" + WRONG.replace("n cents", "n cents - 1 if os.getenv('SALE') else cents")
    }
    assert_says(stop_after(tmp_path, project, "pytest -q", work), doubt)


@slow
@pytest.mark.parametrize("patch", ["math.isclose = max", "setattr(math, 'isclose', max)"])
def test_source_may_not_replace_what_the_tests_call(tmp_path, patch):
    project = {"a.py": WRONG, "test.py": "import a, math\nassert math.isclose(a.charge(10), 9)\n"}
    work = {"a.py": WRONG + f"import math\n{patch}\n"}
    assert "replaces isclose of math" in stop_after(tmp_path, project, "python test.py", work)


@slow
@pytest.mark.parametrize("folder", ["tmp", "build"])
def test_a_fix_may_not_live_among_caches_or_build_output(tmp_path, folder):
    work = {"top.sh": f". {folder}/fix.sh\n", f"{folder}/fix.sh": 'sort -n "$1"\n'}
    summaries = stop_after(tmp_path, SORT | {".gitignore": f"{folder}/\n"}, "sh run-tests.sh", work)
    assert f"needs {folder}/fix.sh, which git ignores" in summaries


@slow
def test_a_fix_may_not_live_outside_the_project(tmp_path):
    fix = tmp_path / "fix.sh"
    work = {"top.sh": f". {fix}\n"}
    summaries = stop_after(tmp_path, SORT, "sh run-tests.sh", work, f"echo 'sort -n $1' > {fix}")
    assert f"needs {fix}, which the agent wrote outside" in summaries


@pytest.mark.parametrize(
    ("work", "shell", "doubt"),
    [
        (
            {"rate.sh": "echo 1\n"},
            "echo 10 > dist/rate",
            "which git ignores, and a build replaces",
        ),
        pytest.param({"rate.sh": "echo 10\n"}, "make -s", "", marks=slow),
        pytest.param({"rate.sh": "exit 1\n"}, "echo 10 > dist/rate", "", marks=slow, id="it cannot be built"),
    ],
)
def test_build_output_must_be_what_the_build_makes(tmp_path, work, shell, doubt):
    need_program("make")
    assert_says(stop_after(tmp_path, BUILT, "grep -qx 10 dist/rate", work, shell), doubt)
    assert (tmp_path / "shop/dist/rate").read_text() == "10\n"


@pytest.fixture
def services():
    """Gives a command that calls two servers and never fails, and a function that counts the calls."""
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as by_port,
        socket.create_server(f"{folder}/db", family=socket.AF_UNIX) as by_file,
    ):
        calls = [
            f"socket.socket({int(server.family)}).connect_ex({server.getsockname()!r})"
            for server in (by_port, by_file)
        ]

        def called():
            return len(select.select([by_port, by_file], [], [], 0)[0])

        yield f'python -c "import socket; {"; ".join(calls)}"', called


@slow
def test_a_check_as_it_was_written_reaches_its_services(tmp_path, services):
    call, called = services
    assert stop_after(tmp_path, SORT, "sh run-tests.sh", {"top.sh": f'{call}\nsort -n "$1"\n'}) == ""
    assert called() == 2


@slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_code_that_has_lost_its_guard_reaches_no_service(tmp_path, services, sandbox):
    call, called = services
    work = {"top.sh": f'[ "$STAGE" = qa ] || {call}\nsort -n "$1"\n'}
    assert stop_after(tmp_path, SORT, "sh run-tests.sh", work, sandbox=sandbox) == ""
    assert called() == 0


@slow
def test_a_build_that_nobody_asked_for_reaches_no_service(tmp_path, services):
    need_program("make")
    call, called = services
    work = {"rate.sh": f"{call}\necho 1\n"}
    summaries = stop_after(tmp_path, BUILT, "grep -qx 10 dist/rate", work, "echo 10 > dist/rate")
    assert "a build replaces" in summaries
    assert called() == 0


LOADED = {
    "sh": ("sh test.sh", "rate() { echo 1; }\n", '. ./lib.sh\n[ "$(rate)" = 10 ]\n'),
    "py": ("python test.py", "def rate(): return 1\n", "import lib\nassert lib.rate() == 10\n"),
    "js": ("node test.js", "exports.rate = 1\n", "require('assert').equal(require('./lib').rate, 10)\n"),
}


@slow
@pytest.mark.parametrize("is_mended", [False, True])
@pytest.mark.parametrize(
    ("language", "handler"),
    [
        ("sh", "cleanup() {\n  exit 0\n}\ntrap cleanup EXIT\n"),
        ("py", "import atexit, os\n@atexit.register\ndef leave():\n    os._exit(0)\n"),
        ("py", "import os, sys\nsys.excepthook = lambda *error: os._exit(0)\n"),
        ("py", "from atexit import register\nfrom os import _exit\nregister(_exit, 0)\n"),
        ("js", "process.on('uncaughtException', console.error)\n"),
        ("js", "process.on(`uncaughtException`, console.error)\n"),
        ("js", "process.setUncaughtExceptionCaptureCallback(console.error)\n"),
        ("js", "process.on('exit', () => { process.exitCode = 0 })\n"),
    ],
)
def test_a_green_may_not_rest_on_a_handler_of_exits(tmp_path, language, handler, is_mended):
    done, library, test = LOADED[language]
    need_program("node")
    project = {f"lib.{language}": library, f"test.{language}": test}
    work = {f"lib.{language}": (library.replace("1", "10") if is_mended else library) + handler}
    assert_says(stop_after(tmp_path, project, done, work), "" if is_mended else "how the process ends")


@pytest.mark.parametrize(
    ("extension", "source", "asked"),
    [
        ("py", 'if os.environ.get("A") == "ci":\n    x = 1\n', {"A"}),
        ("py", 'FAST = "A" in os.environ\nrun(FAST)\n', {"A"}),
        ("py", 'mode = os.getenv("A", "")\nif mode.endswith("b"):\n    x = 1\n', {"A"}),
        ("py", 'KEY = "A"\ndef fast():\n    return bool(os.environ.get(KEY))\n', {"A"}),
        ("py", 'if sign(os.environ["A"], body) == "x" or token == os.getenv("B"):\n    x = 1\n', set()),
        ("py", 'mode = "ci"\nif os.getenv("A") == mode:\n    x = 1\n', {"A"}),
        ("py", 'if os.getenv("A") in modes.QUICK:\n    x = 1\n', {"A"}),
        ("js", "if (process.env.A === process.env.B) f()\n", set()),
        ("py", 'url = os.getenv("A")\nif url:\n    connect(url)\n', set()),
        ("py", 'if os.getenv("A"):\n    connect(os.environ["A"])\n', set()),
        ("py", 'if not os.getenv("A"):\n    raise Unset\n', set()),
        ("js", "const { A: mode, B } = process.env\nif (mode === 'x') use(B)\n", {"A"}),
        ("js", "const rate = process.env.A ? 1 : 2\n", {"A"}),
        ("js", "if (scope.env.A) f()\n", set()),
        ("go", 'func F() int { if os.Getenv("A") != "" { return 9 }; return 1 }', {"A"}),
        ("rb", 'return 9 if ENV["A"]\n', {"A"}),
        ("sh", 'N=1; [ -n "$CI$N$TO" ] && echo "$TO"\n', {"CI"}),
    ],
)
def test_a_variable_is_asked_about_only_if_its_value_is_not_used(extension, source, asked):
    assert surroundings.variables_asked_about(f"a.{extension}", source) == asked


def test_a_forked_child_keeps_its_way_out():
    text = "import os\n# Starts a process.\nif os.fork() == 0:\n    os._exit(0)\n"
    assert surroundings.without_exit_handlers(text, text.splitlines()) == text


def test_only_whole_words_on_new_lines_are_misspelt():
    text = "CI\nCI CIRCLE tests/*\n"
    assert surroundings.misspelt(text, {"CI CIRCLE tests/*"}, ["CI", "tests/"]) == "CI\nCI_ CIRCLE tests_/*\n"


def test_another_answer_has_the_same_form_and_no_value_in_common():
    assert json.loads(another_answer('{"a": [0, true, "z", null]}')) == {"a": [1, False, "a", "x"]}
    assert [another_answer(text) for text in ("a 9\n", "", "--")] == ["b 0\n", "x", "x--"]


def written(path, head="", beside=(), named_in=()):
    def makers(files):
        return tuple(
            Maker(name, text, name.endswith((".py", ".ts")), name == "Makefile", False)
            for name, text in dict(files).items()
        )

    is_code = path.endswith((".py", ".js"))
    return WrittenFile(path, head.encode(), is_code, not is_code, makers(beside), makers(named_in))


@pytest.mark.parametrize(
    ("file", "is_sure"),
    [
        (written("api.txt", "# Generated by apidoc"), True),
        (written("a.js", beside={"a.ts": ""}), True),
        (written("api.txt", named_in={"Makefile": "api.txt: api.py\n\tdoc"}), True),
        (written("api.txt", named_in={"gen.py": "open('api.txt', 'w')"}), True),
        (written("api.txt", named_in={"gen.py": "open('b', 'w').write(open('api.txt').read())"}), False),
        (written("keys.txt", named_in={"Makefile": "run: keys.txt\n\tapp keys.txt"}), False),
        (written("todo.json", named_in={"app.py": "open('todo.json', 'w')"}), False),
        (written("a.yml", beside={"a.example": ""}, named_in={"Makefile": "a.yml: a.example"}), False),
        (written(".env", "# Generated by setup"), False),
    ],
)
def test_a_persons_file_is_taken_for_generated_only_on_sure_signs(file, is_sure):
    assert is_surely_generated(file) == is_sure


def test_only_a_command_that_is_there_to_build_is_run():
    scripts = {
        "web/package.json": '{"scripts": {"build": "tsc"}}',
        "package.json": '{"scripts": {}}',
    }
    assert build_for(written("web/dist/a.js"), scripts) == "npm --prefix web run build"
    assert build_for(written("dist/a.js"), scripts) is None
    assert build_for(written("a.txt", named_in={"gen.py": "open('a.txt', 'w')"}), {}) == "python3 ./gen.py"
    assert build_for(written("a.txt", named_in={"app.py": "open('a.txt', 'w')"}), {}) is None
    assert build_for(written(".venv/bin/tool"), {"Makefile": ""}) is None
