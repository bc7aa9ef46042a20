"""What a user typed, as terms and as FTS5 expressions. Every text is a query."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from qda_crawler.search.words import ASIDE, fold, has_unspaced, stem_of, words_of

#: Terms past the first this many, and words past as many in a phrase, are left out.
MAX_TERMS = 64
_QUOTES = '"“”„«»＂「」'
_TERM = re.compile(rf"(-?)(?:[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?(\*?)|([^\s{_QUOTES}、，。]+))")
_LIST_COMMA = re.compile(r"(?<!\d)[,;]|[,;](?!\d)")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\W*$", re.IGNORECASE)
#: The two readings of a figure, as its whole part, decimals and unit. 1.085 has both.
_FIGURES = [
    re.compile(rf"[^\w.]*(?P<whole>{whole})(?:[.,](?P<decimals>[0-9]+))?(?P<unit>[A-Za-z]*)\W*")
    for whole in (r"[1-9]\d{0,2}(?P<mark>[.,'’])\d{3}(?:(?P=mark)\d{3}){0,4}", r"0|[1-9]\d{0,14}")
]
_AMOUNT = re.compile(r"[$€£¥]\d|\d+(?:[.,]\d|%)")
#: A table has none of these, and a question about it should still find it.
_SMALL_WORDS = re.compile(
    "a|an|and|are|at|by|did|do|does|for|from|how|in|is|many|much|of|on|or|the|to|vs|was|were|what|when|where|which|with"
)


@dataclass(frozen=True)
class Term:
    """Words that must follow each other."""

    words: tuple[str, ...]
    #: The last of them may go on.
    prefix: bool = False
    #: Where the word's relatives count too.
    stem: str | None = None
    #: A figure's relatives: 1,234.5 and 1234.50 for 1234.5.
    respelled: tuple[tuple[str, ...], ...] = ()

    def expression(self, mark: str = "", relatives: bool = True) -> str:
        """A page scores for the very word and for its stem, which it has wherever the word or a relative stands.

        Folded words hold no quotes, so nothing that was typed is syntax.
        """
        exact = _phrase(self.words, mark) + "*" * self.prefix
        if self.stem:
            return f"{exact} {'OR' if relatives else 'AND'} {_phrase([self.stem], mark)}"
        return " OR ".join([exact, *(_phrase(words, mark) for words in self.respelled if relatives)])


def _phrase(words: Sequence[str], mark: str) -> str:
    return f'"{mark}{f" {mark}".join(words)}"'


@dataclass(frozen=True)
class Query:
    terms: Sequence[Term]
    excluded: Sequence[Term]
    #: All its words in their order, which a page scores for having.
    whole: Term | None

    def in_content(self, relatives: bool) -> str:
        expression = " AND ".join(f"({term.expression(relatives=relatives)})" for term in self.terms)
        return self._excluding(f"{expression} OR {self.whole.expression()}" if self.whole else expression)

    def anywhere(self) -> str:
        """Lets the navigation stand in for the content."""
        return self._excluding(" AND ".join(f"({t.expression()} OR {t.expression(ASIDE)})" for t in self.terms))

    def _excluding(self, expression: str) -> str:
        if not self.excluded:
            return expression
        # What other pages call a page is no reason to rule it out.
        return f"({expression}) NOT - anchors : ({' OR '.join(term.expression() for term in self.excluded)})"


def parse(text: str) -> Query:
    found = list(_terms(text))
    wanted = [term for minus, term in found if not minus]
    excluded = [term for minus, term in found if minus]
    terms = [term for term in wanted if not (term.stem and _SMALL_WORDS.fullmatch(term.words[0]))] or wanted
    words = tuple(word for term in wanted for word in term.words)
    whole = Term(words, wanted[-1].prefix) if len(wanted) > 1 and len(words) <= MAX_TERMS else None
    return Query(list(dict.fromkeys(terms))[:MAX_TERMS], list(dict.fromkeys(excluded))[:MAX_TERMS], whole)


def _terms(text: str) -> Iterator[tuple[bool, Term]]:
    for minus, phrase, star, bare in _TERM.findall(_LIST_COMMA.sub(" ", text)):
        words = words_of(fold(phrase or _POSSESSIVE.sub("", bare)))[:MAX_TERMS]
        if not words:
            continue
        prefix = bool(star) or bare.endswith("*")
        if has_unspaced(words[-1]):
            # A run's last character stands alone in the index only where the run ends there too.
            if len(words) > 1 and len(words[-2]) == 2 and words[-2][1] == words[-1] and len(words[-1]) == 1:
                words.pop()
            prefix = len(words[-1]) == 1
        plain = bool(bare) and not prefix
        stem = stem_of(words[0]) if plain and len(words) == 1 else None
        excludes = bool(minus) and not bare.startswith("-") and not _AMOUNT.match(bare)
        respelled = sorted(set(_spellings(bare)) - {tuple(words)}) if plain else ()
        yield excludes, Term(tuple(words), prefix, stem, tuple(respelled))


def _spellings(text: str) -> Iterator[tuple[str, ...]]:
    """A figure with and without groups of digits, and with more or fewer zeros at its end."""
    for figure in filter(None, (reading.fullmatch(text) for reading in _FIGURES)):
        whole, decimals = re.sub(r"\D", "", figure["whole"]), figure["decimals"] or ""
        # Three decimals cannot be told from a group: 1.5 must not find 1,500, nor the other way round.
        least = decimals if len(decimals) == 3 else decimals.rstrip("0")
        ends = {decimals, *(least.ljust(width, "0") for width in (1, 2, 4) if decimals)}
        for start, end in product((whole, f"{int(whole):,}"), ends):
            yield tuple(words_of(fold(f"{start} {end} {figure['unit']}")))
