"""Runs a driver, and kills it and its child processes when standard input closes.

Usage: ``python guard.py DRIVER [ARGUMENT ...]``. The crawler holds the other end of the pipe, so the kernel closes it
however the crawler ends, even after ``kill -9``.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable


def main(command: list[str]) -> None:
    finished = threading.Event()

    def end_after(wait: Callable[[], object]) -> None:
        wait()
        finished.set()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: finished.set())
    # The browser's profile goes into this folder, so that it can be deleted even if the driver is killed.
    folder = tempfile.mkdtemp(prefix="qda-")
    try:
        driver = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, env={**os.environ, "TMPDIR": folder}, start_new_session=True
        )
        for wait in (driver.wait, lambda: os.read(0, 1)):
            threading.Thread(target=end_after, args=(wait,), daemon=True).start()
        finished.wait()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # Selenium treats an exit status of 0 as "still starting".
    sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
