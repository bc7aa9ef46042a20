from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from qda_crawler.console.correcting import CorrectingCommand

if TYPE_CHECKING:
    from qda_crawler.correction.transaction import CorrectionResult


class Command(CorrectingCommand):
    def syntax(self) -> str:
        return "SITE [--yes] [--no-backup]"

    def short_desc(self) -> str:
        return "Read the kept pages with today's site file, and correct the history"

    def correct(self, site: str, opts: argparse.Namespace, *, yes: bool, backup: bool) -> CorrectionResult:
        return self.project.reread(site, yes=yes, backup=backup)
