"""From the page that was pasted back to the listing's first."""

from qda_crawler.draft.addresses import Counter, cursor_names, parameters, without
from qda_crawler.draft.sampling import Sample, Sampler

#: Where only "previous" links lead to the first page, so many are followed.
MAX_STEPS_BACK = 20


def own_counter(sample: Sample) -> Counter | None:
    """The page number or offset in a page's own address, known by its name or by what the next link changes."""
    counters = Counter.all_in(sample.address)
    named = [counter for counter in counters if counter.counts_pages or counter.counts_rows]
    neighbours = [link.url for link in sample.pager.next if link.url] + [sample.pager.named.get("prev", "")]
    moving = [c for c in named if any(c.value_in(url) not in (None, c.value) for url in neighbours)]
    if moving or (named and not sample.pager.counter and not any(neighbours)):
        return (moving or named)[-1]
    stepping = (c for c in counters if c.value < 1000 and {c.at(c.value + 1), c.at(c.value - 1)} & set(neighbours))
    return next(stepping, None) or next((c for c in named if c.bare in neighbours), None)


async def first_page(sampler: Sampler, pasted: Sample) -> Sample:
    found = await _by_pager(sampler, pasted) or await _by_address(sampler, pasted) or await _by_steps(sampler, pasted)
    # The address that was pasted is the one that its user knows.
    first = pasted if found is None or found.marks == pasted.marks else found
    counter = own_counter(first)
    sampler.starts_late |= bool(counter and counter.value > 1 and (counter.counts_pages or counter.counts_rows))
    return first


async def _first_of(sampler: Sampler, *urls: str | None) -> Sample | None:
    for url in filter(None, urls):
        if sample := await sampler.get(url):
            return sample
    return None


async def _by_pager(sampler: Sampler, pasted: Sample) -> Sample | None:
    counter, first = pasted.pager.counter, pasted.pager.named.get("first")
    value = counter.value_in(pasted.address) if counter else None
    if counter and value is not None:
        return pasted if value == counter.start else await _first_of(sampler, first, counter.page(1), counter.bare)
    if counter and (counter.counts_pages or counter.counts_rows) and pasted.address == counter.bare:
        return pasted
    return await _first_of(sampler, first) if not counter or counter.counts_pages or counter.counts_rows else None


async def _by_address(sampler: Sampler, pasted: Sample) -> Sample | None:
    if counter := own_counter(pasted):
        if counter.counts_rows:
            return await _first_of(sampler, counter.at(int(counter.value % 5 == 1)), counter.bare)
        if counter.value == 0 or (counter.value == 1 and not counter.counts_pages):
            return pasted
        one = await sampler.get(counter.at(1))
        return await _page_zero(sampler, counter, one) or one or await sampler.get(counter.bare)
    onward = next((parameters(link.url) for link in pasted.pager.next if link.url), {})
    changed = [name for name, value in parameters(pasted.address).items() if onward.get(name, value) != value]
    opaque = [name for name in changed if not parameters(pasted.address)[name][:4].isdecimal()]
    for name in cursor_names(pasted.address) + opaque:
        if sample := await sampler.get(without(pasted.address, name)):
            return sample
    return None


async def _page_zero(sampler: Sampler, counter: Counter, one: Sample | None) -> Sample | None:
    """The page before page 1, on a site that counts from 0. Others answer 0 with their first or last page."""
    if one is None:
        return None
    bare = await sampler.get(counter.bare)
    if bare and bare.repeats(one):
        return None
    zero = await sampler.get(counter.at(0))
    is_first = zero and not zero.repeats(one) and (zero.repeats(bare) if bare else len(zero.marks) >= len(one.marks))
    return zero if is_first else None


async def _by_steps(sampler: Sampler, pasted: Sample) -> Sample | None:
    trail = [pasted]
    while len(trail) <= MAX_STEPS_BACK:
        earlier = await _first_of(sampler, url := trail[-1].pager.named.get("prev"))
        if earlier is None or not earlier.adds_to(*trail):
            sampler.starts_late = url in sampler.failures
            return trail[-1]
        trail.append(earlier)
    sampler.starts_late = True
    return None
