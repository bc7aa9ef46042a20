"""Copies a site between databases, and deletes it. A correction works on a temporary copy, and then puts that back."""

import sqlite3
from dataclasses import fields

from qda_crawler.store import notified_problems, views
from qda_crawler.store.bodies import Bodies
from qda_crawler.store.database import connect, execute_with_rows, quote
from qda_crawler.store.runs import Figures
from qda_crawler.store.search import SearchStore
from qda_crawler.store.sites import StoredSite, create_rows_table, site_at

_OF_SITE = "site = :id"
_OF_RUNS = "run IN (SELECT id FROM runs WHERE site = :name)"
#: The tables that a correction may rewrite, each with the condition for a site's records. Bodies stay where they are.
_TABLES = {
    "sites": "id = :id",
    "rejects": _OF_RUNS,
    **dict.fromkeys(("listings", "pages", "run_spans", "moments", "site_shapes", "site_fields"), _OF_SITE),
    **dict.fromkeys(("row_sources", "kept_pages", "page_visits", "passes"), _OF_SITE),
    **dict.fromkeys(("past_cells", "row_changes", "past_places"), _OF_SITE),
    **dict.fromkeys(("holds", "held_readings", "held_rows"), _OF_SITE),
}
_RECORDS_AT_ONCE = 4096


def temporary_copy(db: sqlite3.Connection, site: StoredSite) -> sqlite3.Connection:
    """Return a database with only this site, which lasts until it is closed. It needs no transactions."""
    copy = connect(None)
    copy.execute("BEGIN")  # A commit after each statement would only cost time.
    _copy_table(db, copy, site, "runs", "site = :name")
    _copy_tables(db, copy, site)
    return copy


def replace_site(db: sqlite3.Connection, copy: sqlite3.Connection, site: StoredSite) -> None:
    """Put a corrected copy in the site's place. The runs that it lacks are deleted."""
    _delete_tables(db, site)
    site = site_at(copy, site.id)
    _copy_tables(copy, db, site)
    names = ", ".join(field.name for field in fields(Figures))
    figures = {run: values for run, *values in copy.execute(f"SELECT id, {names} FROM runs")}
    for run, *values in db.execute(f"SELECT id, {names} FROM runs WHERE site = ?", (site.name,)).fetchall():
        if run not in figures:
            delete_run(db, run)
        elif values != figures[run]:
            db.execute(f"UPDATE runs SET ({names}) = (?{', ?' * (len(values) - 1)}) WHERE id = ?", (*figures[run], run))
    views.create_site_views(db, site)
    views.create_metrics_view(db)
    SearchStore(db, site.id).remove_deleted_pages()
    Bodies(db, site.id).delete_unused()


def delete_site(db: sqlite3.Connection, site: StoredSite) -> None:
    SearchStore(db, site.id).drop()
    _delete_tables(db, site)
    db.execute("DELETE FROM bodies WHERE site = ?", (site.id,))
    db.execute(f"DELETE FROM pending_alerts WHERE {_OF_RUNS}", _names(site))
    db.execute(f"DELETE FROM run_problems WHERE {_OF_RUNS}", _names(site))
    notified_problems.delete(db, site.name)
    db.execute("DELETE FROM runs WHERE site = ?", (site.name,))
    views.create_metrics_view(db)


def delete_run(db: sqlite3.Connection, run: int) -> None:
    """Delete the record of a run that is no longer in the history."""
    db.execute("DELETE FROM pending_alerts WHERE run = ?", (run,))
    db.execute("DELETE FROM run_problems WHERE run = ?", (run,))
    db.execute("DELETE FROM runs WHERE id = ?", (run,))


def _names(site: StoredSite) -> dict[str, object]:
    return {"id": site.id, "name": site.name}


def _delete_tables(db: sqlite3.Connection, site: StoredSite) -> None:
    views.drop_site_views(db, site)
    db.execute(f"DROP TABLE {site.table}")
    for table, condition in _TABLES.items():
        db.execute(f"DELETE FROM {table} WHERE {condition}", _names(site))


def _copy_tables(source: sqlite3.Connection, target: sqlite3.Connection, site: StoredSite) -> None:
    create_rows_table(target, site)
    for table, condition in {**_TABLES, site.table: "1"}.items():
        _copy_table(source, target, site, table, condition)


def _copy_table(
    source: sqlite3.Connection, target: sqlite3.Connection, site: StoredSite, table: str, condition: str
) -> None:
    """A column that the user has added is left out."""
    query = "SELECT name FROM pragma_table_info(?)"
    own, other = ([name for (name,) in db.execute(query, (table,))] for db in (source, target))
    columns = ", ".join(quote(name) for name in own if name in other)
    records = source.execute(f"SELECT {columns} FROM {table} WHERE {condition}", _names(site))
    while block := records.fetchmany(_RECORDS_AT_ONCE):
        execute_with_rows(target, f"INSERT INTO {table} ({columns}) SELECT * FROM", (), block)
