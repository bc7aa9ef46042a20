"""Finds out how each site is doing: its last runs, when it is due, and what is wrong with it."""

import shlex
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from qda_crawler.api.folder import ProjectFolder, SiteEntry
from qda_crawler.api.schedule_files import RUNS_NEEDED, ScheduleFiles
from qda_crawler.crawl import schedule
from qda_crawler.crawl.checks.verdict import staleness
from qda_crawler.crawl.registration import describe_conflict
from qda_crawler.errors import StorageError
from qda_crawler.spiders.base import StoringSpider
from qda_crawler.spiders.site import SiteSpider
from qda_crawler.store import runs
from qda_crawler.store.database import reading
from qda_crawler.store.shapes import conflict
from qda_crawler.store.sites import StoredSite, all_sites, count_rows, count_unlisted
from qda_crawler.wording import duration, plural

#: A site's states, from worst to best.
STATES = ("error", "failed", "killed", "stale", "partial", "overdue", "never run", "running", "ok")


@dataclass
class SiteStatus:
    site: str
    #: The last runs, newest first, with the columns of `runs`.
    runs: list[dict[str, Any]] = field(default_factory=list, repr=False)
    #: The first of `STATES` that applies. `error` means that no run can begin.
    state: str = "never run"
    #: It is False if `status --check` fails because of this site.
    is_healthy: bool = False
    #: What is wrong, each with its way out.
    messages: list[str] = field(default_factory=list)
    rows: int | None = None
    #: The rows of listings that the site file no longer has.
    unlisted_rows: int = 0
    last_ok: datetime | None = None
    last_change: datetime | None = None
    every: timedelta | None = None
    #: It is None if the site has no `every`, or has never run.
    next_due: datetime | None = None
    stale: bool = False
    #: The site has been due for longer than its `every`.
    overdue: bool = False


def read_statuses(project: ProjectFolder, sites: Sequence[str]) -> list[SiteStatus]:
    """Return the status of the sites, or else of all that have a site file or stored runs, worst first."""
    shared = project.database()
    entries = {name: SiteEntry(name, shared) for name in project.stored_sites()}
    wanted = [name for name in project.sites() if name in sites] if sites else None
    entries |= {entry.name: entry for entry in project.entries(wanted)}
    for name in set(sites) - set(entries):
        project.spider(name)  # This raises an error that suggests the closest name.
    files, now, statuses = ScheduleFiles(shared), datetime.now(UTC), []
    chosen = sorted((entries[name] for name in sites or entries), key=lambda entry: entry.database)
    for path, group in groupby(chosen, lambda entry: entry.database):
        for entry, status, unchanged_since, error in _read_database(path, list(group)):
            _add_schedule(status, files.last_attempt(entry, status.runs), now)
            error = entry.error or error or files.cause_of_no_run(entry, status.runs)
            _judge(status, entry, error, staleness(unchanged_since or now, entry.changes_within, now))
            statuses.append(status)
    return sorted(statuses, key=lambda status: (status.is_healthy, STATES.index(status.state), status.site))


class _StoredFacts(NamedTuple):
    entry: SiteEntry
    status: SiteStatus
    unchanged_since: datetime | None = None
    #: Why the database lets no run begin.
    error: str | None = None


def _read_database(path: Path, entries: list[SiteEntry]) -> list[_StoredFacts]:
    error = None
    try:
        if path.exists():
            with reading(path) as db:
                stored = all_sites(db)
                return [_read_site(db, entry, stored.get(entry.name)) for entry in entries]
    except StorageError as caught:  # One site's own database must not hide the other sites.
        error = str(caught)
    return [_StoredFacts(entry, SiteStatus(entry.name, every=entry.every), error=error) for entry in entries]


def _read_site(db: sqlite3.Connection, entry: SiteEntry, site: StoredSite | None) -> _StoredFacts:
    status = SiteStatus(entry.name, runs.latest_runs(db, entry.database, entry.name, RUNS_NEEDED), every=entry.every)
    error, spider = None, entry.spider
    if site:
        _add_figures(status, db, site)
    if site and status.rows and spider and issubclass(spider, SiteSpider):
        # A field's `was` may settle the conflict, which only a run can tell.
        is_renaming = any(one.was in site.shape.types for one in spider.site.fields.values())
        if not is_renaming and (found := conflict(site.shape, spider.site.shape)):
            error = describe_conflict(db, site, found, spider.label)
    return _StoredFacts(entry, status, _time(runs.unchanged_since(db, entry.name) if status.runs else None), error)


def _add_figures(status: SiteStatus, db: sqlite3.Connection, site: StoredSite) -> None:
    status.rows, status.unlisted_rows = count_rows(db, site), count_unlisted(db, site)
    status.last_ok, status.last_change = _time(runs.last_ok(db, site.name)), _time(runs.last_change(db, site.name))


def _add_schedule(status: SiteStatus, last: schedule.LastAttempt | None, now: datetime) -> None:
    if status.every and last:
        status.next_due = schedule.next_due(status.every, last)
        status.overdue = now - status.next_due > status.every


def _judge(status: SiteStatus, entry: SiteEntry, error: str | None, stale: str | None) -> None:
    ended = next((run for run in status.runs if run["status"] != "running"), None)
    latest, spider = status.runs[0]["status"] if status.runs else "never run", entry.spider
    states = {latest, *(state for state, holds in (("error", error), ("stale", stale)) if holds)}
    messages = [*(error or "").splitlines(), *((ended and ended["reason"]) or "").splitlines()]
    if stale and not any(message.startswith("expect.changes_within") for message in messages):
        messages.append(stale)
    if status.overdue and status.next_due:
        states.add("overdue")
        late = duration(datetime.now(UTC) - status.next_due)
        advice = "check whether its run hangs" if latest == "running" else "check that cron runs `crawlall --due`"
        messages.append(f"it has been due for {late}; {advice}")
    name = shlex.quote(entry.name)
    if status.unlisted_rows and spider and issubclass(spider, SiteSpider) and spider.site.remove:
        rows = plural(status.unlisted_rows, "row")
        messages.append(
            f"{rows} of listings that the site file no longer has; `scrapy crawl {name} --rebuild` removes them"
        )
    if not (spider or error):
        messages.append(f"it has no site file, so it is never due; `scrapy drop {name}` deletes its data")
    status.state, status.messages, status.stale = min(states, key=STATES.index), messages, bool(stale)
    has_no_runs_to_show = bool(spider and not issubclass(spider, StoringSpider))
    went_well = ended["status"] == "ok" if ended else latest == "running" or has_no_runs_to_show
    status.is_healthy = went_well and not (error or status.overdue)


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
