"""Decides at the end of a run what its status is, and which listings may lose rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from qda_crawler.items import Reject
from qda_crawler.wording import duration, plural

MAX_REJECT_SHARE = 0.05
_ACCEPT_ADVICE = "nothing was removed; if the loss is real, run with --accept-drop"


@dataclass(frozen=True)
class Expectations:
    min_rows: int = 1
    max_drop: float = 0.5
    accept_drop: bool = False
    accept_change: bool = False
    #: Rows that are read again are added afresh, perhaps under another key, and the others go at once.
    rebuild: bool = False
    #: The site has no fields, so its pages count for their text.
    text_only: bool = False


@dataclass(frozen=True, slots=True)
class ListingTally:
    """What one run found in one listing."""

    id: int
    #: The listing's stored rows that the run found, and those that it did not find.
    found: int = 0
    missing: int = 0
    #: The rows that the last accepted pass found.
    found_before: int = 0
    #: The pass reached its end, and no page failed.
    whole: bool = True
    #: The pass left pages out on purpose, so it says nothing about their rows.
    shortened: bool = False
    had_content: bool = True
    label: str = ""
    #: The listings of one group share followed pages, so a row of one may be behind a failed page of another.
    group: str = ""

    @property
    def expected(self) -> int:
        return self.found_before or self.found + self.missing


@dataclass(frozen=True)
class RunTally:
    expect: Expectations = Expectations()
    listings: tuple[ListingTally, ...] = ()
    listings_skipped: int = 0
    #: The stored rows of listings that the run did not cover.
    other_rows: int = 0
    rows_read: int = 0
    rows_without_key: int = 0
    #: For each field, its first reject, with the number of all its rejected cells in `cells`.
    rejects: Mapping[str, Reject] = field(default_factory=dict)
    pages_failed: int = 0
    first_failure: str | None = None
    #: Why the first page without rows had none.
    first_lack: str | None = None
    #: Faults of whole listings, such as a missed `pages.total`.
    problems: tuple[str, ...] = ()
    #: The site has sent a page that the site file cannot read.
    has_unread_page: bool = False
    #: The error that ended the run.
    fatal: str | None = None
    #: Scrapy's reason, if the run was stopped early.
    stop: str | None = None


@dataclass(frozen=True)
class Verdict:
    status: str
    reason: str | None
    #: The listings whose rows count as missed if the run did not find them. Two misses remove a row.
    count_misses: frozenset[int] = frozenset()
    #: The listings whose missed rows are removed at once, because the user accepted the loss.
    remove_at_once: frozenset[int] = frozenset()
    #: The listings that the next run can take as read in full.
    trusted: frozenset[int] = frozenset()
    #: The listings of which every page was read, as were those of the listings that their rows may move to.
    conclusive: frozenset[int] = frozenset()


def judge(tally: RunTally) -> Verdict:
    expect = tally.expect
    unsure = {listing.group for listing in tally.listings if listing.shortened or not listing.whole}
    conclusive = [listing for listing in tally.listings if listing.group not in unsure]
    # Rows that moved to another listing, or gave way to new ones, are no loss.
    dropped = [one for one in conclusive if min(one.expected - one.found, one.missing) > expect.max_drop * one.expected]
    if expect.rebuild:
        dropped = [one for one in dropped if not one.found]
    found = sum(listing.found for listing in tally.listings)
    total = tally.other_rows + found + sum(one.missing for one in tally.listings if one.group in unsure)

    accepted = expect.accept_drop and bool(dropped or found)
    unmet = _unmet_expectations(expect, dropped, total)
    usable = bool(found) or _is_rightly_empty(tally, accepted, bool(total and not dropped))
    # If many rows had no readable key, those that seem to be gone may be among them.
    keys_known = expect.accept_drop or tally.rows_without_key <= MAX_REJECT_SHARE * tally.rows_read
    removing = usable and keys_known and (accepted or not unmet)
    at_once = conclusive if expect.rebuild else dropped or conclusive if unmet else []
    distrusted = frozenset() if accepted else _ids(dropped)
    return Verdict(
        *_status(tally, usable, [] if accepted else unmet),
        count_misses=_ids(conclusive if removing else []),
        remove_at_once=_ids(at_once if removing else []),
        trusted=_ids([one for one in tally.listings if usable and one.whole]) - distrusted,
        conclusive=_ids(conclusive),
    )


def suggests_redesign(tally: RunTally, verdict: Verdict) -> bool:
    """Return True if the run fell short because pages arrived that the site file does not fit."""
    if verdict.status == "ok" or tally.stop or tally.fatal:
        return False
    has_field_problem = any(problem.startswith("fields.") for problem in tally.problems)
    lacks_rows = bool(tally.first_lack) and not tally.pages_failed
    return tally.has_unread_page or lacks_rows or has_field_problem or bool(_too_many_rejects(tally))


def with_staleness(verdict: Verdict, unchanged_since: datetime, limit: timedelta | None, now: datetime) -> Verdict:
    """Make a run partial if the site's rows have not changed within `expect.changes_within`."""
    if verdict.status == "failed" or not (cause := staleness(unchanged_since, limit, now)):
        return verdict
    return replace(verdict, status="partial", reason=f"{verdict.reason}\n{cause}" if verdict.reason else cause)


def staleness(unchanged_since: datetime, limit: timedelta | None, now: datetime) -> str | None:
    """Return the message for a site that is stale."""
    if limit is None or now - unchanged_since <= limit:
        return None
    return (
        f"expect.changes_within: the site is stale: no row has changed since {unchanged_since:%Y-%m-%d %H:%M} UTC, "
        f"over {duration(limit)} ago; check whether the data has moved to another address"
    )


def _ids(listings: list[ListingTally]) -> frozenset[int]:
    return frozenset(listing.id for listing in listings)


def _is_rightly_empty(tally: RunTally, accepted: bool, keeps_its_rows: bool) -> bool:
    """Return True if a run that found no row is no failure."""
    if tally.expect.text_only:
        skipped_the_rest = tally.listings_skipped and not tally.pages_failed
        return any(listing.had_content for listing in tally.listings) or bool(skipped_the_rest)
    if not tally.expect.min_rows:
        return any(listing.had_content or listing.whole for listing in tally.listings) or not tally.listings
    if tally.pages_failed or tally.fatal or tally.rejects:
        return False
    return accepted or bool(tally.listings_skipped and keeps_its_rows)


def _unmet_expectations(expect: Expectations, dropped: list[ListingTally], total: int) -> list[str]:
    messages = [
        f"expect.max_drop: {one.label or 'the listing'} fell from {plural(one.expected, 'row')} to {one.found:,}, "
        f"more than {expect.max_drop:.0%}; {_ACCEPT_ADVICE}"
        for one in dropped[:3]
    ]
    if 0 < total < expect.min_rows:
        messages.append(f"expect.min_rows: {plural(total, 'row')}, fewer than {expect.min_rows:,}; {_ACCEPT_ADVICE}")
    return messages


def _too_many_rejects(tally: RunTally) -> list[str]:
    messages = []
    for name, reject in tally.rejects.items():
        if reject.cells > MAX_REJECT_SHARE * tally.rows_read:
            cells = plural(max(reject.cells, tally.rows_read), "cell")
            raw = "" if reject.raw is None else f'"{reject.raw}": '
            messages.append(
                f"fields.{name}: {reject.cells:,} of {cells} rejected, such as {raw}{reject.reason} "
                "(see the rejects table, or `scrapy try`)"
            )
    return messages


def _status(tally: RunTally, usable: bool, unmet: list[str]) -> tuple[str, str | None]:
    causes = [tally.fatal] if tally.fatal else []
    if tally.pages_failed:
        first = ", the first" if tally.pages_failed > 1 else ""
        again = " (the next run tries again)" if usable else ""
        causes.append(f"{plural(tally.pages_failed, 'page')} failed{first}: {tally.first_failure}{again}")
    causes += [*tally.problems[:5], *_too_many_rejects(tally)[:5]]
    if tally.stop and not tally.fatal:
        return "partial", "\n".join([*causes, f"stopped early ({tally.stop}); the next run goes on from here"])
    if not usable and not causes:
        causes.append(f"no rows: {tally.first_lack or 'no page held any'}; `scrapy try` shows what a page has")
    causes += unmet
    return "failed" if not usable else "partial" if causes else "ok", "\n".join(causes) or None
