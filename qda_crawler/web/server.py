"""Listens on a port, and runs the app under Waitress until Ctrl-C or SIGTERM."""

import logging
import secrets
import signal
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import SplitResult, urlencode, urlsplit

from waitress.server import create_server

from qda_crawler.api import Project
from qda_crawler.api.background import BackgroundCrawls
from qda_crawler.errors import InputError, QdaError
from qda_crawler.web.app import MAX_REQUEST_BYTES, create_app
from qda_crawler.web.context import AppState
from qda_crawler.web.security import Access

#: A draft, a preview or a download takes one of these for as long as it lasts.
_THREADS = 16
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@dataclass(frozen=True)
class ServerOptions:
    host: str
    port: int
    public_url: str | None
    token: str | None
    read_only: bool
    runs_due_sites: bool


def serve(
    project: Project, options: ServerOptions, show: Callable[[str], None], warn: Callable[[object], None]
) -> None:
    public = _public_address(options.public_url)
    names = {*_LOOPBACK_NAMES, name := options.host.strip("[]").lower()}
    if not _is_loopback(name):
        names.add(socket.gethostname().lower())
        warn(
            f"warning: other machines can reach {options.host or 'this one'}, and the app speaks plain HTTP, so its "
            "token and data can be read on the way; for TLS, listen on 127.0.0.1 behind a proxy (see docs/web-app.md)"
        )
    with _listen(name, options.port) as listener:
        bound, port = ip_address(listener.getsockname()[0]), listener.getsockname()[1]
        access = Access(options.token or secrets.token_urlsafe(32), port, frozenset(names), public)
        crawls = BackgroundCrawls(project)
        project.entries()  # This builds the site files' schema, which two threads must not do at once.
        app = create_app(AppState(project, crawls, options.read_only, options.runs_due_sites), access)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = create_server(app, sockets=[listener], threads=_THREADS, max_request_body_size=MAX_REQUEST_BYTES)
        if options.runs_due_sites:
            threading.Thread(target=crawls.run_due_forever, args=(warn,), daemon=True).start()
        host = "127.0.0.1" if bound.is_unspecified else f"[{bound}]" if bound.version == 6 else bound
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        show(f"Open this address in a browser. It is {'read-only' if options.read_only else 'as good as a password'}.")
        show(f"  {public.geturl() if public else f'http://{host}:{port}'}/?{urlencode({'token': access.token})}")
        server.run()


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise QdaError(f"port {port} of {host} cannot be used: {cause}; change --port or --host") from None


def _public_address(url: str | None) -> SplitResult | None:
    if url is None:
        return None
    try:
        parts = urlsplit(url.strip().rstrip("/").lower())
        if parts.scheme in ("http", "https") and parts.hostname and not (parts.path or parts.query):
            return parts
    except ValueError:
        pass
    raise InputError("--public-url: give a scheme and a host with no path, such as https://qda.example.org")
