"""Runs spiders in a plain Scrapy project, which uses nothing of qda_crawler but the Selenium middleware."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.project import fork

SPIDERS = Path(__file__).with_name("plain_spiders.py")
ENVIRONMENT = {"SE_OFFLINE": "true"}
TIMEOUT = 200


@dataclass(frozen=True)
class Crawl:
    """The result of a crawl. ``items`` has a list for each case."""

    items: dict
    stats: dict
    log: str

    def rows(self, case):
        return [row for item in self.items[case] for row in item.get("rows", ())]

    def error(self, case):
        [message] = [item["error"] for item in self.items[case] if "error" in item]
        return message

    def one(self, case):
        [item] = self.items[case]
        return item


def _write_job(folder, job, settings):
    settings = {
        "DOWNLOADER_MIDDLEWARES": {"qda_crawler.middlewares.SeleniumMiddleware": 800},
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "RETRY_TIMES": 1,
    } | (settings or {})
    (folder / "job.json").write_text(json.dumps({"job": job, "settings": settings}))


def _read_result(folder, code):
    log = (folder / "log").read_text()
    assert code == 0, log
    assert "ScrapyDeprecationWarning" not in log
    result = json.loads((folder / "result.json").read_text())
    items = defaultdict(list)
    for item in result["items"]:
        items[item["case"]].append(item)
    return Crawl(items, result["stats"], log)


def start(folder, spider, job, settings=None, environment=None):
    """Start a crawl in a fresh interpreter, for a test of what it imports or of how it exits."""
    _write_job(folder, job, settings)
    with (folder / "log").open("w") as log:
        return subprocess.Popen(
            [sys.executable, SPIDERS, spider],
            cwd=folder,
            env=os.environ | ENVIRONMENT | (environment or {}),
            stderr=log,
        )


def finish(folder, process):
    try:
        code = process.wait(TIMEOUT)
    finally:
        process.kill()
    return _read_result(folder, code)


def _run_spider(name):
    # The import changes Scrapy's cookie middleware, which must not happen in pytest's own process.
    from tests.browser.plain_spiders import main

    main(name)


def crawl(folder, spider, job, settings=None, environment=None):
    """Run a crawl to its end in a forked process. ``job`` reaches the spider as its attribute of that name."""
    _write_job(folder, job, settings)
    log = folder / "log"
    log.write_text("")
    process = fork(_run_spider, [spider], folder, os.environ | ENVIRONMENT | (environment or {}), log, log)
    try:
        process.join(TIMEOUT)
    finally:
        process.kill()
    return _read_result(folder, process.exitcode)
