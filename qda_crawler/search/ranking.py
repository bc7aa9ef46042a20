"""Ranks the pages that match a query, and groups near-duplicate pages into one result."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from qda_crawler.errors import InputError
from qda_crawler.search.query import Query, parse
from qda_crawler.search.snippets import Highlighter, Span
from qda_crawler.store.search import unpack_lines
from qda_crawler.store.sites import find_site, searchable
from qda_crawler.wording import quoted

#: Two signatures that differ in at most this many bits belong to texts that share about 85% of their word pairs. See
#: the `minhash` module.
_MAX_DIFFERING_BITS = 38
#: This many matches are fetched for each wanted result. The rest are fetched only if those are not enough.
_MATCHES_PER_RESULT = 4
#: The best page of a tier scores at most this share of the last score in the tier before.
_TIER_SCORE_FACTOR = 0.9
_MAX_RESULTS = 10_000
_CONTENT_KINDS = "hlcpa"


class Weights(NamedTuple):
    """The weight of a word in each index column, and the largest share by which PageRank can raise a score.

    `python -m benchmarks.search --tune` chooses the values.
    """

    title: float = 4.0
    headings: float = 1.0
    labels: float = 2.0
    body: float = 0.125
    anchors: float = 8.0
    pagerank: float = 0.4


WEIGHTS = Weights()


class SearchHit(NamedTuple):
    """The best-ranked page in a group of pages with the same or nearly the same text."""

    page: int
    url: str
    score: float
    signature: int | None
    similar: list[str]


@dataclass(frozen=True)
class SearchResult:
    site: str
    url: str
    title: str
    snippet: str
    #: The start and end of each match in the snippet, in characters.
    highlights: list[Span]
    #: The score relative to the first result, whose score is 1.
    score: float
    #: The URLs of other pages with the same or nearly the same text.
    similar: list[str]


_MATCHES_SQL = """
    SELECT page, -bm25(search_index, ?1, ?2, ?3, ?4, ?5, 0) * (1 + ?6 * pagerank / (1 + pagerank)) AS score
    FROM search_index CROSS JOIN search_pages ON page = search_index.rowid
    WHERE search_index MATCH ?7 AND (?8 IS NULL OR site = ?8)
    ORDER BY score DESC, pagerank DESC, page LIMIT ?9"""
_SIGNATURE_SQL = "SELECT url, sketch FROM search_entries JOIN search_links USING (page) WHERE page = ?"
_TEXT_SQL = """
    SELECT name, title, kinds, lines
    FROM search_entries JOIN search_pages USING (page) JOIN sites ON sites.id = site WHERE page = ?"""


def find_pages(db: sqlite3.Connection, text: str, site: str | None, limit: int) -> list[SearchResult]:
    """Check a user's query, site and limit, and search."""
    if not 1 <= limit <= _MAX_RESULTS:
        raise InputError(f"--limit: {limit} is not between 1 and {_MAX_RESULTS:,}")
    query, number = parse(" ".join(text.split())), None if site is None else find_site(db, site).id
    indexed, advice = searchable(db), "put search = true in its site file and crawl it"
    if site is None and not indexed:
        raise InputError(f"no site of the database can be searched; for each that should, {advice}")
    if site is not None and site not in indexed:
        raise InputError(f'"{site}" cannot be searched; {advice} (searchable now: {quoted(indexed)})')
    return search(db, query, site=number, limit=limit)


def search(db: sqlite3.Connection, query: Query, *, site: int | None = None, limit: int = 10) -> list[SearchResult]:
    """Return the best results for a query. If a crawl may be writing, `db` must be in a transaction."""
    highlighter = Highlighter(query.terms)
    hits, results = distinct_hits(db, query, site, limit, WEIGHTS), []
    for hit in hits:
        name, title, kinds, lines = db.execute(_TEXT_SQL, (hit.page,)).fetchone()
        snippet = _snippet(highlighter, unpack_lines(lines), kinds, in_content=hit.score > 0)
        score = float(f"{hit.score / hits[0].score:.4g}") if hit.score else 1.0
        results.append(SearchResult(name, hit.url, title, *snippet, score, hit.similar))
    return results


def distinct_hits(
    db: sqlite3.Connection, query: Query, site: int | None, limit: int, weights: Weights
) -> list[SearchHit]:
    """Return the best matches, with near-duplicate pages grouped into one hit.

    Only matching pages are grouped, so a search for a number still finds the one page of a group that has it.
    """
    hits: list[SearchHit] = []
    urls = set()
    for page, score in ranked_pages(db, query, site, limit, weights) if query.terms else ():
        url, packed = db.execute(_SIGNATURE_SQL, (page,)).fetchone()
        if url in urls:
            continue
        urls.add(url)
        signature = int.from_bytes(packed) if packed else None
        if duplicate_of := _find_near_duplicate(signature, hits):
            duplicate_of.similar.append(url)
        elif len(hits) < limit:
            hits.append(SearchHit(page, url, score, signature, []))
        else:
            break
    return hits


def _find_near_duplicate(signature: int | None, hits: list[SearchHit]) -> SearchHit | None:
    if signature is None:
        return None
    return next(
        (h for h in hits if h.signature is not None and (signature ^ h.signature).bit_count() <= _MAX_DIFFERING_BITS),
        None,
    )


def ranked_pages(
    db: sqlite3.Connection, query: Query, site: int | None, limit: int, weights: Weights
) -> Iterator[tuple[int, float]]:
    """Yield the matching pages with their scores, best first.

    There are three tiers: pages with the exact words in their content, pages with variants of the words, and pages that
    have some of the words only in their navigation. A page that has all the words only in its navigation scores 0, and
    is yielded only if nothing else was found. A later tier is not queried until it is needed.
    """
    seen, last_score = set[int](), 0.0
    anywhere = query.anywhere()
    for expression in dict.fromkeys([query.in_content(variants=False), query.in_content(variants=True), anywhere]):
        if expression == anywhere and seen and len(query.terms) == 1:
            return
        scale = None
        for page, score in _matches(db, (*weights, expression, site), _MATCHES_PER_RESULT * limit):
            if page in seen:
                continue
            if last_score and not score:
                return
            if scale is None:
                scale = min(1.0, _TIER_SCORE_FACTOR * last_score / score) if last_score else 1.0
            seen.add(page)
            last_score = score * scale
            yield page, last_score


def _matches(db: sqlite3.Connection, values: tuple[object, ...], first_batch_size: int) -> Iterator[tuple[int, float]]:
    first = db.execute(_MATCHES_SQL, (*values, first_batch_size)).fetchall()
    yield from first
    if len(first) == first_batch_size:
        yield from db.execute(_MATCHES_SQL, (*values, -1)).fetchall()[first_batch_size:]


def _snippet(highlighter: Highlighter, lines: list[str], kinds: str, in_content: bool) -> tuple[str, list[Span]]:
    if in_content:
        lines = [line for kind, line in zip(kinds, lines, strict=True) if kind in _CONTENT_KINDS]
    return highlighter.snippet(lines)
