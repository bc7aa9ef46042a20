"""Splitting sites across machines by host, so that each host is crawled from one machine."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b
from itertools import product

from scrapy import Spider

from qda_crawler.cluster.veil import addresses, authority
from qda_crawler.errors import InputError
from qda_crawler.sitefile.schema import Site
from qda_crawler.sitefile.templates import fill_text, placeholders, secret_names


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,4})\s*/\s*([0-9]{1,4})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f'--shard: "{text}" is not I/N with I from 1 to N and N below 10,000, such as 2/3')
    return int(found[1]), int(found[2])


def hosts_of(spider: type[Spider]) -> set[str]:
    """Without ports, as the delay goes by host name. A `${NAME}` is left as it is, the same on every machine."""
    site = getattr(spider, "site", None)
    if isinstance(site, Site):
        named: list[str] = [*_site_hosts(site), *site.follow.hosts]
    else:
        named = [*_listed(spider, "allowed_domains"), *map(authority, _listed(spider, "start_urls"))]
    return set(map(_host_name, named)) - {""}


def _host_name(host: str) -> str:
    name = re.sub(r":[^\]]*$", "", host).lower().rstrip(".")
    with suppress(UnicodeError):
        return name.encode("idna").decode()
    return name


def _listed(spider: type[Spider], name: str) -> list[str]:
    values = getattr(spider, name, None)
    return [str(value) for value in values] if isinstance(values, list | tuple | set) else []


def _site_hosts(site: Site) -> Iterator[str]:
    for template in map(authority, addresses(site)):
        secrets = {name: f"${{{name}}}" for name in secret_names(template)}
        names = [name for name in dict(placeholders(template)) if name in site.variables]
        for values in product(*(site.variables[name].values for name in names)):
            filled = {"page": site.pages.start, "cursor": None} | dict(zip(names, values, strict=True))
            yield fill_text(template, filled, secrets)


def assign(hosts: Mapping[str, Iterable[str]], count: int) -> dict[str, int]:
    """Each site's shard, from 1. Sites that share a host go together, and one with no known host goes by its name."""
    leaders: dict[str, str] = {}

    def leader(host: str) -> str:
        while (above := leaders.setdefault(host, host)) != host:
            leaders[host] = host = leaders[above]
        return host

    known = {site: sorted(named) or [f"site {site}"] for site, named in hosts.items()}
    for first, *others in known.values():
        for other in others:
            low, high = sorted((leader(first), leader(other)))
            leaders[high] = low
    return {site: _rendezvous(leader(named[0]), count) for site, named in known.items()}


def _rendezvous(host: str, count: int) -> int:
    """The shard with the highest hash wins, so a new one takes sites only for itself."""
    return max(range(1, count + 1), key=lambda shard: blake2b(f"{shard} {host}".encode(errors="replace")).digest())
