"""The stretch of a page that shows why it was found."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from qda_crawler.search.query import Term
from qda_crawler.search.words import fold, has_unspaced, shifts, stem_of

Span = tuple[int, int]
WIDTH = 200
#: Characters shown before the first word that was asked for.
_LEAD = 50
#: Places of each term among which the best stretch is looked for.
_PLACES = 40


class Highlighter:
    """Finds a query's terms in texts."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = [(term, _needle(term)) for term in terms]

    def snippet(self, lines: Sequence[str]) -> tuple[str, list[Span]]:
        """The stretch with the most different terms, and where in it they stand."""
        text, broken = " ".join(lines), "\n".join(lines)
        places = self._places(fold(broken), _PLACES if len(self._terms) > 1 else 1)
        first = _densest(places) if places else 0
        if not text.isascii():
            first = _unfolded(first, shifts(text[: 2 * first + 1]))
        start = max(0, min(first - _LEAD, len(text) - WIDTH))
        end = start + WIDTH
        if start and (space := text.find(" ", start - 1, first)) >= 0:
            start = space + 1
        if end < len(text) and (space := text.rfind(" ", end - _LEAD, end + 1)) > first:
            end = space
        shown = "… " * bool(start) + text[start:end] + " …" * (end < len(text))
        return shown, self._spans(broken[start:end], 2 * bool(start)) if places else []

    def _spans(self, text: str, offset: int) -> list[Span]:
        moved = [] if text.isascii() else shifts(text)
        spans: list[Span] = []
        for start, end, _ in self._places(fold(text), WIDTH):
            start, end = _unfolded(start, moved) + offset, _unfolded(end, moved) + offset
            if spans and start <= spans[-1][1]:
                start, before = spans.pop()
                end = max(end, before)
            spans.append((start, end))
        return spans

    def _places(self, folded: str, most: int) -> list[tuple[int, int, int]]:
        spaced = folded.replace("\t", " ").replace("\n", " ") + " "
        places = []
        for number, (term, needle) in enumerate(self._terms):
            if isinstance(needle, str):
                found = _find_word(spaced, term, needle)
            else:
                found = (match.span() for match in needle.finditer(folded) if _is_whole(spaced, *match.span()))
            places += [(start, end, number) for start, end in islice(found, most)]
        return sorted(places)


def _needle(term: Term) -> str | re.Pattern[str]:
    """How a plain word and its relatives begin; a pattern for anything else."""
    word = term.words[0]
    if term.stem:
        stem = term.stem[1:]
        start = stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem
        while not word.startswith(start):
            start = start[:-1]
        return start or word
    if term.respelled:  # 417.5 must not stand in the way of 417.50.
        return re.compile("|".join(f"{_pattern(words)}(?![0-9])" for words in (term.words, *term.respelled)))
    return re.compile(_pattern(term.words) + (r"[^\s]*" if term.prefix and not has_unspaced(term.words[-1]) else ""))


def _pattern(words: Sequence[str]) -> str:
    pattern = ""
    for word, following in pairwise(words):
        if has_unspaced(word):
            # Pairs of characters overlap, so only the last is needed whole.
            pattern += word[0] + (" *" if len(word) == 2 else r"\s*")
        elif word[-1].isdigit() and following[0].isdigit():
            pattern += word + r"[ \t]+"
        else:
            pattern += word + (r"\s*" if has_unspaced(following) or word[-1].isdigit() else r"\s+")
    return pattern + (" *".join(words[-1]) if has_unspaced(words[-1]) else words[-1])


def _find_word(spaced: str, term: Term, needle: str) -> Iterator[Span]:
    end = 0
    while (start := spaced.find(needle, end)) >= 0:
        end = start + 1
        while spaced[end] != " " and spaced[end] < "\u0e00":
            end += 1
        if _is_edge(spaced, start) and stem_of(spaced[start:end]) == term.stem:
            yield start, end


def _is_whole(spaced: str, start: int, end: int) -> bool:
    return _is_edge(spaced, start) and _is_edge(spaced, end)


def _is_edge(spaced: str, place: int) -> bool:
    """Whether a word may start or end here. The text ends in a space, which also serves as the one before it."""
    before, after = spaced[place - 1], spaced[place]
    return " " in (before, after) or (before.isdigit() and not after.isdigit()) or bool(has_unspaced(before + after))


def _densest(places: Sequence[tuple[int, int, int]]) -> int:
    last: dict[int, int] = {}
    best = (0, 0)
    for start, end, number in places:
        last[number] = start
        near = [place for place in last.values() if end - place <= WIDTH - _LEAD] or [start]
        if len(near) > best[0]:
            best = (len(near), min(near))
    return best[1]


def _unfolded(place: int, moved: Sequence[tuple[int, int]]) -> int:
    index = bisect_right(moved, place, key=lambda shift: shift[0]) if moved else 0
    return place - moved[index - 1][1] if index else place
