import time

import pytest

from tests.agents.replay import set_zone


@pytest.fixture(autouse=True)
def clock_in_utc():
    """Some CLIs print a local time with no zone, and they were recorded in UTC."""
    with pytest.MonkeyPatch.context() as patch:
        set_zone(patch, "UTC")
        yield
    time.tzset()
