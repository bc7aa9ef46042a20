"""Deletes older kept bodies."""

from qda_crawler.correction.transaction import Correction
from qda_crawler.store.bodies import Bodies
from qda_crawler.wording import plural


def prune(correction: Correction, before: str) -> list[str]:
    """A page whose latest body gave no rows also keeps the latest that did. The records stay, without a body."""
    db, site = correction.db, correction.site
    size = "SELECT count(*), total(length(data)) FROM bodies WHERE site = ?"
    with correction.transaction():
        count, size_before = db.execute(size, (site.id,)).fetchone()
        db.execute(
            """WITH latest (id) AS (
                SELECT max(id) FROM kept_pages WHERE site = ?1 AND body NOT NULL GROUP BY identity
                UNION SELECT max(id) FROM kept_pages WHERE site = ?1 AND body NOT NULL AND state != 'failed'
                GROUP BY identity)
            UPDATE kept_pages SET body = NULL, response = NULL
            WHERE site = ?1 AND fetched < ?2 AND body NOT NULL AND (identity, body, fetched) NOT IN (
                SELECT identity, body, fetched FROM kept_pages WHERE id IN latest)""",
            (site.id, before),
        )
        deleted = Bodies(db, site.id).delete_unused()
        saved = max(0, size_before - db.execute(size, (site.id,)).fetchone()[1])
        correction.has_changes = bool(deleted)
    if not deleted:
        return [f"no kept body from before {before[:19]}Z can be deleted; each page's latest stays"]
    return [f"{deleted:,} of {plural(count, 'kept page')} deleted, {saved / 1000:,.0f} kB; all values stay"]
