"""What there is to tell about a run, and how a crawl hands that to the process that started it."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from scrapy.settings import BaseSettings

from qda_crawler.crawl.logs import write_errors
from qda_crawler.problems import Problem

#: If this setting is there, a crawl writes its report to standard error, on a line that starts with this text.
MARK_SETTING = "QDA_REPORT_MARK"


@dataclass(frozen=True)
class RunReport:
    site: str
    status: str
    summary: str
    problems: list[Problem]
    #: The news that only `QDA_NOTIFY` gets.
    notes: list[str] = field(default_factory=list)
    #: The alerts that have not been printed yet, and those that were printed but that no address took.
    alerts: list[str] = field(default_factory=list)
    unsent_alerts: list[str] = field(default_factory=list)
    #: The runs that these alerts are from: see `store.pending_alerts`.
    alert_runs: list[int] = field(default_factory=list)

    @property
    def problem_texts(self) -> list[str]:
        return [problem.text(self.site) for problem in self.problems]


def report_not_begun(site: str, problems: Iterable[Problem]) -> RunReport:
    return RunReport(site, "failed", f"{site}: the run could not begin", list(problems))


def write_problems() -> list[Problem]:
    """Return what has gone wrong with this process's logs and standard streams."""
    return [Problem("not_written", message) for message in write_errors.values()]


def hand_to_parent(report: RunReport, settings: BaseSettings) -> bool:
    """Return False if no process waits for the report, so that this one must deliver it."""
    if not (mark := settings.get(MARK_SETTING)):
        return False
    try:
        with open(2, "w", encoding="ascii", closefd=False) as stream:
            stream.write(f"{mark}{json.dumps(asdict(report))}\n")
    except OSError:
        return False
    return True


def take_from_output(output: str, mark: str) -> tuple[RunReport | None, str]:
    """Return the report in a crawl's standard error, and the rest of that text."""
    parts = re.split(rf"{mark}(\{{.*\}})\r?\n", output)
    rest = "".join(parts[::2])
    if len(parts) == 1:
        return None, rest
    record = json.loads(parts[-2])
    record["problems"] = [Problem.from_dict(problem) for problem in record["problems"]]
    return RunReport(**record), rest
