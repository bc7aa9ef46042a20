"""Finding a listing's paging. Each way that the first page suggests is tried, until one brings new rows."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from qda_crawler.crawl.soft_errors import OUT_OF_RANGE_STATUSES as OUT_OF_RANGE
from qda_crawler.draft.addresses import Counter, cursor_names, opening, parameters, template
from qda_crawler.draft.markup import matches
from qda_crawler.draft.pagers import Link, address, next_address
from qda_crawler.draft.records import expression, leaves
from qda_crawler.draft.rewinding import own_counter
from qda_crawler.draft.sampling import Sample, Sampler
from qda_crawler.sitefile.templates import fill_url

#: Of each kind of guess, so many are tried.
MAX_GUESSES = 4
MAX_COUNTERS = 14
_HEADER_LINK = re.compile(r'<([^>]*)>[^,<]*rel="?next\b', re.IGNORECASE)
_USUAL_SIZES = (10, 20, 25, 30, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10000)
_USUAL_COUNTERS = ("page", "offset", "skip", "start", "$offset")
#: Tried only where the answer says that there is more.
_RARE_COUNTERS = ("resultOffset", "from", "page[number]", "pageNo", "pageNum", "pageNumber")
_PAST_THE_END = tuple(f"HTTP {status}" for status in OUT_OF_RANGE)
_MORE = re.compile("more|next|exceeded|truncated", re.IGNORECASE)


@dataclass
class Paging:
    """One way of paging, and the pages read by it so far."""

    url: str
    pages: dict[str, Any]
    samples: list[Sample]
    #: The address of the page after those read; None at the end.
    onward: Callable[[list[Sample]], str | None] = lambda samples: None
    #: The page itself shows this way, so a second page that fails does not disprove it.
    shown: bool = False
    ended: bool = False
    #: It led out of the listing.
    strayed: bool = False
    warnings: list[str] = field(default_factory=list)

    @property
    def turn(self) -> dict[str, Any]:
        keys: dict[str, Any] = {name: self.pages[name] for name in ("click", "scroll") if name in self.pages}
        return keys and keys | {"lease": f"draft {keys}", "page": len(self.samples) + 1}

    async def read_on(self, sampler: Sampler) -> bool:
        """Read one more page. False at the end of the listing, or where the page failed."""
        url = None if self.ended else self.onward(self.samples)
        sample = url and await (sampler.read(url, self.turn) if self.turn else sampler.get(url))
        if sample and sample.adds_to(*self.samples):
            self.samples.append(sample)
            return True
        failure = sampler.failures.get(url or "")
        self.ended = not failure
        self.strayed = url in sampler.foreign
        if failure and "{page" in self.url and failure.startswith(_PAST_THE_END) and len(self.samples) > 1:
            self.ended = True
        elif failure:
            self.warnings.append(f"Page {len(self.samples) + 1} could not be checked: {url}: {failure}.")
        return False


async def find_paging(sampler: Sampler, first: Sample, pasted: Sample) -> Paging:
    """The way that works, with two or three pages read."""
    unconfirmed = None
    async for paging in _ways(sampler, first, pasted):
        # An offset of 2 gives nearly the same rows, where page 2 was meant.
        if await paging.read_on(sampler) and (paging.turn or not paging.samples[1].repeats(first)):
            await paging.read_on(sampler)
            if not paging.strayed:
                return paging
            first = pasted
            break
        if "next" in paging.pages and not (paging.warnings or paging.strayed):
            paging.warnings.append("The next link brings no new rows. See that a crawl finds them all.")
            paging.samples[1:] = []
        if paging.shown and paging.warnings:
            unconfirmed = unconfirmed or paging
    return unconfirmed or Paging(template(first.url), {}, [first], ended=True, warnings=list(_missed(first, pasted)))


def _missed(first: Sample, pasted: Sample) -> Iterator[str]:
    if (first.pager.scripted or any(link.url is None for link in first.pager.next)) and not first.rendered:
        yield "The page has a next button that needs a browser, so only this page is read. Draft again with --browser."
    elif first.pager.scripted or first.pager.counter or _says_more(first) or pasted.adds_to(first):
        yield "The listing seems to go on, but no way to its next page was found. Set pages, or only this one is read."
    elif _looks_cut(first) and len(first.marks) >= 100:
        yield f"Exactly {len(first.marks)} rows may be the site's limit for one answer, but no next page was found."


async def _ways(sampler: Sampler, first: Sample, pasted: Sample) -> AsyncIterator[Paging]:
    pager, counter = first.pager, first.pager.counter
    links = list({link.url: link for link in reversed(pager.next) if link.url}.values())
    links = sorted(links, key=pager.next.index)[:MAX_GUESSES]
    if counter and (counter.counts_pages or counter.counts_rows or not links):
        # Beside page numbers, "»" may skip to the last page and "Next" to another listing.
        agreed = [link for link in links if counter.value_in(link.url or "") == counter.start + counter.step]
        yield _by_link(first, agreed[0]) if agreed else await _by_number(sampler, first, counter, shown=True)
    for link in links:
        yield _by_link(first, link)
    for paging in _by_cursor(first, pasted):
        yield paging
    for guess in _counters(first, pasted):
        yield await _by_number(sampler, first, await _counted(sampler, first, guess))
    if sampler.browser:
        buttons = [link.selector for link in pager.next if link.url is None][:2]
        for selector in buttons:
            yield Paging(template(first.url), {"click": selector}, [first], _while_more, shown=True)
        yield Paging(template(first.url), {"scroll": True}, [first], _while_more)


def _while_more(samples: list[Sample]) -> str | None:
    return samples[0].url if len(samples) == 1 or samples[-1].response.meta["browser_result"]["more"] else None


def _by_link(first: Sample, link: Link) -> Paging:
    def onward(samples: list[Sample]) -> str | None:
        return next_address(samples[-1].document, link.selector, first.rendered)

    return Paging(template(first.url), {"next": link.selector}, [first], onward, shown=True)


async def _by_number(sampler: Sampler, first: Sample, counter: Counter, *, shown: bool = False) -> Paging:
    pages: dict[str, Any] = {"from": counter.start} if counter.start != 1 else {}
    pages |= {"step": counter.step} if counter.step != 1 else {}
    numbered = await sampler.get(counter.page(1))
    if not (numbered and numbered.repeats(first)):
        pages["first"] = template(first.url)
    return Paging(counter.template, pages, [first], lambda read: counter.page(len(read) + 1), shown)


def _by_cursor(first: Sample, pasted: Sample) -> Iterator[Paging]:
    options = [(token, name) for token in first.pager.tokens[:2] for name in _parameter_names(token, pasted)]
    if (url := _header_link(first)) and first.document.kind == "json":
        # A site file cannot read headers, but such a cursor is often a value of the last row.
        last = list(leaves(first.layout.nodes(first.document)[-1]))
        rows = f"{first.layout.selector} | [-1]".removeprefix("@ | ")
        options += [
            (expression(path, rows), name)
            for name, value in parameters(url).items()
            for path, cell in last
            if str(cell) == value != parameters(first.address).get(name)
            and not any(c.name == name and (c.counts_pages or c.counts_rows) for c in Counter.all_in(url))
        ][:1]
    for token, name in options:
        url = template(opening(first.url, name)) + "{cursor}"

        def onward(samples: list[Sample], token: str = token, url: str = url) -> str | None:
            found = matches(samples[-1].document, samples[-1].document.root, token)
            usable = found and type(found[0]) in (str, int) and found[0] != ""
            return fill_url(url, {"cursor": found[0]}, {}) if usable else None

        yield Paging(url, {"cursor": token}, [first], onward)


def _parameter_names(token: str, pasted: Sample) -> list[str]:
    """What an API may call the parameter for a token: `nextPageToken` goes into `pageToken`."""
    own = token.rpartition(".")[2].strip('"')
    stem = re.sub(r"^(?:next|end)[_-]?", "", own, flags=re.IGNORECASE)
    guesses = [*cursor_names(pasted.address), stem[:1].lower() + stem[1:], "cursor", "after", own, "page", "offset"]
    return list(dict.fromkeys(filter(None, [*guesses, "page_token", "token"])))


def _header_link(sample: Sample) -> str | None:
    match = _HEADER_LINK.search(b",".join(sample.response.headers.getlist("Link")).decode("latin-1"))
    return address(sample.document, match[1], False) if match else None


def _says_more(sample: Sample) -> bool:
    pager = sample.pager
    if pager.is_part or _header_link(sample):
        return True
    flagged = any(value is True and _MORE.search(name) for name, value in pager.facts.items())
    paged = any(
        type(value) is int and value > 1 and name.lower().endswith("pages") for name, value in pager.facts.items()
    )
    return flagged or paged or bool(pager.tokens) or any(pager.facts[name] > len(sample.marks) for name in pager.totals)


def _looks_cut(sample: Sample) -> bool:
    return sample.document.kind == "json" and len(sample.marks) in _USUAL_SIZES and not sample.pager.totals


def _counters(first: Sample, pasted: Sample) -> list[Counter]:
    """The numbers that may turn the page: in the address, in a Link header, or named by the JSON around the rows."""
    found = [own_counter(first), own_counter(pasted), *Counter.all_in(_header_link(first) or "")]
    if first.document.kind == "json":
        said = [name.rpartition(".")[2] for name, value in first.pager.facts.items() if str(value) in ("0", "1")]
        usual = _USUAL_COUNTERS + _RARE_COUNTERS if _says_more(first) else _USUAL_COUNTERS * _looks_cut(first)
        found += [Counter.added_to(first.url, name) for name in (*said, *usual)]
    named = [c for c in found if c and (c.counts_pages or c.counts_rows or c in found[:2])]
    return list({counter.name: counter for counter in reversed(named)}.values())[::-1][:MAX_COUNTERS]


async def _counted(sampler: Sampler, first: Sample, counter: Counter) -> Counter:
    """The counter with its start and step, where no pager shows them."""
    start = counter.value_in(first.address)
    if counter.counts_rows:
        given = parameters(first.address).items()
        sizes = [int(value) for name, value in given if re.search("limit|size", name) and value.isdecimal()]
        return counter.counting(start or 0, min([len(first.marks), *filter(None, sizes)]))
    if start is None:
        one = await sampler.get(counter.at(1))
        start = 0 if one and not one.repeats(first) else 1
    return counter.counting(start, 1)
