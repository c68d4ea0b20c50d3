"""Loaded by each Python that a check starts, of any version from 3.7. It waits for a test runner."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _RunnerWatch:
    """Hears of every import."""

    def find_spec(self, name: str, *_: Any) -> Any:
        if name == "coverage":
            return __import__("loopwatch_coverage").spec_that_omits_the_hooks()
        if "LOOPWATCH_REPORTS" not in os.environ:
            return None
        if name == "_pytest.config":
            plugins = os.environ.get("PYTEST_PLUGINS", "").split(",")
            os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [*plugins, "loopwatch_pytest"]))
        elif name == "unittest.runner":  # By now, unittest.result and unittest.loader are loaded.
            hook = __import__("loopwatch_unittest")
            hook.listen(sys.modules["unittest.result"].TestResult)
            hook.narrow(sys.modules["unittest.loader"].TestLoader)
        elif name in ("tox", "nox"):
            __import__("loopwatch_tox").pass_environment_on()
        return None


def _load_the_shadowed_one() -> None:
    here = os.path.dirname(__file__)
    path, ours = sys.path[:], sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in path if folder != here]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        sys.path.insert(path.index(here) if here in path else len(path), here)


sys.meta_path.insert(0, _RunnerWatch())
_load_the_shadowed_one()
