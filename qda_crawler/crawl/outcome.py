"""How a finished run went, and the line that reports it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qda_crawler.problems import Problem
from qda_crawler.store.runs import Figures
from qda_crawler.wording import plural, printable

EXIT_CODES = {"ok": 0, "failed": 1, "partial": 3}


@dataclass(frozen=True)
class Outcome:
    site: str
    run: int
    status: str
    problems: Sequence[Problem]
    figures: Figures
    seconds: float
    #: The number of followed links that gave no page and are no failure, by cause.
    skipped_links: Mapping[str, int]
    #: The number of rows that differ because the site file was edited.
    corrected: int = 0
    #: The holds that the run has confirmed or accepted.
    notes: Sequence[str] = ()

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def summary(self) -> str:
        links = "".join(f"; {plural(count, 'link')} {cause}" for cause, count in sorted(self.skipped_links.items()))
        line = f"{self.site}: {self.status} in {self.seconds:.1f} s; {describe_figures(self.figures)}{links}"
        if self.corrected:
            line += (
                f"; {plural(self.corrected, 'row')} read differently by the edited site file: "
                f"`scrapy reread {self.site}` corrects their history"
            )
        return printable("; ".join([line, *self.notes]))


def describe_figures(figures: Figures) -> str:
    pages = {"unchanged": figures.pages_unchanged, "skipped": figures.pages_skipped, "failed": figures.pages_failed}
    return (
        f"{plural(figures.pages_fetched, 'page')} fetched"
        + "".join(f", {count:,} {word}" for word, count in pages.items() if count)
        + f"; {plural(figures.rows_added, 'row')} added, {figures.rows_changed:,} changed,"
        + f" {figures.rows_removed:,} removed; {plural(figures.rejects, 'reject')}"
    )
