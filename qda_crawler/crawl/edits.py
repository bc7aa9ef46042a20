"""Finds out what an edit of the site file changes in the pages as they were kept, before a run fetches them again."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from qda_crawler.crawl.kept_reader import KeptReader, Reading
from qda_crawler.crawl.run import Run
from qda_crawler.store import kept_pages
from qda_crawler.store.database import storage_errors
from qda_crawler.store.kept_pages import KeptPage
from qda_crawler.store.pages import unpack


def read_baselines(run: Run) -> Iterator[None]:
    """Give the run its `Baselines`. This yields after each page, since a large site takes long."""
    with storage_errors(run.path):
        if not (run.keeper and run.rows.had_rows and (records := _kept_before_the_edit(run))):
            return
        with closing(KeptReader(run.db, run.rows.site.id, run.config.site)) as reader:
            for record in records:
                reader.read(record)
                yield
            for record, reading, _ in reader.with_rows(records, records):
                if not reading.problem:
                    run.writer.add(partial(_add, run, record, reading), rows=len(reading.page.rows))
                yield
    run.writer.flush()


def _kept_before_the_edit(run: Run) -> list[KeptPage]:
    """A page whose values were held back had changed at the source, so it says nothing about the stored ones."""
    db, site, digest = run.db, run.rows.site.id, run.config.site.extraction_digest
    where = (
        "site = ? AND until IS NULL AND (reading != ? OR state = 'failed')"
        " AND listing IN (SELECT id FROM listings WHERE listed) ORDER BY rank"
    )
    records = []
    for record in kept_pages.select(db, where, site, digest):
        versions = kept_pages.versions_of(db, site, record.identity) if record.state == "failed" else [record]
        last = next((one for one in versions if one.state != "failed" and one.cells == record.cells), None)
        if last and last.state == "read" and last.body and last.reading != digest:
            records.append(last)
    return records


def _add(run: Run, record: KeptPage, reading: Reading) -> None:
    if reading.lost.intersection(run.shape.key):
        return
    rows = ({name: cell for name, cell in row.items() if name not in reading.lost} for row in reading.page.rows)
    content = run.pages.get(record.identity).content
    run.rows.baselines.add(rows, unpack(content)[0].rows if content else (), run.shape)
