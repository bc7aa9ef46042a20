"""Runs the steps of a draft.

The steps are: find the rows, go to page one, find the paging, infer the field types, choose the key, and check the
result.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from scrapy.http import Response

from qda_crawler.crawl.failures import describe_status
from qda_crawler.draft.cards import find_cards
from qda_crawler.draft.fields import DraftField, draft_fields
from qda_crawler.draft.first_page import find_first_page
from qda_crawler.draft.keys import KeyChoice, choose_key
from qda_crawler.draft.layout import Candidate
from qda_crawler.draft.locales import choose_locale
from qda_crawler.draft.paging import Paging, find_paging
from qda_crawler.draft.records import find_records
from qda_crawler.draft.sampling import Fetch, SampledPage, Sampler
from qda_crawler.draft.tables import find_tables
from qda_crawler.draft.toml_text import toml_comment, toml_pair, toml_value
from qda_crawler.draft.urls import first_page_guesses, parameters
from qda_crawler.errors import InputError, PageError, QdaError
from qda_crawler.extract.links import host_of
from qda_crawler.extract.page import PageReader
from qda_crawler.extract.select import Document, open_document
from qda_crawler.extract.tables import read_table
from qda_crawler.sitefile.checks import MAX_FIELDS
from qda_crawler.sitefile.load import parse_site
from qda_crawler.sitefile.scalars import declared_locale
from qda_crawler.wording import plural, quoted, shorten

#: At most this many consecutive pages are read, if the key or a type is still uncertain after the first three.
MAX_SAMPLED_PAGES = 10
_SECRET = re.compile(r"(?:api|access|auth|app)[_-]?(?:key|token)|key|secret|password", re.IGNORECASE)


@dataclass(frozen=True)
class Draft:
    source: str
    #: What the user must check. Each warning is also a comment in `source`.
    warnings: list[str]


@dataclass(frozen=True)
class DraftSchema:
    """The locale, fields and key that fit the sampled pages best."""

    #: This is None if the default fits, and the page declares no other language.
    locale: str | None
    fields: list[DraftField]
    key: KeyChoice

    @property
    def is_certain(self) -> bool:
        return self.key.certain and not any(field.inferred.is_ambiguous for field in self.fields)


async def write_draft(fetch: Fetch, url: str, browser: bool) -> Draft:
    """Draft a site file for the listing at `url`. Raise QdaError if the page cannot be fetched or has no listing."""
    try:
        sampler, first, given_page, ranked = await _find_listing(fetch, url, browser)
        paging = await find_paging(sampler, first, given_page)
        doubtful = ranked[0].is_peripheral or (
            ranked[0].is_single_column and _may_need_browser(given_page.document, browser)
        )
        if doubtful and not paging.pages:
            raise PageError(_no_data_message(given_page.document, browser))
        schema, samples = await _sample_and_infer(sampler, paging, given_page)
    except PageError as error:
        raise QdaError(f"{url}: {error}") from None
    if sampler.first_page_missed:
        paging.warnings.append("The listing's first page was not reached. Draft again from its address.")
    if letter_urls := first.pager.letter_urls:
        paging.warnings.append(
            f"An index from A to Z, such as {letter_urls[-1]}, is not read. "
            "If it has more rows, add a var for the letter."
        )
    _add_total(paging)
    warnings = [*paging.warnings, *_advice(given_page, schema)]
    rows, problems = _check_draft("\n".join(_site_file_lines(paging, schema, ranked)), samples)
    warnings += problems
    extent = "" if paging.warnings else ", the whole listing" if paging.ended else " of a longer listing"
    lines = toml_comment(shorten(samples[0].title, 100))
    lines += toml_comment(f"Drafted from {plural(rows, 'row')} on {plural(len(samples), 'page')}{extent}.")
    lines += toml_comment(
        "Save it as sites/NAME.toml. `scrapy try NAME` shows its rows, and `scrapy crawl NAME` stores them."
    )
    lines += [line for warning in warnings for line in toml_comment(f"Check: {warning}")]
    if schema.key.warning:
        warnings.append(f"key: {schema.key.warning}")
    warnings += [
        f"fields.{field.name}: {field.inferred.note}" for field in schema.fields if field.inferred.is_ambiguous
    ]
    return Draft("\n".join([*lines, "", *_site_file_lines(paging, schema, ranked), ""]), warnings)


async def _fetch_candidates(fetch: Fetch, url: str, browser: bool) -> tuple[Response, Document, list[Candidate]]:
    response = await fetch(url, {"content": None} if browser else None)
    if response.status >= 300:
        raise PageError(describe_status(response))
    document = open_document(response)
    if document is None:
        raise PageError("the response is no HTML, XML or JSON; give the address of a page that shows the data")
    return response, document, _candidates(document)


async def _find_listing(
    fetch: Fetch, url: str, browser: bool
) -> tuple[Sampler, SampledPage, SampledPage, list[Candidate]]:
    """Return a sampler, the listing's first page, the page at `url`, and the candidates for the data, best first."""
    response, document, ranked = await _fetch_candidates(fetch, url, browser)
    # The last page of a listing may have a single card, which shows no repetition, so the first page is tried too.
    for earlier in first_page_guesses(url):
        if not ranked or ranked[0].is_single_column or ranked[0].is_peripheral:
            with suppress(PageError):
                ranked = (await _fetch_candidates(fetch, earlier, browser))[2] or ranked
    if not ranked:
        raise PageError(_no_data_message(document, browser))
    sampler = Sampler(fetch, ranked[0], browser)
    given_page = sampler.add_given_page(url, response, document)
    return sampler, await find_first_page(sampler, given_page), given_page, ranked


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


def _no_data_message(document: Document, browser: bool) -> str:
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


async def _sample_and_infer(
    sampler: Sampler, paging: Paging, given_page: SampledPage
) -> tuple[DraftSchema, list[SampledPage]]:
    has_more_pages = not (paging.ended or paging.warnings)
    extra = []
    if has_more_pages:
        # In a sorted listing, the last page is the most likely to have values that the first pages lack.
        last = paging.samples[0].pager.named_urls.get("last")
        extra = [sample for sample in (given_page, last and await sampler.get(last)) if sample]
        has_more_pages = paging.next_page_url(paging.samples) is not None
        paging.ended = not has_more_pages
    while True:
        samples = list(paging.samples)
        for sample in extra:
            if sample.has_new_rows(*samples):
                samples.append(sample)
        schema = _infer_schema(samples, paging.ended and not paging.warnings)
        if schema.is_certain or not has_more_pages:
            return schema, samples
        while has_more_pages and len(paging.samples) < MAX_SAMPLED_PAGES:
            has_more_pages = await paging.read_next_page(sampler)
        has_more_pages = False


def _infer_schema(samples: list[SampledPage], all_rows: bool) -> DraftSchema:
    first = samples[0]
    columns = first.layout.columns([sample.document for sample in samples])
    if not columns:
        raise PageError(_no_data_message(first.document, first.rendered))
    pages = [number for number, sample in enumerate(samples) for _ in sample.row_texts]
    # A row may be shown again, as in a list that grows. Such copies are dropped, or they would rule out every key.
    rows = sorted(
        {row: at for at, row in enumerate(zip(*(c.texts for c in columns), strict=True)) if any(row)}.values()
    )
    columns = [column.select_rows(rows) for column in columns]
    declared = declared_locale(first.document.language(next(iter(first.layout.nodes(first.document)), None)))
    locale_choice = choose_locale(columns, declared)
    fields = draft_fields(columns, locale_choice)[:MAX_FIELDS]
    key = choose_key(fields, first.layout.declared_key(first.document), [pages[row] for row in rows], all_rows=all_rows)
    # A row is lost if a key field holds no clear number or date. Such a field becomes text, which accepts any value.
    fields = [
        replace(f, inferred=f.inferred.as_text()) if f.name in key.names and not f.inferred.parses_all else f
        for f in fields
    ]
    return DraftSchema(
        None if {locale_choice.locale, declared} <= {"en_US", None} else locale_choice.locale, fields, key
    )


def _add_total(paging: Paging) -> None:
    """Set `pages.total`, so that a crawl checks the site's own row count, if the sample agrees with that count."""
    seen = len({text for sample in paging.samples for text in sample.row_texts})
    for selector in paging.samples[0].pager.totals:
        total, *others = {sample.pager.metadata.get(selector) for sample in paging.samples}
        if not others and isinstance(total, int) and (total == seen if paging.ended else total >= seen):
            paging.pages["total"] = selector
            return


def _advice(given_page: SampledPage, schema: DraftSchema) -> Iterator[str]:
    if not any(field.inferred.type == "number" for field in schema.fields):
        advice = "No column holds numbers."
        if any(field.column.is_link for field in schema.fields):
            advice += ' If they are on the linked pages, add follow = { links = "..." } and fields for those.'
        if _may_need_browser(given_page.document, given_page.rendered):
            advice += " If a script loads them, draft again with --browser."
        yield advice
    if len(schema.fields) == MAX_FIELDS:
        yield f"Only the first {len(schema.fields)} columns are read, which is the limit."
    if any("\ufffd" in text for field in schema.fields for text in field.column.texts if text):
        yield 'Some characters are unreadable. Name the page\'s charset, such as encoding = "gbk".'
    if any(map(_SECRET.fullmatch, parameters(given_page.url))) or "@" in given_page.url.split("/")[2]:
        yield "The address seems to hold a secret. Write ${NAME} in its place, and export NAME."


def _site_file_lines(paging: Paging, schema: DraftSchema, ranked: list[Candidate]) -> list[str]:
    first = paging.samples[0]
    lines = [toml_pair("url", paging.url)]
    if paging.pages:
        lines.append(toml_pair("pages", paging.pages))
    if first.rendered:
        lines.append(toml_pair("browser", True))
    if schema.locale:
        lines.append(toml_pair("locale", schema.locale))
    for other in ranked[1:]:
        if other.layout.option_name == first.layout.option_name == "table" and other.score > ranked[0].score / 10:
            lines += toml_comment(f"The page has another table: {toml_value(other.layout.selector)}")
    lines.append(toml_pair(first.layout.option_name, first.layout.selector))
    caveat = "" if schema.key.certain else " If rows on other pages share them, a crawl lists those as rejects."
    lines += toml_comment(schema.key.warning or f"These fields identify a row from run to run.{caveat}")
    lines += [toml_pair("key", schema.key.names), "", "[fields]"]
    for field in schema.fields:
        options = field.options
        example = next(filter(None, field.column.texts), None)
        line = toml_pair(field.name, options["select"] if list(options) == ["select"] else options)
        lines += toml_comment(field.inferred.note or "")
        lines.append("  ".join([line, *toml_comment(shorten(example or "", 40))]))
    return lines


def _check_draft(source: str, samples: list[SampledPage]) -> tuple[int, list[str]]:
    """Read the sampled pages with the draft, as a crawl would. Return the number of rows and a list of problems."""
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
    problems = [
        f"The key {shorten(key)} stands for several rows, of which only the first is kept." for key in clashes[:1]
    ]
    if rejects := [reject for page in pages for reject in page.rejects]:
        field, raw, reason, _ = rejects[0]
        problems.append(
            f'{plural(len(rejects), "reject")} in the sample, such as {field} "{shorten(raw or "")}": {reason}.'
        )
    return len(rows), problems
