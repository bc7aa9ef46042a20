import pytest

from tests.cluster.processes import Cluster
from tests.team.nodes import Node


@pytest.fixture
def store(needs_redis, tmp_path):
    """The team's Redis."""
    started = Cluster(tmp_path)
    yield started
    started.close()


@pytest.fixture
def node(store, server, tmp_path):
    """A function that makes a node."""
    made = []

    def make(name):
        made.append(Node(tmp_path, name, server, store.url))
        return made[-1]

    yield make
    for one in made:
        one.close()
