"""Deletes a site's data, or undoes one of its runs."""

import sqlite3

from qda_crawler.correction.transaction import Correction
from qda_crawler.errors import InputError
from qda_crawler.store import listings, sites
from qda_crawler.store.bodies import Bodies
from qda_crawler.store.row_history import REMOVALS, Entry, RowHistory, Sighting, Tables
from qda_crawler.store.runs import SiteRun, runs_of
from qda_crawler.store.search import SearchStore
from qda_crawler.store.sites import SiteMemory, StoredSite
from qda_crawler.wording import plural


def drop_site(correction: Correction) -> list[str]:
    db, site = correction.db, correction.site
    keys = "key IN (SELECT id FROM keys WHERE site = ?)"
    with correction.transaction():
        rows, runs = sites.count_rows(db, site), [run.id for run in runs_of(db, site.name)]
        SearchStore(db, site.id).drop()
        db.execute(f"DELETE FROM changes WHERE {keys}", (site.id,))
        versions = db.execute(f"DELETE FROM versions WHERE {keys}", (site.id,)).rowcount
        bodies = db.execute("DELETE FROM bodies WHERE site = ?", (site.id,)).rowcount
        for table in ("keys", "kept_pages", "passes", "pages", "listings"):
            db.execute(f"DELETE FROM {table} WHERE site = ?", (site.id,))
        _delete_runs(db, runs)
        db.execute(f"DROP VIEW IF EXISTS {site.view}")
        db.execute(f"DROP TABLE {site.table}")
        db.execute("DELETE FROM sites WHERE id = ?", (site.id,))
        _delete_unused_urls(db)
    counts = plural(rows, "row"), plural(versions, "version"), plural(bodies, "kept page"), plural(len(runs), "run")
    return ["all its data deleted: {}, {} of numbers, {} and {}".format(*counts)]


def drop_run(correction: Correction, number: int) -> list[str]:
    """Make the history what it would have been without the run."""
    db, site = correction.db, correction.site
    runs = runs_of(db, site.name)
    if not (run := next((one for one in runs if one.id == number), None)):
        raise InputError(f"--run: {site.name} has no run {number}; `scrapy status {site.name}` lists its runs")
    if len(runs) == 1:
        return drop_site(correction)
    earlier, later = [one for one in runs if one.id < number], [one for one in runs if one.id > number]
    with correction.transaction():
        query = "SELECT rows_added, rows_changed, rows_removed FROM runs WHERE id = ?"
        added, changed, removed = db.execute(query, (number,)).fetchone()
        restored = _undo_shape(db, site, run, later)
        moved = _undo_entries(db, restored, run, later, has_new_shape=restored != site)
        _undo_kept_pages(db, restored, run, later)
        _undo_pages(db, restored, run, later)
        if not later:
            _undo_last_pass(db, restored, earlier[-1])
        _delete_runs(db, [number])
        RowHistory(db, restored).recount()
        _delete_unused_urls(db)
    lines = [
        f"run {number} of {run.started[:19]}Z undone; it had added {plural(added, 'row')}, "
        f"changed {changed:,} and removed {removed:,}"
    ]
    return lines + ([f"for {plural(moved, 'row')}, that now counts as a later run's work"] if moved else [])


def _without_run(entries: list[Entry], run: int, later: list[SiteRun], seen_until: str) -> list[Entry]:
    """Return a row's entries without those of the run. What a later run saw too becomes that run's entry.

    `seen_until` is when the row's page was last fetched with the row in it, if the row is current.
    """
    own = [entry for entry in entries if entry.run == run and entry.kind != "ended"]
    others = [entry for entry in entries if entry not in own]
    if not own:
        return others
    # A rebuild removes a row and adds it again.
    own = [entry for entry in own if entry.kind not in REMOVALS] or own
    following = next((entry for entry in others if entry.run > run and entry.kind != "ended"), None)
    between = [one for one in later if one.has_found_rows and (following is None or one.id < following.run)]
    if own[0].kind in REMOVALS:
        is_confirmed = bool(between)
    elif following is None:
        is_confirmed = bool(between) and between[0].started <= seen_until
    else:  # The run before a removal has missed the row already.
        is_confirmed = len(between) > (following.kind == "removed")
    if is_confirmed:
        others += [entry._replace(run=between[0].id, time=between[0].started) for entry in own]
    elif following and following.kind not in REMOVALS and own[0].kind not in REMOVALS:
        cells = {name: cell for entry in own for name, cell in entry.cells.items()} | following.cells
        metrics = following.metrics.union(*(entry.metrics for entry in own))
        others[others.index(following)] = following._replace(cells=cells, metrics=metrics)
    return sorted(others, key=lambda entry: entry.position)


def _undo_shape(db: sqlite3.Connection, site: StoredSite, run: SiteRun, later: list[SiteRun]) -> StoredSite:
    shapes = sites.earlier_shapes(db, site)
    if run.id not in shapes:
        return site
    if not later:
        return sites.reshape(db, site, shapes[run.id])
    after = next((shapes[one.id] for one in later if one.id in shapes), site.shape)
    if shapes[run.id].key and sites.conflict(shapes[run.id], after):
        raise InputError(f"--run: run {run.id} changed the key or a field's type; undo the runs after it first")
    sites.save_earlier_shape(db, later[0].id, shapes[run.id])
    return site


def _undo_entries(
    db: sqlite3.Connection, site: StoredSite, run: SiteRun, later: list[SiteRun], has_new_shape: bool
) -> int:
    """Return the number of rows whose entry has moved to a later run."""
    history, moved = RowHistory(db, site), 0
    own_keys = db.execute("SELECT DISTINCT key, NULL FROM changes WHERE run = ?", (run.id,)).fetchall()
    query = "SELECT urls.id, max(fetched) FROM pages JOIN urls USING (url) WHERE site = ? GROUP BY urls.id"
    fetched: dict[int, str | None] = dict(db.execute(query, (site.id,)))
    for key, _ in history.all_keys() if has_new_shape else own_keys:
        entries, sighting = history.read(key), history.sighting(key)
        if has_new_shape:
            entries = [entry for entry in entries if entry.kind != "ended" or entry.run < run.id]
        seen_until = min(sighting.last_seen, fetched.get(sighting.url) or sighting.last_seen) if sighting else ""
        remaining = _without_run(entries, run.id, later, seen_until)
        moved += any(entry not in entries for entry in remaining)
        remaining = _with_later_pages(db, remaining, run.id, sighting)
        if sighting and not later and (last := next((one for one in reversed(remaining) if one.cells), None)):
            sighting = sighting._replace(url=last.url)
        history.write(key, Tables.of(remaining), sighting)
    return moved


def _with_later_pages(db: sqlite3.Connection, entries: list[Entry], run: int, sighting: Sighting | None) -> list[Entry]:
    """Let an entry that has moved cite the page as its new run saw it, if the row has stayed on that page."""
    query = """SELECT later.id FROM kept_pages AS own JOIN kept_pages AS later USING (site, identity, cells)
        WHERE own.id = ?1 AND own.run = ?2 AND later.state != 'failed' AND later.run <= ?3 ORDER BY later.id DESC"""
    next_urls = [*(entry.url for entry in entries[1:]), sighting and sighting.url]
    return [
        entry._replace(page=later[0])
        if entry.run > run
        and entry.url == url
        and (later := db.execute(query, (entry.page, run, entry.run)).fetchone())
        else entry
        for entry, url in zip(entries, next_urls, strict=False)
    ]


def _undo_kept_pages(db: sqlite3.Connection, site: StoredSite, run: SiteRun, later: list[SiteRun]) -> None:
    """What began or ended with the run does so with the next one, if that has fetched the page too."""
    following, start = (later[0].id, later[0].started) if later else (None, None)
    values = {"site": site.id, "run": run.id, "next": following, "start": start}
    deleted = db.execute(
        """DELETE FROM kept_pages WHERE site = :site AND run = :run AND NOT coalesce(until > :next, EXISTS (
            SELECT 1 FROM pages WHERE site = :site AND identity = kept_pages.identity AND pages.fetched >= :start))
        RETURNING until, identity, cells""",
        values,
    ).fetchall()
    db.executemany(
        "UPDATE kept_pages SET until = ? WHERE site = ? AND identity = ? AND cells = ? AND until = ?",
        ((until, site.id, identity, cells, run.id) for until, identity, cells in deleted),
    )
    db.execute("DELETE FROM passes WHERE site = :site AND run = :run AND (:next IS NULL OR until <= :next)", values)
    for table in ("kept_pages", "passes"):
        for name in ("run", "until"):
            db.execute(f"UPDATE {table} SET {name} = :next WHERE site = :site AND {name} = :run", values)
    if later:
        db.execute(
            "UPDATE changes SET page = NULL WHERE run > ? AND page NOT IN (SELECT id FROM kept_pages)", (run.id,)
        )
    Bodies(db, site.id).delete_unused()


def _undo_pages(db: sqlite3.Connection, site: StoredSite, run: SiteRun, later: list[SiteRun]) -> None:
    """The next crawl must not take a page for unchanged when the database no longer has what the run read there."""
    fetched_by_run = "site = ?1 AND (fetched IS NULL OR fetched >= ?2 AND fetched < ?3)"
    values = site.id, run.started, later[0].started if later else "~"
    db.execute(f"DELETE FROM pages WHERE {fetched_by_run} AND first_run = ?4", (*values, run.id))
    db.execute(
        "UPDATE pages SET due = 1, unfinished = 0, etag = NULL, modified = NULL, content = NULL"
        f" WHERE {fetched_by_run}",
        values,
    )
    SearchStore(db, site.id).remove_deleted_pages()
    db.execute(
        f"UPDATE listings SET whole = 0, settled = 0, found = (SELECT count(*) FROM {site.table} WHERE listing = id)"
        " WHERE site = ?",
        (site.id,),
    )


def _undo_last_pass(db: sqlite3.Connection, site: StoredSite, previous: SiteRun) -> None:
    """Forget which rows and pages the last run missed, and what it has learnt of the site's layout."""
    db.execute(
        f"UPDATE {site.table} SET missed = 0, last_seen = max(last_changed, min(last_seen, ?))",
        (previous.finished or previous.started,),
    )
    db.execute("UPDATE pages SET missed = 0 WHERE site = ?", (site.id,))
    listings.forget_positions(db, site.id)
    memory = sites.read_memory(db, site)
    sites.save_memory(db, site, SiteMemory(renamed=memory.renamed, booleans=memory.booleans))


def _delete_runs(db: sqlite3.Connection, runs: list[int]) -> None:
    for table, column in (("rejects", "run"), ("untold", "run"), ("earlier_shapes", "run"), ("runs", "id")):
        db.executemany(f"DELETE FROM {table} WHERE {column} = ?", ((run,) for run in runs))


def _delete_unused_urls(db: sqlite3.Connection) -> None:
    tables = ["changes", "versions", *(site.table for site in sites.all_sites(db).values())]
    used = "".join(f" EXCEPT SELECT url FROM {table}" for table in tables)
    db.execute(f"DELETE FROM urls WHERE id IN (SELECT id FROM urls{used})")
