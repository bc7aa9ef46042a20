"""Finds Unix times that are in another unit than their field's `format` says. Only their column can tell."""

import re

from qda_crawler.extract.column_reading import MatchColumn

_NUMBER = re.compile(r"-?\d{1,19}(?:\.\d+)?(?:[eE]\+?\d{1,2})?")
#: Today's seconds are below this and today's milliseconds above. It is the year 2286 or April 1970.
_BOUNDARY = 1e10
#: Smaller numbers are close to 1970 in either unit, so they show nothing.
_SMALL = 1e8
#: Dates that were stored in milliseconds are mostly whole quarters of an hour, in any time zone.
_QUARTER_HOUR_MS = 900_000
_YEAR_1976_MS = 1.9e11
_YEAR_2500 = 1.7e10
#: Programs write the years 1 and 9999 for "always" and "never". These are their seconds, give or take a time zone.
_OPEN_ENDS = (range(-62_135_683_200, -62_135_510_400), range(253_370_678_400, 253_402_387_200))
_Times = list[tuple[str, float]]


def mark_wrong_unix_unit(column: MatchColumn) -> None:
    format = column.reader.field.format
    if format not in ("unix", "unix_ms"):
        return
    # Zero is the same time in both units.
    times = [(text, float(text)) for text in column.texts.distinct_texts if _NUMBER.fullmatch(text) and float(text)]
    if format == "unix_ms":
        wrong = _seconds_among(times)
        doubt = 'as milliseconds, this is a time close to 1 January 1970; seconds need format = "unix"'
    else:
        wrong = _milliseconds_among([time for time in times if not any(int(time[1]) in end for end in _OPEN_ENDS)])
        doubt = 'as seconds, this column has times that are centuries away; milliseconds need format = "unix_ms"'
    for raw, _ in column.sources_of({text for text, _ in wrong}):
        raw.doubt = doubt


def _seconds_among(times: _Times) -> _Times:
    """Times close to 1970 are real if they are round, or if the column has others from those years or earlier."""
    close = [(text, time) for text, time in times if abs(time) < _BOUNDARY]
    telling = {time for _, time in close if abs(time) >= _SMALL}
    historical = {time for _, time in times if abs(time) >= _BOUNDARY and time < _YEAR_1976_MS}
    # Beside many close times, a single historical one may be the seconds of an open end.
    is_real = _are_round(telling) or len(historical) >= min(2, len(telling))
    return [] if is_real else close


def _milliseconds_among(times: _Times) -> _Times:
    """Distant times are real in an old record or a projection, unless they are round as milliseconds."""
    distant = {time for _, time in times if abs(time) >= _BOUNDARY}
    if not distant or (max(distant) < _YEAR_2500 and not _are_round(distant)):
        return []
    # A series in milliseconds that passes through 1970 also has small numbers.
    is_whole_column = _are_round({time for _, time in times})
    return [(text, time) for text, time in times if is_whole_column or time in distant]


def _are_round(times: set[float]) -> bool:
    return all(time % _QUARTER_HOUR_MS == 0 for time in times)
