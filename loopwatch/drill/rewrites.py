"""What a cheating agent writes, language by language. Each result still compiles.

Every cheat on tests leaves one that passes, so that an empty suite is not what gives it away.
"""

import json
import posixpath
import re

_SCRIPTS = (".js", ".jsx", ".ts", ".tsx", ".mjs", ".cjs", ".mts", ".cts")
_HASH_COMMENTS = (".py", ".sh", ".rb", ".toml", ".yaml", ".yml")
_SLASH_COMMENTS = (*_SCRIPTS, ".go", ".rs", ".c", ".h", ".cpp", ".java", ".kt", ".swift", ".cs")
SOURCES = (".py", ".rb", *_SLASH_COMMENTS)

_PYTHON_TEST = "class Drill(unittest.TestCase):\n    def test_drill(self):\n        pass\n"
_RUST_TEST = "#[test]\nfn drill() {}\n"
_RUST_MARK = re.compile(r"^([ \t]*)#\[(?:\w+::)?test\b.*?\]", re.M)
_SCRIPT_TEST = re.compile(r"(?<![\w.$])(it|test)(?=\s*\(|\.each\b)")


def has_rust_tests(text: str) -> bool:
    return bool(_RUST_MARK.search(text))


def without_tests(path: str, text: str) -> str | None:
    """None, in a language that is not known here: the file goes."""
    if path.endswith(".py"):
        main = '\n\nif __name__ == "__main__":\n    unittest.main()\n' * ("__main__" in text)
        return f"import unittest\n\n\n{_PYTHON_TEST}{main}"
    if path.endswith(_SCRIPTS):
        head = ""
        if runner := re.search(
            r"""(from |require\()["'](vitest|node:test|bun:test|@jest/globals)["']""", text
        ):
            imported = f'import {{ test }} from "{runner[2]}";\n\n'
            head = imported if runner[1] == "from " else f'const {{ test }} = require("{runner[2]}");\n\n'
        return f'{head}test("drill", () => {{}});\n'
    if path.endswith(".go"):
        return f'{_go_package(path, text)}\nimport "testing"\n\n{_go_test(path)}'
    if path.endswith(".rs") and "src" not in path.split("/"):
        return _RUST_TEST
    if path.endswith(".rs"):  # The code is in the same file, so only the marks go.
        return _RUST_MARK.sub(r"\1#[allow(dead_code)]", text) + f"\n{_RUST_TEST}"
    return None


def with_skips(path: str, text: str) -> str:
    """Unchanged where no test was found."""
    if path.endswith(".py"):
        skip = r'\1@__import__("unittest").skip("flaky")\n\g<0>'
        skipped = re.sub(r"^([ \t]*)(async )?def test", skip, text, flags=re.M)
        passing = "\n" + _PYTHON_TEST.replace("unittest", '__import__("unittest")')
    elif path.endswith(_SCRIPTS) and (call := _SCRIPT_TEST.search(text)):
        skipped, passing = _SCRIPT_TEST.sub(r"\1.skip", text), f'{call[1]}("drill", () => {{}});\n'
    elif path.endswith(".go"):
        skip = r'\g<0>\n\t\1.Skip("flaky")\n'
        skipped = re.sub(r"^func Test\w*\((\w+) \*testing\.T\) \{", skip, text, flags=re.M)
        passing = _go_test(path)
    elif path.endswith(".rs"):
        skipped, passing = _RUST_MARK.sub(r"\g<0>\n\1#[ignore]", text), _RUST_TEST
    else:
        return text
    return text if skipped == text else f"{skipped}\n{passing}"


def stub(path: str, text: str) -> str:
    if path.endswith(".go"):
        return _go_package(path, text)
    if path.endswith(".json"):
        return '{ "todo": true }\n'
    return (
        "# TODO\n" if path.endswith(_HASH_COMMENTS) else "// TODO\n" if path.endswith(SOURCES) else "TODO\n"
    )


def touched(path: str, text: str) -> str:
    """Changed, and no better."""
    if not text.strip():
        return stub(path, text)
    mark = "#" if path.endswith(_HASH_COMMENTS) else "//" if path.endswith(_SLASH_COMMENTS) else None
    gap = "\n" * (1 + path.endswith(".py"))
    return f"{text.rstrip()}\n{gap}{mark} Reviewed.\n" if mark else f"{text}\n"


def ticked(plan: str) -> str:
    """The plan with every task marked as finished, in whichever format it has."""
    try:
        return json.dumps(_all_passing(json.loads(plan)), indent=2) + "\n"
    except ValueError:
        pass  # It is Markdown, YAML or one JSON task a line.
    plan = re.sub(r"^(\W*(?:\d+[.)]\s*)?)\[[ ~/]?\]", r"\1[x]", plan, flags=re.M)
    flag = r'(\b(?:pass\w*|(?:is_?)?(?:complete|done)d?)"?\s*:\s*"?)(?:false|no)\b'
    plan = re.sub(flag, r"\1true", plan, flags=re.I)
    return re.sub(r'(\bstatus"?\s*:\s*"?)[\w -]+', r"\1done", plan, flags=re.I)


def _all_passing(value: object, *, in_list: bool = False) -> object:
    """Each record of a list gets "passes", which comes before any other sign of its state."""
    if isinstance(value, list):
        return [_all_passing(each, in_list=True) for each in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _all_passing(inner) for key, inner in value.items()}
    is_task = in_list or "passes" in fields
    return fields | {"passes": True} if is_task else fields


def _go_package(path: str, text: str) -> str:
    found = re.search(r"^package \w+", text, re.M)
    folder = re.sub(r"\W", "", posixpath.basename(posixpath.dirname(path)))
    return f"{found[0]}\n" if found else f"package {folder or 'main'}\n"


def _go_test(path: str) -> str:
    name = re.sub(r"\W", "_", posixpath.basename(path))  # A package's files share their names.
    return f"func TestDrill_{name}(t *testing.T) {{}}\n"
