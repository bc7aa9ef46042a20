"""Rows added, changed and removed, from the log that each run keeps."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from qda_crawler.analysis.values import Move, shown
from qda_crawler.items import Value
from qda_crawler.wording import shorten

#: In the order of listing, so that a flood of new rows hides no change.
KINDS = ("changed", "removed", "added")

_FROM = """FROM changes CROSS JOIN keys ON keys.id = changes.key CROSS JOIN urls ON urls.id = changes.url
    WHERE run = :run AND kind = :kind AND time >= :since"""
_DETAILS = [f"coalesce({name}, '{{}}')" for name in ("old", "new", "old_units", "new_units")]
_CHANGES = f"SELECT run, time, kind, keys.key, urls.url, {', '.join(_DETAILS)} {_FROM}"
# The stored JSON is pasted in, which is several times as quick as decoding and encoding it.
_LINES = f"""SELECT
    printf('{{"run":%d,"time":"%s","kind":"%s","key":%s,"url":%s,"old":%s,"new":%s,"old_units":%s,"new_units":%s,',
        run, time, kind, json_quote(keys.key), json_quote(urls.url), {", ".join(_DETAILS)}),
    iif(kind = 'changed', printf('[%s,%s%s]', old, new,
        iif(old_units IS new_units, '', printf(',%s,%s', {", ".join(_DETAILS[2:])}))), NULL) {_FROM}"""
_decode_exactly = json.JSONDecoder(parse_float=Decimal).raw_decode
_json_name = cache(json.dumps)
_NOT_ASCII = re.compile("[^ -~]+")

#: Each version of `:metric` that `:run` started, beside the last number before it. A row that comes back
#: after its removal has none, but one that `--rebuild` closed and read again goes on where it was.
STEPS = """
    SELECT new.key AS key, old.value AS old, new.value AS new, old.unit AS old_unit, new.unit AS unit
    FROM changes AS change
    CROSS JOIN versions AS new ON new.key = change.key AND new.metric = :metric AND new.run = :run
    LEFT JOIN versions AS old ON old.key = change.key AND old.metric = :metric AND old.run = (
        SELECT run FROM versions
        WHERE key = change.key AND metric = :metric AND run < :run AND value IS NOT NULL AND (
            change.kind = 'changed'
            OR EXISTS (SELECT 1 FROM changes WHERE run = :run AND key = change.key AND kind = 'removed'))
        ORDER BY run DESC LIMIT 1)
    WHERE change.run = :run AND change.kind != 'removed' AND new.value IS NOT NULL"""


class Change(NamedTuple):
    """One row in one run. Of a changed row, `old` and `new` hold only the fields that changed."""

    run: int
    time: str
    kind: str
    key: str
    url: str
    old: dict[str, Value]
    new: dict[str, Value]
    old_units: dict[str, str]
    new_units: dict[str, str]

    def moves(self) -> dict[str, Move]:
        """For the fields that were a number and still are, in the same unit."""
        return {
            name: Move.between(old, new)
            for name, new in self.new.items()
            if isinstance(new, int | float)
            and isinstance(old := self.old.get(name), int | float)
            and self.old_units.get(name) == self.new_units.get(name)
        }

    def line(self, key_fields: Sequence[str]) -> str:
        if self.kind == "changed":
            moves = self.moves()
            cells = [
                f"{name}: {shown(self.old[name], self.old_units.get(name))} -> {shown(new, self.new_units.get(name))}"
                + (f" ({moves[name]})" if name in moves else "")
                for name, new in self.new.items()
            ]
        else:
            values, units = self.new or self.old, self.new_units or self.old_units
            cells = [f"{name}: {shown(values[name], units.get(name))}" for name in values if name not in key_fields]
        return f"{self.kind} {shorten(self.key, 200)}  {', '.join(cells)}".rstrip()


def runs_since(db: sqlite3.Connection, site: str, since: str) -> list[sqlite3.Row]:
    """Oldest first: the runs that may have changed a row at that time or later."""
    query = """SELECT * FROM runs WHERE site = ? AND (finished IS NULL OR finished >= ?)
        AND rows_added + rows_changed + rows_removed ORDER BY id"""
    return db.execute(query, (site, since)).fetchall()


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
            for found in db.execute(_CHANGES, {"run": run["id"], "kind": kind, "since": since}):
                yield Change._make((*found[:5], *json.loads(f"[{','.join(found[5:])}]")))


def json_lines(db: sqlite3.Connection, run: sqlite3.Row, since: str = "") -> Iterator[str]:
    """Each `Change` with its `difference` and `percent`, escaped to ASCII like all JSON that goes to a terminal."""
    for kind in KINDS:
        if run[f"rows_{kind}"]:
            for head, pair in db.execute(_LINES, {"run": run["id"], "kind": kind, "since": since}):
                line = head + (_json_moves(*_decode_exactly(pair)[0]) if pair else '"difference":{},"percent":{}}')
                yield line if line.isascii() and "\x7f" not in line else _NOT_ASCII.sub(_escaped, line)


def _json_moves(old: dict[str, Any], new: dict[str, Any], *units: dict[str, str]) -> str:
    """What `Change.moves` gives, as the end of a JSON object. Units come only where they differ."""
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


def _escaped(match: re.Match[str]) -> str:
    return json.dumps(match[0])[1:-1]
