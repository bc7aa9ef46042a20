"""A query's results: ranked, with like pages shown as one."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qda_crawler.search.query import Query
from qda_crawler.search.snippets import Highlighter, Span
from qda_crawler.store.search import unpack_lines

#: Sketches this close are of texts that share about 85% of their pairs of words: see `similar`.
_ALIKE_BITS = 38
#: Matches looked at for each result wanted, before all are.
_SURPLUS = 4
#: The best of a tier scores at most this share of the last before it.
_STEP_DOWN = 0.9
_CONTENT_KINDS = "hlcpa"


class Weights(NamedTuple):
    """What a word counts in each column, and the share by which PageRank can raise a score.

    `python -m benchmarks.search --tune` chooses them.
    """

    title: float = 4.0
    headings: float = 1.0
    labels: float = 2.0
    body: float = 0.125
    anchors: float = 8.0
    pagerank: float = 0.4


WEIGHTS = Weights()


class Hit(NamedTuple):
    """The best of some pages with the same or nearly the same text."""

    page: int
    url: str
    score: float
    sketch: int | None
    similar: list[str]


@dataclass(frozen=True)
class Result:
    site: str
    url: str
    title: str
    snippet: str
    #: Start and end, in characters, of each place in the snippet that matches.
    highlights: list[Span]
    #: The first result has 1.
    score: float
    #: Other addresses with the same or nearly the same text.
    similar: list[str]


_MATCHES = """
    SELECT page, -bm25(search_index, ?1, ?2, ?3, ?4, ?5, 0) * (1 + ?6 * pagerank / (1 + pagerank)) AS score
    FROM search_index CROSS JOIN search_pages ON page = search_index.rowid
    WHERE search_index MATCH ?7 AND (?8 IS NULL OR site = ?8)
    ORDER BY score DESC, pagerank DESC, page LIMIT ?9"""
_SKETCH = "SELECT url, sketch FROM search_entries JOIN search_links USING (page) WHERE page = ?"
_TEXT = """
    SELECT name, title, kinds, lines
    FROM search_entries JOIN search_pages USING (page) JOIN sites ON sites.id = site WHERE page = ?"""


def search(db: sqlite3.Connection, query: Query, *, site: int | None = None, limit: int = 10) -> list[Result]:
    """`db` must be in a transaction where a crawl may write meanwhile."""
    highlighter = Highlighter(query.terms)
    hits, results = distinct(db, query, site, limit, WEIGHTS), []
    for hit in hits:
        name, title, kinds, lines = db.execute(_TEXT, (hit.page,)).fetchone()
        snippet = _snippet(highlighter, unpack_lines(lines), kinds, in_content=hit.score > 0)
        score = float(f"{hit.score / hits[0].score:.4g}") if hit.score else 1.0
        results.append(Result(name, hit.url, title, *snippet, score, hit.similar))
    return results


def distinct(db: sqlite3.Connection, query: Query, site: int | None, limit: int, weights: Weights) -> list[Hit]:
    """Only pages that match are folded together, so one that alone has a figure is found by it."""
    hits: list[Hit] = []
    urls = set()
    for page, score in ranked(db, query, site, limit, weights) if query.terms else ():
        url, packed = db.execute(_SKETCH, (page,)).fetchone()
        if url in urls:
            continue
        urls.add(url)
        sketch = int.from_bytes(packed) if packed else None
        if twin := _twin(sketch, hits):
            twin.similar.append(url)
        elif len(hits) < limit:
            hits.append(Hit(page, url, score, sketch, []))
        else:
            break
    return hits


def _twin(sketch: int | None, hits: list[Hit]) -> Hit | None:
    if sketch is None:
        return None
    return next((h for h in hits if h.sketch is not None and (sketch ^ h.sketch).bit_count() <= _ALIKE_BITS), None)


def ranked(
    db: sqlite3.Connection, query: Query, site: int | None, limit: int, weights: Weights
) -> Iterator[tuple[int, float]]:
    """Pages and their scores, best first.

    First come pages with the very words in their content, then those with relatives of them, and then those that
    have some only in their navigation. Pages that have them all only there score 0, and are for when nothing else
    was found. A later tier is not looked at until it is needed.
    """
    seen, least = set[int](), 0.0
    anywhere = query.anywhere()
    for expression in dict.fromkeys([query.in_content(relatives=False), query.in_content(relatives=True), anywhere]):
        if expression == anywhere and seen and len(query.terms) == 1:
            return
        scale = None
        for page, score in _matches(db, (*weights, expression, site), _SURPLUS * limit):
            if page in seen:
                continue
            if least and not score:
                return
            if scale is None:
                scale = min(1.0, _STEP_DOWN * least / score) if least else 1.0
            seen.add(page)
            least = score * scale
            yield page, least


def _matches(db: sqlite3.Connection, values: tuple[object, ...], enough: int) -> Iterator[tuple[int, float]]:
    first = db.execute(_MATCHES, (*values, enough)).fetchall()
    yield from first
    if len(first) == enough:
        yield from db.execute(_MATCHES, (*values, -1)).fetchall()[enough:]


def _snippet(highlighter: Highlighter, lines: list[str], kinds: str, in_content: bool) -> tuple[str, list[Span]]:
    if in_content:
        lines = [line for kind, line in zip(kinds, lines, strict=True) if kind in _CONTENT_KINDS]
    return highlighter.snippet(lines)
