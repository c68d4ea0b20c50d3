import os
import shutil
from pathlib import Path

import psutil
import pytest

from tests.support.project import Project, wait_until


class Visitor(Project):
    """A project at a path with a space, whose commands keep their temporary files where a test can look."""

    def __init__(self, root, path):
        super().__init__(root / "my work", path)
        self.temporary = self.root / "temporary files"
        self.temporary.mkdir()
        self.env["TMPDIR"] = str(self.temporary)

    def keep_only(self, wanted):
        """A PATH with only the programs that `wanted` accepts."""
        programs = self.root / "programs"
        programs.mkdir()
        for folder in self.env["PATH"].split(os.pathsep):
            for name in filter(wanted, os.listdir(folder)):
                if not os.path.lexists(programs / name):
                    (programs / name).symlink_to(Path(folder, name))
        self.env["PATH"] = str(programs)

    def hide_bubblewrap(self):
        own = os.path.dirname(shutil.which("python", path=self.env["PATH"]))  # A link would lose its venv.
        self.keep_only(lambda name: name != "bwrap")
        self.env["PATH"] = f"{own}{os.pathsep}{self.env['PATH']}"

    def processes(self):
        """Those that were started from this project, by their command line or their folder."""
        found = psutil.process_iter(["cmdline", "cwd", "status"])
        return [
            each.info["cmdline"]
            for each in found
            if each.info["status"] != psutil.STATUS_ZOMBIE
            and str(self.root) in " ".join([*(each.info["cmdline"] or []), each.info["cwd"] or ""])
        ]

    def assert_nothing_is_left(self):
        wait_until(lambda: not self.processes(), 10, "the last process to end")
        assert list(self.temporary.iterdir()) == []
        assert not self.home.exists()
        assert os.listdir(self.env["HOME"]) == []

    def contents(self, folder=None):
        """Every file, `.git` included, with when it was written."""
        files = (path for path in (folder or self.tree).rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def visitor(tmp_path, safe_path):
    made = Visitor(tmp_path, safe_path)
    yield made
    made.close()
