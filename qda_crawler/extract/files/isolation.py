"""Runs the reader of a workbook or a PDF in a process of its own, with limits on its memory and time.

A small file can make these libraries ask for all memory, or end the process. Neither may end a crawl or a worker.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from qda_crawler.errors import PageError
from qda_crawler.wording import shorten

MAX_MEMORY = 768 * 2**20
MAX_SECONDS = 900
_POLL_SECONDS = 0.01


def run_isolated(module: str, kind: str, *arguments: Any) -> Any:
    """Return `read(*arguments)` of a module of this package. `kind` is what messages call the file."""
    with tempfile.TemporaryFile() as request, tempfile.TemporaryFile() as answer:
        pickle.dump((module, kind, arguments), request)
        request.seek(0)
        if not _run(kind, request, answer):
            raise PageError(_too_large(kind))
        answer.seek(0)
        result = pickle.load(answer)
    if isinstance(result, PageError):
        raise result
    return result


def _run(kind: str, request: IO[bytes], answer: IO[bytes]) -> bool:
    """Return False if the process went past the limit on memory, or was ended by a request for too much of it."""
    import psutil

    command, deadline = [sys.executable, "-P", "-m", __name__], time.monotonic() + MAX_SECONDS
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    # In a session of its own, it does not get the Ctrl-C that asks the crawl to finish its open pages.
    with subprocess.Popen(
        command, stdin=request, stdout=answer, stderr=subprocess.DEVNULL, env=environment, start_new_session=True
    ) as process:
        try:
            while process.poll() is None:
                with suppress(psutil.Error):
                    if psutil.Process(process.pid).memory_info().rss > MAX_MEMORY:
                        return False
                if time.monotonic() > deadline:
                    raise PageError(f"the {kind} was not read within {MAX_SECONDS} s; read a part of it, or a CSV file")
                time.sleep(_POLL_SECONDS)
        finally:
            process.kill()
    return process.returncode == 0


def _too_large(kind: str) -> str:
    return (
        f"the {kind} is too large: reading it takes more than the limit of {MAX_MEMORY // 2**20} MiB of memory; "
        "ask the site for a smaller file, or a CSV file"
    )


def _main() -> None:
    module, kind, arguments = pickle.load(sys.stdin.buffer)
    output, sys.stdout = sys.stdout.buffer, sys.stderr
    logging.disable()
    try:
        result = import_module(f"{__package__}.{module}").read(*arguments)
    except PageError as error:
        result = error
    except MemoryError:
        result = PageError(_too_large(kind))
    except BaseException as error:  # A panic in a library that is written in Rust is no Exception.
        cause = shorten(str(error) or type(error).__name__)
        result = PageError(f"the {kind} is damaged or cut short ({cause}); run again later")
    pickle.dump(result, output)


if __name__ == "__main__":
    _main()
