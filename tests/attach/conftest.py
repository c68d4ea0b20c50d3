import pytest

from tests.attach.theirs import Theirs


@pytest.fixture
def theirs(project):
    made = Theirs(project)
    yield made
    made.close()
