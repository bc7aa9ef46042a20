import pytest

from tests.project import Project
from tests.server import Server


@pytest.fixture
def server():
    started = Server()
    yield started
    started.close()


@pytest.fixture
def other_server():
    """Another host, which a site must not be led to."""
    started = Server("127.0.0.2")
    yield started
    started.close()


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path / "project")
    yield made
    made.close()
