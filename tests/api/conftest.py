import os

import pytest

import qda_crawler
from tests.analysis.test_alerts import inbox  # noqa: F401


@pytest.fixture
def api(project, monkeypatch):
    """The test's project, opened from a working folder that is another project's."""
    monkeypatch.setattr(os, "environ", project.env)
    return qda_crawler.Project(project.path, {"DOWNLOAD_DELAY": 0, "RETRY_TIMES": 0})
