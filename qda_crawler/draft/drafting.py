"""The steps of a draft: find the rows, go to page one, find the paging, type the fields, pick the key, check it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from scrapy.http import Response

from qda_crawler.crawl.failures import describe_status
from qda_crawler.draft.addresses import earlier_addresses, parameters
from qda_crawler.draft.cards import find_cards
from qda_crawler.draft.fields import DraftField, draft_fields
from qda_crawler.draft.keys import Key, choose_key
from qda_crawler.draft.layout import Candidate
from qda_crawler.draft.locales import choose_locale, declared_locale
from qda_crawler.draft.paging import Paging, find_paging
from qda_crawler.draft.records import find_records
from qda_crawler.draft.rewinding import first_page
from qda_crawler.draft.sampling import Fetch, Sample, Sampler
from qda_crawler.draft.tables import find_tables
from qda_crawler.draft.writing import comment, pair, value
from qda_crawler.errors import InputError, PageError, QdaError
from qda_crawler.extract.links import host_of
from qda_crawler.extract.page import PageReader
from qda_crawler.extract.select import Document, open_document
from qda_crawler.extract.tables import read_table
from qda_crawler.sitefile.checks import MAX_FIELDS
from qda_crawler.sitefile.load import parse_site
from qda_crawler.wording import plural, quoted, shorten

#: So many pages are read in a row, where the key or a type is in doubt after the first three.
MAX_SAMPLED_PAGES = 10
_SECRET = re.compile(r"(?:api|access|auth|app)[_-]?(?:key|token)|key|secret|password", re.IGNORECASE)


@dataclass(frozen=True)
class Draft:
    source: str
    #: What its user must look at. Each is a comment in the source too.
    warnings: list[str]


@dataclass(frozen=True)
class Reading:
    """How the sampled pages are best read."""

    locale: str
    fields: list[DraftField]
    key: Key

    @property
    def settled(self) -> bool:
        return self.key.certain and not any(field.typed.in_doubt for field in self.fields)


async def write_draft(fetch: Fetch, url: str, browser: bool) -> Draft:
    """Raises QdaError where the page cannot be had, or has no listing."""
    try:
        sampler, first, pasted, ranked = await _find_listing(fetch, url, browser)
        paging = await find_paging(sampler, first, pasted)
        doubtful = ranked[0].aside or (ranked[0].thin and _may_need_browser(pasted.document, browser))
        if doubtful and not paging.pages:
            raise PageError(_no_data(pasted.document, browser))
        reading, samples = await _read(sampler, paging, pasted)
    except PageError as error:
        raise QdaError(f"{url}: {error}") from None
    if sampler.starts_late:
        paging.warnings.append("The listing's first page was not reached. Draft again from its address.")
    if letters := first.pager.letters:
        paging.warnings.append(
            f"An index from A to Z, such as {letters[-1]}, is not read. If it has more rows, add a var for the letter."
        )
    _add_total(paging)
    warnings = [*paging.warnings, *_advice(pasted, reading)]
    rows, faults = _check("\n".join(_body(paging, reading, ranked)), samples)
    warnings += faults
    extent = "" if paging.warnings else ", the whole listing" if paging.ended else " of a longer listing"
    lines = comment(shorten(samples[0].title, 100))
    lines += comment(f"Drafted from {plural(rows, 'row')} on {plural(len(samples), 'page')}{extent}.")
    lines += comment(
        "Save it as sites/NAME.toml. `scrapy try NAME` shows its rows, and `scrapy crawl NAME` stores them."
    )
    lines += [line for warning in warnings for line in comment(f"Check: {warning}")]
    warnings += [f"key: {reading.key.warning}"] * bool(reading.key.warning)
    warnings += [f"fields.{field.name}: {field.typed.note}" for field in reading.fields if field.typed.in_doubt]
    return Draft("\n".join([*lines, "", *_body(paging, reading, ranked), ""]), warnings)


async def _open(fetch: Fetch, url: str, browser: bool) -> tuple[Response, Document, list[Candidate]]:
    response = await fetch(url, {"content": None} if browser else None)
    if response.status >= 300:
        raise PageError(describe_status(response))
    document = open_document(response)
    if document is None:
        raise PageError("the response is no HTML, XML or JSON; give the address of a page that shows the data")
    return response, document, _candidates(document)


async def _find_listing(fetch: Fetch, url: str, browser: bool) -> tuple[Sampler, Sample, Sample, list[Candidate]]:
    """With the listing's first page, the one that was pasted, and the candidates for the main data, best first."""
    response, document, ranked = await _open(fetch, url, browser)
    # A last page may have a single card, which shows no pattern.
    for earlier in earlier_addresses(url):
        if not ranked or ranked[0].thin or ranked[0].aside:
            with suppress(PageError):
                ranked = (await _open(fetch, earlier, browser))[2] or ranked
    if not ranked:
        raise PageError(_no_data(document, browser))
    sampler = Sampler(fetch, ranked[0], browser)
    pasted = sampler.adopt(url, response, document)
    return sampler, await first_page(sampler, pasted), pasted, ranked


def _candidates(document: Document) -> list[Candidate]:
    if document.kind == "json":
        found = find_records(document)
    else:
        found, headed = find_tables(document)
        found += find_cards(document, headed)
    ranked = sorted((candidate for candidate in found if candidate.score), key=lambda candidate: -candidate.score)
    return [candidate for candidate in ranked[:5] if candidate.layout.nodes(document)]


def _may_need_browser(document: Document, browser: bool) -> bool:
    return not browser and document.kind == "html" and document.root.find(".//script") is not None


def _no_data(document: Document, browser: bool) -> str:
    if document.kind == "json":
        return f"no list of rows was found; {document.describe(document.root, 'rows')}"
    for table in document.root.findall(".//table")[:5]:
        try:
            read_table(table)
        except PageError as error:
            return f"{error}; write the site file by hand"
    cause = "no table, repeated cards or JSON list was found"
    if frames := document.root.xpath("//iframe/@src | //frame/@src"):
        cause += f"; if the data is in a frame, draft its address: {quoted(frames, 3)}"
    if browser:
        return f"{cause}; if it takes a click or a choice to show them, write browser.steps by hand"
    return f"{cause}; if a script fills the page, draft it again with --browser"


async def _read(sampler: Sampler, paging: Paging, pasted: Sample) -> tuple[Reading, list[Sample]]:
    going = not (paging.ended or paging.warnings)
    extra = []
    if going:
        # The last page shows most of what the first ones hide in a sorted listing.
        last = paging.samples[0].pager.named.get("last")
        extra = [sample for sample in (pasted, last and await sampler.get(last)) if sample]
        going = paging.onward(paging.samples) is not None
        paging.ended = not going
    while True:
        samples = list(paging.samples)
        for sample in extra:
            samples += [sample] * sample.adds_to(*samples)
        reading = _reading(samples, paging.ended and not paging.warnings)
        if reading.settled or not going:
            return reading, samples
        while going and len(paging.samples) < MAX_SAMPLED_PAGES:
            going = await paging.read_on(sampler)
        going = False


def _reading(samples: list[Sample], whole: bool) -> Reading:
    first = samples[0]
    columns = first.layout.columns([sample.document for sample in samples])
    if not columns:
        raise PageError(_no_data(first.document, first.rendered))
    pages = [number for number, sample in enumerate(samples) for _ in sample.marks]
    # A row that is shown again, as in a list that grows, says nothing against a key.
    rows = sorted(
        {row: at for at, row in enumerate(zip(*(c.texts for c in columns), strict=True)) if any(row)}.values()
    )
    columns = [column.only(rows) for column in columns]
    language = first.document.root.get("lang") if first.document.kind == "html" else None
    language = language or (first.response.headers.get("Content-Language") or b"").decode("latin-1")
    notation = choose_locale(columns, declared_locale(language))
    fields = draft_fields(columns, notation)[:MAX_FIELDS]
    key = choose_key(fields, first.layout.declared_key(first.document), [pages[row] for row in rows], whole=whole)
    # A row is lost where its key is no clear number or date, while any text will do.
    fields = [replace(f, typed=f.typed.as_text()) if f.name in key.names and not f.typed.whole else f for f in fields]
    return Reading(notation.locale, fields, key)


def _add_total(paging: Paging) -> None:
    """Have the crawl check the site's own count of rows, if the sample bears it out."""
    seen = len({mark for sample in paging.samples for mark in sample.marks})
    for selector in paging.samples[0].pager.totals:
        total, *others = {sample.pager.facts.get(selector) for sample in paging.samples}
        if not others and isinstance(total, int) and (total == seen if paging.ended else total >= seen):
            paging.pages["total"] = selector
            return


def _advice(pasted: Sample, reading: Reading) -> Iterator[str]:
    if not any(field.typed.type == "number" for field in reading.fields):
        advice = "No column holds numbers."
        if any(field.column.is_link for field in reading.fields):
            advice += ' If they are on the linked pages, add follow = { links = "..." } and fields for those.'
        if _may_need_browser(pasted.document, pasted.rendered):
            advice += " If a script loads them, draft again with --browser."
        yield advice
    if len(reading.fields) == MAX_FIELDS:
        yield f"Only the first {len(reading.fields)} columns are read, which is the limit."
    if any("\ufffd" in text for field in reading.fields for text in field.column.texts if text):
        yield 'Some characters are unreadable. Name the page\'s charset, such as encoding = "gbk".'
    if any(map(_SECRET.fullmatch, parameters(pasted.url))) or "@" in pasted.url.split("/")[2]:
        yield "The address seems to hold a secret. Write ${NAME} in its place, and export NAME."


def _body(paging: Paging, reading: Reading, ranked: list[Candidate]) -> list[str]:
    first = paging.samples[0]
    lines = [pair("url", paging.url)]
    lines += [pair("pages", paging.pages)] * bool(paging.pages)
    lines += [pair("browser", True)] * first.rendered
    lines += [pair("locale", reading.locale)] * (reading.locale != "en_US")
    for other in ranked[1:]:
        if other.layout.keyword == first.layout.keyword == "table" and other.score > ranked[0].score / 10:
            lines += comment(f"The page has another table: {value(other.layout.selector)}")
    lines.append(pair(first.layout.keyword, first.layout.selector))
    untested = " If rows on other pages share them, a crawl lists those as rejects." * (not reading.key.certain)
    lines += comment(reading.key.warning or f"These fields identify a row from run to run.{untested}")
    lines += [pair("key", reading.key.names), "", "[fields]"]
    for field in reading.fields:
        keys = field.keys
        example = next(filter(None, field.column.texts), None)
        line = pair(field.name, keys["select"] if list(keys) == ["select"] else keys)
        lines += comment(field.typed.note or "")
        lines.append("  ".join([line, *comment(shorten(example or "", 40))]))
    return lines


def _check(source: str, samples: list[Sample]) -> tuple[int, list[str]]:
    """Read the sampled pages as a crawl would. Gives the number of rows, and what went wrong."""
    try:
        site = parse_site(source, "the draft")
        reader = PageReader(site, frozenset([host_of(samples[0].url)]))
        pages = [reader.read(sample.response, "listing") for sample in samples]
    except (InputError, PageError) as error:
        raise QdaError(f"{samples[0].url}: no working site file was found ({error}); write one by hand") from None
    rows: dict[str, object] = {}
    clashes = []
    for row in (row for page in pages for row in page.rows):
        if rows.setdefault(key := site.shape.key_of(row), row) != row:
            clashes.append(key)
    if not rows:
        raise QdaError(f"{samples[0].url}: no row could be read; write the site file by hand")
    faults = [
        f"The key {shorten(key)} stands for several rows, of which only the first is kept." for key in clashes[:1]
    ]
    if rejects := [reject for page in pages for reject in page.rejects]:
        field, raw, reason, _ = rejects[0]
        faults.append(
            f'{plural(len(rejects), "reject")} in the sample, such as {field} "{shorten(raw or "")}": {reason}.'
        )
    return len(rows), faults
