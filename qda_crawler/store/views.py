"""The public views: `data_SITE`, `history_SITE`, `panel_SITE` and `metrics`. They need nothing but plain SQLite."""

import sqlite3
from collections.abc import Callable

from qda_crawler.packed_list import in_blocks
from qda_crawler.project import view_name
from qda_crawler.store import history_sql as sql
from qda_crawler.store.database import quote
from qda_crawler.store.passes import PassEffect
from qda_crawler.store.places import Presence
from qda_crawler.store.sites import SQL_TYPES, StoredSite, all_sites

#: A view without this was made by the user, and is never replaced.
_MARK = "/* made by qda_crawler */"
_METRICS_COLUMNS = "site, key, metric, CAST(value AS NUMERIC) AS value, unit, raw, url, valid_from, valid_to"
_NO_METRICS = (
    "SELECT NULL AS site, NULL AS key, NULL AS metric, NULL AS value, NULL AS unit, NULL AS raw, NULL AS url,"
    " NULL AS valid_from, NULL AS valid_to WHERE 0"
)
#: SQLite allows 500 terms in a compound query.
_TERMS_IN_A_GROUP = 200


def create_site_views(db: sqlite3.Connection, site: StoredSite) -> None:
    for name, query in _site_views(site.name).items():
        _drop_view(db, name)
        _create_view(db, name, query(site))


def drop_site_views(db: sqlite3.Connection, site: StoredSite) -> None:
    for name in _site_views(site.name):
        _drop_view(db, name)


def create_metrics_view(db: sqlite3.Connection) -> None:
    terms = []
    for site in all_sites(db).values():
        if metrics := [field for field in site.all_fields if field.is_metric]:
            terms += sql.cell_versions(site, metrics)
    groups = ["\nUNION ALL ".join(group) for group in in_blocks(terms, _TERMS_IN_A_GROUP)]
    queries = [f"SELECT {_METRICS_COLUMNS} FROM ({group})" for group in groups]
    _drop_view(db, "metrics")
    _create_view(db, "metrics", "\nUNION ALL ".join(queries) or _NO_METRICS)


def _site_views(site: str) -> dict[str, Callable[[StoredSite], str]]:
    queries = {"data": _current_rows, "history": _row_versions, "panel": _panel}
    return {view_name(site, kind): query for kind, query in queries.items()}


def _drop_view(db: sqlite3.Connection, name: str) -> None:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'view' AND name = ? AND instr(sql, ?)"
    if db.execute(query, (name, _MARK)).fetchone():
        db.execute(f"DROP VIEW {quote(name)}")


def _create_view(db: sqlite3.Connection, name: str, query: str) -> None:
    db.execute(f"CREATE VIEW IF NOT EXISTS {quote(name)} AS {_MARK}\n{query}")


def _current_rows(site: StoredSite) -> str:
    fields = "".join(f"r.{site.column(name)} AS {quote(name)}, " for name in site.shape.types)
    return f"""SELECT {fields}r.key AS _key, {sql.latest_url(site)} AS _url,
{sql.of_moment(site, "time", "r.added")} AS _first_seen, {sql.of_moment(site, "time", "r.changed")} AS _last_changed,
{sql.last_seen(site)} AS _last_seen
FROM {site.table} AS r WHERE +r.removed IS NULL"""


def _row_versions(site: StoredSite) -> str:
    """A row has a version from when it was added, and one from each change."""
    fields = "".join(
        f"{_typed(sql.value_at(site, site.field_ids[name], 'a.id'), kind)} AS {quote(name)},\n"
        for name, kind in site.shape.types.items()
    )
    next_change = f"SELECT min(moment) FROM row_changes WHERE site = {site.id} AND row = r.id AND moment > a.id"
    return f"""SELECT {fields}r.key AS _key, a.url AS _url, a.time AS _valid_from, b.time AS _valid_to
FROM {site.table} AS r CROSS JOIN (SELECT 0 AS is_change UNION ALL SELECT 1) AS part
LEFT JOIN row_changes AS c ON c.site = {site.id} AND c.row = iif(part.is_change, r.id, NULL)
CROSS JOIN moments AS a ON a.site = {site.id} AND a.id = iif(part.is_change, c.moment, r.added)
LEFT JOIN moments AS b ON b.site = {site.id}
AND b.id = coalesce(({next_change}), iif(r.removed IS NULL, NULL, r.ended))
WHERE NOT (a.kind = 'correction' AND a.run IS b.run)"""


def _panel(site: StoredSite) -> str:
    """`p` is the row's place in the run, unless it is still there. `v` is the visit in which the run saw it."""
    source, presence = "coalesce(p.source, r.source)", "coalesce(p.presence, r.presence)"
    is_shown = f"{presence} = {Presence.SHOWN:d} AND iif(p.row IS NULL, r.held, p.held) IS NULL"
    fields = ""
    for name, kind in site.shape.types.items():
        value = f"r.{site.column(name)}"
        if name not in site.shape.key:
            seen_value = sql.value_at(site, site.field_ids[name], "s.last_moment")
            value = _typed(f"iif(v.source IS NULL, NULL, {seen_value})", kind)
        fields += f"{value} AS {quote(name)},\n"
    was_missed = f"""SELECT last_run_moment >= s.first_moment AND effect != '{PassEffect.NONE}' FROM passes
WHERE site = {site.id} AND listing = (SELECT listing FROM row_sources WHERE site = {site.id} AND id = {source})
AND first_run_moment <= s.first_moment ORDER BY first_run_moment DESC LIMIT 1"""
    return f"""SELECT {fields}r.key AS _key, s.run AS _run, runs.started AS _time,
CASE WHEN v.source IS NOT NULL THEN 'seen' WHEN {presence} = {Presence.ABSENT:d} AND ({was_missed}) THEN 'absent'
ELSE 'unread' END AS _status
FROM run_spans AS s CROSS JOIN runs ON runs.id = s.run
CROSS JOIN {site.table} AS r ON +r.added <= s.last_moment AND (r.removed IS NULL OR +r.removed >= s.last_moment)
LEFT JOIN past_places AS p ON p.site = {site.id} AND p.row = r.id AND p.until = (
SELECT min(until) FROM past_places WHERE site = {site.id} AND row = r.id AND until > s.first_moment)
LEFT JOIN page_visits AS v ON v.site = {site.id} AND v.source = {source} AND v.first_run_moment = (
SELECT max(first_run_moment) FROM page_visits
WHERE site = {site.id} AND source = {source} AND first_run_moment <= s.first_moment)
AND v.last_run_moment >= s.first_moment AND NOT v.has_failed AND {is_shown}
WHERE s.site = {site.id}"""


def _typed(value: str, kind: str) -> str:
    """With a type, a column compares with a text or a number as that of `data_SITE` does."""
    return f"CAST({value} AS {SQL_TYPES[kind]})" if SQL_TYPES[kind] else value
