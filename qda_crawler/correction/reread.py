"""Corrects a site's history from its kept pages."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache

from qda_crawler.analysis.values import format_value
from qda_crawler.correction.merging import Merged, merge
from qda_crawler.correction.replay import Replay
from qda_crawler.correction.transaction import Correction
from qda_crawler.crawl.registration import apply_renames, note_booleans
from qda_crawler.errors import InputError
from qda_crawler.sitefile.schema import Site
from qda_crawler.store import kept_pages, sites
from qda_crawler.store.row_history import REMOVALS, Entry, RowHistory, Sighting, Tables
from qda_crawler.store.sites import StoredSite
from qda_crawler.wording import plural, shorten

_MAX_EXAMPLES = 5


def reread(correction: Correction, site: Site, label: str) -> list[str]:
    db, stored = correction.db, correction.site
    with closing(Replay(db, stored, site)) as replay:
        replay.run()  # This takes longest, and other sites' crawls can still write meanwhile.
        with correction.transaction():
            renamed = apply_renames(db, stored, site, label)
            note_booleans(db, renamed, site)
            conflict = sites.conflict(renamed.shape, site.shape)
            rewrite = _Rewrite(db, sites.reshape(db, renamed, site.shape), replay, renamed.shape != site.shape)
            rewrite.run()
            if conflict and rewrite.current_rows_left:
                raise InputError(
                    f"{label}: {conflict}, and no kept page gives {plural(rewrite.current_rows_left, 'current row')} "
                    f"anew; run `scrapy crawl {stored.name} --rebuild` first"
                )
            rejects = _replace_rejects(db, stored, replay)
            kept_pages.update(db, replay.read.values())
            db.execute("DELETE FROM earlier_shapes WHERE run IN (SELECT id FROM runs WHERE site = ?)", (stored.name,))
            sites.forget_pages(db, stored, "", keep_content=not conflict)
            correction.has_changes = bool(rewrite.counts["rows"] or rejects) or stored.shape != site.shape
    return list(_report(replay, rewrite, rejects))


class _Rewrite:
    """Replaces the history of each row of which the replay gives another."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite, replay: Replay, has_new_shape: bool) -> None:
        self._db, self._site, self._replay, self._has_new_shape = db, site, replay, has_new_shape
        self._stored, self._replayed = RowHistory(db, site), RowHistory(replay.db, replay.site)
        self._url = lru_cache(4096)(self._copy_url)
        self.counts, self.examples = Counter[str](), list[str]()
        self.current_rows_left = 0

    def run(self) -> None:
        for _, text in self._replayed.all_keys():
            self._db.execute("INSERT OR IGNORE INTO keys (site, key) VALUES (?, ?)", (self._site.id, text))
        for key, text in self._stored.all_keys():
            self._rewrite(key, text)
        self._stored.recount()

    def _rewrite(self, key: int, text: str) -> None:
        def is_covered(entry: Entry) -> bool:
            if entry.kind in REMOVALS:
                return (entry.run, text) in self._replay.covered_removals
            return (entry.run, entry.page) in self._replay.covered

        stored, sighting = self._stored.read(key), self._stored.sighting(key)
        replayed_key = self._replayed.find(text) or 0
        replayed = [entry._replace(url=self._url(entry.url)) for entry in self._replayed.read(replayed_key)]
        merged = merge(stored, replayed, is_covered, self._replay.recovered, self._site.shape.types)
        if merged.is_replayed and (found := self._replayed.sighting(replayed_key)):
            last_seen = max(found.last_seen, sighting.last_seen if sighting else "")
            sighting = found._replace(url=self._url(found.url), last_seen=last_seen)
        elif sighting and not merged.is_replayed:
            self._withdraw_if_not_found(merged, sighting)
        old, new = Tables.of(stored), Tables.of(merged.entries)
        is_different = old.facts != new.facts
        if is_different or self._has_new_shape or not new.changes:
            self._stored.write(key, new, sighting)
        if is_different:
            self._count_differences(text, old, new)
        self._count_left(merged)

    def _withdraw_if_not_found(self, merged: Merged, sighting: Sighting) -> None:
        """The former site file found the row on a page in which today's does not."""
        (url,) = self._db.execute("SELECT url FROM urls WHERE id = ?", (sighting.url,)).fetchone()
        run, time = self._replay.read_since.get(url, (0, ""))
        if merged.entries and run > merged.entries[-1].run and sighting.last_seen >= time:
            merged.withdraw(run, time)

    def _count_differences(self, key: str, old: Tables, new: Tables) -> None:
        self.counts["rows"] += 1
        for place in new.facts | old.facts:
            run, name, _ = place
            was, now = old.facts.get(place), new.facts.get(place)
            if name in self._site.shape.key or name is None or was == now:
                continue
            self.counts["added" if was is None else "deleted" if now is None else "corrected"] += 1
            if was and now and len(self.examples) < _MAX_EXAMPLES:
                self.examples.append(
                    f"  run {run}, {shorten(key)}, {name}: {format_value(*was)} -> {format_value(*now)}"
                )
        self.counts["rows added"] += old.state is None and new.state is not None
        self.counts["rows deleted"] += old.state is not None and new.state is None

    def _count_left(self, merged: Merged) -> None:
        key = self._site.shape.key
        cells = (cell for entry in merged.left for name, cell in entry.cells.items() if name not in key)
        self.counts["left"] += sum(cell[0] is not None for cell in cells)
        self.counts["rows left"] += bool(merged.left)
        self.current_rows_left += merged.state is not None and not merged.is_replayed

    def _copy_url(self, replayed_id: int) -> int:
        url = self._replay.db.execute("SELECT url FROM urls WHERE id = ?", (replayed_id,)).fetchone()
        self._db.execute("INSERT OR IGNORE INTO urls (url) VALUES (?)", url)
        return int(self._db.execute("SELECT id FROM urls WHERE url = ?", url).fetchone()[0])


def _replace_rejects(db: sqlite3.Connection, site: StoredSite, replay: Replay) -> tuple[int, int] | None:
    """Return the number of rejects in all runs before and after, if that has changed."""
    total = "SELECT sum(rejects) FROM runs WHERE site = ?"
    (before,) = db.execute(total, (site.name,)).fetchone()
    db.execute("CREATE TEMP TABLE reread_pages (url, run, until, PRIMARY KEY (url, run))")
    db.executemany(
        "INSERT OR IGNORE INTO reread_pages VALUES (?, ?, ?)",
        ((page.url, page.run, page.until) for page in replay.read.values()),
    )
    db.execute(
        """DELETE FROM rejects WHERE site = ? AND EXISTS (SELECT 1 FROM reread_pages AS page
            WHERE page.url = rejects.url AND page.run <= rejects.run AND (until IS NULL OR rejects.run < until))""",
        (site.name,),
    )
    db.executemany("INSERT INTO rejects VALUES (?, ?, ?, ?, ?, ?)", replay.db.execute("SELECT * FROM rejects"))
    db.executemany("UPDATE runs SET rejects = ?2 WHERE id = ?1", replay.rejects.items())
    (after,) = db.execute(total, (site.name,)).fetchone()
    return None if before == after else (before, after)


def _report(replay: Replay, rewrite: _Rewrite, rejects: tuple[int, int] | None) -> Iterator[str]:
    counts = rewrite.counts
    yield (
        f"{plural(len(replay.read), 'kept page')} read; {plural(counts['corrected'], 'value')} corrected, "
        f"{counts['added']:,} added and {counts['deleted']:,} deleted in the history of {plural(counts['rows'], 'row')}"
    )
    yield from rewrite.examples
    if counts["rows added"] or counts["rows deleted"]:
        yield f"the current rows: {counts['rows added']:,} added, {counts['rows deleted']:,} deleted"
    if rejects:
        yield f"the rejects of all runs: {rejects[1]:,} in place of {rejects[0]:,}"
    if counts["rows left"]:
        yield (
            f"{plural(counts['left'], 'value')} of {plural(counts['rows left'], 'row')} left as stored, "
            "with no kept page that the site file can read"
        )
    if unreadable := [(page, cause) for page, cause in replay.left.items() if page.body]:
        page, cause = unreadable[0]
        pages = plural(len(unreadable), "kept page")
        yield f"the site file does not fit {pages}, such as {page.url} in run {page.run}: {cause}"
