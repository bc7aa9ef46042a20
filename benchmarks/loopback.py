"""A loopback server and measured child processes, for benchmarks of whole crawls."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path

# Without bytecode, a checkout would be compiled at every start, unlike an installed package.
_UNSET = ("SCRAPY_SETTINGS_MODULE", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float
    peak_megabytes: float


@contextmanager
def serve(page: Callable[[str], bytes | Path | None], host: str = "127.0.0.1") -> Iterator[tuple[str, list[str]]]:
    """Yield the server's address, and a list to which it adds each path that it answers with 200."""
    served: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            body = page(self.path)
            if body is not None:
                served.append(self.path)
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(body.stat().st_size if isinstance(body, Path) else len(body or b"")))
            self.end_headers()
            with body.open("rb") if isinstance(body, Path) else BytesIO(body or b"") as content:
                shutil.copyfileobj(content, self.wfile)

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}", served
        finally:
            server.shutdown()


def measure(folder: Path, *arguments: str, python: str | Path | None = None) -> Usage:
    """Run Python with these arguments, and return its resource usage, including start-up."""
    environment = {name: value for name, value in os.environ.items() if name not in _UNSET}
    command = [python or sys.executable, *arguments]
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise SystemExit(f"{' '.join(arguments)} exited {child.returncode}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def make_empty_project(folder: Path) -> Path:
    (folder / "sites").mkdir(parents=True, exist_ok=True)
    (folder / "scrapy.cfg").write_text("[settings]\ndefault = qda_crawler.settings\n")
    return folder


def make_project(folder: Path, site: str) -> Path:
    """Create a project with one site, which is called `site`."""
    make_empty_project(folder)
    (folder / "sites" / "site.toml").write_text(site + "\n[settings]\nDOWNLOAD_DELAY = 0\n")
    return folder
