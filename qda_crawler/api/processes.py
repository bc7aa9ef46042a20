"""Runs a command in a process of its own. Twisted's reactor cannot start twice, and a crash must stay in one site."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from qda_crawler.api.folder import ProjectFolder
from qda_crawler.errors import QdaError

_POLL_INTERVAL = 0.25
#: The seconds that a process has to end after each signal. Scrapy stops in order after one, and at once after two.
_STOP_GRACE = 10


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str
    #: The process was told to stop.
    was_stopped: bool


def run_command(
    project: ProjectFolder, arguments: Sequence[str], should_stop: Callable[[], bool] = lambda: False
) -> Finished:
    """Run `qda ARGUMENTS` to its end, or until `should_stop`. After Ctrl-C, the process is stopped first."""
    process, interrupted, signals, next_signal = start_command(project, arguments), False, 0, 0.0
    while True:
        try:
            if (signals or interrupted or should_stop()) and time.monotonic() >= next_signal:
                signals, next_signal = signals + 1, time.monotonic() + _STOP_GRACE
                process.terminate() if signals <= 2 else process.kill()
            if output := _output_at_end(process):
                break
        except KeyboardInterrupt:
            interrupted, next_signal = True, 0.0
    if interrupted:
        raise KeyboardInterrupt
    stdout, stderr = (data.decode(errors="replace") for data in output)
    return Finished(process.returncode, stdout, stderr, bool(signals))


def start_command(
    project: ProjectFolder, arguments: Sequence[str], log: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    """Start `qda ARGUMENTS`. With a `log` for its output, it depends on this process in no way."""
    command, *others = arguments
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "qda_crawler.cli", command, *project.command_options, *others],
            cwd=project.working_folder,
            env={**os.environ, **project.environment, "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.DEVNULL,
            stdout=log or subprocess.PIPE,
            stderr=log or subprocess.PIPE,
            # Otherwise Ctrl-C would reach the process directly too, and two signals force an unclean stop.
            process_group=None if sys.platform == "win32" else 0,
        )
    except (OSError, ValueError) as error:
        raise QdaError(f"the process for `{command}` cannot be started: {error}") from None


def _output_at_end(process: subprocess.Popen[bytes]) -> tuple[bytes, bytes] | None:
    """Wait a moment, and return the process's output if it has ended."""
    has_ended = process.poll() is not None
    try:
        return process.communicate(timeout=_POLL_INTERVAL)
    except subprocess.TimeoutExpired as expired:
        if not has_ended:
            return None
        # A program that the process has started still holds the pipes.
        for pipe in filter(None, (process.stdout, process.stderr)):
            with suppress(OSError):
                pipe.close()
        return expired.stdout or b"", expired.stderr or b""
