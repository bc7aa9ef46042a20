"""Builds the snippet of a result: the part of the page's text that shows why the page matched."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from qda_crawler.search.query import Term
from qda_crawler.search.words import fold, fold_shifts, has_unspaced, stem_of

Span = tuple[int, int]
WIDTH = 200
#: This many characters are shown before the first match.
_CONTEXT_BEFORE = 50
#: The best snippet is chosen among this many occurrences of each term.
_MAX_OCCURRENCES = 40


class Highlighter:
    """Finds a query's terms in texts."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = [(term, _search_pattern(term)) for term in terms]

    def snippet(self, lines: Sequence[str]) -> tuple[str, list[Span]]:
        """Return the part of the text with the most different terms, and the spans of the matches in that part."""
        text, multiline = " ".join(lines), "\n".join(lines)
        occurrences = self._occurrences(fold(multiline), _MAX_OCCURRENCES if len(self._terms) > 1 else 1)
        first = _best_window_start(occurrences) if occurrences else 0
        if not text.isascii():
            first = _original_index(first, fold_shifts(text[: 2 * first + 1]))
        start = max(0, min(first - _CONTEXT_BEFORE, len(text) - WIDTH))
        end = start + WIDTH
        if start and (space := text.find(" ", start - 1, first)) >= 0:
            start = space + 1
        if end < len(text) and (space := text.rfind(" ", end - _CONTEXT_BEFORE, end + 1)) > first:
            end = space
        opening = "… " if start else ""
        closing = " …" if end < len(text) else ""
        spans = self._spans(multiline[start:end], len(opening)) if occurrences else []
        return opening + text[start:end] + closing, spans

    def _spans(self, text: str, offset: int) -> list[Span]:
        shifts = [] if text.isascii() else fold_shifts(text)
        spans: list[Span] = []
        for start, end, _ in self._occurrences(fold(text), WIDTH):
            start, end = _original_index(start, shifts) + offset, _original_index(end, shifts) + offset
            if spans and start <= spans[-1][1]:
                start, before = spans.pop()
                end = max(end, before)
            spans.append((start, end))
        return spans

    def _occurrences(self, folded: str, limit: int) -> list[tuple[int, int, int]]:
        spaced = folded.replace("\t", " ").replace("\n", " ") + " "
        occurrences = []
        for number, (term, needle) in enumerate(self._terms):
            if isinstance(needle, str):
                found = _find_word(spaced, term, needle)
            else:
                found = (match.span() for match in needle.finditer(folded) if _is_whole_word(spaced, *match.span()))
            occurrences += [(start, end, number) for start, end in islice(found, limit)]
        return sorted(occurrences)


def _search_pattern(term: Term) -> str | re.Pattern[str]:
    """Return the prefix that all forms of a plain word share, or a regular expression for any other term."""
    word = term.words[0]
    if term.stem:
        stem = term.stem[1:]
        start = stem[:-1] if len(stem) > 2 and stem[-1] in "eil" else stem
        while not word.startswith(start):
            start = start[:-1]
        return start or word
    if term.other_spellings:  # The lookahead stops 417.5 from matching the start of 417.50.
        return re.compile("|".join(f"{_pattern(words)}(?![0-9])" for words in (term.words, *term.other_spellings)))
    return re.compile(_pattern(term.words) + (r"[^\s]*" if term.prefix and not has_unspaced(term.words[-1]) else ""))


def _pattern(words: Sequence[str]) -> str:
    pattern = ""
    for word, following in pairwise(words):
        if has_unspaced(word):
            # The pairs of characters overlap, so only the last pair is needed in full.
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
        if _is_word_boundary(spaced, start) and stem_of(spaced[start:end]) == term.stem:
            yield start, end


def _is_whole_word(spaced: str, start: int, end: int) -> bool:
    return _is_word_boundary(spaced, start) and _is_word_boundary(spaced, end)


def _is_word_boundary(spaced: str, position: int) -> bool:
    """Return True if a word may start or end at this index.

    The text must end in a space, which also serves as the character before index 0.
    """
    before, after = spaced[position - 1], spaced[position]
    return " " in (before, after) or (before.isdigit() and not after.isdigit()) or bool(has_unspaced(before + after))


def _best_window_start(occurrences: Sequence[tuple[int, int, int]]) -> int:
    """Return the start of the window that contains the most different terms."""
    last: dict[int, int] = {}
    best = (0, 0)
    for start, end, number in occurrences:
        last[number] = start
        near = [position for position in last.values() if end - position <= WIDTH - _CONTEXT_BEFORE] or [start]
        if len(near) > best[0]:
            best = (len(near), min(near))
    return best[1]


def _original_index(position: int, shifts: Sequence[tuple[int, int]]) -> int:
    """Convert an index in the folded text to the index in the original text."""
    index = bisect_right(shifts, position, key=lambda shift: shift[0]) if shifts else 0
    return position - shifts[index - 1][1] if index else position
