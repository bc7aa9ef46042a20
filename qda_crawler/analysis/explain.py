"""Finds where each value of a row came from."""

import json
import sqlite3
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from qda_crawler.errors import InputError, QdaError
from qda_crawler.items import compact_json
from qda_crawler.rows import NULL, Value
from qda_crawler.store import kept_pages
from qda_crawler.store.bodies import Bodies
from qda_crawler.store.kept_pages import KeptPage
from qda_crawler.store.row_history import REMOVALS, Entry, RowHistory
from qda_crawler.store.runs import rejects_of_run
from qda_crawler.store.sites import StoredSite
from qda_crawler.wording import nearest, quoted, shorten

_HELD_PLACES = 10
_HELD_TEXTS = 6


class Evidence(NamedTuple):
    """The run and the page that first gave a value. `sha256` is None if the page's body is not kept."""

    field: str
    value: Value
    unit: str | None
    raw: str | None
    url: str
    run: int
    fetched: str
    sha256: str | None


def explain(db: sqlite3.Connection, site: StoredSite, key: str, field: str | None, at: str | None) -> list[Evidence]:
    """Return the evidence for one field or for all, as they are now or were at a time."""
    history = RowHistory(db, site)
    entries = _entries_by_field(history.read(_find_key(db, site, history, key)), key, at)
    names = list(entries if at else site.shape.types)
    if field is not None:
        if field not in (known := {*names, *site.shape.types}):
            raise InputError(f'{site.name} has no field "{field}"; {nearest(field, sorted(known))}')
        if field not in entries:
            raise InputError(f'no value of "{field}" was stored for this row{f" by {at}" if at else ""}')
        names = [field]
    return [_evidence(db, name, entries[name]) for name in names if name in entries]


class HeldSample(NamedTuple):
    """What one page now shows for a field, beside the texts that the stored values were read from."""

    field: str
    url: str
    shown: list[str]
    stored: list[str]


def held_values(db: sqlite3.Connection, site: StoredSite, run: int) -> list[HeldSample]:
    """Return a sample of the values that a run has held back."""
    shown: dict[tuple[str, str], list[str]] = {}
    for reject in rejects_of_run(db, run, _HELD_PLACES * 100, 0, "--accept-change"):
        shown.setdefault((reject["field"], reject["url"]), []).append(reject["raw"] or "")
    query = f"""SELECT raw FROM {site.table} AS r CROSS JOIN versions ON versions.key = r.key
        WHERE r.url = (SELECT id FROM urls WHERE url = ?) AND metric = ? AND valid_to IS NULL AND raw NOT NULL
        LIMIT ?"""
    return [
        HeldSample(name, url, texts[:_HELD_TEXTS], [raw for (raw,) in db.execute(query, (url, name, _HELD_TEXTS))])
        for (name, url), texts in islice(shown.items(), _HELD_PLACES)
    ]


def evidence_after(db: sqlite3.Connection, entries: list[Entry]) -> dict[str, Evidence]:
    """Return the evidence for each field of a row, as it was after these entries."""
    return {name: _evidence(db, name, entry) for name, entry in _entries_by_field(entries, "", None).items()}


def kept_body(db: sqlite3.Connection, site: StoredSite, evidence: Evidence) -> bytes:
    if not (copy := evidence.sha256 and kept_copy(db, site, bytes.fromhex(evidence.sha256))):
        raise QdaError(
            f"the body of {evidence.url} in run {evidence.run} is not kept; it was pruned, "
            "or the run did not keep it (see `keep` in the site file)"
        )
    return copy[0]


def kept_copy(db: sqlite3.Connection, site: StoredSite, sha256: bytes) -> tuple[bytes, KeptPage] | None:
    """Return a kept body, with a record of a page that had it."""
    bodies = Bodies(db, site.id)
    page = next(kept_pages.select(db, "site = ? AND body = ? LIMIT 1", site.id, bodies.find(sha256)), None)
    return (bodies.read(page.body), page) if page and page.body else None


def _find_key(db: sqlite3.Connection, site: StoredSite, history: RowHistory, text: str) -> int:
    spellings = [text, compact_json([text])]
    for spelling in (text, f"[{text}]"):
        with suppress(ValueError, RecursionError):
            spellings.append(compact_json(json.loads(spelling)))
    for spelling in spellings:
        if key := history.find(spelling.encode(errors="replace").decode()):
            return key
    example = db.execute(f"SELECT _key FROM {site.view} LIMIT 1").fetchone()
    raise InputError(
        f"{site.name} has no row with the key {shorten(text)}; give its {quoted(site.shape.key)} as in the column _key"
        + (f", such as '{shorten(example[0], 200)}'" if example else "")
    )


def _entries_by_field(entries: list[Entry], key: str, at: str | None) -> dict[str, Entry]:
    """Return for each field the entry that set its value."""
    by_field: dict[str, Entry] = {}
    cause = f"was first stored at {entries[0].time}; give --at a later time" if entries else "has no history"
    for entry in entries:
        if at and entry.time > at:
            break
        if entry.kind in REMOVALS:
            by_field, cause = {}, f"was {entry.kind} at {entry.time}; give --at an earlier time"
        elif entry.kind == "ended":
            by_field = {name: one for name, one in by_field.items() if name not in entry.cells}
        else:
            by_field |= dict.fromkeys(entry.cells, entry)
    if not by_field:
        raise InputError(f"the row {shorten(key)} {cause}")
    return by_field


def _evidence(db: sqlite3.Connection, name: str, entry: Entry) -> Evidence:
    page, cell = _page_of(db, name, entry), entry.cells.get(name, NULL)
    if page is None:
        (url,) = db.execute("SELECT url FROM urls WHERE id = ?", (entry.url,)).fetchone()
        return Evidence(name, *cell, url, entry.run, entry.time, None)
    body = db.execute("SELECT sha256 FROM bodies WHERE id = ?", (page.body,)).fetchone()
    return Evidence(name, *cell, page.url, entry.run, page.fetched, body[0].hex() if body else None)


def _page_of(db: sqlite3.Connection, name: str, entry: Entry) -> KeptPage | None:
    """A field that is `on` the listing was read on the page that had the link."""
    page = next(kept_pages.select(db, "id = ?", entry.page), None)
    if page and entry.linked_from:
        versions = kept_pages.versions_of(db, page.site, entry.linked_from)
        listing = next((one for one in versions if one.run <= entry.run and one.state != "failed"), None)
        if listing and name in json.loads(listing.fields):
            return listing
    return page
