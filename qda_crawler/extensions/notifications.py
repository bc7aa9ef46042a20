"""Prints a run's alerts, and sends them and the run's failure to `QDA_NOTIFY`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from scrapy.settings import BaseSettings

from qda_crawler.analysis.alerts import alert_lines
from qda_crawler.analysis.notify import Notification, Notifier
from qda_crawler.crawl.logs import write_errors
from qda_crawler.crawl.outcome import Outcome
from qda_crawler.crawl.run_report import RunReport, hand_to_parent
from qda_crawler.errors import QdaError, StorageError
from qda_crawler.project import database_path, notify_addresses
from qda_crawler.sitefile.schema import Alert
from qda_crawler.store import pending_alerts
from qda_crawler.store.database import connect, reading, storage_errors, transaction
from qda_crawler.store.runs import last_runs
from qda_crawler.wording import plural, printable, shorten

_DEFAULT_TIMEOUT = 30
#: What a message can be about, worst first.
_TOPICS = ("failed", "killed", "partial", "alert", "needs a look")
Print = Callable[[str], None]


def send_early_warning(site: str, warning: str, settings: BaseSettings, print_problem: Print) -> None:
    """Report at the start of a run what cannot wait for its end, which the run may never reach."""
    message = Notification(f"{site}: needs a look", [f"{site}: {warning}"], "failure")
    _send(message, settings, lambda problem: print_problem(f"{site}: {problem}"))


def read_report(
    outcome: Outcome, causes: list[str], alerts: Mapping[str, Alert], settings: BaseSettings, print_problem: Print
) -> RunReport:
    site, report = outcome.site, RunReport(outcome.site, outcome.status, outcome.summary, causes)
    try:
        with reading(database_path(settings)) as db:
            printed = pending_alerts.runs_up_to(db, site, outcome.run)
            killed = [run for run in last_runs(db, site, 2) if run["status"] == "killed"]
            return replace(
                report,
                notes=[f"the run before, of {run['started'][:19]}Z, was killed" for run in killed],
                alerts=alert_lines(db, site, [run for run in printed if not printed[run]], alerts),
                unsent_alerts=alert_lines(db, site, [run for run in printed if printed[run]], alerts),
                alert_runs=list(printed),
            )
    except StorageError as error:
        if alerts:
            print_problem(f"{site}: alerts wait for the next run: {error}")
        return report


def deliver(report: RunReport, settings: BaseSettings, print_alert: Print, print_problem: Print) -> None:
    """Print the alerts and send the message, unless the process that started this one does that."""
    if hand_to_parent(report, settings):
        return
    for line in report.alerts:
        print_alert(line)
    mark_printed(report, settings, print_problem)
    notify([(report, settings)], print_problem)


def mark_printed(report: RunReport, settings: BaseSettings, print_problem: Print) -> None:
    """Call this before `notify`, which can take long enough for a kill or the next run to come between."""
    if notify_addresses(settings) or not write_errors:  # If nobody has seen the alerts, they wait for the next run.
        _mark(report, settings, print_problem, sent=not (notify_addresses(settings) and _all_alerts(report)))


def notify(reports: Sequence[tuple[RunReport, BaseSettings]], print_problem: Print) -> None:
    """Send one message about all the runs. Sites that have other addresses in their settings get another."""
    groups: dict[tuple[str, ...], list[tuple[RunReport, BaseSettings]]] = {}
    for report, settings in reports:
        if addresses := notify_addresses(settings):
            groups.setdefault(tuple(addresses), []).append((report, settings))
    for group in groups.values():
        problems: list[str] = []
        is_sent = _send(_message([report for report, _ in group]), group[0][1], problems.append)
        for problem in problems:
            print_problem(f"{group[0][0].site}: {problem}" if len(group) == 1 else problem)
        for report, settings in group:
            if is_sent and _all_alerts(report):
                _mark(report, settings, print_problem, sent=True)


def _all_alerts(report: RunReport) -> list[str]:
    return report.unsent_alerts + report.alerts


def _topics(report: RunReport) -> list[str]:
    topics = [report.status] if report.status in _TOPICS else []
    if _all_alerts(report):
        topics.append("alert")
    return topics or (["needs a look"] if report.causes or report.notes else [])


def _message(reports: list[RunReport]) -> Notification | None:
    # The output of the process that started the crawls may have failed too.
    unwritten = [cause for cause in write_errors.values() if cause not in reports[0].causes]
    reports = [replace(reports[0], notes=reports[0].notes + unwritten), *reports[1:]]
    reports = sorted(filter(_topics, reports), key=lambda report: (_TOPICS.index(_topics(report)[0]), report.site))
    if not reports:
        return None
    headings = [f"{report.site}: {', '.join(_topics(report))}" for report in reports]
    lines = []
    for report in reports:
        lines += [report.summary, *(f"{report.site}: {text}" for text in report.causes + report.notes)]
        lines += _all_alerts(report)
    kind = "failure" if reports[0].status in ("failed", "killed") else "warning"
    if len(reports) == 1:
        return Notification(headings[0], lines, kind)
    counts = Counter(_topics(report)[0] for report in reports)
    title = f"{plural(len(reports), 'site')}: {', '.join(f'{count:,} {topic}' for topic, count in counts.items())}"
    # A service cuts a long message, so all the names come first.
    return Notification(title, [*headings, "", *lines], kind)


def _send(message: Notification | None, settings: BaseSettings, warn: Print) -> bool:
    """Return False if no address took the message. Even without a message, a bad address is reported."""
    try:
        notifier = Notifier(notify_addresses(settings))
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


def _mark(report: RunReport, settings: BaseSettings, print_problem: Print, *, sent: bool) -> None:
    if not report.alert_runs:
        return
    path = database_path(settings)
    try:
        with closing(connect(path)) as db, storage_errors(path), transaction(db):
            pending_alerts.mark_printed(db, report.alert_runs, sent=sent)
    except StorageError as error:
        print_problem(f"{report.site}: the next run will repeat these alerts: {error}")
