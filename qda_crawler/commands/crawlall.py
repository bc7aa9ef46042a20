import argparse

from scrapy.spiderloader import SpiderLoaderProtocol, get_spider_loader

from qda_crawler.console.command import QdaCommand, print_error
from qda_crawler.errors import InputError
from qda_crawler.project import shown_path, sites_dir
from qda_crawler.wording import printable


class Command(QdaCommand):
    def syntax(self) -> str:
        return "[--shard I/N] [--list] [options]"

    def short_desc(self) -> str:
        return "Crawl every site, one after the other"

    def long_desc(self) -> str:
        return "Crawl every site. One that fails does not stop the rest. Exits with the worst of 2, 1, 3, 4 and 0."

    def add_options(self, parser: argparse.ArgumentParser) -> None:
        super().add_options(parser)
        parser.add_argument("--shard", metavar="I/N", help="split the sites by host, and crawl only shard I of 1 to N")
        parser.add_argument("--list", action="store_true", help="print the names of the sites, and crawl none")

    def execute(self, args: list[str], opts: argparse.Namespace) -> None:
        from qda_crawler.console.subprocesses import CrawlLauncher, worst_exit_code

        loader = get_spider_loader(self.settings)
        sites = loader.list()
        if not sites:
            raise InputError(f"no site file in {shown_path(sites_dir(self.settings))}; write one, or set QDA_SITES_DIR")
        if opts.shard is not None and not (sites := _sites_of_shard(loader, opts.shard)):
            print_error(f"no site is assigned to shard {opts.shard}")
        if opts.list:
            print(printable("".join(f"{site}\n" for site in sites)), end="")
            return
        launcher = CrawlLauncher(opts)
        self.exitcode = worst_exit_code([3 if launcher.stopped else launcher.crawl(site) for site in sites])


def _sites_of_shard(loader: SpiderLoaderProtocol, shard: str) -> list[str]:
    from qda_crawler.cluster.shards import assign, hosts_of, parse_shard

    index, count = parse_shard(shard)
    hosts = {}
    for site in loader.list():
        try:
            hosts[site] = hosts_of(loader.load(site))
        except InputError:  # The machine that is assigned this site reports the error.
            hosts[site] = set()
    return [site for site, assigned in assign(hosts, count).items() if assigned == index]
