import argparse
import sys

from qda_crawler.console.command import QdaCommand
from qda_crawler.console.output import print_json
from qda_crawler.errors import InputError
from qda_crawler.wording import printable


class Command(QdaCommand):
    arity = (0, sys.maxsize)

    def syntax(self) -> str:
        return "QUERY URL... | --remove QUERY [URL...] | --list [--json]"

    def short_desc(self) -> str:
        return "Record the pages that answer a query, best first, so that searches rank them higher"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--remove", action="store_true", help="take back the vote for these pages, or for all")
        parser.add_argument("--list", action="store_true", help="show this project's votes")
        self.add_json_option(parser)

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        if opts.list == bool(args) or (len(args) == 1 and not opts.remove):
            raise InputError(f"usage: scrapy vote {self.syntax()}")
        if len(args) > 1 and "://" not in args[1]:
            raise InputError(f'"{args[1]}" is not a URL; put a query of several words in quotes')
        change = self.project.remove_vote if opts.remove else self.project.vote
        for vote in self.project.votes() if opts.list else [change(*args)]:
            if opts.json:
                print_json({"query": vote.query, "urls": list(vote.pages)})
            else:
                lines = [f"  {number}. {url}" for number, url in enumerate(vote.pages, 1)] or ["  no votes"]
                print(printable("\n".join([vote.query, *lines])))
