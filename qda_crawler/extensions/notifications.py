"""Prints a run's alerts, and sends them and the run's failure to `QDA_NOTIFY`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from scrapy.settings import BaseSettings

from qda_crawler.analysis.alerts import alert_lines
from qda_crawler.analysis.notify import Notification, Notifier
from qda_crawler.crawl.logs import write_errors
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.errors import QdaError, StorageError
from qda_crawler.project import database_path, notify_addresses
from qda_crawler.sitefile.schema import Alert
from qda_crawler.store import pending_alerts
from qda_crawler.store.database import connect, reading, storage_errors, transaction
from qda_crawler.store.runs import last_runs
from qda_crawler.wording import printable, shorten

_DEFAULT_TIMEOUT = 30
Print = Callable[[str], None]


def send_failure(site: str, cause: str, settings: BaseSettings, print_problem: Print) -> None:
    """Report a run that could not begin."""
    message = Notification(f"{site}: failed", [f"{site}: the run could not begin", cause], "failure")
    _send(message, settings, lambda problem: print_problem(f"{site}: {problem}"))


def send_early_warning(site: str, warning: str, settings: BaseSettings, print_problem: Print) -> None:
    """Report at the start of a run what cannot wait for its end, which the run may never reach."""
    message = Notification(f"{site}: needs a look", [f"{site}: {warning}"], "failure")
    _send(message, settings, lambda problem: print_problem(f"{site}: {problem}"))


def report_outcome(
    outcome: Outcome,
    causes: list[str],
    alerts: Mapping[str, Alert],
    settings: BaseSettings,
    print_alert: Print,
    print_problem: Print,
) -> None:
    site, path = outcome.site, database_path(settings)

    def warn(problem: str) -> None:
        print_problem(f"{site}: {problem}")

    try:
        with reading(path) as db:
            printed = pending_alerts.runs_up_to(db, site, outcome.run)
            new = alert_lines(db, site, [run for run in printed if not printed[run]], alerts)
            unsent = alert_lines(db, site, [run for run in printed if printed[run]], alerts)
            killed = [run for run in last_runs(db, site, 2) if run["status"] == "killed"]
    except StorageError as error:
        printed, new, unsent, killed = {}, [], [], []
        if alerts:
            warn(f"alerts wait for the next run: {error}")
    for line in new:
        print_alert(line)
    if write_errors and not notify_addresses(settings):
        return  # Nobody has seen the alerts, so they wait for the next run.
    # This comes before sending, which can take long enough for a kill or the next run to come between.
    _mark_printed(path, list(printed), not (unsent or new), warn)
    notes = [f"{site}: {cause}" for cause in causes]
    notes += [f"{site}: the run before, of {run['started'][:19]}Z, was killed" for run in killed]
    if _send(_message(outcome, unsent + new, notes), settings, warn) and (unsent or new):
        _mark_printed(path, list(printed), True, warn)


def _message(outcome: Outcome, alerts: list[str], notes: list[str]) -> Notification | None:
    topics = [] if outcome.status == "ok" else [outcome.status]
    if alerts:
        topics.append("alert")
    if not topics and not notes:
        return None
    return Notification(
        f"{outcome.site}: {', '.join(topics) or 'needs a look'}",
        [outcome.summary, *notes, *alerts],
        "failure" if outcome.status == "failed" else "warning",
    )


def _send(message: Notification | None, settings: BaseSettings, warn: Print) -> bool:
    """Return False if no address took the message. Even without a message, a bad address is reported."""
    if not (addresses := notify_addresses(settings)):
        return True
    try:
        notifier = Notifier(addresses)
    except QdaError as error:
        warn(str(error))
        return False
    sent = True
    if message:
        lines = [printable(shorten(line, 2000)) for line in message.lines]
        sent = notifier.send(Notification(printable(message.title), lines, message.kind), _timeout(settings, warn))
    for problem in notifier.problems:
        warn(problem)
    return sent


def _timeout(settings: BaseSettings, warn: Print) -> float:
    with suppress(TypeError, ValueError):
        if 0 < (seconds := settings.getfloat("QDA_NOTIFY_TIMEOUT", _DEFAULT_TIMEOUT)) <= 3600:
            return seconds
    warn(f"QDA_NOTIFY_TIMEOUT: must be a number of seconds up to 3600; {_DEFAULT_TIMEOUT} is used")
    return _DEFAULT_TIMEOUT


def _mark_printed(path: Path, runs: Sequence[int], sent: bool, warn: Print) -> None:
    if not runs:
        return
    try:
        with closing(connect(path)) as db, storage_errors(path), transaction(db):
            pending_alerts.mark_printed(db, runs, sent=sent)
    except StorageError as error:
        warn(f"the next run will repeat these alerts: {error}")
