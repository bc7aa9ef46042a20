"""A connection to Chromium's DevTools protocol. WebDriver can send its commands, but hears no events."""

import contextlib
import itertools
import json
import logging
import threading
import urllib.request
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import websocket

from qda_crawler.browser.errors import BrowserLostError, RenderError

logger = logging.getLogger(__name__)

Message = dict[str, Any]
Listener = Callable[[str, Message], None]

ANSWER_TIMEOUT = 20.0
LOST = "Inspector.detached"


class CommandError(RenderError):
    """The browser refused a command, as when the document went away meanwhile."""


class DevTools:
    """Any thread may send. Listeners run on the reading thread, so they must not wait for an answer."""

    def __init__(self, address: str) -> None:
        try:
            if address.startswith("http"):
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                with direct.open(address, timeout=ANSWER_TIMEOUT) as answer:
                    address = json.load(answer)["webSocketDebuggerUrl"]
            self._socket = websocket.create_connection(
                address, ANSWER_TIMEOUT, suppress_origin=True, skip_utf8_validation=True, http_no_proxy=["*"]
            )
        except (OSError, websocket.WebSocketException) as error:
            raise BrowserLostError(f"the browser's DevTools port cannot be reached: {error}") from None
        self._socket.settimeout(None)
        self._ids = itertools.count(1)
        self._answers: dict[int, Future[Message]] = {}
        self.listeners: dict[str, Listener] = {}
        self._alive = True
        threading.Thread(target=self._read, name="devtools", daemon=True).start()

    def send(self, method: str, session: str | None = None, /, **params: Any) -> Future[Message]:
        number = next(self._ids)
        answer = self._answers[number] = Future()
        message = {"id": number, "method": method, "params": params} | ({"sessionId": session} if session else {})
        try:
            self._socket.send(json.dumps(message))
        except (OSError, websocket.WebSocketException):
            self._alive = False
        if not self._alive:
            self._abandon()
        return answer

    def call(self, method: str, session: str | None = None, /, **params: Any) -> Message:
        try:
            return self.send(method, session, **params).result(ANSWER_TIMEOUT)
        except TimeoutError:
            raise BrowserLostError(f"the browser hung: no answer in {ANSWER_TIMEOUT:g} s") from None

    def close(self) -> None:
        self._alive = False
        with contextlib.suppress(OSError):
            self._socket.abort()  # type: ignore[no-untyped-call]

    def _read(self) -> None:
        with contextlib.suppress(OSError, websocket.WebSocketException):
            while data := self._socket.recv_data()[1]:
                self._dispatch(json.loads(data.decode(errors="replace")))
        self._alive = False
        self._socket.shutdown()  # type: ignore[no-untyped-call]
        self._abandon()
        for listener in list(self.listeners.values()):
            listener(LOST, {})

    def _dispatch(self, message: Message) -> None:
        if answer := self._answers.pop(message.get("id", 0), None):
            if "error" in message:
                answer.set_exception(CommandError(f"the browser says: {message['error']['message']}"))
            else:
                answer.set_result(message["result"])
        elif "method" in message and (listener := self.listeners.get(message.get("sessionId", ""))):
            try:
                listener(message["method"], message["params"])
            except Exception:
                logger.exception("Could not handle the browser's %s event", message["method"])

    def _abandon(self) -> None:
        for number in list(self._answers):
            if answer := self._answers.pop(number, None):
                answer.set_exception(BrowserLostError("the browser crashed"))
