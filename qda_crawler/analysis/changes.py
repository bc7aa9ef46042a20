"""Reads the added, changed and removed rows from the change log of each run."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

from qda_crawler.analysis.values import Delta, format_value
from qda_crawler.rows import Value
from qda_crawler.store.pages import new_urls
from qda_crawler.store.runs import last_runs
from qda_crawler.store.sites import StoredSite
from qda_crawler.wording import plural, shorten

#: Changes are listed in this order, so that many new rows cannot hide a changed row.
KINDS = ("changed", "removed", "added")

_FROM_SQL = """FROM changes CROSS JOIN keys ON keys.id = changes.key CROSS JOIN urls ON urls.id = changes.url
    WHERE run = :run AND kind = :kind AND time >= :since"""
_JSON_COLUMNS = [f"coalesce({name}, '{{}}')" for name in ("old", "new", "old_units", "new_units")]
_CHANGES_SQL = f"SELECT run, time, kind, keys.key, urls.url, {', '.join(_JSON_COLUMNS)} {_FROM_SQL}"
# The stored JSON is copied into the line as text, which is several times as fast as decoding and encoding it.
_JSON_LINES_SQL = f"""SELECT
    printf('{{"run":%d,"time":"%s","kind":"%s","key":%s,"url":%s,"old":%s,"new":%s,"old_units":%s,"new_units":%s,',
        run, time, kind, json_quote(keys.key), json_quote(urls.url), {", ".join(_JSON_COLUMNS)}),
    iif(kind = 'changed', printf('[%s,%s%s]', old, new,
        iif(old_units IS new_units, '', printf(',%s,%s', {", ".join(_JSON_COLUMNS[2:])}))), NULL) {_FROM_SQL}"""
_decode_exactly = json.JSONDecoder(parse_float=Decimal).raw_decode
_json_name = cache(json.dumps)
_NOT_ASCII = re.compile("[^ -~]+")

#: Selects each version of `:metric` that `:run` created, with the last number before that version. A row that returns
#: after it was removed has no earlier number. A row that `--rebuild` closed and read again keeps its earlier number.
#: Where the run corrected the number because the site file was edited, the corrected number is the earlier one.
VALUE_CHANGES_SQL = """
    SELECT new.key AS key, coalesce(corrected.value, old.value) AS old, new.value AS new,
        iif(corrected.value IS NULL, old.unit,
            (SELECT value FROM json_each(correction.new_units) WHERE key = :metric)) AS old_unit,
        new.unit AS unit
    FROM changes AS change
    CROSS JOIN versions AS new ON new.key = change.key AND new.metric = :metric AND new.run = :run
    LEFT JOIN versions AS old ON old.key = change.key AND old.metric = :metric AND old.run = (
        SELECT run FROM versions
        WHERE key = change.key AND metric = :metric AND run < :run AND value IS NOT NULL AND (
            change.kind = 'changed'
            OR EXISTS (SELECT 1 FROM changes WHERE run = :run AND key = change.key AND kind = 'removed'))
        ORDER BY run DESC LIMIT 1)
    LEFT JOIN changes AS correction ON correction.run = :run AND correction.key = change.key
        AND correction.kind = 'corrected'
    LEFT JOIN json_each(correction.new) AS corrected ON corrected.key = :metric
    WHERE change.run = :run AND change.kind IN ('added', 'changed') AND new.value IS NOT NULL AND (
        correction.run IS NULL OR EXISTS (SELECT 1 FROM json_each(change.new) WHERE key = :metric))"""


class Change(NamedTuple):
    """The change to one row in one run. For a changed row, `old` and `new` hold only the fields that changed."""

    run: int
    time: str
    kind: str
    key: str
    url: str
    old: dict[str, Value]
    new: dict[str, Value]
    old_units: dict[str, str]
    new_units: dict[str, str]

    def deltas(self) -> dict[str, Delta]:
        """Return the delta of each field whose old and new values are numbers in the same unit."""
        return {
            name: Delta.between(old, new)
            for name, new in self.new.items()
            if isinstance(new, int | float)
            and isinstance(old := self.old.get(name), int | float)
            and self.old_units.get(name) == self.new_units.get(name)
        }

    def line(self, key_fields: Sequence[str]) -> str:
        if self.kind == "changed":
            deltas = self.deltas()
            cells = [
                f"{name}: {format_value(self.old[name], self.old_units.get(name))} -> "
                f"{format_value(new, self.new_units.get(name))}" + (f" ({deltas[name]})" if name in deltas else "")
                for name, new in self.new.items()
            ]
        else:
            values, units = self.new or self.old, self.new_units or self.old_units
            cells = [
                f"{name}: {format_value(values[name], units.get(name))}" for name in values if name not in key_fields
            ]
        return f"{self.kind} {shorten(self.key, 200)}  {', '.join(cells)}".rstrip()


class ChangeLog:
    """A site's changes at the time `since` or later, or else those of one run, by default its last."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite, since: str, run: sqlite3.Row | None = None) -> None:
        self._db, self._site, self._since = db, site, since
        query = """SELECT * FROM runs WHERE site = ? AND (finished IS NULL OR finished >= ?)
            AND rows_added + rows_changed + rows_removed ORDER BY id"""
        self._runs = (
            db.execute(query, (site.name, since)).fetchall() if since else [run] if run else last_runs(db, site.name, 1)
        )

    def json_lines(self) -> Iterator[str]:
        return chain.from_iterable(json_lines(self._db, run, self._since) for run in self._runs)

    def page(self, offset: int, size: int, kinds: Sequence[str] = KINDS) -> Iterator[Change]:
        """Yield some of the changes. Those of later runs come first."""
        for run in reversed(self._runs):
            counts = count_changes(self._db, run, self._since)
            for kind in kinds:
                if size and offset < counts[kind]:
                    values = {"run": run["id"], "kind": kind, "since": self._since, "size": size, "offset": offset}
                    rows = self._db.execute(f"{_CHANGES_SQL} LIMIT :size OFFSET :offset", values).fetchall()
                    yield from map(_change, rows)
                    size -= len(rows)
                offset = max(0, offset - counts[kind])

    def counts(self) -> Counter[str]:
        return sum((count_changes(self._db, run, self._since) for run in self._runs), Counter())

    def text_lines(self, limit: int) -> Iterator[str]:
        """Yield a heading for each run, and a line for each of the first `limit` changes."""
        db, site, since, total = self._db, self._site, self._since, 0
        for run in self._runs:
            counts = count_changes(db, run, since)
            if total < limit and (counts.total() or not since):
                head = f"{site.name}: run {run['id']} at {run['started'][:19]}Z, {run['status']}"
                added, changed, removed = plural(counts["added"], "row"), counts["changed"], counts["removed"]
                yield f"{head}: {added} added, {changed:,} changed, {removed:,} removed"
                for change in islice(run_changes(db, run, since), limit - total):
                    yield f"  {change.line(site.shape.key)}"
            total += counts.total()
        if total > limit:
            yield f"  and {total - limit:,} more; --limit 0 or --json lists all"
        if since and not total:
            yield f"{site.name}: no change since {since[:19]}Z"


def summarise_run(
    db: sqlite3.Connection, site: StoredSite, number: int, limit: int
) -> tuple[dict[str, Any], list[str]]:
    """Return a run's row with its new addresses and its first changes, and those changes as lines of text."""
    run, *earlier = (one for one in last_runs(db, site.name, 10) if one["id"] <= number)
    record = {
        **dict(run),
        "urls_known_before": next((previous["urls_known"] for previous in earlier if previous["finished"]), 0),
        "new_urls": new_urls(db, site.id, number),
        "changes": [json.loads(line) for line in islice(json_lines(db, run), limit)],
    }
    return record, [change.line(site.shape.key) for change in islice(run_changes(db, run), limit)]


def count_changes(db: sqlite3.Connection, run: sqlite3.Row, since: str = "") -> Counter[str]:
    if since <= run["started"]:
        return Counter({kind: run[f"rows_{kind}"] for kind in KINDS})
    query = "SELECT kind FROM changes WHERE run = ? AND time >= ?"
    return Counter(kind for (kind,) in db.execute(query, (run["id"], since)))


def run_changes(
    db: sqlite3.Connection, run: sqlite3.Row, since: str = "", kinds: Sequence[str] = KINDS
) -> Iterator[Change]:
    for kind in kinds:
        if run[f"rows_{kind}"]:
            for row in db.execute(_CHANGES_SQL, {"run": run["id"], "kind": kind, "since": since}):
                yield _change(row)


def _change(row: sqlite3.Row) -> Change:
    return Change._make((*row[:5], *json.loads(f"[{','.join(row[5:])}]")))


def json_lines(db: sqlite3.Connection, run: sqlite3.Row, since: str = "") -> Iterator[str]:
    """Yield each `Change` as a line of JSON, with its `difference` and `percent`.

    The line is escaped to ASCII, like all JSON that goes to a terminal.
    """
    for kind in KINDS:
        if run[f"rows_{kind}"]:
            for head, pair in db.execute(_JSON_LINES_SQL, {"run": run["id"], "kind": kind, "since": since}):
                line = head + (_json_deltas(*_decode_exactly(pair)[0]) if pair else '"difference":{},"percent":{}}')
                yield line if line.isascii() and "\x7f" not in line else _NOT_ASCII.sub(_escape_match, line)


def _json_deltas(old: dict[str, Any], new: dict[str, Any], *units: dict[str, str]) -> str:
    """Return the same deltas as `Change.deltas`, as the closing members of a JSON object.

    The old and new `units` are passed only if they differ.
    """
    amounts, percents = [], []
    for name, end in new.items():
        start = old[name]
        if start is None or end is None or isinstance(start, str) or isinstance(end, str):
            continue
        if not units or units[0].get(name) == units[1].get(name):
            label, amount = _json_name(name), end - start
            amounts.append(f"{label}:{amount!s}")
            if start:
                percents.append(f"{label}:{amount * 100 / abs(start):.6g}")
    return f'"difference":{{{",".join(amounts)}}},"percent":{{{",".join(percents)}}}}}'


def _escape_match(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1]
