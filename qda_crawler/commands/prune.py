from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from qda_crawler.analysis.time_arguments import parse_time
from qda_crawler.console.correcting import CorrectingCommand
from qda_crawler.errors import InputError

if TYPE_CHECKING:
    from qda_crawler.correction.transaction import CorrectionResult


class Command(CorrectingCommand):
    def syntax(self) -> str:
        return "SITE --before TIME [--yes] [--no-backup]"

    def short_desc(self) -> str:
        return "Delete older kept pages; values stay, and so does each page's latest body"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--before", metavar="TIME", help="a time, an age such as 90d, or a date (its start)")

    def correct(self, site: str, opts: argparse.Namespace, *, yes: bool, backup: bool) -> CorrectionResult:
        if opts.before is None:
            raise InputError("--before is missing; give an age such as 90d, or a date such as 2024-02-05")
        return self.project.prune(site, parse_time("--before", opts.before), yes=yes, backup=backup)
