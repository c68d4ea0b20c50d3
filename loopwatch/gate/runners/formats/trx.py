"""Per-test results from TRX, the report of Visual Studio's test platform."""

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.formats.junit import PROLOGUE

_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("Passed", "PassedButRunAborted", "Warning"), "passed"),
    **dict.fromkeys(("NotExecuted", "Inconclusive", "Pending"), "skipped"),
}


def parse(text: str) -> SuiteReport:
    """Reads one document, or several end to end."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(f"<all>{PROLOGUE.sub('', text)}</all>")
    except ElementTree.ParseError:
        return SuiteReport(crash="its TRX file is not valid XML")
    classes = {
        test.get("id"): method.get("className", "").partition(",")[0]
        for test in root.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    results: list[tuple[str, Outcome]] = []
    for result in root.iterfind(".//{*}UnitTestResult"):
        group = classes.get(result.get("testId")) or "trx"
        name = result.get("testName", "").removeprefix(f"{group}.")
        results.append((f"{group}::{name}", _OUTCOMES.get(result.get("outcome", ""), "failed")))
    aborted = any(end.get("outcome") == "Aborted" for end in root.iterfind(".//{*}ResultSummary"))
    return SuiteReport(suite.gather(results), suite.UNFINISHED if aborted else "")
