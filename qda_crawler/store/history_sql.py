"""The parts of SQL that read a site's history. In all of them, the table `rows_ID` is called `r`.

A `moment` is an SQL expression. The parts have no parameters, so views can be made of them.
"""

from collections.abc import Sequence

from qda_crawler.store.cells import raw_sql
from qda_crawler.store.moments import END_OF_TIME, MomentKind
from qda_crawler.store.sites import StoredField, StoredSite, field_column


def text_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def is_valid_at(moment: str) -> str:
    """Return the condition that the row is part of the site at the moment."""
    return f"r.added <= {moment} AND (r.removed IS NULL OR r.ended > {moment})"


def value_at(site: StoredSite, field: int, moment: str) -> str:
    return _cell_part_at(site, field, moment, "value", f"r.{field_column(field)}")


def unit_at(site: StoredSite, field: int, moment: str) -> str:
    return _cell_part_at(site, field, moment, "unit", current_unit(field))


def stored_raw_at(site: StoredSite, field: int, moment: str) -> str:
    """Return the raw text as it is stored: see `cells`."""
    return _cell_part_at(site, field, moment, "raw", f"json_extract(r.raws, '$[{field}]')")


def current_unit(field: int) -> str:
    return f"json_extract(r.units, '$.{field}')"


def _cell_part_at(site: StoredSite, field: int, moment: str, part: str, latest: str) -> str:
    # Beside min(), SQLite takes the other columns from the record that has the minimum.
    past = (
        f"SELECT iif(min(until) IS NULL, {latest}, {part}) FROM past_cells"
        f" WHERE site = {site.id} AND row = r.id AND field = {field} AND until > {moment}"
    )
    return f"iif(r.changed <= {moment}, {latest}, ({past}))"


def last_change_at(site: StoredSite, moment: str) -> str:
    """Return the last moment, up to this one, at which the row was added or changed."""
    earlier = f"SELECT max(moment) FROM row_changes WHERE site = {site.id} AND row = r.id AND moment <= {moment}"
    return f"iif(r.changed <= {moment}, r.changed, coalesce(({earlier}), r.added))"


def of_moment(site: StoredSite, column: str, moment: str) -> str:
    """Return a column of the moment's record, such as `time`."""
    return f"(SELECT {column} FROM moments WHERE site = {site.id} AND id = {moment})"


def of_source(site: StoredSite, column: str) -> str:
    return f"(SELECT {column} FROM row_sources WHERE site = {site.id} AND id = r.source)"


def latest_url(site: StoredSite) -> str:
    return f"coalesce(r.last_url, {of_source(site, 'url')})"


def last_seen(site: StoredSite) -> str:
    return f"coalesce(r.last_seen, {of_source(site, 'last_seen')})"


def cell_versions(site: StoredSite, fields: Sequence[StoredField]) -> list[str]:
    """Return the queries for the past and for the latest versions of these fields' cells, to be joined by UNION ALL.

    Their columns are `site`, `key`, `metric`, `value`, `unit`, `raw`, `url`, `valid_from`, `valid_to`, `run`, `kind`
    and `row`. A cell that has always been NULL has no version. Nor has a correction that its own run replaced.
    """
    cases = "".join(f" WHEN {field.id} THEN r.{field_column(field.id)}" for field in fields)
    latest_value = f"CASE f.id{cases} END"
    cells = f"FROM past_cells WHERE site = {site.id} AND row = r.id AND field = f.id"
    row_end = f"iif(r.removed IS NULL, {END_OF_TIME}, r.ended)"

    def versions(join: str, value: str, unit: str, raw: str, since: str, until: str) -> str:
        return f"""SELECT {text_literal(site.name)} AS site, r.key AS key, f.name AS metric, {value} AS value,
{unit} AS unit, {raw_sql(value, raw)} AS raw, a.url AS url, a.time AS valid_from, b.time AS valid_to,
a.run AS run, a.kind AS kind, r.id AS row
FROM {site.table} AS r CROSS JOIN site_fields AS f ON f.site = {site.id} AND f.id IN ({_ids(fields)}){join}
CROSS JOIN moments AS a ON a.site = {site.id} AND a.id = coalesce({since}, max(r.added, f.since))
LEFT JOIN moments AS b ON b.site = {site.id} AND b.id = {until}
WHERE ({value} IS NOT NULL OR a.id > max(r.added, f.since))
AND NOT (a.kind = '{MomentKind.CORRECTION}' AND a.run IS b.run)"""

    past = versions(
        f"\nCROSS JOIN past_cells AS p ON p.site = {site.id} AND p.row = r.id AND p.field = f.id",
        "p.value",
        "p.unit",
        "p.raw",
        since=f"(SELECT max(until) {cells} AND until < p.until)",
        until="p.until",
    )
    latest = versions(
        "",
        latest_value,
        "json_extract(r.units, '$.' || f.id)",
        "json_extract(r.raws, '$[' || f.id || ']')",
        since=f"iif(r.changed = r.added, NULL, (SELECT max(until) {cells}))",
        until=f"min({row_end}, coalesce(f.until, {END_OF_TIME}))",
    )
    return [past, latest]


def _ids(fields: Sequence[StoredField]) -> str:
    return ", ".join(str(field.id) for field in fields)
