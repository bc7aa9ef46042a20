"""Parses a user's query into terms and FTS5 expressions. Any text is a valid query."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from qda_crawler.search.words import NAVIGATION_PREFIX, fold, has_unspaced, stem_of, words_of

#: A query is cut to this many terms, and a phrase to this many words.
MAX_TERMS = 64
_QUOTES = '"“”„«»＂「」'
_TERM = re.compile(rf"(-?)(?:[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?(\*?)|([^\s{_QUOTES}、，。]+))")
_LIST_COMMA = re.compile(r"(?<!\d)[,;]|[,;](?!\d)")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\W*$", re.IGNORECASE)
#: A number can be read with or without group separators, and 1.085 fits both patterns. Each pattern captures the whole
#: part, the decimals and the unit.
_NUMBER_PATTERNS = [
    re.compile(rf"[^\w.]*(?P<whole>{whole})(?:[.,](?P<decimals>[0-9]+))?(?P<unit>[A-Za-z]*)\W*")
    for whole in (r"[1-9]\d{0,2}(?P<mark>[.,'’])\d{3}(?:(?P=mark)\d{3}){0,4}", r"0|[1-9]\d{0,14}")
]
_AMOUNT = re.compile(r"[$€£¥]\d|\d+(?:[.,]\d|%)")
#: A query does not require these words, because a question should still find a table that has none of them.
_STOP_WORDS = re.compile(
    "a|an|and|are|at|by|did|do|does|for|from|how|in|is|many|much|of|on|or|the|to|vs|was|were|what|when|where|which|with"
)


@dataclass(frozen=True)
class Term:
    """One word, or several words that must follow each other."""

    words: tuple[str, ...]
    #: True if the last word is a prefix.
    prefix: bool = False
    #: The word's stem, if other forms of the word match too.
    stem: str | None = None
    #: Other spellings of a number, such as 1,234.5 and 1234.50 for 1234.5.
    other_spellings: tuple[tuple[str, ...], ...] = ()

    def expression(self, word_prefix: str = "", variants: bool = True) -> str:
        """Return the FTS5 expression for this term.

        With `variants`, other forms and spellings match too. A page scores both for the exact word and for its stem,
        which is indexed for every form of the word. Folded words contain no quotes, so nothing that the user typed can
        become FTS5 syntax.
        """
        exact = _phrase(self.words, word_prefix)
        if self.prefix:
            exact += "*"
        if self.stem:
            return f"{exact} {'OR' if variants else 'AND'} {_phrase([self.stem], word_prefix)}"
        return " OR ".join([exact, *(_phrase(words, word_prefix) for words in self.other_spellings if variants)])


def _phrase(words: Sequence[str], word_prefix: str) -> str:
    return f'"{word_prefix}{f" {word_prefix}".join(words)}"'


@dataclass(frozen=True)
class Query:
    terms: Sequence[Term]
    excluded: Sequence[Term]
    #: All the words of the query as one phrase. A page that has this phrase scores extra.
    full_phrase: Term | None

    def in_content(self, variants: bool) -> str:
        expression = " AND ".join(f"({term.expression(variants=variants)})" for term in self.terms)
        return self._excluding(f"{expression} OR {self.full_phrase.expression()}" if self.full_phrase else expression)

    def anywhere(self) -> str:
        """Return an expression in which each term may match either the content or the navigation."""
        return self._excluding(
            " AND ".join(f"({t.expression()} OR {t.expression(NAVIGATION_PREFIX)})" for t in self.terms)
        )

    def _excluding(self, expression: str) -> str:
        if not self.excluded:
            return expression
        # Exclusions ignore anchor text, because the words of other pages are no reason to exclude a page.
        return f"({expression}) NOT - anchors : ({' OR '.join(term.expression() for term in self.excluded)})"


def parse(text: str) -> Query:
    found = list(_terms(text))
    wanted = [term for minus, term in found if not minus]
    excluded = [term for minus, term in found if minus]
    terms = [term for term in wanted if not (term.stem and _STOP_WORDS.fullmatch(term.words[0]))] or wanted
    words = tuple(word for term in wanted for word in term.words)
    full_phrase = Term(words, wanted[-1].prefix) if len(wanted) > 1 and len(words) <= MAX_TERMS else None
    return Query(list(dict.fromkeys(terms))[:MAX_TERMS], list(dict.fromkeys(excluded))[:MAX_TERMS], full_phrase)


def _terms(text: str) -> Iterator[tuple[bool, Term]]:
    for minus, phrase, star, unquoted in _TERM.findall(_LIST_COMMA.sub(" ", text)):
        words = words_of(fold(phrase or _POSSESSIVE.sub("", unquoted)))[:MAX_TERMS]
        if not words:
            continue
        prefix = bool(star) or unquoted.endswith("*")
        if has_unspaced(words[-1]):
            # Unspaced text is indexed as overlapping pairs of characters. Its last character is indexed alone only
            # where the page's text ends there too, so the query must not require that character alone.
            if len(words) > 1 and len(words[-2]) == 2 and words[-2][1] == words[-1] and len(words[-1]) == 1:
                words.pop()
            prefix = len(words[-1]) == 1
        plain = bool(unquoted) and not prefix
        stem = stem_of(words[0]) if plain and len(words) == 1 else None
        excludes = bool(minus) and not unquoted.startswith("-") and not _AMOUNT.match(unquoted)
        other_spellings = sorted(set(_spellings(unquoted)) - {tuple(words)}) if plain else ()
        yield excludes, Term(tuple(words), prefix, stem, tuple(other_spellings))


def _spellings(text: str) -> Iterator[tuple[str, ...]]:
    """Yield the spellings of a number with and without group separators, and with more or fewer trailing zeros."""
    for number in filter(None, (pattern.fullmatch(text) for pattern in _NUMBER_PATTERNS)):
        whole, decimals = re.sub(r"\D", "", number["whole"]), number["decimals"] or ""
        # Three decimals look the same as a group of thousands, so no spelling adds or removes a third decimal: 1.5 must
        # not find 1,500, nor the other way round.
        shortest = decimals if len(decimals) == 3 else decimals.rstrip("0")
        ends = {decimals, *(shortest.ljust(width, "0") for width in (1, 2, 4) if decimals)}
        for start, end in product((whole, f"{int(whole):,}"), ends):
            yield tuple(words_of(fold(f"{start} {end} {number['unit']}")))
