"""A project folder, and Scrapy's command line run in it."""

import json
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import time
import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

# Each command gets a process of its own, forked from one that has done the slow imports.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.project", "tests.preload"])
ROOT = Path(__file__).parent.parent
FAST = ("-s", "DOWNLOAD_DELAY=0")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


def _run_forked(function, arguments, folder, environment, out, err):
    from scrapy.exceptions import ScrapyDeprecationWarning

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    warnings.simplefilter("error", ScrapyDeprecationWarning)
    function(*arguments)


def fork(function, arguments, folder, environment, out, err):
    """Start a process that calls `function(*arguments)` in `folder` and prints to the files `out` and `err`."""
    process = _FORKS.Process(target=_run_forked, args=(function, arguments, folder, environment, out, err))
    process.start()
    return process


def run_scrapy(*arguments):
    from scrapy.cmdline import execute

    execute(["scrapy", *arguments])


def require(present, what):
    """Skip a test that lacks a program. In CI, that is a failure."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def wait_until(condition, seconds=60, pause=0.02):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition did not come true in time"
        time.sleep(pause)


class Project:
    def __init__(self, path):
        self.path = path
        self.database = path / "data" / "qda.sqlite"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("SCRAPY_")}
        self.env |= {"SE_OFFLINE": "true", "no_proxy": "*"}
        self._started = []
        (path / "sites").mkdir(parents=True, exist_ok=True)
        (path / "scrapy.cfg").write_text("[settings]\ndefault = qda_crawler.settings\n")

    def write(self, name, text):
        (self.path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def site(self, text, name="s"):
        self.write(f"sites/{name}.toml", text)

    def run(self, *arguments, code=None, timeout=120):
        """Run `scrapy ARGUMENTS`. It must end with `code`, if given, and never with a traceback."""
        with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
            process = fork(run_scrapy, arguments, self.path, self.env, out.name, err.name)
            process.join(timeout)
            process.kill()
            result = Result(process.exitcode, *(Path(file.name).read_text(encoding="utf-8") for file in (out, err)))
        assert result.code is not None, f"it did not end:\n{result.text}"
        assert "Traceback" not in result.text or "-L" in arguments, result.text
        assert code is None or result.code == code, result.text
        return result

    def crawl(self, *arguments, name="s", code=0):
        """Crawl with no delay."""
        return self.run("crawl", name, *FAST, *arguments, code=code)

    def start(self, *arguments, **options):
        """Start `scrapy ARGUMENTS` as a user would, for a test that signals or kills it."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": self.env} | options
        self._started.append(subprocess.Popen([sys.executable, "-m", "scrapy", *arguments], cwd=self.path, **options))
        return self._started[-1]

    def sql(self, query, *values):
        with closing(sqlite3.connect(self.database, timeout=30)) as db:
            return db.execute(query, values).fetchall()

    def rows(self, columns="name, value", name="s"):
        return self.sql(f'SELECT {columns} FROM "data_{name}" ORDER BY {columns}')

    def last_run(self, columns="status"):
        found = self.sql(f"SELECT {columns} FROM runs ORDER BY id DESC LIMIT 1")[0]
        return found if len(found) > 1 else found[0]

    def close(self):
        for process in self._started:
            with process:
                process.kill()
