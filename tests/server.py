"""A loopback web server whose pages a test sets, and which notes every request."""

import json
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    #: "reset" drops the connection; "cut" sends half of the body; "no length" ends the body by closing.
    fault: str | None = None


@dataclass
class Hit:
    method: str
    target: str
    headers: object
    body: bytes
    time: float

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query, keep_blank_values=True))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


def redirect(location, status=302, **headers):
    return Reply(status=status, headers={"Location": location, **{k.replace("_", "-"): v for k, v in headers.items()}})


def table(rows, headers=("Name", "Value"), id="t"):
    head = "".join(f"<th>{header}</th>" for header in headers)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table id="{id}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _as_reply(page):
    if page is None:
        return Reply("Not found", 404)
    if isinstance(page, int):
        return Reply(f"Status {page}", page)
    if isinstance(page, dict | list):
        return Reply(json.dumps(page), headers={"Content-Type": "application/json"})
    return page if isinstance(page, Reply) else Reply(page)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hit = Hit(self.command, self.path, self.headers, body, time.monotonic())
        reply = self.server.owner.answer(hit)
        if reply.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return
        data = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        if reply.status in (204, 304):
            data = b""
        for name, value in {"Content-Type": "text/html; charset=utf-8", **reply.headers}.items():
            self.send_header(name, value)
        if reply.fault != "no length":
            self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if reply.fault == "cut" else data)
        self.close_connection = self.close_connection or reply.fault is not None

    do_POST = do_PUT = do_GET

    def log_message(self, *args):
        pass


class _QuietServer(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Killed crawls hang up mid-reply."""


class Server:
    """`pages` maps a path, with or without its query, to HTML, JSON data, a status, a `Reply`, None for a 404,
    or a function from a `Hit` to one of those. The path "*" takes all others but /robots.txt."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.pages = {}
        self.hits = []
        self._http = _QuietServer((host, 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, hit):
        self.hits.append(hit)
        names = [hit.target, hit.path] + ["*"] * (hit.path != "/robots.txt")
        page = next((self.pages[name] for name in names if name in self.pages), None)
        return _as_reply(page(hit) if callable(page) else page)

    def requested(self):
        """The targets asked for since the last call, robots.txt aside."""
        hits, self.hits = self.hits, []
        return [hit.target for hit in hits if hit.path != "/robots.txt"]

    def close(self):
        self._http.shutdown()
        self._http.server_close()
