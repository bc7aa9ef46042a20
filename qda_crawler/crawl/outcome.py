"""How a run went: what it was expected to find, and its status and reason."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from qda_crawler.crawl.passes import Pass
from qda_crawler.items import Reject
from qda_crawler.store.removal import Tally
from qda_crawler.store.runs import Figures
from qda_crawler.wording import plural

EXIT_CODES = {"ok": 0, "failed": 1, "partial": 3}
MAX_REJECT_SHARE = 0.05
_ACCEPT = "nothing was removed; if the loss is real, run with --accept-drop"


@dataclass(frozen=True)
class Outcome:
    site: str
    run: int
    status: str
    reason: str | None
    figures: Figures
    #: Rows that the run read or replayed.
    rows: int
    seconds: float
    #: Followed links that gave no page and are no failure, by cause.
    passed_over: Mapping[str, int]

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]


@dataclass
class Troubles:
    """What went wrong during a run."""

    first_failure: str | None = None
    #: Why the first listing without rows had none.
    first_lack: str | None = None
    problems: list[str] = field(default_factory=list)
    #: What stopped the run.
    fatal: str | None = None
    rows_offered: int = 0
    keyless: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)
    rejected_cells: Counter[str] = field(default_factory=Counter)
    first_rejects: dict[str, Reject] = field(default_factory=dict)

    @property
    def rows_unknown(self) -> bool:
        """So many rows had no readable key that those which seem gone may be among them."""
        return self.keyless > MAX_REJECT_SHARE * self.rows_offered

    def count(self, rejects: Sequence[Reject]) -> None:
        for reject in rejects:
            if reject.field is not None:
                self.rejected_cells[reject.field] += reject.cells
                self.first_rejects.setdefault(reject.field, reject)

    def too_many_rejects(self) -> list[str]:
        messages = []
        for name, cells in self.rejected_cells.items():
            if cells > MAX_REJECT_SHARE * self.rows_offered:
                first = self.first_rejects[name]
                raw = "" if first.raw is None else f'"{first.raw}": '
                messages.append(
                    f"fields.{name}: {cells:,} of {plural(max(cells, self.rows_offered), 'cell')} rejected, such as "
                    f"{raw}{first.reason} (see the rejects table, or `scrapy try`)"
                )
        return messages


@dataclass(frozen=True)
class Count:
    """The rows that a run found, held against `expect`."""

    found: int
    #: Rows of the site: those found, and those of listings that this run says nothing about.
    total: int
    #: Whole passes that can say a row is gone.
    conclusive: list[Pass]
    #: Those among them that lost more than `max_drop`, with the count before and now.
    dropped: list[tuple[Pass, int, int]]

    @classmethod
    def of(cls, passes: Sequence[Pass], tallies: Mapping[int, Tally], max_drop: float) -> "Count":
        unsure = {one.group for one in passes if not one.whole or one.cut}
        conclusive = [one for one in passes if one.group not in unsure]
        total = sum(map(sum, tallies.values()))
        dropped = []
        for one in conclusive:
            found, missing = tallies.get(one.last.id, Tally())
            total -= missing
            before = one.last.found or found + missing
            # Rows that moved to another listing, or gave way to new ones, are no loss.
            if min(before - found, missing) > max_drop * before:
                dropped.append((one, before, found))
        return cls(sum(tally.found for tally in tallies.values()), total, conclusive, dropped)

    def missed(self, min_rows: int, max_drop: float) -> list[str]:
        messages = [
            f"expect.max_drop: {one.label or 'the listing'} fell from {plural(before, 'row')} to {now:,}, "
            f"more than {max_drop:.0%}; {_ACCEPT}"
            for one, before, now in self.dropped[:3]
        ]
        if 0 < self.total < min_rows:
            messages.append(f"expect.min_rows: {plural(self.total, 'row')}, fewer than {min_rows:,}; {_ACCEPT}")
        return messages


def judge(
    troubles: Troubles, figures: Figures, usable: bool, missed: list[str], stop: str | None
) -> tuple[str, str | None]:
    """The status and the reason. `stop` is Scrapy's reason where the run was stopped early."""
    causes = [troubles.fatal] if troubles.fatal else []
    if figures.pages_failed:
        first = "" if figures.pages_failed == 1 else ", the first"
        again = "" if not usable else " (the next run tries again)"
        causes.append(f"{plural(figures.pages_failed, 'page')} failed{first}: {troubles.first_failure}{again}")
    causes += troubles.problems[:5] + troubles.too_many_rejects()[:5]
    if stop and not troubles.fatal:
        causes.append(f"stopped early ({stop}); the next run goes on from here")
        return "partial", "\n".join(causes)
    if not usable and not causes:
        causes.append(f"no rows: {troubles.first_lack or 'no page held any'}; `scrapy try` shows what a page has")
    causes += missed
    return "failed" if not usable else "partial" if causes else "ok", "\n".join(causes) or None
