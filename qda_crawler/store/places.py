"""Records where each row is: on which page, or that it is missing. At the end of a run, this removes rows."""

import sqlite3
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum

from qda_crawler.items import compact_json
from qda_crawler.store import history_sql as sql
from qda_crawler.store.moments import MomentKind, RunKind, Timeline
from qda_crawler.store.passes import CompletePass, PassEffect
from qda_crawler.store.sites import StoredSite

PLACE_COLUMNS = "source, presence, held, ended, last_seen, last_url"
#: The `held` of a migrated row that is only presumed to be on its page.
PRESUMED = "{}"
_AMONG_IDS = "r.id IN (SELECT value FROM json_each(:ids))"


class Presence(IntEnum):
    #: The row was on its source when that was last read.
    SHOWN = 0
    #: Its source no longer has it. It may have moved to another page, or its key may have been rejected.
    LEFT = 1
    #: A complete pass has not found it.
    ABSENT = 2


class Places:
    """Writes one run's changes of place. It needs a transaction, and the table `claims` of the run's `RowWriter`."""

    def __init__(self, db: sqlite3.Connection, site: StoredSite, timeline: Timeline) -> None:
        self._db = db
        self._site = site
        self._timeline = timeline

    def show(self, rows: Sequence[int], source: int, held: str | None) -> None:
        place = (
            f"source = :source, presence = {Presence.SHOWN:d}, held = :held,"
            " ended = NULL, last_seen = NULL, last_url = NULL"
        )
        values = self._move(rows, place, source=source, held=held)
        # A row that is back where it was before this run has not moved.
        self._db.execute(
            f"""DELETE FROM past_places WHERE site = :site AND row IN (SELECT value FROM json_each(:ids))
            AND until = :run AND source = :source AND presence = {Presence.SHOWN:d} AND held IS :held""",
            values,
        )

    def leave(self, rows: Sequence[int]) -> None:
        self._move(rows, self._off_the_page(Presence.LEFT))

    def miss(self, rows: Sequence[int], moment: int) -> None:
        self._move(rows, f"{self._off_the_page(Presence.ABSENT)}, ended = :moment", moment=moment)

    def remove(self, rows: Sequence[int], moment: int) -> None:
        """Take rows out of the current ones. Their versions end when they were first missed, or else now."""
        # Before format 8 they ended at the removal, and a replay of such a run must not change that.
        ended = ":moment" if self._timeline.kind is RunKind.MIGRATED else "coalesce(ended, :moment)"
        place = f"{self._off_the_page(Presence.ABSENT)}, ended = {ended}, removed = :moment"
        self._move(rows, place, moment=moment)

    def shown_on(self, source: int) -> list[int]:
        query = f"SELECT id FROM {self._site.table} WHERE source = ? AND presence = ? AND removed IS NULL"
        return [row for (row,) in self._db.execute(query, (source, Presence.SHOWN))]

    def not_absent(self) -> list[int]:
        query = f"SELECT id FROM {self._site.table} WHERE presence != ? AND removed IS NULL"
        return [row for (row,) in self._db.execute(query, (Presence.ABSENT,))]

    def count_found(self) -> dict[int, tuple[int, int]]:
        """Return for each listing how many of its rows this run found and how many it did not."""
        current = f"SELECT count(*) FROM {self._site.table} WHERE source = s.id AND removed IS NULL"
        found = f"iif(s.id IN (SELECT source FROM claims), ({current} AND presence = {Presence.SHOWN:d}), 0)"
        query = f"SELECT listing, sum({found}), sum(({current})) FROM row_sources AS s WHERE site = ? GROUP BY listing"
        return {listing: (found, total - found) for listing, found, total in self._db.execute(query, (self._site.id,))}

    def end_passes(self, passes: Mapping[int, CompletePass], time: str) -> int:
        """Apply the effect of each complete pass to the rows that it did not find. Return how many were removed."""
        missed, removed = [], []
        for row, listing, presence in self._not_found([one for one in passes if passes[one].effect != PassEffect.NONE]):
            effect, rows_without_key = passes[listing]
            if effect == PassEffect.REMOVE:
                removed.append(row)
            elif presence == Presence.ABSENT:
                if effect == PassEffect.REMOVE_ON_SECOND_MISS:
                    removed.append(row)
            elif not (presence == Presence.LEFT and self._may_lack_its_key(row, listing, rows_without_key)):
                missed.append(row)
        if not (missed or removed):
            self._timeline.advance()  # The panel takes a row that was removed at a run's last moment for part of it.
            return 0
        moment = self._timeline.add(MomentKind.REMOVAL, time)
        self.miss(missed, moment)
        self.remove(removed, moment)
        return len(removed)

    def _not_found(self, listings: Collection[int]) -> list[tuple[int, int, int]]:
        least_presence = f"iif(s.id IN (SELECT source FROM claims), {Presence.LEFT:d}, {Presence.SHOWN:d})"
        query = f"""SELECT r.id, listing, presence FROM row_sources AS s
            CROSS JOIN {self._site.table} AS r ON source = s.id AND presence >= {least_presence} AND removed IS NULL
            WHERE site = ? AND listing IN (SELECT value FROM json_each(?))"""
        return self._db.execute(query, (self._site.id, compact_json(list(listings)))).fetchall()

    def _may_lack_its_key(self, row: int, listing: int, rows_without_key: int) -> bool:
        """Return True if the listing has more rows without a key than it had before this row left its page.

        The row may then be one of them. A footer that never has a key keeps no row from being removed.
        """
        if not rows_without_key:
            return False
        before = self._db.execute(
            """SELECT rows_without_key FROM passes WHERE site = ?1 AND listing = ?2
            AND first_run_moment < (SELECT max(until) FROM past_places WHERE site = ?1 AND row = ?3)
            AND effect != ?4 ORDER BY first_run_moment DESC LIMIT 1""",
            (self._site.id, listing, row, PassEffect.NONE),
        ).fetchone()
        return rows_without_key > (before[0] if before else 0)

    def _off_the_page(self, presence: Presence) -> str:
        last_seen, last_url = sql.last_seen(self._site), sql.latest_url(self._site)
        return f"presence = {presence:d}, held = NULL, last_seen = {last_seen}, last_url = {last_url}"

    def _move(self, rows: Sequence[int], place: str, **values: object) -> dict[str, object]:
        """Only a row's place before a run and after it count. Return the parameters of the statements."""
        table = self._site.table
        values |= {"ids": compact_json(rows), "site": self._site.id, "run": self._timeline.first_moment}
        if rows:
            self._db.execute(
                f"""INSERT OR IGNORE INTO past_places
                SELECT :site, id, :run, {PLACE_COLUMNS} FROM {table} AS r WHERE {_AMONG_IDS} AND added < :run""",
                values,
            )
            self._db.execute(f"UPDATE {table} AS r SET {place} WHERE {_AMONG_IDS}", values)
        return values
