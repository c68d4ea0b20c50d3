"""Fuzzes one target with atheris, which is installed by hand: python -m tests.fuzz TARGET SECONDS

An input that raises, takes 20 seconds or needs 600 MB is written to the current folder. Make it a case of
`test_findings.py`.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["loopwatch"]):
    from tests.fuzz.targets import TARGETS

target, samples = TARGETS[sys.argv[1]]
with tempfile.TemporaryDirectory(prefix="fuzz-") as corpus:
    for number, sample in enumerate(samples()):
        Path(corpus, str(number)).write_text(sample)
    limits = [f"-max_total_time={sys.argv[2]}", "-max_len=8192", "-timeout=20", "-rss_limit_mb=600"]
    atheris.Setup([sys.argv[0], corpus, *limits], lambda content: target(content.decode(errors="replace")))
    atheris.Fuzz()
