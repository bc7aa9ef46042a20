from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from qda_crawler.console.correcting import CorrectingCommand

if TYPE_CHECKING:
    from qda_crawler.correction.transaction import Correction


class Command(CorrectingCommand):
    def syntax(self) -> str:
        return "SITE [--run ID] [--yes] [--no-backup]"

    def short_desc(self) -> str:
        return "Delete a site's data, or undo one run"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--run", type=int, metavar="ID", help="undo only this run")

    def correct(self, correction: Correction, opts: argparse.Namespace) -> list[str]:
        from qda_crawler.correction.drop import drop_run, drop_site

        return drop_site(correction) if opts.run is None else drop_run(correction, opts.run)
