"""Reads kept pages with today's site file. It needs no request and none of the site's secrets."""

import json
import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from qda_crawler.canonical import canonical_url
from qda_crawler.crawl.copies import PageCopy, response_of
from qda_crawler.crawl.failures import describe
from qda_crawler.extract.links import host_of
from qda_crawler.extract.page import PageReader
from qda_crawler.items import ADDRESS, Page, Reject, compact_json, row_from_json
from qda_crawler.packed_list import PackedList
from qda_crawler.rows import Row, RowList
from qda_crawler.sitefile.schema import Site
from qda_crawler.store.bodies import Bodies
from qda_crawler.store.kept_pages import KeptPage
from qda_crawler.store.pages import pack, unpack

# A placeholder would be percent-encoded in a link, so a word that spells it in hexadecimal stands in for it.
_PLACEHOLDER = re.compile(rb"\$\{[A-Za-z_]\w{0,100}(?::[a-z]{3,4})?\}")
_STAND_IN = re.compile("(?:http://qdahost|qdasecret)((?:[0-9a-f]{2})+)x")
_T = TypeVar("_T")


@dataclass
class Reading:
    """What today's site file makes of a kept page."""

    page: Page
    #: Why it makes nothing of it.
    problem: str | None = None
    #: The fields that had values when the page was kept, and that it does not find there.
    lost: frozenset[str] = frozenset()


class PageRows(NamedTuple):
    """A reading with the listing's cells in its rows."""

    record: KeptPage
    reading: Reading
    linked_from: bytes | None = None


class KeptReader:
    """Give `read` all the pages first, since one page may show that another rightly lacks an optional field."""

    def __init__(self, db: sqlite3.Connection, site_id: int, site: Site) -> None:
        self._site, self._bodies = site, Bodies(db, site_id)
        query = "SELECT url FROM kept_pages WHERE site = ?1 UNION SELECT requested FROM kept_pages WHERE site = ?1"
        hosts = frozenset(host_of(_address(url)) for (url,) in db.execute(query, (site_id,)) if url)
        self._reader, self._digest = PageReader(site, hosts, max_size=0), site.extraction_digest
        self._readings = sqlite3.connect("")
        self._readings.execute("CREATE TABLE readings (id TEXT PRIMARY KEY, content BLOB, details BLOB)")
        #: The fields that have been found, each with the digest of the site file that its page was kept with.
        self._found: set[tuple[str, str]] = set()

    def close(self) -> None:
        self._readings.close()

    def read(self, record: KeptPage) -> None:
        if record.body is None or record.role == "sitemap":
            return
        known = self._readings.execute("SELECT details FROM readings WHERE id = ?", (_id(record),)).fetchone()
        if known:
            found = json.loads(zlib.decompress(known[0]))["found"]
        else:
            page, problem = self._read_body(record)
            found = _found_fields(page)
            details = {"problem": problem, "found": found, "keyless": page.keyless, "rejects": list(page.rejects)}
            packed = pack(page, {}), zlib.compress(json.dumps(details).encode(), 1)
            self._readings.execute("INSERT INTO readings VALUES (?, ?, ?)", (_id(record), *packed))
        self._found.update((record.reading, name) for name in found)

    def with_rows(self, records: Iterable[KeptPage], listings: Iterable[KeptPage]) -> Iterator[PageRows]:
        """`listings` has the pages whose links may give fields to the rows of the `records`."""
        links = self._links(listings) if self._site.rows_on_listing else None
        for record in records:
            reading, cells = self._reading(record), row_from_json(json.loads(record.cells))
            if links is None or record.role != "followed" or reading.problem:
                yield PageRows(record, self._with_cells(reading, [cells]))
            elif found := links.get((record.cells, canonical_url(_address(record.requested or record.url)))):
                reading.lost = reading.lost.union(*(lost for _, _, lost in found))
                yield PageRows(record, self._with_cells(reading, [cells | row for _, row, _ in found]), found[0][0])
            else:
                yield PageRows(record, Reading(reading.page, "no kept page of the listing gives its link"))

    def _links(self, records: Iterable[KeptPage]) -> dict[tuple[str, str], list[tuple[bytes, Row, frozenset[str]]]]:
        links: dict[tuple[str, str], list[tuple[bytes, Row, frozenset[str]]]] = {}
        for record in sorted((one for one in records if one.role == "listing"), key=lambda one: one.rank):
            reading = self._reading(record)
            for url, row in zip(reading.page.links, reading.page.link_rows, strict=False):
                found = links.setdefault((record.cells, canonical_url(_address(url))), [])
                found.append((record.identity, row, reading.lost))
        return links

    def _with_cells(self, reading: Reading, all_cells: list[Row]) -> Reading:
        page, shape = reading.page, self._site.shape
        if all_cells != [{}]:
            all_cells = [{name: cell for name, cell in cells.items() if name in shape.types} for cells in all_cells]
            page = replace(page, rows=RowList(cells | row for cells in all_cells for row in page.rows))
        first = next(iter(page.rows), None)
        if first is not None and (missing := [name for name in shape.key if name not in first]):
            return Reading(page, f'it was fetched without a value for "{missing[0]}"')
        return replace(reading, page=page)

    def _reading(self, record: KeptPage) -> Reading:
        if record.role == "sitemap":
            return Reading(Page(record.url))
        query = "SELECT content, details FROM readings WHERE id = ?"
        if not (stored := self._readings.execute(query, (_id(record),)).fetchone()):
            return Reading(Page(record.url), "its body is not kept")
        page, details = unpack(stored[0])[0], json.loads(zlib.decompress(stored[1]))
        page.keyless, page.rejects = details["keyless"], PackedList(Reject(*one) for one in details["rejects"])
        kept = json.loads(record.fields)
        had = {name for name, field in self._site.fields.items() if name in kept or field.was in kept}
        if record.role == "followed":  # The listing's page answers for its own fields.
            had = {name for name in had if self._site.fields[name].on != "listing"}
        if details["problem"] or record.reading == self._digest:
            return Reading(page, details["problem"])
        if page.lacks and record.fields != "[]":
            return Reading(page, page.lacks)
        # The page has the table, and the site file now leaves out all its rows.
        if page.empty and not page.rejects and not self._site.has_one_row_a_page:
            return Reading(page)
        optional = {name for name in had if self._site.fields[name].optional and (record.reading, name) in self._found}
        return Reading(page, lost=frozenset(had - optional - set(details["found"])))

    def _read_body(self, record: KeptPage) -> tuple[Page, str | None]:
        body, url = self._bodies.read(record.body or 0), _address(record.url)
        details = json.loads(record.response or "")
        # The stand-in is longer than the placeholder, which would break a binary file.
        has_placeholders = "encoding" in details and _PLACEHOLDER.search(body)
        if has_placeholders:
            body = _PLACEHOLDER.sub(_stand_in, body)
        try:
            page = self._reader.read(response_of(PageCopy(body, record.response or ""), url), record.role)
        except Exception as error:  # As in a crawl, one page must not stop the others.
            return Page(record.url), _with_placeholders(describe(error))
        if has_placeholders or url != record.url:
            is_keyed = "address" in details and ADDRESS in self._site.shape.key
            address: Row = {ADDRESS: (details["address"], None, None)} if is_keyed else {}
            page = replace(
                page,
                url=record.url,
                rows=RowList(row_from_json(_with_placeholders(row)) | address for row in page.rows),
                link_rows=[row_from_json(row) for row in _with_placeholders(page.link_rows)],
                links=_with_placeholders(page.links),
                rejects=PackedList(Reject(*_with_placeholders(reject)) for reject in page.rejects),
                lacks=_with_placeholders(page.lacks),
            )
        return page, _with_placeholders(page.notice)


def _id(record: KeptPage) -> str:
    return f"{record.body} {record.role} {record.url} {record.response}"


def _found_fields(page: Page) -> list[str]:
    """Return the fields that have a value on the page, or a text that stands for none."""
    rows = page.rows or page.link_rows
    return sorted({name for row in rows for name, (value, _, raw) in row.items() if value is not None or raw})


def _stand_in(match: re.Match[bytes]) -> bytes:
    return b"qdasecret%bx" % match[0].hex().encode()


def _address(url: str) -> str:
    """Return a masked address in a form that can be parsed. A secret may be all of its start."""
    address = _PLACEHOLDER.sub(_stand_in, url.encode()).decode() if "${" in url else url
    return f"http://qdahost{address.removeprefix('qdasecret')}" if address.startswith("qdasecret") else address


def _with_placeholders(data: _T) -> _T:
    text = _STAND_IN.sub(lambda match: bytes.fromhex(match[1]).decode(), compact_json(data))
    restored: _T = json.loads(text)
    return restored
