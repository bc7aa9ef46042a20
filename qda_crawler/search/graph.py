"""A site's link graph, and what it says of each page: its PageRank and the texts of the links to it."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from qda_crawler.canonical import canonical_url
from qda_crawler.search.pagerank import pagerank

#: Of the different texts of the links to a page, the commonest count.
MAX_ANCHORS = 1000


@dataclass(frozen=True)
class Standing:
    #: A multiple of the site's average, so that pages of large and small sites compare.
    rank: float
    anchors: str


@lru_cache(maxsize=16384)
def address_of(url: str) -> str:
    page, mark, route = url.partition("#")
    try:
        return canonical_url(page) + mark + route
    except ValueError:  # A secret's mark stands where the host or port was.
        return url


def anchor_text(labels: Mapping[str, int]) -> str:
    """A line for each text, repeated once more each time that the pages which use it have grown fourfold."""
    commonest = sorted(labels, key=lambda label: (-labels[label], label))[:MAX_ANCHORS]
    return "\n".join(label for label in commonest if label for _ in range((labels[label].bit_length() + 1) // 2))


def standings(
    pages: Sequence[tuple[int, str, str]], links: Iterable[tuple[int, Sequence[Sequence[str]]]]
) -> dict[int, Standing]:
    """`pages` are (id, address, address asked for): a link to a redirect counts for the page that it leads to."""
    nodes: dict[str, int] = {}
    node_of = {page: nodes.setdefault(address_of(url), len(nodes)) for page, url, _ in pages}
    count = len(nodes)
    for page, _, requested in pages:
        nodes.setdefault(address_of(requested), node_of[page])
    # An address that was read in several ways, as by a form or by clicks, is one node.
    shared = {node: set[tuple[int, str]]() for node, times in Counter(node_of.values()).items() if times > 1}
    labels: defaultdict[int, Counter[str]] = defaultdict(Counter)
    sources, targets = array("i"), array("i")

    def add(source: int, found: set[tuple[int, str]]) -> None:
        for target, label in found:
            labels[target][label] += 1
        reached = sorted({target for target, _ in found})
        sources.extend([source] * len(reached))
        targets.extend(reached)

    for page, outgoing in links:
        source = node_of[page]
        found = {(target, label) for url, label in outgoing if (target := nodes.get(url, source)) != source}
        if source in shared:
            shared[source] |= found
        else:
            add(source, found)
    for source, found in shared.items():
        add(source, found)
    ranks = (pagerank(count, sources, targets) * count).round(6).tolist()
    by_node = [Standing(rank, anchor_text(labels.pop(node, {}))) for node, rank in enumerate(ranks)]
    return {page: by_node[node] for page, node in node_of.items()}
