"""What a user typed, as terms and as FTS5 expressions. Every text is a query."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qda_crawler.search.words import ASIDE, fold, has_unspaced, stem_of, words_of

#: Terms past the first this many, and words past as many in a phrase, are left out.
MAX_TERMS = 64
_QUOTES = '"“”„«»＂「」'
_TERM = re.compile(rf"(-?)(?:[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?(\*?)|([^\s{_QUOTES}、，。]+))")
_FIGURE = re.compile(r"(\d{4,15}|\d{1,3}(?:([.,'’])\d{3})(?:\2\d{3})*)(?:[.,](\d+))?", re.ASCII)
_DECIMAL = re.compile(r"\d+[.,]\d")
#: A table has none of these, and a question about it should still find it.
_SMALL_WORDS = re.compile("a|an|and|are|at|by|for|from|how|in|is|of|on|or|the|to|was|what|with")


@dataclass(frozen=True)
class Term:
    """Words that must follow each other."""

    words: tuple[str, ...]
    #: The last of them may go on.
    prefix: bool = False
    #: Where the word's relatives count too.
    stem: str | None = None
    #: A figure with its digits grouped the other way: 1234567 for 1,234,567.
    respelled: tuple[str, ...] = ()

    def expression(self, mark: str = "", relatives: bool = True) -> str:
        """A page scores for the very word and for its stem, which it has wherever the word or a relative stands.

        Folded words hold no quotes, so nothing that was typed is syntax.
        """
        exact = f'"{mark}{f" {mark}".join(self.words)}"' + "*" * self.prefix
        other = self.stem or f" {mark}".join(self.respelled)
        joint = "AND" if self.stem and not relatives else "OR"
        return f'{exact} {joint} "{mark}{other}"' if other else exact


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
    for minus, phrase, star, bare in _TERM.findall(text):
        words = words_of(fold(phrase or bare))[:MAX_TERMS]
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
        excludes = bool(minus) and not bare.startswith("-") and not _DECIMAL.match(bare)
        yield excludes, Term(tuple(words), prefix, stem, _respelled(bare) if plain else ())


def _respelled(text: str) -> tuple[str, ...]:
    figure = _FIGURE.fullmatch(text)
    if not figure or text.startswith("0"):
        return ()
    digits = [figure[1].replace(figure[2], "")] if figure[2] else f"{int(figure[1]):,}".split(",")
    return (*digits, figure[3]) if figure[3] else tuple(digits)
