"""Keeping a site's part of the index in step with its pages."""

import re
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from hashlib import blake2b

from qda_crawler.extract.lines import CELL, HEADING, LABEL, LINKS, PROSE
from qda_crawler.items import PageText, compact_json
from qda_crawler.search import template
from qda_crawler.search.graph import address_of, anchor_text, standings
from qda_crawler.search.hiding import hider
from qda_crawler.search.similar import sketch_of
from qda_crawler.search.words import ASIDE, GAP, fold, stem_of, words_of
from qda_crawler.sitefile.secrets import Secrets
from qda_crawler.store.pages import forget
from qda_crawler.store.search import Entry, SearchStore, Terms
from qda_crawler.store.sites import StoredSite, searchable

#: A first crawl guesses the template from this many pages, so that few need to be indexed again at its end.
_FIRST_GUESS = 32
#: Links that a run keeps in mind, for the anchor text of pages yet to come.
_REMEMBERED_LINKS = 200_000
#: Characters of text that one transaction indexes again. Other sites' crawls wait for it.
_BATCH = 2_000_000
#: Characters kept of a title or a link's text. They are cut after secrets are hidden, so that no half of one stays.
_MAX_NAME = 300
_BETWEEN_FIGURES = re.compile(r"\n(?:(?<=\d\n)|(?<=\d\t\n))(?=\t*\d)")
_COLUMN = {HEADING: HEADING, LABEL: LABEL, CELL: PROSE, PROSE: PROSE, LINKS: PROSE}


def make_entry(title: str, lines: Sequence[str], kinds: str, anchors: str) -> Entry:
    columns: defaultdict[str, list[str]] = defaultdict(list)
    for kind, line in zip(kinds, lines, strict=True):
        columns[_COLUMN.get(kind, ASIDE)].append(line)
    headings, labels, body, aside = (_words(columns[name]) for name in (HEADING, LABEL, PROSE, ASIDE))
    named = [word for line in fold(anchors).split("\n") if line for word in (*words_of(line), GAP)]
    content = map(_terms, (_words([title]), headings, labels, body, named))
    terms = Terms._make([*content, ASIDE + _terms(aside).replace(" ", " " + ASIDE) if aside else ""])
    return Entry(title, lines, kinds, anchors, terms, sketch_of(headings + labels + body or aside))


def _words(lines: Sequence[str]) -> list[str]:
    """A phrase may run from one cell into the next, but the cells 12 and 5 are not the figure 12.5."""
    return words_of(_BETWEEN_FIGURES.sub(f" {GAP} ", fold("\n".join(lines))))


def _terms(words: list[str]) -> str:
    """The words as they stand, for phrases and prefixes, and after them their stems."""
    return " ".join([*words, *filter(None, map(stem_of, words))])


class SiteIndex:
    """One run's hold on the index. All but `refresh` need a transaction."""

    def __init__(self, store: SearchStore, secrets: Secrets) -> None:
        self.store, self._mask, self._hide = store, secrets.mask, hider(secrets)
        self._template = self.store.state().template
        self._labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._remembered = self._added = 0
        self._merging = False

    def put(self, page: int, url: str, requested: str, text: PageText) -> None:
        """Index a page that was fetched, unless it is as it was. `requested` is its address before redirects."""
        store = self.store
        url, requested, text = self._mask(url), self._mask(requested), self._hide(text)
        digest = blake2b(compact_json([url, requested, text]).encode(), digest_size=16).digest()
        if digest == store.digest(page):
            return
        own = {address_of(url), address_of(requested)}
        links = sorted({(to, label[:_MAX_NAME]) for link, label in text.links if (to := address_of(link)) not in own})
        anchors = store.anchors(page)
        newly_found = anchors is None and text.indexable
        store.save_page(page, url, requested, digest, links, newly_found=newly_found)
        self._remember(links)
        if not text.indexable:
            store.save_entry(page, None)
            return
        if anchors is None:
            anchors = anchor_text(self._labels.pop(address_of(requested), {}))
        kinds = template.mark(self._template, text.lines, text.kinds)
        store.save_entry(page, make_entry(text.title[:_MAX_NAME], text.lines, kinds, anchors))
        self._added += 1
        if self._added == _FIRST_GUESS and not self._template:
            self._template = self._learn(store.entries())
            store.set_template(self._template)

    def _remember(self, links: Sequence[tuple[str, str]]) -> None:
        self._remembered += len(links)
        if self._remembered > _REMEMBERED_LINKS:
            self._labels.clear()
            self._remembered = 0
        for address, label in links:
            self._labels[address][label] += 1

    def _learn(self, pages: Sequence[int]) -> frozenset[str]:
        # Scattered by a fixed rule, so that the sample stays much the same as pages come and go.
        sample = sorted(pages, key=lambda page: page * 2654435761 % 2**32)[: template.SAMPLE]
        return template.learn(map(self.store.text, sample))

    def refresh(self) -> Iterator[Callable[[], object]]:
        """The writes that bring PageRank, anchor texts and the template up to date, one for each transaction.

        Only the last marks the site as fresh, so what a killed run left undone, the next does.
        """
        store = self.store
        state = store.state()
        if not state.text_changed:
            return
        self._labels.clear()
        pages = store.entries()
        self._template = self._learn(pages)
        standing = standings(store.addresses(), store.links()) if state.graph_changed else {}
        yield partial(store.set_ranks, [(page, one.rank) for page, one in standing.items()])
        batch: dict[int, Entry] = {}
        size = rewritten = 0
        for page in pages:
            title, lines, kinds = store.text(page)
            before = store.anchors(page) or ""
            now = (template.mark(self._template, lines, kinds), standing[page].anchors if standing else before)
            if now != (kinds, before):
                batch[page] = make_entry(title, lines, *now)
                size += sum(map(len, batch[page].terms)) + 1000
                rewritten += 1
            if size > _BATCH:
                yield partial(self._save, batch)
                batch, size = {}, 0
        yield partial(self._save, batch)
        # A merge rewrites the index of all sites, which pays only after a good part of it has changed.
        self._merging = 4 * (self._added + rewritten) > store.count_all()
        while self._merging:
            yield self._merge
        yield partial(store.set_fresh, self._template)

    def _save(self, entries: dict[int, Entry]) -> None:
        for page, entry in entries.items():
            self.store.save_entry(page, entry)

    def _merge(self) -> None:
        self._merging = self.store.merge()


def open_index(
    db: sqlite3.Connection, site: StoredSite, secrets: Secrets, *, wanted: bool, anew: bool = False
) -> SiteIndex | None:
    """Begin or end the site's part of the index, as its site file says. Call this in a transaction."""
    store = SearchStore(db, site.id)
    if anew or not wanted:
        store.drop()
    if not wanted:
        return None
    if site.name not in searchable(db):
        store.create()
        forget(db, site.id, None)  # A page that is not fetched would never be indexed.
    return SiteIndex(store, secrets)
