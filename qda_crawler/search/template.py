"""A site's template: the menus and notices that its pages repeat, whether or not their markup says so."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from qda_crawler.extract.lines import HEADING, LINKS, PROSE

#: The pages that the template is learnt from.
SAMPLE = 200
#: A line of links belongs to it once it is on this many pages, and on this share of them.
_MENU = (3, 0.3)
#: The same for prose, counted by subject: copies of one page must not make its text a template.
_NOTICE = (8, 0.6)


def learn(sample: Iterable[tuple[str, Sequence[str], str]]) -> frozenset[str]:
    """From pages as (title, lines, kinds). Headings and tables are content however many pages have them."""
    pages, menus = 0, Counter[str]()
    subjects: set[tuple[str, str]] = set()
    notices: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    for title, lines, kinds in sample:
        placed = list(zip(kinds.lower(), lines, strict=True))
        subject = (title, next((line for kind, line in placed if kind == HEADING), ""))
        pages += 1
        subjects.add(subject)
        menus.update({LINKS + line for kind, line in placed if kind == LINKS})
        for kind, line in placed:
            if kind == PROSE:
                notices[PROSE + line].add(subject)
    return frozenset(
        [line for line, count in menus.items() if count >= max(_MENU[0], _MENU[1] * pages)]
        + [line for line, among in notices.items() if len(among) >= max(_NOTICE[0], _NOTICE[1] * len(subjects))]
    )


def mark(template: frozenset[str], lines: Sequence[str], kinds: str) -> str:
    """The kinds, with a capital for each line of the template."""
    placed = zip(kinds.lower(), lines, strict=True)
    return "".join([kind.upper() if kind + line in template else kind for kind, line in placed])
