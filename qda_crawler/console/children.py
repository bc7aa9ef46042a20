"""Crawls in processes of their own, so that no site's crash, leak or settings can touch another."""

import argparse
import signal
import subprocess
import sys
import time
from types import FrameType

#: Exit codes, worst first.
_SEVERITY = (2, 1, 3, 4, 0)


def worst(codes: list[int]) -> int:
    return min(codes, key=_SEVERITY.index, default=0)


class Crawls:
    """Passes SIGTERM and Ctrl-C on to the crawl under way, once, and then starts no other."""

    def __init__(self, opts: argparse.Namespace) -> None:
        self.stopped = False
        self._child: subprocess.Popen[bytes] | None = None
        self._options = [f"--set={setting}" for setting in opts.set] + ["--nolog"] * opts.nolog
        self._options += [f"--{name}={value}" for name in ("loglevel", "logfile") if (value := getattr(opts, name))]
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        self.stopped = True
        if self._child:
            self._child.terminate()

    def crawl(self, site: str, *extra: str, quiet: bool = False) -> int:
        command = [sys.executable, "-P", "-m", "qda_crawler.cli", "crawl", site, *self._options, *extra]
        sys.stdout.flush()
        # In a group of its own, or a terminal's Ctrl-C would reach it twice, which forces an unclean stop.
        self._child = subprocess.Popen(command, stdout=sys.stderr if quiet else None, process_group=0)
        code = self._child.wait()
        if code not in _SEVERITY and not self.stopped:
            print(f"{site}: the crawl died (exit {code}); the next run goes on from there", file=sys.stderr)
        return code if code in _SEVERITY else 3 if self.stopped else 1

    def sleep_until(self, moment: float) -> None:
        while not self.stopped and (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
