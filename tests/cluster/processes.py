"""A redis-server on loopback, and the workers and crawls that use it."""

import os
import socket
import subprocess
from contextlib import suppress
from itertools import count

import redis

from tests.project import FAST, Project, fork, run_scrapy, wait_until

#: This timeout is short, but still lets a busy machine send a heartbeat.
SHORT_TIMEOUT = ("-s", "QDA_WORKER_TIMEOUT=2")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class BackgroundCommand:
    """Runs `scrapy ARGUMENTS` in the background."""

    def __init__(self, project, arguments, log):
        self._logs = log.with_suffix(".out"), log.with_suffix(".err")
        for path in self._logs:
            path.touch()
        self.process = fork(run_scrapy, arguments, project.path, project.env, *self._logs)

    @property
    def text(self):
        return "".join(path.read_text(encoding="utf-8") for path in self._logs)

    def signal(self, number):
        os.kill(self.process.pid, number)

    def kill(self):
        self.process.kill()
        self.process.join()

    def end(self, code=0):
        self.process.join(60)
        assert self.process.exitcode == code and "Traceback" not in self.text, self.text
        return self.text


class Cluster:
    def __init__(self, folder):
        #: The workers run in this project, which has no site files.
        self.worker_project = Project(folder / "worker")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._logs = (folder / f"{number}.log" for number in count())
        self._started = []
        self._server = None
        self.start_redis()

    def start_redis(self, *options, **client_options):
        """Start an empty Redis in place of the previous one."""
        self.stop_redis()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *map(str, options)]
        self._server = subprocess.Popen(command, cwd=self.worker_project.path, stdout=subprocess.DEVNULL)
        wait_until(self._listens)
        self.redis = redis.Redis("127.0.0.1", self.port, protocol=2, **client_options)

    def _listens(self):
        assert self._server.poll() is None, "redis-server did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True

    def stop_redis(self):
        if self._server:
            self._server.kill()
            self._server.wait()
            self.redis.close()

    @property
    def setting(self):
        return ("-s", f"QDA_REDIS_URL={self.url}")

    def start(self, project, *arguments):
        self._started.append(BackgroundCommand(project, (*arguments, *self.setting), next(self._logs)))
        return self._started[-1]

    def workers(self, number, *arguments):
        started = [self.start(self.worker_project, "worker", *arguments) for _ in range(number)]
        for worker in started:
            wait_until(lambda worker=worker: "ready at" in worker.text or not worker.process.is_alive())
            assert worker.process.is_alive(), worker.text
        return started

    def worker(self, *arguments):
        return self.workers(1, *arguments)[0]

    def crawl(self, project, *arguments, **options):
        return project.crawl(*self.setting, *arguments, **options)

    def start_crawl(self, project, *arguments, name="s"):
        return self.start(project, "crawl", name, *FAST, *arguments)

    def keys(self, pattern="qda:crawl*"):
        return sorted(key.decode() for key in self.redis.keys(pattern))

    def close(self):
        for running in self._started:
            running.kill()
        self.worker_project.close()
        self.stop_redis()
