"""The fixtures that all tests share, the markers, and the way in which tests are spread over xdist's workers.

A test inherits the markers of the helpers that it or its fixtures use: `browser` from `require_browser`, `redis` from
`Cluster`, and `slow` from `Project`, `fork`, `require` and the `subprocess` module. It can also be marked by hand.
"""

import functools
import inspect
import itertools
import os
import shlex
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest

from tests.project import Project
from tests.server import Server

MARKERS = {"browser", "redis", "slow"}
#: The programs that only a test with the marker may start.
PROGRAMS = {"browser": "chromedriver", "redis": "redis-server"}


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


def global_names(code):
    yield from code.co_names
    for constant in filter(inspect.iscode, code.co_consts):
        yield from global_names(constant)


def is_test_code(value):
    return (inspect.isfunction(value) or inspect.isclass(value)) and str(value.__module__).startswith("tests.")


@functools.cache
def inherited_markers(start):
    """Return the markers of the helpers that a function uses, directly or through other functions of the tests."""
    markers, seen, waiting = set(), set(), [start]
    while waiting:
        helper = inspect.unwrap(waiting.pop())
        if helper in seen:
            continue
        seen.add(helper)
        markers |= {mark.name for mark in getattr(helper, "pytestmark", ())}
        if inspect.isfunction(helper):
            used = [helper.__globals__.get(name) for name in global_names(helper.__code__)]
            waiting += filter(is_test_code, used)
            if any(value is subprocess for value in used):
                markers.add("slow")
    return markers & MARKERS


def own_fixtures(item):
    """Return the definitions of the fixtures that a test uses, without those of pytest and its plugins."""
    definitions = itertools.chain.from_iterable(item._fixtureinfo.name2fixturedefs.values())
    return [definition for definition in definitions if is_test_code(definition.func)]


def spread_over_workers(items, workers):
    """Put the tests into groups, each of which one worker runs, and order them so that the workers end together."""
    # Chromium is so heavy that pages would miss their timeouts if every worker ran it at once.
    turns = itertools.cycle(range(max(1, workers // 2)))
    browser_groups = defaultdict(lambda: f"browser-{next(turns)}")
    for item in items:
        shares_a_fixture = any(fixture.scope == "module" for fixture in own_fixtures(item))
        module = item.module.__name__
        if item.get_closest_marker("browser"):
            item.add_marker(pytest.mark.xdist_group(browser_groups[module if shares_a_fixture else item.nodeid]))
        elif shares_a_fixture:
            item.add_marker(pytest.mark.xdist_group(module))
    items.sort(key=lambda item: not any(map(item.get_closest_marker, MARKERS)))


# This must come before `-m` selects tests and before xdist reads the groups.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        test = item.function.hypothesis.inner_test if hasattr(item.function, "hypothesis") else item.function
        for function in (test, *(fixture.func for fixture in own_fixtures(item))):
            for marker in sorted(inherited_markers(function)):
                item.add_marker(marker)
    if hasattr(config, "workerinput"):
        spread_over_workers(items, config.workerinput["workercount"])


class MarkerGuard:
    """Fail a test that starts one of `PROGRAMS` without its marker, however it does so.

    A stub of each program comes first on PATH and records that it was run. For a test with the marker the stub is
    not executable, so the real program is found.
    """

    def __init__(self, folder):
        self._folder = folder
        for marker, program in PROGRAMS.items():
            (folder / program).write_text(f"#!/bin/sh\n: > {shlex.quote(str(folder / marker))}\nexit 1\n")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item):
        for marker, program in PROGRAMS.items():
            (self._folder / program).chmod(0o600 if item.get_closest_marker(marker) else 0o700)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self):
        try:
            return (yield)
        finally:
            started = [marker for marker in PROGRAMS if (self._folder / marker).exists()]
            for marker in started:
                (self._folder / marker).unlink()
            if started:
                advice = (f"The test started {PROGRAMS[name]}, so it needs @pytest.mark.{name}." for name in started)
                pytest.fail(" ".join(advice), pytrace=False)


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="qda-stubs-")
    config.add_cleanup(folder.cleanup)
    os.environ["PATH"] = os.pathsep.join([folder.name, *os.get_exec_path()])
    config.pluginmanager.register(MarkerGuard(Path(folder.name)))
