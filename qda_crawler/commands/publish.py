import argparse

from qda_crawler.console.command import QdaCommand
from qda_crawler.console.output import print_json
from qda_crawler.wording import plural


class Command(QdaCommand):
    def syntax(self) -> str:
        return "[--withdraw] [--json]"

    def short_desc(self) -> str:
        return "Put the shared sites into the team's index, so that they are found while this node is off"

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--withdraw", action="store_true", help="take this node's pages and votes out instead")
        self.add_json_option(parser)

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        result = self.project.publish(withdraw=opts.withdraw)
        if opts.json:
            print_json(vars(result))
        elif opts.withdraw:
            print(f"node {result.node}: {plural(result.pages_removed, 'page')} withdrawn")
        else:
            changes = f"{result.pages_sent:,} sent, {result.pages_removed:,} removed"
            print(f"node {result.node}: {plural(result.pages, 'page')} published ({changes})")
