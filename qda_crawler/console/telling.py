"""After a crawl: printing its alerts, and sending them and its failure to `QDA_NOTIFY`."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TextIO

from scrapy.settings import BaseSettings

from qda_crawler.analysis.alerts import alert_lines
from qda_crawler.analysis.notify import Message, Notifier
from qda_crawler.console.command import complain
from qda_crawler.console.running import summary
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.errors import QdaError, StorageError
from qda_crawler.project import database_path, notify_addresses
from qda_crawler.sitefile.schema import Alert
from qda_crawler.store import untold
from qda_crawler.store.database import connect, reading, storage_errors, transaction
from qda_crawler.store.runs import last_runs
from qda_crawler.wording import printable, shorten

_TIMEOUT = 30


def tell_failure(site: str, cause: str, settings: BaseSettings) -> None:
    """Of a run that could not begin."""
    _send(site, Message(f"{site}: failed", [f"{site}: the run could not begin", cause], "failure"), settings)


def tell_outcome(
    outcome: Outcome, causes: list[str], alerts: Mapping[str, Alert], settings: BaseSettings, out: TextIO
) -> None:
    site, path = outcome.site, database_path(settings)
    try:
        with reading(path) as db:
            waiting = untold.waiting(db, site, outcome.run)
            fresh = alert_lines(db, site, [run for run in waiting if not waiting[run]], alerts)
            unsent = alert_lines(db, site, [run for run in waiting if waiting[run]], alerts)
            killed = [run for run in last_runs(db, site, 2) if run["status"] == "killed"]
    except StorageError as error:
        waiting, fresh, unsent, killed = {}, [], [], []
        if alerts:
            complain(f"{site}: alerts wait for the next run: {error}")
    for line in fresh:
        print(line, file=out, flush=True)
    # Before sending, which can take long enough for a kill or the next run to come between.
    _settle(site, path, list(waiting), sent=not (unsent or fresh))
    notes = [f"{site}: {cause}" for cause in causes]
    notes += [f"{site}: the run before, of {run['started'][:19]}Z, was killed" for run in killed]
    if _send(site, _message(outcome, unsent + fresh, notes), settings) and (unsent or fresh):
        _settle(site, path, list(waiting), sent=True)


def _message(outcome: Outcome, alerts: list[str], notes: list[str]) -> Message | None:
    topics = [outcome.status] * (outcome.status != "ok") + ["alert"] * bool(alerts)
    if not topics and not notes:
        return None
    return Message(
        f"{outcome.site}: {', '.join(topics) or 'needs a look'}",
        [summary(outcome), *notes, *alerts],
        "failure" if outcome.status == "failed" else "warning",
    )


def _send(site: str, message: Message | None, settings: BaseSettings) -> bool:
    """False if the message reached nobody who should have it. With none, a bad address still shows at once."""
    if not (addresses := notify_addresses(settings)):
        return True
    try:
        notifier = Notifier(addresses)
    except QdaError as error:
        complain(f"{site}: {error}")
        return False
    sent = message is None or notifier.send(_tidied(message), _timeout(site, settings))
    for problem in notifier.problems:
        complain(f"{site}: {problem}")
    return sent


def _tidied(message: Message) -> Message:
    lines = [printable(shorten(line, 2000)) for line in message.lines]
    return Message(printable(message.title), lines, message.kind)


def _timeout(site: str, settings: BaseSettings) -> float:
    try:
        if 0 < (seconds := settings.getfloat("QDA_NOTIFY_TIMEOUT", _TIMEOUT)) <= 3600:
            return seconds
    except (TypeError, ValueError):
        pass
    complain(f"{site}: QDA_NOTIFY_TIMEOUT: must be a number of seconds up to 3600; {_TIMEOUT} is used")
    return _TIMEOUT


def _settle(site: str, path: Path, runs: Sequence[int], *, sent: bool) -> None:
    if not runs:
        return
    try:
        with closing(connect(path)) as db, storage_errors(path), transaction(db):
            untold.settle(db, runs, sent=sent)
    except StorageError as error:
        complain(f"{site}: the next run will repeat these alerts: {error}")
