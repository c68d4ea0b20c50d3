"""Run by an installed loopwatch's Python: every theme file that is named must be shipped, and must load."""

import sys
from pathlib import Path

from loopwatch.client.preferences import load_theme, shipped_folder

names = [Path(file).stem for file in sys.argv[1:]]
assert names and shipped_folder().is_relative_to(Path(sys.prefix).resolve()), shipped_folder()
assert sorted(path.stem for path in shipped_folder().glob("*.toml")) == sorted(names)
for name in names:
    print(name, load_theme(name).background)
