import pytest

from tests.web.app import App


@pytest.fixture
def serve(project):
    started = []

    def start(*options):
        started.append(App(project, *options))
        return started[-1]

    yield start
    for one in started:
        one.close()


@pytest.fixture
def app(serve):
    return serve()
