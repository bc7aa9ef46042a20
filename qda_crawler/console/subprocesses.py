"""Runs each crawl in its own process, so that one site's crash, memory leak or settings cannot affect another."""

import argparse
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import FrameType

#: The exit codes, from worst to best.
_SEVERITY = (2, 1, 3, 4, 0)


def worst_exit_code(codes: list[int]) -> int:
    return min(codes, key=_SEVERITY.index, default=0)


class CrawlLauncher:
    """Runs crawls one at a time. After SIGTERM or Ctrl-C it stops the running crawl and sets `stopped`."""

    def __init__(self, opts: argparse.Namespace) -> None:
        self.stopped = False
        self._child: subprocess.Popen[bytes] | None = None
        self._options = [f"--set={setting}" for setting in opts.set]
        if opts.nolog:
            self._options.append("--nolog")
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
        # The crawl gets its own process group. Otherwise Ctrl-C would reach it twice, and force an unclean stop.
        group = None if sys.platform == "win32" else 0
        self._child = subprocess.Popen(command, stdout=sys.stderr if quiet else None, process_group=group)
        if self.stopped:  # The signal came while the process was being started.
            self._child.terminate()
        code = self._child.wait()
        if code not in _SEVERITY and not self.stopped:
            with suppress(OSError):  # A full disk must not keep the other sites from being crawled.
                print(f"{site}: the crawl died (exit {code}); the next run goes on from there", file=sys.stderr)
        if code in _SEVERITY:
            return code
        return 3 if self.stopped else 1

    def sleep_until(self, moment: float) -> None:
        while not self.stopped and (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, 0.2))
