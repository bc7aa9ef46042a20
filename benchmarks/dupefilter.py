"""HSDBFDupeFilter beside Scrapy's RFPDupeFilter: answers, CPU time and resident memory.

Each filter lives in a fresh process. They take turns on the same links, so that load on the machine slows
all of them alike.
"""

import multiprocessing
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import psutil
from scrapy import Request
from scrapy.dupefilters import RFPDupeFilter
from scrapy.settings import Settings

from benchmarks.urls import UrlList, made_up, url_parser

MILLION = 1_000_000
_TURN = 5_000
# In a crawl a request meets the filter just after it is made, while w3lib still has its URL in a cache of
# 128. Building more at once would be unfair to Scrapy.
_BURST = 100


@dataclass
class Result:
    """One filter's figures. Each list has an entry for each turn."""

    seconds: list[float] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)
    new: list[int] = field(default_factory=list)
    memory: int = 0
    stats: dict[str, float] = field(default_factory=dict)

    def microseconds(self, calls: int | None = None) -> float:
        turns = self.seconds[: calls and calls // _TURN]
        return sum(turns) / (len(turns) * _TURN) * 1e6


def race(urls: UrlList, calls: int, filters: dict[str, Any], hurry: bool = False) -> dict[str, Result]:
    """Run filters on the same links. Each is given by our settings, or None for Scrapy's, which is first.

    With `hurry`, Scrapy's filter gets its fingerprints the quick way: its answers and memory still count,
    but not its time.
    """
    context = multiprocessing.get_context("spawn")
    pipes = {}
    for name, settings in filters.items():
        pipes[name], far = context.Pipe()
        context.Process(target=_serve, args=(far, settings, hurry), daemon=True).start()
        far.close()
    results = {name: Result() for name in filters}
    links = urls.links()
    for _ in range(calls // _TURN):
        turn, truth = list(islice(links, _TURN)), None
        for name, result in results.items():
            pipes[name].send(turn)
            answers, seconds, memory = pipes[name].recv()
            truth = truth or answers
            result.seconds.append(seconds)
            result.wrong.append(sum(a != b for a, b in zip(answers, truth, strict=True)))
            result.new.append(truth.count(False))
            result.memory = max(result.memory, memory)
    for name, result in results.items():
        pipes[name].send(None)
        result.stats = pipes[name].recv()
    return results


def _serve(pipe: Connection, settings: dict[str, Any] | None, hurry: bool) -> None:
    process, stats = psutil.Process(), {}
    make: Callable[[str], Request] = _unchecked_request if hurry else Request
    turn = pipe.recv()
    baseline = process.memory_info().rss
    dupefilter = _build(settings, stats, hurry)
    while turn:
        answers, seconds = [], 0.0
        for start in range(0, len(turn), _BURST):
            requests = list(map(make, turn[start : start + _BURST]))
            began = time.process_time()
            answers += map(dupefilter.request_seen, requests)
            seconds += time.process_time() - began
        pipe.send((answers, seconds, process.memory_info().rss - baseline))
        turn = pipe.recv()
    dupefilter.close("finished")
    pipe.send(stats)


def _build(settings: dict[str, Any] | None, stats: dict[str, float], hurry: bool) -> Any:
    # Imported late, so that the memory of our code, SQLite and bitarray counts against us.
    if settings is not None:
        from qda_crawler.dupefilter import HSDBFDupeFilter
        from qda_crawler.seen.options import Options

        options = Options.from_settings(Settings(settings))
        stats["bound"] = options.error_rate
        return HSDBFDupeFilter(options=options, stats=SimpleNamespace(set_value=stats.__setitem__))
    if hurry:
        from qda_crawler.seen.fingerprints import default_fingerprint

        return RFPDupeFilter(fingerprinter=SimpleNamespace(fingerprint=default_fingerprint))
    return RFPDupeFilter()


def _unchecked_request(url: str) -> Request:
    """Skip the escaping, which the list has had and which takes longer than the filter."""
    request = Request(url, meta={"verbatim_url": True})
    request.meta.clear()
    return request


def _target(what: str, figure: str, holds: bool) -> None:
    print(f"  {'holds ' if holds else 'MISSED'}  {what}: {figure}", flush=True)


def _table(calls: int, results: dict[str, Result], untimed: str = "") -> None:
    print(f"\n{f'{calls:,} calls':<22}{'µs a call':>10}{'MB':>8}{'wrong':>8}")
    for name, result in results.items():
        speed = "-" if name == untimed else f"{result.microseconds():.1f}"
        print(f"{name:<22}{speed:>10}{result.memory / 1e6:>8.1f}{sum(result.wrong):>8,}")


def speed_and_memory(urls: UrlList, calls: int) -> None:
    results = race(urls, calls, {"RFPDupeFilter": None, "exact": {}, "inexact": {"HSDBF_EXACT": False}})
    _table(calls, results)
    scrapy, exact, inexact = results.values()
    _target("exact, no wrong answer", f"{sum(exact.wrong)} wrong", not any(exact.wrong))
    for name, result, goal in (("exact", exact, 3), ("inexact", inexact, 5)):
        ratio = scrapy.microseconds() / result.microseconds()
        _target(f"{name}, {goal} times as fast", f"{ratio:.1f} times", ratio >= goal)
    ratio = scrapy.memory / exact.memory
    _target("exact, 1/5 of the memory at a million calls", f"1/{ratio:.1f}", ratio >= 5)


def ten_million(urls: UrlList) -> None:
    results = race(urls, 10 * MILLION, {"RFPDupeFilter": None, "exact": {}}, hurry=True)
    _table(10 * MILLION, results, untimed="RFPDupeFilter")
    scrapy, exact = results.values()
    _target("no wrong answer", f"{sum(exact.wrong)} wrong", not any(exact.wrong))
    ratio = scrapy.memory / exact.memory
    _target("1/20 of the memory", f"1/{ratio:.1f}", ratio >= 20)
    first = exact.microseconds(MILLION)
    ratio = exact.microseconds() / first
    _target("a call within twice that in the first million", f"{ratio:.2f} times {first:.1f} µs", ratio <= 2)


def error_after_growth(urls: UrlList) -> None:
    capacity = 2_000
    settings = {"HSDBF_EXACT": False, "HSDBF_CAPACITY": capacity}
    result = race(urls, 500_000, {"RFPDupeFilter": None, "inexact": settings}, hurry=True)["inexact"]
    grown = next(turn for turn in range(len(result.new)) if sum(result.new[:turn]) >= 100 * capacity)
    wrong, new, bound = sum(result.wrong[grown:]), sum(result.new[grown:]), result.stats["bound"]
    print(f"\nInexact, past 100 times a first capacity of {capacity:,}")
    _target(f"error within {bound:.1%}", f"{wrong / new:.3%} of the next {new:,} URLs", wrong / new <= bound)


def paper_marks(urls: UrlList) -> None:
    print("\nInexact, the paper's marks")
    filters = {"RFPDupeFilter": None, "inexact": {"HSDBF_EXACT": False}}
    right = 1 - sum(race(urls, 35_000, filters, hurry=True)["inexact"].wrong) / 35_000
    _target("99.95% right at 35,000 URLs", f"{right:.3%}", right >= 0.9995)
    size = race(urls, 20_000, filters, hurry=True)["inexact"].stats["hsdbf/bytes"] / 1e6
    _target("0.28 MB of filter at 20,000 URLs", f"{size:.3f} MB", size <= 0.28)


def main() -> None:
    parser = url_parser(__doc__)
    parser.add_argument("--calls", type=int, default=MILLION, help="length of the first race (a million)")
    parser.add_argument("--ten-million", action="store_true", help="run only the race of ten million calls")
    args = parser.parse_args()
    if args.calls < _TURN:
        parser.error(f"--calls must be at least {_TURN}")
    urls = args.urls or made_up()
    print(f"{urls.origin}, 22% repeats. CPU time, fingerprinting included; peak growth in resident memory.")
    if args.ten_million:
        ten_million(urls)
        return
    speed_and_memory(urls, args.calls // _TURN * _TURN)
    error_after_growth(urls)
    paper_marks(urls)
    print("\nAdd --ten-million for the targets at that size. It takes several minutes and 1 GB of memory.")


if __name__ == "__main__":
    main()
