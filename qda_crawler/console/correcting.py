"""The base of the commands that rewrite or delete stored data."""

from __future__ import annotations

import argparse
from abc import abstractmethod
from typing import TYPE_CHECKING

from qda_crawler.console.command import QdaCommand, print_error
from qda_crawler.errors import StorageError
from qda_crawler.wording import printable

if TYPE_CHECKING:
    from qda_crawler.correction.transaction import Correction


class CorrectingCommand(QdaCommand):
    arity = (1, 1)
    gives_space_back = True

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--yes", action="store_true", help="do it; without this, only show what would be done")
        parser.add_argument("--no-backup", action="store_true", help="do not first copy the database beside itself")

    @abstractmethod
    def correct(self, correction: Correction, opts: argparse.Namespace) -> list[str]:
        """Do the work in the correction's transaction, and return the lines that describe it."""

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.correction.transaction import open_correction
        from qda_crawler.project import shown_path
        from qda_crawler.store.database import storage_errors

        path = self.database(args[0])
        with open_correction(path, args[0], is_confirmed=opts.yes, makes_backup=not opts.no_backup) as correction:
            first, *lines = self.correct(correction, opts)
            if correction.has_changes and opts.yes and self.gives_space_back:
                try:
                    with storage_errors(path):
                        correction.give_space_back()
                except StorageError as error:
                    print_error(f"the file keeps its size, and later runs use the free space in it: {error}")
        if not correction.has_changes:
            lines.append("There is nothing to change.")
        elif not opts.yes:
            lines.append("This is a preview, and nothing was changed; add --yes to do it.")
        elif correction.backup:
            lines.append(f"The database as it was before is in {shown_path(correction.backup)}.")
        print("\n".join(map(printable, [f"{args[0]}: {first}", *lines])))
