"""Writes rows, and decides which are new, which have changed, and which of two rows with one key is kept."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic_core import to_json

from qda_crawler.items import Reject, compact_json, units_of
from qda_crawler.rows import Row
from qda_crawler.store.baselines import Baselines
from qda_crawler.store.database import execute_with_rows
from qda_crawler.store.removal import remove
from qda_crawler.store.runs import Figures
from qda_crawler.store.sites import StoredSite, column
from qda_crawler.wording import shorten


@dataclass
class Source:
    """The page that rows came from. Of two rows with one key, that with the lower `rank` is kept."""

    url: str
    listing: int
    rank: str
    identity: bytes = b""
    #: When the page was fetched. Its rows are written with this time.
    fetched: str = ""
    #: The id of the kept page.
    page: int | None = None
    #: The identity of the listing's page, if some fields were read there.
    linked_from: bytes | None = None


class StoredRow(NamedTuple):
    """A row as `rows_ID` holds it."""

    first_seen: str
    last_changed: str
    units: dict[str, str]
    values: dict[str, Any]
    #: Only a row that was read from the database has these.
    url: str = ""
    listing: int = 0

    def differences(self, row: Row) -> list[str]:
        values, units = self.values, self.units
        return [
            name
            for name, (value, unit, _) in row.items()
            if name in values and (values[name] != value or (value is not None and units.get(name) != unit))
        ]


#: For each key, its id, its row, the page that has claimed it in this run, and the row before that as JSON.
_Found = dict[str, tuple[int, StoredRow | None, Source | None, str | None]]


class RowWriter:
    """Writes one run's rows. `write` needs a transaction.

    Pages arrive in any order, so the row that should win a key may come second. The temporary table `claims`
    says which page holds each key, and what the row was before this run, so that the loser leaves no trace.
    """

    def __init__(
        self, db: sqlite3.Connection, site: StoredSite, run: int, figures: Figures, rebuild: bool = False
    ) -> None:
        self._db, self._run, self._figures, self._rebuild = db, run, figures, rebuild
        self.site, self.baselines = site, Baselines(db)
        self.had_rows = db.execute(f"SELECT 1 FROM {site.table}").fetchone() is not None
        #: What `stored_rows` has found since the last `write`, which is usually for the same keys.
        self._last_look_up: tuple[Sequence[str], _Found] = ((), {})
        db.execute("CREATE TEMP TABLE sources (id INTEGER PRIMARY KEY, url, listing, rank, identity)")
        db.execute("CREATE TEMP TABLE claims (key INTEGER PRIMARY KEY, source INTEGER NOT NULL, before TEXT)")

    def close(self) -> None:
        """Make way for another run's writer on this connection."""
        for table in ("sources", "claims", "baselines", "former_keys"):
            self._db.execute(f"DROP TABLE temp.{table}")

    def has_new(self, keys: Sequence[str]) -> bool:
        """Return True if any of the keys had no row before this run."""
        (known,) = self._db.execute(
            f"SELECT count(*) FROM keys JOIN {self.site.table} AS r ON r.key = keys.id"
            " WHERE site = ? AND keys.key IN (SELECT value FROM json_each(?))"
            " AND NOT EXISTS (SELECT 1 FROM changes WHERE run = ? AND changes.key = keys.id AND kind = 'added')",
            (self.site.id, compact_json(keys), self._run),
        ).fetchone()
        return bool(known < len(set(keys)))

    def stored_rows(self, keys: Sequence[str]) -> dict[str, StoredRow]:
        """Return the rows that an earlier run stored, and that this run has not yet found."""
        if self._rebuild:
            return {}
        found = self._look_up(keys)
        self._last_look_up = (keys, found)
        return {key: row for key, (_, row, holder, _) in found.items() if row and not holder}

    def keys_won_by(self, rank: str, keys: Sequence[str]) -> list[str]:
        """Return those of the keys whose row in this run came from the page with this rank."""
        cursor = self._db.execute(
            """SELECT keys.key FROM json_each(?) AS wanted
            CROSS JOIN keys ON keys.site = ? AND keys.key = wanted.value
            CROSS JOIN claims ON claims.key = keys.id
            CROSS JOIN sources ON sources.id = claims.source AND rank = ?
            ORDER BY wanted.key""",
            (compact_json(keys), self.site.id, rank),
        )
        return [key for (key,) in cursor]

    def write(self, rows: Sequence[Row], source: Source, now: str) -> list[tuple[Source, Reject]]:
        """Store a page's rows. Return those that lost their key to an earlier row, of this page or another."""
        losers: list[tuple[Source, Reject]] = []
        by_key: dict[str, Row] = {}
        for row in rows:
            first = by_key.setdefault(key := self.site.shape.key_of(row), row)
            if first is not row and (names := _as_stored(first).differences(row)):
                losers.append((source, self._duplicate(key, {name: row[name][0] for name in names}, source)))
        baselines = self.baselines.of(list(by_key))
        if self._rebuild:
            baselines = self._without_stored(baselines)
            self._close(list(by_key))
        batch = _Batch(self._db, self.site, self._run, source, now, self._figures, self._rebuild)
        (keys, found), self._last_look_up = self._last_look_up, ((), {})
        if keys != list(by_key):
            found = self._look_up(list(by_key))
        for key, row in by_key.items():
            if key not in found:
                batch.apply(batch.new_key(key), None, row, baselines.get(key))
                continue
            number, current, holder, before = found[key]
            if holder is None or current is None:
                batch.apply(number, current, row, baselines.get(key))
            elif not (names := current.differences(row)):
                if source.rank < holder.rank:
                    batch.touch(number, before)
            elif source.rank < holder.rank:
                losers.append((holder, self._duplicate(key, {n: current.values[n] for n in names}, source)))
                batch.apply(number, self._undo(number, current, before), row, baselines.get(key), rewrite=True)
            else:
                losers.append((source, self._duplicate(key, {name: row[name][0] for name in names}, holder)))
        batch.execute()
        return losers

    def _without_stored(self, rows: dict[str, Row]) -> dict[str, Row]:
        stored = {key: current for key, (_, current, _, _) in self._look_up(list(rows)).items() if current}
        return {key: row for key, row in rows.items() if key not in stored or stored[key].differences(row)}

    def _close(self, keys: list[str]) -> None:
        """Close the rows that earlier runs stored under these keys, so that they are added afresh."""
        where = (
            "key IN (SELECT id FROM keys WHERE site = ? AND key IN (SELECT value FROM json_each(?)))"
            " AND key NOT IN (SELECT key FROM claims)"
        )
        self._figures.rows_removed += remove(self._db, self.site, self._run, where, (self.site.id, compact_json(keys)))

    def _duplicate(self, key: str, values: dict[str, Any], winner: Source) -> Reject:
        reason = f"duplicate key {shorten(key)}: an earlier row on {winner.url} has other values; widen the key"
        return Reject(next(iter(values)), shorten(compact_json(values), 500), reason)

    def _look_up(self, keys: Sequence[str]) -> _Found:
        names = list(self.site.shape.types)
        cursor = self._db.execute(
            f"""SELECT keys.key, keys.id, s.url, s.listing, s.rank, s.identity, claims.before,
                       first_seen, last_changed, units, urls.url, r.listing
                       {"".join(f", {column(name)}" for name in names)}
            FROM json_each(?) AS wanted
            CROSS JOIN keys ON keys.site = ? AND keys.key = wanted.value
            LEFT JOIN {self.site.table} AS r ON r.key = keys.id
            LEFT JOIN urls ON urls.id = r.url
            LEFT JOIN claims ON claims.key = keys.id
            LEFT JOIN sources AS s ON s.id = claims.source""",
            (compact_json(keys), self.site.id),
        )
        found: _Found = {}
        for record in cursor:
            key, number, holder, _, _, _, before, first_seen, last_changed, units, url, listing = record[:12]
            values, units = dict(zip(names, record[12:], strict=True)), json.loads(units) if units else {}
            row = first_seen and StoredRow(first_seen, last_changed, units, values, url, listing)
            found[key] = number, row, None if holder is None else Source(*record[2:6]), before
        return found

    def _undo(self, key: int, current: StoredRow, before: str | None) -> StoredRow | None:
        """Undo what this run did to a row, and return the row as it was."""
        change = self._db.execute(
            "DELETE FROM changes WHERE run = ? AND key = ? AND kind != 'removed' RETURNING kind, time",
            (self._run, key),
        ).fetchall()
        if not change:
            return current
        self._db.execute("DELETE FROM versions WHERE key = ? AND run = ?", (key, self._run))
        self._figures.rows_added -= any(kind == "added" for kind, _ in change)
        self._figures.rows_changed -= any(kind == "changed" for kind, _ in change)
        if before is None:
            return None
        self._db.execute("UPDATE versions SET valid_to = NULL WHERE key = ? AND valid_to = ?", (key, change[0][1]))
        return StoredRow(*json.loads(before))


def _as_stored(row: Row) -> StoredRow:
    return StoredRow("", "", units_of(row), {name: cell[0] for name, cell in row.items()})


class _Batch:
    """One page's writes, gathered so that each statement runs once."""

    def __init__(
        self,
        db: sqlite3.Connection,
        site: StoredSite,
        run: int,
        source: Source,
        now: str,
        figures: Figures,
        rebuild: bool,
    ) -> None:
        self._rebuild = rebuild
        self._db, self._site, self._run, self._now, self._figures = db, site, run, now, figures
        self._listing, self._evidence = source.listing, (source.page, source.linked_from)
        self._names, self._metrics = list(site.shape.types), site.shape.metrics
        db.execute("INSERT OR IGNORE INTO urls (url) VALUES (?)", (source.url,))
        self._url, self._last_key = db.execute(
            "SELECT id, (SELECT coalesce(max(id), 0) FROM keys) FROM urls WHERE url = ?", (source.url,)
        ).fetchone()
        self._first_new_key, self._time = self._last_key + 1, now
        self._source = db.execute(
            "INSERT INTO sources VALUES (NULL, ?, ?, ?, ?)",
            (source.url, source.listing, source.rank, source.identity),
        ).lastrowid
        self._queued: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)

    def new_key(self, key: str) -> int:
        self._last_key += 1
        self._queued["key"].append((self._last_key, key))
        return int(self._last_key)

    def touch(self, key: int, before: str | None = None) -> None:
        self._queued["touch"].append((key,))
        self._queued["claim"].append((key, before))

    def apply(self, key: int, current: StoredRow | None, row: Row, baseline: Row | None, rewrite: bool = False) -> None:
        """What differs from the stored row in the `baseline` is a correction, and only the rest is a change."""
        # If the clock was set back, a row's history still runs forwards.
        self._time = max(self._now, current.last_changed if current else self._removed_at(key))
        if current is None and (baseline is None or self._rebuild):
            if baseline:  # Alerts compare the new row with it.
                self._log_change(key, "corrected", {}, _as_stored(baseline).values, {}, units_of(baseline))
            self._add(key, row, "added")
        elif current is None:
            self._change(key, self._add(key, row | (baseline or {}), "corrected"), row, "changed", None)
        elif names := current.differences(row):
            before, corrections = compact_json(current), {n: baseline[n] for n in names if baseline and n in baseline}
            self._change(key, self._change(key, current, corrections, "corrected", before), row, "changed", before)
        elif rewrite:
            self._put(key, current, None)
        else:
            self.touch(key)

    def _removed_at(self, key: int) -> str:
        if key >= self._first_new_key:
            return ""
        return self._db.execute("SELECT max(valid_to) FROM versions WHERE key = ?", (key,)).fetchone()[0] or ""

    def _add(self, key: int, row: Row, kind: str) -> StoredRow:
        values = {name: row[name][0] for name in self._names if name in row}
        units = units_of(row)
        self._put(key, record := StoredRow(self._time, self._time, units, values), None)
        self._open_versions(key, row, [name for name in self._metrics if values.get(name) is not None])
        self._log_change(key, kind, {}, values, {}, units)
        self._figures.rows_added += kind == "added"
        return record

    def _change(self, key: int, current: StoredRow, row: Row, kind: str, before: str | None) -> StoredRow:
        if not (names := current.differences(row)):
            return current
        old, new = {name: current.values[name] for name in names}, {name: row[name][0] for name in names}
        units = {name: unit for name, unit in (current.units | {n: row[n][1] for n in names}).items() if unit}
        self._put(key, record := StoredRow(current.first_seen, self._time, units, current.values | new), before)
        metrics = [name for name in names if name in self._metrics]
        self._queued["close"] += [(self._time, key, name) for name in metrics]
        self._open_versions(key, row, metrics)
        self._log_change(key, kind, old, new, current.units, units)
        self._figures.rows_changed += kind == "changed"
        return record

    def _put(self, key: int, row: StoredRow, before: str | None) -> None:
        head = (key, row.first_seen, row.last_changed, self._time, _json(row.units) if row.units else None)
        self._queued["put"].append((*head, *map(row.values.get, self._names)))
        self._queued["claim"].append((key, before))

    def _open_versions(self, key: int, row: Row, metrics: list[str]) -> None:
        self._queued["open"] += [(key, name, self._time, *row[name]) for name in metrics]

    def _log_change(self, key: int, kind: str, *details: dict[str, Any]) -> None:
        self._queued["log"].append((key, kind, self._time, *[_json(data) if data else None for data in details]))

    def execute(self) -> None:
        table, columns = self._site.table, "".join(f", {column(name)}" for name in self._names)
        run, listing, url = self._run, self._listing, self._url
        statements: dict[str, tuple[Any, ...]] = {
            "key": ("INSERT INTO keys (site, id, key) SELECT ?, * FROM", self._site.id),
            "put": (
                f"REPLACE INTO {table} (missed, listing, url, key, first_seen, last_changed, last_seen, units{columns})"
                " SELECT 0, ?, ?, * FROM",
                *(listing, url),
            ),
            "touch": (
                f"UPDATE {table} SET missed = 0, listing = ?, url = ?, last_seen = max(?, last_changed) WHERE key IN",
                *(listing, url, self._now),
            ),
            "open": (
                "REPLACE INTO versions (run, url, key, metric, valid_from, value, unit, raw) SELECT ?, ?, * FROM",
                *(run, url),
            ),
            "log": (
                "INSERT INTO changes (run, url, page, linked_from, key, kind, time, old, new, old_units, new_units)"
                " SELECT ?, ?, ?, ?, * FROM",
                *(run, url, *self._evidence),
            ),
            "claim": ("REPLACE INTO claims (source, key, before) SELECT ?, * FROM", self._source),
        }
        close = "UPDATE versions SET valid_to = ? WHERE key = ? AND metric = ? AND valid_to IS NULL"
        self._db.executemany(close, self._queued["close"])
        for name, (statement, *values) in statements.items():
            execute_with_rows(self._db, statement, values, self._queued[name])


def _json(data: dict[str, Any]) -> str:
    return to_json(data).decode()
